//! The viewer's files, which are part of the binary.

use std::path::Path;

use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};

#[derive(rust_embed::Embed)]
#[folder = "../../viewer/src"]
struct Viewer;

/// Names a folder to serve instead, for work on the viewer without a rebuild.
const OVERRIDE: &str = "TRACEWELL_VIEWER";

pub async fn serve(uri: Uri) -> Response {
    let path = Some(uri.path().trim_start_matches('/'))
        .filter(|path| !path.is_empty())
        .unwrap_or("index.html");
    let content = match std::env::var_os(OVERRIDE) {
        Some(folder) => std::fs::read(Path::new(&folder).join(path)).ok().map(Into::into),
        None => Viewer::get(path).map(|file| file.data),
    };
    match content {
        Some(content) => {
            let media_type = mime_guess::from_path(path).first_or_octet_stream();
            ([(CONTENT_TYPE, media_type.as_ref())], content).into_response()
        }
        None => (StatusCode::NOT_FOUND, "There is nothing at this path.\n").into_response(),
    }
}
