//! The presets, against a stand-in that answers as each service's documentation says. The services
//! themselves cannot run here.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::{FLAKY, connection, listed, mend, until_listed, with_public_url};
use crate::harness::{Cluster, eventually, free_address, until};

const SECRET: &str = "SEC-of-the-robot";
const ROUTING_KEY: &str = "0123456789abcdef0123456789abcdef";

#[derive(Default)]
struct Received {
    /// What each service has accepted.
    bodies: BTreeMap<String, Vec<Value>>,
    is_refusing: bool,
}

struct Services {
    address: SocketAddr,
    received: Arc<Mutex<Received>>,
    _runtime: Runtime,
}

impl Services {
    fn start() -> Self {
        let (runtime, address) = (Runtime::new().unwrap(), free_address());
        let received = Arc::<Mutex<Received>>::default();
        let routes = axum::Router::new().route("/{service}", axum::routing::post(answer));
        let listener = runtime.block_on(TcpListener::bind(address)).unwrap();
        runtime.spawn(axum::serve(listener, routes.with_state(received.clone())).into_future());
        Self { address, received, _runtime: runtime }
    }

    fn connection(&self, name: &str, preset: &str) -> String {
        let url = format!("http://{}/{preset}?access_token=t", self.address);
        let mut with = json!({"url": url, "preset": preset});
        match preset {
            "dingtalk" | "feishu" => with["signing_secret"] = json!({"secret": name}),
            "pagerduty" => with["routing_key"] = json!({"secret": name}),
            _ => {}
        }
        connection(name, &with)
    }

    fn bodies(&self, service: &str) -> Vec<Value> {
        self.received.lock().unwrap().bodies.get(service).cloned().unwrap_or_default()
    }

    #[track_caller]
    fn body(&self, service: &str, index: usize) -> Value {
        eventually(service, || self.bodies(service).get(index).cloned())
    }

    fn set_refusing(&self, is_refusing: bool) {
        self.received.lock().unwrap().is_refusing = is_refusing;
    }
}

async fn answer(
    State(received): State<Arc<Mutex<Received>>>,
    Path(service): Path<String>,
    Query(query): Query<BTreeMap<String, String>>,
    Json(body): Json<Value>,
) -> (StatusCode, String) {
    let signed = |key: &str, text: &str| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
        BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()))
    };
    let ok = |reply: Value| (StatusCode::OK, reply.to_string());
    let mut received = received.lock().unwrap();
    let reply = match (&*service, received.is_refusing) {
        ("dingtalk", true) => return ok(json!({"errcode": 410_100, "errmsg": "send too fast"})),
        ("feishu", true) => return ok(json!({"code": 19_024, "msg": "Key Words Not Found"})),
        ("wecom", true) => return ok(json!({"errcode": 93_000, "errmsg": "invalid webhook url"})),
        ("teams", true) => return ok("Microsoft Teams endpoint returned HTTP error 429".into()),
        (_, true) => return (StatusCode::SERVICE_UNAVAILABLE, String::new()),
        ("dingtalk", _) => {
            if query["sign"] != signed(SECRET, &format!("{}\n{SECRET}", query["timestamp"])) {
                return ok(json!({"errcode": 310_000, "errmsg": "sign not match"}));
            }
            ok(json!({"errcode": 0, "errmsg": "ok"}))
        }
        ("feishu", _) => {
            if body["sign"]
                != signed(&format!("{}\n{SECRET}", body["timestamp"].as_str().unwrap()), "")
            {
                return ok(json!({"code": 19_021, "msg": "sign match fail"}));
            }
            ok(json!({"code": 0, "msg": "success"}))
        }
        ("wecom", _) => ok(json!({"errcode": 0, "errmsg": "ok"})),
        ("pagerduty", _) if body["routing_key"] != ROUTING_KEY => {
            let reply = json!({"status": "invalid event", "errors": ["Invalid routing key"]});
            return (StatusCode::BAD_REQUEST, reply.to_string());
        }
        _ => (StatusCode::ACCEPTED, String::new()),
    };
    received.bodies.entry(service).or_default().push(body);
    reply
}

