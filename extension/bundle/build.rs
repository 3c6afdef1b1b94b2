//! Builds the extension into `$OUT_DIR/extension`, from where the binary embeds it.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use wasm_bindgen_cli_support::Bindgen;

const TARGET: &str = "wasm32-unknown-unknown";

fn main() -> Result<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    for input in ["extension", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let build = out.join("wasm");
    let status = Command::new(env::var("CARGO")?)
        .current_dir(&root)
        .args(["build", "--locked", "--profile", "wasm", "--target", TARGET])
        .args(["--package", "solweb-content", "--package", "solweb-worker", "--target-dir"])
        .arg(&build)
        // These are meant for the native build.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    ensure!(
        status.success(),
        "the extension did not build; if a target is missing: rustup target add {TARGET}"
    );

    let extension = out.join("extension");
    if extension.exists() {
        fs::remove_dir_all(&extension)?;
    }
    let module = |name: &str| {
        let mut bindgen = Bindgen::new();
        bindgen.input_path(build.join(TARGET).join("wasm").join(name));
        bindgen.remove_name_section(true).remove_producers_section(true);
        bindgen.omit_default_module_path(false);
        bindgen
    };
    // A content script cannot be a JavaScript module.
    module("solweb_content.wasm").no_modules(true)?.generate(&extension)?;
    module("solweb_worker.wasm").web(true)?.generate(&extension)?;
    for file in fs::read_dir(root.join("extension/static"))? {
        let file = file?;
        fs::copy(file.path(), extension.join(file.file_name()))?;
    }
    name_build(&extension)
}

/// Lets the host tell whether the browser has loaded these very files.
fn name_build(extension: &Path) -> Result<()> {
    let mut files =
        fs::read_dir(extension)?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let mut hasher = DefaultHasher::new();
    for file in files {
        hasher.write(&fs::read(file)?);
    }
    let (version, hash) = (env::var("CARGO_PKG_VERSION")?, hasher.finish() as u32);
    let build = format!("{version}+{hash:08x}");
    println!("cargo::rustc-env=EXTENSION_BUILD={build}");
    let path = extension.join("manifest.json");
    let mut manifest: serde_json::Value = serde_json::from_slice(&fs::read(&path)?)?;
    // After a restart, a browser keeps its copy of the worker's script unless this has changed.
    manifest["version"] = format!("{version}.{}", hash as u16).into();
    manifest["version_name"] = build.into();
    Ok(fs::write(path, format!("{manifest:#}\n"))?)
}
