//! Names and queues. They may outlive a recording, and are defined in each journal at their first
//! use.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use foldhash::HashMap;
use tracewell_journal::{Category, Record};

use crate::session::Session;

/// The cache is cleared at this size, so that memory stays bounded. Some names are then defined
/// twice.
const MAX_KNOWN: usize = 1 << 13;

thread_local! {
    /// The names that this thread has interned, by hash.
    static KNOWN: RefCell<HashMap<u64, Arc<Name>>> = RefCell::default();
}

/// A session number (high half) and an id in that session's journal (low half).
struct Id(AtomicU64);

impl Id {
    #[inline(always)]
    fn get<'a>(&self, session: &Session, record: impl FnOnce(u64) -> Record<'a>) -> u32 {
        match self.0.load(Acquire) {
            known if known >> 32 == u64::from(session.number) => known as u32,
            _ => self.define(session, record),
        }
    }

    #[cold]
    fn define<'a>(&self, session: &Session, record: impl FnOnce(u64) -> Record<'a>) -> u32 {
        let id = crate::preserving_errno(|| session.journal.define(record));
        self.0.store(u64::from(session.number) << 32 | u64::from(id), Release);
        id
    }
}

/// The name of a call, a kernel, a range or an error.
pub struct Name {
    category: Category,
    /// The category of a call, or the domain of a range.
    scope: Cow<'static, str>,
    text: Cow<'static, str>,
    id: Id,
}

impl Name {
    pub const fn fixed(category: Category, scope: &'static str, text: &'static str) -> Self {
        let (scope, text) = (Cow::Borrowed(scope), Cow::Borrowed(text));
        Self { category, scope, text, id: Id(AtomicU64::new(0)) }
    }

    pub fn new(category: Category, scope: &str, text: &[u8]) -> Self {
        let (scope, text) =
            (scope.to_owned().into(), String::from_utf8_lossy(text).into_owned().into());
        Self { category, scope, text, id: Id(AtomicU64::new(0)) }
    }

    /// Returns this thread's shared copy of the name, so that it is defined only once. This takes
    /// no lock.
    pub fn intern(category: Category, scope: &str, text: &[u8]) -> Arc<Self> {
        Self::with(category, scope.as_bytes(), text, Arc::clone)
    }

    /// Like [`intern`](Self::intern), but lends the name to `take` instead of cloning it.
    #[inline(always)]
    pub fn with<T>(
        category: Category,
        scope: &[u8],
        text: &[u8],
        take: impl Fn(&Arc<Self>) -> T,
    ) -> T {
        let new = || Arc::new(Self::new(category, &String::from_utf8_lossy(scope), text));
        let is = |known: &str, text: &[u8]| {
            known.as_bytes() == text || known == String::from_utf8_lossy(text)
        };
        let find = |known: &RefCell<HashMap<u64, Arc<Self>>>| {
            let mut known = known.try_borrow_mut().ok()?;
            if known.len() == MAX_KNOWN {
                known.clear();
            }
            let hash = known.hasher().hash_one((category as u8, scope, text));
            let name = known.entry(hash).or_insert_with(new);
            let has_scope = name.scope.is_empty() && scope.is_empty() || is(&name.scope, scope);
            (name.category == category && has_scope && is(&name.text, text)).then(|| take(name))
        };
        KNOWN.try_with(find).ok().flatten().unwrap_or_else(|| take(&new()))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    #[inline(always)]
    pub fn id(&self, session: &Session) -> u32 {
        let Self { category, scope, text, .. } = self;
        self.id.get(session, |id| {
            crate::panic::panic_if_requested(text);
            Record::Name { id, category: *category, name: text, file: scope, line: 0 }
        })
    }
}

/// Returns the bytes of a C string, or no bytes if it is null.
///
/// # Safety
/// `text` must be null, or be NUL-terminated and outlive the result.
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller upholds this function's safety contract.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// A device queue, which is shown as one track.
pub struct Queue {
    device: u32,
    stream: Option<u32>,
    title: String,
    id: Id,
}

impl Queue {
    pub fn new(device: u32, stream: Option<u32>, title: String) -> Self {
        Self { device, stream, title, id: Id(AtomicU64::new(0)) }
    }

    pub fn id(&self, session: &Session) -> u32 {
        self.id.get(session, |id| Record::Queue {
            id,
            process: session.process(),
            device: self.device.into(),
            stream: self.stream.map_or(0, |stream| u64::from(stream) + 1),
            name: &self.title,
        })
    }
}
