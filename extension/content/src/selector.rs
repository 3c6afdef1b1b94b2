//! Prepares selectors so that the browser's searches are quick.

use std::cell::RefCell;

use wasm_bindgen::JsValue;

/// A profile has fewer, but the fallbacks try selectors of their own.
const MAX_INTERNED: usize = 200;

thread_local! {
    static INTERNED: RefCell<Vec<(String, JsValue)>> = RefCell::default();
}

/// Calls `search` with the selector as a JavaScript string, which is kept because making one costs
/// more than most searches. Returns `None` for an empty selector.
pub fn with_interned<T>(selector: &str, search: impl FnOnce(&JsValue) -> Option<T>) -> Option<T> {
    if selector.is_empty() {
        return None;
    }
    let index = intern(selector);
    INTERNED.with_borrow(|interned| search(&interned[index].1))
}

fn intern(selector: &str) -> usize {
    INTERNED.with_borrow_mut(|interned| {
        interned.iter().position(|(known, _)| known == selector).unwrap_or_else(|| {
            interned.truncate(MAX_INTERNED);
            interned.push((selector.into(), selector.into()));
            interned.len() - 1
        })
    })
}

/// Splits a selector list into its selectors. The browser can skip whole subtrees when it searches
/// for one selector, but not for a list.
pub fn alternatives(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote, mut is_escaped) = (0, None, false);
    list.split(move |letter| {
        match (letter, quote) {
            _ if std::mem::take(&mut is_escaped) => {}
            ('\\', _) => is_escaped = true,
            (_, Some(open)) => quote = (letter != open).then_some(open),
            ('"' | '\'', None) => quote = Some(letter),
            ('(', None) => depth += 1,
            (')', None) => depth -= 1,
            (',', None) => return depth == 0,
            _ => {}
        }
        false
    })
}

#[test]
fn only_a_comma_between_selectors_parts_them() {
    let parts = [r#"a[b="c, ')"]"#, ":is(d, e)", r"f\,g", r"[h='\',']"];
    assert_eq!(alternatives(&parts.join(",")).collect::<Vec<_>>(), parts);
}
