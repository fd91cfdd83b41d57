//! Starts and stops a recording from outside.

use std::path::{Path, PathBuf};

use tracewell_journal::{Control, JOURNAL_VARIABLE, Journal, OpenError, is_live};

use crate::Error;

/// Applies `edit` to a recording's control flags, and returns its path and the previous flags. A
/// recording that has ended is not changed.
///
/// Without `path`, this uses the recording that this process runs under, or else the live one in
/// the current directory, if any. A process left over from an earlier recording at the same path
/// sees that one, which has ended.
pub fn change_control(
    path: Option<&Path>,
    edit: impl Fn(&mut Control),
) -> Result<Option<(PathBuf, Control)>, Error> {
    let named =
        path.map(PathBuf::from).or_else(|| std::env::var_os(JOURNAL_VARIABLE).map(PathBuf::from));
    let Some(path) = named.map_or_else(live_in_current_directory, |path| Ok(Some(path)))? else {
        return Ok(None);
    };
    // Check this first, because opening the journal would make it look live.
    let is_live = is_live(&path);
    let mut ended = Control::default();
    ended.is_ended = true;
    let before = match Journal::open_inherited(&path) {
        Ok(journal) if is_live => journal.change(edit),
        Ok(_) | Err(OpenError::Replaced) => ended,
        Err(OpenError::OtherHost(_)) if !is_live => ended,
        Err(error) => return Err(Error::Control(path, error)),
    };
    Ok(Some((path, before)))
}

fn live_in_current_directory() -> Result<Option<PathBuf>, Error> {
    let names =
        std::fs::read_dir(".")?.filter_map(|entry| Some(PathBuf::from(entry.ok()?.file_name())));
    let mut live: Vec<PathBuf> = names.filter(|name| is_live(name)).collect();
    if live.len() > 1 {
        live.sort();
        let names = live.iter().map(|name| name.to_string_lossy().into());
        return Err(Error::SeveralRecordings(names.collect()));
    }
    Ok(live.pop())
}
