//! Whether a second run is faster or slower than a first.

use tracewell_analysis::diff::{Diff, Incomparable, RunSummary};
use tracewell_model::{Problem, Trace};

use crate::{Dataset, Error};

/// The result of [`Dataset::diff`].
pub struct DiffResponse {
    /// The comparison.
    pub diff: Diff,
    /// The problems of the first run, and those of the second.
    pub problems: [Vec<Problem>; 2],
}

impl Dataset {
    /// Compares this run with a later one.
    pub fn diff(&self, after: &Self) -> Result<DiffResponse, Error> {
        let (first, first_problems) = self.summarise_run()?;
        let (second, second_problems) = after.summarise_run()?;
        let diff = Diff::new(&first, &second).map_err(|units| Error::Incomparable {
            titles: [self.title(), after.title()],
            units: [units.before, units.after],
        })?;
        Ok(DiffResponse { diff, problems: [first_problems, second_problems] })
    }

    /// A run is one shard here, since the summaries of several cannot be merged.
    fn summarise_run(&self) -> Result<(RunSummary, Vec<Problem>), Error> {
        let trace = self.load()?;
        if trace.tracks.is_empty() {
            return Err(Error::NothingToCompare(self.title()));
        }
        Ok((RunSummary::new(&trace), trace.problems))
    }
}

/// Compares two traces that are loaded already.
pub fn compare(before: &Trace, after: &Trace) -> Result<Diff, Incomparable> {
    let (before, after) = rayon::join(|| RunSummary::new(before), || RunSummary::new(after));
    Diff::new(&before, &after)
}
