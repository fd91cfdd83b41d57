//! The runtimes that the probe can get into.

use std::fmt;
use std::str::FromStr;

/// One of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Runtime {
    Cuda,
    Nvtx,
    LevelZero,
    OpenCl,
    Sycl,
    Itt,
}

impl Runtime {
    /// Each of them.
    pub const ALL: [Self; 6] =
        [Self::Cuda, Self::Nvtx, Self::LevelZero, Self::OpenCl, Self::Sycl, Self::Itt];

    /// What `--trace` and the header call it.
    pub const fn word(self) -> &'static str {
        ["cuda", "nvtx", "level_zero", "opencl", "sycl", "itt"][self as usize]
    }

    /// What people call it.
    pub const fn title(self) -> &'static str {
        ["CUDA", "NVTX", "Level Zero", "OpenCL", "SYCL", "ITT"][self as usize]
    }
}

/// Some of them. As text, their words with commas between, or `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runtimes(u8);

impl Runtimes {
    /// All of them.
    pub const ALL: Self = Self((1 << Runtime::ALL.len()) - 1);

    /// Whether `runtime` is among them.
    #[inline]
    pub fn has(self, runtime: Runtime) -> bool {
        self.0 >> runtime as u8 & 1 == 1
    }

    /// Each of them.
    pub fn iter(self) -> impl Iterator<Item = Runtime> {
        Runtime::ALL.into_iter().filter(move |&runtime| self.has(runtime))
    }
}

impl FromIterator<Runtime> for Runtimes {
    fn from_iter<T: IntoIterator<Item = Runtime>>(all: T) -> Self {
        Self(all.into_iter().fold(0, |bits, runtime| bits | 1 << runtime as u8))
    }
}

impl fmt::Display for Runtimes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let words: Vec<_> = self.iter().map(Runtime::word).collect();
        out.write_str(&if words.is_empty() { "none".into() } else { words.join(",") })
    }
}

impl FromStr for Runtimes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let one = |word: &str| {
            let plain = word.trim().to_lowercase().replace('-', "_");
            let known = Self::ALL.iter().find(|runtime| runtime.word() == plain);
            known
                .ok_or_else(|| format!("`{word}` is not among {}; or write all or none", Self::ALL))
        };
        match text {
            "all" => Ok(Self::ALL),
            "none" => Ok(Self::default()),
            _ => text.split(',').map(one).collect(),
        }
    }
}
