//! Reads a profile that is one JSON object of tables, and salvages what it can of a damaged one.

use std::borrow::Cow;

use tracewell_io::Cause;
use tracewell_io::content::Content;
use tracewell_io::json::document::{closed, find_member};
use tracewell_io::lines::without_mark;
use tracewell_model::ParsedFile;

use crate::builder::Builder;

/// How often a document is cut back to an error before it is given up.
const MAX_REPAIRS: usize = 8;

/// The text of a document.
pub(crate) struct Document {
    text: String,
    /// How many bytes were taken off its start.
    skipped: usize,
}

impl Document {
    pub fn read(content: Content, builder: &mut Builder) -> Result<Self, Cause> {
        let (mut bytes, error) = content.into_bytes()?;
        builder.stopped(bytes.len(), error);
        let skipped = bytes.len() - without_mark(&bytes).len();
        bytes.drain(..skipped);
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned());
        Ok(Self { text, skipped })
    }

    /// Runs `read` on the text. Where that fails, cuts the text back to its last whole value, adds those
    /// of the members `later` that follow the damage, and tries again. `read` must parse before it builds.
    pub fn salvage(
        &self,
        mut builder: Builder,
        later: &[&str],
        read: impl Fn(&str, &mut Builder) -> serde_json::Result<()>,
    ) -> Result<ParsedFile, Cause> {
        let mut text = Cow::from(&self.text);
        for attempt in 0..MAX_REPAIRS {
            let Err(error) = read(&text, &mut builder) else { break };
            let line = text
                .split_inclusive('\n')
                .take(error.line().saturating_sub(1))
                .map(str::len)
                .sum::<usize>();
            let at = text.floor_char_boundary(if error.is_eof() {
                text.len()
            } else {
                (line + error.column()).saturating_sub(1)
            });
            let offset = Some((at + self.skipped) as u64);
            match (attempt, error.is_eof()) {
                (0, true) => builder.report_loss(
                    "ends_early",
                    offset,
                    "the file ends before the profile does",
                ),
                (0, false) => builder.report_loss(
                    "damaged_profile",
                    offset,
                    format!(
                        "the profile is damaged ({error}), and the rest of this part was skipped"
                    ),
                ),
                _ => {}
            }
            let mut repaired = closed(&text[..at]);
            for member in later.iter().filter_map(|key| find_member(&text[at..], key)) {
                repaired.pop();
                repaired.extend([if repaired == "{" { "" } else { "," }, &member[1..]]);
            }
            text = repaired.into();
        }
        builder.finish()
    }
}
