//! One stack of Python's frames and native ones.

use super::Frame;
use super::space::Space;

/// Each run of the interpreter's loop gives way to the Python frames that it runs. Of the interpreter's
/// other frames, only those above the last Python frame stay, and not those that merely make a call.
pub fn frames(python: Vec<Frame>, addresses: &[u64], file: &str, space: &mut Space) -> Vec<Frame> {
    if python.is_empty() {
        return space.frames(addresses);
    }
    let (mut merged, mut python, mut is_top) = (Vec::new(), python.into_iter(), true);
    let ends_run = |frame: &Frame| frame.is_entry || frame.is_shim_entry;
    for &address in addresses {
        match space.in_interpreter(address, file) {
            Some(symbol)
                if symbol.starts_with("_PyEval_EvalFrameDefault")
                    || symbol.starts_with("_TAIL_CALL_") =>
            {
                is_top = false;
                for frame in python.by_ref() {
                    merged.push(frame);
                    if merged.last().is_some_and(ends_run) {
                        break;
                    }
                }
                if python.len() == 0 {
                    break;
                }
            }
            Some(symbol)
                if !is_top
                    || symbol.is_empty()
                    || ["Call", "call", "Eval"].iter().any(|it| symbol.contains(it)) => {}
            _ => merged.extend(space.frames(&[address])),
        }
    }
    merged.extend(python);
    merged
}
