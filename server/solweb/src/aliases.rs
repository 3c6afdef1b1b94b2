//! Installs and removes the binary's aliases, which are files next to it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use solweb_system::instance::own_program;

/// Each alias, with the command that it runs.
pub const ALL: [(&str, &str); 3] = [("sw", "run"), ("solwebd", "serve"), ("ask-gpt", "ask")];

pub fn install() -> anyhow::Result<()> {
    let binary = own_program()?;
    for (name, command) in ALL {
        let path = path_of(&binary, name);
        match make(&binary, &path, command) {
            Ok(()) => println!("Made {}", path.display()),
            Err(_) if is_ours(&binary, &path, command) => {}
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                println!("{} is not solweb's, and stays. Use `solweb {command}`.", path.display());
            }
            Err(error) => {
                println!("Could not make {}: {error}. Use `solweb {command}`.", path.display())
            }
        }
    }
    Ok(())
}

pub fn remove() -> anyhow::Result<()> {
    let binary = own_program()?;
    for (name, command) in ALL {
        let path = path_of(&binary, name);
        if is_ours(&binary, &path, command) {
            fs::remove_file(&path)?;
            println!("Removed {}", path.display());
        }
    }
    Ok(())
}

fn path_of(binary: &Path, name: &str) -> PathBuf {
    binary.with_file_name(name).with_extension(if cfg!(windows) { "cmd" } else { "" })
}

#[cfg(unix)]
fn make(binary: &Path, path: &Path, _command: &str) -> io::Result<()> {
    // A relative link survives a move of the folder.
    std::os::unix::fs::symlink(binary.file_name().unwrap_or_default(), path)
}

#[cfg(unix)]
fn is_ours(binary: &Path, path: &Path, _command: &str) -> bool {
    path.is_symlink() && path.canonicalize().is_ok_and(|target| target == binary)
}

/// Writes a .cmd script, because a symbolic link needs a privilege on Windows and a copy would go
/// stale.
#[cfg(windows)]
fn make(binary: &Path, path: &Path, command: &str) -> io::Result<()> {
    io::Write::write_all(&mut fs::File::create_new(path)?, script(binary, command).as_bytes())
}

#[cfg(windows)]
fn is_ours(binary: &Path, path: &Path, command: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text == script(binary, command))
}

#[cfg(windows)]
fn script(binary: &Path, command: &str) -> String {
    format!("@\"%~dp0{}\" {command} %*\r\n", binary.file_name().unwrap_or_default().display())
}
