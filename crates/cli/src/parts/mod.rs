//! Work on more files than fit in memory: each is read alone into a summary, and those are combined.

pub mod folder;
mod local;
pub mod ray;
mod task;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use tracewell_analysis::coverage::Coverage;
use tracewell_analysis::explain::{Evidence, Explanation, Placed, combine_parts};
use tracewell_analysis::parts::{self, Order, Outline, Whole};
use tracewell_analysis::stats::Tally;
use tracewell_formats::parts::{File, Skipped, copies, nothing_read};
use tracewell_model::{Problem, Selection, TimeSpan};

pub use self::task::Work;
use self::task::{Done, Reply, Task, Unit};
use crate::input::Input;

/// So few files are loaded together, unless they are also large.
const FEW_FILES: usize = 16;
const FEW_BYTES: u64 = 1 << 30;
/// By default, no more files are held at a time, however many cores there are.
const MOST_AT_ONCE: usize = 8;
const QUIET_FOR: Duration = Duration::from_millis(400);

#[derive(clap::Args, Clone, Default)]
#[group(id = "scale")]
pub struct Flags {
    /// Read the files on this Ray cluster, each where it lies: auto, HEAD:6379 or ray://HEAD:10001
    #[arg(long, value_name = "ADDRESS", help_heading = "Scale")]
    pub ray: Option<String>,
    /// Hold at most this many files in memory [default: all of a few, and a few of many]
    #[arg(long, value_name = "N", conflicts_with = "ray", help_heading = "Scale")]
    pub at_once: Option<NonZeroUsize>,
    /// Say how large the summaries are that --ray would send
    #[arg(long, conflicts_with = "ray", help_heading = "Scale")]
    summary_sizes: bool,
}

/// Takes each reply with its task's index. It may ask that no more tasks be started.
type Take<'a> = dyn FnMut(usize, Reply) -> ControlFlow<()> + Send + 'a;

/// Where tasks run.
trait Pool {
    fn run(&self, tasks: &[Task], take: &mut Take) -> Result<()>;
}

/// The files, and where they are read.
pub struct Job<'a> {
    input: &'a Input,
    pool: Box<dyn Pool>,
    files: Vec<File>,
    skipped: Vec<Skipped>,
    /// All inputs as one, for when they cannot be read apart.
    whole: Unit,
    /// Whether the caller can load them itself in that case.
    may_decline: bool,
}

/// All that was learned.
pub struct Combined {
    /// In the order of the whole trace.
    pub parts: Vec<Part>,
    pub tally: Tally,
    pub problems: Vec<Problem>,
    /// Those of them that belong to no part.
    pub skipped: Vec<Problem>,
    /// Of what is selected.
    pub span: Option<TimeSpan>,
    selection: Selection,
}

pub struct Part {
    /// How many ids it takes.
    pub slices: u64,
    /// By source, what takes the times in `done` to the common timeline.
    pub offsets: Vec<i64>,
    pub done: Done,
}

impl Combined {
    pub fn coverage(&self) -> Coverage {
        Coverage::new(&self.problems, self.selection.describe())
    }

    /// With the slices that it names, if a report was asked for.
    pub fn explanation(&mut self) -> (Explanation, HashMap<u32, Evidence>) {
        let start = self.span.map_or(0, |span| span.start);
        let place = |Part { slices, offsets, done }| {
            let offsets = offsets.into_iter().map(|it| it.saturating_sub(start)).collect();
            Some(Placed { digest: done.digest?, slices, offsets })
        };
        combine_parts(self.parts.drain(..).filter_map(place).collect(), self.coverage())
    }
}

impl Flags {
    /// Whether summaries must be small enough to send.
    pub fn sends(&self) -> bool {
        self.ray.is_some() || self.summary_sizes
    }

