//! Runs tasks on Ray, and is the command that each of them starts on its node.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracewell_cluster::{Cluster, Holder, News, Placement};
use tracewell_formats::parts::{self, File, Skipped};
use tracewell_formats::{Options, name_of};

use super::task::{Reply, Task, Unit, Work};
use super::{Job, Pool, Take};
use crate::input::Input;
use crate::{python, terminal};

#[derive(Serialize, Deserialize)]
enum Request<T> {
    List(Vec<PathBuf>),
    Do(T),
}

/// What one node sees of the inputs.
#[derive(Serialize, Deserialize)]
struct Listing {
    /// Those that are there.
    paths: Vec<PathBuf>,
    files: Vec<File>,
    skipped: Vec<Skipped>,
}

/// The same binary is at both ends, so the form needs no version.
pub(super) fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(&rmp_serde::to_vec_named(value)?, 19)?)
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(rmp_serde::from_slice(&zstd::decode_all(bytes)?)?)
}

/// Answers the request on standard input.
pub fn serve() -> Result<()> {
    let mut request = Vec::new();
    io::stdin().read_to_end(&mut request)?;
    let request = unpack(&request).map_err(|_| anyhow!("this command is for `--ray` alone"))?;
    let answer = match request {
        Request::<Task>::List(mut paths) => {
            paths.retain(|path| path.try_exists().unwrap_or(true));
            let (files, skipped) = parts::list(&paths)?;
            pack(&Listing { paths, files, skipped })?
        }
        Request::Do(task) => {
            if let Work::Store(folder) = &task.work {
                let output = folder.parent().unwrap_or(folder).display();
                ensure!(folder.is_dir(), "{output} is not on storage that this node shares");
            }
            pack(&task.run(Options::default())?)?
        }
    };
    io::stdout().write_all(&answer)?;
    Ok(io::stdout().flush()?)
}

struct Nodes {
    cluster: Cluster,
    /// The ids of nodes that see the same files.
    groups: Vec<Vec<String>>,
    /// For each file, the groups that see it.
    seen_by: Vec<Vec<usize>>,
}

fn tell(news: News) {
    match news {
        News::Warning(text) => terminal::say(&format!("warning: {text}")),
        News::Progress(text) => terminal::say(&text),
        _ => {}
    }
}

/// Asks every node which of the inputs it has.
pub(super) fn job<'a>(address: &str, input: &'a Input) -> Result<Job<'a>> {
    ensure!(!input.paths.iter().any(|it| it == Path::new("-")), "Ray cannot read standard input");
    let paths = input.paths.iter().map(std::path::absolute).collect::<io::Result<Vec<_>>>()?;
    let cluster = Cluster { address: Some(address.to_owned()), python: python::find() };
    let request = pack(&Request::<Task>::List(paths.clone()))?;
    let (mut groups, mut absent) = (Vec::new(), BTreeSet::from_iter(&paths));
    let (mut found, mut skipped) = (BTreeMap::new(), BTreeMap::new());
    for (Holder { nodes, name, answer }, group) in
        cluster.ask_every_node(&request, &mut tell)?.into_iter().zip(0..)
    {
        let listing: Listing = unpack(&answer)?;
        absent.retain(|path| !listing.paths.contains(path));
        skipped.extend(listing.skipped.into_iter().map(|it| (it.problem.source.clone(), it)));
        for file in listing.files {
            ensure!(file.size.is_some(), "{}: Ray reads only files and folders", file.name);
            // Nodes may each have a file of their own under one name.
            let named = paths.iter().position(|it| *it == file.chosen);
            let key = (named, file.absolute.clone(), file.size, file.modified);
            found.entry(key).or_insert_with(|| (file, name.clone(), Vec::new())).2.push(group);
        }
        groups.push(nodes);
    }
    if let Some(path) = absent.first() {
        bail!("{}: no node of the cluster has it", name_of(path));
    }
    let mut found: Vec<_> = found.into_values().collect();
    for alike in found.chunk_by_mut(|a, b| a.0.absolute == b.0.absolute).filter(|it| it.len() > 1) {
        alike.sort_by(|a, b| a.1.cmp(&b.1));
        alike.iter_mut().for_each(|(file, node, _)| file.name = format!("{node}:{}", file.name));
    }
    let (files, seen_by) = found.into_iter().map(|(file, _, groups)| (file, groups)).unzip();
    Ok(Job {
        input,
        pool: Box::new(Nodes { cluster, groups, seen_by }),
        files,
        skipped: skipped.into_values().collect(),
        whole: Unit::Whole(paths),
        may_decline: false,
    })
}

impl Pool for Nodes {
    fn run(&self, tasks: &[Task], take: &mut Take) -> Result<()> {
        let place = |task: &Task| {
            let (name, groups) = match &task.unit {
                Unit::File { file, index, .. } => (file.name.clone(), self.seen_by[*index].clone()),
                Unit::Whole(paths) => {
                    let sees_all = |group: &usize| self.seen_by.iter().all(|it| it.contains(group));
                    let groups: Vec<usize> = (0..self.groups.len()).filter(sees_all).collect();
                    ensure!(
                        !groups.is_empty(),
                        "Legion's logs are read together, and no node has all of them; gather them in one place"
                    );
                    (name_of(&paths[0]), groups)
                }
            };
            Ok(Placement { name, groups, request: pack(&Request::Do(task))? })
        };
        let tasks = tasks.iter().map(place).collect::<Result<Vec<_>>>()?;
        let mut result = Ok(());
        // Tasks that are under way may be writing, so all are waited for.
        let mut hear = |at, answer: Vec<u8>| match unpack::<Reply>(&answer) {
            Ok(reply) => _ = take(at, reply),
            Err(error) => result = Err(anyhow!("a node's answer cannot be read: {error}")),
        };
        self.cluster.run_where_they_lie(&self.groups, &tasks, &mut hear, &mut tell)?;
        result
    }
}
