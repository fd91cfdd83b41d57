//! Profiles that are one JSON object of tables: what they start with, and what is left of a broken one.

use std::borrow::Cow;

use memchr::memmem;

use crate::Cause;
use crate::builder::Builder;
use crate::chrome::syntax::{Portable, expect, peek, skip_space, value};
use crate::container::Content;
use crate::lines::without_mark;

/// How often a document is cut back to an error before it is given up.
const MOST_MENDS: usize = 8;

/// Whether the object that `head` starts has a member `key` whose text, as far as it goes, holds `sign`.
pub(crate) fn has_member(head: &[u8], key: &str, sign: &str) -> bool {
    let text = without_mark(head);
    let mut next = expect(text, 0, b'{');
    let mut found = false;
    while let Ok((name, start)) = next.and_then(|at| value::key(text, skip_space(text, at))) {
        if matches!(name, b"traceEvents" | b"ph") {
            return false;
        }
        let end = value::end(Portable, text, start).unwrap_or(text.len()).min(text.len());
        found |= name == key.as_bytes()
            && memmem::find(&text[start.min(end)..end], sign.as_bytes()).is_some();
        next = expect(text, end, b',');
    }
    found
}

/// The text of a document.
pub(crate) struct Document {
    text: String,
    /// How many bytes were taken off its start.
    skipped: usize,
}

impl Document {
    pub fn read(content: Content, builder: &mut Builder) -> Result<Self, Cause> {
        let (mut bytes, error) = content.into_bytes()?;
        builder.stopped(bytes.len(), error);
        let skipped = bytes.len() - without_mark(&bytes).len();
        bytes.drain(..skipped);
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned());
        Ok(Self { text, skipped })
    }

    /// Runs `read` on the text. Where that fails, cuts the text back to its last whole value, adds those
    /// of the members `later` that follow the damage, and tries again. `read` must parse before it builds.
    pub fn salvage(
        &self,
        mut builder: Builder,
        later: &[&str],
        read: impl Fn(&str, &mut Builder) -> serde_json::Result<()>,
    ) -> Result<tracewell_model::Draft, Cause> {
        let mut text = Cow::from(&self.text);
        for attempt in 0..MOST_MENDS {
            let Err(error) = read(&text, &mut builder) else { break };
            let line = text
                .split_inclusive('\n')
                .take(error.line().saturating_sub(1))
                .map(str::len)
                .sum::<usize>();
            let at = text.floor_char_boundary(if error.is_eof() {
                text.len()
            } else {
                (line + error.column()).saturating_sub(1)
            });
            let offset = Some((at + self.skipped) as u64);
            match (attempt, error.is_eof()) {
                (0, true) => {
                    builder.lose("ends_early", offset, "the file ends before the profile does")
                }
                (0, false) => builder.lose(
                    "damaged_profile",
                    offset,
                    format!(
                        "the profile is damaged ({error}), and the rest of this part was skipped"
                    ),
                ),
                _ => {}
            }
            let mut mended = closed(&text[..at]);
            for key in later {
                let quoted = format!("\"{key}\"");
                if let Some(start) =
                    text[at..].find(&quoted).map(|found| at + found).filter(|&start| {
                        peek(text.as_bytes(), skip_space(text.as_bytes(), start + quoted.len()))
                            == b':'
                    })
                {
                    let end = value::key(text.as_bytes(), start)
                        .and_then(|(_, value)| value::end(Portable, text.as_bytes(), value));
                    let member = closed(&format!("{{{},", &text[start..end.unwrap_or(text.len())]));
                    if member != "{}" {
                        mended.pop();
                        mended.extend([if mended == "{" { "" } else { "," }, &member[1..]]);
                    }
                }
            }
            text = mended.into();
        }
        builder.finish()
    }
}

/// `text` up to its last whole value, with the brackets that are then open closed. An unfinished row
/// of a list of rows is left out, since part of a stack is not a stack.
fn closed(text: &str) -> String {
    let bytes = text.as_bytes();
    // For each open bracket, its closer and where the last whole item within it ends.
    let mut open: Vec<(char, usize)> = Vec::new();
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = value::end(Portable, bytes, at - 1).unwrap_or(bytes.len()),
            b'{' => open.push(('}', at)),
            b'[' => open.push((']', at)),
            b',' | b'}' | b']' => {
                if byte != b',' && open.pop().is_some() && open.is_empty() {
                    return text[..at].to_owned();
                }
                if let Some((_, whole)) = open.last_mut() {
                    *whole = at - usize::from(byte == b',');
                }
            }
            _ => {}
        }
    }
    if let [.., (']', _), (']', _)] = open[..] {
        open.pop();
    }
    let Some(&(_, whole)) = open.last() else { return "{}".into() };
    text[..whole].chars().chain(open.iter().rev().map(|&(closer, _)| closer)).collect()
}

#[cfg(test)]
mod tests {
    use super::closed;

    #[test]
    fn a_cut_document_keeps_its_whole_values() {
        let cases = [
            (r#"{"a":[1,23"#, r#"{"a":[1]}"#),
            (r#"{"a":[[1,2],[3,4"#, r#"{"a":[[1,2]]}"#),
            (r#"{"a":[{"b":"x]\"",  "c":"y"#, r#"{"a":[{"b":"x]\""}]}"#),
            (r#"{"a":{"b":[]},"c""#, r#"{"a":{"b":[]}}"#),
            (r#"{"a":1} more"#, r#"{"a":1}"#),
            ("", "{}"),
        ];
        for (text, whole) in cases {
            assert_eq!(closed(text), whole);
        }
    }
}
