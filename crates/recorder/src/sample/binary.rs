//! The unwind information and symbols of an executable or a library.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use framehop::ExplicitModuleSectionInfo;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use super::trace::Frame;

/// A device and an inode.
type FileId = ((i32, i32), u64);

/// The files that any process has mapped.
#[derive(Default)]
pub struct Binaries(HashMap<FileId, Option<Rc<Binary>>>);

impl Binaries {
    /// `path` is where we find the file, and `name` what the process calls it.
    pub fn get(&mut self, key: ((i32, i32), u64), path: &Path, name: &Path) -> Option<Rc<Binary>> {
        self.0.entry(key).or_insert_with(|| Binary::open(path, name).map(Rc::new)).clone()
    }
}

/// A part of a mapped file.
#[derive(Clone)]
pub struct Bytes(Arc<Mmap>, Range<usize>);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.get(self.1.clone()).unwrap_or_default()
    }
}

pub struct Binary {
    pub name: String,
    path: PathBuf,
    map: Arc<Mmap>,
    /// For each segment, its range in the file and its virtual address.
    segments: Vec<(Range<u64>, u64)>,
    pub sections: ExplicitModuleSectionInfo<Bytes>,
    has_lines: bool,
    /// The address range and name of each function, sorted by address.
    symbols: OnceCell<Vec<(Range<u64>, Range<usize>)>>,
    lines: OnceCell<Option<addr2line::Loader>>,
    frames: RefCell<HashMap<u64, Vec<Frame>>>,
}

pub fn frame(name: String, module: &str, location: Option<(&str, u32)>) -> Frame {
    let (file, line) = location.unwrap_or((module, 0));
    Frame {
        name: name.into(),
        filename: file.into(),
        module: Some(module.into()),
        line: line as i32,
        ..Frame::default()
    }
}

impl Binary {
    fn open(path: &Path, name: &Path) -> Option<Self> {
        // SAFETY: a file that a process runs is replaced, not rewritten.
        let map = Arc::new(unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?);
        let file = object::File::parse(&map[..]).ok()?;
        let addresses = |name| {
            file.section_by_name(name)
                .map(|section| section.address()..section.address().saturating_add(section.size()))
        };
        let bytes = |name| {
            let (start, size) = file.section_by_name(name)?.file_range()?;
            Some(Bytes(map.clone(), start as usize..start.saturating_add(size) as usize))
        };
        let segments = file.segments().map(|segment| {
            let (start, size) = segment.file_range();
            (start..start.saturating_add(size), segment.address())
        });
        Some(Self {
            name: name.to_string_lossy().into(),
            path: path.into(),
            segments: segments.collect(),
            sections: ExplicitModuleSectionInfo {
                base_svma: 0,
                text_svma: addresses(".text"),
                text: None,
                stubs_svma: None,
                stub_helper_svma: None,
                got_svma: addresses(".got"),
                unwind_info: None,
                eh_frame_svma: addresses(".eh_frame"),
                eh_frame: bytes(".eh_frame"),
                eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
                eh_frame_hdr: bytes(".eh_frame_hdr"),
                debug_frame: None,
                text_segment_svma: None,
                text_segment: None,
            },
            has_lines: file.has_debug_symbols(),
            symbols: OnceCell::new(),
            lines: OnceCell::new(),
            frames: RefCell::default(),
            map: map.clone(),
        })
    }

    /// The load bias for a process that has mapped `mapped_range` of the file at `start`.
    pub fn bias(&self, mapped_range: Range<u64>, start: u64) -> Option<u64> {
        // Adjacent segments may share a page, so pick the one with the largest overlap.
        let shared = |own: &Range<u64>| {
            own.end.min(mapped_range.end).saturating_sub(own.start.max(mapped_range.start))
        };
        let (own, address) = self.segments.iter().max_by_key(|(own, _)| shared(own))?;
        Some(start.wrapping_sub(mapped_range.start).wrapping_add(own.start).wrapping_sub(*address))
    }

    pub fn symbol(&self, address: u64) -> Option<&str> {
        let symbols = self.symbols.get_or_init(|| {
            let Ok(file) = object::File::parse(&self.map[..]) else { return Vec::new() };
            let functions = file
                .symbols()
                .chain(file.dynamic_symbols())
                .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
            let entry = |symbol: object::Symbol| {
                let name = symbol.name_bytes().ok()?;
                let start = name.as_ptr().addr().checked_sub(self.map.as_ptr().addr())?;
                Some((
                    symbol.address()..symbol.address().saturating_add(symbol.size()),
                    start..start + name.len(),
                ))
            };
            let mut symbols: Vec<_> = functions.filter_map(entry).collect();
            // Of several names for one function, the shortest is the public one.
            symbols.sort_unstable_by_key(|(addresses, name)| {
                (addresses.start, name.len(), name.start)
            });
            symbols.dedup_by_key(|(addresses, _)| addresses.start);
            symbols
        });
        let (addresses, name) =
            symbols[..symbols.partition_point(|(range, _)| range.start <= address)].last()?;
        str::from_utf8(self.map.get(name.clone())?).ok().filter(|_| addresses.contains(&address))
    }

    /// Returns the frames at an address: inlined functions first, and then the function that
    /// contains them.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let named = || {
            let name = match self.symbol(address) {
                Some(symbol) => addr2line::demangle_auto(symbol.into(), None).into(),
                None => {
                    format!("{}+{address:#x}", self.name.rsplit('/').next().unwrap_or_default())
                }
            };
            vec![frame(name, &self.name, None)]
        };
        self.frames
            .borrow_mut()
            .entry(address)
            .or_insert_with(|| self.with_lines(address).unwrap_or_else(named))
            .clone()
    }

    fn with_lines(&self, address: u64) -> Option<Vec<Frame>> {
        let loader = self.lines.get_or_init(|| {
            addr2line::Loader::new(Some(&self.path).filter(|_| self.has_lines)?).ok()
        });
        let (mut found, mut frames) = (loader.as_ref()?.find_frames(address).ok()?, Vec::new());
        while let Some(addr2line::Frame { function, location, .. }) = found.next().ok()? {
            let location = location.and_then(|location| location.file.zip(location.line));
            frames.push(frame(function?.demangle().ok()?.into(), &self.name, location));
        }
        (!frames.is_empty()).then_some(frames)
    }
}