    /// The result of `work`, or nothing if the inputs are better loaded whole.
    pub fn run(&self, input: &Input, work: Work) -> Result<Option<Combined>> {
        let job = self.job(input, !self.sends())?;
        let bytes = job.files.iter().map(|it| it.size).sum::<Option<u64>>();
        let count = job.files.len();
        let is_few = match self.at_once {
            Some(most) => count <= most.get(),
            None => count <= 1 || count <= FEW_FILES && bytes <= Some(FEW_BYTES),
        };
        if !self.sends() && (is_few || bytes.is_none()) { Ok(None) } else { job.run(&work) }
    }

    /// The result of `work`, however few the files are.
    pub fn run_apart(&self, input: &Input, work: Work) -> Result<Combined> {
        Ok(self.job(input, false)?.run(&work)?.expect("it may not decline"))
    }

    fn job<'a>(&self, input: &'a Input, may_decline: bool) -> Result<Job<'a>> {
        if let Some(address) = &self.ray {
            return ray::job(address, input);
        }
        let (files, skipped) = tracewell_formats::parts::list(&input.paths)?;
        let cores = tracewell_formats::Options::default().threads;
        let at_once = self.at_once.map_or(cores.min(MOST_AT_ONCE), NonZeroUsize::get);
        let pool = Box::new(local::Threads { at_once, says_sizes: self.summary_sizes });
        let whole = Unit::Whole(input.paths.clone());
        Ok(Job { input, pool, files, skipped, whole, may_decline })
    }
}

/// What a first reading gave.
#[derive(Default)]
struct Survey {
    units: Vec<Unit>,
    /// For each unit that has been read.
    replies: Vec<Option<Reply>>,
    tally: Tally,
    skipped: Vec<Skipped>,
}

