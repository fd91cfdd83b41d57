//! Has the binary work on files where they lie. What it is asked, and answers, is only bytes here.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use crate::{Cluster, Error, News};

/// Nodes that gave the same answer.
#[derive(Debug, Deserialize)]
pub struct Holder {
    /// Their ids.
    pub nodes: Vec<String>,
    /// The name of the first.
    pub name: String,
    /// What they said.
    #[serde(deserialize_with = "bytes")]
    pub answer: Vec<u8>,
}

/// A request, and where it can be answered.
#[derive(Debug)]
pub struct Placement {
    /// What messages call it.
    pub name: String,
    /// Indexes of groups of nodes.
    pub groups: Vec<usize>,
    /// For `tracewell part`.
    pub request: Vec<u8>,
}

#[derive(Deserialize)]
struct Answer {
    index: usize,
    #[serde(deserialize_with = "bytes")]
    answer: Vec<u8>,
}

fn bytes<'a, D: Deserializer<'a>>(text: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(text)?).map_err(serde::de::Error::custom)
}

impl Cluster {
    /// What `tracewell part` answers on each living node.
    pub fn ask_every_node(
        &self,
        request: &[u8],
        hear: &mut dyn FnMut(News),
    ) -> Result<Vec<Holder>, Error> {
        self.ask("files", json!({"everywhere": BASE64_STANDARD.encode(request)}), hear)
    }

    /// Runs one Ray task for each of `tasks`, and gives `take` each answer with its index.
    pub fn run_where_they_lie(
        &self,
        groups: &[Vec<String>],
        tasks: &[Placement],
        take: &mut dyn FnMut(usize, Vec<u8>),
        hear: &mut dyn FnMut(News),
    ) -> Result<(), Error> {
        let describe = |Placement { name, groups, request }: &Placement| json!({"name": name, "groups": groups, "request": BASE64_STANDARD.encode(request)});
        let request =
            json!({"groups": groups, "tasks": tasks.iter().map(describe).collect::<Vec<_>>()});
        let mut missing = tasks.len();
        self.ask::<()>("files", request, &mut |news| match news {
            News::Item(item) => {
                if let Ok(Answer { index, answer }) = serde_json::from_value(item) {
                    missing -= 1;
                    take(index, answer);
                }
            }
            news => hear(news),
        })?;
        match missing {
            0 => Ok(()),
            _ => Err(io::Error::other(format!("{missing} answers have gone missing")).into()),
        }
    }
}
