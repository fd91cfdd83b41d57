//! Drives the real executable, in a scratch directory, as a user would.

mod help;
mod info;
mod layers;
mod query;
mod server;
mod stats;
mod support;
mod tiles;
mod view;
