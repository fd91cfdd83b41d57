//! `tracewell start` and `tracewell stop`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tracewell_journal::{Control, State};

use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording [default: the one that this runs under, or else the one running in this folder]
    #[arg(value_name = "RUN.tw")]
    path: Option<PathBuf>,
}

pub fn run(Arguments { path }: &Arguments, state: State) -> Result<()> {
    let edit = |control: &mut Control| control.is_stopped = state != State::Recording;
    let Some((path, before)) = tracewell_recorder::switch(path.as_deref(), edit)? else {
        if state == State::Recording {
            bail!(
                "no recording is running in this folder; name one, or make one with `tracewell record --paused`"
            );
        }
        terminal::say("already stopped: no recording is running in this folder");
        return Ok(());
    };
    let path = path.display();
    let mut after = before;
    edit(&mut after);
    terminal::say(&match (before.state(), state) {
        (State::Ended, State::Recording) => bail!("{path} has ended, and cannot be started again"),
        (State::Recording, State::Recording) => format!("{path} is already recording"),
        (_, State::Recording) if after.state() == State::Paused => {
            format!("{path} waits for its capture range")
        }
        (_, State::Recording) => format!("{path} is recording"),
        _ if !before.is_stopped && !before.is_ended => format!("{path} is stopped"),
        _ => format!("{path} is already stopped"),
    });
    Ok(())
}
