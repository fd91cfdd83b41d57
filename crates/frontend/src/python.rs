//! Finds the user's Python.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The first file of this name in a directory of `PATH`.
pub fn on_path(name: &OsString) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

/// The Python of the virtual environment that this program was installed into, or else `python3`.
pub fn find() -> OsString {
    let called = std::env::args_os().next().unwrap_or_default();
    let own = if Path::new(&called).components().count() > 1 {
        Some(called.into())
    } else {
        on_path(&called)
    };
    let in_environment =
        |python: &PathBuf| python.is_file() && python.with_file_name("activate").is_file();
    own.map(|own: PathBuf| own.with_file_name("python3"))
        .filter(in_environment)
        .map_or("python3".into(), Into::into)
}
