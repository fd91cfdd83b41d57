//! Reads one stream, which is a trace or an archive of them.

use std::path::{Path, PathBuf};

use tracewell_model::{Draft, Problem, Problems, Severity};

use crate::archive::{self, Budget};
use crate::container::{self, Content, Stream};
use crate::copies::Listing;
use crate::{Cause, Options, legion, registry};

/// How many archives may lie within one another.
const MAX_DEPTH: usize = 3;

/// A member this large gets all threads, since few others can be in flight beside it.
const LARGE_BYTES: u64 = 32 << 20;

/// What a file holds.
pub(crate) enum Opened {
    Trace(Box<Draft>),
    /// A part of a trace, which needs the other parts.
    Node(Box<legion::Log>),
}

impl Opened {
    fn problems(&mut self) -> &mut Problems {
        match self {
            Self::Trace(draft) => &mut draft.problems,
            Self::Node(log) => &mut log.problems,
        }
    }
}

/// A file, and what came of reading it.
pub(crate) struct Found {
    pub name: String,
    /// Whether the user named it, rather than its folder or archive.
    pub is_named: bool,
    pub result: Result<Opened, Cause>,
}

impl Found {
    /// Whether it is no trace and was not meant to be one. A broken trace is a loss wherever it lies.
    pub fn is_unrelated(&self) -> bool {
        match self.result {
            Err(Cause::Superseded(_)) => true,
            Err(Cause::Unknown | Cause::Mistaken(_) | Cause::NoTraceInside(_)) => !self.is_named,
            _ => false,
        }
    }

    /// Whether its failure says more than that a folder holds no trace.
    pub fn is_telling(&self) -> bool {
        !self.is_unrelated() || matches!(self.result, Err(Cause::Mistaken(_)))
    }

    pub fn into_opened(self) -> Result<Opened, Problem> {
        let severity = if self.is_unrelated() { Severity::Note } else { Severity::Loss };
        self.result.map_err(|cause| {
            Problem::new(self.name, severity, "skipped_file", format!("skipped: it {cause}"))
        })
    }
}

/// Where a stream comes from.
pub(crate) struct Origin {
    pub name: String,
    pub is_named: bool,
    /// The file that it is read from, if that can be opened again.
    pub path: Option<PathBuf>,
}

/// All that is in an input.
pub(crate) fn read(origin: Origin, stream: Stream, options: Options) -> Vec<Found> {
    let budget = Budget::default();
    read_within(origin, Box::new(budget.earn(stream)), &budget, 0, options)
}

fn read_within(
    Origin { name, is_named, path }: Origin,
    stream: Stream,
    budget: &Budget,
    depth: usize,
    options: Options,
) -> Vec<Found> {
    let result = match container::open_within(stream, path, Some(budget)) {
        Ok(content) if archive::is_archive(content.head()) => {
            match members(&name, content, budget, depth, options) {
                Ok(members) if members.iter().any(|member| !member.is_unrelated()) => {
                    return members;
                }
                Ok(_) => Err(Cause::NoTraceInside("an archive")),
                Err(cause) => Err(cause),
            }
        }
        content => content.and_then(|content| trace(&name, content, is_named, options)),
    };
    vec![Found { name, is_named, result }]
}

pub(crate) fn trace(
    name: &str,
    mut content: Content,
    is_named: bool,
    options: Options,
) -> Result<Opened, Cause> {
    name.clone_into(&mut content.name);
    let guard = content.guard.clone();
    let opened = open(name, content, is_named, options);
    guard.verdict()?;
    opened
}

fn open(name: &str, content: Content, is_named: bool, options: Options) -> Result<Opened, Cause> {
    if legion::is_log(content.head()) {
        return Ok(Opened::Node(Box::new(legion::Log::read(content)?)));
    }
    let format = registry::recognise(&content, is_named)?;
    let draft = (format.read)(content, options)?;
    Ok(Opened::Trace(Box::new(Draft { path: name.to_owned(), format: format.name, ..draft })))
}

fn members(
    name: &str,
    content: Content,
    budget: &Budget,
    depth: usize,
    options: Options,
) -> Result<Vec<Found>, Cause> {
    if depth == MAX_DEPTH {
        return Err(Cause::Unsupported(format!(
            "is an archive within {MAX_DEPTH} others, which is past the limit"
        )));
    }
    let (members, error) =
        archive::read(content, budget, options.threads, &|path, stream, size| {
            let origin = Origin {
                name: format!("{name}/{}", path.trim_start_matches("./").trim_start_matches('/')),
                is_named: false,
                path: None,
            };
            let threads = if size >= LARGE_BYTES { options.threads } else { 1 };
            read_within(origin, stream, budget, depth + 1, Options { threads, ..options })
        })?;
    let mut members: Vec<Found> = members.into_iter().flatten().collect();
    members.sort_by(|a, b| Path::new(&a.name).cmp(Path::new(&b.name)));
    // What an archive holds is known only once it has been read.
    let listing = Listing::new(
        members
            .iter()
            .filter(|member| member.result.is_ok())
            .map(|member| member.name.clone().into()),
    );
    for member in &mut members {
        if let Some(reason) = listing.reason(Path::new(&member.name), Path::new(name)) {
            member.result = Err(Cause::Superseded(reason));
        }
    }
    if let Some(error) = error
        && !lose(
            &mut members,
            name,
            "unreadable",
            &format!("reading stopped before its end: {error}"),
        )
    {
        return Err(error.into());
    }
    Ok(members)
}

/// Reports a loss to the whole of an input, if any trace has come out of it.
pub(crate) fn lose(found: &mut [Found], name: &str, kind: &'static str, message: &str) -> bool {
    let Some(opened) = found.iter_mut().rev().find_map(|it| it.result.as_mut().ok()) else {
        return false;
    };
    opened.problems().stored.push(Problem::new(name, Severity::Loss, kind, message));
    true
}
