//! Runtimes unload their tools, but our signal handlers and threads must keep their code.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
        // Level Zero's loader asks for this name, and so finds a probe that is loaded already.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libze_validation_layer.so.1");
    }
}
