//! The variadic arguments of a function that is analysed in place.
//!
//! They are put in a block, eight bytes each. `va_start` says that all registers have been used, so the code that clang
//! makes for `va_arg` takes each from that block, and taking too many is an access out of its bounds.

use crate::engine::{Engine, Fork};
use memtether_prover_ir::{Kind, Register};
use memtether_prover_memory::{Data, Life, Place, Pointer, State, Value};

pub(super) const LIST_SIZE: i128 = 24;
/// Where a `va_list` has its pointer to the arguments in memory.
const NEXT: i128 = 8;
/// The offsets into the saved registers at which there are no more integers, and no more floats.
const EXHAUSTED: [i128; 2] = [48, 176];
/// Holds a pointer to the block. No instruction names it, so it lasts as long as its frame.
pub const ARGUMENTS: Register = Register::MAX - 1;

impl Engine<'_> {
    /// Gives the innermost frame its variadic arguments.
    pub fn pass_arguments(&mut self, state: &mut State, arguments: &[Value]) {
        let (id, pointer) = self.new_local(state, (8 * arguments.len() as i128).into());
        for (argument, index) in arguments.iter().zip(0..) {
            let (width, value) = match argument.data {
                Data::Integer(_, bits @ (32 | 64)) => (u64::from(bits / 8), argument.clone()),
                Data::Pointer(_) => (8, argument.clone()),
                // Floats travel apart from integers, so taking one out of turn is not to look right.
                _ => (8, Value::UNKNOWN.maybe_unwritten(true)),
            };
            state.store(&self.world, id, &Place { stride: 8, ..Place::at((8 * index).into()) }, width, &value);
        }
        state.frame_mut().set(ARGUMENTS, pointer);
    }

    /// Returns whether the arguments are known.
    pub(super) fn start_arguments(&mut self, state: &mut State, list: &Value) -> Result<bool, Fork> {
        let Some(arguments) = state.frame().get(ARGUMENTS).cloned() else { return Ok(false) };
        let list = self.focus(state, list)?;
        for (offset, value) in [0, 4].into_iter().zip(EXHAUSTED) {
            self.write_variable(state, &list.plus(&offset.into()), 4, &Value::integer(value, 32));
        }
        self.write_variable(state, &list.plus(&NEXT.into()), 8, &arguments);
        self.write_variable(state, &list.plus(&(NEXT + 8).into()), 8, &Pointer::null().into());
        Ok(true)
    }

    /// The arguments that a `va_list` has left, if they are known.
    pub(super) fn arguments_in(&mut self, state: &mut State, list: &Pointer) -> Option<Vec<(Value, Kind)>> {
        let next = self.read_variable(state, &list.plus(&NEXT.into()), &Kind::Pointer)?.as_pointer(&state.facts);
        let (block, start) = (state.block(&self.world, next.block()?), state.facts.constant(&next.offset)?);
        let kind = |value: &Value| match value.data {
            Data::Integer(_, bits) => Kind::Integer(bits),
            Data::Pointer(_) => Kind::Pointer,
            _ => Kind::Other(8),
        };
        let values = (start..block.size.as_constant()?).step_by(8).map(|offset| block.contents.field_at(offset));
        values
            .map(|value| value.map(|value| (value.clone(), kind(value))))
            .collect::<Option<_>>()
            .filter(|_| block.life == Life::Live)
    }

    /// After a function has taken arguments from a list, the list may only be ended.
    pub(super) fn spend_arguments(&mut self, state: &mut State, list: &Pointer) {
        let unknown = Pointer::unknown(&state.facts).into();
        self.write_variable(state, &list.plus(&NEXT.into()), 8, &unknown);
    }
}
