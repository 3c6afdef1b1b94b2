//! Tells the tests whether the recordings of real clients are beside the repository.

use std::path::Path;

const TRACES: &str = "../../../shared/traces";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(has_traces)");
    // Watching a missing path would rebuild the crate every time.
    println!("cargo::rerun-if-changed=build.rs");
    if Path::new(TRACES).is_dir() {
        println!("cargo::rerun-if-changed={TRACES}");
        println!("cargo::rustc-cfg=has_traces");
    }
}
