//! Applies patches as models write them. Their line numbers and counts are often wrong, so a hunk
//! is located by its text, and its line number only chooses among equal matches.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_core::{Code, Result};

use super::{Access, Output, Tool, ToolContext, losses};
use crate::text;

/// Add, change, move or delete several files atomically.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyPatch {
    /// A unified diff, or the `*** Begin Patch` format with `*** Add File:`, `*** Update File:`,
    /// `*** Move to:` and `*** Delete File:`.
    pub patch: String,
}

/// The part of a patch for one file. `from` is `None` for a new file, and `to` is `None` for a
/// deleted one.
struct FilePatch<'a> {
    from: Option<&'a str>,
    to: Option<&'a str>,
    hunks: Vec<Hunk<'a>>,
}

#[derive(Default)]
struct Hunk<'a> {
    /// The number of lines before the hunk, according to its header.
    place: Option<usize>,
    /// The text of a line that the hunk must come after.
    anchor: &'a str,
    /// The section heading. Unlike `anchor` it is only a hint, because git truncates it and it may
    /// be above the previous hunk.
    heading: &'a str,
    at_end: bool,
    /// Whether the file ends with a newline, if the patch says.
    ends_line: Option<bool>,
    /// The hunk's lines, each with its prefix: a space, `+` or `-`.
    lines: Vec<(char, &'a str)>,
}

impl Tool for ApplyPatch {
    const NAME: &str = "apply_patch";
    const ACCESS: Access = Access::Writes;

    fn run(self, place: &ToolContext) -> Result<Output> {
        let patches = parse(&self.patch)?;
        place.open(|site| {
            let (mut edits, mut moved) =
                (BTreeMap::<String, Option<String>>::new(), BTreeMap::new());
            for FilePatch { from, to, hunks } in &patches {
                let [from, to] =
                    [from, to].map(|path| path.map(|path| site.to_write(path)).transpose());
                let (from, to) = (from?, to?);
                let now = |name: &String| {
                    edits.get(name).cloned().map_or_else(|| site.old_text(name), Ok)
                };
                let old = match &from {
                    // Do not read a file that is only being deleted, because it may be binary.
                    Some(name)
                        if to.is_none()
                            && hunks.is_empty()
                            && site.folder.metadata(name).is_some() =>
                    {
                        String::new()
                    }
                    Some(name) => now(name)?
                        .ok_or_else(|| Code::NotFound.because(format!("There is no {name}.")))?,
                    None => String::new(),
                };
                if let Some(name) = to.as_ref().filter(|_| to != from) {
                    require!(now(name)?.is_none(), Conflict, "{name} is there already.");
                    require!(!site.is_unseen(name), Refused, "Read {name} before you replace it.");
                    moved.extend(from.clone().map(|from| (name.clone(), from)));
                }
                let new = patched(&old, hunks).map_err(|why| {
                    let name = from.as_ref().or(to.as_ref()).map_or("", String::as_str);
                    Code::InvalidRequest.because(format!("Nothing was changed. In {name}, {why}"))
                })?;
                to.iter().try_for_each(|name| losses::refuse_emptying(name, &old, &new))?;
                edits.extend(from.map(|name| (name, None)));
                edits.extend(to.map(|name| (name, Some(new))));
            }
            edits.retain(|name, new| new.is_some() || site.folder.metadata(name).is_some());
            let said = format!("Patched {}.", solweb_core::text::some_of(edits.keys()));
            site.apply(edits.into_iter().collect(), said, |name| moved.get(name).cloned())
        })
    }
}

