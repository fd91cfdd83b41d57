//! What the calls that append work say about it, and how that work is timed.

use std::ffi::c_char;
use std::fmt::Write;
use std::sync::Arc;

use tracewell_journal::Category;

use super::driver::{self, Call, Described, Handle, KernelProperties};
use super::state::State;
use super::status::Status;
use super::stock::Event;
use super::tables::Function::{self, *};
use super::tables::NAMES;
use crate::name::{self, Name};

#[derive(Clone)]
pub struct Command {
    pub name: Arc<Name>,
    /// The members of a JSON object.
    pub args: String,
    /// When it was appended, if that was to a regular list.
    pub appended: Option<u64>,
    pub timer: Timer,
}

#[derive(Clone)]
pub enum Timer {
    None,
    /// The program asked for no event, so the command signals ours.
    Own(Arc<Event>),
    /// The program's event. Without timestamps, it only tells that the command is over.
    Program {
        event: Handle,
        has_stamps: bool,
    },
    /// The program's event cannot be read, so barriers before and after signal ours.
    Between(Arc<Event>, Arc<Event>),
    /// The list resets the program's event, so it first saves the stamps in the slot of ours.
    Saved(Arc<Event>),
}

impl Timer {
    pub fn own_events(&self) -> impl Iterator<Item = &Arc<Event>> {
        let events = match self {
            Self::None | Self::Program { .. } => [None, None],
            Self::Own(event) | Self::Saved(event) => [Some(event), None],
            Self::Between(before, after) => [Some(before), Some(after)],
        };
        events.into_iter().flatten()
    }
}

pub struct Kernel {
    name: Arc<Name>,
    properties: KernelProperties,
    group: Option<[u32; 3]>,
}

pub fn create_kernel(call: Call) -> Status {
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct Description(u32, *const c_char);
    // SAFETY: this is a `ze_kernel_desc_t`.
    let text = unsafe { call.read::<Described<Description>>(1).map(|it| name::bytes(it.1.1)) };
    let name = Name::of(Category::Kernel, "", text.unwrap_or_default());
    // A driver may compile the kernel here.
    crate::device::prepare(&name);
    call.make(2, |state, kernel| {
        let properties = driver::kernel_properties(kernel).unwrap_or_default();
        state.kernels.insert(kernel, Kernel { name, properties, group: None })
    })
}

pub fn set_group_size(call: Call) -> Status {
    let group = Some([1, 2, 3].map(|place| call.words[place] as u32));
    call.then(|state| state.kernels.get_mut(&call.words[0]).map(|kernel| kernel.group = group))
}

/// If the function appends work: which of its words is the event to signal.
/// The count and the array of the events to wait for come next.
pub fn signal_place(function: Function) -> Option<usize> {
    Some(match function {
        zeCommandListAppendLaunchKernel
        | zeCommandListAppendLaunchCooperativeKernel
        | zeCommandListAppendLaunchKernelIndirect
        | zeCommandListAppendImageCopy => 3,
        zeCommandListAppendLaunchKernelWithParameters
        | zeCommandListAppendMemoryCopy
        | zeCommandListAppendImageCopyToMemory
        | zeCommandListAppendImageCopyFromMemory => 4,
        zeCommandListAppendLaunchMultipleKernelsIndirect
        | zeCommandListAppendMemoryCopyFromContext
        | zeCommandListAppendMemoryCopyWithParameters
        | zeCommandListAppendMemoryFill
        | zeCommandListAppendImageCopyRegion => 5,
        zeCommandListAppendMemoryFillWithParameters
        | zeCommandListAppendImageCopyToMemoryExt
        | zeCommandListAppendImageCopyFromMemoryExt => 6,
        // Its two sizes, by value, take two words each.
        zeCommandListAppendLaunchKernelWithArguments => 8,
        zeCommandListAppendMemoryCopyRegion => 9,
        _ => return None,
    })
}

/// The name and the arguments of the work that `call` appends to a list of `context`.
pub fn describe(state: &State, call: &Call, context: Handle) -> (Arc<Name>, String) {
    let words = &call.words;
    let named = |category, ending: &str| {
        let function = NAMES[call.function as usize].text();
        Name::of(category, "", [function, ending].concat().as_bytes())
    };
    // As unitrace has it: `M` is the program's own memory, and `H`, `D` and `S` are the driver's.
    let letter = |context, address| match driver::memory_type(context, address) {
        Some(1 | 4) => 'H',
        Some(2) => 'D',
        Some(3) => 'S',
        _ => 'M',
    };
    let copy = |from: char, bytes: usize| {
        let ending = format!("({from}2{})", letter(context, words[1]));
        (named(Category::Copy, &ending), format!(r#""bytes":{bytes}"#))
    };
    let kernel = |grid, group: Option<[u32; 3]>| match state.kernels.get(&words[1]) {
        Some(it) => (it.name.clone(), kernel_args(&it.properties, grid, group.or(it.group))),
        None => (named(Category::Kernel, ""), String::new()),
    };
    let triple = |at: usize| Some([words[at], words[at] >> 32, words[at + 1]].map(|it| it as u32));
    match call.function {
        zeCommandListAppendLaunchKernel
        | zeCommandListAppendLaunchCooperativeKernel
        // SAFETY: this is a `ze_group_count_t`.
        | zeCommandListAppendLaunchKernelWithParameters => kernel(unsafe { call.read(2) }, None),
        zeCommandListAppendLaunchKernelWithArguments => kernel(triple(2), triple(4)),
        zeCommandListAppendLaunchKernelIndirect => kernel(None, None),
        zeCommandListAppendLaunchMultipleKernelsIndirect => (named(Category::Kernel, ""), String::new()),
        zeCommandListAppendMemoryCopy | zeCommandListAppendMemoryCopyWithParameters => {
            copy(letter(context, words[2]), words[3])
        }
        zeCommandListAppendMemoryCopyFromContext => copy(letter(words[2], words[3]), words[4]),
        zeCommandListAppendMemoryCopyRegion => {
            // SAFETY: this is a `ze_copy_region_t`.
            let [.., width, height, depth] = unsafe { call.read::<[u32; 6]>(2) }.unwrap_or_default();
            let bytes = (width as usize * height as usize).saturating_mul(depth.max(1) as usize);
            copy(letter(context, words[5]), bytes)
        }
        zeCommandListAppendMemoryFill | zeCommandListAppendMemoryFillWithParameters => {
            let ending = format!("({})", letter(context, words[1]));
            (named(Category::Memset, &ending), format!(r#""bytes":{}"#, words[4]))
        }
        _ => (named(Category::Copy, ""), String::new()),
    }
}

fn kernel_args(
    kernel: &KernelProperties,
    grid: Option<[u32; 3]>,
    group: Option<[u32; 3]>,
) -> String {
    let mut args = format!(r#""simd":{},"arguments":{}"#, kernel.simd, kernel.arguments);
    for (key, size) in [("grid", grid), ("block", group)] {
        if let Some([x, y, z]) = size {
            _ = write!(args, r#","{key}":[{x},{y},{z}]"#);
        }
    }
    let memory = [
        ("shared", kernel.local_bytes),
        ("private", kernel.private_bytes),
        ("spill", kernel.spill_bytes),
    ];
    for (key, bytes) in memory.into_iter().filter(|it| it.1 != 0) {
        _ = write!(args, r#","{key} memory":{bytes}"#);
    }
    args
}
