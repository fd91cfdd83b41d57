//! Detects the framework that a program uses, so that advice can be given in its terms.

use serde::{Deserialize, Serialize};
use tracewell_model::{Frame, LabelId, Trace, legion};

use crate::roles;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Framework {
    PyTorch,
    Jax,
    Legion,
    #[default]
    Other,
}

impl Framework {
    /// Looks at the names of the slices first, and then at the files of the sampled functions.
    pub fn detect(trace: &Trace) -> Self {
        let names = &trace.names;
        let from_label = |label: LabelId| match names.category(label) {
            legion::META_TASK | legion::CRITICAL_PATH => Some(Self::Legion),
            _ if names.name(label).starts_with("aten::") => Some(Self::PyTorch),
            _ => roles::is_jitted_call(names.name(label)).then_some(Self::Jax),
        };
        let from_frame = |frame: &Frame| match names.strings.get(frame.file) {
            file if file.contains("/torch/") => Some(Self::PyTorch),
            file => file.contains("/jax/").then_some(Self::Jax),
        };
        let labelled = names.label_ids().find_map(from_label);
        labelled.or_else(|| trace.frames.iter().find_map(from_frame)).unwrap_or_default()
    }
}
