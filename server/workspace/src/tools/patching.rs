//! Patches, as models write them. Their line numbers and counts are often wrong, so a hunk is found
//! by its text, and a number only chooses among equal places.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Output, Place, Tool};
use crate::{Error, Result, text};

/// Add, change, move or delete several files, all or none.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyPatch {
    /// A unified diff, or the `*** Begin Patch` form with `*** Add File:`, `*** Update File:`,
    /// `*** Move to:` and `*** Delete File:`.
    pub patch: String,
}

/// `from` is `None` for a new file, and `to` for one that is deleted.
struct FilePatch<'a> {
    from: Option<&'a str>,
    to: Option<&'a str>,
    hunks: Vec<Hunk<'a>>,
}

#[derive(Default)]
struct Hunk<'a> {
    /// How many lines come before it, by its header.
    place: Option<usize>,
    /// A line that it comes after.
    anchor: &'a str,
    at_end: bool,
    /// Whether the file ends in a line end, where the patch says.
    ends_line: Option<bool>,
    /// Each with its sign.
    lines: Vec<(char, &'a str)>,
}

impl Tool for ApplyPatch {
    const NAME: &str = "apply_patch";
    const ACCESS: Access = Access::Writes;

    fn run(self, place: &Place) -> Result<Output> {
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
                    Some(name) => {
                        now(name)?.ok_or_else(|| Error::NotFound(format!("There is no {name}.")))?
                    }
                    None => String::new(),
                };
                if let Some(name) = to.as_ref().filter(|_| to != from) {
                    require!(now(name)?.is_none(), Conflict, "{name} is there already.");
                    moved.extend(from.clone().map(|from| (name.clone(), from)));
                }
                edits.extend(from.map(|name| (name, None)));
                if let Some(name) = to {
                    let new = patched(&old, hunks).map_err(|why| {
                        Error::Invalid(format!("Nothing was changed. In {name}, {why}"))
                    })?;
                    edits.insert(name, Some(new));
                }
            }
            edits.retain(|name, new| new.is_some() || site.folder.metadata(name).is_some());
            let said = format!("Patched {}.", text::some_of(edits.keys()));
            site.apply(edits.into_iter().collect(), said, |name| moved.get(name).cloned())
        })
    }
}

fn parse(patch: &str) -> Result<Vec<FilePatch<'_>>> {
    let (mut files, mut lines) =
        (Vec::<FilePatch>::new(), patch.trim_end_matches(['\r', '\n']).lines().peekable());
    let is_unified = !patch.lines().any(|line| line.starts_with("*** "));
    let mut is_in_header = true;
    while let Some(line) = lines.next() {
        let after = |start: &str| line.strip_prefix(start).map(str::trim);
        let new_name =
            lines.peek().and_then(|next| next.strip_prefix("+++ ")).filter(|_| is_unified);
        if let Some((old, new)) = line.strip_prefix("--- ").zip(new_name) {
            files.push(FilePatch {
                from: unified_name(old, "a/"),
                to: unified_name(new, "b/"),
                hunks: Vec::new(),
            });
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
        } else if let Some(file) = files.last_mut().filter(|_| !is_in_header) {
            file.take_in(line, is_unified)?;
        } else {
            require!(
                !["rename ", "copy ", "new mode", "GIT binary", "Binary files"]
                    .iter()
                    .any(|start| line.starts_with(start)),
                Invalid,
                "A patch cannot hold {line:?}. To move a file, use the `*** Move to:` form."
            );
        }
    }
    require!(
        !files.is_empty(),
        Invalid,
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
                hunk.place =
                    start.map(|start| start.saturating_sub(usize::from(!range.ends_with(",0"))));
            }
            '@' => hunk.anchor = line.trim_matches('@').trim(),
            _ if line.trim() == "*** End of File" => hunk.at_end = true,
            _ => {
                return Err(Error::Invalid(format!(
                    "A line of a hunk must begin with a space, + or -, unlike {:?}.",
                    text::clip(line, 200)
                )));
            }
        }
        Ok(())
    }
}

/// Lines that stay keep their own line ends.
fn patched(old: &str, hunks: &[Hunk]) -> std::result::Result<String, String> {
    let ((mark, old), end) = (text::split_mark(old), text::line_end(old));
    let lines: Vec<_> = old.split_inclusive('\n').collect();
    let (mut new, mut done) = (Vec::<String>::new(), 0);
    let mut ends_line = old.is_empty() || old.ends_with('\n');
    for (number, hunk) in (1..).zip(hunks) {
        let start = find(&lines, done, hunk)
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

fn find(lines: &[&str], mut from: usize, hunk: &Hunk) -> std::result::Result<usize, &'static str> {
    if !hunk.anchor.is_empty() {
        from += lines[from..]
            .iter()
            .position(|line| line.contains(hunk.anchor))
            .ok_or("has an @@ line that is not there")?;
    }
    let sought: Vec<_> = hunk
        .lines
        .iter()
        .filter(|(sign, _)| *sign != '+')
        .map(|(_, text)| text.trim_end())
        .collect();
    if sought.is_empty() {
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
        Some(place) => places.min_by_key(|at| at.abs_diff(place)),
        None => {
            let first = places.next();
            if hunk.anchor.is_empty() && from == 0 && places.next().is_some() {
                return Err("fits in several places; give more lines around it");
            }
            first
        }
    };
    found.ok_or("does not match")
}
