//! What all requests share.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use tokio::sync::{Semaphore, watch};
use tracewell_cluster::Cluster;

use crate::exports::Exports;
use crate::recent::Recent;
use crate::session::Session;

/// Besides the one from the command line. The one least recently used is closed.
const OPEN_TRACES: usize = 4;
const RUNNING_QUERIES: usize = 2;

/// What the page may do besides showing the trace.
#[derive(Clone, Debug, Serialize)]
pub struct Offers {
    /// Traces under this folder may be opened by their path.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    /// Whether this machine's processes may be recorded.
    pub record: bool,
    /// The Ray cluster whose workers may be recorded, into `folder`. The page learns only that there is one.
    #[serde(serialize_with = "is_some")]
    pub cluster: Option<Cluster>,
    /// Where Perfetto's UI is.
    pub perfetto: String,
    /// Where speedscope is.
    pub speedscope: String,
}

fn is_some<S: Serializer>(cluster: &Option<Cluster>, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bool(cluster.is_some())
}

/// A file as it was when it was opened.
pub type Origin = (PathBuf, SystemTime);

pub struct App {
    first: Arc<Session>,
    opened: Recent<(u64, Option<Origin>), (u64, Arc<Session>)>,
    last_id: AtomicU64,
    pub offers: Offers,
    pub exports: Exports,
    pub queries: Semaphore,
    /// The ids of the latest queries that were cancelled, since that may overtake a query's start.
    pub cancelled: watch::Sender<VecDeque<String>>,
}

impl App {
    pub fn new(first: Arc<Session>, offers: Offers) -> Arc<Self> {
        Arc::new(Self {
            first,
            opened: Recent::new(OPEN_TRACES),
            last_id: AtomicU64::new(0),
            offers,
            exports: Exports::default(),
            queries: Semaphore::new(RUNNING_QUERIES),
            cancelled: watch::Sender::default(),
        })
    }

    pub fn session(&self, id: u64) -> Option<Arc<Session>> {
        match id {
            0 => Some(self.first.clone()),
            _ => self.opened.find(|key| key.0 == id).map(|found| found.1.clone()),
        }
    }

    /// The id under which this file is open.
    pub fn id_of(&self, origin: &Origin) -> Option<u64> {
        self.opened.find(|key| key.1.as_ref() == Some(origin)).map(|found| found.0)
    }

    /// Starts a session, which `load` fills in the background. Returns its id.
    pub fn open(
        &self,
        title: String,
        origin: Option<Origin>,
        load: impl FnOnce(&Session) -> Result<(), String> + Send + 'static,
    ) -> u64 {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let session =
            self.opened.get((id, origin), || (id, Arc::new(Session::new(title)))).1.clone();
        let loading = tokio::task::spawn_blocking({
            let session = session.clone();
            move || load(&session)
        });
        tokio::spawn(async move {
            if let Err(reason) = loading.await.unwrap_or_else(|error| Err(error.to_string())) {
                session.fail(reason);
            }
        });
        id
    }
}
