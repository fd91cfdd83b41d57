//! What the server shows: a load in progress, and then its result.

use std::sync::Arc;

use tokio::sync::watch;
use tracewell_formats::Progress;
use tracewell_model::Trace;

use crate::tiles::Index;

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
    pub trace: Trace,
    pub index: Index,
}

impl Snapshot {
    /// The time on the corrected clock that the viewer calls 0.
    pub fn origin(&self) -> i64 {
        self.trace.span.map_or(0, |span| span.start)
    }

    /// The `ts` on this track that the viewer calls 0.
    pub fn origin_on(&self, track: u32) -> i128 {
        let offset = self.trace.process_of(track).clock_offset_ns;
        i128::from(self.origin()) - i128::from(offset)
    }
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
        let index = Index::new(&trace);
        self.load.send_replace(Load::Ready(
            Arc::new(Snapshot { generation, is_live, trace, index }),
            earlier,
        ));
    }

    /// Tells the browsers that are waiting why there will be no trace.
    pub fn fail(&self, reason: String) {
        self.load.send_replace(Load::Failed(reason));
    }
}
