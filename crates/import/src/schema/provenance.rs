//! What a converted file remembers of the files that it was made from.

use serde::{Deserialize, Serialize};
use tracewell_model::{ParsedFile, Problem, Source};

/// The sources and problems of the trace that was converted.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// The sources, with their process exits and the selection that was applied.
    pub sources: Vec<Source>,
    /// The problems without the repairs, which the new file does not need.
    pub problems: Vec<Problem>,
}

impl Provenance {
    /// `name` and `format` are those of the file that is being read.
    pub(crate) fn restore(mut self, parsed: &mut ParsedFile, name: &str, format: &str) {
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
        (parsed.origins, parsed.problems.stored) = (self.sources, self.problems);
    }
}
