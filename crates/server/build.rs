//! Makes Cargo embed the viewer again when a file is added to it.

fn main() {
    println!("cargo::rerun-if-changed=../../viewer/src");
}
