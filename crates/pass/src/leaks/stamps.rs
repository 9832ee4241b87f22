//! Turns the notes of dropped pointers into code. It is assembly, which can name its own address and adds no blocks.

use crate::runtime::Entry;
use crate::unit::Unit;
use memtether_abi::layout::{self, GRANULE, descriptor};
use memtether_abi::{Id, Stamp};
use memtether_finding::raw::Dropped;
use memtether_llvm::Place;

pub const NOTES: [(Entry, Dropped); 5] = [
    (Entry::Overwritten, Dropped::Overwritten),
    (Entry::OutOfScope, Dropped::OutOfScope),
    (Entry::FieldOutOfScope, Dropped::OutOfScope),
    (Entry::ResultIgnored, Dropped::ResultIgnored),
    (Entry::FieldCleared, Dropped::HolderCleared),
];

/// The old contents of a slot may be anything, so the shadow is read only for an address in the heap.
fn code(how: Dropped) -> String {
    let (heap, bits, granule) = (layout::HEAP_START, layout::HEAP_BITS, GRANULE.ilog2());
    let (table, first, stamp) = (layout::TABLE, Id::FIRST_HEAP.0, layout::TABLE + descriptor::RECORD);
    let how =
        if how as u8 == 0 { String::new() } else { format!("movb $${}, {}(,$0,8)", how as u8, stamp + Stamp::HOW_AT) };
    format!(
        "movq $1, %r11
         subq {heap}, %r11
         shrq $${bits}, %r11
         jnz 1f
         shrq $${granule}, $0
         movl {table}(,$0,4), ${{0:k}}
         cmpl $${first}, ${{0:k}}
         jl 1f
         leaq 1f(%rip), %r11
         movq %r11, {stamp}(,$0,8)
         {how}
         1:"
    )
}

pub fn lower(unit: &Unit) {
    let ty = unit.pointer.function(&[unit.pointer]);
    for (entry, how) in NOTES {
        let assembly = ty.assembly(&code(how), "=r,0,~{r11},~{flags}", true);
        for note in entry.calls(unit) {
            unit.before(note);
            let stamp = unit.call_as(ty, assembly, &[note.operand(0)]);
            stamp.add(Place::Function, unit.attributes.no_unwind, 0);
            stamp.add(Place::Function, unit.attributes.no_merge, 0);
            unit.erase(note);
        }
    }
}