#[test]
fn each_chat_gets_its_format_and_an_error_with_status_200_is_a_failure() {
    const CHATS: [(&str, &str, &str); 4] = [
        ("dingtalk", "/text/content", "410100: send too fast"),
        ("feishu", "/content/text", "19024: Key Words Not Found"),
        ("wecom", "/text/content", "93000: invalid webhook url"),
        ("teams", "/attachments/0/content", "HTTP error 429"),
    ];
    let (cluster, services) =
        (with_public_url(Cluster::new().with_secret_key()), Services::start());
    let _servers = (cluster.master(0), cluster.worker("w1"));
    cluster.apply("chats", &CHATS.map(|(name, ..)| services.connection(name, name)).concat());
    for (name, words) in [("dingtalk", "310000: sign not match"), ("feishu", "19021")] {
        let test = || cluster.remora(&["alerts", "test", name]);
        assert!(test().stdout.contains("is not set"));
        cluster.set_secret(name, "another secret").ok();
        let refused = test();
        assert!(refused.code == Some(1) && refused.stdout.contains(words), "{}", refused.stdout);
        cluster.set_secret(name, SECRET).ok();
    }

    let script = "seq -f %0900g 20; echo '@all <at>x</at> http://evil.example'; false";
    let alerts = "owner: ada\nalerts: [dingtalk, feishu, wecom, teams]";
    cluster.start("job", &format!("{alerts}\ntasks: {{load: {{run: {}}}}}", json!(script)));
    for (service, place, _) in CHATS {
        let text = services.body(service, 0).pointer(place).unwrap().to_string();
        for words in
            ["job, run 1", "load: ", "Owner: ada", "evil", &format!("{}/runs/1", cluster.url(0))]
        {
            assert!(text.contains(words), "{service} lacks {words}: {text}");
        }
        assert!(!text.contains(['@', '<']) && !text.contains("evil.example"), "{service}: {text}");
    }
    assert!(services.body("wecom", 0)["text"]["content"].as_str().unwrap().len() <= 2048);

    services.set_refusing(true);
    cluster.trigger("job");
    for (_, _, error) in CHATS {
        until(error, || cluster.remora(&["alerts", "--unsent"]).ok().contains(error));
    }
    // DingTalk blocks a robot that has sent too fast for ten minutes.
    let rests = "select connection from alert_turns where busy_until > now() + '5 min'";
    assert_eq!(cluster.postgres.query(rests), "dingtalk");
    cluster.doctor().has("alerts", "warning", &["default/wecom", "93000"]);
    services.set_refusing(false);
    services.body("wecom", 1);
    cluster.postgres.assert_lacks(SECRET);
}

#[test]
fn a_pagerduty_incident_resolves_once_all_its_workflows_have_recovered() {
    let (cluster, services) =
        (with_public_url(Cluster::new().with_secret_key()), Services::start());
    let _master = cluster.master(0);
    let routes = services.connection("pager", "pagerduty") + "{kind: namespace, alerts: pager}";
    cluster.write("bad.yaml", routes.replace("routing_key", "signing_secret"));
    cluster.remora(&["apply", "bad.yaml"]).fails(2, &["only DingTalk and Feishu"]);
    cluster.apply("routes", &routes);
    cluster.set_secret("pager", "a key of nobody").ok();
    let refused = cluster.remora(&["alerts", "test", "pager"]).stdout;
    assert!(refused.contains("400 Bad Request: Invalid routing key"), "{refused}");
    cluster.set_secret("pager", ROUTING_KEY).ok();
    let event = |index| {
        let body = services.body("pagerduty", index);
        (body["event_action"].as_str().unwrap().to_owned(), body["dedup_key"].clone())
    };

    cluster.remora(&["alerts", "test", "pager"]).ok();
    assert_eq!(event(1), ("resolve".into(), event(0).1));

    // Two failures are one incident, and the repair of the older does not end it.
    let first = cluster.start("a", FLAKY);
    let payload = &services.body("pagerduty", 2)["payload"];
    assert_eq!(json!([&payload["source"], &payload["severity"]]), json!(["a", "error"]));
    cluster.trigger("a");
    assert_eq!(event(3), event(2));
    cluster.remora(&["mark", &first.id, "t", "succeeded", "--reason=by hand"]).ok();
    until_listed(&cluster, "a recovered sent");
    assert_eq!(services.bodies("pagerduty").len(), 4);
    // A silence does not keep an incident open.
    cluster.remora(&["alerts", "silence", "--workflow=a", "--for=1h", "--reason=repair"]).ok();
    mend(&cluster, "a");
    assert_eq!(event(4), ("resolve".into(), event(2).1));

    // Failures that are folded share an incident.
    until("the record", || listed(&cluster).iter().all(|it| it.ends_with("sent")));
    services.set_refusing(true);
    for name in ["b", "c"] {
        cluster.start(name, FLAKY);
        until_listed(&cluster, &format!("{name} failed failing"));
    }
    services.set_refusing(false);
    assert_eq!(services.body("pagerduty", 5)["payload"]["custom_details"]["count"], 2);
    mend(&cluster, "b");
    until_listed(&cluster, "b recovered sent");
    let resolves = || {
        let later = services.bodies("pagerduty").split_off(6);
        Vec::from_iter(later.into_iter().map(|body| body["dedup_key"].clone()))
    };
    assert!(!resolves().contains(&event(5).1));
    // A fourth `recovered` would wait out a pause.
    cluster.postgres.query("update alert_turns set pace = '{}'");
    mend(&cluster, "c");
    until("the last resolve", || resolves().contains(&event(5).1));
}
