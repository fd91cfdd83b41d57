//! `tracewell start` and `tracewell stop`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tracewell_journal::State;

use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording [default: the one that this runs under, or else the one running in this folder]
    #[arg(value_name = "RUN.tw")]
    path: Option<PathBuf>,
}

pub fn run(Arguments { path }: &Arguments, state: State) -> Result<()> {
    let Some((path, before)) = tracewell_recorder::switch(path.as_deref(), state)? else {
        if state == State::Recording {
            bail!(
                "no recording is running in this folder; name one, or make one with `tracewell record --paused`"
            );
        }
        terminal::say("already stopped: no recording is running in this folder");
        return Ok(());
    };
    let path = path.display();
    terminal::say(&match (before, state) {
        (State::Ended, State::Recording) => bail!("{path} has ended, and cannot be started again"),
        (State::Recording, State::Recording) => format!("{path} is already recording"),
        (_, State::Recording) => format!("{path} is recording"),
        (State::Recording, _) => format!("{path} is stopped"),
        _ => format!("{path} is already stopped"),
    });
    Ok(())
}
