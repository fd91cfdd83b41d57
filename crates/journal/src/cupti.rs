//! Where copies of NVIDIA's CUPTI lie, for the probe that loads one and for `doctor`, which lists them.

use std::collections::HashSet;
use std::env::var_os;
use std::path::{Path, PathBuf};

use crate::search::{mapped, matches, paths_in};

/// Names the one copy of CUPTI to use.
pub const CUPTI_VARIABLE: &str = "TRACEWELL_CUPTI";
/// How to get a copy.
pub const CUPTI_INSTALL: &str =
    "`pip install nvidia-cuda-cupti` (for CUDA 12, nvidia-cuda-cupti-cu12)";

/// The folders of a toolkit, a conda environment or a system that may hold it.
const IN_PREFIX: [&str; 5] = ["extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib", "lib/*-gnu"];
/// Those of `site-packages`.
const IN_PACKAGES: [&str; 2] = ["nvidia/cu*/lib", "triton/backends/nvidia/lib/cupti"];
/// Those around the folder of another CUDA library.
const AROUND: [&str; 4] =
    [".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"];
const SYSTEM: [&str; 5] =
    ["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr/local", "/usr"];

/// The files that may be CUPTI, each once, those that belong most closely to this process first:
/// loaded copies, those beside its CUDA libraries, its Python's, and then those of toolkits.
pub fn cupti_candidates() -> Vec<PathBuf> {
    if let Some(named) = var_os(CUPTI_VARIABLE).filter(|named| !named.is_empty()) {
        return vec![named.into()];
    }
    let below = |roots: &[PathBuf], patterns: &[&str]| -> Vec<PathBuf> {
        let roots = roots.iter().filter(|root| root.is_absolute());
        roots.flat_map(|root| patterns.iter().flat_map(|pattern| matches(root, pattern))).collect()
    };
    let prefix = |program: &Path| Some(program.parent()?.parent()?.to_owned());
    let on_path = |name| paths_in("PATH").iter().map(|bin| bin.join(name)).find(|it| it.is_file());

    let libraries = mapped("libcu");
    let folders: Vec<_> = libraries.iter().filter_map(|it| Some(it.parent()?.into())).collect();
    // A virtual environment's interpreter is a link out of it, so the name that it was called by comes first.
    let programs = [
        std::env::args_os().next().map(PathBuf::from),
        on_path("python3"),
        std::env::current_exe().ok(),
    ];
    let mut pythons: Vec<_> =
        programs.iter().flatten().filter_map(|it| prefix(&std::path::absolute(it).ok()?)).collect();
    pythons.extend(["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(paths_in));
    pythons.extend(paths_in("HOME").iter().map(|home| home.join(".local")));
    pythons.push("/usr/local".into());
    let packages = [paths_in("PYTHONPATH"), below(&pythons, &["lib/python3*/*-packages"])].concat();
    let mut toolkits: Vec<_> = ["CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"]
        .into_iter()
        .flat_map(paths_in)
        .collect();
    toolkits.extend(on_path("nvcc").and_then(|nvcc| prefix(&nvcc.canonicalize().ok()?)));
    toolkits.extend(pythons.into_iter().take(1));
    toolkits.extend(below(&["/".into()], &SYSTEM));

    let folders = [
        below(&folders, &AROUND),
        paths_in("LD_LIBRARY_PATH"),
        below(&packages, &IN_PACKAGES[..1]),
        below(&toolkits, &IN_PREFIX),
        below(&packages, &IN_PACKAGES[1..]),
    ];
    let mut seen = HashSet::new();
    (loaded_cuptis().into_iter().chain(below(&folders.concat(), &["libcupti.so.*"])))
        .filter(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)))
        .collect()
}

/// The copies that this process has loaded.
pub fn loaded_cuptis() -> Vec<PathBuf> {
    mapped("libcupti")
}

/// Whether a copy is from before CUDA 12. Only its name tells: 11.8 gives the same version as 12.0.
pub fn is_old_cupti(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let major = name.split_once(".so.").and_then(|it| it.1.split('.').next()?.parse::<u32>().ok());
    major.is_some_and(|major| major < 12)
}
