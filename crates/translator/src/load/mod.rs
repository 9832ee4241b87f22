//! Doing for the program what the kernel's `exec` would have done.

mod elf;
mod launch;
mod program;
mod stack;

pub use elf::{Image, ImageFile, Role, Symbol, SymbolKind};
pub use launch::Launch;
pub(crate) use launch::launch;
pub(crate) use program::{Problem, Program};

use crate::regions::{Backing, Region};
use crate::tool::tool;
use crate::{Reg, Thread, code, switch};
use alloc::{ffi::CString, format, vec, vec::Vec};
use core::ffi::CStr;
use core::ops::Range;
use elf::Elf;
use linux_raw_sys::auxvec::{AT_BASE, AT_ENTRY, AT_PHDR, AT_PHNUM, AT_SYSINFO_EHDR};
use memtether_sys::{Errno, linux, maps::Maps, process, syscall::syscall};

/// Maps the program and its dynamic linker, and gives the thread their first state. Returns its stack.
pub(crate) fn load(
    program: &Program,
    thread: &mut Thread,
    mut auxiliary: Vec<[usize; 2]>,
) -> Result<Range<usize>, Errno> {
    let bias = program.elf.map()?;
    let linker = program.linker.as_ref().map(|linker| linker.map().map(|bias| (linker, bias))).transpose()?;
    let entry = program.elf.entry() + bias;
    for [key, value] in &mut auxiliary {
        *value = match *key as u32 {
            AT_PHDR => program.elf.program_headers_address() + bias,
            AT_PHNUM => program.elf.segments().len(),
            AT_ENTRY => entry,
            AT_BASE => linker.map_or(0, |(_, bias)| bias),
            _ => *value,
        };
    }
    let is_vdso = |&[key, _]: &[usize; 2]| key == AT_SYSINFO_EHDR as usize;
    if tool().wants_shadow() {
        // It lies where there is no shadow. Without it, the C library makes system calls.
        auxiliary.retain(|entry| !is_vdso(entry));
    } else if let Some([_, start]) = auxiliary.iter().find(|entry| is_vdso(entry)) {
        let region = Region { protection: linux::PROT_READ | linux::PROT_EXEC, backing: Backing::File };
        code::open().remap(Maps::read().containing(*start).map_or(0..0, |mapping| mapping.range), Some(region));
    }
    let stack = stack::map(program.elf.wants_executable_stack())?;
    thread[Reg::Rsp] = stack::fill(stack.end, &program.arguments(&launch().arguments), auxiliary)?;
    thread.pc = linker.map_or(entry, |(linker, bias)| linker.entry() + bias);
    thread.flags = switch::USUAL_FLAGS;
    let role = if linker.is_some() { Role::Executable } else { Role::StaticExecutable };
    tool().image_loaded(&program.elf.image(bias, role));
    if let Some((linker, bias)) = linker {
        tool().image_loaded(&linker.image(bias, Role::Linker));
    }
    let name = launch().program.to_bytes_with_nul().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    const SET_NAME: usize = 15;
    // SAFETY: the name is terminated.
    let _ = unsafe { syscall(linux::__NR_prctl, [SET_NAME, name.as_ptr() as usize]) };
    Ok(stack)
}

/// Tells the tool of the library, if it is one, whose code the program has mapped from `offset` at `address`.
pub(crate) fn announce_library(descriptor: usize, offset: usize, address: usize) {
    if let Ok(elf) = Elf::view(descriptor)
        && let Some(bias) = elf.bias_of_code(offset, address)
    {
        tool().image_loaded(&elf.image(bias, Role::Library));
    }
}

/// Maps a tool's own code for the program to run, and returns its address.
pub fn add_code(bytes: &[u8]) -> Result<usize, Errno> {
    let (mut cache, length) = (code::open(), bytes.len().next_multiple_of(memtether_sys::PAGE));
    let start = memtether_sys::memory::reserve_near(cache.regions.near_place(length), length)?;
    crate::memory::write_bytes(start, bytes)?;
    let protection = linux::PROT_READ | linux::PROT_EXEC;
    // SAFETY: the pages are new.
    unsafe { memtether_sys::memory::protect(start..start + length, protection) }?;
    cache.remap(start..start + length, Some(Region { protection, backing: Backing::File }));
    Ok(start)
}

/// Whether the program could run what is at this address.
pub fn is_code(address: usize) -> bool {
    code::open().regions.at(address).is_some_and(|(_, region)| region.is_executable())
}

pub(crate) fn path_of(descriptor: usize) -> Option<CString> {
    let (link, mut path) = (format!("/proc/self/fd/{descriptor}\0"), vec![0; linux::PATH_MAX as usize]);
    // SAFETY: the link's name is terminated, and the kernel writes within the buffer.
    let length =
        unsafe { syscall(linux::__NR_readlink, [link.as_ptr() as usize, path.as_mut_ptr() as usize, path.len()]) };
    CString::new(&path[..length.ok()?]).ok()
}

pub(crate) fn is_own_link(path: &[u8]) -> bool {
    let owner = path.strip_prefix(b"/proc/").and_then(|rest| rest.strip_suffix(b"/exe"));
    owner.is_some_and(|owner| {
        matches!(owner, b"self" | b"thread-self") || owner == format!("{}", process::id()).as_bytes()
    })
}

/// Has the kernel run a program that checks itself, with our options.
pub(crate) fn run_natively(launch: &Launch) -> Errno {
    let prefix = format!("{}=", memtether_options::VARIABLE);
    let options = CString::new(format!("{prefix}{}", launch.options.to_words())).unwrap_or_default();
    let kept = launch.environment.iter().copied().filter(|entry| !entry.to_bytes().starts_with(prefix.as_bytes()));
    exec(launch.program, &launch.arguments, &kept.chain([options.as_c_str()]).collect::<Vec<_>>())
}

/// Starts the engine anew for the same program.
pub(crate) fn run_again(launch: &Launch) -> Errno {
    let added: Vec<_> = launch.variables(launch.program).collect();
    let environment = launch.environment.iter().copied().chain(added.iter().map(CString::as_c_str));
    exec(launch.engine, &launch.arguments, &environment.collect::<Vec<_>>())
}

fn exec(path: &CStr, arguments: &[&CStr], environment: &[&CStr]) -> Errno {
    let list = |strings: &[&CStr]| strings.iter().map(|it| it.as_ptr() as usize).chain([0]).collect::<Vec<_>>();
    let (arguments, environment) = (list(arguments), list(environment));
    let lists = [path.as_ptr() as usize, arguments.as_ptr() as usize, environment.as_ptr() as usize];
    // SAFETY: the strings are terminated, and both lists end in null.
    let exec = || unsafe { syscall(linux::__NR_execve, lists) };
    crate::layout::ALLOWANCE.waived_for(exec).expect_err("`exec` returns only if it fails")
}
