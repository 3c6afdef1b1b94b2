//! Evaluates the part of JavaScript in which components keep their data: literals, names,
//! members and operators. It runs no function, and gives up on anything else.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::tag;

const MAX_DEPTH: usize = 64;
/// From the loosest to the tightest. A longer operator comes before its own prefix.
const OPERATORS: [&[&str]; 6] = [
    &["||", "??"],
    &["&&"],
    &["===", "!==", "==", "!="],
    &["<=", ">=", "<", ">"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// Names with their values. A later one hides an earlier one.
pub type Scope = Vec<(String, Value)>;

pub struct Evaluator<'a> {
    rest: &'a str,
    scope: &'a Scope,
    depth: usize,
    /// Copying a value costs its size, so that values built from one another cannot explode.
    budget: &'a mut usize,
    /// The positions in the scope of the names that were read.
    pub names_read: Vec<usize>,
}

impl<'a> Evaluator<'a> {
    pub fn new(source: &'a str, scope: &'a Scope, budget: &'a mut usize) -> Self {
        Self { rest: source, scope, depth: 0, budget, names_read: Vec::new() }
    }

    /// Evaluates the source as one expression.
    pub fn whole(&mut self) -> Option<Value> {
        self.expression().filter(|_| self.rest.trim().is_empty())
    }

    /// Evaluates the first `const name = value`, and returns both with the source after them.
    pub fn declaration(&mut self) -> Option<(String, Value, &'a str)> {
        ["const ", "let ", "var ", ","].iter().find(|keyword| self.eat(keyword))?;
        let name = self.identifier()?.to_owned();
        self.expect("=")?;
        let value = self.expression()?;
        self.eat(";");
        let is_over = self.rest.is_empty() || !self.rest.starts_with(['(', '.', '[', '=', '?']);
        is_over.then_some((name, value, self.rest))
    }

    fn expression(&mut self) -> Option<Value> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Some(condition);
        }
        let if_true = self.nested(Self::expression)?;
        self.expect(":")?;
        let if_false = self.nested(Self::expression)?;
        Some(if is_truthy(&condition) { if_true } else { if_false })
    }

    fn binary(&mut self, level: usize) -> Option<Value> {
        let Some(operators) = OPERATORS.get(level) else { return self.nested(Self::unary) };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = apply(operator, left, self.binary(level + 1)?)?;
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Value> {
        if self.eat("!") {
            return Some((!is_truthy(&self.nested(Self::unary)?)).into());
        }
        if self.eat("-") {
            return Some((-self.nested(Self::unary)?.as_f64()?).into());
        }
        let mut value = self.primary()?;
        loop {
            let key = if self.eat("?.") || self.eat(".") {
                self.identifier()?.into()
            } else if self.eat("[") {
                self.expression().filter(|_| self.eat("]"))?
            } else {
                break;
            };
            value = match value {
                Cow::Borrowed(value) => member(value, &key),
                Cow::Owned(value) => Cow::Owned(member(&value, &key).into_owned()),
            };
        }
        if let Cow::Borrowed(value) = value {
            *self.budget = self.budget.checked_sub(value.to_string().len())?;
        }
        Some(value.into_owned())
    }

    fn primary(&mut self) -> Option<Cow<'a, Value>> {
        let value = if self.eat("(") {
            self.expression().filter(|_| self.eat(")"))?
        } else if self.eat("[") {
            self.list("]", Self::expression)?.into()
        } else if self.eat("{") {
            self.list("}", Self::property)?.into_iter().collect::<Map<_, _>>().into()
        } else if self.rest.starts_with(['"', '\'', '`']) {
            self.string()?.into()
        } else if self.rest.starts_with(|first: char| first.is_ascii_digit()) {
            self.take_while(|it| it.is_ascii_digit() || it == '.').parse::<f64>().ok()?.into()
        } else {
            match self.identifier()? {
                "true" => true.into(),
                "false" => false.into(),
                "null" | "undefined" => Value::Null,
                name => {
                    let position = self.scope.iter().rposition(|(bound, _)| bound == name)?;
                    self.names_read.push(position);
                    return Some(Cow::Borrowed(&self.scope[position].1));
                }
            }
        };
        Some(Cow::Owned(value))
    }

    fn property(&mut self) -> Option<(String, Value)> {
        let is_quoted = self.rest.starts_with(['"', '\'']);
        let key = if is_quoted { self.string()? } else { self.identifier()?.to_owned() };
        self.expect(":")?;
        Some((key, self.expression()?))
    }

    fn list<T>(&mut self, end: &str, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.eat(end).then_some(items);
            }
        }
        Some(items)
    }

    fn string(&mut self) -> Option<String> {
        let quote = self.next_char()?;
        let mut text = String::new();
        loop {
            match self.next_char()? {
                letter if letter == quote => return Some(text),
                '\\' => self.escape(&mut text)?,
                '$' if quote == '`' && self.rest.starts_with('{') => text += &self.placeholder()?,
                letter => text.push(letter),
            }
        }
    }

    fn escape(&mut self, text: &mut String) -> Option<()> {
        let code = self.rest.strip_prefix('u').and_then(|rest| rest.get(..4));
        let code = code.and_then(|digits| u32::from_str_radix(digits, 16).ok());
        if let Some(letter) = code.and_then(char::from_u32) {
            text.push(letter);
            self.rest = &self.rest[5..];
            return Some(());
        }
        match self.next_char()? {
            'n' => text.push('\n'),
            't' => text.push('\t'),
            letter @ ('\\' | '"' | '\'' | '`' | '$') => text.push(letter),
            // JavaScript would drop this backslash, but a pattern or a path needs it.
            letter => text.extend(['\\', letter]),
        }
        Some(())
    }

    /// Evaluates a template's `${…}`. One that reads no known name is somebody's code, and stays.
    fn placeholder(&mut self) -> Option<String> {
        let Ok(source) = tag::braced(self.rest) else {
            *self.budget = self.budget.checked_sub(self.rest.len())?;
            return Some("$".into());
        };
        let after = &self.rest[source.len() + 2..];
        let names_before = self.names_read.len();
        self.rest = source;
        let value = self.nested(Self::whole).filter(|_| self.names_read.len() > names_before);
        self.rest = after;
        Some(value.map_or_else(|| format!("${{{source}}}"), |value| to_text(&value)))
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Value>) -> Option<Value> {
        self.depth += 1;
        let value = if self.depth > MAX_DEPTH { None } else { parse(self) };
        self.depth -= 1;
        value
    }

    fn identifier(&mut self) -> Option<&'a str> {
        self.rest = self.rest.trim_start();
        let name = self.take_while(|it| it.is_alphanumeric() || it == '_' || it == '$');
        Some(name).filter(|name| !name.is_empty())
    }

    fn take_while(&mut self, belongs: fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|letter| !belongs(letter)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn next_char(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    /// Skips blanks, and then `token` if it comes next.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }
}

pub fn is_truthy(value: &Value) -> bool {
    !(value.is_null() || *value == false || *value == "" || value.as_f64() == Some(0.0))
}

/// Returns a value as a reader would want it: an object as its fields, and an array as its items.
pub fn to_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(to_text).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| format!("{key}: {}", to_text(value));
            fields.iter().map(field).collect::<Vec<_>>().join("; ")
        }
    }
}

