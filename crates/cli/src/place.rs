//! Where an output goes. It appears whole or not at all, and never in place of an input.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use same_file::Handle;
use tracewell_formats::Temporary;

pub struct Place {
    /// What the user calls it.
    name: PathBuf,
    /// Written beside this path, and given that once it is whole. A pipe or a device, which must not be replaced, has none.
    file: Option<PathBuf>,
}

impl Place {
    pub fn new(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        let name = path.display();
        let file = |file: PathBuf| match Pending::beside(&file) {
            Ok(_) => Ok(Self::known_as(path, file)),
            Err(error) => Err(unwritable(path, error)),
        };
        let Ok(existing) = fs::metadata(path) else { return file(path.to_owned()) };
        if existing.is_dir() {
            bail!("cannot write {name}: it is a folder");
        }
        if !existing.is_file() {
            return Ok(Self { name: path.to_owned(), file: None });
        }
        let output = Handle::from_path(path).map_err(|error| unwritable(path, error))?;
        let stdin = inputs.iter().any(|input| input == Path::new("-")).then(Handle::stdin);
        let mut read =
            tracewell_formats::files(inputs)?.into_iter().map(Handle::from_path).chain(stdin);
        ensure!(
            !read.any(|input| input.is_ok_and(|input| input == output)),
            "{name} is among the inputs, and is not replaced; name another output"
        );
        // Through a link, it is the file that is replaced.
        file(fs::canonicalize(path)?)
    }

    /// An unchecked `file`, which errors call `name`.
    pub fn known_as(name: &Path, file: PathBuf) -> Self {
        Self { name: name.to_owned(), file: Some(file) }
    }

    /// The file that is made or replaced, unless this is a pipe or a device.
    #[cfg(target_os = "linux")]
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub fn fill<T>(
        self,
        write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<T>,
    ) -> Result<T> {
        let fill = || {
            let Some(path) = &self.file else {
                return buffered(fs::OpenOptions::new().write(true).open(&self.name)?, write);
            };
            let pending = Pending::beside(path)?;
            if let Ok(existing) = fs::metadata(path) {
                pending.file.set_permissions(existing.permissions())?;
            }
            let result = buffered(&pending.file, write)?;
            pending.file.sync_data()?;
            pending.keep_as(path)?;
            Ok(result)
        };
        fill().map_err(|error| unwritable(&self.name, error))
    }
}

/// Has `write` fill `out` in large pieces, and flushes it.
pub fn buffered<T>(
    out: impl Write + Send,
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<T>,
) -> io::Result<T> {
    let mut out = BufWriter::with_capacity(256 << 10, out);
    let result = write(&mut out)?;
    out.flush().map(|()| result)
}

/// Makes a folder for outputs, and those above it.
#[cfg(target_os = "linux")]
pub fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| anyhow!("cannot make {}: {error}", path.display()))
}

fn unwritable(name: &Path, error: io::Error) -> anyhow::Error {
    anyhow!("cannot write {}: {error}", name.display())
}

/// A file that is gone unless it is kept. Without a name, that holds even if the process is killed.
struct Pending {
    file: File,
    name: Option<Temporary>,
}

impl Pending {
    fn beside(path: &Path) -> io::Result<Self> {
        unnamed::create(folder_of(path)).map(|file| Self { file, name: None }).or_else(|_| {
            let (file, name) = Temporary::within(folder_of(path), |name| File::create_new(name))?;
            Ok(Self { file, name: Some(name) })
        })
    }

    fn keep_as(self, path: &Path) -> io::Result<()> {
        // A link cannot replace a file, but a rename can.
        let name = match self.name {
            Some(name) => name,
            None => Temporary::within(folder_of(path), |name| unnamed::link(&self.file, name))?.1,
        };
        fs::rename(&*name, path)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};

    use super::{File, Path, fs, io};

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path) -> io::Result<File> {
        let file =
            open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, 0o666.into())?.into();
        fs::metadata(handle(&file)).map(|_| file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
