//! Parses one component or directive, with all that is inside it.

use crate::code;
use crate::recognition::{is_html, is_known, is_raw};
use crate::tag::{self, Mismatch, Tag};

/// Anything nested deeper is left as text, which also bounds the writer's recursion.
const MAX_DEPTH: usize = 100;
const MATH_DELIMITERS: [(&str, &str); 3] = [(r"\(", r"\)"), (r"\[", r"\]"), ("$$", "$$")];

#[derive(Debug)]
pub enum Node<'a> {
    Text(&'a str),
    /// A fenced block, a code span or a formula.
    Code(&'a str),
    /// What stands in `{…}`.
    Expression(&'a str),
    /// The statements of `{@body …}`.
    Declarations(&'a str),
    Element(Tag<'a>, Vec<Node<'a>>),
    /// An element with literal content, and the indentation of the line on which it starts.
    Raw(Tag<'a>, &'a str, usize),
    /// `{#each …}` or `{#if …}`. Each `{:else …}` starts another branch, with its own heading.
    Block(Vec<Branch<'a>>),
}

#[derive(Debug)]
pub struct Branch<'a> {
    /// What stands in the braces, such as `#each rows as row` or `:else if done`.
    pub heading: &'a str,
    pub children: Vec<Node<'a>>,
}

pub struct Parsed<'a> {
    pub node: Node<'a>,
    pub length: usize,
    pub is_closed: bool,
    /// Some decision looked at the end of the text, so more text could change the result.
    pub reached_end: bool,
}

enum Open<'a> {
    Element(Tag<'a>),
    Block { earlier: Vec<Branch<'a>>, heading: &'a str },
}

struct Parser<'a, 'b> {
    text: &'a str,
    position: usize,
    line_indentation: usize,
    /// Each open construct, with the children that it has so far.
    stack: Vec<(Open<'a>, Vec<Node<'a>>)>,
    root: Option<Node<'a>>,
    is_closed: bool,
    reached_end: bool,
    budget: &'b mut usize,
}

/// Parses the construct that starts `text`. Every byte that is looked at is taken from `budget`.
pub fn parse<'a>(text: &'a str, line_indentation: usize, budget: &mut usize) -> Option<Parsed<'a>> {
    let mut parser = Parser {
        text,
        position: 0,
        line_indentation,
        stack: Vec::new(),
        root: None,
        is_closed: true,
        reached_end: false,
        budget,
    };
    while parser.root.is_none() {
        if parser.position == text.len() {
            parser.is_closed = false;
            parser.reached_end = true;
            parser.close_unfinished(0);
            break;
        }
        let length = parser.step()?;
        parser.position += length;
        parser.spend(length)?;
    }
    let Parser { root, position, is_closed, reached_end, .. } = parser;
    Some(Parsed { node: root?, length: position, is_closed, reached_end })
}

