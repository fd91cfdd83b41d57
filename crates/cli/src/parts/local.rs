//! Runs tasks on this machine, a few at a time.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tracewell_formats::Options;
use tracewell_formats::parts::side_by_side;

use super::task::Task;
use super::{Pool, Take};

/// How many run at once.
pub struct Threads(pub usize);

impl Pool for Threads {
    fn run(&self, tasks: &[Task], take: &mut Take) -> Result<()> {
        let (at_once, all) = (self.0.min(tasks.len()), Options::default());
        let options = Options { threads: all.threads.div_ceil(at_once), ..all };
        let (take, stop) = (Mutex::new(take), AtomicBool::new(false));
        let due = tasks.iter().enumerate().take_while(|_| !stop.load(Ordering::Relaxed));
        let results = side_by_side(due, at_once, |(at, task)| {
            let next = task.run(options).map(|reply| take.lock().unwrap()(at, reply));
            stop.fetch_or(!next.as_ref().is_ok_and(|it| it.is_continue()), Ordering::Relaxed);
            next.map(drop)
        });
        results.into_iter().collect()
    }
}
