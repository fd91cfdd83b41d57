//! Finds libraries through path variables, this process's mappings and glob patterns.

use std::env::{split_paths, var_os};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The paths that a variable such as `LD_LIBRARY_PATH` lists.
pub fn paths_in(variable: &str) -> Vec<PathBuf> {
    var_os(variable).map_or(Vec::new(), |list| split_paths(&list).collect())
}

/// The files mapped by this process whose names begin with `start`.
pub(crate) fn mapped_files(start: &str) -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let paths = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let path = Path::new(OsStr::from_bytes(&line[memchr::memchr(b'/', line)?..]));
        path.file_name()?.as_bytes().starts_with(start.as_bytes()).then(|| path.to_owned())
    });
    let mut paths: Vec<_> = paths.collect();
    paths.dedup();
    paths
}

/// Lists the paths under `root` that match `pattern`, in which each component may have one `*`.
/// Shorter names come first, because programs link to those, and then newer versions.
pub(crate) fn glob(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let step = |directory: &Path, part: &str| {
        let Some((start, end)) = part.split_once('*') else { return vec![directory.join(part)] };
        let names = directory
            .read_dir()
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut names: Vec<_> =
            names.filter(|name| name.starts_with(start) && name.ends_with(end)).collect();
        names.sort_by(|a, b| a.len().cmp(&b.len()).then(b.cmp(a)));
        names.iter().map(|name| directory.join(name)).collect()
    };
    let parts = pattern.split('/').filter(|part| !["", "."].contains(part));
    parts.fold(vec![root.into()], |found, part| {
        found.iter().flat_map(|directory| step(directory, part)).collect()
    })
}
