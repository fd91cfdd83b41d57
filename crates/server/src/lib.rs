//! Serves a trace to the viewer: the browser gets pixels' worth, never the trace.
//!
//! The server listens before the trace has loaded. All routes lie under a secret path, and
//! `docs/http.md` describes them.

mod app;
mod assets;
mod bundle;
mod exports;
mod format;
mod gate;
mod index;
mod page;
mod queries;
mod recent;
mod routes;
mod sandbox;
mod session;
mod tiles;

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use axum::serve::ListenerExt;

pub use app::Offers;
pub use format::Format;
pub use session::Session;

/// Tried in turn, so that a tunnel set up yesterday usually fits today.
const USUAL_PORTS: std::ops::Range<u16> = 7357..7367;

/// A socket that already accepts connections, and the secret that requests must carry.
pub struct Server {
    listener: TcpListener,
    secret: String,
}

impl Server {
    /// Listens on `port` if one is named, else on any that is free.
    pub fn bind(host: &str, port: Option<u16>) -> io::Result<Self> {
        let listener = match port {
            Some(port) => TcpListener::bind((host, port)),
            None => USUAL_PORTS
                .map(|port| TcpListener::bind((host, port)))
                .find(|result| {
                    !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
                })
                .and_then(Result::ok)
                .map_or_else(|| TcpListener::bind((host, 0)), Ok),
        }?;
        Ok(Self { listener, secret: token()? })
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// The path of the viewer, secret included.
    pub fn path(&self) -> String {
        format!("/{}/", self.secret)
    }

    /// Answers requests until the process ends.
    pub fn serve(self, session: Arc<Session>, offers: Offers) -> io::Result<()> {
        let app = gate::guard(self.secret, routes::router(app::App::new(session, offers)));
        self.listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            // A compressed answer is several writes, and Nagle's algorithm would hold the last for 40 ms.
            axum::serve(listener.tap_io(|connection| _ = connection.set_nodelay(true)), app).await
        })
    }
}

/// A name that cannot be guessed.
fn token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}
