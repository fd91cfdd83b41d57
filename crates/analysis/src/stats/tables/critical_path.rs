//! What a Legion run's critical path is made of.

use serde::{Deserialize, Serialize};
use tracewell_model::{Trace, legion};

use super::{TableRows, TableSummary, unless_empty};
use crate::shards::ShardKey;
use crate::stats::entries::{Entry, EntrySummary};
use crate::table::{Row, Table};
use crate::text::{grouped, precise_percent, time};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    entries: EntrySummary,
}

impl TableSummary for Summary {
    type Rows = Rows;

    fn new(trace: &Trace, key: ShardKey) -> Self {
        Self { entries: EntrySummary::new(trace, &[legion::CRITICAL_PATH], key) }
    }

    fn merge(&mut self, other: Self) {
        self.entries.merge(other.entries);
    }

    fn finish(self, _: u64) -> Rows {
        let critical_path = self.entries.finish();
        Rows { entry_count: critical_path.len(), critical_path }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Rows {
    critical_path: Vec<Entry>,
    #[serde(skip)]
    entry_count: usize,
}

impl TableRows for Rows {
    const PRINT_ORDER: u32 = 30;

    fn keep_top(&mut self, limit: usize) {
        self.critical_path.truncate(limit);
    }

    fn tables(&self) -> Vec<Table> {
        unless_empty(Table {
            title: "Critical path".into(),
            headers: &["share", "count", "total", "name"],
            rows: self.critical_path.iter().map(text).collect(),
            omitted: self.entry_count - self.critical_path.len(),
        })
    }
}

fn text(entry: &Entry) -> Row {
    let figures = vec![precise_percent(entry.share), grouped(entry.count), time(entry.total_ns)];
    Row { figures, name: entry.name.clone() }
}
