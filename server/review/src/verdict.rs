//! What a review says. Only the exact form, for this very cycle, settles: all else is feedback.

const NONE: &str = "blockers: none";

/// `token` names one cycle of one convergence.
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

/// The same for two reviews that block on the same things or on nothing, or else say the same.
pub fn outcome(review: &str) -> String {
    let mut said: Vec<_> = blockers(review).into_iter().flat_map(lines).collect();
    said.sort();
    if said.is_empty() {
        said = lines(review).filter(|line| !line.starts_with("verdict")).collect();
    }
    if blockers(review).is_empty() && said.iter().any(|line| line == NONE) {
        return NONE.into();
    }
    crate::digest(said.concat().replace(|it: char| !it.is_alphanumeric(), ""))
}

/// The lines that name one. A heading names none.
pub fn blockers(review: &str) -> Vec<&str> {
    let names_one = |line: String| {
        line.split("blocker").skip(1).any(|rest| {
            let rest =
                rest.trim_start_matches(|it: char| it == 's' || it == ' ' || it.is_ascii_digit());
            rest.strip_prefix(':').is_some_and(|what| !["", "none"].contains(&what.trim()))
        })
    };
    review.lines().filter(|line| lines(line).any(names_one)).map(str::trim).collect()
}

/// Those that have words, without Markdown's dressing. A quotation keeps its mark.
fn lines(review: &str) -> impl Iterator<Item = String> {
    let plain = |line: &str| {
        line.replace(['*', '_', '`', '#', '\\'], "").trim().trim_end_matches('.').to_lowercase()
    };
    review
        .lines()
        .filter(|line| !line.trim_start().starts_with("```"))
        .map(plain)
        .filter(|line| !line.is_empty())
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
            &format!("{GOOD}\nBut mend the crash first."),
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
            outcome("Blockers (must fix):\n- one"),
            outcome("Blockers (must fix):\n- another")
        );
        assert_eq!(outcome("Fine.\nBLOCKERS: none"), outcome("Good.\nBLOCKERS: none\nThanks!"));
    }
}
