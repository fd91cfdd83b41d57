//! Says where in the program something is, in its author's terms.

use std::ops::Range;

use tracewell_model::{Kind, NONE};

use crate::reading::{Reading, Worker};
use crate::roles::{self, Role, Shape};
use crate::text::{brief, quoted};

pub(super) struct Places<'a> {
    reading: &'a Reading<'a>,
    /// The track with the timed samples of the main thread.
    pub samples: Option<u32>,
    /// Its loose annotations, by start.
    loose: Vec<u32>,
}

impl<'a> Places<'a> {
    pub fn of(reading: &'a Reading<'a>, worker: &Worker) -> Self {
        let trace = reading.trace;
        let tid = match worker.main {
            Some(main) => &trace.tracks[main as usize].tid,
            None => &trace.processes[worker.process as usize].pid,
        };
        let is_main = |&id: &u32| {
            let track = &trace.tracks[id as usize];
            (track.process, &track.tid) == (worker.process, tid) && trace.is_timed(track)
        };
        let loose = worker.main.into_iter().flat_map(|main| reading.loose(main));
        let mut loose: Vec<u32> =
            loose.filter(|&it| reading.kind(it) == Kind::Annotation).collect();
        loose.sort_by_key(|&it| reading.times(it).start);
        Self { reading, samples: worker.team.iter().copied().find(is_main), loose }
    }

    /// The loose annotations around the middle of some times, innermost first.
    pub fn loose_around(&self, times: &Range<i64>) -> impl Iterator<Item = u32> {
        let middle = times.start.midpoint(times.end);
        let begun = self.loose.partition_point(|&it| self.reading.times(it).start <= middle);
        let recent = self.loose[..begun].iter().copied().rev().take(16);
        recent.filter(move |&it| self.reading.times(it).end > middle)
    }

    /// The indexes of the main thread's samples within some times.
    pub fn samples_in(&self, times: &Range<i64>) -> Range<usize> {
        let Some(track) = self.samples else { return 0..0 };
        let all = self.reading.trace.tracks[track as usize].content.clone();
        let ts = &self.reading.trace.samples.ts[all.clone()];
        let at = |time| all.start + ts.partition_point(|&ts| self.reading.time(track, ts) < time);
        at(times.start)..at(times.end)
    }

    /// The stack of the sample in the middle of some times.
    pub fn sampled(&self, times: &Range<i64>) -> Option<u32> {
        let within = self.samples_in(times);
        let middle = (!within.is_empty()).then(|| within.start.midpoint(within.end))?;
        Some(self.reading.trace.samples.frame[middle])
    }

    /// What the samples say that the main thread did.
    pub fn sampled_role(&self, times: &Range<i64>) -> Role {
        let trace = self.reading.trace;
        let stack = trace.stack(self.sampled(times).unwrap_or(NONE));
        let roles =
            stack.map(|it| roles::of_code(trace.names.strings.get(trace.frames[it as usize].name)));
        roles
            .max_by_key(|role| match role {
                Role::Input | Role::Compile => 2,
                Role::LikelyInput => 1,
                _ => 0,
            })
            .unwrap_or(Role::None)
    }

    /// `function (file:line)`.
    pub fn frame(&self, frame: u32) -> String {
        let trace = self.reading.trace;
        let (frame, text) = (trace.frames[frame as usize], |id| trace.names.strings.get(id));
        with_line(text(frame.name), text(frame.file), frame.line.map(|it| it.to_string()))
    }

    /// Whether a frame is of the user's own Python code.
    pub fn is_own(&self, frame: u32) -> bool {
        let trace = self.reading.trace;
        let file = trace.names.strings.get(trace.frames[frame as usize].file);
        file.ends_with(".py") && !roles::is_library(file)
    }

    /// The innermost frame of a stack that is the user's own, or else its leaf.
    pub fn own_frame(&self, leaf: u32) -> Option<u32> {
        let trace = self.reading.trace;
        trace.stack(leaf).find(|&it| self.is_own(it)).or_else(|| trace.stack(leaf).next())
    }

    /// A Python call with its line, if it is the user's own.
    fn own_code(&self, slice: u32) -> Option<String> {
        let (trace, name) = (self.reading.trace, self.reading.trace.name(slice));
        if self.reading.shape(slice) != Shape::Code {
            return None;
        }
        if name.contains(".py") {
            let file = name.rsplit_once(" (").map_or(name, |it| it.1);
            return (!roles::is_library(file)).then(|| brief(name.trim_start_matches('$')));
        }
        let (mut args, event) = (trace.args.reader(), trace.slices.event[slice as usize]);
        let file = args.member(event, "file").filter(|file| !roles::is_library(file))?;
        Some(with_line(name, &file, args.member(event, "line")))
    }

    /// A slice's name, with its line if it is the user's own code.
    pub fn name(&self, slice: u32) -> String {
        self.own_code(slice)
            .unwrap_or_else(|| brief(self.reading.trace.name(slice).trim_start_matches('$')))
    }

    /// The operator, annotation and line around a slice, which may be `NONE`, at some times.
    pub fn describe(&self, slice: u32, times: &Range<i64>) -> String {
        let reading = self.reading;
        let subject = Some(slice)
            .filter(|&it| it != NONE && reading.kind(it) != Kind::Step)
            .map(|it| reading.operator(it));
        let above = || reading.stack(subject.unwrap_or(slice)).skip(1);
        // JAX gives an annotation no category, but nothing of its own encloses an operator or Python code.
        let is_named = |&it: &u32| match reading.shape(it) {
            Shape::Other => {
                reading.kind(it) == Kind::Host
                    && subject.is_some_and(|it| reading.shape(it) != Shape::Other)
            }
            shape => shape == Shape::Annotation,
        };
        let own = subject.and_then(|it| self.own_code(it));
        let line = above().find_map(|it| self.own_code(it)).filter(|_| own.is_none());
        let line = line.or_else(|| {
            Some(self.frame(self.own_frame(self.sampled(times)?)?)).filter(|_| own.is_none())
        });
        let name = |slice| quoted(reading.trace.name(slice).trim_start_matches('$'));
        let mut place = match (own.map(|it| quoted(&it)).or(subject.map(name)), &line) {
            (Some(subject), _) => subject,
            (None, Some(line)) => return quoted(line),
            (None, None) => return "code that the trace does not show".into(),
        };
        let on_host = slice != NONE && reading.is_host(reading.track(slice));
        let annotation =
            above().find(is_named).or_else(|| self.loose_around(times).find(|&it| it != slice));
        place.extend(annotation.filter(|_| on_host).map(|it| format!(" in {}", name(it))));
        place.extend(line.map(|line| format!(" at {line}")));
        place
    }
}

fn with_line(function: &str, file: &str, line: Option<String>) -> String {
    let (function, file) = (brief(function), file.rsplit('/').next().unwrap_or(file));
    match line {
        _ if file.is_empty() => function,
        Some(line) => format!("{function} ({file}:{line})"),
        None => format!("{function} ({file})"),
    }
}
