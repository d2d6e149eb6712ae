//! Reading a person's name and groups from their claims.

use serde_json::Value;

use crate::{Account, Error, Result};

pub struct ClaimNames {
    pub name: String,
    pub groups: String,
}

impl ClaimNames {
    /// Whether these claims are enough, so that the userinfo endpoint need not be asked.
    pub fn are_in(&self, claims: &Value) -> bool {
        find(claims, &self.name).is_some() && find(claims, &self.groups).is_some()
    }

    /// Each claim comes from the first of `sources` that has it.
    pub fn account(&self, subject: &str, sources: &[Value]) -> Result<Account> {
        let claim = |name: &str| sources.iter().find_map(|claims| find(claims, name));
        let Some(name) = claim(&self.name).and_then(Value::as_str) else {
            let mut sent = Vec::from_iter(
                sources.iter().filter_map(Value::as_object).flat_map(|it| it.keys().cloned()),
            );
            sent.sort();
            sent.dedup();
            return Err(Error::Refused(format!(
                "the provider sent no claim `{}`: set --oidc-name-claim to one of {}",
                self.name,
                sent.join(", ")
            )));
        };
        // Anybody can enter a colleague's address. Some providers write the flag as a string.
        let is_unverified = claim("email_verified").is_some_and(|it| it == false || it == "false");
        if self.name == "email" && is_unverified {
            return Err(Error::Refused(format!(
                "the provider has not verified the address {name}"
            )));
        }
        let groups = match claim(&self.groups) {
            // Entra ID gives a link in place of more than 200 groups.
            None if claim("_claim_names").is_some_and(|it| it.get(&self.groups).is_some()) => {
                let reason = "the provider left out the groups, as there are too many: have it \
                              send only those that are assigned to Remora";
                return Err(Error::Refused(reason.to_owned()));
            }
            None => Some(Vec::new()),
            Some(Value::Array(groups)) => groups.iter().map(group).collect(),
            Some(only) => group(only).map(|only| vec![only]),
        };
        let groups = groups.ok_or_else(|| {
            Error::Refused(format!("the claim `{}` is not a list of names", self.groups))
        })?;
        Ok(Account { subject: subject.to_owned(), name: name.to_owned(), groups })
    }
}

fn group(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// A name is first taken whole, since some are URLs, and then as a path such as `realm_access.roles`.
fn find<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = || name.split('.').try_fold(claims, |value, key| value.get(key));
    claims.get(name).or_else(nested).filter(|value| !value.is_null())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(name: &str, groups: &str, sources: &[Value]) -> String {
        match (ClaimNames { name: name.into(), groups: groups.into() }).account("7", sources) {
            Ok(account) => format!("{} {:?}", account.name, account.groups),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn groups_are_read_in_the_shapes_that_providers_send() {
        let claims = [
            json!({"n": "ann", "one": "a", "x": {"roles": ["b", "c"]}, "https://e.com/g": ["d"]}),
            json!({"n": "other", "later": ["e"], "objects": [{"id": 1}], "none": null}),
        ];
        for (claim, expected) in [
            ("one", r#"ann ["a"]"#),
            ("x.roles", r#"ann ["b", "c"]"#),
            ("https://e.com/g", r#"ann ["d"]"#),
            ("later", r#"ann ["e"]"#),
            ("none", "ann []"),
            ("missing", "ann []"),
            ("objects", "the claim `objects` is not a list of names"),
        ] {
            assert_eq!(read("n", claim, &claims), expected);
        }
    }

    #[test]
    fn claims_that_would_mislead_are_refused() {
        let unverified = [json!({"email": "ann@e.com", "email_verified": false})];
        assert!(read("email", "groups", &unverified).contains("has not verified"));
        assert!(read("n", "groups", &unverified).ends_with("one of email, email_verified"));
        let overage = [json!({"n": "ann", "_claim_names": {"groups": "src1"}})];
        assert!(read("n", "groups", &overage).contains("too many"));
    }
}
