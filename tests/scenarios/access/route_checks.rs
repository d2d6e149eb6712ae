//! Trying each row of the table of routes, as every kind of caller.

use std::collections::BTreeSet;
use std::thread;

use reqwest::Method;
use reqwest::blocking::Client;

use super::routes::{PAYROLL, TABLE, body_for, form_for};
use super::workers::{FakeWorker, block_on};
use super::{Browser, header};
use crate::harness::{Cluster, Outcome, free_address, http, until};

/// `person` is above them all: it takes a person's own sign-in, which no token has.
const ROLES: [&str; 6] = ["worker", "viewer", "runner", "operator", "admin", "person"];

/// A namespace, and the name and the number of each thing in it.
#[derive(Clone, Copy)]
struct Target {
    namespace: &'static str,
    name: &'static str,
    number: &'static str,
}

const REAL: Target = Target { namespace: "treasury", name: "payroll", number: "1" };
const ABSENT: Target = Target { namespace: "nowhere-at-all", name: "no-such", number: "987654321" };

impl Target {
    fn fill(self, text: &str) -> String {
        let text = text.replace("{namespace}", self.namespace).replace("{file}", "base.css");
        let text = text.replace("{kind}", "calendar");
        let text = ["{name}", "{task}"].iter().fold(text, |text, it| text.replace(it, self.name));
        // Any other parameter takes the number.
        let mut parts = text.split('{');
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |text, part| match part.split_once('}') {
            Some((word, rest))
                if word.bytes().all(|it| it.is_ascii_lowercase()) && !word.is_empty() =>
            {
                text + self.number + rest
            }
            _ => text + "{" + part,
        })
    }
}

/// A row with one of its actions.
#[derive(Debug)]
struct Route {
    method: &'static str,
    pattern: &'static str,
    path: String,
    least: &'static str,
    elsewhere: &'static str,
}

fn routes() -> Vec<Route> {
    let mut routes = Vec::new();
    for line in TABLE.lines().filter(|line| !line.is_empty()) {
        let words = Vec::from_iter(line.split_whitespace());
        let [method, pattern, least, elsewhere, ref actions @ ..] = words[..] else {
            panic!("{line}")
        };
        let separator = if pattern.contains('?') { '&' } else { '?' };
        let with =
            |action| format!("{}{separator}task={{task}}", pattern.replace("{action}", action));
        let paths =
            actions.iter().copied().map(with).chain(actions.is_empty().then(|| pattern.into()));
        routes.extend(paths.map(|path| Route { method, pattern, path, least, elsewhere }));
    }
    routes
}

fn rank(role: &str) -> usize {
    ROLES.iter().position(|it| *it == role).unwrap()
}

/// A token, and a browser that has tried to sign in with it.
struct Caller {
    role: &'static str,
    token: String,
    browser: Browser,
    client: Client,
}

struct Answer {
    /// Being sent to sign in reads as 401.
    status: u16,
    text: String,
    /// Whether it has a name from the namespace that the request did not have.
    tells_a_name: bool,
}

impl Caller {
    fn with(cluster: &Cluster, role: &'static str, token: String) -> Self {
        Self { role, browser: Browser::sign_in(cluster, &token), token, client: http() }
    }

    fn call(&self, route: &Route, target: Target) -> Answer {
        let path = target.fill(&route.path);
        let is_api = path.starts_with("/api/") || path == "/metrics";
        let body = target.fill(match route.method {
            "GET" | "DELETE" => "",
            _ if is_api => body_for(route.pattern),
            _ => form_for(route.pattern),
        });
        let url = format!("{}{path}", self.browser.url);
        let request = self.client.request(route.method.parse().unwrap(), url);
        let request = match route.method {
            _ if is_api && self.token.is_empty() => request.body(body.clone()),
            _ if is_api => request.bearer_auth(&self.token).body(body.clone()),
            "GET" => request.header("cookie", &self.browser.cookie),
            _ => (request.header("cookie", &self.browser.cookie))
                .body(format!("csrf={}&{body}", self.browser.csrf)),
        };
        let reply = request.send().unwrap();
        let location = header(&reply, "location").to_owned();
        let is_sent_away =
            location.starts_with("/sign-in") && header(&reply, "set-cookie").is_empty();
        let status = if is_sent_away { 401 } else { reply.status().as_u16() };
        let (text, sent) = (location + &reply.text().unwrap(), path + &body);
        let is_told = |name: &&str| text.contains(name) && !sent.contains(name);
        Answer { status, tells_a_name: [REAL.namespace, REAL.name].iter().any(is_told), text }
    }
}

