//! Setting up single sign-on, and signing out in an outage. tests/tools/test_sign_in.py has the rest.

use std::fs;

use serde_json::json;

use crate::access::Browser;
use crate::engines::server::Server;
use crate::harness::{Cluster, Outcome, http, until};
use crate::manual::HowTo;

#[test]
fn set_up_single_sign_on() {
    let cluster = Cluster::new();
    let (provider, url) = (Server::start(&cluster, "oidc"), cluster.url(0));
    let settings = json!({
        "accounts": {"ann": {"preferred_username": "ann", "groups": ["sales"]}},
        "clients": [{
            "client_id": "remora",
            "client_secret": "THE-CLIENTS-SECRET",
            "grant_types": ["authorization_code", "refresh_token"],
            "redirect_uris": [format!("{url}/sign-in/oidc/callback")],
        }],
    });
    http().post(provider.fact("/control")).json(&settings).send().unwrap();
    let person = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jobs/person_at_login.py");
    let as_ann = |command: &str| format!("env -u REMORA_TOKEN -u REMORA_URL {command}");
    let login = "remora login https://remora.example.com --context prod";
    let mut page = HowTo::open("set-up-single-sign-on", &cluster)
        .replacing(login, &format!("{} 2>&1 | python3 {person} ann", as_ann(login)))
        .replacing("remora workflows", &as_ann("remora workflows"))
        .replacing("/etc/remora/", cluster.path("").to_str().unwrap())
        .replacing("https://remora.example.com", &url)
        .replacing("https://id.example.com/realms/main", provider.fact("/issuer"))
        .replacing("id.example.com", "127.0.0.2");

    page.follow_until("Restart the masters, and check");
    let variables = fs::read_to_string(cluster.path("master.env")).unwrap();
    let variables = variables.lines().map(|line| line.split_once('=').unwrap());
    let _master = cluster.start_master(0, cluster.master_command(0).envs(variables));
    page.follow_until("When somebody leaves");

    // Neither the command line's secret nor the provider's tokens can be read from the database.
    let contexts = fs::read_to_string(cluster.path(".config/remora/contexts.json")).unwrap();
    cluster.postgres.assert_lacks(&contexts.split_once("remora_login_").unwrap().1[..64]);
    let stored = "select is_renewable, renewal ~ '[.\"]' from provider_sessions";
    assert_eq!(cluster.postgres.query(stored), "t|f");
    page.follow_to_the_end();
}

#[test]
fn settings_that_could_not_work_are_refused_at_the_start() {
    let cluster = Cluster::new();
    cluster.write("empty", "\r\n");
    let oidc = "--oidc-client-id a --oidc-client-secret-file empty --oidc-issuer";
    let ldap = "--ldap-base-dn dc=a --ldap-url";
    for (flags, words) in [
        (format!("{oidc} https://a.invalid"), "--public-url"),
        (format!("{oidc} http://a.invalid"), "only for loopback"),
        (format!("{oidc} https://a.invalid --public-url https://b.invalid"), "one line"),
        (format!("{ldap} a.invalid"), "ldaps://HOST"),
        (format!("{ldap} ldaps://a.invalid --ldap-bind-dn cn=a"), "--ldap-bind-password-file"),
        (format!("{ldap} ldaps://a.invalid --ldap-user-filter (uid=%s)"), "{name}"),
        (format!("{ldap} ldaps://a.invalid --ldap-ca empty"), "no certificate"),
    ] {
        let outcome = Outcome::of(cluster.master_command(0).args(flags.split(' ')));
        assert_eq!(outcome.code, Some(2), "{flags}");
        assert!(outcome.stderr.contains(words), "{flags}: {}", outcome.stderr);
    }
}

#[test]
fn signing_out_while_the_database_is_away_takes_the_cookie_and_later_ends_its_copies() {
    let mut cluster = Cluster::with_own_server(1);
    let _master = cluster.master(0);
    let browser = Browser::sign_in(&cluster, &cluster.admin_token);
    cluster.postgres.stop();

    let reply = browser.form("/sign-out", "").send().unwrap();

    let cookie = reply.headers()["set-cookie"].to_str().unwrap();
    assert!(cookie.starts_with("remora_sign_in_") && cookie.contains("Max-Age=0"), "{cookie}");
    assert!(reply.text().unwrap().contains("The database is away"));
    cluster.postgres.start();
    until("the sign-in to end", || browser.get("/").status() == 303);
}
