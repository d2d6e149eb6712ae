//! Counting requests by their route's pattern, which has no names or IDs in it.

use std::sync::LazyLock;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::Api;

const METHODS: [&str; 5] = ["GET", "POST", "PUT", "DELETE", "HEAD"];
const OTHER: &str = "other";

/// A router of its own also names the requests that a layer refuses before they reach their route.
static PATTERNS: LazyLock<matchit::Router<String>> = LazyLock::new(|| {
    let mut patterns = matchit::Router::new();
    for path in crate::paths() {
        // A path is listed once for each of its methods.
        _ = patterns.insert(&path, path.clone());
    }
    patterns
});

pub async fn count(State(api): State<Api>, request: Request, next: Next) -> Response {
    let method = METHODS.into_iter().find(|it| request.method() == it).unwrap_or(OTHER);
    let route = PATTERNS.at(request.uri().path()).map_or(OTHER, |found| found.value);
    let counted = api.master.metrics().http.begin(method, route);
    let response = next.run(request).await;
    counted.answered(response.status().as_u16());
    response
}
