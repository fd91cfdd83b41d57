//! The text of `perf script`: for each sample a header line, and then its frames, leaf first.

use foldhash::HashMap;
use tracewell_model::draft::{DraftProcess, DraftTrack};
use tracewell_model::{Draft, Severity, TrackKind, Unit};

use crate::builder::{Builder, Function};
use crate::chrome::syntax::number;
use crate::container::Content;
use crate::lines::{self, Line};
use crate::registry::Format;
use crate::{Cause, Options};

pub(crate) const FORMAT: Format = Format { name: "perf", sniff, read };

/// A header among the first lines, with a frame on it or after it.
fn sniff(head: &[u8]) -> bool {
    let lines: Vec<_> = lines::of_head(head)
        .filter(|line| !line.starts_with(b"#"))
        .take(12)
        .map(String::from_utf8_lossy)
        .collect();
    let is_frame = |text: &str| frame(text.as_bytes()).is_some();
    lines.iter().zip(lines.iter().skip(1).map(|next| &**next).chain([""])).any(|(line, next)| {
        Header::parse(line).is_some_and(|header| {
            let has_frames = next.starts_with([' ', '\t'])
                && is_frame(next)
                && (next.starts_with('\t') || next.ends_with(')'));
            has_frames || (header.ts.is_some() && !header.event.is_empty() && is_frame(header.rest))
        })
    })
}

/// `command [pid/]tid [cpu] seconds: [period] event: rest`, of which any part after the command may be missing.
#[derive(Default)]
struct Header<'a> {
    command: &'a str,
    ids: &'a str,
    ts: Option<i64>,
    period: Option<i64>,
    event: &'a str,
    rest: &'a str,
}

impl<'a> Header<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let start = |word: &str| word.as_ptr().addr() - line.as_ptr().addr();
        let after = |word: &str| &line[start(word) + word.len()..];
        let is_number =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        let seconds = |word: &'a str| {
            word.strip_suffix(':')?
                .split_once('.')
                .filter(|(whole, part)| is_number(whole) && is_number(part))
        };
        let closed = || line.split_ascii_whitespace().filter(|word| word.ends_with(':'));
        let mark = closed().find(|word| seconds(word).is_some()).or_else(|| closed().next())?;
        let mut header = Self { rest: after(mark), ..Self::default() };
        let mut before = line[..start(mark)].split_ascii_whitespace().rev().peekable();
        if let Some((whole, part)) = seconds(mark) {
            header.ts = Some(match (whole.parse::<u32>(), part.parse::<i64>()) {
                (Ok(whole), Ok(fraction)) if part.len() <= 9 => {
                    i64::from(whole) * 1_000_000_000 + fraction * 10_i64.pow(9 - part.len() as u32)
                }
                _ => number::scaled(&mark.as_bytes()[..mark.len() - 1], 9).ok()?,
            });
            let mut words = header.rest.split_ascii_whitespace().peekable();
            let period = words.next_if(|word| is_number(word));
            let event = words.next_if(|word| word.ends_with(':'));
            // Without an event, a number before a symbol is an address.
            if event.is_some() || words.peek().is_none() {
                header.period = period.and_then(|period| period.parse().ok());
                (header.event, header.rest) = event.map_or(("", ""), |event| (event, after(event)));
            }
        } else {
            header.event = mark;
            let follows_id = before.clone().nth(1).is_some_and(|word| {
                word.ends_with(|last: char| last == ']' || last.is_ascii_digit())
            });
            header.period = before
                .next_if(|word| follows_id && is_number(word))
                .and_then(|period| period.parse().ok());
        }
        before.next_if(|word| {
            word.strip_prefix('[').and_then(|word| word.strip_suffix(']')).is_some_and(is_number)
        });
        header.ids = before
            .next_if(|word| word.split('/').all(|id| is_number(id) || id == "-1"))
            .unwrap_or("");
        header.command =
            before.next().map_or("", |last| line[..start(last) + last.len()].trim_ascii_start());
        header.event = header.event.trim_end_matches(':');
        (header.ts.is_some() || !header.ids.is_empty()).then_some(header)
    }
}

/// What follows the address in `address symbol[+0xoffset] (module)`.
#[inline]
fn frame(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii_start();
    let digits = line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    (digits > 0 && line.get(digits).is_none_or(u8::is_ascii_whitespace))
        .then(|| line[digits..].trim_ascii_start())
}

fn function(text: &str, builder: &mut Builder) -> Function {
    // A module's path may hold brackets too: `(/tmp/a.out (deleted))`.
    let mut depth = 0;
    let opener = text.rfind(|letter| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth == 0
    });
    let (symbol, module) = match opener {
        Some(at) if text.ends_with(')') && (at == 0 || text[..at].ends_with(' ')) => {
            (text[..at].trim_end(), &text[at + 1..text.len() - 1])
        }
        _ => (text, ""),
    };
    let symbol = symbol.rsplit_once("+0x").map_or(symbol, |(symbol, _)| symbol);
    builder.function(if symbol.is_empty() { "[unknown]" } else { symbol }, module, None)
}

/// A sample whose frames are still coming.
struct Open {
    track: u32,
    ts: Option<i64>,
    weight: i64,
    unit: Unit,
    /// The frame on the header's own line, which counts if no others follow.
    only: Option<Function>,
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    open: Option<Open>,
    stack: Vec<Function>,
    functions: HashMap<Box<[u8]>, Function>,
    processes: HashMap<Option<String>, u32>,
    /// By ids, event, and which of time and period there are.
    tracks: HashMap<String, u32>,
    key: String,
    /// Whether the last frame named its module, as all then do.
    has_modules: bool,
}