fn member<'a>(value: &'a Value, key: &Value) -> Cow<'a, Value> {
    match (value, key) {
        (Value::Array(items), _) if key == "length" => Cow::Owned(items.len().into()),
        (_, Value::Number(index)) => {
            Cow::Borrowed(&value[index.as_f64().unwrap_or_default() as usize])
        }
        _ => Cow::Borrowed(&value[to_text(key)]),
    }
}

fn apply(operator: &str, left: Value, right: Value) -> Option<Value> {
    let is_equal = || left == right || left.as_f64().is_some_and(|it| Some(it) == right.as_f64());
    match (operator, left.as_f64(), right.as_f64()) {
        ("||", ..) => Some(if is_truthy(&left) { left } else { right }),
        ("??", ..) => Some(if left.is_null() { right } else { left }),
        ("&&", ..) => Some(if is_truthy(&left) { right } else { left }),
        ("===" | "==", ..) => Some(is_equal().into()),
        ("!==" | "!=", ..) => Some((!is_equal()).into()),
        (_, Some(left), Some(right)) => Some(match operator {
            "<" => (left < right).into(),
            "<=" => (left <= right).into(),
            ">" => (left > right).into(),
            ">=" => (left >= right).into(),
            "+" => (left + right).into(),
            "-" => (left - right).into(),
            "*" => (left * right).into(),
            "/" => (left / right).into(),
            _ => (left % right).into(),
        }),
        ("+", ..) => Some(match left {
            Value::String(text) => (text + &to_text(&right)).into(),
            _ => (to_text(&left) + &to_text(&right)).into(),
        }),
        _ => None,
    }
}
