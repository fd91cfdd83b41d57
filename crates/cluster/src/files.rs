//! Runs the binary on the nodes that hold the files. Its requests and responses are opaque bytes
//! here.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use crate::{Cluster, Error, ProgressEvent};

/// Nodes that gave the same response, because they see the same files.
#[derive(Debug, Deserialize)]
pub struct NodeGroup {
    /// The nodes' ids.
    pub nodes: Vec<String>,
    /// The name of the first node.
    pub name: String,
    /// The response that they all gave.
    #[serde(deserialize_with = "from_base64")]
    pub response: Vec<u8>,
}

/// A request, and the nodes that can run it.
#[derive(Debug, Serialize)]
pub struct RemoteTask {
    /// Its name in messages.
    pub name: String,
    /// The indexes of the node groups that can run it.
    pub groups: Vec<usize>,
    /// The standard input for the binary.
    #[serde(serialize_with = "to_base64")]
    pub request: Vec<u8>,
}

#[derive(Deserialize)]
struct Response {
    index: usize,
    #[serde(deserialize_with = "from_base64")]
    response: Vec<u8>,
}

fn to_base64<S: Serializer>(bytes: &[u8], text: S) -> Result<S::Ok, S::Error> {
    text.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'a, D: Deserializer<'a>>(text: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(text)?).map_err(serde::de::Error::custom)
}

impl Cluster {
    /// Runs `request` on every live node, and groups the nodes by their response.
    pub fn run_on_all_nodes(
        &self,
        request: &[u8],
        on_event: &mut dyn FnMut(ProgressEvent),
    ) -> Result<Vec<NodeGroup>, Error> {
        self.call("files", json!({"everywhere": BASE64_STANDARD.encode(request)}), on_event)
    }

    /// Runs each of `tasks` as a Ray task, and passes its index and response to `on_response`.
    pub fn run_tasks(
        &self,
        groups: &[Vec<String>],
        tasks: &[RemoteTask],
        on_response: &mut dyn FnMut(usize, Vec<u8>),
        on_event: &mut dyn FnMut(ProgressEvent),
    ) -> Result<(), Error> {
        let request = json!({"groups": groups, "tasks": tasks});
        let mut missing = tasks.len();
        self.call::<()>("files", request, &mut |event| match event {
            ProgressEvent::Item(item) => {
                if let Ok(Response { index, response }) = serde_json::from_value(item) {
                    missing -= 1;
                    on_response(index, response);
                }
            }
            event => on_event(event),
        })?;
        match missing {
            0 => Ok(()),
            _ => Err(io::Error::other(format!("{missing} tasks gave no response")).into()),
        }
    }
}
