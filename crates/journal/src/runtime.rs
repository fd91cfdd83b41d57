//! The runtimes that the probe can hook.

use std::fmt;
use std::str::FromStr;

/// A device runtime or an annotation API.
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
    /// Every runtime.
    pub const ALL: [Self; 6] =
        [Self::Cuda, Self::Nvtx, Self::LevelZero, Self::OpenCl, Self::Sycl, Self::Itt];

    /// The runtime's name in `--trace` and in the header.
    pub const fn flag_name(self) -> &'static str {
        ["cuda", "nvtx", "level_zero", "opencl", "sycl", "itt"][self as usize]
    }

    /// The runtime's name in messages.
    pub const fn display_name(self) -> &'static str {
        ["CUDA", "NVTX", "Level Zero", "OpenCL", "SYCL", "ITT"][self as usize]
    }
}

/// A set of runtimes. Its text form is their flag names separated by commas, or `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runtimes(u8);

impl Runtimes {
    /// The set of all runtimes.
    pub const ALL: Self = Self((1 << Runtime::ALL.len()) - 1);

    /// Whether the set contains `runtime`.
    #[inline]
    pub fn has(self, runtime: Runtime) -> bool {
        self.0 >> runtime as u8 & 1 == 1
    }

    /// Iterates over the runtimes in the set.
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
        let words: Vec<_> = self.iter().map(Runtime::flag_name).collect();
        out.write_str(&if words.is_empty() { "none".into() } else { words.join(",") })
    }
}

/// A name in a list of runtimes is not that of any [`Runtime`].
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not among {all}; or write all or none", all = Runtimes::ALL)]
pub struct UnknownRuntime(String);

impl FromStr for Runtimes {
    type Err = UnknownRuntime;

    fn from_str(text: &str) -> Result<Self, UnknownRuntime> {
        let one = |word: &str| {
            let plain = word.trim().to_lowercase().replace('-', "_");
            let known = Self::ALL.iter().find(|runtime| runtime.flag_name() == plain);
            known.ok_or_else(|| UnknownRuntime(word.into()))
        };
        match text {
            "all" => Ok(Self::ALL),
            "none" => Ok(Self::default()),
            _ => text.split(',').map(one).collect(),
        }
    }
}
