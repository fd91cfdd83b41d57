//! Writes Chrome JSON, one event a line, with the additions of [`own`](crate::own).

use std::io::{self, Write};

use rayon::prelude::*;
use serde_json::json;
use tracewell_model::{MAX_TIME, NO_TIME, NONE, Trace, json::quote};

use crate::export::{Edge, Layout, time_span};
use crate::object::{put, put_float};
use crate::own::{Header, Mark, Marks};
use crate::{dialect, parallel};

/// How many events one thread formats at a time.
const BLOCK: usize = 1 << 14;

/// A double holds no nanoseconds past this, so later times are written from a base.
const EXACT_NS: i64 = 1_000_000_000_000_000;

struct Writer<'a> {
    trace: &'a Trace,
    layout: Layout,
    base_ns: i64,
}

pub(crate) fn write(trace: &Trace, out: &mut (dyn Write + Send)) -> io::Result<()> {
    let base = time_span(trace).filter(|span| {
        (span.start < 0 || span.end > EXACT_NS) && span.end.abs_diff(span.start) < MAX_TIME as u64
    });
    let writer =
        Writer { trace, layout: Layout::of(trace), base_ns: base.map_or(0, |span| span.start) };
    writer.head(out)?;
    writer.slices(out)?;
    writer.each(trace.flows.kind.len(), out, |at, text| writer.flow(at, text))?;
    writer.each(trace.counters.ts.len(), out, |at, text| writer.counter(at, text))?;
    if !trace.samples.ts.is_empty() {
        out.write_all(b"\n],\"stackFrames\":{")?;
        writer.each(trace.frames.len(), out, |at, text| writer.frame(at, text))?;
        out.write_all(b"\n},\"samples\":[")?;
        writer.each(trace.samples.ts.len(), out, |at, text| writer.sample(at, text))?;
    }
    out.write_all(b"\n]}\n")
}

