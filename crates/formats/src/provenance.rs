//! What a converted file remembers of the files that it was made from.

use serde::{Deserialize, Serialize};
use tracewell_model::{Draft, Problem, Severity, Source, Trace};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Provenance {
    /// With their endings, and the selection that was applied.
    sources: Vec<Source>,
    /// Repairs are not among them, since the new file has no need of those.
    problems: Vec<Problem>,
}

impl Provenance {
    pub fn of(trace: &Trace) -> Self {
        let lasting = trace.problems.iter().filter(|problem| problem.severity != Severity::Repair);
        Self { sources: trace.sources.clone(), problems: lasting.cloned().collect() }
    }

    /// For a format that has no processes, and so reads back as one source without a rank. There is
    /// none if it would say nothing. Its problems are the losses.
    pub fn merged(trace: &Trace) -> Option<Self> {
        let source = Source {
            endings: trace.endings().cloned().collect(),
            selection: trace.describe_selection(),
            ..Source::default()
        };
        let problems: Vec<Problem> = losses(trace).cloned().collect();
        (source.selection.is_some() || !source.endings.is_empty() || !problems.is_empty())
            .then(|| Self { sources: vec![source], problems })
    }

    /// `name` and `format` are those of the file that is being read.
    pub fn restore(mut self, draft: &mut Draft, name: &str, format: &str) {
        let is_alone = self.sources.len() == 1;
        for source in &mut self.sources {
            let earlier = std::mem::replace(&mut source.format, format.to_owned());
            source.converted_from =
                source.converted_from.take().or(Some(earlier).filter(|name| !name.is_empty()));
            match is_alone {
                true => name.clone_into(&mut source.path),
                false => source.stored_in = Some(name.to_owned()),
            }
        }
        (draft.origins, draft.problems.stored) = (self.sources, self.problems);
    }
}

pub(crate) fn losses(trace: &Trace) -> impl Iterator<Item = &Problem> {
    trace.problems.iter().filter(|problem| problem.severity == Severity::Loss)
}

/// What someone who looks at the trace in another tool should know, a line each.
pub(crate) fn caveats(trace: &Trace) -> Vec<String> {
    let loss = losses(trace).next().map(|loss| format!("Incomplete: {}", loss.message));
    let selection = trace.describe_selection().map(|selection| format!("Selection: {selection}"));
    let ending = trace.endings().find(|ending| ending.is_abnormal()).map(|ending| ending.summary());
    [loss, selection, ending].into_iter().flatten().collect()
}
