//! What sort of code each executable and library is, and the functions in them that the tool steps into.

use crate::calls;
use crate::heap::Watched;
use alloc::{format, string::String, vec::Vec};
use core::ops::Range;
use memtether_checker::{modules, reporter};
use memtether_sys::{once::Once, process};
use memtether_tool_kit::heap;
use memtether_translator::{Image, Mutex, Role};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    /// Every access is checked.
    Program,
    /// Its calls are understood as a whole. Its own locks, as in `printf`, must not order the program's accesses.
    CLibrary,
    /// It has races that the standard allows, as on `std::cout`, so only its locked instructions count.
    CxxLibrary,
    /// Its purpose is to synchronise, so every store is taken to release and every load to acquire.
    Scheduler,
}

const KNOWN: &[(Code, &[&str])] = &[
    (Code::CLibrary, &["libc.so", "libc-2.", "libpthread", "libdl", "librt", "libresolv", "libnss_", "libthread_db"]),
    (Code::CxxLibrary, &["libstdc++.so", "libc++.so", "libc++abi.so", "libgcc_s.so", "libunwind.so"]),
    (Code::Scheduler, &["libgomp", "libomp", "libiomp", "libtbb", "libatomic.so"]),
];

/// Those that are not [`Code::Program`].
static IMAGES: Mutex<Vec<(Range<usize>, Code)>> = Mutex::new(Vec::new());
/// The C library and the dynamic linker, which are asked about at each call and never unloaded.
static C_LIBRARY: [Once<Range<usize>>; 2] = [Once::new(), Once::new()];
static CXX_LIBRARY: Once<Range<usize>> = Once::new();
static SYSCALL: Once<Range<usize>> = Once::new();

pub fn code_at(pc: usize) -> Code {
    IMAGES.lock().iter().find(|(range, _)| range.contains(&pc)).map_or(Code::Program, |&(_, code)| code)
}

fn is_in(range: &Once<Range<usize>>, pc: usize) -> bool {
    range.get().is_some_and(|range| range.contains(&pc))
}

#[inline]
pub fn is_in_c_library(pc: usize) -> bool {
    C_LIBRARY.iter().any(|range| is_in(range, pc))
}

#[inline]
pub fn is_in_cxx_library(pc: usize) -> bool {
    is_in(&CXX_LIBRARY, pc)
}

/// Whether it is in the function `syscall`, which does what its caller says.
pub fn is_raw_system_call(pc: usize) -> bool {
    is_in(&SYSCALL, pc)
}

pub fn add(image: &Image) {
    let name = image.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let is_named = |prefixes: &[&str]| {
        let is_whole = |rest: &[u8]| !rest.first().is_some_and(u8::is_ascii_alphabetic);
        prefixes
            .iter()
            .any(|it| name.strip_prefix(it.as_bytes()).is_some_and(|rest| it.ends_with('_') || is_whole(rest)))
    };
    let code = match image.role {
        Role::StaticExecutable => return refuse(image),
        Role::Linker => Code::CLibrary,
        Role::Executable => Code::Program,
        Role::Library => KNOWN.iter().find(|(_, names)| is_named(names)).map_or(Code::Program, |row| row.0),
    };
    match code {
        Code::CLibrary if image.role == Role::Linker => drop(C_LIBRARY[1].get_or_init(|| image.range.clone())),
        Code::CLibrary => {
            if let Some(symbol) = image.dynamic_symbols().find(|symbol| symbol.is_named("syscall")) {
                SYSCALL.get_or_init(|| symbol.range);
                C_LIBRARY[0].get_or_init(|| image.range.clone());
            }
            calls::add_library(image);
            calls::replace(heap::allocator::<Watched>(image.dynamic_symbols()));
        }
        Code::CxxLibrary if image.dynamic_symbols().any(|symbol| symbol.is_named("_Znwm")) => {
            CXX_LIBRARY.get_or_init(|| image.range.clone());
            calls::replace(heap::operators::<Watched>(image.dynamic_symbols()));
        }
        _ => heap::look_for_own_operators(image),
    }
    if code != Code::Program {
        IMAGES.lock().push((image.range.clone(), code));
    }
}

/// The C library's code cannot be told from the program's, so it would seem full of races.
fn refuse(image: &Image) {
    let problem = format!("{} is statically linked", String::from_utf8_lossy(image.path));
    if reporter::is_first_process() {
        process::fail(format_args!("cannot check threads: {problem}; check a build that is linked dynamically"));
    }
    reporter::notice(&format!("THREADS ARE NOT CHECKED: {problem}"));
    IMAGES.lock().push((0..usize::MAX, Code::CLibrary));
}

pub fn remove(range: Range<usize>) {
    IMAGES.lock().retain(|(image, _)| !range.contains(&image.start));
    calls::remove(range);
    modules::open().refresh();
}
