//! Tools that list files and search them.

use std::collections::BTreeMap;

use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_core::{Code, Result};

use super::{Access, MAX_TEXT_BYTES, Output, Site, Tool, ToolContext};
use crate::rules::path_glob;
use crate::text::{self, OUTPUT_BYTES};

const MAX_ENTRIES: usize = 400;
const MAX_HITS: usize = 200;
const MAX_HIT_BYTES: usize = 300;

/// List files and folders, except those that .gitignore matches.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    /// The folder to list. Defaults to the root.
    #[serde(default)]
    pub path: String,
    /// How many levels to list. Defaults to 2.
    pub depth: Option<u8>,
}

/// Find lines that match a regular expression. In a lane, any change by others under `path` then
/// counts as a conflict, so keep it narrow.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub pattern: String,
    /// The file or folder to search. Defaults to the root.
    #[serde(default)]
    pub path: String,
    /// Search only files that match this glob, such as `*.rs`.
    #[serde(default)]
    pub glob: String,
    #[serde(default)]
    pub ignore_case: bool,
}

impl Tool for Tree {
    const NAME: &str = "tree";
    const ACCESS: Access = Access::Reads;

    fn run(self, context: &ToolContext) -> Result<Output> {
        let depth = usize::from(self.depth.unwrap_or(2).max(1));
        context.open(|site| {
            let under = site.folder.readable(site.relative(&self.path))?;
            site.note(|seen| _ = seen.listings.insert((under.clone(), depth)))?;
            require!(site.folder.metadata(&under).is_some(), NotFound, "There is no {under}.");
            Ok(listing(&files_under(site, &under), under.split_terminator('/').count(), depth)
                .into())
        })
    }
}

impl Tool for Search {
    const NAME: &str = "search";
    const ACCESS: Access = Access::Reads;

    fn run(self, context: &ToolContext) -> Result<Output> {
        let pattern = RegexBuilder::new(&self.pattern).case_insensitive(self.ignore_case).build();
        let pattern = pattern.map_err(|error| {
            Code::InvalidRequest.because(format!("The pattern is wrong: {error}"))
        })?;
        let glob = format!("**/{}", if self.glob.is_empty() { "*" } else { &self.glob });
        let glob = path_glob(&glob, |_| {})
            .map_err(|error| Code::InvalidRequest.because(error.to_string()))?;
        context.open(|site| {
            let under = site.to_read(&self.path)?;
            require!(site.folder.metadata(&under).is_some(), NotFound, "There is no {under}.");
            let (mut found, mut hits, mut skipped) = (String::new(), 0, Vec::new());
            let mut garbled = Vec::new();
            for name in files_under(site, &under).into_iter().filter(|name| glob.is_match(name)) {
                // Skip symbolic links, which may point to a blocked file.
                if !site.folder.metadata(&name).is_some_and(|it| it.is_file()) {
                    continue;
                }
                let Ok(bytes) = site.folder.bytes(&name, MAX_TEXT_BYTES) else {
                    skipped.push(name);
                    continue;
                };
                let (whole, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
                if whole.contains('\0') {
                    skipped.extend((!text::is_media(&name)).then_some(name));
                    continue;
                }
                garbled.extend(has_errors.then(|| name.clone()));
                for (number, line) in (1..).zip(whole.lines()) {
                    let Some(hit) = pattern.find(line) else { continue };
                    if hits == MAX_HITS || found.len() > OUTPUT_BYTES {
                        return Ok((found + "[There are more. Narrow the search.]").into());
                    }
                    found += &format!("{name}:{number}: {}\n", excerpt(line, hit.start()));
                    hits += 1;
                }
            }
            if hits == 0 {
                found += "Nothing matches.";
            }
            if hits == 0 && skipped.len() + garbled.len() > 0 {
                found += "\n";
            }
            if !skipped.is_empty() {
                let names = solweb_core::text::some_of(skipped);
                found +=
                    &format!("[Not searched, being binary, too large or unreadable: {names}.]");
            }
            if !garbled.is_empty() {
                let names = solweb_core::text::some_of(garbled);
                found += &format!("[Not in UTF-8, so only their ASCII was searched: {names}.]");
            }
            Ok(found.into())
        })
    }
}

/// Returns a line or, if it is long, its part around the byte `at`.
fn excerpt(line: &str, at: usize) -> String {
    let start = at.saturating_sub(MAX_HIT_BYTES / 3).min(line.len().saturating_sub(MAX_HIT_BYTES));
    let (start, end) =
        (line.ceil_char_boundary(start), line.floor_char_boundary(start + MAX_HIT_BYTES));
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}

/// Returns the files at or below `under`. An ignored file or folder is included when it is
/// requested by name.
fn files_under(site: &Site, under: &str) -> Vec<String> {
    let names: Vec<_> = site.folder.walk(under, None).collect();
    if names.is_empty() && !under.is_empty() {
        site.folder.walk_all(under, None).collect()
    } else {
        names
    }
}

/// Formats a listing, reducing the depth until it fits. A folder that is not expanded shows its
/// number of files.
fn listing(names: &[String], above: usize, depth: usize) -> String {
    let mut entries = BTreeMap::<&str, usize>::new();
    for name in names {
        let end = name
            .match_indices('/')
            .nth(above + depth - 1)
            .map_or(name.len(), |(slash, _)| slash + 1);
        *entries.entry(&name[..end]).or_default() += 1;
    }
    if entries.len() > MAX_ENTRIES && depth > 1 {
        return listing(names, above, depth - 1);
    }
    let line = |(name, count): (&&str, &usize)| {
        if name.ends_with('/') { format!("{name} ({count})\n") } else { format!("{name}\n") }
    };
    let lines = solweb_core::text::clip(
        &entries.iter().take(MAX_ENTRIES).map(line).collect::<String>(),
        OUTPUT_BYTES,
    );
    match entries.len() {
        0 => "(none)".into(),
        count if count > MAX_ENTRIES => format!("{lines}[{} more]", count - MAX_ENTRIES),
        _ => lines,
    }
}
