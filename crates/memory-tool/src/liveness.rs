//! Which registers' unwritten bits could still matter, so that code soon returns to the variant that has none.
//!
//! Dropping a register too early costs a missed finding, never a false one.

use crate::effects::RegisterUse;
use crate::state::{ARGUMENTS, CALLEE_SAVED, FLAGS, GENERAL, REGISTERS, RESULTS, VECTORS, X87};
use alloc::vec::Vec;
use memtether_translator::iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};
use memtether_translator::{Arrival, Reader, Reg, SystemCall, Variant};

const BUDGET: u32 = 160;
/// A vector register counts as an argument or a result only this near the call or the return. Many are just left over.
const NEAR: u32 = 12;
/// What is kept where the code cannot be followed.
const WHEN_UNKNOWN: Variant = GENERAL | 1 << FLAGS | 1 << X87;

pub fn narrow(code: &Reader, pc: usize, arrival: Arrival, variant: Variant) -> Variant {
    if variant & !REGISTERS != 0 {
        return variant;
    }
    let distance = if arrival == Arrival::Return { NEAR } else { 0 };
    Search { code, budget: BUDGET, seen: Vec::new() }.live(pc, variant, distance)
}

struct Search<'a> {
    code: &'a Reader<'a>,
    budget: u32,
    seen: Vec<(usize, Variant)>,
}

impl Search<'_> {
    /// Those of `wanted` that may be read from `pc` on.
    fn live(&mut self, pc: usize, mut wanted: Variant, mut distance: u32) -> Variant {
        if wanted == 0 || self.seen.iter().any(|&(place, searched)| place == pc && wanted & !searched == 0) {
            return 0;
        }
        self.seen.push((pc, wanted));
        let mut live = 0;
        let rest = self.code.scan(pc, |instruction| {
            let usage = RegisterUse::of(instruction);
            live |= usage.read & wanted;
            wanted &= !usage.read & !usage.replaced;
            (distance, self.budget) = (distance + 1, self.budget.saturating_sub(1));
            if wanted == 0 || self.budget == 0 {
                return Some(wanted & WHEN_UNKNOWN);
            }
            (instruction.flow_control() != FlowControl::Next).then(|| self.past_branch(instruction, wanted, distance))
        });
        live | rest.unwrap_or(wanted & WHEN_UNKNOWN)
    }

    fn past_branch(&mut self, branch: &Instruction, wanted: Variant, distance: u32) -> Variant {
        let (next, target) = (branch.next_ip() as usize, branch.near_branch_target() as usize);
        let passed = if distance <= NEAR { wanted } else { wanted & !VECTORS };
        match branch.flow_control() {
            _ if branch.mnemonic() == Mnemonic::Syscall => {
                let read = crate::state::set_of(&SystemCall::REGISTERS) | Variant::from(Reg::Rax.bit());
                wanted & read | self.live(next, wanted & !read, distance)
            }
            FlowControl::Call | FlowControl::IndirectCall => {
                passed & ARGUMENTS | self.live(next, wanted & CALLEE_SAVED, NEAR)
            }
            FlowControl::Return => passed & (RESULTS | CALLEE_SAVED),
            FlowControl::UnconditionalBranch if branch.op0_kind() == OpKind::NearBranch64 => {
                self.live(target, wanted, distance)
            }
            FlowControl::ConditionalBranch => {
                let live = self.live(next, wanted, distance);
                live | self.live(target, wanted & !live, distance)
            }
            FlowControl::IndirectBranch => passed & (GENERAL | ARGUMENTS | 1 << X87),
            _ => 0,
        }
    }
}
