//! Level Zero's loader has no variable for tools, so the probe is loaded under the name of its
//! validation layer.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use object::read::elf::{Dyn, ElfFile64, ProgramHeader};

const LAYER: &str = "libze_validation_layer.so.1";
pub const LOADER: &str = "libze_loader.so.1";
const SWITCH: &str = "ZE_ENABLE_VALIDATION_LAYER";
/// Tells the probe that the user has not asked for the real layer.
const ALONE: &str = "TRACEWELL_ZE_ALONE";
/// Tells the probe which directory `ZEL_LIBRARY_PATH` mirrors.
const DIRECTORY: &str = "TRACEWELL_ZE_FOLDER";
const SYSTEM_DIRECTORIES: [&str; 5] =
    ["/usr/local/lib64", "/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// Returns the variables that make the loader find the probe. The directory prepended to
/// `LD_LIBRARY_PATH` holds only the layer, so no other library lookup changes.
pub(super) fn variables(
    probe: &Path,
    get: &dyn Fn(&str) -> Option<OsString>,
) -> io::Result<Vec<(&'static str, OsString)>> {
    let directory = links(probe, "level-zero", &[])?;
    if directory.as_os_str().as_bytes().iter().any(|byte| b":;$".contains(byte)) {
        return Err(io::Error::other(format!(
            "{} cannot be in LD_LIBRARY_PATH",
            directory.display()
        )));
    }
    let mut search = directory.into_os_string();
    if let Some(rest) = get("LD_LIBRARY_PATH") {
        search.extend([":".into(), rest]);
    }
    let mut all = vec![("LD_LIBRARY_PATH", search), (SWITCH, "1".into())];
    if get(SWITCH).is_none_or(|switch| switch != "1") {
        all.push((ALONE, "1".into()));
    }
    if let Some(own) = loader_directory(get) {
        all.extend([("ZEL_LIBRARY_PATH", mirror(probe, &own)?.into()), (DIRECTORY, own.into())]);
    }
    Ok(all)
}

/// The directory, if any, in which the loader would find the real layer before it searches
/// `LD_LIBRARY_PATH`.
fn loader_directory(get: &dyn Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    if let Some(given) = get("ZEL_LIBRARY_PATH") {
        let is_ours = Path::new(&given)
            .join(LAYER)
            .canonicalize()
            .is_ok_and(|layer| crate::probe::is_probe(layer.as_ref()));
        return Path::new(&get(DIRECTORY).filter(|_| is_ours).unwrap_or(given)).canonicalize().ok();
    }
    // A program may still use the system's loader, which would reject an older tracing layer.
    let is_newest = |own: &PathBuf| {
        SYSTEM_DIRECTORIES.iter().all(|system| version(system.as_ref()) <= version(own))
    };
    let conda = get("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("lib")).filter(is_newest);
    let searched = get("LD_LIBRARY_PATH").unwrap_or_default();
    let mut directories = std::env::split_paths(&searched).chain(conda);
    let directory = directories.find(|directory| directory.join(LOADER).is_file())?;
    has_rpath(&directory.join(LOADER))?.then(|| directory.canonicalize().ok())?
}

/// The version of the loader in `directory`, from its file name.
fn version(directory: &Path) -> Option<Vec<u32>> {
    let file = directory.join(LOADER).canonicalize().ok()?;
    Some(file.file_name()?.to_str()?.split('.').filter_map(|part| part.parse().ok()).collect())
}

/// Unlike `DT_RUNPATH`, `DT_RPATH` is searched before `LD_LIBRARY_PATH`.
fn has_rpath(library: &Path) -> Option<bool> {
    let data = object::ReadCache::new(fs::File::open(library).ok()?);
    let file = ElfFile64::<object::Endianness, _>::parse(&data).ok()?;
    let (endian, mut segments) = (file.endian(), file.elf_program_headers().iter());
    let entries = segments.find_map(|segment| segment.dynamic(endian, &data).ok()?)?;
    let has = |tag| entries.iter().any(|entry| entry.tag(endian) == tag);
    Some(has(object::elf::DT_RPATH) && !has(object::elf::DT_RUNPATH))
}

/// Mirrors `own` with the probe as the layer, because the tracing layer, the loader and its
/// dependencies are also looked up in `ZEL_LIBRARY_PATH`.
fn mirror(probe: &Path, own: &Path) -> io::Result<PathBuf> {
    let is_library = |name: &OsStr| name != LAYER && name.to_string_lossy().contains(".so");
    let entries = fs::read_dir(own)?.flatten().filter(|entry| is_library(&entry.file_name()));
    let (path, changed) = (crc32fast::hash(own.as_os_str().as_bytes()), own.metadata()?.mtime());
    let libraries: Vec<_> = entries.map(|entry| entry.path()).collect();
    links(probe, &format!("level-zero-{path:08x}-{changed:x}"), &libraries)
}

/// Creates a directory next to the probe, with symlinks to the probe (as the layer) and to each of
/// `libraries`. It is called `lib`, because a library may look for others in `$ORIGIN/../lib`.
fn links(probe: &Path, name: &str, libraries: &[PathBuf]) -> io::Result<PathBuf> {
    let directory = probe.with_file_name(name).join("lib");
    if directory.join(LAYER).exists() {
        return Ok(directory);
    }
    fs::create_dir_all(&directory)?;
    let named =
        libraries.iter().filter_map(|library| Some((library.as_path(), library.file_name()?)));
    for (target, name) in named.chain([(probe, LAYER.as_ref())]) {
        match symlink(target, directory.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(directory)
}
