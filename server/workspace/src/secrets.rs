//! Keys and tokens in text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::Result;

/// Forms that nothing but a real secret has.
const CERTAIN: [&str; 7] = [
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr])+[+-]?(?:[A-Za-z0-9+/=]{40}|Proc-Type|Version:|Comment:)(?:(?s:.)*?-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|[A-Za-z0-9+/=\s]*)",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"\b(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{36})",
    r"\bsk-(?:ant-|proj-)[\w-]{32,}|\bsk-[A-Za-z0-9]{32,}",
    r"\b[sr]k_live_[A-Za-z0-9]{20,}",
    r"\bxox[abprs]-[\w-]{20,}",
    r"\bAIza[\w-]{35}",
];
/// Each ends in one group, which is the secret. A test's fixture may look so too.
const LIKELY: [&str; 8] = [
    r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})",
    r"(?i:\b(?:bearer|authorization:\s*basic))\s+([\w.~+/-]{20,}=*)",
    r"://[^\s/:@]*:([^\s/@${]{3,})@",
    r#"(?i:password|passwd|secret|token|(?:api|access|secret|private)[_-]?key)["']?\s*[:=]\s*["']([^\s"'${<][^\s"']{7,})["']"#,
    r"\b[A-Z0-9_]*(?:PASSWORD|PASSWD|SECRET|TOKEN|(?:API|ACCESS|SECRET|PRIVATE)_?KEY)=([\w+/=!@#%^&*~.-]{8,})(?:$|[^.(\[\w])",
    // A line of an environment file, or of its form in YAML, where the value may be anything.
    r#"(?mR:^[ \t+-]*(?:export )?[A-Z0-9_]*(?:PASSWORD|PASSWD|SECRET|TOKEN|(?:API|ACCESS|SECRET|PRIVATE)_?KEY)(?:=|: )([^\s"'`${<(\[][^\s"'`(\[,;]{3,})[ \t]*$)"#,
    r#"(?i:password|passwd|passphrase)["']?\s*(?:=|:)\s*["']([^\s"'${<][^"'\n]{6,}[^\s"':])["']"#,
    // Unquoted, only a digit tells it from a name in code.
    r"(?i:password|passwd|secret|token|(?:api|access|secret|private)[_-]?key) ?[:=] ?((?:[\w+/=.-]{7,}[0-9]|[\w+/=.-]*[0-9][\w+/=.-]{7,}|[\w+/=.-]{4,}[0-9][\w+/=.-]{3,})[\w+/=.-]*)(?:\s|$)",
];
const MARK: &str = "[REDACTED]";

static CERTAIN_TEXT: LazyLock<Regex> = LazyLock::new(|| any_of(&CERTAIN));
static LIKELY_TEXT: LazyLock<Regex> = LazyLock::new(|| any_of(&LIKELY));

/// With how many were taken out.
pub fn redact(text: &str) -> (String, usize) {
    let mut count = CERTAIN_TEXT.find_iter(text).count();
    let text = CERTAIN_TEXT.replace_all(text, MARK);
    let text = LIKELY_TEXT.replace_all(&text, |found: &Captures| {
        let whole = found.get_match();
        let Some(secret) = found.iter().skip(1).flatten().next().filter(|it| it.as_str() != MARK)
        else {
            return whole.as_str().to_owned();
        };
        count += 1;
        let mut kept = whole.as_str().to_owned();
        kept.replace_range(secret.start() - whole.start()..secret.end() - whole.start(), MARK);
        kept
    });
    (text.into_owned(), count)
}

pub(crate) fn refuse_new(name: &str, old: &str, new: &str) -> Result<()> {
    require!(
        CERTAIN_TEXT.find_iter(new).all(|found| old.contains(found.as_str())),
        Refused,
        "The text for {name} holds what looks like a real key or token. Use a placeholder."
    );
    Ok(())
}

fn any_of(forms: &[&str]) -> Regex {
    // A word boundary of Unicode would send all text beyond ASCII down the slow path.
    let forms = forms
        .join("|")
        .replace(r"\b", r"(?-u:\b)")
        .replace(r"[\w", "[0-9A-Za-z_")
        .replace(r"\w{", "[0-9A-Za-z_]{");
    Regex::new(&forms).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_whole_and_code_stays() {
        let body = "Ab1+".repeat(16);
        let key = format!(
            "-----BEGIN RSA PRIVATE KEY-----\n+{body}\n+{body}\n+-----END RSA PRIVATE KEY-----"
        );
        for (text, expected) in [
            (format!("a {key} b"), "a [REDACTED] b"),
            (format!("token = \"ghp_{}\"", "a1".repeat(20)), "token = \"[REDACTED]\""),
            ("redis://:hunter22@db".into(), "redis://:[REDACTED]@db"),
            ("API_KEY=SG.abcdefgh.ijkl".into(), "API_KEY=[REDACTED]"),
            (
                "aws_secret_access_key = wJalr7XUtn/K7MDENG\n".into(),
                "aws_secret_access_key = [REDACTED]\n",
            ),
            ("+DB_PASSWORD=Xy7$kLm9pQ2w\r\n".into(), "+DB_PASSWORD=[REDACTED]\r\n"),
            ("  POSTGRES_PASSWORD: swordfish".into(), "  POSTGRES_PASSWORD: [REDACTED]"),
            ("DB_PASSWORD=hunter2".into(), "DB_PASSWORD=[REDACTED]"),
            ("password: \"correct horse battery\"".into(), "password: \"[REDACTED]\""),
            ("password = 'pa$$word'".into(), "password = '[REDACTED]'"),
            ("postgres://zoë:hunter22@db/x".into(), "postgres://zoë:[REDACTED]@db/x"),
            ("export DB_PASSWORD=hunter2hunter2\nok".into(), "export DB_PASSWORD=[REDACTED]\nok"),
            (r#"{"apiKey": "0123456789abc"}"#.into(), r#"{"apiKey": "[REDACTED]"}"#),
            (
                format!("Authorization: Bearer {}", "x".repeat(30)),
                "Authorization: Bearer [REDACTED]",
            ),
        ] {
            assert_eq!(redact(&text), (expected.into(), 1));
        }
        let code = "let token = next_token(); password = \"${PASSWORD}\"; API_KEY=os.environ.get(x) https://a.b:80/@c\nAPI_KEY=${KEY}\n  TOKEN: string;\nSECRET=read(path)";
        assert_eq!(redact(code), (code.into(), 0));
    }
}
