//! Small helpers for the DOM.

use solweb_wire::Millis;
use wasm_bindgen::{JsCast, JsValue, UnwrapThrowExt};
use web_sys::{
    Document, Element, HtmlElement, KeyboardEvent, KeyboardEventInit, Node, NodeList, PointerEvent,
    PointerEventInit, Window,
};

use crate::fuzzy_match::has_label;
use crate::selector::with_interned;

#[wasm_bindgen::prelude::wasm_bindgen]
extern "C" {
    type Visibility;

    #[wasm_bindgen(method, js_name = checkVisibility)]
    fn check_visibility(this: &Visibility) -> bool;

    /// An element whose searches take a selector that is a JavaScript string already.
    type Searchable;

    #[wasm_bindgen(method, catch, js_name = querySelectorAll)]
    fn all(this: &Searchable, selector: &JsValue) -> Result<NodeList, JsValue>;
    #[wasm_bindgen(method, catch, js_name = querySelector)]
    fn first(this: &Searchable, selector: &JsValue) -> Result<Option<Element>, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn matches(this: &Searchable, selector: &JsValue) -> Result<bool, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn closest(this: &Searchable, selector: &JsValue) -> Result<Option<Element>, JsValue>;
}

thread_local! {
    static WINDOW: Window = web_sys::window().unwrap_throw();
    static DOCUMENT: Document = window().document().unwrap_throw();
}

pub fn window() -> Window {
    WINDOW.with(Clone::clone)
}

pub fn document() -> Document {
    DOCUMENT.with(Clone::clone)
}

/// Returns the page's `<html>` element.
pub fn root() -> Option<Element> {
    DOCUMENT.with(Document::document_element)
}

pub fn now_ms() -> f64 {
    window().performance().unwrap_throw().now()
}

/// Returns the wall-clock time. Unlike `now_ms`, it keeps running while the computer sleeps.
pub fn clock() -> Millis {
    js_sys::Date::now() as Millis
}

pub fn children(node: &Node) -> impl Iterator<Item = Node> + use<> {
    std::iter::successors(node.first_child(), Node::next_sibling)
}

/// Yields the element's parent, then that one's parent, and so on.
pub fn ancestors(element: &Element) -> impl Iterator<Item = Element> + use<> {
    std::iter::successors(element.parent_element(), |it| it.parent_element())
}

pub fn is_valid_selector(selector: &str) -> bool {
    selector.is_empty() || document().create_document_fragment().query_selector(selector).is_ok()
}

/// Convenience methods for elements. An empty selector matches nothing, and the profile's other
/// selectors were validated when it arrived.
pub trait ElementExt {
    fn all(&self, selector: &str) -> Vec<Element>;
    fn first(&self, selector: &str) -> Option<Element>;
    fn is(&self, selector: &str) -> bool;
    fn inside(&self, selector: &str) -> Option<Element>;
    fn attribute_list(&self) -> Vec<(String, String)>;
    fn has_flag(&self, attribute: &str) -> bool;
    fn is_disabled(&self) -> bool;
    fn is_on(&self) -> bool {
        self.has_flag("aria-pressed") || self.has_flag("aria-checked")
    }
    fn is_labelled(&self, labels: &[String]) -> bool;
    fn precedes(&self, other: &Element) -> bool;
    fn text(&self) -> String;
    /// Returns the text with a space between nodes, so that a label and its badge stay two words.
    fn words(&self) -> String {
        self.words_outside("")
    }
    fn words_outside(&self, selector: &str) -> String;
    fn is_shown(&self) -> bool;
    /// Returns whether the element takes no room, as one that is only for screen readers does.
    fn is_tiny(&self) -> bool;
    fn focus(&self);
    fn click(&self);
    fn press_key(&self, key: &str);
    fn press_pointer(&self);
}

impl ElementExt for Element {
    fn all(&self, selector: &str) -> Vec<Element> {
        let found = with_interned(selector, |it| self.unchecked_ref::<Searchable>().all(it).ok());
        let Some(found) = found else { return Vec::new() };
        (0..found.length()).filter_map(|index| found.get(index)).map(Node::unchecked_into).collect()
    }

    fn first(&self, selector: &str) -> Option<Element> {
        with_interned(selector, |it| self.unchecked_ref::<Searchable>().first(it).ok()?)
    }

    fn is(&self, selector: &str) -> bool {
        with_interned(selector, |it| self.unchecked_ref::<Searchable>().matches(it).ok())
            .unwrap_or(false)
    }

    fn inside(&self, selector: &str) -> Option<Element> {
        with_interned(selector, |it| self.unchecked_ref::<Searchable>().closest(it).ok()?)
    }

    fn attribute_list(&self) -> Vec<(String, String)> {
        let with_value = |name: String| self.get_attribute(&name).map(|value| (name, value));
        let names = self.get_attribute_names();
        names.iter().filter_map(|name| with_value(name.as_string()?)).collect()
    }

    fn has_flag(&self, attribute: &str) -> bool {
        self.get_attribute(attribute).as_deref() == Some("true")
    }

    fn is_disabled(&self) -> bool {
        self.has_attribute("disabled") || self.has_flag("aria-disabled")
    }

    fn is_labelled(&self, labels: &[String]) -> bool {
        let text = self.words() + " " + &self.get_attribute("aria-label").unwrap_or_default();
        labels.iter().any(|label| has_label(&text, label))
    }

    fn precedes(&self, other: &Element) -> bool {
        self.compare_document_position(other) & Node::DOCUMENT_POSITION_FOLLOWING != 0
    }

    fn text(&self) -> String {
        self.text_content().unwrap_or_default()
    }

    fn words_outside(&self, selector: &str) -> String {
        let words = children(self).map(|child| match child.dyn_ref::<Element>() {
            Some(element) if element.is(selector) => String::new(),
            Some(element) => element.words_outside(selector),
            None => child.text_content().unwrap_or_default(),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    fn is_shown(&self) -> bool {
        self.unchecked_ref::<Visibility>().check_visibility()
    }

    fn is_tiny(&self) -> bool {
        self.dyn_ref::<HtmlElement>().is_some_and(|it| it.offset_width() == 1)
    }

    fn focus(&self) {
        // Focusing fails only for an element that has gone, which the next step notices.
        let _ = self.unchecked_ref::<HtmlElement>().focus();
    }

    fn click(&self) {
        self.unchecked_ref::<HtmlElement>().click();
    }

    fn press_key(&self, key: &str) {
        let init = KeyboardEventInit::new();
        init.set_key(key);
        init.set_code(key);
        init.set_bubbles(true);
        init.set_cancelable(true);
        for kind in ["keydown", "keyup"] {
            let event = KeyboardEvent::new_with_keyboard_event_init_dict(kind, &init);
            // A new event can always be dispatched.
            let _ = self.dispatch_event(&event.unwrap_throw());
        }
    }

    fn press_pointer(&self) {
        let init = PointerEventInit::new();
        init.set_pointer_type("mouse");
        init.set_bubbles(true);
        init.set_cancelable(true);
        let event = PointerEvent::new_with_event_init_dict("pointerdown", &init);
        // A new event can always be dispatched.
        let _ = self.dispatch_event(&event.unwrap_throw());
    }
}
