//! Keeps text from a trace from acting on a terminal.

use std::borrow::Cow;

/// `text` with control characters, and those that reorder what follows, spelled as JSON escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |letter: char| {
        letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(acts) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            _ if acts(letter) => out.push_str(&format!("\\u{:04x}", u32::from(letter))),
            _ => out.push(letter),
        }
    }
    out.into()
}
