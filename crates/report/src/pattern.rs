//! The paths in options, with `%p` as the process id, `%q{NAME}` as a variable's value and `%%` as `%`.

use std::path::{Path, PathBuf};

/// A relative pattern starts at `directory`.
pub fn expand(pattern: &str, pid: u32, directory: &Path) -> PathBuf {
    let mut path = String::new();
    let mut rest = pattern;
    while let Some((plain, after)) = rest.split_once('%') {
        path += plain;
        rest = if let Some(after) = after.strip_prefix('p') {
            path += &pid.to_string();
            after
        } else if let Some((name, after)) = after.strip_prefix("q{").and_then(|quoted| quoted.split_once('}')) {
            path += &std::env::var(name).unwrap_or_default();
            after
        } else {
            path += "%";
            after.strip_prefix('%').unwrap_or(after)
        };
    }
    directory.join(path + rest)
}

/// The pattern that stands for just this path.
pub fn literal(path: &str) -> String {
    path.replace('%', "%%")
}

pub fn is_per_process(pattern: &str) -> bool {
    expand(pattern, 1, Path::new("")) != expand(pattern, 2, Path::new(""))
}

#[test]
fn a_literal_path_is_the_same_for_all_processes() {
    let pattern = literal("100%perfect/%%q{HOME}");
    assert_eq!(expand(&pattern, 7, Path::new("/a%p")), Path::new("/a%p/100%perfect/%%q{HOME}"));
    assert!(!is_per_process(&pattern) && is_per_process(&(pattern + "%p")));
}
