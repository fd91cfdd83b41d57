//! What a name says about the code that bears it: the vocabulary of runtimes and frameworks.

use tracewell_model::{Kind, Names};

/// Whose terms a slice is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A range that the user named.
    Annotation,
    /// A call of a Python function.
    Code,
    /// A framework's operator, or a call of a compiled function.
    Operator,
    Other,
}

/// What the time in a slice, and in all below it, is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    None,
    /// A framework's input pipeline.
    Input,
    /// Named as people name their own input code.
    LikelyInput,
    Compile,
    Allocate,
    /// Waits for all work of a stream or a device.
    Drain,
    /// Waits for one event or result.
    Await,
    /// A collective that the host itself carries out.
    Collective,
    /// A copy from the host to a device.
    Upload,
    Download,
}

/// The shape and role of each label.
pub(crate) fn of(names: &Names) -> Vec<(Shape, Role)> {
    let classify = |label: &tracewell_model::Label| {
        let (name, category) = (names.strings.get(label.name), names.strings.get(label.category));
        let role = match label.kind {
            Kind::Api => of_call(name),
            Kind::Copy => of_copy(name),
            Kind::Host | Kind::Annotation => of_code(name),
            _ => Role::None,
        };
        (shape(name, category, label.kind), role)
    };
    names.labels().iter().map(classify).collect()
}

fn shape(name: &str, category: &str, kind: Kind) -> Shape {
    match (kind, category) {
        (Kind::Annotation, _) => Shape::Annotation,
        (Kind::Host, "python_function" | "python" | "c" | "fee" | "FEE") => Shape::Code,
        (Kind::Host, "cpu_op" | "Operator" | "cublas" | "cudnn") => Shape::Operator,
        (Kind::Host, "") if name.starts_with('$') => Shape::Code,
        (Kind::Host, "") if is_jitted_call(name) || name == "EagerExecute" => Shape::Operator,
        _ => Shape::Other,
    }
}

pub(crate) fn is_jitted_call(name: &str) -> bool {
    name.starts_with("PjitFunction(")
}

