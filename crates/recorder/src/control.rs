//! Starts and stops a recording from outside.

use std::path::{Path, PathBuf};

use tracewell_journal::{JOURNAL_VARIABLE, Journal, OpenError, State, is_live};

use crate::Error;

/// Puts a journal in a state, and returns its path and the state that it was in.
/// Without a path it is the one that this process runs under, else the live one in the current folder, if any.
pub fn switch(path: Option<&Path>, state: State) -> Result<Option<(PathBuf, State)>, Error> {
    let named =
        path.map(PathBuf::from).or_else(|| std::env::var_os(JOURNAL_VARIABLE).map(PathBuf::from));
    let Some(path) = named.map_or_else(live_here, |path| Ok(Some(path)))? else { return Ok(None) };
    // Opening it would make it look alive.
    let is_live = is_live(&path);
    let before = match Journal::open(&path) {
        Ok(journal) if is_live => journal.set_state(state),
        Ok(_) => State::Ended,
        Err(OpenError::OtherHost(_)) if !is_live => State::Ended,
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
