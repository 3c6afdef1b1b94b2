//! Detects replies that are well formed but deny the tools, use ChatGPT's own sandbox, or echo a
//! tool result.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// How many bytes of a reply are searched for a denial. A denial comes at the start, and the same
/// words later on are usually about something else.
const DENIAL_WITHIN: usize = 600;
const SANDBOX_PATHS: [&str; 3] = ["/home/oai", "/mnt/data", "sandbox:/"];

static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    let cannot = r"(?:can(?:'|’|\s?no)t|(?:am|'m|’m) (?:not able|unable) to)";
    let lack = r"(?:do(?:n'|n’| no)t (?:\w+ )?have|have no|lack)";
    let means = r"(?:tools?|shell|terminal|file ?system|your (?:\w+ )?(?:files?|computer|machine|system|workspace|repo\w*))";
    let act = r"(?:access|run|execute|create|write|edit|modify|read|call|use|invoke)";
    let patterns = [
        format!(r"\bI {lack} [^.\n]{{0,60}}\b{means}\b"),
        format!(r"\bI ?{cannot} (?:\w+ )?{act}\b[^.\n]{{0,60}}\b(?:{means}|commands|files|from here|in this (?:chat|conversation|environment))\b"),
        r"\btools?\b[^.\n]{0,40}\b(?:is|are)(?:n't|n’t| not) (?:\w+ )?(?:available|accessible|exposed|connected) (?:to me|here|in this)".to_owned(),
    ];
    Regex::new(&format!("(?i){}", patterns.join("|"))).expect("the pattern is valid")
});

/// Matches the line numbers that a reading tool adds, and line endings that JSON has escaped.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|\\+n) *\d+(?:\\+t|[\t:→|])|\\+[nrt]").expect("the pattern is valid")
});

pub fn denies_tools(answer: &str) -> bool {
    DENIAL.is_match(&answer[..answer.floor_char_boundary(DENIAL_WITHIN)])
}

/// Returns whether `answer` mentions a path in ChatGPT's container that nothing earlier in the
/// conversation has mentioned.
pub fn names_sandbox(answer: &str, said: &[&str]) -> bool {
    let is_new = |path: &str| !said.iter().any(|text| text.contains(path));
    SANDBOX_PATHS.iter().any(|path| answer.contains(path) && is_new(path))
}

pub fn is_echo(entries: &[Value], results: &[&str]) -> bool {
    let mut suspects =
        results.iter().filter(|result| result.contains("tool\"") || result.contains("tool\\"));
    suspects.any(|result| {
        let result = skeleton(result);
        entries.iter().any(|entry| result.contains(&skeleton(&entry.to_string())))
    })
}

/// Strips whitespace, escapes and line numbers, so that two copies of the same JSON compare equal.
fn skeleton(text: &str) -> String {
    let mut text = DECORATION.replace_all(text, "").into_owned();
    text.retain(|letter| !letter.is_whitespace() && letter != '\\');
    text
}
