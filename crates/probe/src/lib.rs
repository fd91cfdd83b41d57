//! The library that recorded programs load. It writes into the journal, and never panics, blocks or prints.
//!
//! `session` and `thread` know nothing of any runtime; each runtime has a module that calls them.

#![cfg(target_os = "linux")]

mod background;
mod python;
mod session;
mod thread;
