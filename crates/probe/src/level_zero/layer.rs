//! Installs the probe as the validation layer, and chains to the real layer if the user wants that
//! too.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use tracewell_journal::Runtime;

use super::driver::{Entry, NEXT};
use super::status::{SUCCESS, Status};
use super::tables::Function;
use crate::injection;
use crate::panic::guard;

const LAYER: &str = "libze_validation_layer.so.1";
/// The recorder sets this if it enabled the validation layer and the user did not.
const ALONE: &str = "TRACEWELL_ZE_ALONE";
/// The directory that the recorder's `ZEL_LIBRARY_PATH` mirrors.
const DIRECTORY: &str = "TRACEWELL_ZE_FOLDER";
/// The prefixes of the variables that enable the real layer's checks. A program may set them
/// itself.
const CHECKS: [&str; 4] = [
    "ZE_ENABLE_PARAMETER_VALIDATION",
    "ZE_ENABLE_HANDLE_LIFETIME",
    "ZE_ENABLE_THREADING_VALIDATION",
    "ZEL_ENABLE_",
];

pub struct Hook {
    pub since: u32,
    pub function: Function,
    pub entry: Entry,
}

/// Hooks the functions of one table. The real layer goes above the probe, so that it sees only the
/// program's calls.
///
/// # Safety
/// `table` must be null, or the table of `getter` in `version`. `getter` must be NUL-terminated.
pub unsafe fn fill(getter: &str, version: u32, table: *mut usize, hooks: &[Hook]) -> Status {
    guard(|| {
        let is_known = version >> 16 == 1 && !table.is_null();
        let is_ours = hooks.first().is_some_and(|first| !is_driver_probe(table, first));
        if is_known && is_ours && injection::activate(Runtime::LevelZero).is_some() {
            for (at, hook) in
                hooks.iter().enumerate().filter(|(_, hook)| hook.since <= version & 0xffff)
            {
                // SAFETY: in this version, the table is long enough.
                replace(unsafe { &mut *table.add(at) }, hook);
            }
        }
    });
    // SAFETY: every getter has this type.
    unsafe {
        let real = real(getter).cast::<()>();
        let real = std::mem::transmute::<
            *mut (),
            Option<unsafe extern "C" fn(u32, *mut usize) -> Status>,
        >(real);
        real.map_or(SUCCESS, |real| real(version, table))
    }
}

/// Whether an old loader is only trying out a driver. It passes that driver's `zeInit` through
/// here, and may then unload it.
fn is_driver_probe(table: *mut usize, first: &Hook) -> bool {
    static GLOBAL: OnceLock<usize> = OnceLock::new();
    first.function == Function::zeInit && *GLOBAL.get_or_init(|| table.addr()) != table.addr()
}

fn replace(slot: &mut usize, hook: &Hook) {
    if ![0, hook.entry as usize].contains(slot) {
        NEXT[hook.function as usize].store(std::mem::replace(slot, hook.entry as usize), Relaxed);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn zelLoaderSetLogger(logger: *mut c_void) {
    // SAFETY: the real layer's function has the same type.
    unsafe {
        let real = real("zelLoaderSetLogger\0");
        if let Some(real) =
            std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn(*mut c_void)>>(real)
        {
            real(logger);
        }
    }
}

/// Looks up the NUL-terminated `name` in the real layer. Returns null if it is missing.
fn real(name: &str) -> *mut c_void {
    static LIBRARY: OnceLock<Option<usize>> = OnceLock::new();
    let library = LIBRARY.get_or_init(|| guard(|| is_wanted().then(open_real)?)?);
    // SAFETY: the library stays open.
    let find = |library| unsafe { libc::dlsym(library as *mut c_void, name.as_ptr().cast()) };
    library.map_or(std::ptr::null_mut(), find)
}

fn is_wanted() -> bool {
    let is_check =
        |name: &OsStr| CHECKS.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()));
    std::env::var_os(ALONE).is_none_or(|alone| alone != "1")
        || std::env::vars_os().any(|(name, value)| is_check(&name) && value != "0")
}

fn open_real() -> Option<usize> {
    let given = std::env::var_os(DIRECTORY).map(PathBuf::from);
    let searched = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let directories =
        given.into_iter().chain(std::env::split_paths(&searched)).chain(loader_directory());
    let mut layers = directories.filter_map(|directory| directory.join(LAYER).canonicalize().ok());
    let path = layers.find(|path| !path.ends_with("_tracewell.so"))?;
    let path = CString::new(path.into_os_string().into_vec()).ok()?;
    // SAFETY: the loader would have opened this library.
    Some(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) } as usize)
        .filter(|&handle| handle != 0)
}

fn loader_directory() -> Option<PathBuf> {
    // SAFETY: `RTLD_NOLOAD` loads nothing, and the reference taken is released again.
    let path = unsafe {
        let loader =
            libc::dlopen(c"libze_loader.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let loader = std::ptr::NonNull::new(loader)?.as_ptr();
        let path = library_of(libc::dlsym(loader, c"zeInit".as_ptr()).addr());
        libc::dlclose(loader);
        path?
    };
    Some(Path::new(OsStr::from_bytes(path.as_bytes())).canonicalize().ok()?.parent()?.into())
}

fn library_of(code: usize) -> Option<CString> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: any address may be asked about, and the name is copied at once.
    unsafe {
        libc::dladdr(code as *const c_void, info.as_mut_ptr());
        let name = info.assume_init().dli_fname;
        (!name.is_null()).then(|| CStr::from_ptr(name).into())
    }
}

/// Keeps the driver loaded for the probe's thread, even if the program unloads Level Zero.
pub fn pin() {
    if let Some(path) = library_of(NEXT[Function::zeEventQueryStatus as usize].load(Relaxed)) {
        // SAFETY: this loads nothing.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    }
}
