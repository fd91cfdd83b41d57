//! What can be recorded on this machine, as far as its files and settings tell. No driver is started.

use std::env::var_os;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::statvfs::{FsFlags, statvfs};
use tracewell_journal::{
    CUPTI_INSTALL, CUPTI_VARIABLE, Runtime, cupti_candidates, is_old_cupti, paths_in,
};

use crate::{doors, probe, sample};

/// One thing that can or cannot be recorded.
pub struct Check {
    /// What.
    pub subject: &'static str,
    /// What was found; or what is missing, and how to get it.
    pub outcome: Result<String, String>,
}

type Outcome = Result<String, String>;

/// The folders in which the user's programs are likely to find their libraries, the likeliest first.
struct Libraries(Vec<PathBuf>);

impl Libraries {
    fn new() -> Self {
        let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX", "CMPLR_ROOT"].into_iter().flat_map(paths_in);
        let cache = Command::new("/sbin/ldconfig").arg("-p").output().map(|it| it.stdout);
        let cache = String::from_utf8_lossy(&cache.unwrap_or_default()).into_owned();
        let cached = cache.lines().filter(|line| line.contains("64"));
        let cached = cached.filter_map(|line| Path::new(line.split_once("=> ")?.1).parent());
        let mut folders: Vec<PathBuf> = paths_in("LD_LIBRARY_PATH");
        folders.extend(
            prefixes.map(|prefix: PathBuf| prefix.join("lib")).chain(cached.map(Path::to_owned)),
        );
        folders.dedup();
        Self(folders)
    }

    fn find(&self, name: &str, cure: &str) -> Result<PathBuf, String> {
        let found = self.0.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        found.ok_or_else(|| format!("{name} is not found; {cure}"))
    }
}

/// Everything that recording depends on.
pub fn examine() -> Vec<Check> {
    let libraries = Libraries::new();
    let runtime = |runtime: Runtime, outcome: Outcome| {
        let variable = doors::SOLE.iter().find(|sole| sole.0 == runtime).map(|sole| sole.1);
        let is_taken =
            |name: &&str| var_os(name).is_some_and(|it| !it.is_empty() && !doors::is_probe(&it));
        let taken = variable
            .filter(is_taken)
            .map(|name| format!("{name} names another profiler; unset it"));
        (runtime.title(), taken.map_or(outcome, Err))
    };
    let built_in = || Ok("programs carry it within them".into());
    let loader =
        libraries.find(doors::LEVEL_ZERO_LOADER, "install Intel's GPU driver, with libze1");
    let dispatcher = libraries
        .find(doors::SYCL_DISPATCHER, "activate the oneAPI or conda environment that has SYCL");
    let kernel = sample::kernel_refusal().map(|cause| format!("without Python, {cause}"));
    let checks = [
        ("Probe", unpacked()),
        ("Python stacks", python()),
        ("Native stacks", kernel.map_or(Ok("the kernel takes samples".into()), Err)),
        runtime(Runtime::Cuda, cuda(&libraries)),
        runtime(Runtime::Nvtx, built_in()),
        runtime(Runtime::LevelZero, loader.map(|path| path.display().to_string())),
        runtime(Runtime::OpenCl, opencl(&libraries)),
        runtime(Runtime::Sycl, dispatcher.map(|path| path.display().to_string())),
        runtime(Runtime::Itt, built_in()),
        ("ROCm", Err("its traces are read but not recorded; make them with torch.profiler".into())),
    ];
    checks.into_iter().map(|(subject, outcome)| Check { subject, outcome }).collect()
}

fn unpacked() -> Outcome {
    let folder = probe::unpack().map_err(|error| error.to_string())?;
    match statvfs(&folder).is_ok_and(|disk| disk.flags().contains(FsFlags::ST_NOEXEC)) {
        true => Err(format!(
            "{} is mounted noexec; set XDG_CACHE_HOME to another folder",
            folder.display()
        )),
        false => Ok(folder.join(probe::LIBRARY).display().to_string()),
    }
}

fn python() -> Outcome {
    let is_root = nix::unistd::geteuid().is_root();
    match sample::setting("yama/ptrace_scope") {
        Some(3) => {
            Err("kernel.yama.ptrace_scope is 3 until a reboot; `record --calls` works".into())
        }
        Some(2) if !is_root => {
            Err("run `sudo sysctl kernel.yama.ptrace_scope=1`, or use `record --calls`".into())
        }
        Some(1) if !is_root => {
            Ok("of commands; --pid needs `sudo sysctl kernel.yama.ptrace_scope=0`".into())
        }
        _ => Ok("of commands, and with --pid".into()),
    }
}

fn cuda(libraries: &Libraries) -> Outcome {
    let (old, usable): (Vec<_>, Vec<_>) =
        cupti_candidates().into_iter().filter(|it| it.is_file()).partition(|it| is_old_cupti(it));
    let cure = format!("run {CUPTI_INSTALL}, or set {CUPTI_VARIABLE}");
    libraries.find("libcuda.so.1", "install NVIDIA's driver")?;
    match (usable.first(), old.first()) {
        (Some(cupti), _) => Ok(cupti.display().to_string()),
        (_, Some(old)) => Err(format!("{} is older than CUDA 12; {cure}", old.display())),
        _ => Err(format!("CUPTI is not found; {cure}")),
    }
}

fn opencl(libraries: &Libraries) -> Outcome {
    let loader =
        libraries.find("libOpenCL.so.1", "install a loader, such as ocl-icd, and a driver")?;
    let code = std::fs::read(&loader).map_err(|error| format!("{}: {error}", loader.display()))?;
    match String::from_utf8_lossy(&code).contains("OPENCL_LAYERS") {
        true => Ok(loader.display().to_string()),
        false => Err(format!(
            "{} takes no layers; put ocl-icd 2.3 or later before it on LD_LIBRARY_PATH",
            loader.display()
        )),
    }
}
