//! Tells the errors and signals by which helpers end in a healthy run from those that harm it.

use tracewell_model::Ending;

use super::events::Replay;

/// Linux's numbers.
const SIGKILL: i32 = 9;
const SIGPIPE: i32 = 13;
const SIGTERM: i32 = 15;
/// How long before its own end a program may start to shut its helpers down.
const SHUTDOWN_NS: i64 = 10_000_000_000;
/// The outermost frame of `python -c`.
const ONE_LINER: &str = "<module> (<string>:";

/// When a process ended, and how.
pub(super) type Ended = Option<(i64, Ending)>;

#[derive(Clone, Copy)]
struct Life {
    start: i64,
    length: i64,
    /// Whether it runs Python.
    has_own_code: bool,
}

/// Sets `routine`. `endings` is by process, and `now` is the time of the latest event.
pub(super) fn mark(replay: &mut Replay, endings: &mut [Ended], now: i64) {
    let processes = &replay.definitions.processes;
    let Some(command) = (0..processes.len()).min_by_key(|&at| processes[at].birth) else { return };
    let has_succeeded = endings[command].as_ref().is_some_and(|it| it.1.exit_code == Some(0));
    let has_failed = endings[command].as_ref().is_some_and(|it| it.1.is_abnormal());
    let lives = lives(replay, endings, now);
    let half = now.saturating_sub(lives.iter().map(|life| life.start).fold(now, i64::min)) / 2;
    let shutdown = shutdown(&lives, endings).filter(|_| !has_failed);

    let (mut terminated, mut is_healthy) = (Vec::new(), !has_failed);
    for (process, helper) in endings.iter_mut().enumerate().filter(|it| it.0 != command) {
        let Some((end, ending)) = helper.as_mut().filter(|it| it.1.is_abnormal()) else { continue };
        let is_unharmed = ending.fault.is_none() && !ending.has_lost_work() && !has_raised(ending);
        if is_unharmed && ending.signal == Some(SIGTERM) {
            terminated.push(ending);
            continue;
        }
        // A script's `grep` answers by its status. A worker that raises may be why its parent hangs.
        let life = lives[process];
        let is_answer = life.length < half && (has_succeeded || !life.has_own_code);
        let is_shut_down = shutdown.is_some_and(|since| *end >= since);
        ending.routine = is_unharmed
            && match ending.signal {
                None => is_answer || is_shut_down,
                Some(SIGKILL) => is_shut_down,
                Some(signal) => signal == SIGPIPE,
            };
        is_healthy &= ending.routine;
    }
    // A pool dismisses its workers so, but so does a launcher once one of them has failed.
    terminated.into_iter().for_each(|ending| ending.routine = is_healthy);
}

/// A script asks whether a module is there by `python -c "import …"`. Any other exception is a failure.
fn has_raised(ending: &Ending) -> bool {
    let outermost = ending.exception.as_ref().map(|exception| exception.stack.last());
    outermost.is_some_and(|frame| frame.is_none_or(|frame| !frame.starts_with(ONE_LINER)))
}

/// What the recorder has stated of a process comes before its events, of which only the latest may have been read.
fn lives(replay: &mut Replay, endings: &[Ended], now: i64) -> Vec<Life> {
    let draft = &replay.builder.draft;
    let unseen = Life { start: i64::MAX, length: 0, has_own_code: false };
    let mut lives = vec![unseen; draft.processes.len()];
    for track in &draft.tracks {
        let firsts = [
            track.spans.first().map(|span| span.ts),
            track.samples.first().map(|sample| sample.ts),
            track.values.first().map(|value| value.0),
        ];
        let life = &mut lives[track.process as usize];
        life.start = firsts.into_iter().flatten().fold(life.start, i64::min);
        life.has_own_code |= !track.spans.is_empty();
    }
    for (&(process, _), &(_, leaf)) in &replay.seen {
        lives[process as usize].has_own_code |= replay.definitions.is_python(leaf);
    }
    for ((life, ended), process) in lives.iter_mut().zip(endings).zip(&replay.definitions.processes)
    {
        if let Some(start) = process.start {
            (life.start, life.has_own_code) = (replay.clock.ns(start), process.runs_python);
        }
        life.length = ended.as_ref().map_or(now, |it| it.0).saturating_sub(life.start).max(0);
    }
    lives
}

/// From when the main program may have killed its helpers, as Ray does, if it succeeded and several went so.
fn shutdown(lives: &[Life], endings: &[Ended]) -> Option<i64> {
    let programs = lives.iter().zip(endings).filter(|it| it.0.has_own_code);
    let (end, main) = programs.max_by_key(|it| it.0.length)?.1.as_ref()?;
    let since = end.saturating_sub(SHUTDOWN_NS);
    let is_sent = |it: &&(i64, Ending)| matches!(it.1.signal, Some(SIGKILL | SIGTERM));
    let killed = endings.iter().flatten().filter(is_sent).filter(|it| it.0 >= since);
    (main.exit_code == Some(0) && killed.count() > 1).then_some(since)
}
