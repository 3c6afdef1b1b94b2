//! The shape of the page profile. Its values, and what each means, are in `page.toml`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Effort;

/// The built-in profile, as TOML.
pub const BUILT_IN: &str = include_str!("../page.toml");

/// A CSS selector list. An empty one matches nothing.
pub type Selector = String;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub site: Site,
    pub generations: BTreeMap<String, Generation>,
    pub picker: Picker,
    pub content: Content,
    pub stream: Stream,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Site {
    pub conversation_path: String,
    pub stale_page: Selector,
    pub signed_out: Selector,
    pub challenge: Selector,
    pub challenge_titles: Vec<String>,
    pub rate_limit: Selector,
    pub surface_buttons: Selector,
    pub work_labels: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Generation {
    pub form: Selector,
    pub editor: Selector,
    pub editor_filler: Selector,
    pub insertion: Vec<Insertion>,
    pub literal_attribute: String,
    pub send: Selector,
    pub stop: Selector,
    pub prompt: Selector,
    pub prompt_id_attribute: String,
    pub prompt_text: Selector,
    pub answer: Selector,
    pub last_answer_only: bool,
    pub answer_holder: Selector,
    pub answer_id_attribute: String,
    pub model_attribute: String,
    pub actions: Selector,
    pub generating: Selector,
    pub drawing: Selector,
    pub complete: Selector,
    pub error: Selector,
    pub widget_tags: Vec<String>,
    pub widget_directives: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Insertion {
    Literal,
    Paragraphs,
    Text,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Picker {
    pub trigger: Selector,
    pub menu: Selector,
    pub slider: Selector,
    pub slider_handle: Selector,
    pub model_row: Selector,
    pub effort_row: Selector,
    pub think_toggle: Selector,
    pub think_labels: Vec<String>,
    pub layouts: Vec<Vec<Effort>>,
    pub labels: BTreeMap<Effort, Vec<String>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    pub skip: Selector,
    pub partial: Selector,
    pub code_block: Selector,
    pub code_source_attribute: String,
    pub code_body: Selector,
    pub code_line: Selector,
    pub code_language_attribute: String,
    pub plain_code_labels: Vec<String>,
    pub math: Selector,
    pub display_math: Selector,
    pub math_source_attribute: String,
    pub math_source: Selector,
    pub citation: Selector,
    pub checkbox: Selector,
    pub tags: BTreeMap<String, Selector>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    pub send_paths: Vec<String>,
    pub resume_paths: Vec<String>,
    pub sandbox_recipients: Vec<String>,
    pub literal_tag: String,
    pub writing_block: String,
    pub reference_directive: String,
}

impl Profile {
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let Self { site, generations, picker, content, .. } = self;
        let shared = [
            &site.stale_page,
            &site.signed_out,
            &site.challenge,
            &site.rate_limit,
            &site.surface_buttons,
            &picker.trigger,
            &picker.menu,
            &picker.slider,
            &picker.slider_handle,
            &picker.model_row,
            &picker.effort_row,
            &picker.think_toggle,
            &content.skip,
            &content.partial,
            &content.code_block,
            &content.code_body,
            &content.code_line,
            &content.math,
            &content.display_math,
            &content.math_source,
            &content.citation,
            &content.checkbox,
        ];
        let of_generations = generations.values().flat_map(|generation| {
            [
                &generation.form,
                &generation.editor,
                &generation.editor_filler,
                &generation.send,
                &generation.stop,
                &generation.prompt,
                &generation.prompt_text,
                &generation.answer,
                &generation.answer_holder,
                &generation.actions,
                &generation.generating,
                &generation.drawing,
                &generation.complete,
                &generation.error,
            ]
        });
        shared.into_iter().chain(of_generations).chain(content.tags.values())
    }
}
