//! Putting text into the editor exactly, and reading it back.

use solweb_wire::profile::Insertion;
use solweb_wire::{Cause, Effort, Fault};
use wasm_bindgen::{JsCast, JsValue, UnwrapThrowExt};
use wasm_bindgen_futures::JsFuture;
use web_sys::{Element, HtmlBrElement, HtmlDocument, InputEvent, InputEventInit, Node};

use crate::dom::{self, ElementExt};
use crate::likeness::reads_back;
use crate::notices::Notices;
use crate::page::Page;
use crate::wake::Wake;

const TAKE_UP_LIMIT_MS: f64 = 5_000.0;

/// What the editor holds. `innerText` would add and drop blank lines.
pub fn text(page: Page) -> Option<String> {
    let editor = page.in_form(&page.generation.editor)?;
    let mut text = String::new();
    for (index, block) in dom::children(&editor).enumerate() {
        if index > 0 {
            text.push('\n');
        }
        push_text(&block, &page.generation.editor_filler, &mut text);
    }
    Some(text)
}

/// The drafts that the site may be about to put back, where they can be seen.
pub fn stored_drafts(page: Page) -> Vec<String> {
    let read =
        || dom::window().local_storage().ok()??.get_item(&page.profile.site.drafts_key).ok()?;
    let stored: serde_json::Value =
        read().and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
    let drafts = stored["drafts"].as_array().into_iter().flatten();
    drafts.filter_map(|draft| draft["content"].as_str().map(Into::into)).collect()
}

/// Appends a node's text, with a line end for each `<br>` that is not a `filler`.
pub fn push_text(node: &Node, filler: &str, text: &mut String) {
    // A prompt has thousands of nodes, and a string is the dearest thing to pass to the page.
    let fillers = node.dyn_ref::<Element>().map(|it| it.all(filler)).unwrap_or_default();
    push_node(node, &fillers, text);
}

fn push_node(node: &Node, fillers: &[Element], text: &mut String) {
    if node.node_type() == Node::TEXT_NODE {
        text.extend(node.node_value());
    } else if node.is_instance_of::<HtmlBrElement>() {
        text.extend(fillers.iter().all(|it| **it != *node).then_some('\n'));
    } else {
        dom::children(node).for_each(|child| push_node(&child, fillers, text));
    }
}

/// The Send button, if a click on it would send exactly `prompt`.
pub fn send_button(page: Page, prompt: &str) -> Option<Element> {
    let button = page.in_form(&page.generation.send).filter(|button| !button.is_disabled())?;
    reads_back(prompt, &text(page)?).then_some(button)
}

/// Replaces what the editor holds.
pub async fn fill(page: Page<'_>, wake: &Wake, prompt: &str, effort: Effort) -> Result<(), Fault> {
    for &method in &page.generation.insertion {
        insert(page, method, prompt);
        // The editor takes a change up in a microtask, and may redraw it.
        drop(JsFuture::from(js_sys::Promise::resolve(&JsValue::NULL)).await);
        if becomes_sendable(page, wake, prompt, effort).await? {
            return Ok(());
        }
    }
    let fault = if text(page).is_some_and(|held| reads_back(prompt, &held)) {
        Cause::PageUnknown.because("The prompt is in the editor, but there is no Send button.")
    } else {
        Cause::PromptAltered.because("The editor changed the prompt, so it was not sent.")
    };
    clear(page);
    Err(fault)
}

pub async fn becomes_sendable(
    page: Page<'_>,
    wake: &Wake,
    prompt: &str,
    effort: Effort,
) -> Result<bool, Fault> {
    let ready = wake.until(TAKE_UP_LIMIT_MS, || {
        Notices::on(page).allow(effort)?;
        Ok(send_button(page, prompt))
    });
    Ok(ready.await?.is_some())
}

/// Enough to bring up the Send button.
pub fn type_sample(page: Page) {
    page.generation.insertion.iter().take(1).for_each(|&method| insert(page, method, "."));
}

/// The site would keep the text as a draft, and put it back in other tabs.
pub fn clear(page: Page) {
    if select_all(page).is_some() {
        command("delete", "");
    }
}

fn insert(page: Page, method: Insertion, prompt: &str) {
    let Some(editor) = select_all(page) else { return };
    let escaped = html_escape::encode_text(prompt);
    match method {
        Insertion::Literal => {
            let attribute = &page.generation.literal_attribute;
            // A <br> at the very end only holds its line open, and is dropped.
            let last_line = if prompt.ends_with('\n') { "<br>" } else { "" };
            let lines = escaped.replace('\n', "<br>") + last_line;
            command("insertHTML", &format!("<span {attribute}=\"\">{lines}</span>"));
        }
        Insertion::Paragraphs => {
            let mut html = String::new();
            for line in escaped.split('\n') {
                html.extend(["<p>", line, "</p>"]);
            }
            editor.set_inner_html(&html);
            let init = InputEventInit::new();
            init.set_bubbles(true);
            let event = InputEvent::new_with_event_init_dict("input", &init).unwrap_throw();
            drop(editor.dispatch_event(&event));
        }
        Insertion::Text => command("insertText", prompt),
    }
}

fn select_all(page: Page) -> Option<Element> {
    let editor = page.in_form(&page.generation.editor)?;
    editor.focus();
    dom::window().get_selection().ok()??.select_all_children(&editor).ok()?;
    Some(editor)
}

fn command(name: &str, value: &str) {
    // Whether it worked is judged by reading back.
    let document: HtmlDocument = dom::document().unchecked_into();
    drop(document.exec_command_with_show_ui_and_value(name, false, value));
}
