//! Suggestions for mistyped names.

use alloc::vec::Vec;

/// The candidate that `typed` most likely meant, if one is close enough.
pub fn nearest<T: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let scored = candidates.into_iter().filter_map(|candidate| {
        let name = candidate.as_ref();
        let edits = distance(typed.as_bytes(), name.as_bytes());
        let close = edits <= name.len().div_ceil(3) || (typed.len() >= 3 && name.contains(typed));
        close.then_some((edits, candidate))
    });
    scored.min_by_key(|(edits, _)| *edits).map(|(_, candidate)| candidate)
}

/// Levenshtein's distance, ignoring letter case.
fn distance(from: &[u8], to: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (done, letter) in from.iter().enumerate() {
        let mut diagonal = core::mem::replace(&mut row[0], done + 1);
        for (column, other) in to.iter().enumerate() {
            let replaced = diagonal + usize::from(!letter.eq_ignore_ascii_case(other));
            diagonal = row[column + 1];
            row[column + 1] = replaced.min(diagonal + 1).min(row[column] + 1);
        }
    }
    row[to.len()]
}
