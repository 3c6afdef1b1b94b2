//! Parses a review's verdict. Only the exact form, with this cycle's token, settles a convergence.
//! Anything else is feedback.

use std::sync::LazyLock;

use regex::Regex;

const NONE: &str = "blockers: none";

/// Matches a blocker label in a normalized line: an optional negating word (group 1), the word
/// "blocker", and the separator after it (group 2).
static LEAD: LazyLock<Regex> = LazyLock::new(|| {
    let form = r"(\b(?:no(?: (?:remaining|other|new|further|open|outstanding))?|non|not(?: a)?|previous|prior|earlier|resolved|fixed)[ -]?)?blockers?[ 0-9]*(?:\([^)]*\) *)?(:|-\s|$)";
    Regex::new(form).expect("the pattern is valid")
});

/// Returns the instructions for how to end a review. `token` identifies one cycle of one
/// convergence.
pub fn instructions(token: &str) -> String {
    format!(
        "End your review in one of two ways. If anything must change before this can be accepted, give \
         each such thing a line that begins with \"BLOCKER:\", and make this your last line:\n\
         VERDICT {token}: CONTINUE\n\
         If every criterion is shown to be met and nothing blocks, make these your last two lines:\n\
         BLOCKERS: none\n\
         VERDICT {token}: SETTLED"
    )
}

pub fn settles(review: &str, token: &str) -> bool {
    let lines: Vec<_> = lines(review).collect();
    let own = format!("verdict {}", token.to_lowercase());
    lines.ends_with(&[NONE.into(), format!("{own}: settled")])
        && lines.iter().filter(|line| line.contains(&own)).count() == 1
        && blockers(review).is_empty()
}

/// Returns why a review that says SETTLED does not settle, or `None` if that is not the case.
pub fn slip(review: &str, token: &str) -> Option<&'static str> {
    let says_so = |line: String| line.starts_with("verdict") && line.ends_with(": settled");
    (lines(review).any(says_so) && !settles(review, token)).then(|| {
        if blockers(review).is_empty() {
            "its last two lines are not this cycle's verdict"
        } else {
            "it also names a blocker"
        }
    })
}

/// Returns a key for comparing reviews. Two reviews have the same key if they name the same
/// blockers, both declare none, both have no verdict, or otherwise have the same text.
pub fn outcome(review: &str) -> String {
    let mut said: Vec<String> = blockers(review).iter().map(|it| lines(it).collect()).collect();
    said.sort();
    if said.is_empty() {
        said = lines(review).filter(|line| !line.starts_with("verdict")).collect();
        if said.iter().any(|line| line == NONE) || said.len() == lines(review).count() {
            return NONE.into();
        }
    }
    crate::digest(said.concat().replace(|it: char| !it.is_alphanumeric(), ""))
}

/// Returns the review's blockers, each with its continuation lines. A heading counts as a blocker
/// only if a list follows it.
pub fn blockers(review: &str) -> Vec<String> {
    let is_none =
        |text: &str| ["none", "fixed", "resolved"].contains(&text.trim_matches(['-', ' ']));
    let ends_one = |line: &&str| {
        let line = plain(line);
        line.is_empty() || line.starts_with("verdict") || LEAD.is_match(&line)
    };
    let (mut rest, mut found) = (review.lines().map(str::trim).peekable(), Vec::new());
    while let Some(line) = rest.next() {
        let words = plain(line);
        let Some(lead) = LEAD.captures_iter(&words).find(|it| it.get(1).is_none()) else {
            continue;
        };
        let named = &words[lead.get_match().end()..];
        let is_bare = named.trim().is_empty();
        while is_bare && rest.next_if(|line| line.is_empty()).is_some() {}
        let more: Vec<_> = std::iter::from_fn(|| rest.next_if(|line| !ends_one(line))).collect();
        let names_one = match more.first() {
            _ if !is_bare => !is_none(named),
            Some(next) if lead[2].is_empty() && !is_listed(next) => false,
            next => next.is_some_and(|next| !is_none(&plain(next))),
        };
        found.extend(names_one.then(|| [vec![line], more].concat().join("\n")));
    }
    found
}

