//! Looks for libraries: in the environment's lists, among this process's mappings, and by pattern.

use std::env::{split_paths, var_os};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The paths that a variable such as `LD_LIBRARY_PATH` lists.
pub fn paths_in(variable: &str) -> Vec<PathBuf> {
    var_os(variable).map_or(Vec::new(), |list| split_paths(&list).collect())
}

/// The mapped files whose names start so.
pub(crate) fn mapped(start: &str) -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let paths = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let path = Path::new(OsStr::from_bytes(&line[memchr::memchr(b'/', line)?..]));
        path.file_name()?.as_bytes().starts_with(start.as_bytes()).then(|| path.to_owned())
    });
    let mut paths: Vec<_> = paths.collect();
    paths.dedup();
    paths
}

/// The paths below `root` that fit `pattern`, whose parts may each hold one `*`. Shorter names, which are
/// those that programs link to, come first, and then later versions.
pub(crate) fn matches(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let step = |folder: &Path, part: &str| {
        let Some((start, end)) = part.split_once('*') else { return vec![folder.join(part)] };
        let names = folder
            .read_dir()
            .into_iter()
            .flatten()
            .filter_map(|it| it.ok()?.file_name().into_string().ok());
        let mut names: Vec<_> =
            names.filter(|name| name.starts_with(start) && name.ends_with(end)).collect();
        names.sort_by(|a, b| a.len().cmp(&b.len()).then(b.cmp(a)));
        names.iter().map(|name| folder.join(name)).collect()
    };
    let parts = pattern.split('/').filter(|part| !["", "."].contains(part));
    parts
        .fold(vec![root.into()], |found, part| found.iter().flat_map(|it| step(it, part)).collect())
}
