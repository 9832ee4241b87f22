//! `mmap`, System V shared memory and their kin.

use crate::export::caller;
use crate::{host, libc, readable, thread};
use core::ffi::c_int;
use core::ops::Range;
use memtether_abi::layout::ADDRESS_MASK;
use memtether_checker::allocation::{self, Call, Function};
use memtether_checker::mappings::{self, Mapped};
use memtether_checker::reporter;
use memtether_checker::stacks::Caller;
use memtether_finding::Segment;
use memtether_sys::syscall::syscall;
use memtether_sys::{Errno, PAGE, errno, linux};

fn kernel<const N: usize>(number: u32, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: the program asked for this call, and answers for it.
    unsafe { syscall(number, arguments) }
}

fn note(caller: Caller, function: Function, segment: Segment, bytes: Range<usize>, has_gap: bool, was_placed: bool) {
    let stack = thread::with(|state| Call { thread: &state.checker, caller, function }.stack());
    mappings::mapped(Mapped { segment, bytes, has_gap, was_placed, stack });
}

fn forget(start: usize, length: usize) {
    crate::start::reserve_memory();
    if start.is_multiple_of(PAGE) && (1..ADDRESS_MASK).contains(&length) && start <= ADDRESS_MASK {
        readable::forget(start..start + length + PAGE);
        for gap in mappings::unmapping(start..start + length) {
            let _ = kernel(linux::__NR_munmap, [gap.start, gap.len()]);
        }
    }
}

fn map(
    caller: Caller,
    hint: usize,
    length: usize,
    protection: c_int,
    flags: u32,
    file: c_int,
    offset: usize,
) -> Result<usize, Errno> {
    if flags & linux::MAP_FIXED != 0 && host().is_forbidden(hint) {
        reporter::notice("the program asked for a fixed mapping at an address that memtether uses, and was refused");
        return Err(Errno(errno::ENOMEM));
    }
    let is_anonymous = flags & linux::MAP_ANONYMOUS != 0;
    let is_block = flags & (linux::MAP_GROWSDOWN | linux::MAP_HUGETLB) == 0;
    let has_gap = is_block && is_anonymous && hint == 0 && (1..ADDRESS_MASK).contains(&length);
    let mapped_length = length + usize::from(has_gap) * PAGE;
    let start =
        kernel(linux::__NR_mmap, [hint, mapped_length, protection as usize, flags as usize, file as usize, offset])?;
    if is_block {
        // The rest of a file's last page reads as zeros, which programs rely on.
        let usable = if is_anonymous { length } else { length.next_multiple_of(PAGE) };
        note(caller, Function::Mmap, Segment::Mapping, start..start + usable, has_gap, start == hint);
    }
    Ok(start)
}

replace! {
    fn mmap(hint: usize, length: usize, protection: c_int, flags: u32, file: c_int, offset: usize) -> usize {
        libc::result(map(caller(), hint, length, protection, flags, file, offset))
    }

    fn mmap64(hint: usize, length: usize, protection: c_int, flags: u32, file: c_int, offset: usize) -> usize {
        libc::result(map(caller(), hint, length, protection, flags, file, offset))
    }

    /// The block goes first, as another thread may be given the same pages at once.
    fn munmap(start: usize, length: usize) -> c_int {
        forget(start, length);
        libc::result(kernel(linux::__NR_munmap, [start, length])) as c_int
    }

    fn mremap(old: usize, old_length: usize, length: usize, flags: u32, target: usize) -> usize {
        let caller = caller();
        crate::start::reserve_memory();
        let block = mappings::at(old);
        if flags & linux::MREMAP_DONTUNMAP == 0 {
            forget(old, old_length);
        }
        let target = if flags & (linux::MREMAP_FIXED | linux::MREMAP_DONTUNMAP) != 0 { target } else { 0 };
        let result = kernel(linux::__NR_mremap, [old, old_length, length, flags as usize, target]);
        if let Some((segment, bytes)) = block {
            let (start, length) = result.map_or((old, old_length), |start| (start, length));
            // A block that ended with a page may be a file's.
            let usable = if bytes.end.is_multiple_of(PAGE) { length.next_multiple_of(PAGE) } else { length };
            note(caller, Function::Mremap, segment, start..start + usable, false, start == target || start == old && bytes.len() > old_length);
        }
        libc::result(result)
    }

    fn mprotect(start: usize, length: usize, protection: u32) -> c_int {
        if protection & linux::PROT_WRITE == 0 {
            readable::forget(start..start.saturating_add(length));
            allocation::note_protection(start..start.saturating_add(length));
        }
        libc::result(kernel(linux::__NR_mprotect, [start, length, protection as usize])) as c_int
    }

    fn shmat(id: c_int, hint: usize, flags: c_int) -> usize {
        const IPC_STAT: usize = 2;
        const SIZE_FIELD: usize = 6;
        let (caller, mut status) = (caller(), [0usize; 14]);
        libc::result(kernel(linux::__NR_shmat, [id as usize, hint, flags as usize]).inspect(|&start| {
            if kernel(linux::__NR_shmctl, [id as usize, IPC_STAT, status.as_mut_ptr() as usize]).is_ok() {
                note(caller, Function::Shmat, Segment::SharedMemory, start..start + status[SIZE_FIELD], false, hint != 0);
            }
        }))
    }

    fn shmdt(start: usize) -> c_int {
        crate::start::reserve_memory();
        if let Some((Segment::SharedMemory, bytes)) = mappings::at(start) {
            forget(start, bytes.end - start);
        }
        libc::result(kernel(linux::__NR_shmdt, [start])) as c_int
    }

    /// It would try to fill every reservation with real memory.
    fn mlockall(_flags: c_int) -> c_int {
        0
    }
}
