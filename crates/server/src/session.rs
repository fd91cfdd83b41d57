//! What the server shows: a load in progress, and then its result.

use std::sync::{Arc, OnceLock};

use tokio::sync::watch;
use tracewell_analysis::explain::{Explanation, Stretch};
use tracewell_formats::Progress;
use tracewell_model::Trace;

use crate::index::Index;
use crate::queries::search::Matches;
use crate::queries::tree::{Tree, TreeKey};
use crate::recent::Recent;

/// Shared by the thread that loads and the ones that answer.
pub struct Session {
    pub(crate) title: String,
    pub(crate) load: watch::Sender<Load>,
    progress: Progress,
}

#[derive(Clone)]
pub(crate) enum Load {
    Running,
    /// With the one before, which a browser may still be drawing.
    Ready(Arc<Snapshot>, Option<Arc<Snapshot>>),
    Failed(String),
}

impl Load {
    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        if let Self::Ready(snapshot, _) = self { Some(snapshot) } else { None }
    }
}

/// A trace that is ready to draw.
pub(crate) struct Snapshot {
    pub generation: u64,
    /// Whether a later one will follow.
    pub is_live: bool,
    pub title: String,
    pub trace: Arc<Trace>,
    pub index: Index,
    pub searches: Recent<String, Matches>,
    pub trees: Recent<TreeKey, Tree>,
    pub explanation: OnceLock<Explanation>,
    pub critical_paths: OnceLock<Vec<Stretch>>,
}

impl Snapshot {
    pub fn new(trace: Arc<Trace>, title: &str, generation: u64, is_live: bool) -> Self {
        let (index, title) = (Index::new(&trace), title.to_owned());
        let (searches, trees) = (Recent::new(3), Recent::new(2));
        let (explanation, critical_paths) = Default::default();
        Self {
            generation,
            is_live,
            title,
            trace,
            index,
            searches,
            trees,
            explanation,
            critical_paths,
        }
    }

    /// The time on the corrected clock that the viewer calls 0.
    pub fn origin(&self) -> i64 {
        self.trace.span.map_or(0, |span| span.start)
    }

    /// The `ts` on this track that the viewer calls 0.
    pub fn origin_on(&self, track: u32) -> i128 {
        let offset = self.trace.process_of(track).clock_offset_ns;
        i128::from(self.origin()) - i128::from(offset)
    }

    /// A `ts` on this track as the viewer counts it.
    pub fn relative(&self, track: u32, ts: i64) -> i64 {
        saturate(i128::from(ts) - self.origin_on(track))
    }

    /// The opposite of [`Self::relative`].
    pub fn absolute(&self, track: u32, time: i64) -> i64 {
        saturate(i128::from(time) + self.origin_on(track))
    }
}

fn saturate(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Session {
    /// A session whose trace is still loading.
    pub fn new(title: String) -> Self {
        Self { title, load: watch::Sender::new(Load::Running), progress: Progress::default() }
    }

    /// For the load to report to.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Indexes `trace` and starts to serve it. If it `is_live`, browsers wait for the next.
    pub fn show(&self, trace: Trace, is_live: bool) {
        let earlier = self.load.borrow().snapshot().cloned();
        let generation = earlier.as_ref().map_or(1, |earlier| earlier.generation + 1);
        let snapshot = Snapshot::new(Arc::new(trace), &self.title, generation, is_live);
        self.load.send_replace(Load::Ready(Arc::new(snapshot), earlier));
    }

    /// The trace that was shown last.
    pub fn shown(&self) -> Option<Arc<Trace>> {
        self.load.borrow().snapshot().map(|snapshot| snapshot.trace.clone())
    }

    /// Tells the browsers that are waiting why there will be no trace.
    pub fn fail(&self, reason: String) {
        self.load.send_replace(Load::Failed(reason));
    }
}
