//! What a program and its environment tell the sanitizers, as far as it carries over.

use crate::libc;
use alloc::{ffi::CString, format, string::String};
use core::ffi::{CStr, c_char};
use memtether_checker::reporter;
use memtether_options::Options;
use memtether_sys::file::File;

/// The text that a function of the program's returns, if it has one of this name.
macro_rules! stated {
    ($name:literal) => {{
        let address = symbol!($name, ".weak");
        // SAFETY: it is null, or has the type that the sanitizers' headers declare, and returns a string that lasts.
        unsafe {
            let text = core::mem::transmute::<usize, Option<extern "C" fn() -> *const c_char>>(address).map(|it| it());
            text.filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text).to_bytes())
        }
    }};
}

/// Each value that the option is given, so that the last one counts.
fn values(name: &str) -> impl Iterator<Item = &'static str> {
    let defaults = [
        stated!("__ubsan_default_options"),
        stated!("__tsan_default_options"),
        stated!("__asan_default_options"),
        stated!("__lsan_default_options"),
    ];
    let variables = ["UBSAN_OPTIONS", "TSAN_OPTIONS", "ASAN_OPTIONS", "LSAN_OPTIONS"].map(libc::variable);
    let lists = defaults.into_iter().chain(variables).flatten().filter_map(|list| str::from_utf8(list).ok());
    let words = lists.flat_map(|list| {
        let mut is_quoted = false;
        list.split(move |letter: char| {
            is_quoted ^= "'\"".contains(letter);
            !is_quoted && (letter.is_whitespace() || ":,".contains(letter))
        })
    });
    words.filter_map(move |word| Some(word.strip_prefix(name)?.strip_prefix('=')?.trim_matches(['\'', '"'])))
}

pub fn is_off(name: &str) -> bool {
    matches!(values(name).last(), Some("0" | "false" | "no"))
}

/// What `MEMTETHER_OPTIONS` then overrides.
pub(crate) fn defaults() -> Options {
    // A variable may be meant for a sanitizer that this build never had.
    let exists = |path: &&str| CString::new(*path).is_ok_and(|path| File::open(&path).is_ok());
    let texts = [
        stated!("__asan_default_suppressions"),
        stated!("__lsan_default_suppressions"),
        stated!("__tsan_default_suppressions"),
    ];
    let texts = texts.into_iter().flatten().filter(|text| !text.is_empty());
    let is_fuzzer = symbol!("LLVMFuzzerRunDriver", ".weak") != 0;
    if is_fuzzer {
        // libFuzzer puts its own in this one's place, unless another runtime has taken the name that it calls.
        *reporter::DEATH_CALLBACK.lock() = Some(abort);
    }
    let log = values("log_path").last().filter(|path| !["stderr", "stdout", ""].contains(path));
    Options {
        suppressions: values("suppressions").filter(exists).map(String::from).collect(),
        suppress: texts.map(|text| String::from_utf8_lossy(text).into()).collect(),
        log_file: log.map(|path| format!("{}.%p", path.replace('%', "%%"))),
        error_exitcode: values("exitcode").last().and_then(|status| status.parse().ok()),
        halt_on_error: is_fuzzer,
        ..Options::default()
    }
}

extern "C" fn abort() {
    libc::abort()
}
