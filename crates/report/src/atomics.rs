//! Tells an atomic load or store, which in a binary looks like any other, by where it comes from.

use memtether_finding::Frame;

use crate::frames;
use crate::source::Sources;

/// C's are macros, so no function or header stands for them.
const MACROS: [&str; 4] = ["atomic_load", "atomic_store", "atomic_flag_clear", "sync_lock_release"];

/// `frame` is an instruction's innermost.
pub fn is_atomic(frame: &Frame) -> bool {
    let is_standard_function = ["std::atomic", "std::__atomic", "std::__cxx_atomic", "core::sync::atomic"]
        .iter()
        .any(|prefix| frame.function.starts_with(prefix));
    let is_macro = || {
        let line = Sources::default().line(&frame.file, frame.line)?;
        // A column is that of the name, or of the bracket after it.
        let before = line.get(..frame.column.checked_sub(1)? as usize)?;
        let word =
            line[before.trim_end_matches(|it: char| it == '_' || it.is_alphanumeric()).len()..].trim_start_matches('_');
        Some(MACROS.iter().any(|name| word.starts_with(name)))
    };
    is_standard_function
        || frames::is_system("", &frame.file) && frame.file.contains("atomic")
        || is_macro() == Some(true)
}
