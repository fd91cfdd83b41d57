//! Accepts only requests whose path contains the secret, and strips the path up to and including it.
//!
//! Anything before the secret is ignored, so a proxy may strip its own prefix or leave it on.
//! The only exception is a hand-off to another site, whose path contains the token of one file.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::percent_decode_str;
use subtle::ConstantTimeEq;

/// Returns a token that cannot be guessed.
pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

pub fn guard(secret: String, routes: Router) -> Router {
    Router::new().fallback_service(routes).layer(from_fn_with_state(Arc::from(secret), add_headers))
}

async fn add_headers(State(secret): State<Arc<str>>, request: Request, next: Next) -> Response {
    let headers = [
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    let mut response = (headers, check_secret(&secret, request, next).await).into_response();
    let policy = HeaderValue::from_static("default-src 'self'; img-src 'self' data:");
    response.headers_mut().entry(CONTENT_SECURITY_POLICY).or_insert(policy);
    response
}

async fn check_secret(secret: &str, mut request: Request, next: Next) -> Response {
    let segments: Vec<&str> = request.uri().path().split('/').collect();
    let is_secret = |segment: &&str| segment.as_bytes().ct_eq(secret.as_bytes()).into();
    let before_handoff = match segments[..] {
        [.., _, "handoff", _, _] => Some(segments.len() - 4),
        _ => None,
    };
    let Some(at) = segments.iter().position(is_secret).or(before_handoff) else {
        let message =
            "This address lacks the secret. Use the whole link that `tracewell view` printed.\n";
        return (StatusCode::FORBIDDEN, message).into_response();
    };
    let rest = &segments[at + 1..];
    if rest.is_empty() {
        // The page's relative URLs need the final slash.
        return Redirect::temporary(&format!("{secret}/")).into_response();
    }
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    match format!("/{}{query}", rest.join("/")).parse() {
        Ok(uri) if !segments.iter().any(|segment| has_parent_reference(segment)) => {
            *request.uri_mut() = uri;
            next.run(request).await
        }
        _ => (StatusCode::FORBIDDEN, "This path leads out of the viewer.\n").into_response(),
    }
}

fn has_parent_reference(segment: &str) -> bool {
    let decoded = percent_decode_str(segment).decode_utf8_lossy();
    decoded.split(['/', '\\']).any(|part| part == "..")
}