/// Gathers every fault, so that one run shows them all.
macro_rules! expect {
    ($faults:ident, $holds:expr, $caller:expr, $route:expr, $answer:expr) => {
        if !$holds {
            let Route { method, path, .. } = $route;
            let text = $answer.text.split("<main").last().unwrap();
            let (role, status, check) = ($caller.role, $answer.status, stringify!($holds));
            $faults
                .push(format!("{method} {path} as {role}: {status} fails `{check}`: {text:.400}"));
        }
    };
}

#[test]
fn every_route_and_call_checks_the_role_and_the_namespace() {
    let cluster = Cluster::new().with_secret_key();
    let _master = cluster.master(0);
    let (calls, routes): (Vec<_>, Vec<_>) = routes().into_iter().partition(|it| it.method == "RPC");
    let mut faults = missing_rows(&cluster, routes.iter().chain(&calls));
    fill_the_namespace(&cluster);
    let (open, routes): (Vec<_>, Vec<_>) = routes.into_iter().partition(|it| it.least == "anyone");

    let token = |name: &str, role, flags: &str| {
        Caller::with(&cluster, role, cluster.token(name, &format!("--role {role}{flags}")))
    };
    let person = |name: &str, role, grants: [&str; 2]| {
        grants.iter().for_each(|grant| cluster.grant(&format!("{grant} --person {name}")));
        Caller::with(&cluster, role, cluster.person(name, "staff"))
    };
    let outsiders = ["viewer", "runner", "operator", "admin"].map(|role| {
        let own = format!("{role} --namespace sales");
        person(&format!("outside-{role}"), role, [&own, "viewer --namespace stock"])
    });
    // A confined admin's token has an operator's rights.
    let confined = Caller { role: "operator", ..token("confined", "admin", " --namespace sales") };
    let colleagues = ["viewer", "runner", "operator"].map(|role| {
        let here = format!("{role} --namespace {}", REAL.namespace);
        person(&format!("inside-{role}"), role, [&here, "admin --namespace sales"])
    });
    let by_role =
        Vec::from_iter(ROLES[..5].iter().map(|role| token(&format!("a-{role}"), role, "")));
    let revoked = token("revoked", "admin", "");
    cluster.remora(&["token", "revoke", "revoked"]).ok();
    let nobody = |token: &str| Caller::with(&cluster, "nobody", token.to_owned());
    let nobodies = [revoked, nobody("remora_guess"), nobody("")];

    let before = contents(&cluster);
    thread::scope(|scope| {
        let (routes, mut threads) = (&routes, Vec::new());
        let all_outsiders = outsiders.iter().chain([&confined]);
        threads.extend(all_outsiders.map(|it| scope.spawn(move || as_outsider(it, routes))));
        threads.extend(colleagues.iter().map(|it| scope.spawn(move || as_colleague(it, routes))));
        threads.extend(nobodies.iter().map(|it| scope.spawn(move || as_nobody(it, routes))));
        faults.extend(threads.into_iter().flat_map(|thread| thread.join().unwrap()));
    });
    assert_eq!(contents(&cluster), before, "a refused caller has changed something: {faults:#?}");

    for route in &open {
        let answer = nobodies[2].call(route, REAL);
        let expected =
            route.elsewhere.parse().unwrap_or(if route.method == "POST" { 401 } else { 200 });
        expect!(
            faults,
            answer.status == expected && !answer.tells_a_name,
            nobodies[2],
            route,
            answer
        );
    }
    // They would push the namespace's entries off the audit trail's first page.
    cluster.postgres.query("delete from audit where kind <> 'change'");
    for route in &routes {
        for caller in &by_role {
            let (answer, may) = (caller.call(route, REAL), rank(caller.role) >= rank(route.least));
            expect!(faults, matches!(answer.status, 401 | 403) != may, caller, route, answer);
            expect!(faults, answer.status < 500, caller, route, answer);
            let must_tell = may && route.elsewhere == "filtered";
            expect!(faults, answer.tells_a_name || !must_tell, caller, route, answer);
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));

    for Route { pattern: call, .. } in calls {
        let refusal = |caller: &Caller| {
            block_on(FakeWorker::new(&cluster, &caller.token, "fake").refusal_of(call))
        };
        for nobody in &nobodies {
            assert!(refusal(nobody).contains("unknown or revoked"), "{call}");
        }
        for caller in by_role[1..].iter().chain([&confined, &outsiders[3]]) {
            assert!(refusal(caller).contains("is not a worker's"), "{call}");
        }
        assert!(!refusal(&by_role[0]).contains("token"), "{call}");
    }
}

fn as_nobody(caller: &Caller, routes: &[Route]) -> Vec<String> {
    let mut faults = Vec::new();
    for route in routes {
        let answer = caller.call(route, REAL);
        expect!(faults, answer.status == 401 && !answer.tells_a_name, caller, route, answer);
    }
    faults
}

