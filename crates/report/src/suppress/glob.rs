//! Patterns with `*` for any text and `?` for any one character.

pub fn matches(pattern: &str, text: &str) -> bool {
    let after = |at: usize| text.ceil_char_boundary(at + 1);
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut in_pattern, mut in_text) = (0, 0);
    // Where to try again after a mismatch: just after the last `*`, with that `*` taking one more character.
    let mut retry = None;
    while in_text < text.len() {
        match pattern.get(in_pattern) {
            Some(b'*') => {
                in_pattern += 1;
                retry = Some((in_pattern, after(in_text)));
            }
            Some(b'?') => (in_pattern, in_text) = (in_pattern + 1, after(in_text)),
            Some(&byte) if byte == text[in_text] => (in_pattern, in_text) = (in_pattern + 1, in_text + 1),
            _ => {
                let Some(again) = retry else { return false };
                (in_pattern, in_text) = again;
                retry = Some((in_pattern, after(in_text)));
            }
        }
    }
    pattern[in_pattern..].iter().all(|&byte| byte == b'*')
}

/// Whether the pattern matches a whole path, or its end from some directory on.
pub fn matches_path(pattern: &str, path: &str) -> bool {
    let mut starts = [0].into_iter().chain(path.match_indices('/').map(|(slash, _)| slash + 1));
    !path.is_empty() && starts.any(|start| matches(pattern, &path[start..]))
}

#[test]
fn a_question_mark_is_one_character() {
    assert_eq!(
        ["gr??e", "gr???e", "*?ß?", "*??????"].map(|pattern| matches(pattern, "größe")),
        [true, false, true, false]
    );
}