impl Job<'_> {
    fn run(&self, work: &Work) -> Result<Option<Combined>> {
        let selection = self.input.selection.get();
        let Some(Survey { units, replies, mut tally, skipped }) = self.survey(work)? else {
            return Ok(None);
        };
        let (mut outlines, mut done) = (Vec::<(Order, Outline)>::new(), Vec::new());
        for reply in replies.into_iter().map(Option::unwrap_or_default) {
            outlines.extend(reply.outlines);
            done.push(reply.done);
        }
        if outlines.is_empty() {
            return Err(nothing_read(&self.input.paths, skipped).into());
        }
        outlines.sort_by_key(|it| it.0);
        let whole = Whole::of(&outlines.iter().map(|it| &it.1).collect::<Vec<_>>(), &selection)
            .map_err(|error| anyhow!("{}: {error}", self.input.title()))?;

        let mut settings: Vec<Vec<_>> = done.iter().map(|it| vec![None; it.len()]).collect();
        for (at, &((.., unit, member), _)) in outlines.iter().enumerate() {
            settings[unit][member] = done[unit][member].is_none().then(|| whole.setting(at));
        }
        let (due, tasks): (Vec<usize>, Vec<Task>) = (settings.into_iter().enumerate())
            .filter(|(_, settings)| settings.iter().any(Option::is_some))
            .map(|(unit, settings)| {
                (unit, Task { settings: Some(settings), ..self.task(&units[unit], work) })
            })
            .unzip();
        self.watch(&tasks, &mut |at, reply| {
            tally.add(reply.tally);
            for (earlier, new) in done[due[at]].iter_mut().zip(reply.done) {
                *earlier = earlier.take().or(new);
            }
            ControlFlow::Continue(())
        })?;

        let first_source = outlines[0].1.first_source.clone();
        let part = |(((.., unit, member), outline), offsets): ((Order, Outline), Vec<i64>)| {
            let changed = || anyhow!("{}: it has changed between two readings", outline.name);
            let done: Done = done[unit][member].take().ok_or_else(changed)?;
            let offsets = if done.is_placed { vec![0; done.spans.len()] } else { offsets };
            Ok(Part { slices: outline.slices, offsets, done })
        };
        let parts =
            outlines.into_iter().zip(whole.offsets).map(part).collect::<Result<Vec<_>>>()?;
        let skipped: Vec<Problem> = skipped.into_iter().map(|it| it.problem).collect();
        let mut problems = [whole.problems, skipped.clone()].concat();
        problems.sort_by_key(|it| std::cmp::Reverse(it.severity));
        problems.extend(parts.iter().flat_map(|it| &it.done.notes).cloned());
        if !selection.is_everything() && parts.iter().all(|it| it.done.is_empty) {
            problems.push(Selection::left_nothing(first_source));
        }
        let span = parts::join(parts.iter().map(|it| (&it.done.spans[..], &it.offsets[..])));
        Ok(Some(Combined { parts, tally, problems, skipped, span, selection }))
    }

    /// Reads each file once. Where one is a node's log, it starts again with all as one.
    fn survey(&self, work: &Work) -> Result<Option<Survey>> {
        let (files, of) = (&self.files, self.files.len());
        // A pipe can be read only once, and a stored selection keeps its ids only when it is alone.
        if of != 1 && files.iter().all(|it| it.size.is_some()) {
            let unit = |(file, index): (&File, _)| Unit::File { file: file.clone(), index, of };
            let mut survey = Survey::of(files.iter().zip(0..).map(unit).collect());
            // A copy is read only if what it copies turns out not to open.
            while !survey.has_log() {
                let replies = &survey.replies;
                let copies =
                    copies(files, |at| replies[at].as_ref().is_none_or(|it| !it.done.is_empty()));
                let due: Vec<usize> =
                    (0..of).filter(|&at| replies[at].is_none() && copies[at].is_none()).collect();
                if due.is_empty() {
                    for (reply, copy) in survey.replies.iter_mut().zip(copies) {
                        survey.skipped.extend(match reply {
                            Some(reply) => std::mem::take(&mut reply.skipped),
                            None => copy.into_iter().collect(),
                        });
                    }
                    survey.skipped.extend_from_slice(&self.skipped);
                    return Ok(Some(survey));
                }
                self.read(&mut survey, &due, work)?;
            }
        }
        if self.may_decline {
            return Ok(None);
        }
        if let Work::Store(folder) = work {
            folder::clear(folder)?;
        }
        let mut survey = Survey::of(vec![self.whole.clone()]);
        self.read(&mut survey, &[0], work)?;
        Ok(Some(survey))
    }

    fn task(&self, unit: &Unit, work: &Work) -> Task {
        let selection = self.input.selection.get();
        Task { unit: unit.clone(), selection, work: work.clone(), settings: None }
    }

    fn read(&self, survey: &mut Survey, due: &[usize], work: &Work) -> Result<()> {
        let tasks: Vec<Task> = due.iter().map(|&at| self.task(&survey.units[at], work)).collect();
        self.watch(&tasks, &mut |at, mut reply| {
            survey.tally.add(std::mem::take(&mut reply.tally));
            match survey.replies[due[at]].insert(reply).has_log {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })
    }

    /// Runs tasks, with a progress bar if that takes long and someone is watching.
    fn watch(&self, tasks: &[Task], take: &mut Take) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let style = ProgressStyle::with_template("reading {wide_bar} {pos} of {len} files");
        let bar = ProgressBar::new(tasks.len() as u64);
        let (bar, mut count) = (bar.with_style(style.expect("the template is well formed")), 0);
        let result = self.pool.run(tasks, &mut |at, reply| {
            count += 1;
            if bar.elapsed() > QUIET_FOR {
                bar.set_position(count);
            }
            take(at, reply)
        });
        bar.finish_and_clear();
        result
    }
}

impl Survey {
    fn of(units: Vec<Unit>) -> Self {
        Self { replies: units.iter().map(|_| None).collect(), units, ..Self::default() }
    }

    fn has_log(&self) -> bool {
        self.replies.iter().flatten().any(|it| it.has_log)
    }
}
