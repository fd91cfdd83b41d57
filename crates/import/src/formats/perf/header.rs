//! The first line of a sample.

use tracewell_io::json::number;

/// `command [pid/]tid [cpu] seconds: [period] event: rest`, of which any part after the command may be missing.
#[derive(Default)]
pub(super) struct Header<'a> {
    pub command: &'a str,
    pub ids: &'a str,
    pub ts: Option<i64>,
    pub period: Option<i64>,
    pub event: &'a str,
    pub rest: &'a str,
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let start = |word: &str| word.as_ptr().addr() - line.as_ptr().addr();
        let after = |word: &str| &line[start(word) + word.len()..];
        let is_number =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        let seconds = |word: &'a str| {
            word.strip_suffix(':')?
                .split_once('.')
                .filter(|(whole, part)| is_number(whole) && is_number(part))
        };
        // The words that end in a colon.
        let closed = || {
            let ends = memchr::memchr_iter(b':', line.as_bytes())
                .filter(|&at| line.as_bytes().get(at + 1).is_none_or(u8::is_ascii_whitespace));
            ends.map(|at| {
                &line[line.as_bytes()[..at]
                    .iter()
                    .rposition(u8::is_ascii_whitespace)
                    .map_or(0, |space| space + 1)..=at]
            })
        };
        let (mark, time) = closed()
            .find_map(|word| Some((word, Some(seconds(word)?))))
            .or_else(|| Some((closed().next()?, None)))?;
        let mut header = Self { rest: after(mark), ..Self::default() };
        let mut before = line[..start(mark)].split_ascii_whitespace().rev().peekable();
        if let Some((whole, part)) = time {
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
