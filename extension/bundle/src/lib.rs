//! The built extension, embedded. This is the only crate that waits for the WASM build, and it
//! knows nothing of the server.

use include_dir::{Dir, include_dir};

pub static FILES: Dir = include_dir!("$OUT_DIR/extension");
/// The version and a hash of the files, which is also the manifest's `version_name`.
pub const BUILD: &str = env!("EXTENSION_BUILD");
