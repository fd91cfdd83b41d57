//! Files, folders and programs that must not outlast this process.
//!
//! A signal runs no destructor, and a return from `main` none of another thread. So all files and
//! folders are on one list, which [`Temporary::remove_all`] clears.

use std::fs::{self, DirBuilder};
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Another thread may add to a folder while it is removed.
const ATTEMPTS: usize = 10;

/// The oldest first.
static ALL: Mutex<Vec<(PathBuf, Removal)>> = Mutex::new(Vec::new());

type Removal = fn(&Path) -> io::Result<()>;

fn all() -> MutexGuard<'static, Vec<(PathBuf, Removal)>> {
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A path that is removed when this is dropped.
pub struct Temporary(PathBuf);

impl Temporary {
    /// A folder in `TMPDIR` that no other user can enter.
    pub fn folder() -> io::Result<Self> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let made = Self::within(&std::env::temp_dir(), |path| builder.create(path));
        Ok(made.map_err(Self::unwritable)?.1)
    }

    /// Says of a failed write that it was `TMPDIR` that failed.
    pub fn unwritable(error: io::Error) -> io::Error {
        let folder = std::env::temp_dir();
        let advice = "set TMPDIR to a folder that has room";
        io::Error::new(
            error.kind(),
            format!("cannot write into {}: {error}; {advice}", folder.display()),
        )
    }

    /// Has `make` put a file or a folder at a free, hidden name in `folder`.
    pub fn within<T>(
        folder: &Path,
        make: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(T, Self)> {
        Self::named(folder, ".tracewell-", "", make)
    }

    /// As [`Self::within`], at a name with this start and this end.
    pub fn named<T>(
        folder: &Path,
        prefix: &str,
        suffix: &str,
        make: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(T, Self)> {
        let mut all = all();
        let mut builder = tempfile::Builder::new();
        let made =
            builder.prefix(prefix).suffix(suffix).disable_cleanup(true).make_in(folder, make)?;
        let path = made.path().to_owned();
        all.push((path.clone(), |path| {
            fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))
        }));
        Ok((made.into_parts().0, Self(path)))
    }

    /// A new folder, which stays if anything is left in it.
    pub fn unless_filled(path: &Path) -> io::Result<Self> {
        let mut all = all();
        fs::create_dir(path)?;
        all.push((path.to_owned(), |path| fs::remove_dir(path)));
        Ok(Self(path.to_owned()))
    }

    /// Keeps [`Self::remove_all`] waiting until `work` is done. That may make or drop no `Temporary`.
    pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
        let _all = all();
        work()
    }

    /// For the end of the process: a thread that makes or drops one afterwards waits for ever.
    pub fn remove_all() {
        Self::remove_listed(all());
    }

    /// As [`Self::remove_all`], unless another thread has the list. Says whether it was done.
    pub(crate) fn try_remove_all() -> bool {
        ALL.try_lock().map(Self::remove_listed).is_ok()
    }

    fn remove_listed(all: MutexGuard<Vec<(PathBuf, Removal)>>) {
        for (path, remove) in all.iter().rev() {
            _ = (0..ATTEMPTS).any(|_| remove(path).is_ok());
        }
        std::mem::forget(all);
    }

    /// On Linux, has the program ended along with the thread that starts it.
    pub fn program(command: &mut Command) -> &mut Command {
        #[cfg(target_os = "linux")]
        // SAFETY: the child makes one system call, which takes no pointer.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(command, || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
                Ok(())
            });
        }
        command
    }
}

impl Deref for Temporary {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut all = all();
        if let Some(at) = all.iter().position(|(path, _)| *path == self.0) {
            let (path, remove) = all.remove(at);
            _ = remove(&path);
        }
    }
}
