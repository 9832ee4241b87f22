//! Remembers which heap blocks are a library's handles, such as a `FILE`, so that the wrong release of one is found.
//!
//! The kind is a number in the block's flags, and so is forgotten with the block.

use crate::allocation::{Call, Function};
use crate::block::Block;
use crate::heap::{self, Slot};
use crate::{engine, modules, reporter};
use alloc::format;
use memtether_contracts::HandleKind;
use memtether_finding::raw::Event;
use memtether_finding::{Blame, Kind};
use memtether_sys::{once::Once, program};

/// A library's allocator may keep this much before each object.
const LONGEST_HEADER: usize = 16;

/// Kinds beyond this many are not told apart.
static KINDS: [Once<HandleKind>; u8::MAX as usize] = [const { Once::new() }; _];

fn block_of(handle: usize) -> Option<Slot> {
    heap::slot_at(handle).filter(|slot| slot.is_live() && handle - slot.start() <= LONGEST_HEADER)
}

fn kind_of(slot: Slot) -> Option<HandleKind> {
    KINDS.get(usize::from(slot.flags().handle()).checked_sub(1)?)?.get().copied()
}

pub fn opened(handle: usize, kind: HandleKind) {
    if let Some(slot) = block_of(handle)
        && let Some(index) = KINDS.iter().position(|known| *known.get_or_init(|| kind) == kind)
    {
        slot.set_handle(index as u8 + 1);
    }
}

/// Gives the kind that it was opened as.
pub fn closed(handle: usize) -> Option<HandleKind> {
    let slot = block_of(handle)?;
    kind_of(slot).inspect(|_| slot.set_handle(0))
}

/// An open handle is being freed, which only its library may do, as when its owner is closed.
#[cold]
pub(crate) fn check_release(slot: Slot, call: &Call) {
    let (Some(kind), Some(&allocating)) = (kind_of(slot), slot.allocated().addresses().first()) else { return };
    // The library may have left by a jump to `free`, and then the call that led here names another function.
    if call.function != Function::Free || !callee_of(call.caller.address).is_some_and(|it| engine().is_free(it)) {
        return;
    }
    let is_outside =
        modules::open().at(allocating).is_some_and(|library| !library.range.contains(&call.caller.address));
    if is_outside {
        reporter::report(call.thread, call.caller, Kind::MismatchedFree, |finding| {
            let message = format!("`free` of an open `{kind}`, which only its library's own function can close");
            (finding.event, finding.blame) = (Event::Rule { message }, Some(Blame::Caller));
            finding.block = Block::at(slot.start()).map(|block| block.describe());
        });
    }
}

/// The imported function that a call goes to, given the address of the call's last byte.
fn callee_of(call: usize) -> Option<usize> {
    const CALL: u8 = 0xe8;
    const THROUGH_SLOT: u8 = 0xff;
    const CALL_FORM: u8 = 0x15;
    const JUMP_FORM: u8 = 0x25;
    let relative = |end: usize| Some(end.wrapping_add_signed(program::read_word(end - 4)? as i32 as isize));
    let slot = match program::read_word(call.checked_sub(5)?)?.to_le_bytes() {
        [THROUGH_SLOT, CALL_FORM, ..] => relative(call + 1)?,
        [_, CALL, ..] => {
            let entry = relative(call + 1)?;
            let jump =
                program::read_word(entry)?.to_le_bytes().windows(2).position(|it| it == [THROUGH_SLOT, JUMP_FORM])?;
            relative(entry + jump + 6)?
        }
        _ => return None,
    };
    program::read_word(slot)
}
