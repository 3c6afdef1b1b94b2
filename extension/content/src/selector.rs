//! Splits a selector list into its selectors. The browser can skip whole subtrees when it searches
//! for one selector, but not for a list.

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
