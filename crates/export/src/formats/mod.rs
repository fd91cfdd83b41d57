//! The registry of output formats.
//!
//! To add one, write a module here with a `pub static FORMAT: Format`, and add its name to the list below.
//! `--to`, the help and the viewer's buttons follow from the list. `folded.rs` is a short example.

use crate::format::Format;

/// Declares each module, and lists its `FORMAT`.
macro_rules! formats {
    ($($module:ident,)*) => {
        $(pub mod $module;)*

        /// All output formats, in the order in which they are offered.
        pub static FORMATS: &[&Format] = &[$(&$module::FORMAT),*];
    };
}

formats! {
    chrome,
    perfetto,
    speedscope,
    folded,
    pprof,
    svg,
    parquet,
}
