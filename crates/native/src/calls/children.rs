//! Says when a preloaded library will not follow into a program that is being started.

use crate::{host, libc};
use alloc::{ffi::CString, format, string::String};
use core::ffi::{CStr, c_char};
use memtether_checker::reporter;
use memtether_contracts::Contract;
use memtether_sys::preloading::{self, Obstacle};

/// The positions of a function's path and of its environment, if it takes one, and whether it searches `PATH`.
pub type Form = (usize, Option<usize>, bool);

const FUNCTIONS: &[(&str, Form)] = &[
    ("execve", (0, Some(2), false)),
    ("execv", (0, None, false)),
    ("execl", (0, None, false)),
    ("execle", (0, None, false)),
    ("execvp", (0, None, true)),
    ("execlp", (0, None, true)),
    ("execvpe", (0, Some(2), true)),
    ("posix_spawn", (1, Some(5), false)),
    ("posix_spawnp", (1, Some(5), true)),
];

pub fn form_of(contract: Contract) -> Option<&'static Form> {
    let follows = host().checks_only_calls() && reporter::options().is_some_and(|options| options.trace_children);
    FUNCTIONS.iter().find(|(name, _)| follows && *name == contract.name()).map(|(_, form)| form)
}

/// # Safety
/// The arguments must be those of a call of that form which keeps its contract.
#[cold]
pub unsafe fn announce(&(path, environment, searches): &Form, arguments: &[usize]) {
    // SAFETY: the caller's promise.
    let (name, mut environment) = unsafe {
        let list = environment.map_or(libc::environment_list(), |position| arguments[position] as *const _);
        (CStr::from_ptr(arguments[path] as *const c_char).to_bytes(), libc::strings(list))
    };
    let directories = match libc::variable("PATH") {
        _ if !searches || name.contains(&b'/') => b"",
        directories => directories.unwrap_or(b"/bin:/usr/bin"),
    };
    let path_in =
        |directory: &[u8]| CString::new([directory, if directory.is_empty() { b"" } else { b"/" }, name].concat());
    let mut obstacles = directories.split(|&byte| byte == b':').flat_map(path_in).map(|it| preloading::obstacle(&it));
    let is_preloaded =
        |entry: &CStr| entry.to_bytes().starts_with(b"LD_PRELOAD=") && entry.to_string_lossy().contains("libmemtether");
    let why = match obstacles.find(|it| !matches!(it, Some((_, Obstacle::Unreadable(_) | Obstacle::NoProgram)))) {
        Some(Some((file, obstacle))) => format!("{} {obstacle}", file.to_string_lossy()),
        Some(None) if !environment.any(is_preloaded) => "memtether is no longer in its LD_PRELOAD".into(),
        _ => return,
    };
    reporter::notice(&format!("{} is not checked: {why}", String::from_utf8_lossy(name)));
}