fn has(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

fn of_call(name: &str) -> Role {
    const ALLOCATE: [&str; 12] = [
        "Malloc",
        "Free",
        "MemAlloc",
        "HostAlloc",
        "HostRegister",
        "HostUnregister",
        "MemCreate",
        "MemRelease",
        "MemUnmap",
        "SVMAlloc",
        "clCreateBuffer",
        "clReleaseMemObject",
    ];
    const COMPILE: [&str; 7] = [
        "ModuleLoad",
        "ModuleCreate",
        "rtcCompile",
        "BuildProgram",
        "ProgramBuild",
        "CompileProgram",
        "GraphInstantiate",
    ];
    match name {
        _ if has(name, &["EventSynchronize", "EventHostSynchronize", "WaitForEvents"]) => {
            Role::Await
        }
        _ if has(name, &["Synchronize", "clFinish", "QueueFinish"]) => Role::Drain,
        _ if has(name, &ALLOCATE) || has(name, &["cuMemMap", "MemSetAccess"]) => Role::Allocate,
        _ if has(name, &COMPILE) => Role::Compile,
        _ if is_host_collective(name) => Role::Collective,
        _ => Role::None,
    }
}

fn of_copy(name: &str) -> Role {
    match name {
        _ if has(name, &["HtoD", "H2D", "M2D", "HostToDevice", "EnqueueWrite"]) => Role::Upload,
        _ if has(name, &["DtoH", "D2H", "D2M", "DeviceToHost", "EnqueueRead"]) => Role::Download,
        _ => Role::None,
    }
}

/// The role of an operator, an annotation or a function.
pub(crate) fn of_code(name: &str) -> Role {
    const COMPILE: [&str; 14] = [
        "backend_compile",
        "compile_or_get_cached",
        "lower_sharding_computation",
        "Client_Compile",
        "Client::Compile",
        "XlaCompile",
        "compile_inner",
        "entire_frame_compile",
        "compile_fx",
        "(dynamo_timed)",
        "compile_ir",
        "compile_extra",
        "compile_using_nvrtc",
        "_maybe_define_function",
    ];
    const INPUT: [&str; 4] =
        ["enumerate(DataLoader)", "DataLoaderIter.", "IteratorGetNext", "enumerate(DataPipe)"];
    const AWAIT: [&str; 6] = [
        "(wait for completion)",
        "block_until_ready",
        "BlockHostUntilReady",
        "BlockUntilReady",
        "np.asarray(jax.Array)",
        "Event_Await",
    ];
    let function = function_of(name);
    match name {
        _ if has(name, &COMPILE) => Role::Compile,
        _ if has(name, &INPUT) || function == "_next_data" => Role::Input,
        _ if has(name, &AWAIT) => Role::Await,
        _ if is_host_collective(name) => Role::Collective,
        _ if is_about_input(function) => Role::LikelyInput,
        _ => Role::None,
    }
}

/// The function in `a.py(3): f`, `$a.py:3 f` or `f (a.py:3)`.
pub(crate) fn function_of(name: &str) -> &str {
    match name.strip_prefix('$') {
        Some(rest) => rest.rsplit(' ').next().unwrap_or(rest),
        None => name.rsplit("): ").next().and_then(|it| it.split(" (").next()).unwrap_or(name),
    }
}

/// Whether a name has a word for input, and otherwise only words that go with one.
fn is_about_input(name: &str) -> bool {
    const CORE: &str = "data dataset dataloader dataloading loader load loading input inputs \
        fetch prefetch preprocess preprocessing collate augment augmentation";
    const ACTS: &str = "get next read make prepare wait sample decode generate";
    const OTHER: &str = "for of the a fn pipeline";
    const BATCH: &str = "batch batches minibatch images examples";
    let words = || name.split(|it: char| !it.is_ascii_alphabetic()).filter(|it| !it.is_empty());
    let is_in = |list: &str, word: &str| list.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    let any = |list| words().any(|word| is_in(list, word));
    words().all(|word| [CORE, ACTS, OTHER, BATCH].iter().any(|list| is_in(list, word)))
        && (any(CORE) || any(ACTS) && any(BATCH))
}

fn is_host_collective(name: &str) -> bool {
    name.starts_with("gloo:")
        || ["mpi:", "MPI_", "ccl:"].iter().any(|it| name.starts_with(it)) && meets(name)
}

/// Whether this names an operation that no rank can leave before the last has entered.
pub(crate) fn meets(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    has(&name, &["allreduce", "allgather", "alltoall", "reducescatter", "barrier", "sendrecv"])
        && !name.starts_with("mpii")
}

/// Whether a Python file belongs to a library, or to Python itself.
pub(crate) fn is_library(file: &str) -> bool {
    let packages =
        ["torch/", "jax/", "numpy/", "tensorflow/", "threading.py", "contextlib.py", "<"];
    has(file, &["-packages/", "/lib/python"]) || packages.iter().any(|it| file.starts_with(it))
}

#[cfg(test)]
mod tests {
    use super::{Role, of_call, of_code};

    #[test]
    fn each_runtime_builds_its_kernels_under_a_name_of_its_own() {
        for name in ["cuModuleLoadData", "zeModuleCreate", "clBuildProgram", "urProgramBuildExp"] {
            assert_eq!(of_call(name), Role::Compile, "{name}");
        }
    }

    #[test]
    fn a_name_that_only_resembles_a_role_has_none() {
        for name in [
            "DistributedDataParallel.forward",
            "Torch-Compiled Region: 0/0",
            "torch/_dynamo/eval_frame.py(700): compile_wrapper",
            "batch 3",
            "aten::batch_norm",
            "nccl:all_reduce",
            "MPI_Iallreduce",
        ] {
            assert_eq!(of_code(name), Role::None, "{name}");
        }
        for name in ["next_batch", "$feed.py:3 read_images", "a.py(7): preprocess", "Data loading"]
        {
            assert_eq!(of_code(name), Role::LikelyInput, "{name}");
        }
    }
}
