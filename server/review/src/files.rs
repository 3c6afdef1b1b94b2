//! Attaches files by path or glob. Text is redacted, and is inlined in the prompt if it fits.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use solweb_core::text::some_of;
use solweb_core::{Code, Result, count_tokens, secrets};
use solweb_system::threads::blocking;
use solweb_toolcall::fenced;
use solweb_wire::File;
use solweb_workspace::{Work, is_sensitive, path_glob, text};

use crate::{Review, digest};

const MAX_FILES: usize = 200;
const MAX_BYTES: u64 = 20 << 20;
/// The site's limit on uploads per message, less one that is reserved for text.
const MAX_UPLOADS: usize = 9;
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

#[apply(output)]
#[derive(Default)]
pub struct Preview {
    pub files: Vec<FileLine>,
    /// The total tokens in the text files.
    pub tokens: usize,
    pub redactions: usize,
    /// Files in a folder or glob that were skipped as binary or in an unknown encoding.
    #[serde(default)]
    pub skipped: Vec<String>,
    /// The tokens in the diff, which `tokens` includes.
    #[serde(default)]
    pub diff_tokens: usize,
    /// Changed files that the diff cannot show, each with the reason.
    #[serde(default)]
    pub unseen: Vec<String>,
    /// A hash of all of it.
    #[serde(default)]
    pub digest: String,
}

#[apply(output)]
pub struct FileLine {
    pub path: String,
    pub bytes: usize,
    /// Null for a non-text file, which is uploaded unchanged and cannot be redacted.
    pub tokens: Option<usize>,
}

#[derive(Default)]
pub struct Attachments {
    pub preview: Preview,
    /// The text files, as `(name, contents)`.
    pub texts: Vec<(String, String)>,
    pub uploads: Vec<File>,
    pub diff: String,
}

/// Where attached files may come from.
pub struct Source<'a> {
    /// The folder that holds them all and that their names are relative to, if there is one.
    pub root: Option<&'a Path>,
    /// Without a root, the names of the files in this folder are relative to it.
    pub here: Option<&'a Path>,
    /// solweb's data folder, from which nothing may be sent.
    pub data: &'a Path,
    /// Fails for a path in a private folder.
    pub admit: &'a dyn Fn(&Path) -> Result<()>,
    /// Whether a file that is named by itself is uploaded even if it is of no known kind.
    pub takes_any_kind: bool,
}

impl Review {
    /// Reads the files, and the workspace's changes since `diff_against` if that is given.
    pub(crate) async fn attach(
        &self,
        mut patterns: Vec<String>,
        workspace: Option<PathBuf>,
        diff_against: Option<String>,
    ) -> Result<Attachments> {
        let review = self.clone();
        blocking(move || {
            let is_needed = !patterns.is_empty() || diff_against.is_some();
            let workspace =
                workspace.filter(|_| is_needed).map(|it| review.workspaces.get(&it)).transpose()?;
            let mut work = match (&workspace, &diff_against) {
                (_, None) => Work::default(),
                (Some(workspace), Some(reference)) => workspace.work_against(reference)?,
                (None, Some(_)) => {
                    return Err(
                        Code::InvalidRequest.because("`diff_against` needs `workspace` too.")
                    );
                }
            };
            let has_changes = !work.diff.is_empty() || !work.media.is_empty();
            if let Some(reference) = diff_against.filter(|_| !has_changes) {
                return Err(Code::InvalidRequest.because(format!(
                    "No change since {reference} can be shown, so nothing was sent."
                )));
            }
            patterns.append(&mut take_media(&mut work));
            let source = Source {
                root: workspace.as_ref().map(|it| &*it.root),
                here: None,
                data: &review.environment.data,
                admit: &|path| review.workspaces.admit(path),
                takes_any_kind: false,
            };
            source.read(&patterns).map(|attachments| attachments.with_work(work))
        })
        .await
    }
}

/// Takes the changed pictures and documents that fit in one message, and notes the rest as unseen.
pub fn take_media(work: &mut Work) -> Vec<String> {
    let extra = work.media.split_off(work.media.len().min(MAX_UPLOADS));
    work.unseen
        .extend(extra.iter().map(|name| format!("{name} (a message takes no more uploads)")));
    std::mem::take(&mut work.media)
}

