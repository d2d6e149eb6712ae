//! Whether those who need access have it, and will keep it.

use chrono::TimeDelta;

use super::Check::Access;
use super::Finding;
use crate::{Timestamp, time_text};

const NOTICE: TimeDelta = TimeDelta::days(14);

/// For a token that is in use. One that was made to last only days is meant to run out.
pub fn expiring_token(
    name: &str,
    created_at: Timestamp,
    expires_at: Timestamp,
    now: Timestamp,
) -> Option<Finding> {
    let is_due = expires_at - created_at > NOTICE && (expires_at - now).abs() < NOTICE;
    let verb = if expires_at > now { "expires" } else { "has expired" };
    is_due.then(|| {
        Access.warning(
            format!("the token {name} has been used, and {verb} at {}", time_text(expires_at)),
            "give its holder a new one from `remora token create`, and then revoke it",
        )
    })
}

pub fn no_grants() -> Finding {
    Access.warning(
        "people have signed in, but there is no grant, so they can see nothing",
        "give a role, as in `remora grant set viewer --group staff --everywhere`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_token_near_its_end_is_worth_a_warning() {
        let now: Timestamp = "2027-01-04T12:00:00Z".parse().unwrap();
        let warns = |created, expires| {
            let [created, expires] = [created, expires].map(|days| now + TimeDelta::days(days));
            expiring_token("ci", created, expires, now).is_some()
        };
        assert!(warns(-80, 10) && warns(-80, -1));
        assert!(!warns(-60, 30) && !warns(-1, 1) && !warns(-300, -30));
    }
}