impl Writer<'_> {
    fn head(&self, out: &mut dyn Write) -> io::Result<()> {
        let (trace, layout) = (self.trace, &self.layout);
        let header = serde_json::to_string(&Header::of(trace, layout))?;
        write!(
            out,
            "{{\"tracewell\":{header},\n\"baseTimeNanoseconds\":{},\"displayTimeUnit\":\"ns\",\"traceEvents\":[",
            self.base_ns
        )?;

        let mut separator = "";
        let mut describe = |pid: u32, tid: Option<u32>, name: Option<&str>, order: usize| {
            let what = if tid.is_some() { "thread" } else { "process" };
            let members = name
                .map(|name| ("name", json!({"name": name})))
                .into_iter()
                .chain([("sort_index", json!({"sort_index": order}))]);
            members.into_iter().try_for_each(|(key, args)| {
                let (separator, tid) = (std::mem::replace(&mut separator, ","), tid.unwrap_or(pid));
                write!(out, "{separator}\n{{\"ph\":\"M\",\"pid\":{pid},\"tid\":{tid},\"name\":\"{what}_{key}\",\"args\":{args}}}")
            })
        };
        for (index, (&pid, title)) in layout.pids.iter().zip(&layout.titles).enumerate() {
            describe(pid, None, title.as_deref(), index)?;
        }
        for (order, lane) in layout.lanes.iter().flatten().enumerate() {
            describe(lane.pid, Some(lane.tid), lane.title.as_deref(), order)?;
        }
        Ok(())
    }

    /// Writes what `format` makes of each index below `count`, on all threads.
    fn each(
        &self,
        count: usize,
        out: &mut (dyn Write + Send),
        format: impl Fn(usize, &mut Vec<u8>) + Sync,
    ) -> io::Result<()> {
        let block = |start: usize| {
            let mut text = Vec::new();
            (start..count.min(start + BLOCK)).for_each(|at| format(at, &mut text));
            text
        };
        parallel::in_order((0..count).step_by(BLOCK), block, |text| out.write_all(&text))
    }

    /// In the order in which they were read, which breaks ties and is that of their arguments.
    fn slices(&self, out: &mut (dyn Write + Send)) -> io::Result<()> {
        let (trace, slices, names) = (self.trace, &self.trace.slices, &self.trace.names);
        let mut order: Vec<(u32, u32)> = slices.event.iter().copied().zip(0..).collect();
        order.par_sort_unstable();
        let mut in_flow = vec![false; order.len()];
        trace
            .flows
            .slice_out
            .iter()
            .chain(&trace.flows.slice_in)
            .for_each(|&slice| in_flow[slice as usize] = true);
        let labels: Vec<_> = (0..names.labels().len() as u32)
            .into_par_iter()
            .map(|id| {
                let (name, category, kind) =
                    (names.name(id), names.category(id), names.label(id).kind);
                let category_member = if category.is_empty() {
                    String::new()
                } else {
                    format!(",\"cat\":{}", quote(category))
                };
                (
                    format!(",\"name\":{}{category_member}", quote(name)),
                    Some(kind).filter(|&kind| kind != dialect::kind(name, category)),
                )
            })
            .collect();
        let marks = Marks::of(trace);
        let block = |order: &[(u32, u32)]| {
            let (mut text, mut args) = (Vec::new(), trace.args.reader());
            for &(event, slice) in order {
                let at = slice as usize;
                let (label, kind) = &labels[slices.label[at] as usize];
                text.extend(b",\n{\"ph\":\"X\"");
                self.place_of(slice, 0, &mut text);
                text.extend(b",\"dur\":");
                microseconds(slices.dur[at], &mut text);
                text.extend(label.as_bytes());
                match args.json(event) {
                    Some(args) if args.starts_with('{') => {
                        text.extend([b",\"args\":", args.as_bytes()].concat())
                    }
                    // Other viewers take nothing but an object.
                    Some(args) => {
                        text.extend([b",\"args\":{\"value\":", args.as_bytes(), b"}"].concat())
                    }
                    None => {}
                }
                let mark =
                    Mark { kind: *kind, id: in_flow[at].then_some(slice), ..marks.of_slice(slice) };
                if mark != Mark::default() {
                    text.extend(b",\"tracewell\":");
                    put(&mut text, mark);
                }
                text.push(b'}');
            }
            text
        };
        parallel::in_order(order.chunks(BLOCK), block, |text| out.write_all(&text))
    }

    /// The place that lies `after` its start.
    fn place_of(&self, slice: u32, after: i64, text: &mut Vec<u8>) {
        let (track, ts) =
            (self.trace.slices.track[slice as usize], self.trace.slices.ts[slice as usize]);
        let lanes = &self.layout.lanes[track as usize];
        let lane =
            lanes.partition_point(|lane| self.trace.rows[lane.rows.end - 1].slices.end <= slice);
        self.place(track, Some(lanes[lane].tid), ts + after, text);
    }

    fn place(&self, track: u32, tid: Option<u32>, ts: i64, text: &mut Vec<u8>) {
        text.extend(b",\"pid\":");
        put(text, self.layout.pids[self.trace.tracks[track as usize].process as usize]);
        if let Some(tid) = tid {
            text.extend(b",\"tid\":");
            put(text, tid);
        }
        text.extend(b",\"ts\":");
        microseconds(
            if ts == NO_TIME {
                0
            } else {
                ts.saturating_add(self.trace.process_of(track).clock_offset_ns)
                    .saturating_sub(self.base_ns)
            },
            text,
        );
    }

    fn flow(&self, at: usize, text: &mut Vec<u8>) {
        let flows = &self.trace.flows;
        let flow @ (out, into, kind) = (flows.slice_out[at], flows.slice_in[at], flows.kind[at]);
        // A flow cannot go back in time, as it would to a wait that began before what it waits for.
        let lead =
            Edge::Open(out).time(self.trace).saturating_sub(Edge::Open(into).time(self.trace));
        let lead = lead.clamp(0, self.trace.slices.dur[into as usize]);
        for (phase, slice, after, flow) in
            [("\"s\"", out, 0, Some(flow)), ("\"f\",\"bp\":\"e\"", into, lead, None)]
        {
            let kind = kind.as_str();
            text.extend(
                format!(",\n{{\"ph\":{phase},\"id\":{at},\"name\":\"{kind}\",\"cat\":\"{kind}\"")
                    .bytes(),
            );
            self.place_of(slice, after, text);
            text.extend(b",\"tracewell\":");
            put(text, Mark { flow, ..Mark::default() });
            text.push(b'}');
        }
    }

    fn counter(&self, at: usize, text: &mut Vec<u8>) {
        let counters = &self.trace.counters;
        text.extend(b",\n{\"ph\":\"C\"");
        self.place(counters.track[at], None, counters.ts[at], text);
        text.extend(b",\"name\":");
        put(text, &self.layout.counter_names[counters.track[at] as usize]);
        text.extend(b",\"args\":{\"value\":");
        put_float(text, counters.value[at]);
        text.extend(b"}}");
    }

    fn frame(&self, at: usize, text: &mut Vec<u8>) {
        let (frame, strings) = (self.trace.frames[at], &self.trace.names.strings);
        let mut members = json!({"name": strings.get(frame.name), "args": {"file": strings.get(frame.file), "line": frame.line}});
        if frame.parent != NONE {
            members["parent"] = frame.parent.to_string().into();
        }
        text.extend(format!("{}\n\"{at}\":{members}", if at == 0 { "" } else { "," }).bytes());
    }

    fn sample(&self, at: usize, text: &mut Vec<u8>) {
        let samples = &self.trace.samples;
        let (track, frame) = (samples.track[at], samples.frame[at]);
        text.extend(if at == 0 { &b"\n{\"weight\":"[..] } else { b",\n{\"weight\":" });
        put(text, samples.weight[at]);
        self.place(track, Some(self.layout.lanes[track as usize][0].tid), samples.ts[at], text);
        text.extend(
            if frame == NONE { ",\"stack\":[]}".into() } else { format!(",\"sf\":\"{frame}\"}}") }
                .bytes(),
        );
    }
}

fn microseconds(nanoseconds: i64, text: &mut Vec<u8>) {
    let (whole, part) = (nanoseconds.unsigned_abs() / 1000, nanoseconds.unsigned_abs() % 1000);
    text.extend((nanoseconds < 0).then_some(b'-'));
    put(text, whole);
    if part > 0 {
        text.push(b'.');
        text.extend([part / 100, part / 10 % 10, part % 10].map(|digit| b'0' + digit as u8));
    }
}