fn parse(patch: &str) -> Result<Vec<FilePatch<'_>>> {
    let mut patch = patch.trim_end_matches(['\r', '\n']);
    if patch.trim_start().starts_with("```") {
        patch = patch.trim_end().trim_end_matches('`');
    }
    let (mut files, mut lines) = (Vec::<FilePatch>::new(), patch.lines().peekable());
    let is_unified = !patch.lines().any(|line| line.starts_with("*** "));
    let (mut is_in_header, mut git_name) = (true, None);
    while let Some(line) = lines.next() {
        let after = |start: &str| line.strip_prefix(start).map(str::trim);
        let new_name =
            lines.peek().and_then(|next| next.strip_prefix("+++ ")).filter(|_| is_unified);
        if let Some((old, new)) = line.strip_prefix("--- ").zip(new_name) {
            require!(
                !old.starts_with('"') && !new.starts_with('"'),
                InvalidRequest,
                "Write the names in {line:?} as they are, with no quotes or escapes."
            );
            let (from, to) = (unified_name(old, "a/"), unified_name(new, "b/"));
            // git's own header has named this file already.
            files.pop_if(|file| {
                is_in_header && file.hunks.is_empty() && (file.from, file.to) == (from, to)
            });
            files.push(FilePatch { from, to, hunks: Vec::new() });
            lines.next();
            is_in_header = false;
        } else if let Some(path) =
            after("*** Add File:").or(after("*** Update File:")).or(after("*** Delete File:"))
        {
            let unless = |verb| (!line.starts_with(verb)).then_some(path);
            files.push(FilePatch {
                from: unless("*** Add"),
                to: unless("*** Delete"),
                hunks: Vec::new(),
            });
            is_in_header = false;
        } else if line.starts_with("diff ") || line.trim() == "*** End Patch" {
            is_in_header = true;
            git_name = line.rsplit_once(" b/").map(|(_, name)| name);
        } else if is_in_header
            && (line == "new file mode 100644" || line.starts_with("deleted file mode"))
        {
            // An empty file has no `---` and `+++` lines, so this header is all there is.
            let name = git_name.ok_or_else(|| {
                Code::InvalidRequest.because(format!("{line:?} belongs to no file."))
            })?;
            let (from, to) =
                if line.starts_with("new") { (None, Some(name)) } else { (Some(name), None) };
            files.push(FilePatch { from, to, hunks: Vec::new() });
        } else if let Some(file) = files.last_mut().filter(|_| !is_in_header) {
            file.take_in(line, is_unified)?;
        } else {
            require!(
                !["rename ", "copy ", "new mode", "new file mode", "GIT binary", "Binary files"]
                    .iter()
                    .any(|start| line.starts_with(start)),
                InvalidRequest,
                "A patch cannot hold {line:?}. To move a file, use the `*** Move to:` form; to set a mode, a command."
            );
        }
    }
    for FilePatch { from, hunks, .. } in &mut files {
        let Some(Hunk { lines, .. }) = hunks.last_mut() else { continue };
        // Blank lines between two files belong to neither.
        while lines.pop_if(|line| *line == (' ', "")).is_some() {}
        // Models often leave the `+` off a new file's blank lines.
        for line in lines.iter_mut().filter(|line| from.is_none() && **line == (' ', "")) {
            line.0 = '+';
        }
    }
    require!(
        !files.is_empty(),
        InvalidRequest,
        "The patch names no file. Begin each with `--- a/path` and `+++ b/path`."
    );
    Ok(files)
}

fn unified_name<'a>(header: &'a str, prefix: &str) -> Option<&'a str> {
    let name = header.split('\t').next()?.trim();
    (name != "/dev/null").then(|| name.strip_prefix(prefix).unwrap_or(name))
}

impl<'a> FilePatch<'a> {
    fn take_in(&mut self, line: &'a str, is_unified: bool) -> Result<()> {
        if let Some(path) = line.strip_prefix("*** Move to:") {
            self.to = Some(path.trim());
            return Ok(());
        }
        if self.hunks.is_empty() || line.starts_with("@@") {
            self.hunks.push(Hunk::default());
        }
        let Some(hunk) = self.hunks.last_mut() else { return Ok(()) };
        match line.chars().next().unwrap_or(' ') {
            sign @ (' ' | '+' | '-') => hunk.lines.push((sign, line.get(1..).unwrap_or_default())),
            '\\' => hunk.ends_line = Some(hunk.lines.last().is_some_and(|(sign, _)| *sign == '-')),
            '@' if is_unified || line.starts_with("@@ -") => {
                let range = line.split(' ').nth(1).unwrap_or_default().trim_start_matches('-');
                let start = range.split(',').next().and_then(|start| start.parse::<usize>().ok());
                let texts = line.split("@@").map(str::trim);
                let mut texts = texts.filter(|it| !it.trim_matches('.').is_empty());
                hunk.heading = texts.find(|it| !it.starts_with('-')).unwrap_or_default();
                hunk.place =
                    start.map(|start| start.saturating_sub(usize::from(!range.ends_with(",0"))));
            }
            '@' => hunk.anchor = line.trim_matches('@').trim(),
            _ if line.trim() == "*** End of File" => hunk.at_end = true,
            _ => {
                return Err(Code::InvalidRequest.because(format!(
                    "A line of a hunk must begin with a space, + or -, unlike {:?}.",
                    solweb_core::text::clip(line, 200)
                )));
            }
        }
        Ok(())
    }
}

