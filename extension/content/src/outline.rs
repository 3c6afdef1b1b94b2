//! Outlines the page's structure for a bug report: its elements and attributes, but none of its
//! text.

use std::fmt::Write;

use wasm_bindgen::JsCast;
use web_sys::{Element, Node};

use crate::dom;

/// The attributes whose values are included, because they come from the site's code. Any other
/// value could contain somebody's words.
const PLAIN_ATTRIBUTES: &[&str] = &[
    "accept",
    "aria-busy",
    "aria-checked",
    "aria-disabled",
    "aria-haspopup",
    "aria-hidden",
    "aria-pressed",
    "class",
    "contenteditable",
    "data-app-shell-active-page",
    "data-d-component",
    "data-markdown-copy",
    "data-markdown-text-style",
    "data-message-author-role",
    "data-state",
    "data-talvt-turn-state",
    "data-testid",
    "data-type",
    "role",
    "type",
];
const MAX_LENGTH: usize = 1 << 20;
const MAX_DEPTH: usize = 80;

pub fn of_page() -> String {
    let mut outline = String::new();
    if let Some(body) = dom::document().body() {
        write_element(&body, 0, &mut outline);
    }
    outline
}

fn write_element(element: &Element, depth: usize, outline: &mut String) {
    let tag = element.local_name();
    if outline.len() > MAX_LENGTH || depth > MAX_DEPTH || matches!(&*tag, "script" | "style") {
        return;
    }
    let _ = write!(outline, "{:depth$}{tag}", "");
    for name in element.get_attribute_names().iter().filter_map(|name| name.as_string()) {
        // Include ids only inside a form, because a heading in a reply has an id made of its words.
        let is_control_id = name == "id" && element.closest("form").is_ok_and(|it| it.is_some());
        let value = element.get_attribute(&name);
        let _ = match value.filter(|_| is_control_id || PLAIN_ATTRIBUTES.contains(&&*name)) {
            Some(value) => write!(outline, " {name}={value:?}"),
            None => write!(outline, " {name}"),
        };
    }
    let has_text = dom::children(element).any(|child| child.node_type() == Node::TEXT_NODE);
    outline.push_str(if has_text { " (text)\n" } else { "\n" });
    for child in dom::children(element).filter_map(|child| child.dyn_into::<Element>().ok()) {
        write_element(&child, depth + 1, outline);
    }
}
