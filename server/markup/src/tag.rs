//! Reads one start tag, or one expression in braces.

#[derive(Clone, Debug)]
pub struct Tag<'a> {
    pub name: &'a str,
    pub attributes: Vec<(&'a str, Attribute<'a>)>,
    pub is_self_closing: bool,
    /// The whole tag, as it was written.
    pub source: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub enum Attribute<'a> {
    Text(&'a str),
    Expression(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mismatch {
    /// The text ends before the construct does, so more of it could still match.
    Incomplete,
    Invalid,
}

impl<'a> Tag<'a> {
    /// Parses the start tag at the beginning of `text`.
    pub fn parse(text: &'a str) -> Result<Self, Mismatch> {
        let after_bracket = text.strip_prefix('<').ok_or(Mismatch::Invalid)?;
        let name = leading_name(after_bracket)?;
        let (attributes, rest) = attributes(&after_bracket[name.len()..])?;
        let end = match rest.as_bytes() {
            [b'>', ..] => 1,
            [b'/', b'>', ..] => 2,
            [] | [b'/'] => return Err(Mismatch::Incomplete),
            _ => return Err(Mismatch::Invalid),
        };
        let source = &text[..text.len() - rest.len() + end];
        Ok(Self { name, attributes, is_self_closing: end == 2, source })
    }

    pub fn attribute(&self, name: &str) -> Option<Attribute<'a>> {
        self.attributes.iter().find(|(key, _)| *key == name).map(|(_, value)| *value)
    }

    pub fn end_tag(&self) -> String {
        format!("</{}>", self.name)
    }
}

pub type Attributes<'a> = Vec<(&'a str, Attribute<'a>)>;

/// Reads attributes up to the first thing that is not one, and returns them with what is left.
pub fn attributes(mut text: &str) -> Result<(Attributes<'_>, &str), Mismatch> {
    let mut found = Vec::new();
    loop {
        text = text.trim_start();
        let Ok(key) = leading_name(text) else { return Ok((found, text)) };
        text = &text[key.len()..];
        let Some(value) = text.strip_prefix('=') else {
            found.push((key, Attribute::Expression("true")));
            continue;
        };
        let (attribute, length) = match value.chars().next().ok_or(Mismatch::Incomplete)? {
            '{' => braced(value).map(|inner| (Attribute::Expression(inner), inner.len()))?,
            quote @ ('"' | '\'') => {
                let length = value[1..].find(quote).ok_or(Mismatch::Incomplete)?;
                (Attribute::Text(&value[1..=length]), length)
            }
            _ => return Err(Mismatch::Invalid),
        };
        found.push((key, attribute));
        text = &value[length + 2..];
    }
}

/// Returns what stands between the `{` that starts `text` and its `}`. Strings may hold braces.
pub fn braced(text: &str) -> Result<&str, Mismatch> {
    let mut depth = 0_usize;
    let mut open_quote = None;
    let mut bytes = text.bytes().enumerate();
    while let Some((index, byte)) = bytes.next() {
        match (open_quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(b'"' | b'\''), b'\n') => return Err(Mismatch::Invalid),
            (Some(quote), _) if quote == byte => open_quote = None,
            (None, b'"' | b'\'' | b'`') => open_quote = Some(byte),
            (None, b'{') => depth += 1,
            (None, b'}') if depth == 1 => return Ok(&text[1..index]),
            (None, b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Err(Mismatch::Incomplete)
}

fn leading_name(text: &str) -> Result<&str, Mismatch> {
    if !text.chars().next().ok_or(Mismatch::Incomplete)?.is_ascii_alphabetic() {
        return Err(Mismatch::Invalid);
    }
    let rest = text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || "-_".contains(it));
    Ok(&text[..text.len() - rest.len()])
}
