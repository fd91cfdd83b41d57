//! `tracewell start` and `tracewell stop`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tracewell_journal::{Control, State};

use tracewell_frontend::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording [default: the one that this runs under, or else the one running in this directory]
    #[arg(value_name = "RUN.tw")]
    path: Option<PathBuf>,
}

pub fn run(Arguments { path }: &Arguments, state: State) -> Result<()> {
    let edit = |control: &mut Control| control.is_stopped = state != State::Recording;
    let Some((path, before)) = tracewell_recorder::change_control(path.as_deref(), edit)? else {
        if state == State::Recording {
            bail!(
                "no recording is running in this directory; name one, or make one with `tracewell record --paused`"
            );
        }
        terminal::log("already stopped: no recording is running in this directory");
        return Ok(());
    };
    let path = path.display();
    let mut after = before;
    edit(&mut after);
    terminal::log(&match (before.state(), state) {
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