/// The caller has their role only in other namespaces.
fn as_outsider(caller: &Caller, routes: &[Route]) -> Vec<String> {
    let mut faults = Vec::new();
    for route in routes {
        let answer = caller.call(route, REAL);
        expect!(faults, !answer.tells_a_name, caller, route, answer);
        let refusal = match route.elsewhere {
            _ if rank(caller.role) < rank(route.least) => 403,
            "refused" => 403,
            "hidden" => 404,
            _ => {
                expect!(faults, !matches!(answer.status, 401 | 403 | 500..), caller, route, answer);
                continue;
            }
        };
        expect!(faults, answer.status == refusal, caller, route, answer);
        // The highest role gets furthest into a handler.
        if caller.role == "admin" {
            let other = caller.call(route, ABSENT);
            let as_if_real = (other.text.replace(ABSENT.namespace, REAL.namespace))
                .replace(ABSENT.name, REAL.name)
                .replace(ABSENT.number, REAL.number);
            let is_as_if_absent = (other.status, &as_if_real) == (answer.status, &answer.text);
            expect!(faults, is_as_if_absent, caller, route, answer);
        }
    }
    faults
}

/// The caller has their role in the namespace, and is an admin of another, which must not count here.
fn as_colleague(caller: &Caller, routes: &[Route]) -> Vec<String> {
    let mut faults = Vec::new();
    for route in routes.iter().filter(|route| rank(caller.role) < rank(route.least)) {
        let answer = caller.call(route, REAL);
        let is_kept_out = match route.elsewhere {
            "refused" | "hidden" => answer.status == 403,
            _ => !answer.tells_a_name,
        };
        expect!(faults, is_kept_out, caller, route, answer);
    }
    faults
}

fn fill_the_namespace(cluster: &Cluster) {
    let run = |command: &str| cluster.with_token(&cluster.admin_token, &REAL.fill(command));
    cluster.write("feed.yaml", "shared_with: '*'\ntasks: {feed: {assert: 'true'}}");
    run("apply feed.yaml --namespace sales").ok();
    cluster.write("payroll.yaml", PAYROLL.replace("NOWHERE", &free_address().to_string()));
    run("apply payroll.yaml --namespace {namespace}").ok();
    cluster.run(&run("trigger {namespace}/{name}").ok()).ends("failed");
    run("backfill {namespace}/{name} --from=2025-01-01 --to=2025-01-01 --cascade").ok();
    run("grant set viewer --group accountants --namespace {namespace}").ok();
    let mut secret = cluster.command(&["secret", "set", REAL.name, "--namespace", REAL.namespace]);
    Outcome::with_input(&mut secret, "hunter2").ok();
    until("an alert", || run("alerts").ok().contains(REAL.name));
    run("alerts silence --workflow {namespace}/{name} --for 1h --reason why").ok();
}

/// What callers can change outside `sales`. A change to a run always has its entry in the audit trail.
fn contents(cluster: &Cluster) -> String {
    let tables = ["secrets", "variables", "connections", "pools", "calendars", "grants"];
    let whole = tables.map(|table| {
        format!("select it::text from {table} it where namespace is distinct from 'sales'")
    });
    cluster.postgres.query(&format!(
        "{} union all select concat(name, state, version) from workflows where namespace <> 'sales'
         union all select concat(name, revoked_at) from tokens
         union all select message from audit where kind = 'change' and namespace is distinct from 'sales' order by 1",
        whole.join(" union all ")
    ))
}

/// The methods of a path are those that its router names when it refuses another.
fn missing_rows<'a>(cluster: &Cluster, routes: impl Iterator<Item = &'a Route>) -> Vec<String> {
    let browser = Browser::sign_in(cluster, &cluster.admin_token);
    let mut served = BTreeSet::new();
    for path in remora_api::paths() {
        let probe = browser.request(Method::TRACE, &REAL.fill(&path));
        let probe = probe.bearer_auth(&cluster.admin_token).send().unwrap();
        assert_eq!(probe.status(), 405, "{path}");
        let methods = header(&probe, "allow").split(',').filter(|method| *method != "HEAD");
        served.extend(methods.map(|method| format!("{method} {path}")));
    }
    let contract = include_str!("../../../proto/remora/worker.proto");
    let calls =
        contract.lines().filter_map(|line| line.trim().strip_prefix("rpc ")?.split('(').next());
    served.extend(calls.map(|call| format!("RPC {call}")));

    let row = |it: &Route| format!("{} {}", it.method, it.pattern.split('?').next().unwrap());
    let listed = BTreeSet::from_iter(routes.map(row));
    let differing = served.symmetric_difference(&listed);
    differing.map(|route| format!("the table and the routes differ in {route}")).collect()
}
