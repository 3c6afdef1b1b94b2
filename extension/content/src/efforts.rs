//! Maps positions in the picker to efforts.

use solweb_wire::profile::Picker;
use solweb_wire::{Cause, Effort, Fault};

use crate::fuzzy_match::has_label;

/// Identifies an effort by its label and its position. If both are recognised, they must agree.
pub fn identify(picker: &Picker, label: &str, position: usize, count: usize) -> Option<Effort> {
    let by_label = picker
        .labels
        .iter()
        .flat_map(|(effort, labels)| labels.iter().map(move |known| (*effort, known)))
        .filter(|(_, known)| has_label(label, known))
        .max_by_key(|(_, known)| known.len())
        .map(|(effort, _)| effort);
    let mut by_position = layouts(picker, count).filter_map(|layout| layout.get(position).copied());
    match (by_label, by_position.clone().next()) {
        // An unknown phrase for "very high" may contain a known word for "high".
        (Some(Effort::High), Some(Effort::Xhigh)) => Some(Effort::Xhigh),
        (Some(by_label), Some(_)) => by_position.find(|effort| *effort == by_label),
        (by_label, usual) => by_label.or(usual),
    }
}

/// Yields the layouts that have `count` positions, the usual one first.
pub fn layouts(picker: &Picker, count: usize) -> impl Iterator<Item = &Vec<Effort>> + Clone {
    picker.layouts.iter().filter(move |layout| layout.len() == count)
}

/// Parses the zero-based position and the count from a status line such as "6.2 High, 3 of 5.".
///
/// They are the line's last two numbers, in either order and in any script.
pub fn parse_status(status: &str) -> Option<(usize, usize)> {
    let mut numbers = status.rsplit(|letter| digit(letter).is_none()).filter(|it| !it.is_empty());
    let mut number =
        || numbers.next()?.chars().try_fold(0, |sum, it| Some(99.min(sum * 10 + digit(it)?)));
    let (last, before) = (number()?, number()?);
    Some((last.min(before).checked_sub(1)?, last.max(before)))
}

/// Returns a digit's value in any script of the site's languages. Unicode keeps each script's ten
/// digits consecutive, so only the zeros are listed.
fn digit(letter: char) -> Option<usize> {
    let zeros =
        ['0', '\u{660}', '\u{6f0}', '\u{966}', '\u{9e6}', '\u{e50}', '\u{1040}', '\u{ff10}'];
    let offset = |zero: char| u32::from(letter).checked_sub(zero.into()).filter(|it| *it < 10);
    zeros.into_iter().find_map(offset).map(|digit| digit as usize)
}

/// Returns the fault for an effort that the picker does not offer. `offered` has an entry for each
/// selectable position, which is `None` if it was not recognised.
pub fn not_offered(wanted: Effort, offered: &[Option<Effort>]) -> Fault {
    if offered.is_empty() || offered.contains(&None) {
        return Cause::PageUnknown.because(format!(
            "The effort picker has choices that solweb does not understand, and none that it \
             knows for {wanted}. Their words belong under [picker.labels]."
        ));
    }
    let names: Vec<_> = offered.iter().flatten().map(|effort| effort.name()).collect();
    Cause::EffortUnavailable.because(format!(
        "This account does not offer the effort {wanted} now. It offers: {}.",
        names.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use solweb_wire::Effort::*;

    use super::*;

    fn check(labels: &[&str], expected: &[Option<Effort>]) {
        let picker = &crate::built_in_profile().picker;
        let identify =
            |(position, label): (usize, &&str)| identify(picker, label, position, labels.len());
        assert_eq!(labels.iter().enumerate().map(identify).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_label_that_holds_another_is_told_from_it() {
        check(&["最速", "中程度", "高い", "非常に高い", "Pro"], &Effort::LEVELS.map(Some));
        check(&["6 High, 1 of 2.", "6 Extra High, 2 of 2."], &[Some(High), Some(Xhigh)]);
    }

    #[test]
    fn unknown_words_go_by_position_only_in_a_known_layout() {
        check(&["Snabb", "Medel", "Hög"], &[Some(Instant), Some(Medium), Some(High)]);
        check(&["Snabb", "Medel", "Hög", "Pro"], &[Instant, Medium, High, Pro].map(Some));
        let russian = ["Быстрый", "Средний", "Высокий", "Очень высокий"];
        check(&russian, &[Instant, Medium, High, Xhigh].map(Some));
        check(&["Snabb", "Hög"], &[None, None]);
    }

    #[test]
    fn a_status_line_gives_the_position_in_any_language() {
        for status in ["High, 3 of 5.", "6.2 Hoch, 3 von 5.", "高い、5件中3件目。", "بالا، ۳ از ۵."]
        {
            assert_eq!(parse_status(status), Some((2, 5)), "{status}");
        }
        assert_eq!([parse_status("6 High"), parse_status("0 of 0")], [None, None]);
    }

    #[test]
    fn a_label_out_of_place_is_not_believed() {
        check(&["High", "Medium", "Instant"], &[None, Some(Medium), None]);
    }
}
