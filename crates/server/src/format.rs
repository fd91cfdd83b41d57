//! All that a trace can be saved as, by the command and by the page: the exports, and a page of its own.

use std::io::{self, Write};
use std::sync::Arc;

use serde::Deserialize;
use tracewell_formats::export::{self, Compression, LeftOut, Request, Stacks, Target};
use tracewell_model::Trace;

/// What `--to` and `api/export` choose from.
#[derive(Clone, Copy, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Format {
    Chrome,
    Perfetto,
    Speedscope,
    Folded,
    Pprof,
    Svg,
    Parquet,
    Html,
}

impl Format {
    /// What its files' names end in, the usual one first.
    pub fn suffixes(self) -> &'static [&'static str] {
        match self {
            Self::Chrome => &[".json"],
            Self::Perfetto => &[".pftrace", ".perfetto-trace", ".perfetto"],
            Self::Speedscope => &[".speedscope.json", ".speedscope"],
            Self::Folded => &[".folded", ".collapsed", ".txt"],
            Self::Pprof => &[".pprof", ".prof", ".pb"],
            Self::Svg => &[".svg"],
            Self::Parquet => &[".parquet", ".pq"],
            Self::Html => &[".html"],
        }
    }

    /// A page is no export.
    pub fn target(self) -> Option<Target> {
        match self {
            Self::Chrome => Some(Target::Chrome),
            Self::Perfetto => Some(Target::Perfetto),
            Self::Speedscope => Some(Target::Speedscope),
            Self::Folded => Some(Target::Folded),
            Self::Pprof => Some(Target::Pprof),
            Self::Svg => Some(Target::Svg),
            Self::Parquet => Some(Target::Parquet),
            Self::Html => None,
        }
    }

    /// Returns how many there are of each thing that the format has no place for.
    pub fn write(
        self,
        trace: &Arc<Trace>,
        title: &str,
        stacks: Option<Stacks>,
        compression: Option<Compression>,
        out: &mut (dyn Write + Send),
    ) -> io::Result<LeftOut> {
        match self.target() {
            Some(target) => {
                export::write(trace, Request { target, stacks, compression, title }, out)
            }
            None => crate::page::write_page(trace.clone(), title, out).map(|()| Vec::new()),
        }
    }
}
