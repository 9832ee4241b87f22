//! The first thread's stack, with the arguments, the environment and the auxiliary vector on it.

use super::launch;
use crate::layout::{self, STACK_TOP};
use crate::regions::{Backing, Region};
use crate::{code, memory};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::Range;
use linux_raw_sys::auxvec::{AT_EXECFN, AT_PLATFORM, AT_RANDOM};
use memtether_sys::linux::{self, PROT_EXEC, PROT_READ, PROT_WRITE};
use memtether_sys::{Errno, PAGE};

/// The kernel grows it up to the limit of the moment, so this is only the most that it could ever be.
const ROOM: usize = 64 << 30;

pub fn map(is_executable: bool) -> Result<Range<usize>, Errno> {
    let protection = PROT_READ | PROT_WRITE | if is_executable { PROT_EXEC } else { 0 };
    layout::claim(STACK_TOP - 32 * PAGE..STACK_TOP, protection, linux::MAP_GROWSDOWN)?;
    code::open().remap(STACK_TOP - ROOM..STACK_TOP, Some(Region { protection, backing: Backing::Anonymous }));
    Ok(STACK_TOP - ROOM..STACK_TOP)
}

/// Returns the stack pointer. `auxiliary` is the engine's own vector, whose strings are on the engine's stack.
pub fn fill(mut top: usize, arguments: &[&CStr], mut auxiliary: Vec<[usize; 2]>) -> Result<usize, Errno> {
    top -= size_of::<usize>();
    let mut push = |bytes: &[u8]| {
        top -= bytes.len();
        memory::write_bytes(top, bytes).map(|()| top)
    };
    let name = push(launch().program.to_bytes_with_nul())?;
    // Built backwards, since programs count on the strings being in order.
    let mut words = Vec::new();
    for list in [&launch().environment[..], arguments] {
        words.push(0);
        for string in list.iter().rev() {
            words.push(push(string.to_bytes_with_nul())?);
        }
    }
    words.push(arguments.len());
    words.reverse();
    for [key, value] in &mut auxiliary {
        *value = match *key as u32 {
            AT_EXECFN => name,
            AT_PLATFORM => push(c"x86_64".to_bytes_with_nul())?,
            AT_RANDOM => push(&memory::read::<[u8; 16]>(*value)?)?,
            _ => *value,
        };
    }
    words.extend(auxiliary.into_iter().flatten().chain([0, 0]));
    let length = size_of_val(&words[..]);
    let stack_pointer = (top - length) & !15;
    memory::copy(stack_pointer, words.as_ptr() as usize, length).map(|()| stack_pointer)
}
