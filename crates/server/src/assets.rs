//! The viewer's files, which are part of the binary.

use std::path::Path;

use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use crate::bundle;
use crate::error::ApiError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("There is nothing at this path.")]
    NotFound,
    #[error(transparent)]
    Bundle(#[from] bundle::Error),
}

#[derive(rust_embed::Embed)]
#[folder = "../../viewer/src"]
struct Viewer;

/// Names a directory to serve instead, for work on the viewer without a rebuild.
const OVERRIDE: &str = "TRACEWELL_VIEWER";

fn read(path: &str) -> Option<String> {
    match std::env::var_os(OVERRIDE) {
        Some(directory) => std::fs::read_to_string(Path::new(&directory).join(path)).ok(),
        None => Viewer::get(path).map(|file| String::from_utf8_lossy(&file.data).into()),
    }
}

/// A file as the browser gets it.
pub fn text(path: &str) -> Result<String, Error> {
    match path {
        "main.js" => bundle::script(&read).map_err(Error::from),
        "main.css" => bundle::style(&read).map_err(Error::from),
        _ => read(path).ok_or(Error::NotFound),
    }
}

pub async fn serve(uri: Uri) -> Response {
    let path = Some(uri.path().trim_start_matches('/'))
        .filter(|path| !path.is_empty())
        .unwrap_or("index.html");
    match text(path) {
        Ok(content) => {
            let media_type = mime_guess::from_path(path).first_or_octet_stream();
            ([(CONTENT_TYPE, media_type.as_ref())], content).into_response()
        }
        Err(error) => ApiError::not_found(error).into_response(),
    }
}
