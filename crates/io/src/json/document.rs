//! Profiles that are one JSON object of tables: what they start with, and what is left of a broken one.

use memchr::memmem;

use super::{Portable, expect, peek, skip_space, value};
use crate::lines::without_mark;

/// Whether the object that `head` starts has a member `key` whose text, as far as it goes, holds `marker`.
pub fn has_member(head: &[u8], key: &str, marker: &str) -> bool {
    let text = without_mark(head);
    let mut next = expect(text, 0, b'{');
    let mut found = false;
    while let Ok((name, start)) = next.and_then(|at| value::key(text, skip_space(text, at))) {
        if matches!(name, b"traceEvents" | b"ph") {
            return false;
        }
        let end = value::end(Portable, text, start).unwrap_or(text.len()).min(text.len());
        found |= name == key.as_bytes()
            && memmem::find(&text[start.min(end)..end], marker.as_bytes()).is_some();
        next = expect(text, end, b',');
    }
    found
}

/// The member `key` of a damaged object, as an object of its own, if it is found in `text`.
pub fn find_member(text: &str, key: &str) -> Option<String> {
    let (bytes, quoted) = (text.as_bytes(), format!("\"{key}\""));
    let start = text
        .find(&quoted)
        .filter(|&start| peek(bytes, skip_space(bytes, start + quoted.len())) == b':')?;
    let end = value::key(bytes, start).and_then(|(_, value)| value::end(Portable, bytes, value));
    Some(closed(&format!("{{{},", &text[start..end.unwrap_or(text.len())])))
        .filter(|member| member != "{}")
}

/// `text` up to its last whole value, with the brackets that are then open closed. An unfinished row
/// of a list of rows is left out, since part of a stack is not a stack.
pub fn closed(text: &str) -> String {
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
