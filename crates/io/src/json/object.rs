//! Writes arguments as JSON, for the formats that hold them otherwise.

use serde::Serialize;

/// A text that the file stores once may be copied into every event, so it is cut to this length.
const SHARED_TEXT_BYTES: usize = 4 << 10;

/// `text` as a JSON string, cut if it is long.
#[inline]
pub fn shared_text(text: &str) -> Vec<u8> {
    let kept = &text[..text.floor_char_boundary(SHARED_TEXT_BYTES)];
    let cut = if kept.len() < text.len() { "…" } else { "" };
    tracewell_model::json::quote(&format!("{kept}{cut}")).into_bytes()
}

/// A JSON object that grows member by member.
#[derive(Default)]
pub struct Object(Vec<u8>);

impl Object {
    /// Removes all members.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Starts a member, given its key as a JSON string. The caller appends the value.
    #[inline]
    pub fn key(&mut self, quoted: &[u8]) -> &mut Vec<u8> {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        self.0.extend_from_slice(quoted);
        self.0.push(b':');
        &mut self.0
    }

    /// Starts a member whose key needs no escapes. The caller appends the value.
    #[inline]
    pub fn plain_key(&mut self, key: &str) -> &mut Vec<u8> {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        [b"\"", key.as_bytes(), b"\":"].iter().for_each(|part| self.0.extend_from_slice(part));
        &mut self.0
    }

    /// Adds the members of an unclosed `other`, unless they are too long to repeat.
    #[inline]
    pub fn share(&mut self, other: &Self) {
        if let Some(members) =
            other.0.get(1..).filter(|members| members.len() <= 4 * SHARED_TEXT_BYTES)
        {
            self.0.push(if self.0.is_empty() { b'{' } else { b',' });
            self.0.extend_from_slice(members);
        }
    }

    /// The text of the object, or nothing if it has no member. Only [`Self::clear`] may follow.
    #[inline]
    pub fn close(&mut self) -> &[u8] {
        if !self.0.is_empty() {
            self.0.push(b'}');
        }
        &self.0
    }
}

/// Appends a number, a boolean or a text as JSON.
#[inline]
pub fn put(out: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(out, &value).expect("a vector takes any plain value");
}

/// Appends a float. JSON has no NaN and no infinity, so those become texts.
#[inline]
pub fn put_float(out: &mut Vec<u8>, value: f64) {
    if value.is_finite() { put(out, value) } else { put(out, value.to_string()) }
}
