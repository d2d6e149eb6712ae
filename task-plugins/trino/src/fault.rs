//! What a failed query can have done.
//!
//! Its state does not prove that it has done nothing: Trino commits first, and calls a query finished
//! only once its client has read the result. One that is ended in between reads as failed.

use remora_plugin_sdk::sql::Fault;

use crate::page::QueryError;

/// Errors that end a query from outside, at any moment.
const INTERRUPTIONS: [&str; 6] = [
    "ABANDONED_QUERY",
    "ADMINISTRATIVELY_KILLED",
    "ADMINISTRATIVELY_PREEMPTED",
    "EXCEEDED_TIME_LIMIT",
    "SERVER_SHUTTING_DOWN",
    "USER_CANCELED",
];

pub fn of(QueryError { message, error_name: name }: QueryError) -> Fault {
    let cause = format!("{message} ({name})");
    // As ICEBERG_COMMIT_ERROR, which is also for a metastore that gave no answer.
    if INTERRUPTIONS.contains(&name.as_str()) || name.contains("COMMIT") {
        Fault::MayHaveEffect(cause)
    } else {
        Fault::NoEffect(cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_that_was_ended_from_outside_or_in_its_commit_may_have_committed() {
        let has_no_effect = |name: &str| {
            let error = QueryError { message: String::new(), error_name: name.into() };
            matches!(of(error), Fault::NoEffect(_))
        };
        assert!(has_no_effect("DIVISION_BY_ZERO"));
        assert!(!has_no_effect("ABANDONED_QUERY") && !has_no_effect("ICEBERG_COMMIT_ERROR"));
    }
}
