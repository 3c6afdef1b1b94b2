//! Detects browsers that are packaged as a snap or a Flatpak. They cannot start a native host, and
//! they cannot open hidden folders in the home, where the data folder is by default.

use std::fs;
use std::path::{Path, PathBuf};

/// Each browser's name, and the folder under the home that its package may always open.
const PACKAGES: [(&str, &str); 8] = [
    ("The Chromium snap", "snap/chromium/common"),
    ("The Brave snap", "snap/brave/common"),
    ("The Vivaldi snap", "snap/vivaldi/common"),
    ("The Chrome Flatpak", ".var/app/com.google.Chrome/data"),
    ("The Chromium Flatpak", ".var/app/org.chromium.Chromium/data"),
    ("The Edge Flatpak", ".var/app/com.microsoft.Edge/data"),
    ("The Brave Flatpak", ".var/app/com.brave.Browser/data"),
    ("The Vivaldi Flatpak", ".var/app/com.vivaldi.Vivaldi/data"),
];
/// The size limit for reading a launcher. One that starts a package is a short script, so a
/// browser's binary is never read.
const MAX_LAUNCHER_BYTES: u64 = 16 * 1024;

pub struct ConfinedBrowser {
    pub name: &'static str,
    /// A folder that the browser can load an extension from.
    pub own_folder: PathBuf,
}

/// Returns the confined browsers that have been run by the user whose home is `user_home`.
pub fn installed(user_home: &Path) -> Vec<ConfinedBrowser> {
    let browser = |(name, folder)| ConfinedBrowser { name, own_folder: user_home.join(folder) };
    PACKAGES.into_iter().map(browser).filter(|browser| browser.own_folder.is_dir()).collect()
}

/// Returns whether the browser that `program` starts can open `folder` with its default
/// permissions.
pub fn can_open(program: &Path, folder: &Path, user_home: &Path) -> bool {
    let is_short = fs::metadata(program).is_ok_and(|file| file.len() <= MAX_LAUNCHER_BYTES);
    let launcher = if is_short { fs::read_to_string(program).ok() } else { None };
    let launcher = launcher.unwrap_or_default();
    if launcher.contains("flatpak run") {
        return false;
    }
    // A snap's command is a link to `snap` itself, and Ubuntu's `chromium-browser` is a script.
    let is_snap = fs::canonicalize(program).is_ok_and(|target| target.ends_with("snap"))
        || launcher.contains("/snap/bin/");
    let in_home = folder.strip_prefix(user_home);
    !is_snap || in_home.is_ok_and(|path| !path.to_string_lossy().starts_with('.'))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_snap_opens_only_visible_folders_of_the_home_and_a_flatpak_none() {
        let bin = tempfile::tempdir().unwrap();
        let path = |name: &str| bin.path().join(name);
        fs::write(path("snap"), [0x7f, 0xff]).unwrap();
        std::os::unix::fs::symlink(path("snap"), path("linked")).unwrap();
        fs::write(path("wrapped"), "#!/bin/sh\nexec /snap/bin/chromium \"$@\"\n").unwrap();
        fs::write(path("flat"), "#!/bin/sh\nexec /usr/bin/flatpak run a.b.C \"$@\"\n").unwrap();
        fs::write(path("plain"), "#!/bin/sh\nexec /usr/lib/chromium/chromium \"$@\"\n").unwrap();

        let opens = |name: &str| {
            ["/home/a/.local/share/solweb", "/home/a/solweb", "/srv/solweb"]
                .map(|folder| can_open(&path(name), Path::new(folder), Path::new("/home/a")))
        };
        assert_eq!(opens("linked"), [false, true, false]);
        assert_eq!(opens("wrapped"), [false, true, false]);
        assert_eq!(opens("flat"), [false; 3]);
        assert_eq!(opens("plain"), [true; 3]);
    }
}