impl Source<'_> {
    pub fn read(&self, patterns: &[String]) -> Result<Attachments> {
        let root = self.root;
        let mut paths = BTreeSet::new();
        let mut named = BTreeSet::new();
        for pattern in patterns {
            let path = root.or(self.here).unwrap_or(Path::new("")).join(pattern);
            require!(
                path.is_absolute(),
                InvalidRequest,
                "{pattern} is relative, so give `workspace` too."
            );
            let found = expand(&path)?;
            require!(!found.is_empty(), NotFound, "No file matches {pattern}.");
            paths.extend(found);
            named.insert(path);
            require!(
                paths.len() <= MAX_FILES,
                InvalidRequest,
                "That is over {MAX_FILES} files. Choose fewer."
            );
        }
        let (mut all, mut room) = (Attachments::default(), MAX_BYTES);
        for path in paths {
            let failed = |error| {
                Code::InvalidRequest
                    .because(format!("{} could not be read: {error}.", path.display()))
            };
            let real = dunce::canonicalize(&path).map_err(failed)?;
            let inside = root.map_or(Ok(&*real), |root| real.strip_prefix(root));
            let Some(name) =
                inside.ok().filter(|it| !is_sensitive(it) && !real.starts_with(self.data))
            else {
                let why = format!(
                    "{} is outside the workspace, or may hold credentials.",
                    path.display()
                );
                return Err(Code::Refused.because(why));
            };
            if root.is_none() {
                (self.admit)(&path)?;
            }
            let name = self.here.and_then(|here| name.strip_prefix(here).ok()).unwrap_or(name);
            let mut bytes = Vec::new();
            std::fs::File::open(&real)
                .and_then(|file| file.take(room + 1).read_to_end(&mut bytes))
                .map_err(failed)?;
            let too_large = || {
                Code::InvalidRequest
                    .because(format!("The files have over {} MiB together.", MAX_BYTES >> 20))
            };
            room = room.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
            match all.add(name, bytes, self.takes_any_kind && named.contains(&path)) {
                Err(_) if !named.contains(&path) => {
                    all.preview.skipped.push(name.to_string_lossy().into())
                }
                added => added?,
            }
        }
        require!(
            all.uploads.len() <= MAX_UPLOADS,
            InvalidRequest,
            "At most {MAX_UPLOADS} files that are not text can be attached."
        );
        all.tell_uploads_apart();
        Ok(all)
    }
}

impl Preview {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.diff_tokens == 0
    }

    pub fn skipped_note(&self) -> Option<String> {
        let lead = "These files are not attached, as they are binary or in an unknown encoding:";
        (!self.skipped.is_empty()).then(|| quoted(lead, &some_of(&self.skipped)))
    }
}

impl Attachments {
    /// Names the uploads by their paths if two have the same name, as `before/a.png` and `after/a.png` do.
    fn tell_uploads_apart(&mut self) {
        let names: BTreeSet<_> = self.uploads.iter().map(|it| &it.name).collect();
        if names.len() < self.uploads.len() {
            let lines = self.preview.files.iter().filter(|line| line.tokens.is_none());
            for (upload, line) in self.uploads.iter_mut().zip(lines) {
                upload.name = line.path.replace(['/', '\\', ':'], "_");
            }
        }
    }

    /// Returns the prompt and uploads to send. Text files are inlined if they fit in `room` bytes,
    /// and otherwise become one more upload. A prompt that is itself too long goes into that upload
    /// too, because a review is a single message.
    pub fn into_message(mut self, prompt: String, room: usize) -> (String, Vec<File>) {
        let diff = (!self.diff.is_empty()).then(|| quoted("The diff:", &self.diff));
        let unseen = &self.preview.unseen;
        let unseen = (!unseen.is_empty())
            .then(|| quoted("These files have changed but cannot be shown:", &some_of(unseen)));
        let files = self.texts.iter().map(|(name, text)| quoted_file(name, text));
        let mut bundle: String =
            diff.into_iter().chain(unseen).chain(files).map(|it| format!("\n\n{it}")).collect();
        bundle.extend(self.preview.skipped_note().map(|note| format!("\n\n{note}")));
        if prompt.contains(secrets::MARK) || bundle.contains(secrets::MARK) {
            bundle += &format!("\n\n{}", secrets::EXPLANATION);
        }
        let (name, text, prompt) = match prompt.len() {
            bytes if bytes + bundle.len() <= room => return (prompt + &bundle, self.uploads),
            bytes if bytes <= room && !(self.texts.is_empty() && self.diff.is_empty()) => {
                ("files.md", bundle, format!("{prompt}\n\nThe files are in the attached files.md."))
            }
            _ => (
                "message.md",
                prompt + &bundle,
                "My message is in the attached message.md. Read all of it, and answer it.".into(),
            ),
        };
        let base64 = BASE64_STANDARD.encode(text.trim_start()).into();
        self.uploads.push(File { name: name.into(), media_type: "text/markdown".into(), base64 });
        (prompt, self.uploads)
    }

