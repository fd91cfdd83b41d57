//! A Legion run's tasks, by variant.

use serde::{Deserialize, Serialize};
use tracewell_model::{Trace, legion};

use super::{TableRows, TableSummary, unless_empty};
use crate::shards::ShardKey;
use crate::stats::entries::{Entry, EntrySummary, TASKS};
use crate::table::{Row, Table};
use crate::text::{grouped, time};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    entries: EntrySummary,
}

impl TableSummary for Summary {
    type Rows = Rows;

    fn new(trace: &Trace, key: ShardKey) -> Self {
        Self { entries: EntrySummary::new(trace, &TASKS, key) }
    }

    fn merge(&mut self, other: Self) {
        self.entries.merge(other.entries);
    }

    fn finish(self, _: u64) -> Rows {
        let tasks = self.entries.finish();
        Rows { entry_count: tasks.len(), tasks }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Rows {
    tasks: Vec<Entry>,
    #[serde(skip)]
    entry_count: usize,
}

impl TableRows for Rows {
    const PRINT_ORDER: u32 = 20;

    fn keep_top(&mut self, limit: usize) {
        self.tasks.truncate(limit);
    }

    fn tables(&self) -> Vec<Table> {
        unless_empty(Table {
            title: "Legion tasks: running time leaves out waits and calls".into(),
            headers: &[
                "count",
                "total",
                "running",
                "mean",
                "std dev",
                "min",
                "max",
                "task [variant]",
            ],
            rows: self.tasks.iter().map(text).collect(),
            omitted: self.entry_count - self.tasks.len(),
        })
    }
}

fn text(entry: &Entry) -> Row {
    let (mean, deviation) = (entry.mean_ns.round() as u64, entry.deviation_ns.round() as u64);
    let times = [entry.total_ns, entry.running_ns, mean, deviation, entry.min_ns, entry.max_ns];
    let mut figures = vec![grouped(entry.count)];
    figures.extend(times.map(time));
    let prefix = if entry.category == legion::KERNEL { "on the GPU: " } else { "" };
    let variant = entry.variant.as_ref().filter(|&variant| *variant != entry.name);
    let suffix = variant.map(|variant| format!(" [{variant}]")).unwrap_or_default();
    Row { figures, name: format!("{prefix}{}{suffix}", entry.name) }
}
