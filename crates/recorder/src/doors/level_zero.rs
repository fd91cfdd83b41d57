//! Level Zero's loader has no variable for tools, so the probe goes by the name of its validation layer.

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
/// Tells it which folder `ZEL_LIBRARY_PATH` stands for.
const FOLDER: &str = "TRACEWELL_ZE_FOLDER";
const SYSTEM_FOLDERS: [&str; 5] =
    ["/usr/local/lib64", "/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// The folder that goes first in `LD_LIBRARY_PATH` holds that one name, so no other search is changed.
pub(super) fn variables(
    probe: &Path,
    get: &dyn Fn(&str) -> Option<OsString>,
) -> io::Result<Vec<(&'static str, OsString)>> {
    let folder = links(probe, "level-zero", &[])?;
    if folder.as_os_str().as_bytes().iter().any(|byte| b":;$".contains(byte)) {
        return Err(io::Error::other(format!("{} cannot be in LD_LIBRARY_PATH", folder.display())));
    }
    let mut search = folder.into_os_string();
    if let Some(rest) = get("LD_LIBRARY_PATH") {
        search.extend([":".into(), rest]);
    }
    let mut all = vec![("LD_LIBRARY_PATH", search), (SWITCH, "1".into())];
    if get(SWITCH).is_none_or(|switch| switch != "1") {
        all.push((ALONE, "1".into()));
    }
    if let Some(own) = own_folder(get) {
        all.extend([("ZEL_LIBRARY_PATH", mirror(probe, &own)?.into()), (FOLDER, own.into())]);
    }
    Ok(all)
}

/// The folder in which the loader would find the real layer before it came to `LD_LIBRARY_PATH`, if any.
fn own_folder(get: &dyn Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    if let Some(given) = get("ZEL_LIBRARY_PATH") {
        let is_ours = Path::new(&given)
            .join(LAYER)
            .canonicalize()
            .is_ok_and(|it| super::is_probe(it.as_ref()));
        return Path::new(&get(FOLDER).filter(|_| is_ours).unwrap_or(given)).canonicalize().ok();
    }
    // A program may use the system's loader even so, and that would refuse an older tracing layer.
    let is_newest =
        |own: &PathBuf| SYSTEM_FOLDERS.iter().all(|it| version(it.as_ref()) <= version(own));
    let conda = get("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("lib")).filter(is_newest);
    let searched = get("LD_LIBRARY_PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&searched).chain(conda);
    let folder = folders.find(|folder| folder.join(LOADER).is_file())?;
    has_rpath(&folder.join(LOADER))?.then(|| folder.canonicalize().ok())?
}

/// That of the loader in `folder`, from the name of its file.
fn version(folder: &Path) -> Option<Vec<u32>> {
    let file = folder.join(LOADER).canonicalize().ok()?;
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

/// `ZEL_LIBRARY_PATH` is also where the tracing layer, the loader itself and what that needs are sought.
fn mirror(probe: &Path, own: &Path) -> io::Result<PathBuf> {
    let is_library = |name: &OsStr| name != LAYER && name.to_string_lossy().contains(".so");
    let entries = fs::read_dir(own)?.flatten().filter(|entry| is_library(&entry.file_name()));
    let (path, changed) = (crc32fast::hash(own.as_os_str().as_bytes()), own.metadata()?.mtime());
    let libraries: Vec<_> = entries.map(|entry| entry.path()).collect();
    links(probe, &format!("level-zero-{path:08x}-{changed:x}"), &libraries)
}

/// A folder beside the probe, with a link to that as the layer and one to each of `libraries`.
/// It is called `lib`, since a library may seek others in `$ORIGIN/../lib`.
fn links(probe: &Path, name: &str, libraries: &[PathBuf]) -> io::Result<PathBuf> {
    let folder = probe.with_file_name(name).join("lib");
    if folder.join(LAYER).exists() {
        return Ok(folder);
    }
    fs::create_dir_all(&folder)?;
    let named = libraries.iter().filter_map(|it| Some((it.as_path(), it.file_name()?)));
    for (target, name) in named.chain([(probe, LAYER.as_ref())]) {
        match symlink(target, folder.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(folder)
}