impl<'a> Parser<'a, '_> {
    /// Reads the next token, and returns its length.
    fn step(&mut self) -> Option<usize> {
        let rest = &self.text[self.position..];
        if self.text[..self.position].ends_with('\n') {
            self.line_indentation = code::indentation(rest);
            if let Some(length) = code::block_length(rest) {
                self.push(Node::Text(&rest[..self.line_indentation]));
                self.push(Node::Code(&rest[self.line_indentation..length]));
                return Some(length);
            }
        }
        let token = match rest.as_bytes() {
            [b'<', b'/', ..] => self.end_tag(rest),
            [b'<', ..] => self.start_tag(rest),
            [b'{', ..] => self.braces(rest),
            [b'`', ..] => self.backticks(rest),
            [b'\\' | b'$', ..] => self.formula(rest),
            _ => Err(Mismatch::Invalid),
        };
        if token == Err(Mismatch::Incomplete) {
            self.reached_end = true;
            self.spend(rest.len())?;
        }
        let length = token.unwrap_or_else(|_| self.plain_text(rest));
        (self.stack.len() <= MAX_DEPTH).then_some(length)
    }

    fn plain_text(&mut self, rest: &'a str) -> usize {
        let is_escape = matches!(rest.as_bytes(), [b'\\', next, ..] if next.is_ascii_punctuation());
        let length = match rest.find(['<', '{', '`', '\\', '$', '\n']) {
            Some(0) => 1 + usize::from(is_escape),
            found => found.unwrap_or(rest.len()),
        };
        self.push(Node::Text(&rest[..length]));
        length
    }

    fn start_tag(&mut self, rest: &'a str) -> Result<usize, Mismatch> {
        let tag = Tag::parse(rest)?;
        let length = tag.source.len();
        if is_html(tag.name) {
            self.push(Node::Text(tag.source));
        } else if is_raw(tag.name) {
            let (content, end) = self.raw_content(&tag, &rest[length..]);
            self.push(Node::Raw(tag, content, self.line_indentation));
            return Ok(length + end);
        } else if tag.is_self_closing {
            self.push(Node::Element(tag, Vec::new()));
        } else {
            self.stack.push((Open::Element(tag), Vec::new()));
        }
        Ok(length)
    }

    /// Returns the content of a raw element, and the length of that with its end tag.
    fn raw_content(&mut self, tag: &Tag, rest: &'a str) -> (&'a str, usize) {
        if tag.is_self_closing {
            return ("", 0);
        }
        let end_tag = tag.end_tag();
        let through = |start: usize| (&rest[..start], start + end_tag.len());
        let mut ends = rest.match_indices(&end_tag).map(|(start, _)| start).peekable();
        let first = ends.peek().copied();
        if let Some(first) = first.filter(|_| tag.name == "escape") {
            return through(first);
        }
        // Code may mention the end tag, as a string in a tool call can. The real one ends a line.
        for start in ends {
            let after = rest[start + end_tag.len()..].trim_start_matches([' ', '\r']);
            if after.is_empty() || after.starts_with('\n') {
                self.reached_end |= after.is_empty();
                return through(start);
            }
            let content = rest[..start].trim_end();
            if content.ends_with("`}") || rest[content.len()..start].contains('\n') {
                return through(start);
            }
            if after.starts_with("</") && !self.stack.is_empty() {
                return through(start);
            }
        }
        self.reached_end = true;
        *self.budget = self.budget.saturating_sub(rest.len());
        if let Some(first) = first.filter(|first| !rest[..*first].contains('\n')) {
            return through(first);
        }
        self.is_closed = false;
        // A model that opens with the tag sometimes closes with a fence.
        let bare_fence = rest
            .match_indices("\n```")
            .map(|(start, _)| start)
            .find(|start| code::first_line(&rest[start + 1..]).trim_end() == "```");
        match bare_fence.filter(|_| !rest.trim_start().starts_with("```")) {
            Some(start) => (&rest[..start], start + "\n```".len()),
            None => (rest, rest.len()),
        }
    }

    fn end_tag(&mut self, rest: &'a str) -> Result<usize, Mismatch> {
        let closes = |(open, _): &(Open, _)| match open {
            Open::Element(tag) => rest.starts_with(&tag.end_tag()),
            Open::Block { .. } => false,
        };
        let depth = self.stack.iter().rposition(closes).ok_or(Mismatch::Invalid)?;
        self.close_unfinished(depth + 1);
        self.close();
        Ok(rest.find('>').map_or(rest.len(), |end| end + 1))
    }

    fn braces(&mut self, rest: &'a str) -> Result<usize, Mismatch> {
        let inner = tag::braced(rest)?;
        let innermost = self.stack.iter().rposition(|(open, _)| matches!(open, Open::Block { .. }));
        match (inner.split_whitespace().next().unwrap_or_default(), innermost) {
            ("@body" | "@const", _) => {
                let statements = inner.trim_start().trim_start_matches("@body");
                self.push(Node::Declarations(statements.trim_start_matches('@')));
            }
            ("#each" | "#if", _) => {
                let block = Open::Block { earlier: Vec::new(), heading: inner.trim() };
                self.stack.push((block, Vec::new()));
            }
            (":else", Some(depth)) => {
                self.close_unfinished(depth + 1);
                if let Some((Open::Block { earlier, heading }, children)) = self.stack.last_mut() {
                    earlier.push(Branch { heading, children: std::mem::take(children) });
                    *heading = inner.trim();
                }
            }
            ("/each" | "/if", Some(depth)) => {
                self.close_unfinished(depth + 1);
                self.close();
            }
            _ => self.push(Node::Expression(inner)),
        }
        Ok(inner.len() + 2)
    }

    fn backticks(&mut self, rest: &'a str) -> Result<usize, Mismatch> {
        let follows_tag = self.text[..self.position].ends_with('>');
        let line = code::first_line(rest);
        self.reached_end |= !line.ends_with('\n');
        self.spend(line.len() / 16).ok_or(Mismatch::Incomplete)?;
        let block = follows_tag.then(|| code::block_length(rest)).flatten();
        let length = block.or_else(|| code::span_length(line));
        let length = length.unwrap_or_else(|| code::leading_backticks(rest));
        self.push(Node::Code(&rest[..length]));
        Ok(length)
    }

    fn formula(&mut self, rest: &'a str) -> Result<usize, Mismatch> {
        let delimiters = MATH_DELIMITERS.iter().find(|(start, _)| rest.starts_with(start));
        let (start, end) = delimiters.ok_or(Mismatch::Invalid)?;
        let inner = rest[start.len()..].find(end).ok_or(Mismatch::Incomplete)?;
        let formula = &rest[..start.len() + inner + end.len()];
        if formula.contains("</") {
            self.spend(formula.len());
            return Err(Mismatch::Invalid);
        }
        self.push(Node::Code(formula));
        Ok(formula.len())
    }

    /// Closes whatever is open from `depth` on. An unknown tag, as in `Vec<String>`, was text.
    fn close_unfinished(&mut self, depth: usize) {
        while self.stack.len() > depth {
            let is_root = self.stack.len() == 1;
            let was_text = |(open, _): &mut (Open, _)| {
                !is_root && matches!(open, Open::Element(tag) if !is_known(tag.name))
            };
            match self.stack.pop_if(was_text) {
                Some((Open::Element(tag), children)) => {
                    self.push(Node::Text(tag.source));
                    children.into_iter().for_each(|child| self.push(child));
                }
                _ => self.close(),
            }
        }
    }

    fn close(&mut self) {
        match self.stack.pop() {
            Some((Open::Element(tag), children)) => self.push(Node::Element(tag, children)),
            Some((Open::Block { mut earlier, heading }, children)) => {
                earlier.push(Branch { heading, children });
                self.push(Node::Block(earlier));
            }
            None => {}
        }
    }

    fn push(&mut self, node: Node<'a>) {
        match self.stack.last_mut() {
            Some((_, children)) => children.push(node),
            None => self.root = Some(node),
        }
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        *self.budget = self.budget.saturating_sub(bytes);
        (*self.budget > 0).then_some(())
    }
}
