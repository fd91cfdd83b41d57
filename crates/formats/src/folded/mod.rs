//! Folded stacks: lines of `root;…;leaf count`.

mod read;
mod svg;
mod write;

pub(crate) use self::read::{FLAT, FORMAT};
pub(crate) use self::svg::write as write_svg;
pub(crate) use self::write::write;
