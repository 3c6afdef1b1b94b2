//! Turns what either reader gives into Markdown.

mod escapes;

use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, Handlers};
use htmd::options::{BulletListMarker, Options};
use solweb_wire::{Body, Cause, Fault, Markup, SITE};

/// `chat_url` takes the place of links that open only on the site.
pub fn from_body(body: Body, chat_url: Option<&str>) -> Result<String, Fault> {
    let markdown = match body {
        Body::Markup { messages, has_components } => from_markup(&messages, has_components),
        Body::Html(html) => escapes::remove_needless(&from_html(&html)?),
    };
    Ok(solweb_markup::replace_sandbox_links(&markdown, chat_url.unwrap_or(SITE)))
}

fn from_markup(messages: &[Markup], has_components: bool) -> String {
    let convert = |it: &Markup| solweb_markup::to_markdown(&it.text, &it.references, has_components);
    let texts = messages.iter().map(convert).filter(|text| !text.trim().is_empty());
    texts.collect::<Vec<_>>().join("\n\n")
}

fn from_html(html: &str) -> Result<String, Fault> {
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
        .convert(html)
        .map_err(|error| {
            Cause::Unreadable.because(format!("The reply is not readable HTML: {error}."))
        })
}
