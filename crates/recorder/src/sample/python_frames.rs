//! Names the frames of a Python stack as the options ask.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use tracewell_cpython::{Interpreter, Local, Stack};

use super::{Frame, LocalVariable};
use crate::{Lines, Sampling};

/// Stands for the innermost calls of a stack, where those were over before they could be read.
const SHORT_CALLS: &str = "(short calls)";
/// How many characters of a value each `--locals` shows.
const LOCAL_WIDTH: usize = 128;

pub struct Namer {
    pid: u32,
    short_files: HashMap<Arc<str>, Arc<str>>,
}

impl Namer {
    pub fn new(pid: u32) -> Self {
        Self { pid, short_files: HashMap::default() }
    }

    /// The innermost first.
    pub fn frames(
        &mut self,
        stack: &Stack,
        interpreter: &Interpreter,
        sampling: Sampling,
    ) -> Vec<Frame> {
        let has_shims = interpreter.minor_version() >= 12;
        let named = |(depth, frame): (usize, &tracewell_cpython::Frame)| {
            let function = frame.function();
            let locals = || interpreter.locals(frame, LOCAL_WIDTH * usize::from(sampling.locals));
            Frame {
                name: function.name.clone(),
                filename: function.file.clone(),
                module: None,
                short_filename: Some(match sampling.short_files {
                    true => self.shorten(&function.file),
                    false => function.file.clone(),
                }),
                line: match sampling.lines {
                    Lines::Current => frame.line,
                    Lines::First => function.first_line,
                    Lines::None => 0,
                },
                locals: (sampling.locals > 0).then(|| locals().into_iter().map(variable).collect()),
                is_entry: frame.is_entry && !has_shims,
                is_shim_entry: frame.is_entry && has_shims || depth == 0,
            }
        };
        let marker = stack.is_cut.then(|| Frame { name: SHORT_CALLS.into(), ..Frame::default() });
        marker.into_iter().chain(stack.frames.iter().enumerate().rev().map(named)).collect()
    }

    /// The path from the file's outermost package on.
    fn shorten(&mut self, file: &Arc<str>) -> Arc<str> {
        let root = format!("/proc/{}/root", self.pid);
        let shortened = || {
            let path = Path::new(&**file);
            let is_package = |folder: &Path| {
                let marker = folder.join("__init__.py");
                marker.exists() || Path::new(&format!("{root}{}", marker.display())).exists()
            };
            let outside = path.ancestors().skip(1).find(|folder| !is_package(folder));
            let rest = outside.and_then(|folder| path.strip_prefix(folder).ok());
            rest.unwrap_or(path).to_string_lossy().into()
        };
        self.short_files.entry(file.clone()).or_insert_with(shortened).clone()
    }
}

fn variable(Local { name, address, is_argument, value }: Local) -> LocalVariable {
    LocalVariable {
        name,
        addr: address,
        arg: is_argument,
        repr: value.unwrap_or_else(|| "?".into()),
    }
}
