//! Starts and stops a recording from outside.

use std::path::{Path, PathBuf};

use tracewell_journal::{Control, JOURNAL_VARIABLE, Journal, OpenError, is_live};

use crate::Error;

/// Changes whether a journal records, and returns its path and its control before. Nothing changes one that has ended.
/// Without a path it is the one that this process runs under, else the live one in the current folder, if any.
/// To a process that is left over from an earlier recording at that path, it is that one, which has ended.
pub fn switch(
    path: Option<&Path>,
    edit: impl Fn(&mut Control),
) -> Result<Option<(PathBuf, Control)>, Error> {
    let named =
        path.map(PathBuf::from).or_else(|| std::env::var_os(JOURNAL_VARIABLE).map(PathBuf::from));
    let Some(path) = named.map_or_else(live_here, |path| Ok(Some(path)))? else { return Ok(None) };
    // Opening it would make it look alive.
    let is_live = is_live(&path);
    let mut ended = Control::default();
    ended.is_ended = true;
    let before = match Journal::open_inherited(&path) {
        Ok(journal) if is_live => journal.change(edit),
        Ok(_) | Err(OpenError::Replaced) => ended,
        Err(OpenError::OtherHost(_)) if !is_live => ended,
        Err(error) => {
            return Err(Error::Other(format!("cannot control {}: {error}", path.display())));
        }
    };
    Ok(Some((path, before)))
}

fn live_here() -> Result<Option<PathBuf>, Error> {
    let names =
        std::fs::read_dir(".")?.filter_map(|entry| Some(PathBuf::from(entry.ok()?.file_name())));
    let mut live: Vec<PathBuf> = names.filter(|name| is_live(name)).collect();
    if live.len() > 1 {
        live.sort();
        let names: Vec<_> = live.iter().map(|name| name.to_string_lossy()).collect();
        return Err(Error::Other(format!(
            "several recordings are running here; name one of {}",
            names.join(", ")
        )));
    }
    Ok(live.pop())
}
