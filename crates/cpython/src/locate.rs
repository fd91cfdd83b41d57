//! Finds CPython in a process by the symbols of the files that it has mapped.

use std::fs::File;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use procfs::process::{MMapPath, MemoryMap, Process};

use crate::code::CodeCache;
use crate::layout::Layout;
use crate::memory::Memory;
use crate::{Error, Interpreter};

/// A function that each minor version was the first to export. From 3.13 the runtime names its
/// version.
const FIRST_EXPORTS: [(u8, &str); 6] = [
    (13, "PyList_GetItemRef"),
    (12, "PyErr_GetRaisedException"),
    (11, "PyFrame_GetLocals"),
    (10, "Py_NewRef"),
    (9, "PyFrame_GetCode"),
    (8, "PyConfig_Clear"),
];

/// Searches one process for its interpreter. It can be polled until the interpreter has started.
pub struct Locator {
    pid: u32,
    /// The device and inode of each file that is known not to be CPython.
    others: HashSet<((i32, i32), u64)>,
    found: Option<Result<Runtime, Error>>,
}

#[derive(Clone)]
struct Runtime {
    /// The file, as the process names it.
    path: PathBuf,
    address: u64,
    minor: u8,
}

impl Locator {
    /// Creates a locator for a process. A new one is needed after an exec.
    pub fn new(pid: u32) -> Self {
        Self { pid, others: HashSet::default(), found: None }
    }

    /// The program or library that contains the interpreter, once [`find`](Self::find) has located
    /// it.
    pub fn file(&self) -> Option<&Path> {
        Some(&self.found.as_ref()?.as_ref().ok()?.path)
    }

    /// Returns the running interpreter. After [`Error::NotPython`] or [`Error::NotRunning`], a
    /// later call may succeed.
    pub fn find(&mut self) -> Result<Interpreter, Error> {
        if self.found.is_none() {
            self.found = self.search();
        }
        let Runtime { address, minor, .. } = self.found.clone().ok_or(Error::NotPython)??;
        let memory = Memory::new(self.pid);
        let (layout, runtime) =
            if minor >= 13 { Layout::listed(memory, address) } else { Layout::fixed(minor) }?;
        let interpreter = Interpreter {
            memory,
            layout,
            runtime,
            address,
            codes: CodeCache::default(),
            named_threads: None,
        };
        if interpreter.threads().is_empty() { Err(Error::NotRunning) } else { Ok(interpreter) }
    }

    /// Checks the main program, and every library with "python" in its name.
    fn search(&mut self) -> Option<Result<Runtime, Error>> {
        let process = Process::new(self.pid as i32).ok()?;
        let (program, maps) = (process.exe().ok()?, process.maps().ok()?);
        maps.iter().filter(|map| map.offset == 0).find_map(|map| {
            let MMapPath::Path(path) = &map.pathname else { return None };
            let is_program = *path == program;
            let is_candidate = is_program || path.file_name()?.to_string_lossy().contains("python");
            // The loader reserves a library's addresses with one mapping, before it maps the code.
            let is_loaded = |other: &MemoryMap| other.inode == map.inode && other.offset > 0;
            if !is_candidate || self.others.contains(&(map.dev, map.inode)) {
                return None;
            }
            let file = self.open(map, path, is_program).filter(|_| maps.iter().any(is_loaded))?;
            let runtime = find_runtime(&file, path, map.address.0);
            if runtime.is_none() {
                self.others.insert((map.dev, map.inode));
            }
            runtime
        })
    }

    /// Opens the mapped file, even if an upgrade has replaced it on disk or it is inside a
    /// container.
    fn open(&self, map: &MemoryMap, path: &Path, is_program: bool) -> Option<File> {
        let process = PathBuf::from(format!("/proc/{}", self.pid));
        if is_program {
            return File::open(process.join("exe")).ok();
        }
        let (start, end) = map.address;
        File::open(process.join("root").join(path.strip_prefix("/").ok()?))
            .or_else(|_| File::open(process.join(format!("map_files/{start:x}-{end:x}"))))
            .ok()
    }
}

/// The runtime in a file whose first byte is mapped at `start`, if the file is a CPython.
fn find_runtime(file: &File, path: &Path, start: u64) -> Option<Result<Runtime, Error>> {
    // SAFETY: a file that a process runs is replaced, not rewritten.
    let bytes = unsafe { Mmap::map(file) }.ok()?;
    let elf = object::File::parse(&bytes[..]).ok()?;
    // A program that embeds CPython need not export it, but then has this section.
    let is_embedded = elf.section_by_name(".PyRuntime").is_some();
    let address_of = |name: &str| {
        let mut symbols = elf.dynamic_symbols().chain(elf.symbols().take_while(|_| is_embedded));
        let symbol = symbols.find(|symbol| symbol.is_definition() && symbol.name() == Ok(name));
        symbol.map(|symbol| symbol.address())
    };
    address_of("Py_IsInitialized")?;
    let runtime = address_of("_PyRuntime")
        .or_else(|| elf.section_by_name(".PyRuntime").map(|section| section.address()));
    let minor = FIRST_EXPORTS.iter().find(|(_, name)| address_of(name).is_some());
    let (Some(runtime), Some(&(minor, _))) = (runtime, minor) else {
        return Some(Err(Error::Unsupported("CPython before 3.8 is not supported".into())));
    };
    if !elf.is_64() || address_of("_Py_ForgetReference").is_some() && minor < 13 {
        let message = "32-bit builds of CPython and those that trace references are not supported";
        return Some(Err(Error::Unsupported(message.into())));
    }
    let base = elf.segments().find(|segment| segment.file_range().0 == 0)?.address();
    let address = start.wrapping_sub(base).wrapping_add(runtime);
    Some(Ok(Runtime { path: path.into(), address, minor }))
}
