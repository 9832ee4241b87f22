//! The checks that must be asked for. Their names lack the runtime's prefix, so the pass gives their arguments blocks.

use super::{event, report};
use crate::strays::{self, Place};
use alloc::{string::String, vec, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_abi::{Id, shape};
use memtether_checker::block::Block;
use memtether_checker::descriptor::Descriptor;
use memtether_checker::modules;
use memtether_finding::Kind;
use memtether_finding::undefined::{Check, Operation, Type};
use memtether_native::caller;

/// By block: its shape, and that mixed with the block's identity. Losing an entry costs a miss, and so does a torn one.
static SHAPES: [[AtomicUsize; 2]; 1 << 16] = [const { [const { AtomicUsize::new(0) }; 2] }; 1 << 16];

/// The live block that a pointer is in, or just after.
fn block_of(pointer: usize) -> Option<&'static Descriptor> {
    let owner = Some(strays::resolve(pointer, Place::NONE)).filter(|&id| id >= Id::FIRST_OTHER);
    owner.map(Descriptor::of).filter(|block| block.admits(pointer, 0))
}

fn describe(block: &Descriptor) -> Option<memtether_finding::raw::Block> {
    Block::of(block.id()).map(|block| block.describe())
}

fn operation(check: Check, detail: u32, types: Vec<Type>) -> Operation {
    Operation { check, types, detail }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn memtether_check_range(base: usize, distance: usize) {
    let result = base.wrapping_add(distance);
    if let Some(block) = block_of(base).filter(|block| !block.admits(result, 0)) {
        report(Kind::UndefinedBehavior, caller(), |finding| {
            (finding.event, finding.block) =
                (event(operation(Check::PointerRange, 0, vec![]), [result, 0]), describe(block));
        });
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn memtether_check_pair(first: usize, second: usize, operator: usize) {
    if let Some((one, other)) = block_of(first).zip(block_of(second)).filter(|(one, other)| one.id() != other.id()) {
        report(Kind::UndefinedBehavior, caller(), |finding| {
            finding.event = event(operation(Check::PointerPair, operator as u32, vec![]), [first, second]);
            (finding.block, finding.landing) = (describe(one), describe(other));
        });
    }
}

/// A descriptor that is used again is the same declaration only if it has the same stack, or the same variable.
fn entry(block: &Descriptor) -> (&'static [AtomicUsize; 2], usize) {
    let id = block.id();
    let declaration = if id >= Id::FIRST_HEAP { block.history.get() as u32 as usize } else { block.detail.get() };
    let identity =
        (declaration ^ (id.0 as usize) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ modules::generation() as usize;
    (&SHAPES[(id.0 / Id::STEP) as usize % SHAPES.len()], identity)
}

#[unsafe(no_mangle)]
extern "C" fn memtether_declare(object: usize, shape: usize) {
    if let Some(([known, proof], identity)) = block_of(object).filter(|block| block.start.get() == object).map(entry) {
        known.store(shape, Relaxed);
        proof.store(shape ^ identity, Relaxed);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn memtether_check_type(address: usize, used: usize, writes: usize) {
    let Some(block) = block_of(address).filter(|block| block.admits(address, 1)) else { return };
    let ([known, proof], identity) = entry(block);
    let Some(shape) = Some(known.load(Relaxed)).filter(|&it| it != 0 && it ^ identity == proof.load(Relaxed)) else {
        return;
    };
    // SAFETY: the pass made it, and no module has been unloaded since.
    let (codes, name) = unsafe {
        let [size, length] = (shape as *const [u16; 2]).read_unaligned().map(usize::from);
        core::slice::from_raw_parts((shape + shape::HEADER) as *const u8, size + length).split_at(size)
    };
    let declared = codes[(address - block.start.get()) % codes.len()];
    if declared != shape::ANY && declared != used as u8 {
        report(Kind::UndefinedBehavior, caller(), |finding| {
            let names =
                [shape::name_of(used as u8), &String::from_utf8_lossy(name), shape::name_of(declared)].map(Type::named);
            finding.event = event(operation(Check::AccessType, writes as u32, names.into()), [address, 0]);
            finding.block = describe(block);
        });
    }
}
