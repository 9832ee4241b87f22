//! Hands the program's own caps on address space, and not our raised ones, to the programs that it starts.
//!
//! `system`, `popen` and `posix_spawn` reach `execve` inside libc, where no symbol can be interposed. So once there is a
//! cap, libc's own functions are overwritten with jumps to these, which are as bare as they are.

use super::limits;
use crate::libc;
use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_sys::syscall::syscall;
use memtether_sys::{PAGE, linux, memory};

/// Those of libc's functions that are yet to be overwritten, in the order of `take_over`.
static ORIGINALS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// Call at start-up. Caps are often set in a forked child, where the dynamic linker's lock may be held for good.
pub fn locate() {
    #[cfg(feature = "static-link")]
    let found = [symbol!("execve", ".weak"), symbol!("execveat", ".weak"), symbol!("fexecve", ".weak")];
    #[cfg(not(feature = "static-link"))]
    let found = crate::calls::elf::with_modules(|modules| {
        let libc = modules.iter().find(|module| module.file_name.starts_with(b"libc.so"));
        [&b"execve"[..], b"execveat", b"fexecve"].map(|name| libc.and_then(|it| it.function(name, None)).unwrap_or(0))
    })
    .unwrap_or_default();
    ORIGINALS.iter().zip(found).for_each(|(original, address)| original.store(address, Relaxed));
}

pub fn take_over() {
    for (original, ours) in ORIGINALS.iter().zip([execve as *const (), execveat as _, fexecve as _]) {
        if let function @ 1.. = original.swap(0, Relaxed) {
            overwrite(function, ours as usize);
        }
    }
}

fn overwrite(function: usize, target: usize) {
    const MOVE_TO_RAX: [u8; 2] = [0x48, 0xb8];
    const JUMP_TO_RAX: [u8; 2] = [0xff, 0xe0];
    let jump = [&MOVE_TO_RAX[..], &target.to_le_bytes(), &JUMP_TO_RAX].concat();
    let (pages, usual) = (function / PAGE * PAGE..function + jump.len(), linux::PROT_READ | linux::PROT_EXEC);
    // SAFETY: each function is longer than the jump, the target does the same work, and the pages end up as they were.
    unsafe {
        if memory::protect(pages.clone(), usual | linux::PROT_WRITE).is_ok() {
            (function as *mut u8).copy_from_nonoverlapping(jump.as_ptr(), jump.len());
            let _ = memory::protect(pages, usual);
        }
    }
}

fn exec(number: u32, arguments: [usize; 5]) -> c_int {
    // SAFETY: the program answers for the arguments.
    libc::result(limits::allowance().waived_for(|| unsafe { syscall(number, arguments) })) as c_int
}

pub extern "C" fn execve(path: usize, arguments: usize, environment: usize) -> c_int {
    exec(linux::__NR_execve, [path, arguments, environment, 0, 0])
}

extern "C" fn execveat(directory: usize, path: usize, arguments: usize, environment: usize, flags: usize) -> c_int {
    exec(linux::__NR_execveat, [directory, path, arguments, environment, flags])
}

extern "C" fn fexecve(file: usize, arguments: usize, environment: usize) -> c_int {
    execveat(file, c"".as_ptr() as usize, arguments, environment, linux::AT_EMPTY_PATH as usize)
}