/// Returns `old` with the hunks applied. Unchanged lines keep their line endings.
fn patched(old: &str, hunks: &[Hunk]) -> std::result::Result<String, String> {
    let ((mark, old), end) = (text::split_mark(old), text::line_end(old));
    let lines: Vec<_> = old.split_inclusive('\n').collect();
    let (mut new, mut done) = (Vec::<String>::new(), 0);
    let mut ends_line = old.is_empty() || old.ends_with('\n');
    let mut anchors = BTreeSet::new();
    for (number, hunk) in (1..).zip(hunks) {
        let is_anchor_repeated = !anchors.insert(hunk.anchor);
        let start = find(&lines, done, hunk, is_anchor_repeated)
            .map_err(|why| format!("hunk {number} {why}. Read the file again."))?;
        new.extend(lines[done..start].iter().map(|line| line.to_string()));
        done = start;
        for (sign, text) in &hunk.lines {
            match sign {
                '+' => new.push(format!("{text}{end}")),
                ' ' => new.push(lines[done].into()),
                _ => {}
            }
            done += usize::from(*sign != '+');
        }
        ends_line = hunk.ends_line.unwrap_or(ends_line);
    }
    new.extend(lines[done..].iter().map(|line| line.to_string()));
    new.iter_mut().filter(|line| !line.ends_with('\n')).for_each(|line| *line += end);
    if let Some(last) = new.last_mut().filter(|_| !ends_line) {
        last.truncate(last.trim_end_matches(['\r', '\n']).len());
    }
    Ok(format!("{mark}{}", new.concat()))
}

fn find(
    lines: &[&str],
    mut from: usize,
    hunk: &Hunk,
    is_anchor_repeated: bool,
) -> std::result::Result<usize, &'static str> {
    const AMBIGUOUS: &str = "fits in several places; give more lines around it";
    // A repeated anchor means either the same section again or the next one with that line.
    let mut next_section = None;
    if !hunk.anchor.is_empty() {
        match line_of(&lines[from..], hunk.anchor) {
            found if is_anchor_repeated => next_section = found.map(|offset| from + offset),
            Some(offset) => from += offset,
            None if line_of(lines, hunk.anchor).is_some() => {
                return Err(
                    "has an @@ line above the hunk before it; give hunks in the file's order",
                );
            }
            None => return Err("has an @@ line that is not there"),
        }
    }
    let sought: Vec<_> = hunk
        .lines
        .iter()
        .filter(|(sign, _)| *sign != '+')
        .map(|(_, text)| text.trim_end())
        .collect();
    if sought.is_empty() {
        if is_anchor_repeated && !hunk.anchor.is_empty() {
            return if hunk.lines.is_empty() {
                Ok(from)
            } else {
                next_section.map(|at| at + 1).ok_or(AMBIGUOUS)
            };
        }
        if hunk.place.is_none() && !hunk.heading.is_empty() && !lines.is_empty() {
            let offset = line_of(&lines[from..], hunk.heading);
            return offset.map(|it| from + it + 1).ok_or("has an @@ line that is not there");
        }
        let after_anchor =
            (!hunk.anchor.is_empty()).then_some(from + usize::from(!hunk.lines.is_empty()));
        return Ok(hunk.place.or(after_anchor).unwrap_or(lines.len()).clamp(from, lines.len()));
    }
    let fits =
        |window: &[&str]| window.iter().map(|line| line.trim_end()).eq(sought.iter().copied());
    let mut places = (from..)
        .zip(lines[from..].windows(sought.len()))
        .filter(|(_, it)| fits(it))
        .map(|(at, _)| at);
    let found = match hunk.place {
        _ if hunk.at_end => places.last(),
        Some(place) => {
            let section = line_of(lines, hunk.heading).filter(|_| !hunk.heading.is_empty());
            places.min_by_key(|at| (section.is_some_and(|start| *at < start), at.abs_diff(place)))
        }
        None => {
            let first = places.next();
            let is_ambiguous = match (first, next_section) {
                _ if hunk.anchor.is_empty() => places.next().is_some(),
                (Some(first), Some(section)) => first < section && places.any(|at| at >= section),
                _ => false,
            };
            if is_ambiguous {
                return Err(AMBIGUOUS);
            }
            first
        }
    };
    found.ok_or("does not match")
}

/// Returns the index of the first line that equals `text`, or failing that contains it as whole
/// words, or failing that contains it at all.
fn line_of(lines: &[&str], text: &str) -> Option<usize> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let has_words = |line: &&str| {
        line.match_indices(text).any(|(at, _)| {
            !line[..at].ends_with(is_word) && !line[at + text.len()..].starts_with(is_word)
        })
    };
    (lines.iter().position(|line| line.trim() == text))
        .or_else(|| lines.iter().position(has_words))
        .or_else(|| lines.iter().position(|line| line.contains(text)))
}
