//! A file descriptor held inside the profiled program, which may close it or reuse its number.

use std::fs::{File, OpenOptions};
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

/// Above the numbers that a program expects to get, and below the usual limit.
const MIN_DESCRIPTOR: i32 = 700;

/// The magic numbers of NFS, SMB, Lustre, GPFS, BeeGFS, Ceph and FUSE.
const REMOTE: [u32; 8] = [
    0x6969,
    0xff53_4d42,
    0xfe53_4d42,
    0x0bd0_0bd0,
    0x4750_4653,
    0x1983_0326,
    0x00c3_6400,
    0x6573_5546,
];

pub(super) struct Descriptor {
    pub path: PathBuf,
    number: AtomicI32,
    inode: (u64, u64),
}

fn inode(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn move_to_high_descriptor(file: File) -> i32 {
    // SAFETY: the call only duplicates the descriptor.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, MIN_DESCRIPTOR) } {
        -1 => file.into_raw_fd(),
        number => number,
    }
}

/// Fails if a write up to `end` would exceed the file size limit, which would kill the process with
/// SIGXFSZ.
pub(super) fn check_limit(end: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is a valid output buffer.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if end > limit.rlim_cur { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}

impl Descriptor {
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        let (inode, path) = (inode(&file)?, std::path::absolute(path)?);
        Ok(Self { path, inode, number: move_to_high_descriptor(file).into() })
    }

    /// Returns the journal file unless the program has closed it. This is async-signal-safe.
    pub fn if_still_open(&self) -> Option<ManuallyDrop<File>> {
        // SAFETY: whatever the descriptor now refers to, it is only queried and never closed.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(self.number.load(SeqCst)) });
        inode(&file).is_ok_and(|inode| inode == self.inode).then_some(file)
    }

    /// Returns the journal file, reopening it if necessary.
    pub fn file(&self) -> io::Result<ManuallyDrop<File>> {
        if let Some(file) = self.if_still_open() {
            return Ok(file);
        }
        let (file, stale) = (OpenOptions::new().read(true).write(true).open(&self.path)?, || {
            io::Error::from_raw_os_error(libc::ESTALE)
        });
        if inode(&file)? != self.inode {
            return Err(stale());
        }
        _ = file.try_lock_shared();
        self.number.store(move_to_high_descriptor(file), SeqCst);
        self.if_still_open().ok_or_else(stale)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        check_limit(offset + bytes.len() as u64)?;
        self.file()?.write_all_at(bytes, offset)
    }

    pub fn is_remote(&self) -> bool {
        let mut system = MaybeUninit::<libc::statfs>::zeroed();
        // SAFETY: `system` is a valid output buffer, and valid as zeros.
        let system = unsafe {
            libc::fstatfs(self.number.load(SeqCst), system.as_mut_ptr());
            system.assume_init()
        };
        REMOTE.contains(&(system.f_type as u32))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        drop(self.if_still_open().map(ManuallyDrop::into_inner));
    }
}
