//! When a provider is asked about a person again, and how guessing a password is slowed.

use std::time::Duration;

use serde::Deserialize;

/// What is known of a person's session with their provider.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Standing {
    pub confirmed_seconds_ago: f64,
    /// When the provider was last found to be away, unless it has answered since.
    pub failed_seconds_ago: Option<f64>,
    pub is_being_checked: bool,
    /// Without a refresh token, asking can only end the session.
    pub is_renewable: bool,
}

/// What a request carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Carried {
    SignIn,
    /// A person's own token, which works on while the provider is away.
    Token,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Serve,
    /// Serve the request, and ask the provider meanwhile.
    ServeAndAsk,
    /// Ask the provider, and decide again with its answer.
    Ask,
    /// Another request is asking. Decide again shortly.
    Wait,
    /// The provider's last answer is too old, and it is away.
    Refuse,
}

/// How long a provider's answer holds, which is how long a removed person can stay in.
#[derive(Clone, Copy, Debug)]
pub struct Trust(pub Duration);

const LONGEST_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// The pause between two questions to a provider that is away.
const RETRY_SECONDS: f64 = 10.0;
/// For this long after a failure, a token does not wait to see whether the provider is still away.
const OUTAGE_SECONDS: f64 = 5.0 * 60.0;

impl Trust {
    /// The provider is asked well before its answer runs out, so that a short outage goes unnoticed.
    pub fn interval(self) -> Duration {
        (self.0 / 4).min(LONGEST_INTERVAL)
    }

    pub fn decide(self, standing: Standing, carried: Carried) -> Step {
        let Standing { confirmed_seconds_ago: age, is_being_checked, is_renewable, .. } = standing;
        let failed_within = |seconds| standing.failed_seconds_ago.is_some_and(|ago| ago < seconds);
        let interval = self.interval().as_secs_f64();
        let has_just_failed = failed_within(interval.clamp(1.0, RETRY_SECONDS));
        let may_serve = age < self.0.as_secs_f64()
            || carried == Carried::Token && failed_within(OUTAGE_SECONDS);
        match may_serve {
            true if age < interval || !is_renewable || is_being_checked || has_just_failed => {
                Step::Serve
            }
            true => Step::ServeAndAsk,
            false if has_just_failed => Step::Refuse,
            false if is_being_checked => Step::Wait,
            false => Step::Ask,
        }
    }
}

/// The pause before the next try, after this many with no right password.
pub fn pause_after_tries(count: u32) -> Duration {
    const FREE_TRIES: u32 = 5;
    const FIRST: Duration = Duration::from_secs(30);
    const LONGEST: Duration = Duration::from_secs(15 * 60);

    match count.checked_sub(FREE_TRIES) {
        None => Duration::ZERO,
        Some(doublings) => FIRST.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST),
    }
}

#[cfg(test)]
mod tests {
    use super::Step::*;
    use super::*;

    #[test]
    fn a_sign_in_is_never_served_on_an_old_answer_and_a_token_outlasts_an_outage() {
        let trust = Trust(Duration::from_secs(3600));
        for (age, failed, is_being_checked, is_renewable, expected) in [
            (299.0, None, false, true, [Serve, Serve]),
            (300.0, None, false, true, [ServeAndAsk, ServeAndAsk]),
            (300.0, None, true, true, [Serve, Serve]),
            (3599.0, None, false, false, [Serve, Serve]),
            (3599.0, Some(9.0), false, true, [Serve, Serve]),
            (3599.0, Some(10.0), false, true, [ServeAndAsk, ServeAndAsk]),
            (3600.0, None, false, true, [Ask, Ask]),
            (3600.0, None, false, false, [Ask, Ask]),
            (3600.0, None, true, true, [Wait, Wait]),
            (3600.0, Some(9.0), false, true, [Refuse, Serve]),
            (3600.0, Some(10.0), false, true, [Ask, ServeAndAsk]),
            (3600.0, Some(20.0), true, true, [Wait, Serve]),
            (90_000.0, Some(80_000.0), false, true, [Ask, Ask]),
        ] {
            let standing = Standing {
                confirmed_seconds_ago: age,
                failed_seconds_ago: failed,
                is_being_checked,
                is_renewable,
            };
            let steps = [Carried::SignIn, Carried::Token].map(|it| trust.decide(standing, it));
            assert_eq!(steps, expected, "{standing:?}");
        }
    }

    #[test]
    fn the_pause_doubles_from_the_fifth_try_up_to_a_limit() {
        let pauses = [1, 4, 5, 6, 9, 10, u32::MAX].map(|count| pause_after_tries(count).as_secs());
        assert_eq!(pauses, [0, 0, 30, 60, 480, 900, 900]);
    }
}
