//! Folded stacks: lines of `root;…;leaf count`.

mod read;
mod write;

pub(crate) use self::read::{FLAT, FORMAT};
pub(crate) use self::write::{write, write_svg};
