//! Runs tasks on this machine, a few at a time.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::Result;
use tracewell_formats::Options;
use tracewell_formats::parts::side_by_side;

use super::ray::pack;
use super::task::Task;
use super::{Pool, Take};
use crate::terminal::{grouped, say};

pub struct Threads {
    pub at_once: usize,
    pub says_sizes: bool,
}

impl Pool for Threads {
    fn run(&self, tasks: &[Task], take: &mut Take) -> Result<()> {
        let (at_once, all) = (self.at_once.min(tasks.len()), Options::default());
        let options = Options { threads: all.threads.div_ceil(at_once), ..all };
        let (take, stop) = (Mutex::new(take), AtomicBool::new(false));
        let bytes = AtomicU64::new(0);
        let due = tasks.iter().enumerate().take_while(|_| !stop.load(Ordering::Relaxed));
        let results = side_by_side(due, at_once, |(at, task)| {
            let next = task.run(options).and_then(|reply| {
                if self.says_sizes {
                    bytes.fetch_add(pack(&reply)?.len() as u64, Ordering::Relaxed);
                }
                Ok(take.lock().unwrap()(at, reply))
            });
            stop.fetch_or(!next.as_ref().is_ok_and(|it| it.is_continue()), Ordering::Relaxed);
            next.map(drop)
        });
        if self.says_sizes {
            let (count, bytes) = (grouped(results.len() as u64), grouped(bytes.into_inner()));
            say(&format!("{count} summaries take {bytes} bytes"));
        }
        results.into_iter().collect()
    }
}
