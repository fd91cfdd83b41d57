//! Assigns each wait to its task, which is usually the record before it.

use foldhash::HashMap;
use tracewell_model::Severity;

use super::Log;
use super::records::bounded;
use crate::formats::legion::decode::Record;
use crate::formats::legion::tables::{Sort, Wait, Work};
use crate::formats::legion::vocabulary::Field as F;

impl Log {
    #[inline]
    pub(super) fn wait(&mut self, record: &Record, meta_task: Option<u64>) {
        let Some((start, end)) = self.period(record, [F::WaitStart, F::WaitEnd]) else { return };
        let works = &self.tables.works;
        let owner = works.len().wrapping_sub(
            if works.last().is_some_and(|last| last.sort == Sort::Kernel) { 2 } else { 1 },
        );
        let wait = Wait {
            owner: owner as u32,
            start,
            ready: bounded(record[F::WaitReady]).clamp(start, end),
            end,
            event: record[F::WaitEvent],
        };
        match works.get(owner) {
            Some(work) if waiter(work) == Some((record[F::OpId], meta_task)) => {
                self.tables.waits.push(wait)
            }
            _ => self.strays.push(((record[F::OpId], meta_task), wait)),
        }
    }

    /// Assigns each stray wait to the last task with the same ids that started before it.
    pub(super) fn assign_strays(&mut self) {
        let mut owners: HashMap<_, Vec<(i64, u32)>> =
            self.strays.iter().map(|&(key, _)| (key, Vec::new())).collect();
        for (work, index) in
            self.tables.works.iter().zip(0..).take_while(|_| !self.strays.is_empty())
        {
            waiter(work)
                .and_then(|key| owners.get_mut(&key))
                .into_iter()
                .for_each(|all| all.push((work.start, index)));
        }
        owners.values_mut().for_each(|all| all.sort_unstable());
        for (key, wait) in self.strays.drain(..) {
            let all = &owners[&key];
            match all[..all.partition_point(|&(start, _)| start <= wait.start)].last() {
                Some(&(_, owner)) => self.tables.waits.push(Wait { owner, ..wait }),
                None => self.problems.add(Severity::Loss, "missing_task", 1, None, || {
                    "a wait belongs to a task that the log lacks, and was skipped".into()
                }),
            }
        }
    }
}

/// The operation and the meta task by which a wait names this work.
fn waiter(work: &Work) -> Option<(u64, Option<u64>)> {
    match work.sort {
        Sort::Task | Sort::ImplicitTask => Some((work.op, None)),
        Sort::MetaTask | Sort::Message => Some((work.op, Some(work.code))),
        _ => None,
    }
}
