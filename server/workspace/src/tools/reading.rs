//! Tools that read a file, view an image, or show changes.

use base64::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use solweb_core::{Code, Result};

use super::{Access, Image, MAX_TEXT_BYTES, Output, Shown, Tool, ToolContext};
use crate::text::{self, OUTPUT_BYTES};

const MAX_IMAGE_BYTES: usize = 5 << 20;
const SIGNATURES: [(&[u8], &str); 4] =
    [(b"\x89PNG", "png"), (b"\xff\xd8\xff", "jpeg"), (b"GIF8", "gif"), (b"RIFF", "webp")];

/// Read a text file, with line numbers. A long file is returned in parts.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    pub path: String,
    /// The first line to return, counting from 1.
    pub offset: Option<usize>,
    /// The most lines to return.
    pub limit: Option<usize>,
}

/// View a PNG, JPEG, GIF or WebP image.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ViewImage {
    pub path: String,
}

/// Show your lane's changes as a diff. With no lane, show the workspace's uncommitted changes.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowChanges {}

/// Show the workspace's git status. Changes made only in a lane are not included.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitStatus {}

/// Show the workspace's changes since its last git commit, excluding those only in a lane.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitDiff {
    /// Show only this file or folder.
    #[serde(default)]
    pub path: String,
}

impl Tool for Read {
    const NAME: &str = "read";
    const ACCESS: Access = Access::Reads;

    fn run(self, context: &ToolContext) -> Result<Output> {
        let (name, whole) = context.open(|site| {
            let name = site.to_read(&self.path)?;
            site.folder.text(&name, MAX_TEXT_BYTES).map(|whole| (name, whole))
        })?;
        let (first, count) = (self.offset.unwrap_or(1).max(1), whole.lines().count());
        let mut shown =
            format!("{name}: {count} lines, sha256 {}\n", solweb_core::text::digest(&whole));
        let mut next = None;
        for (taken, (number, line)) in
            (1..).zip(text::split_mark(&whole).1.lines()).skip(first - 1).enumerate()
        {
            let is_full = taken > 0 && shown.len() + line.len() > OUTPUT_BYTES;
            if is_full || self.limit.is_some_and(|limit| taken >= limit) {
                shown += &format!("[Read on with offset {number}.]");
                next = next.or(Some(number));
                break;
            }
            shown += &format!("{number}\t{}\n", solweb_core::text::clip(line, OUTPUT_BYTES));
            if line.len() > OUTPUT_BYTES {
                shown += "[That line is too long to show whole. Change this file with `edit`.]\n";
                next = Some(number);
            }
        }
        Ok(Output { shown: Some(Shown { name, first, next }), ..shown.into() })
    }
}

impl Tool for ViewImage {
    const NAME: &str = "view_image";
    const ACCESS: Access = Access::Reads;

    fn run(self, context: &ToolContext) -> Result<Output> {
        let bytes =
            context.open(|site| site.folder.bytes(&site.to_read(&self.path)?, MAX_IMAGE_BYTES))?;
        let is_its = |(start, format): &&(&[u8], &str)| {
            bytes.starts_with(start) && (*format != "webp" || bytes.get(8..12) == Some(b"WEBP"))
        };
        let unknown = || {
            Code::InvalidRequest
                .because(format!("{} is not a PNG, JPEG, GIF or WebP image.", self.path))
        };
        let media_type = format!("image/{}", SIGNATURES.iter().find(is_its).ok_or_else(unknown)?.1);
        let name = self.path.rsplit(['/', '\\']).next().unwrap_or_default().into();
        let image = Some(Image { name, media_type, base64: BASE64_STANDARD.encode(&bytes) });
        Ok(Output { image, ..format!("{} is attached.", self.path).into() })
    }
}

impl Tool for ShowChanges {
    const NAME: &str = "show_changes";
    const ACCESS: Access = Access::Reads;

    fn run(self, context: &ToolContext) -> Result<Output> {
        let Some(lane) = &context.lane else {
            let (status, diff) =
                (GitStatus {}.run(context)?.text, GitDiff::default().run(context)?.text);
            return Ok(
                format!("{}\n{diff}", solweb_core::text::clip(&status, OUTPUT_BYTES / 6)).into()
            );
        };
        let changes = context.workspace.changes(lane, OUTPUT_BYTES)?;
        Ok(format!(
            "Revision {}. Files changed: {}.\n{}",
            changes.revision,
            changes.files.len(),
            changes.diff
        )
        .into())
    }
}

impl Tool for GitStatus {
    const NAME: &str = "git_status";
    const ACCESS: Access = Access::Reads;

    fn run(self, context: &ToolContext) -> Result<Output> {
        Ok(solweb_core::text::clip(&context.workspace.git_status()?, OUTPUT_BYTES).into())
    }
}

impl Tool for GitDiff {
    const NAME: &str = "git_diff";
    const ACCESS: Access = Access::Reads;

    fn run(self, context: &ToolContext) -> Result<Output> {
        let (diff, rest) = context.workspace.git_diff(&self.path)?;
        let diff = if diff.is_empty() {
            "No tracked file has changed.".into()
        } else {
            solweb_core::text::clip(&diff, OUTPUT_BYTES)
        };
        Ok(if rest.is_empty() {
            diff
        } else {
            format!("{diff}[Also changed: {}]", solweb_core::text::some_of(rest))
        }
        .into())
    }
}