    pub(crate) fn with_work(mut self, Work { diff, unseen, .. }: Work) -> Self {
        let (diff, redactions) = secrets::redact(&diff);
        let preview = &mut self.preview;
        preview.diff_tokens = count_tokens(&diff);
        preview.tokens += preview.diff_tokens;
        preview.redactions += redactions;
        preview.unseen = unseen;
        preview.digest = digest(format!("{}{diff}", preview.digest));
        Self { diff, ..self }
    }

    fn add(&mut self, name: &Path, bytes: Vec<u8>, takes_any_kind: bool) -> Result<()> {
        self.preview.digest = digest(
            [self.preview.digest.as_bytes(), name.as_os_str().as_encoded_bytes(), &bytes].concat(),
        );
        let path = name.to_string_lossy().into_owned();
        let kind = mime_guess::from_path(name).first_or_octet_stream();
        let text =
            solweb_core::text::decode_unless_binary(&bytes).filter(|_| !bytes.starts_with(b"%PDF"));
        // Text in an unknown encoding would get past the redaction.
        require!(
            text.is_some() || text::is_media(&path) || takes_any_kind,
            InvalidRequest,
            "{path} is not text in UTF-8, and no picture or document. Save it as UTF-8, or leave it out."
        );
        let text = text.map(|text| secrets::redact(&text));
        let tokens = text.as_ref().map(|(text, _)| count_tokens(text));
        self.preview.files.push(FileLine { path: path.clone(), bytes: bytes.len(), tokens });
        self.preview.tokens += tokens.unwrap_or(0);
        match text {
            Some((text, redactions)) => {
                self.preview.redactions += redactions;
                self.texts.push((path, text));
            }
            None => self.uploads.push(File {
                name: name.file_name().unwrap_or_default().to_string_lossy().into(),
                media_type: kind.essence_str().into(),
                base64: BASE64_STANDARD.encode(bytes).into(),
            }),
        }
        Ok(())
    }
}

pub fn quoted_file(name: &str, text: &str) -> String {
    quoted(&format!("File {name}:"), text)
}

pub fn quoted(lead: &str, text: &str) -> String {
    format!("{lead}\n{}", fenced(&text.trim_end_matches('\n').replace('\0', "␀")))
}

/// Expands a path to the files that it names. A file expands to itself. A folder or a glob excludes
/// hidden, ignored and sensitive files.
fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let Some(base) = path.ancestors().find(|it| it.is_dir()) else { return Ok(Vec::new()) };
    let rest = path.strip_prefix(base).unwrap_or(path).to_string_lossy().replace('\\', "/");
    if !rest.is_empty() && !rest.contains(WILDCARDS) {
        return Ok(Vec::new());
    }
    let pattern = if rest.is_empty() { "**" } else { &rest };
    let glob = path_glob(pattern, |glob| _ = glob.literal_separator(true));
    let glob = glob.map_err(|error| Code::InvalidRequest.because(error.to_string()))?;
    let depth = (!rest.is_empty() && !rest.contains("**")).then(|| rest.split('/').count());
    let entries =
        ignore::WalkBuilder::new(base).require_git(false).max_depth(depth).build().flatten();
    let files = entries
        .filter(|it| it.file_type().is_some_and(|it| it.is_file()))
        .map(ignore::DirEntry::into_path);
    let is_meant = |path: &PathBuf| {
        path.strip_prefix(base).is_ok_and(|it| glob.is_match(it) && !is_sensitive(it))
    };
    Ok(files.filter(is_meant).take(MAX_FILES + 1).collect())
}
