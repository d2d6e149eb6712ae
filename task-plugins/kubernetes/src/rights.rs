//! Asking the API server whether a connection may do all that tasks will.

use remora_plugin_sdk::{EngineError, Result};
use serde_json::{Value, json};

use crate::server::Server;
use crate::version;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
/// A verb, an API group and a resource. Without the others in the manual, only a log or a hint is lost.
const NEEDED: [(&str, &str, &str); 5] = [
    ("create", "batch", "jobs"),
    ("get", "batch", "jobs"),
    ("patch", "batch", "jobs"),
    ("list", "", "pods"),
    ("create", "", "secrets"),
];

pub async fn check(server: &Server) -> Result<()> {
    let (namespace, mut lacking) = (server.namespace.as_str(), Vec::new());
    for (verb, group, resource) in NEEDED {
        let asked =
            json!({"namespace": namespace, "verb": verb, "group": group, "resource": resource});
        let review = json!({"spec": {"resourceAttributes": asked}});
        let answer: Value = server.post(REVIEWS, &review).await?;
        if answer["status"]["allowed"] != true {
            lacking.push(format!("{verb} {resource}"));
        }
    }
    if lacking.is_empty() {
        let objection = version::objection(server).await;
        return objection.map_or(Ok(()), |objection| Err(EngineError::Rejected(objection)));
    }
    Err(EngineError::Rejected(format!(
        "in the connection's `namespace`, {namespace}, it may not {}",
        lacking.join(", ")
    )))
}