fn is_listed(line: &str) -> bool {
    let rest = line.trim_start_matches(|it: char| it.is_ascii_digit());
    ["- ", "* ", ". ", ") "].iter().any(|mark| rest.starts_with(mark))
}

/// Returns the review's normalized lines, skipping blank lines and code fence markers.
fn lines(review: &str) -> impl Iterator<Item = String> {
    let prose = review.lines().filter(|line| !line.trim_start().starts_with("```"));
    prose.map(plain).filter(|line| !line.is_empty())
}

/// Normalizes a line: strips Markdown formatting and lowercases it. A quotation keeps its `>`.
fn plain(line: &str) -> String {
    let line = line
        .replace(['*', '_', '`', '#', '\\'], "")
        .replace(['\u{2010}', '\u{2011}', '–', '—'], "-");
    line.trim().trim_end_matches('.').to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "BLOCKERS: none\nVERDICT c2-ab: SETTLED";

    #[test]
    fn only_the_exact_verdict_of_this_cycle_settles() {
        for review in [
            GOOD,
            "## Blockers\nBlockers from cycle 1 are fixed.\n\n**Blockers:** None.\n\n**VERDICT c2-ab: SETTLED**\n",
            &format!("```text\n{GOOD}\n```"),
            &format!(
                "Non-blocker: a typo.\nNo blockers: well done.\nPrevious blocker: fixed.\n{GOOD}"
            ),
            &format!(
                "Blocker 1 (missing test): fixed.\nNo remaining blockers: all is met.\n{GOOD}"
            ),
            &format!("Optional nits, not blockers:\n- a typo\n\n{GOOD}"),
            &format!("Blockers:\n- None.\n\n{GOOD}"),
            &GOOD.replace('-', "\u{2011}"),
        ] {
            assert!(settles(review, "c2-ab"), "{review}");
        }
        for review in [
            "Looks settled to me.",
            "VERDICT c2-ab: SETTLED",
            &GOOD.replace("c2", "c1"),
            &GOOD.replace("none", "none but one"),
            &GOOD.replace("SETTLED", "NOT SETTLED"),
            &format!("1. **BLOCKER:** it crashes\n{GOOD}"),
            &format!("Criterion 2 — BLOCKER: it crashes\n{GOOD}"),
            &format!("BLOCKER:\n\nIt crashes.\n\n{GOOD}"),
            &format!("Blockers:\n- it crashes\n{GOOD}"),
            &format!("## Blockers\n1. It crashes\n\n{GOOD}"),
            &format!("Blocker 1: fixed only in part\n{GOOD}"),
            &format!("BLOCKER — it crashes\n{GOOD}"),
            &format!("BLOCKER (criterion 2): it crashes\n{GOOD}"),
            &format!("Previous blocker: fixed. New blocker: it crashes\n{GOOD}"),
            &format!("{GOOD}\nBut fix the crash first."),
            "> BLOCKERS: none\n> VERDICT c2-ab: SETTLED",
            &instructions("c2-ab"),
        ] {
            assert!(!settles(review, "c2-ab"), "{review}");
        }
    }

    #[test]
    fn an_outcome_is_its_blockers_whatever_stands_around_them() {
        let first = outcome("Hm.\nBLOCKER: no test\nBLOCKER: it crashes\nVERDICT c1-a: CONTINUE");
        assert_eq!(
            first,
            outcome("Again.\n**Blocker:** It crashes.\nBLOCKER: No test\nVERDICT c2-b: CONTINUE")
        );
        assert_ne!(first, outcome("BLOCKER: no test"));
        assert_ne!(
            outcome("BLOCKER: Criterion 1\nNo test."),
            outcome("BLOCKER: Criterion 1\nIt crashes.")
        );
        assert_ne!(
            outcome("Blockers (must fix):\n- one"),
            outcome("Blockers (must fix):\n- another")
        );
        assert_eq!(outcome("I like it."), outcome("It reads well."));
        assert_eq!(outcome("Fine.\nBLOCKERS: none"), outcome("Good.\nBLOCKERS: none\nThanks!"));
    }
}
