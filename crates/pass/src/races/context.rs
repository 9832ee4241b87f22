//! Keeps the thread's context, which `memtether_abi::races::context` explains.
//!
//! A function holds its own context, and stores it before each call. So `longjmp`, exceptions and fibers leave nothing
//! to repair.

use crate::runtime::is_ours;
use crate::unit::{Unit, after};
use memtether_abi::races::context::{MULTIPLIER, ROTATION, SHIFT};
use memtether_llvm::Value;

/// Builds the function's context at the builder's place, and gives it. `field` is where the thread's is kept.
pub fn keep(unit: &Unit, function: Value, field: Value) -> Value {
    let inherited = unit.read(unit.word, field);
    let place = unit.call(unit.module.intrinsic("llvm.addressofreturnaddress", &[unit.pointer]), &[]);
    let product = unit.mul(unit.read(unit.word, place), unit.number(MULTIPLIER as i64));
    let term = unit.compute("llvm.fshl", &[product, product, unit.number(ROTATION)]);
    let own = unit.xor(unit.shl(inherited, unit.number(SHIFT)), term);
    for block in function.blocks() {
        let calls: Vec<_> = block.instructions().filter(|&it| may_enter_the_program(it)).collect();
        for &call in &calls {
            unit.before(call);
            unit.write(if call.is_must_tail() { inherited } else { own }, field);
        }
        // Unchecked code that calls this function again must find what it left.
        if let Some(&last) = calls.last().filter(|it| !it.is_must_tail()) {
            unit.before(after(last, function));
            unit.write(inherited, field);
        }
    }
    own
}

fn may_enter_the_program(instruction: Value) -> bool {
    instruction.is_call()
        && instruction.intrinsic().is_none()
        && instruction.called_value().assembly_text().is_none()
        && !instruction.callee().is_some_and(is_ours)
}
