//! Inserts text into the editor exactly, and reads it back.

use solweb_wire::profile::Insertion;
use solweb_wire::{Cause, Effort, Fault, Hint, unlinking};
use wasm_bindgen::{JsCast, JsValue, UnwrapThrowExt};
use wasm_bindgen_futures::JsFuture;
use web_sys::{Element, HtmlBrElement, HtmlDocument, InputEvent, InputEventInit, Node};

use crate::change_watcher::ChangeWatcher;
use crate::dom::{self, ElementExt};
use crate::fallback::{self, buttons};
use crate::fuzzy_match::reads_back;
use crate::notices::Notices;
use crate::page::Page;

/// An editor keeps no mark on text that it takes for plain typing, so this has two lines.
const SAMPLE: &str = ".\n.";
const ACCEPT_TIMEOUT_MS: f64 = 5_000.0;
/// How long to wait for the profile's Send button on a page that is known to have changed.
const RENAMED_TIMEOUT_MS: f64 = 1_000.0;

/// Returns the editor's text. It avoids `innerText`, which would add and drop blank lines.
pub fn text(page: Page) -> Option<String> {
    let editor = page.in_form(&page.generation.editor)?;
    let mut text = String::new();
    let filler = &page.generation.editor_filler;
    let is_block = |node: &Node| node.dyn_ref::<Element>().is_none_or(|it| !it.is(filler));
    for (index, block) in dom::children(&editor).filter(is_block).enumerate() {
        if index > 0 {
            text.push('\n');
        }
        push_text(&block, filler, &mut text);
    }
    Some(text)
}

/// Appends a node's text, with a newline for each `<br>`. Elements that match `filler` are skipped.
pub fn push_text(node: &Node, filler: &str, text: &mut String) {
    if node.node_type() == Node::TEXT_NODE {
        return text.extend(node.node_value());
    }
    // Avoid the selector check where possible: a string is the most expensive thing to pass to the
    // page, and a `<br>` can be a filler only if it comes last.
    let is_break = node.is_instance_of::<HtmlBrElement>();
    let may_be_filler = !is_break || node.next_sibling().is_none();
    if may_be_filler && node.dyn_ref::<Element>().is_some_and(|element| element.is(filler)) {
        return;
    }
    text.extend(is_break.then_some('\n'));
    dom::children(node).for_each(|child| push_text(&child, filler, text));
}

/// A prompt as it was typed into the editor.
pub struct Typed {
    pub text: String,
    pub insertion: Insertion,
    /// The insertion method to try if this one alters the prompt.
    pub next: Option<Insertion>,
}

impl Typed {
    /// Returns the Send button, if a click on it should send exactly this text.
    pub fn send_button(&self, page: Page) -> Result<Element, Fault> {
        let fault = Cause::PromptAltered.because("The editor's text changed before the send.");
        match self.next {
            Some(next) if self.is_formatted(page) => Err(fault.hinting(Hint::Insertion(next))),
            _ => send_button(page, &self.text)?.ok_or(fault),
        }
    }

    /// Returns whether the editor has added a link, or other formatting that makes it send
    /// Markdown.
    fn is_formatted(&self, page: Page) -> bool {
        let generation = page.generation;
        let Some(editor) = page.in_form(&generation.editor) else { return false };
        let is_text = |element: &Element| {
            element.inside(&generation.editor_filler).is_none_or(|it| !editor.contains(Some(&it)))
        };
        self.insertion != Insertion::Code
            && editor.all(&generation.editor_formatting).iter().any(is_text)
    }
}

/// Returns the Send button, if the editor holds `prompt`. Fails if it is unclear which that is.
pub fn send_button(page: Page, prompt: &str) -> Result<Option<Element>, Fault> {
    let mut buttons = page.all_in_form(&page.generation.send);
    buttons.retain(|button| !button.is_disabled() && !button.is(&page.generation.stop));
    let button = fallback::sole(buttons, "buttons that could be Send")?;
    Ok(button.filter(|_| text(page).is_some_and(|held| reads_back(prompt, &held))))
}

/// Replaces the editor's content with `prompt`. Tries each insertion method, starting at `first`,
/// until the result looks exact.
pub async fn fill(
    page: Page<'_>,
    change_watcher: &ChangeWatcher,
    prompt: &str,
    effort: Effort,
    first: Option<Insertion>,
) -> Result<Typed, Fault> {
    buttons::note_rest(page);
    let filled = try_each_way(page, change_watcher, prompt, effort, first).await;
    if filled.is_err() {
        clear(page).await;
    }
    filled
}

