use serde_json::{Value, json};

use super::Permission::*;
use super::*;

fn caller(token: &Value, grants: &Value) -> Caller {
    let token = token.as_array().map(|it| json!({"name": "t", "role": it[0], "namespaces": it[1]}));
    let person =
        grants.as_array().map(|it| json!({"id": 1, "name": "ann", "groups": [], "grants": it}));
    let (token, person) = serde_json::from_value(json!([token, person])).unwrap();
    Caller::new(token, person).unwrap()
}

fn person(grants: &Value) -> Caller {
    caller(&Value::Null, grants)
}

/// Every way to have at most one role for the cluster, and one in each of two namespaces.
fn all_rights() -> Vec<Rights> {
    let mut all = vec![Vec::new()];
    for place in [None, Some("a"), Some("b")] {
        let with = |grants: &Vec<_>| {
            Role::OF_PEOPLE.map(|role| [&grants[..], &[(place.map(str::to_owned), role)]].concat())
        };
        all.extend(Vec::from_iter(all.iter().flat_map(with)));
    }
    all.into_iter().map(Rights::from_iter).collect()
}

#[test]
fn tokens_of_the_first_release_have_the_rights_that_they_had() {
    let cases = [
        (json!(["worker", null]), vec![Work]),
        (json!(["viewer", null]), vec![Read, Monitor]),
        (json!(["viewer", ["a"]]), vec![Read]),
        (json!(["operator", null]), vec![Read, Run, Operate, Monitor]),
        (json!(["operator", ["a"]]), vec![Read, Run, Operate]),
        (json!(["admin", ["a"]]), vec![Read, Run, Operate]),
        (json!(["admin", null]), vec![Read, Run, Operate, Grant, Monitor, Administer]),
    ];
    for (token, expected) in cases {
        let caller = caller(&token, &Value::Null);
        let mut held = vec![Read, Run, Operate, Grant, Monitor, Administer, Work];
        held.retain(|permission| caller.may(*permission));
        assert_eq!(held, expected, "{token}");
        assert_eq!(caller.reaches("b"), expected.contains(&Monitor), "{token}");
    }
}

#[test]
fn a_role_counts_only_where_it_was_granted() {
    let ann = person(&json!([["a", "viewer"], ["a", "admin"], ["b", "runner"], ["c", "viewer"]]));
    let reach = |permission| ann.reach(permission).unwrap().join(" ");
    assert_eq!([Read, Run, Operate, Grant, Administer].map(reach), ["a b c", "a b", "a", "a", ""]);
    assert!(!ann.may(Monitor) && !ann.reaches("d"));

    let bob = person(&json!([[null, "runner"], ["a", "viewer"], ["b", "operator"]]));
    assert_eq!(bob.rights.to_string(), "runner everywhere, operator in b");
    assert_eq!((bob.reach(Run), bob.reach(Operate)), (None, Some(vec!["b".to_owned()])));
    assert!(!person(&json!([])).may(Read));
}

#[test]
fn limited_rights_are_the_lower_role_in_every_place() {
    let all = all_rights();
    for (one, other) in all.iter().flat_map(|one| all.iter().map(move |other| (one, other))) {
        let both = one.limited_to(other);
        let places = ["a", "b", "elsewhere"];
        assert_eq!(
            places.map(|it| both.role_in(it)),
            places.map(|it| one.role_in(it).min(other.role_in(it)))
        );
        assert_eq!(one.covers(other), places.iter().all(|it| one.role_in(it) >= other.role_in(it)));
    }
}

#[test]
fn a_persons_token_has_no_more_than_the_person() {
    let grants = json!([["a", "admin"], ["b", "viewer"]]);
    let rights = |token| caller(&token, &grants).rights.to_string();
    assert_eq!(rights(json!(["operator", null])), "operator in a, viewer in b");
    assert_eq!(rights(json!(["admin", ["b", "c"]])), "viewer in b");
    assert!(!caller(&json!(["admin", null]), &json!([])).may(Read));
}

#[test]
fn a_person_makes_only_tokens_that_can_work_and_that_expire() {
    let grants = json!([["a", "operator"], ["b", "viewer"]]);
    let make = |caller: &Caller, mut request: Value| {
        request["name"] = "t".into();
        serde_json::from_value::<TokenRequest>(request).unwrap().checked_for(caller)
    };
    let ann = person(&grants);
    let made = make(&ann, json!({"role": "operator"})).unwrap();
    assert_eq!((made.person, made.lifetime.unwrap().as_secs()), (Some(1), 30 * 86_400));
    for (request, cause) in [
        (json!({"role": "admin"}), "where you do not"),
        (json!({"role": "runner", "namespaces": ["a", "b"]}), "where you do not"),
        (json!({"role": "worker"}), "the role worker"),
        (json!({"role": "viewer", "expires_in": "91d"}), "90 days"),
        (json!({"role": "viewer", "expires_in": "3m"}), "`30min`"),
        (json!({"role": "viewer", "expires_in": "0s"}), "1s to 10y"),
    ] {
        assert!(make(&ann, request).unwrap_err().contains(cause), "{cause}");
    }
    let her_token = caller(&json!(["operator", null]), &grants);
    assert!(make(&her_token, json!({"role": "viewer"})).unwrap_err().contains("a token cannot"));
}

#[test]
fn names_of_people_have_no_case_and_cannot_pass_for_the_system() {
    assert_eq!(person_name("Ann.Ü@Corp").unwrap(), "ann.ü@corp");
    for bad in ["", " ann", "a\nb", "(database)", &"x".repeat(257)] {
        assert!(person_name(bad).is_err(), "{bad}");
    }
}
