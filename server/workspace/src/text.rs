//! Decoding and bounding text, and keeping a file's line ends.

use std::time::Duration;

/// What one tool gives at most.
pub const OUTPUT_BYTES: usize = 30_000;
const MARK: char = '\u{feff}';
const MEDIA_EXTENSIONS: &[&str] = &[
    "avif", "bmp", "doc", "docx", "gif", "heic", "ico", "jpeg", "jpg", "odp", "ods", "odt", "pdf",
    "png", "ppt", "pptx", "tif", "tiff", "webp", "xls", "xlsx",
];

/// Reads UTF-8, or what a byte order mark names. None for any other content.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    (!has_errors && !text.contains('\0')).then(|| text.into_owned())
}

/// Whether the name is that of a picture or a document which ChatGPT can open.
pub fn is_media(name: &str) -> bool {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
    extension.is_some_and(|extension| MEDIA_EXTENSIONS.contains(&&*extension))
}

/// Keeps the start and the end, where errors usually are.
pub fn clip(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(most / 2), text.ceil_char_boundary(text.len() - most / 2));
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}

/// The most that each may have, so that the small ones stay whole and all fit into `room`.
pub fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (left, size) in (1..=sizes.len()).rev().zip(sizes) {
        if size > room / left {
            return room / left;
        }
        room -= size;
    }
    usize::MAX
}

/// The first few, for a message.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(20).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(crate) fn line_end(text: &str) -> &'static str {
    if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" }
}

/// With the line ends that `file` mostly has.
pub(crate) fn like(file: &str, text: &str) -> String {
    match file.contains('\n') {
        true => text.replace("\r\n", "\n").replace('\n', line_end(file)),
        false => text.into(),
    }
}

/// The byte order mark, if there is one, and the rest.
pub(crate) fn split_mark(text: &str) -> (&str, &str) {
    text.split_at(if text.starts_with(MARK) { MARK.len_utf8() } else { 0 })
}

pub(crate) fn diff(name: &str, before: Option<&str>, after: Option<&str>) -> String {
    let side = |prefix, text: Option<&str>| {
        text.map_or("/dev/null".into(), |_| format!("{prefix}/{name}"))
    };
    let (old, new) = (before.unwrap_or_default(), after.unwrap_or_default());
    let diff =
        similar::TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(old, new);
    format!("--- {}\n+++ {}\n{}", side("a", before), side("b", after), diff.unified_diff())
}