async fn try_each_way(
    page: Page<'_>,
    change_watcher: &ChangeWatcher,
    prompt: &str,
    effort: Effort,
    first: Option<Insertion>,
) -> Result<Typed, Fault> {
    if page.generation.insertion.is_empty() {
        find_insertion(page).await;
    }
    let ways = ways(&page.generation.insertion, first, prompt);
    let mut formatted = None;
    for (index, &insertion) in ways.iter().enumerate() {
        let typing = type_in(page, prompt, insertion, ways.get(index + 1).copied());
        let typed = change_watcher.ignoring(typing).await;
        if has_lost_its_mark(page, &typed) {
            find_insertion(page).await;
            return Box::pin(try_each_way(page, change_watcher, prompt, effort, None)).await;
        }
        if typed.is_formatted(page) && typed.next.is_some() {
            formatted = formatted.or(Some(insertion));
        } else if brings_send(page, change_watcher, &typed, effort).await? {
            return Ok(typed);
        }
    }
    // What looked like formatting may be harmless. The page's request will show whether it is.
    if let Some(insertion) = formatted {
        let typed = type_in(page, prompt, insertion, None).await;
        if becomes_sendable(page, change_watcher, &typed.text, effort).await? {
            return Ok(typed);
        }
    }
    let fault = if text(page).is_some_and(|held| reads_back(prompt, &unlinking::fix_urls(&held))) {
        Cause::PageUnknown.because("The prompt is in the editor, but there is no Send button.")
    } else {
        Cause::PromptAltered.because("The editor changed the prompt, so it was not sent.")
    };
    Err(fault)
}

/// Returns whether the editor has dropped the span that makes text literal. It would then send the
/// text as escaped Markdown.
fn has_lost_its_mark(page: Page, typed: &Typed) -> bool {
    let mark = format!("[{}]", page.generation.literal_attribute);
    let is_unmarked = |editor: Element| editor.first(&mark).is_none() && !editor.text().is_empty();
    matches!(typed.insertion, Insertion::Literal | Insertion::Unlinked)
        && typed.text.trim().contains('\n')
        && page.in_form(&page.generation.editor).is_some_and(is_unmarked)
}

/// Finds how to type into an unknown editor. One that keeps a code block sends Markdown, and only
/// such a block is safe from its escaping. Any other is taken to send plain text.
async fn find_insertion(page: Page<'_>) {
    type_in(page, SAMPLE, Insertion::Code, None).await;
    let has_code =
        page.in_form(&page.generation.editor).is_some_and(|it| it.first("pre").is_some());
    let ways =
        if has_code { vec![Insertion::Code] } else { vec![Insertion::Paragraphs, Insertion::Text] };
    fallback::adopt(&page.key("insertion"), &page.generation.insertion, ways);
}

/// Waits for Send. If the text is right but the profile's Send does not come, this looks for it by
/// its role, and types again.
async fn brings_send(
    page: Page<'_>,
    change_watcher: &ChangeWatcher,
    typed: &Typed,
    effort: Effort,
) -> Result<bool, Fault> {
    let timeout = if fallback::is_in_use() { RENAMED_TIMEOUT_MS } else { ACCEPT_TIMEOUT_MS };
    if wait_for_send(page, change_watcher, &typed.text, effort, timeout).await? {
        return Ok(true);
    }
    let is_exact = text(page).is_some_and(|held| reads_back(&typed.text, &held));
    if is_exact && page.in_form(&page.generation.send).is_none() {
        buttons::find_send(page, change_watcher).await?;
        insert(page, typed.insertion, &typed.text);
    } else if timeout == ACCEPT_TIMEOUT_MS {
        return Ok(false);
    }
    becomes_sendable(page, change_watcher, &typed.text, effort).await
}

/// Returns the insertion methods to try, skipping one that would type the same as the one before
/// it.
fn ways(all: &[Insertion], first: Option<Insertion>, prompt: &str) -> Vec<Insertion> {
    let mut ways = all[all.iter().position(|way| Some(*way) == first).unwrap_or(0)..].to_vec();
    if !prompt.contains(unlinking::SEPARATOR) {
        ways.dedup_by(|way, before| [*before, *way] == [Insertion::Literal, Insertion::Unlinked]);
    }
    ways
}

