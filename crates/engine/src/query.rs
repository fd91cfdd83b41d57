//! SQL on a dataset.

use std::sync::Arc;

use tracewell_import::Stored;
use tracewell_model::Problem;
use tracewell_sql::{Database, FirstPass};

use crate::execute::Work;
use crate::{Dataset, Error};

impl Dataset {
    /// The dataset's tables, and the problems that are known so far.
    ///
    /// A directory of Parquet files is read in place, as far as each query needs. All else is loaded.
    pub fn database(&self) -> Result<(Database, Vec<Problem>), Error> {
        let is_many = self.paths.len() > 1 || self.paths.iter().any(|path| path.is_dir());
        if is_many
            && self.selection.is_everything()
            && let Some(stored) = Stored::open(&self.paths, tracewell_export::write_parquet)?
        {
            let (problems, dataset) = (stored.head.problems.clone(), self.clone());
            let scan = move || {
                let all = dataset.summarise(Work::Metadata)?;
                let offsets = all.shards.into_iter().flat_map(|shard| shard.offsets).collect();
                Ok(FirstPass { offsets, problems: all.problems })
            };
            return Ok((Database::in_place(stored, Box::new(scan))?, problems));
        }
        let trace = Arc::new(self.load()?);
        Ok((Database::new(trace.clone())?, trace.problems.clone()))
    }
}
