//! Turns what the DOM reader gives into Markdown.

use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, Handlers};
use htmd::options::{BulletListMarker, Options};
use solweb_wire::{Body, Cause, Fault};

pub fn from_body(body: Body) -> Result<String, Fault> {
    let html = match body {
        Body::Markdown(text) => return Ok(text),
        Body::Html(html) => html,
    };
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["input"], |_: &dyn Handlers, checkbox: &Element| {
            Some(if checkbox.node.attr("checked").is_none() { "[ ] " } else { "[x] " }.into())
        })
        .add_handler(vec!["del"], |handlers: &dyn Handlers, element: &Element| {
            let struck = handlers.walk_children_content(element.node, element.context);
            Some(format!("~~{struck}~~").into())
        })
        .build()
        .convert(&html)
        .map_err(|error| {
            Cause::Unreadable.because(format!("The reply is not readable HTML: {error}."))
        })
}
