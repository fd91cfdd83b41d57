//! Walks protobuf fields in place. A library's decoder gives all of a message or nothing, and a
//! cut XPlane is one message.

use std::borrow::Cow;

/// One field of a message.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// The field number.
    pub number: u32,
    /// Whether it is length-delimited.
    pub is_bytes: bool,
    /// The bits of a number; 0 for bytes.
    pub value: u64,
    /// Empty for a number.
    pub bytes: &'a [u8],
}

impl<'a> Field<'a> {
    /// The value as a signed integer.
    #[inline]
    pub fn int(self) -> i64 {
        self.value as i64
    }

    /// The value as a double.
    #[inline]
    pub fn float(self) -> f64 {
        f64::from_bits(self.value)
    }

    /// The bytes as a string, with invalid UTF-8 replaced.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes)
    }

    /// The fields of the message that this field holds.
    #[inline]
    pub fn fields(self) -> Fields<'a> {
        Fields::new(self.bytes)
    }

    /// The last value of a field of this message.
    #[inline]
    pub fn get(self, number: u32) -> Option<Self> {
        self.fields().filter(|field| field.number == number).last()
    }

    /// A number in this message, which is 0 where it is absent.
    #[inline]
    pub fn number_in(self, number: u32) -> u64 {
        self.get(number).map_or(0, |field| field.value)
    }

    /// A text in this message, unless it is absent or empty.
    #[inline]
    pub fn text_in(self, number: u32) -> Option<Cow<'a, str>> {
        self.get(number).map(Self::text).filter(|text| !text.is_empty())
    }

    /// The values of a repeated varint field, packed or not.
    #[inline]
    pub fn varints(self) -> impl Iterator<Item = u64> {
        let mut rest = self.bytes;
        (!self.is_bytes)
            .then_some(self.value)
            .into_iter()
            .chain(std::iter::from_fn(move || varint(&mut rest).ok()))
    }

    /// The values of a repeated 64-bit field, packed or not.
    #[inline]
    pub fn fixed(self) -> impl Iterator<Item = u64> {
        let packed = self.bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        (!self.is_bytes).then_some(self.value).into_iter().chain(packed)
    }

    /// Whether this looks like a message, going by its first fields.
    #[inline]
    pub fn is_message(self) -> bool {
        let mut fields = self.fields();
        self.is_bytes && (fields.by_ref().take(16).count() == 16 || fields.stop.is_none())
    }
}

/// Why a walk ended before its bytes did.
#[derive(Clone, Copy)]
pub enum Stop<'a> {
    /// The bytes end within a field. If that holds bytes itself, here are those that there are.
    Cut(Option<Field<'a>>),
    /// The bytes are no valid field.
    Damaged,
}

/// The whole fields of a message, up to the first that is not.
#[derive(Clone)]
pub struct Fields<'a> {
    /// From the next field on, or from the one that stopped the walk.
    pub rest: &'a [u8],
    /// Why the walk ended early, if it did.
    pub stop: Option<Stop<'a>>,
}

impl<'a> Fields<'a> {
    /// Starts at the first field of a message.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, stop: None }
    }

    /// The whole fields, and then what there is of a cut one.
    #[inline]
    pub fn with_cut(&mut self) -> impl Iterator<Item = Field<'a>> {
        let mut is_over = false;
        std::iter::from_fn(move || match (self.next(), self.stop) {
            (None, Some(Stop::Cut(part))) if !std::mem::replace(&mut is_over, true) => part,
            (field, _) => field,
        })
    }

    /// Moves on to the next position after this one where several fields in a row are `plausible`.
    pub fn resume(&mut self, plausible: impl Fn(Field) -> bool) -> bool {
        const RUN: usize = 4;
        let is_run = |&at: &usize| {
            let mut fields = Self::new(&self.rest[at..]);
            let mut count = 0;
            while count < RUN
                && let Some(field) = fields.next()
            {
                if !plausible(field) {
                    return false;
                }
                count += 1;
            }
            count == RUN || (count > 1 && fields.stop.is_none())
        };
        let found = (1..self.rest.len()).find(is_run);
        found.map(|at| *self = Self::new(&self.rest[at..])).is_some()
    }

    #[inline(always)]
    fn field(&mut self) -> Result<Field<'a>, Stop<'a>> {
        let mut rest = self.rest;
        let key = varint(&mut rest)?;
        let number =
            u32::try_from(key >> 3).ok().filter(|&number| number > 0).ok_or(Stop::Damaged)?;
        let mut field = Field { number, is_bytes: false, value: 0, bytes: &[] };
        match key & 7 {
            0 => field.value = varint(&mut rest)?,
            width @ (1 | 5) => {
                let bytes =
                    rest.split_off(..if width == 1 { 8 } else { 4 }).ok_or(Stop::Cut(None))?;
                field.value = bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
            }
            2 => {
                let length = usize::try_from(varint(&mut rest)?).unwrap_or(usize::MAX);
                field.is_bytes = true;
                field.bytes = rest
                    .split_off(..length)
                    .ok_or(Stop::Cut(Some(Field { bytes: rest, ..field })))?;
            }
            _ => return Err(Stop::Damaged),
        }
        self.rest = rest;
        Ok(field)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        self.field().map_err(|stop| self.stop = Some(stop)).ok()
    }
}

#[inline(always)]
fn varint<'a>(rest: &mut &[u8]) -> Result<u64, Stop<'a>> {
    if let [byte @ 0..0x80, after @ ..] = *rest {
        *rest = after;
        return Ok(u64::from(*byte));
    }
    let mut value = 0;
    for (at, &byte) in rest.iter().enumerate().take(10) {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            *rest = &rest[at + 1..];
            return Ok(value);
        }
    }
    Err(if rest.len() < 10 { Stop::Cut(None) } else { Stop::Damaged })
}

/// Where `part`, a piece of `whole`, starts in it.
#[inline]
pub fn offset(whole: &[u8], part: &[u8]) -> u64 {
    part.as_ptr().addr().saturating_sub(whole.as_ptr().addr()) as u64
}