fn read(content: Content, _: Options) -> Result<Draft, Cause> {
    let mut reader = Reader::default();
    let (length, error) = lines::each(content, |line| reader.line(line));
    if error.is_none() {
        reader.close();
    }
    reader.builder.stopped(length, error);
    let tracks = &mut reader.builder.draft.tracks;
    if tracks.iter().any(|track| track.measure != tracks[0].measure) {
        for DraftTrack { name, measure, .. } in tracks {
            *name = Some(format!(
                "{} ({})",
                name.as_deref().unwrap_or(""),
                measure.as_deref().unwrap_or("")
            ));
        }
    }
    reader.builder.finish()
}

impl Reader {
    #[inline]
    fn line(&mut self, Line { text, offset, is_ended }: Line) {
        if !is_ended && !text.ends_with(b")") && (self.has_modules || text.is_empty()) {
            // A stack that lacks its root would count in the wrong place.
            self.open.take_if(|_| text.first().is_none_or(u8::is_ascii_whitespace));
            return self.builder.lose(
                "cut_event",
                Some(offset),
                "the file ends before this sample does",
            );
        }
        match text {
            [] => self.close(),
            [b'\t', ..] if self.push(text) => {}
            _ => self.other_line(&String::from_utf8_lossy(text), offset),
        }
    }

    fn other_line(&mut self, text: &str, offset: u64) {
        if let Some(comment) = text.strip_prefix('#') {
            if let Some((_, host)) =
                comment.split_once(':').filter(|(key, _)| key.trim() == "hostname")
            {
                self.builder.draft.host = Some(host.trim().to_owned());
            }
            return;
        }
        let is_within = self.open.is_some() && text.starts_with([' ', '\t']);
        match Header::parse(text).filter(|header| {
            header.ts.is_some()
                || !is_within
                || header.ids != text.split_ascii_whitespace().next().unwrap_or("")
        }) {
            Some(header) => self.open(&header),
            // With `-F +srcline`, a source line follows each frame.
            None if is_within => _ = self.push(text.as_bytes()),
            None if text.starts_with([' ', '\t']) && frame(text.as_bytes()).is_some() => {
                self.builder.lose(
                    "damaged_event",
                    Some(offset),
                    "a frame belongs to no sample, and was skipped",
                );
            }
            None => {
                self.close();
                self.builder.draft.problems.add(
                    Severity::Repair,
                    "stray_text",
                    1,
                    Some(offset),
                    || "a line that is no part of a sample was skipped".into(),
                );
            }
        }
    }

    /// Adds a frame to the open sample, if there is one and this is one.
    #[inline]
    fn push(&mut self, line: &[u8]) -> bool {
        let function = self.open.is_some().then(|| self.function(line)).flatten();
        self.stack.extend(function);
        function.is_some()
    }

    #[inline]
    fn function(&mut self, line: &[u8]) -> Option<Function> {
        let text = frame(line)?;
        self.has_modules = text.ends_with(b")");
        Some(self.functions.get(text).copied().unwrap_or_else(|| {
            *self
                .functions
                .entry(text.into())
                .or_insert(function(&String::from_utf8_lossy(text), &mut self.builder))
        }))
    }

    fn open(&mut self, header: &Header) {
        self.close();
        if header.rest.trim_start().starts_with("PERF_RECORD") && header.event.is_empty()
            || header.event.starts_with("PERF_RECORD")
        {
            return;
        }
        let is_clock =
            header.event.starts_with("cpu-clock") || header.event.starts_with("task-clock");
        let unit =
            if is_clock && header.period.is_some() { Unit::Nanoseconds } else { Unit::Count };
        self.key.clear();
        let flag = |is_set: bool| if is_set { "+" } else { "-" };
        self.key.extend([
            header.ids,
            flag(header.ts.is_some()),
            flag(header.period.is_some()),
            header.event,
            " ",
            header.command,
        ]);
        let track = self.tracks.get(&self.key).copied().unwrap_or_else(|| self.track(header));
        let only = self.function(header.rest.as_bytes());
        self.open =
            Some(Open { track, ts: header.ts, weight: header.period.unwrap_or(1), unit, only });
    }

    fn track(&mut self, header: &Header) -> u32 {
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let (pid, tid) = header.ids.split_once('/').unwrap_or(("", header.ids));
        let process = *self.processes.entry(text(pid)).or_insert_with(|| {
            self.builder.process(DraftProcess { pid: text(pid), ..Default::default() })
        });
        if pid == tid {
            self.builder.draft.processes[process as usize].name = text(header.command);
        }
        let (name, measure) = (text(header.command), text(header.event));
        let track = self.builder.track(DraftTrack {
            process,
            kind: TrackKind::Samples,
            tid: text(tid),
            name,
            measure,
            ..Default::default()
        });
        *self.tracks.entry(self.key.clone()).or_insert(track)
    }

    fn close(&mut self) {
        if let Some(Open { track, ts, weight, unit, only }) = self.open.take() {
            self.stack.extend(only.filter(|_| self.stack.is_empty()));
            let leaf = self.builder.stack(self.stack.drain(..).rev());
            self.builder.sample(track, ts, leaf, weight, unit);
        }
    }
}
