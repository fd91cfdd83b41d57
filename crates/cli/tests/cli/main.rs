//! Drives the real executable, in a scratch folder, as a user would.

mod info;
mod query;
mod server;
mod stats;
mod support;
mod tiles;
mod view;
