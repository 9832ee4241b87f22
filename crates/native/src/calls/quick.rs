//! Lets a plainly right call of a simple function, such as `memcpy` or `strlen`, go by without the whole check.

use super::stubs::{Target, enter};
use crate::{host, readable};
use core::arch::naked_asm;
use memtether_checker::{fences, fresh, heap::Slot};
use memtether_contracts::{self as contracts, Contract, Outline, Reach};
use memtether_sys::{PAGE, program};

/// A longer string is left to the whole check, which reads only as far as the function does.
const LONGEST_STRING: usize = 128;

/// The way into the quick check for a contract, and the size that it fixes.
pub fn entry_for(contract: Contract) -> Option<(extern "C" fn(), usize)> {
    macro_rules! among {
        ($outline:expr; $($first:ident $second:ident $disjoint:literal,)*) => {
            match $outline {
                $(Outline { reaches: [Reach::$first, Reach::$second], disjoint: $disjoint, fixed_size } => {
                    Some((entry::<{ Reach::$first as u8 }, { Reach::$second as u8 }, $disjoint>, fixed_size as usize))
                })*
                _ => None,
            }
        };
    }
    among! { contract.outline()?;
        Room Room true,
        Room Room false,
        Room Nothing false,
        Data Data false,
        Data Nothing false,
        Fixed Nothing false,
        Nothing Fixed false,
        String Nothing false,
        String String false,
        Prefix Prefix false,
        Copy String true,
    }
}

#[unsafe(naked)]
extern "C" fn entry<const FIRST: u8, const SECOND: u8, const DISJOINT: bool>() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r11",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rcx, r11",
        "mov r8, [rsp + 40]",
        "call {passes}",
        ".irp register, r11, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "test al, al",
        "jz {enter}",
        "jmp [r11 + {function}]",
        ".cfi_endproc",
        passes = sym passes::<FIRST, SECOND, DISJOINT>,
        enter = sym enter,
        function = const core::mem::offset_of!(Target, function),
    )
}

extern "C" fn passes<const FIRST: u8, const SECOND: u8, const DISJOINT: bool>(
    first: usize,
    second: usize,
    size: usize,
    target: &Target,
    return_address: usize,
) -> bool {
    let size = if FIRST == Reach::Fixed as u8 || SECOND == Reach::Fixed as u8 { target.fixed_size } else { size };
    let Some(extent) = allowed(Reach::from_byte(SECOND), second, size, FIRST == Reach::Copy as u8, return_address)
    else {
        return false;
    };
    let size = if FIRST == Reach::Copy as u8 { extent } else { size };
    (!DISJOINT || first.abs_diff(second) >= size)
        && allowed(Reach::from_byte(FIRST), first, size, false, return_address).is_some()
}

/// Gives the bytes that the call may reach, which are worked out for a string outside any block only if `must_measure`.
#[inline(always)]
fn allowed(reach: Reach, address: usize, size: usize, must_measure: bool, return_address: usize) -> Option<usize> {
    let extent_within = |room: usize| match reach {
        Reach::String => string_extent(address, usize::MAX, room),
        Reach::Prefix => string_extent(address, size, room),
        _ => Some(size),
    };
    if reach == Reach::Nothing {
        return Some(0);
    }
    let Some(block) = host().block_at(address) else {
        return readable::is_known(address).then(|| if must_measure { extent_within(usize::MAX) } else { Some(0) })?;
    };
    let end = block.end.get();
    if address >= end {
        return None;
    }
    let extent = extent_within(end - address).filter(|&extent| extent <= end - address)?;
    if host().checks_only_calls() {
        let (slot, is_used) = (Slot::of(block), matches!(reach, Reach::Data | Reach::String | Reach::Prefix));
        let is_unwritten = is_used && fresh::first_of(slot, address..address + extent).is_some();
        if is_unwritten || !fences::see_plainly_whole(slot, end, return_address - 1) {
            return None;
        }
    }
    Some(extent)
}

/// It never looks into the next page, and so reads no page that the function does not.
#[inline(always)]
fn string_extent(address: usize, limit: usize, room: usize) -> Option<usize> {
    let in_page = (PAGE - address % PAGE) / 16 * 16;
    let mut offset = 0;
    while offset < limit {
        if offset >= in_page.min(room).min(LONGEST_STRING) {
            return None;
        }
        // SAFETY: the sixteen bytes are in the address's page, which is a live block's or is known to be readable.
        match contracts::first_zero(unsafe { program::vector(address + offset) }) {
            Some(index) => return Some((offset + index + 1).min(limit)),
            None => offset += 16,
        }
    }
    Some(limit)
}
