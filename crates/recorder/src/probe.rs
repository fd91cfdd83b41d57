//! Unpacks the probe into a private cache, and says how programs find it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use tracewell_journal::{JOURNAL_VARIABLE, Journal, RUN_VARIABLE};

use crate::{Error, doors};

pub const LIBRARY: &str = "_tracewell.so";
const FILES: [(&str, &[u8]); 2] = [
    (LIBRARY, include_bytes!(env!("PROBE"))),
    ("sitecustomize.py", include_bytes!("sitecustomize.py")),
];

/// A program's way into a journal.
pub struct Door {
    /// The probe.
    pub library: PathBuf,
    /// What the program's environment needs.
    pub variables: Vec<(&'static str, OsString)>,
}

/// `given` is what the program gets beyond our own environment.
pub fn door(journal: &Journal, given: &[(OsString, OsString)]) -> Result<Door, Error> {
    let folder = unpack()?;
    let library = folder.join(LIBRARY);
    let mut variables = vec![
        (JOURNAL_VARIABLE, journal.path().into()),
        (RUN_VARIABLE, journal.run().to_string().into()),
        ("TRACEWELL_PROBE", library.clone().into()),
    ];
    let get = |name: &str| {
        let given = given.iter().rfind(|variable| variable.0 == name);
        given.map(|variable| variable.1.clone()).or_else(|| std::env::var_os(name))
    };
    // Under another recording, this probe takes the place of that one's.
    let before = get("PYTHONPATH").filter(|before| !before.is_empty());
    let entries = before.iter().flat_map(std::env::split_paths);
    let mut path = folder.into_os_string();
    for entry in entries.filter(|entry| !entry.join(LIBRARY).exists()) {
        path.extend([":".into(), entry.into_os_string()]);
    }
    variables.push(("PYTHONPATH", path));
    variables.extend(doors::variables(journal, &library, &get));
    Ok(Door { library, variables })
}

/// A job's home may be missing or read-only.
pub fn unpack() -> Result<PathBuf, Error> {
    let temporary = std::env::temp_dir().join(format!("tracewell-{}", nix::unistd::geteuid()));
    let cached = dirs::cache_dir().and_then(|cache| unpack_in(&cache.join("tracewell")).ok());
    cached.map_or_else(|| unpack_in(&temporary), Ok).map_err(|error| Error::Probe(temporary, error))
}

fn unpack_in(cache: &Path) -> io::Result<PathBuf> {
    let create = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    create(cache)?;
    let metadata = fs::symlink_metadata(cache)?;
    if metadata.uid() != nix::unistd::geteuid().as_raw()
        || metadata.is_dir() && metadata.mode() & 0o022 != 0
    {
        return Err(io::Error::other("others can write there"));
    }
    let sums = FILES.map(|(_, bytes)| format!("{:08x}", crc32fast::hash(bytes)));
    let folder = std::path::absolute(cache)?.join(format!("probe-{}", sums.concat()));
    create(&folder)?;
    for (name, bytes) in FILES {
        if fs::read(folder.join(name)).ok().as_deref() != Some(bytes) {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(bytes)?;
            file.persist(folder.join(name))?;
        }
    }
    Ok(folder)
}
