//! Runs a simple contract's steps. They only ever pass a call: in any doubt the rules decide, and find the words.

use super::memory::{self, Search};
use super::{Argument, Program, room};
use crate::language::steps::{Action, STEP_SIZE, Step, operand};

/// `None` in any doubt. What it has done by then may be done again.
#[inline(always)]
pub fn pass(steps: &[[u8; STEP_SIZE]], arguments: &[Argument], program: &mut impl Program) -> Option<()> {
    let value = |code: u16| match code {
        ..operand::WORD => Some(u64::from(code)),
        operand::WORD..operand::INT => Some(arguments.get(usize::from(code - operand::WORD))?.value),
        operand::INT..operand::UNLIMITED => {
            u64::try_from(arguments.get(usize::from(code - operand::INT))?.value as i32).ok()
        }
        _ => Some(u64::MAX),
    };
    let mut extent = 0;
    for step in steps {
        let Step { action, parameter, other, is_optional, operands: [first, second] } = Step::from_bytes(step);
        let (argument, other) = (usize::from(parameter), usize::from(other));
        let pointer = arguments.get(argument)?.pointer();
        if pointer.value == 0 && is_optional {
            continue;
        }
        let (address, first, second, own_room) = (pointer.value, value(first)?, value(second)?, room(program, pointer));
        let reach = |search: Search, room: u64| match search {
            Search::Found(offset) => Some(offset + 1),
            Search::Exhausted if first <= room => Some(first),
            _ => None,
        };
        extent = match action {
            Action::Room | Action::Read | Action::Fill => first.checked_mul(second).filter(|&size| size <= own_room)?,
            Action::String | Action::Search => {
                let wanted = [if action == Action::String { 0 } else { second as u32 }, second as u32];
                reach(memory::find(program, address, first.min(own_room), 1, wanted), own_room)?
            }
            Action::CompareStrings | Action::CompareBytes => {
                let (right, terminated) = (arguments.get(other)?.pointer(), action == Action::CompareStrings);
                let room = Some(own_room.min(room(program, right))).filter(|&room| terminated || first <= room)?;
                let extent = reach(
                    memory::mismatch(program, [address, right.value], first.min(room), 1, terminated, false),
                    room,
                )?;
                if extent != 0 {
                    program.require_written(other, right.value, extent);
                }
                extent
            }
            Action::CopyString => {
                let distance = address.abs_diff(arguments.get(other)?.value);
                Some(extent).filter(|&extent| extent <= own_room.min(distance))?
            }
        };
        match action {
            _ if extent == 0 => {}
            Action::Room => {}
            Action::Fill | Action::CopyString => program.mark_written(address, extent),
            _ => program.require_written(argument, address, extent),
        }
    }
    Some(())
}
