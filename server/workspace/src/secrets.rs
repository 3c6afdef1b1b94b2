//! Keys and tokens in text. Only a literal value is redacted, never an expression, a type or a label.

mod heuristics;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use regex::{Captures, Regex};

use self::heuristics::{is_placeholder, is_random, is_weak_password};
use crate::Result;

pub const MARK: &str = "[REDACTED]";
pub const EXPLANATION: &str = "[REDACTED] marks a secret that was taken out of this message. The \
    original has a literal value there, so the mark itself is no defect.";

/// The formats that providers publish for their keys, which nothing but a real secret has.
const KEY_FORMATS: &[&str] = &[
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr])+[+-]?(?:[A-Za-z0-9+/=]{40}|Proc-Type|Version:|Comment:)(?:(?s:.)*?-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|[A-Za-z0-9+/=\s]*)",
    r"\bAGE-SECRET-KEY-1[0-9A-Z]{58}",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"\b(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}|gl(?:pat|rt|dt)-[\w-]{20,})",
    r"\b(?:npm_[A-Za-z0-9]{36}|pypi-AgEI[\w-]{50,}|hf_[A-Za-z]{34}\b|dckr_pat_[\w-]{27})",
    r"\b(?:sk-(?:ant|proj|svcacct|admin|or-v1)-[\w-]{32,}|sk-[A-Za-z0-9]{32,}|gsk_[A-Za-z0-9]{48,})",
    r"\b(?:[sr]k_live_[A-Za-z0-9]{20,}|whsec_[A-Za-z0-9]{32,}|shp(?:at|ca|pa|ss)_[0-9a-f]{32})",
    r"\b(?:xox[abprs]-[\w-]{20,}|xapp-[0-9]-[\w-]{30,})",
    r"\bhooks\.slack\.com/services/T[0-9A-Z]{8,}/B[0-9A-Z]{8,}/[A-Za-z0-9]{24}",
    r"\b(?:AIza[\w-]{35}|GOCSPX-[\w-]{28}|ya29\.[\w-]{60,})",
    r"\b(?:SG\.[\w-]{22}\.[\w-]{43}|do[opr]_v1_[0-9a-f]{64}|dapi[0-9a-f]{32}\b|hvs\.[\w-]{90,})",
];
/// A value that follows one of these is judged by its looks. Each has the group `value`.
const CONTEXTS: [(&str, Judge); 5] = [
    (r"\b(?<value>eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})", |_, _| true),
    (r"(?i:\b(?:bearer|authorization:\s*basic)) +(?<value>[\w.~+/-]{16,}=*)", |_, it| {
        is_random(it)
    }),
    (r"://[^\s/:@]*:(?<value>[^\s/@]{3,})@", |_, it| !is_placeholder(it)),
    (
        r#"NAME["'\]]*(?:: *&?[\w' ]{1,12})? *(?::=|=>|[:=]) *b?["'`](?<value>[^\s"'`]{4,})["'`]"#,
        is_quoted_secret,
    ),
    (
        r#"NAME(?<sign>[ \t]*[:=][ \t]*)(?<value>[^\s"'`,;()\[\]{}<>]{4,})(?<end>[^\n]?)"#,
        is_bare_secret,
    ),
];
const NAME: &str = r"(?<name>[\w-]*(?i:passw(?:or)?d|passphrase|_pass|_pwd|secret|token|credentials?|(?:api|access|account|auth|secret|private|signing|encryption|master)[_-]?key)(?i:_?(?:key|base))*)";
/// In `DB_PASSWORD: string`, the value is a type.
const TYPES: [&str; 9] =
    ["boolean", "bytes", "false", "never", "null", "number", "string", "true", "undefined"];

type Judge = fn(&Captures, &str) -> bool;

static KEYS: LazyLock<Regex> = LazyLock::new(|| compile(&KEY_FORMATS.join("|")));
static SUSPECTS: LazyLock<[(Regex, Judge); 5]> = LazyLock::new(|| {
    CONTEXTS.map(|(form, judge)| (compile(&form.replacen("NAME", NAME, 1)), judge))
});

/// With how many were taken out.
pub fn redact(text: &str) -> (String, usize) {
    let mut secrets = Vec::from_iter(KEYS.find_iter(text).map(|found| found.range()));
    for (form, is_secret) in &*SUSPECTS {
        for found in form.captures_iter(text) {
            let value = found.name("value").filter(|it| is_secret(&found, it.as_str()));
            secrets.extend(value.map(|it| it.range()));
        }
    }
    secrets.sort_by_key(|range| range.start);
    let mut redacted = String::new();
    let mut done = 0;
    let mut count = 0;
    for range in secrets {
        if range.start >= done {
            redacted += &text[done..range.start];
            redacted += MARK;
            count += 1;
        }
        done = done.max(range.end);
    }
    (redacted + &text[done..], count)
}

pub(crate) fn refuse_new(name: &str, old: &str, new: &str) -> Result<()> {
    require!(
        KEYS.find_iter(new).all(|found| old.contains(found.as_str())),
        Refused,
        "The text for {name} holds what looks like a real key or token. Use a placeholder."
    );
    Ok(())
}

/// People choose passwords and shared secrets themselves, while keys and tokens are generated.
fn is_quoted_secret(found: &Captures, value: &str) -> bool {
    let name = found["name"].to_lowercase();
    let is_chosen = ["pass", "pwd", "secret"].iter().any(|word| name.contains(word));
    !is_placeholder(value) && (is_random(value) || is_chosen && is_weak_password(value))
}

/// With no quotes it is code, unless it is random or stands in a line of settings.
fn is_bare_secret(found: &Captures, value: &str) -> bool {
    let is_code = found["end"].starts_with(['(', '[', '<', '{']);
    if is_code || is_placeholder(value) {
        return false;
    }
    if value.split('.').any(|part| part.len() >= 16 && is_random(part)) {
        return true;
    }
    if !found["end"].trim().is_empty() || value.contains(['.', ':']) {
        return false;
    }
    if &found["sign"] != "=" && &found["end"] == " " {
        return false;
    }
    let is_variable = !found["name"].contains(char::is_lowercase);
    let is_type = value.starts_with(|it: char| it.is_uppercase() || it == '&')
        && value.chars().all(|it| it.is_alphanumeric() || matches!(it, '_' | '&' | '?'));
    let is_word = value.chars().all(|it| it.is_ascii_lowercase()) && !TYPES.contains(&value);
    let is_password = found["name"].to_lowercase().contains("pass");
    match (&found["sign"], is_variable) {
        ("=", true) => {
            is_weak_password(value) || is_password && value.chars().all(char::is_alphanumeric)
        }
        (": ", true) => !is_type && (is_weak_password(value) || is_password && is_word),
        ("=" | ": ", false) => is_password && !is_type && is_weak_password(value),
        _ => false,
    }
}

fn compile(form: &str) -> Regex {
    // A word boundary of Unicode would send all text beyond ASCII down the slow path.
    let form = form
        .replace(r"\b", r"(?-u:\b)")
        .replace(r"[\w", "[0-9A-Za-z_")
        .replace(r"\w{", "[0-9A-Za-z_]{");
    Regex::new(&form).expect("the pattern is valid")
}
