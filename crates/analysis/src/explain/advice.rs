//! What to change, in the framework's own terms.

use tracewell_model::Ending;

use super::Cause;
use super::summary::Framework::{self, Jax, Legion, PyTorch};

/// `on_device` says whether the program uses one; of a hang, whether that is where it hangs.
pub(super) fn on(cause: Cause, framework: Framework, on_device: bool) -> &'static str {
    match (cause, framework) {
        (Cause::InputWait, PyTorch) if on_device => {
            "Prepare batches in the background: DataLoader(num_workers=N, pin_memory=True, \
             persistent_workers=True). If it has workers already, add more or make each item cheaper."
        }
        (Cause::InputWait, PyTorch) => {
            "Prepare batches in the background, on cores that the model leaves free: \
             DataLoader(num_workers=N, persistent_workers=True). Or prepare the data once, ahead of the run."
        }
        (Cause::InputWait, Jax) => {
            "Prepare batches in the background (Grain, tf.data's prefetch, or a thread), and \
             jax.device_put the next one while this step runs."
        }
        (Cause::InputWait, _) => {
            "Prepare the next input in the background, while this one is worked on."
        }
        (Cause::HostSync, PyTorch) => {
            "Keep values on the device: add them up in a tensor, and call .item(), .cpu() or print only \
             every so many steps. torch.cuda.set_sync_debug_mode(\"warn\") names each place."
        }
        (Cause::HostSync, Jax) => {
            "Let the host run ahead: call block_until_ready, float() or print only every so many steps, \
             or on the result of the step before."
        }
        (Cause::HostSync, _) => {
            "Queue more work before waiting: wait once for many results, and order streams by events."
        }
        (Cause::LaunchBound, PyTorch) => {
            "Launch fewer, larger kernels: replace loops over small tensors by one batched or foreach \
             operation, or use torch.compile(mode=\"reduce-overhead\"), CUDA graphs or a larger batch."
        }
        (Cause::LaunchBound, Jax) => {
            "Put the whole step under one jax.jit, and replace Python loops by jax.vmap or jax.lax.scan."
        }
        (Cause::LaunchBound, Legion) => {
            "Use fewer, larger tasks and index launches, trace loops that repeat, and give the runtime \
             more utility processors (-ll:util)."
        }
        (Cause::LaunchBound, _) => {
            "Fuse small kernels, or record them once as a graph and launch that."
        }
        (Cause::Transfer, PyTorch) => {
            "Copy from pinned memory with non_blocking=True, on a stream of its own and one step ahead. \
             Keep what does not change on the device, and send many small tensors as one."
        }
        (Cause::Transfer, Jax) => {
            "Keep arrays on the device between steps, and jax.device_put the next batch one step ahead. \
             jax.transfer_guard(\"log\") names each copy."
        }
        (Cause::Transfer, Legion) => {
            "Map tasks to where their data lies, and reuse instances and partitions."
        }
        (Cause::Transfer, _) => {
            "Keep data on the device, or copy it from pinned memory on a stream of its own while kernels run."
        }
        (Cause::Allocation, PyTorch) => {
            "Let the caching allocator keep its memory: do not call torch.cuda.empty_cache() in the loop. \
             If sizes vary or memory is tight, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        }
        (Cause::Allocation, Jax) => {
            "Use the default allocator (unset XLA_PYTHON_CLIENT_ALLOCATOR), and donate buffers with donate_argnums."
        }
        (Cause::Allocation, _) => "Allocate once and reuse the buffers, or take them from a pool.",
        (Cause::Recompilation, PyTorch) => {
            "Pad inputs to a few shapes or mark the varying dimension dynamic, and pass changing numbers \
             as tensors. TORCH_LOGS=recompiles says which guard failed."
        }
        (Cause::Recompilation, Jax) => {
            "Pad inputs to a few shapes, keep changing values out of static arguments, and call jax.jit \
             once, outside the loop. JAX_EXPLAIN_CACHE_MISSES=1 says what changed."
        }
        (Cause::Recompilation, _) => "Build each kernel once, before the loop, and keep it.",
        (Cause::LateRank, _) => {
            "Speed up that rank, or give it less to do: even out the data, and check its disk, cores and \
             device. The waiting ranks and the network are not at fault."
        }
        (Cause::Communication, PyTorch) => {
            "Overlap collectives with compute (DDP's bucket_cap_mb, FSDP's prefetch, async_op=True), send \
             less (bf16 gradients), or send less often (no_sync with accumulation)."
        }
        (Cause::Communication, Legion) => {
            "Keep dependent tasks on one node, and replicate the top-level task."
        }
        (Cause::Communication, _) => {
            "Overlap collectives with compute, shard so that less is sent, or do more work between them."
        }
        (Cause::DeviceCompute, _) => {
            "This is the work itself. To shorten it, use lower precision, or fused or tuned kernels."
        }
        (Cause::HostCompute, _) if on_device => {
            "The device waits meanwhile. Move this work to the device or to the background, or do it less often."
        }
        (Cause::HostCompute, _) => {
            "Only the program's author can say how much of this is needed. Start with the hot paths."
        }
        (Cause::Hang, _) if on_device => {
            "Look for a loop or a barrier in that work that never ends."
        }
        (Cause::Hang, _) => {
            "All ranks must call the same collectives in the same order. Look for a branch, an exception \
             or a shorter data set that only some ranks have."
        }
        (Cause::Crash, _) => "Start from what the process was in when it ended.",
    }
}

pub(super) fn on_start_up(framework: Framework) -> &'static str {
    match framework {
        Jax => {
            "That happens once: call each function before the trace starts. JAX_COMPILATION_CACHE_DIR keeps \
             the code between runs."
        }
        _ => "That happens once: trace later calls, or keep the compiled code between runs.",
    }
}

pub(super) fn on_ending(ending: &Ending) -> &'static str {
    match ending.signal {
        Some(7 | 11) if !ending.unfinished.is_empty() => {
            "Start from the unfinished work: check its indexes, and that its memory is the device's and \
             not yet freed. If the fault's stack is in the program's own code, start there."
        }
        Some(9) => {
            "Unless someone killed it, it ran out of memory or of its time limit: see dmesg and the scheduler's log."
        }
        Some(1 | 2 | 15) => "It was told to stop, by a person, a launcher or a time limit.",
        None if ending.exception.is_some() => {
            "Fix the cause of the exception; its traceback is above."
        }
        None => "Its own error output says why.",
        Some(_) => on(Cause::Crash, Framework::Other, false),
    }
}
