//! Signing in to the pages, and what keeps other sites out.

use std::io::Read;

use reqwest::Method;

use super::{Browser, field, header};
use crate::harness::{Cluster, Outcome, get, http};

const JOB: &str = "params: {who: x}\ntasks: {one: {sleep: 1h}}";
const TRIGGER: &str = "/workflows/default/job/trigger";

#[test]
fn a_link_signs_in_once_with_a_cookie_that_is_no_token() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let link = cluster.remora(&["sign-in"]).ok();
    let code = link.split_once("code=").unwrap().1;
    let own = Browser::sign_in(&cluster, &cluster.admin_token).cookie;
    let name = own.split('=').next().unwrap();
    let with = |secret: &str| Browser {
        url: cluster.url(0),
        cookie: format!("{name}={secret}"),
        csrf: String::new(),
    };
    assert_eq!(with(code).get("/").status(), 303);
    assert_eq!(with(&cluster.admin_token).get("/").status(), 303);
    cluster.postgres.assert_lacks(code);

    http().head(&link).send().unwrap();
    let reply = get(&format!("{link}&next=//elsewhere.invalid"), None).unwrap();
    let cookie = header(&reply, "set-cookie");
    assert_eq!(header(&reply, "location"), "/");
    assert!(cookie.contains("; HttpOnly") && cookie.contains("; SameSite=Lax"), "{cookie}");
    assert_eq!(get(&link, None).unwrap().status(), 401);

    let secret = cookie.split(['=', ';']).nth(1).unwrap();
    let page = with(secret).get("/");
    assert_eq!(page.status(), 200);
    assert!(
        header(&page, "content-security-policy")
            .starts_with("default-src 'none'; script-src 'self';")
    );
    assert_eq!(with(secret).get("/api/v1/runs").status(), 401);
    assert_eq!(
        get(&format!("{}/api/v1/runs", cluster.url(0)), Some(secret)).unwrap().status(),
        401
    );
    cluster.postgres.assert_lacks(secret);

    let unused = cluster.remora(&["sign-in"]).ok();
    cluster.postgres.query("update sign_ins set expires_at = now()");
    assert_eq!(get(&unused, None).unwrap().status(), 401);
    assert_eq!(with(secret).get("/").status(), 303);
}

#[test]
fn a_sign_in_ends_when_another_replaces_it_and_for_no_dead_link_or_other_installation() {
    let (cluster, neighbour) = (Cluster::new(), Cluster::new());
    let _masters = (cluster.master(0), neighbour.master(0));
    let mut browser = Browser::sign_in(&cluster, &cluster.admin_token);
    let link_of = |token: &str| {
        let link = Outcome::of(cluster.command(&["sign-in"]).env("REMORA_TOKEN", token)).ok();
        link.strip_prefix(&cluster.url(0)).unwrap().to_owned()
    };

    let dead = link_of(&cluster.token("ann", "--role viewer"));
    cluster.remora(&["token", "revoke", "ann"]).ok();
    let reply = browser.get(&dead);
    assert_eq!((reply.status().as_u16(), header(&reply, "set-cookie")), (401, ""));
    assert!(reply.text().unwrap().contains("is revoked"));
    assert_eq!(browser.get("/").status(), 200);

    // A browser sends both cookies to both, since they share a host.
    let mut other = Browser::sign_in(&neighbour, &neighbour.admin_token);
    assert_ne!(browser.cookie.split('=').next(), other.cookie.split('=').next());
    let both = format!("{}; {}", other.cookie, browser.cookie);
    (browser.cookie, other.cookie) = (both.clone(), both);
    assert_eq!([browser.get("/").status(), other.get("/").status()], [200, 200]);

    assert_eq!(browser.get(&link_of(&cluster.admin_token)).status(), 303);
    assert_eq!([browser.get("/").status(), other.get("/").status()], [303, 200]);
}

#[test]
fn a_form_counts_only_from_our_own_page_and_only_once() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    cluster.apply("job", JOB);
    let [browser, another] = [(); 2].map(|()| Browser::sign_in(&cluster, &cluster.admin_token));
    let fields = format!("nonce={}", field(&browser.get(TRIGGER).text().unwrap(), "nonce"));
    let sign_in = http()
        .post(format!("{}/sign-in", cluster.url(0)))
        .body(format!("token={}", cluster.admin_token));

    for forged in [
        browser.request(Method::POST, TRIGGER).body(fields.clone()),
        browser.request(Method::POST, TRIGGER).body(format!("csrf={}&{fields}", another.csrf)),
        browser.form(TRIGGER, &fields).header("sec-fetch-site", "same-site"),
        browser.form(TRIGGER, &fields).header("origin", "http://elsewhere.invalid"),
        sign_in.header("sec-fetch-site", "cross-site"),
    ] {
        assert_eq!(forged.send().unwrap().status(), 403);
    }
    assert_eq!(cluster.runs("job").len(), 0);

    for (more, is_first) in [("", true), ("", true), ("&param.who=y", false)] {
        let reply = browser
            .form(TRIGGER, &format!("{fields}{more}"))
            .header("origin", cluster.url(0))
            .send()
            .unwrap();
        assert_eq!(header(&reply, "location") == "/runs/1", is_first);
    }
    assert_eq!(cluster.runs("job").len(), 2);

    browser.form("/sign-out", "").send().unwrap();
    assert_eq!([browser.get("/").status(), another.get("/").status()], [303, 200]);
}

#[test]
fn the_download_of_a_log_is_whole_unless_its_token_is_revoked() {
    let cluster = Cluster::new();
    let _master = cluster.master(0);
    let _host = cluster.worker("w1");
    cluster.start("job", "tasks: {one: {run: 'head -c 16000000 /dev/zero'}}").ends("succeeded");
    assert_eq!(cluster.remora(&["logs", "1", "one"]).stdout.len(), 16_000_000);
    let browser = Browser::sign_in(&cluster, &cluster.token("ann", "--role viewer"));
    let download = || browser.get("/runs/1/tasks/one/download");
    assert_eq!(download().bytes().unwrap().len(), 16_000_000);

    let mut unread = download();
    cluster.remora(&["token", "revoke", "ann"]).ok();
    assert!(unread.read_to_end(&mut Vec::new()).is_err());
}