async fn type_in(
    page: Page<'_>,
    prompt: &str,
    insertion: Insertion,
    next: Option<Insertion>,
) -> Typed {
    // New content would inherit a link or a block that it replaced.
    clear(page).await;
    let text = match insertion {
        Insertion::Unlinked => unlinking::break_urls(prompt),
        _ => prompt.to_owned(),
    };
    insert(page, insertion, &text);
    take_up().await;
    Typed { text, insertion, next }
}

/// Yields to the editor, which processes a change in a microtask and may redraw it.
async fn take_up() {
    // A resolved promise cannot fail.
    let _ = JsFuture::from(js_sys::Promise::resolve(&JsValue::NULL)).await;
}

pub async fn becomes_sendable(
    page: Page<'_>,
    change_watcher: &ChangeWatcher,
    prompt: &str,
    effort: Effort,
) -> Result<bool, Fault> {
    wait_for_send(page, change_watcher, prompt, effort, ACCEPT_TIMEOUT_MS).await
}

async fn wait_for_send(
    page: Page<'_>,
    change_watcher: &ChangeWatcher,
    prompt: &str,
    effort: Effort,
    timeout_ms: f64,
) -> Result<bool, Fault> {
    let ready = change_watcher.until(timeout_ms, || {
        Notices::on(page).allow(effort)?;
        send_button(page, prompt)
    });
    Ok(ready.await?.is_some())
}

/// Returns whether a draft is what a check of the page has typed. The site may store it as Markdown.
pub fn is_sample(draft: &str) -> bool {
    draft.chars().all(|letter| letter.is_whitespace() || ".`\\".contains(letter))
}

/// Types just enough to make the Send button appear.
pub async fn type_sample(page: Page<'_>, change_watcher: &ChangeWatcher) -> Result<(), Fault> {
    fill(page, change_watcher, SAMPLE, Effort::Auto, None).await.map(drop)
}

/// Empties the editor. Otherwise the site would keep the text as a draft, and restore it in other
/// tabs.
pub async fn clear(page: Page<'_>) {
    let Some(editor) = page.in_form(&page.generation.editor) else { return };
    let is_formatted =
        editor.first("pre").or(editor.first(&page.generation.editor_formatting)).is_some();
    if is_formatted {
        // An editor takes any new block that is empty for a press of Enter, and would send.
        insert(page, Insertion::Paragraphs, ".");
        take_up().await;
    }
    if (is_formatted || text(page).is_some_and(|it| !it.is_empty())) && select_all(page).is_some() {
        command("delete", "");
        take_up().await;
    }
}

/// Works like `clear`, for a caller that cannot wait. It is done before any other event is handled.
pub fn clear_soon(page: Page<'static>) {
    wasm_bindgen_futures::spawn_local(clear(page));
}

fn insert(page: Page, method: Insertion, prompt: &str) {
    let Some(editor) = select_all(page) else { return };
    let escaped = html_escape::encode_text(prompt);
    match method {
        Insertion::Literal | Insertion::Unlinked => {
            let attribute = &page.generation.literal_attribute;
            // A trailing <br> only keeps its line open and is dropped, so add another.
            let last_line = if prompt.ends_with('\n') { "<br>" } else { "" };
            let lines = escaped.replace('\n', "<br>") + last_line;
            command("insertHTML", &format!("<span {attribute}=\"\">{lines}</span>"));
        }
        Insertion::Paragraphs => {
            let mut html = String::new();
            for line in escaped.split('\n') {
                html.extend(["<p>", line, "</p>"]);
            }
            replace_content(&editor, &html);
        }
        Insertion::Code => replace_content(&editor, &format!("<pre><code>{escaped}</code></pre>")),
        Insertion::Text => command("insertText", prompt),
    }
}

fn replace_content(editor: &Element, html: &str) {
    editor.set_inner_html(html);
    let init = InputEventInit::new();
    init.set_bubbles(true);
    let event = InputEvent::new_with_event_init_dict("input", &init).unwrap_throw();
    // The read-back shows whether the editor took the text.
    let _ = editor.dispatch_event(&event);
}

/// Selects the editor's content, and returns the editor. Returns `None` if a dialog has made it
/// inert, so that nothing is typed behind one.
fn select_all(page: Page) -> Option<Element> {
    let editor =
        page.in_form(&page.generation.editor).filter(|it| it.inside("[inert]").is_none())?;
    editor.focus();
    dom::window().get_selection().ok()??.select_all_children(&editor).ok()?;
    Some(editor)
}

fn command(name: &str, value: &str) {
    let document: HtmlDocument = dom::document().unchecked_into();
    // The read-back shows whether the command worked.
    let _ = document.exec_command_with_show_ui_and_value(name, false, value);
}
