//! Finds uses of values that were never written.
//!
//! Memory has one bit for each byte, which stores clear and loads test. A value in a register has a *shadow*, with a bit
//! set for each of its own that was never written. The fast path only asks whether any input could have such a bit, and
//! the shadow itself is worked out in the slow path. A pointer needs none: if it is unwritten, it is the fill pattern.

mod calls;
mod flow;
mod markers;
mod recipe;
mod rules;
mod stores;
mod tracker;
mod window;

pub use calls::announce_functions;
pub use markers::{mark_locals, marked_local, must_leave_the_stack, remove_markers};
pub use tracker::Tracker;

use crate::guards::Guards;
use crate::pointers::Transfer;
use crate::runtime::Entry;
use memtether_abi::Usage;
use memtether_llvm::Opcode;

impl Tracker<'_> {
    /// Comes before the checks of bounds, which would take an unwritten pointer for a wild one.
    pub fn check_uses(&mut self, guards: &mut Guards) {
        let unit = self.unit;
        for (at, value, usage) in core::mem::take(&mut self.flow.uses) {
            // An access through the pattern fails its check of bounds, whose slow path then knows it for what it is.
            let is_bounded =
                usage == Usage::Address && !at.is_call() && unit.optimizes && unit.checks_accesses_in(self.function);
            let mut recipe = self.recipe(guards, value, self.flow.point(at));
            if is_bounded {
                recipe.forget_loaded_pointers();
            }
            self.follow(guards, &recipe, value, at, |shadow, origin| {
                unit.ask(
                    Entry::UseValue,
                    &[unit.is_any_set(shadow), origin, unit.number(usage as u64), unit.number(0)],
                );
            });
        }
    }

    /// Comes after them, as the bits of a wild address must not be touched.
    pub fn follow_values(mut self, guards: &mut Guards) {
        let mut run = stores::Run::default();
        for instruction in core::mem::take(&mut self.flow.instructions) {
            if self.ends_run(&run, instruction) {
                self.finish_run(guards, core::mem::take(&mut run));
            }
            match instruction.opcode() {
                Opcode::Store | Opcode::AtomicUpdate | Opcode::CompareExchange => {
                    self.add_store(guards, &mut run, instruction)
                }
                Opcode::Return => self.pass_result(guards, instruction),
                _ if let Some(transfer) = Transfer::of(instruction) => {
                    self.follow_transfer(guards, instruction, transfer)
                }
                _ if instruction.is_call() => self.follow_call(guards, instruction),
                _ => {}
            }
        }
        self.receive_aggregates(guards);
        self.fill_phis(guards);
    }
}
