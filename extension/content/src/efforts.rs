//! Which effort a position in the picker stands for.

use solweb_wire::profile::Picker;
use solweb_wire::{Cause, Effort, Fault};

use crate::likeness::has_label;

/// Goes by the label and by the position. Where both are known they must agree: a word for
/// "very high" that we do not know may hold one for "high" that we do.
pub fn identify(picker: &Picker, label: &str, position: usize, count: usize) -> Option<Effort> {
    let by_label = picker
        .labels
        .iter()
        .flat_map(|(effort, labels)| labels.iter().map(move |known| (*effort, known)))
        .filter(|(_, known)| has_label(label, known))
        .max_by_key(|(_, known)| known.len())
        .map(|(effort, _)| effort);
    let layout = picker.layouts.iter().find(|layout| layout.len() == count);
    match (by_label, layout.and_then(|layout| layout.get(position).copied())) {
        (Some(by_label), Some(by_position)) => (by_label == by_position).then_some(by_label),
        (by_label, by_position) => by_label.or(by_position),
    }
}

/// `offered` has an entry for each position that can be chosen, None where it was not understood.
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
        check(&["最速", "中程度", "高い", "非常に高い", "Pro"], &Effort::ALL.map(Some));
        check(&["6 High, 1 of 2.", "6 Extra High, 2 of 2."], &[Some(High), Some(Xhigh)]);
    }

    #[test]
    fn unknown_words_go_by_position_only_in_a_known_layout() {
        check(&["Snabb", "Medel", "Hög"], &[Some(Instant), Some(Medium), Some(High)]);
        check(&["Snabb", "Medel", "Hög", "Pro"], &[None, None, None, Some(Pro)]);
    }

    #[test]
    fn a_label_out_of_place_is_not_believed() {
        check(&["High", "Medium", "Instant"], &[None, Some(Medium), None]);
    }
}
