//! Functions that keep a pointer in a variable from one call to the next: `strtok` and `getline`, with their kin.

use super::blocks::place_of;
use crate::engine::{Engine, Fork, Located, Next};
use crate::event::Usage;
use memtether_prover_domains::{Linear, Origin, Sign};
use memtether_prover_ir::{Kind, Tag};
use memtether_prover_memory::{Background, Element, Pointer, State, Value};
use std::mem::take;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Splitting {
    /// As `strtok`: delimiters are skipped, and no piece is empty.
    Words,
    /// As `strsep`: a piece starts where the last one ended, and the variable is null after the last.
    Fields,
}

impl Engine<'_> {
    /// What a variable holds, unless reading it always fails.
    pub(super) fn read_variable(&mut self, state: &mut State, variable: &Pointer, kind: &Kind) -> Option<Value> {
        let value = match self.check(state, variable, &i128::from(kind.size()).into(), Usage::Read) {
            Located::Nowhere => return None,
            Located::Untracked => Value::any(kind, Sign::Unsigned, &state.facts),
            Located::In(id) => {
                let place = self.place(state, id, variable, kind.size(), Tag::Plain(kind.size() as u32));
                state.load(&self.world, id, &place, kind, Sign::Unsigned)
            }
        };
        self.require_written(state, &value, "is read by the call").then_some(value)
    }

    pub(super) fn write_variable(&mut self, state: &mut State, variable: &Pointer, width: u64, value: &Value) {
        let tag = Tag::Plain(width as u32);
        match self.check(state, variable, &i128::from(width).into(), Usage::Write) {
            Located::In(id) => {
                let place = self.place(state, id, variable, width, tag);
                state.store(&self.world, id, &place, width, value);
            }
            _ => self.write_untracked(state, variable, Some(value), tag),
        }
    }

    /// `arguments` are the string, or null to go on from `variable`, and the delimiters.
    pub(super) fn tokenize(
        &mut self,
        state: &mut State,
        arguments: &[Value],
        variable: &Value,
        how: Splitting,
    ) -> Result<Next, Fork> {
        let (mut rest, variable) = (arguments[0].as_pointer(&state.facts), variable.as_pointer(&state.facts));
        if self.settle(state, &(&rest.present - 1))? == Some(false) {
            let Some(saved) = self.read_variable(state, &variable, &Kind::Pointer) else { return Ok(Next::Stop) };
            rest = self.focus(state, &saved)?;
            if how == Splitting::Fields && self.settle(state, &(&rest.present - 1))? == Some(false) {
                return Ok(Next::Value(Pointer::null().into()));
            }
        }
        let delimiters = arguments[1].as_pointer(&state.facts);
        let Some(length) = self.check_string(state, &delimiters).and_then(|_| self.check_string(state, &rest)) else {
            return Ok(Next::Stop);
        };
        self.note_guess(state);
        let (mut last, mut split) = (state.clone(), take(state));
        let (after, piece) = match how {
            Splitting::Words => (rest.plus(&length), Pointer::null()),
            Splitting::Fields => (Pointer::null(), (*rest).clone()),
        };
        self.write_variable(&mut last, &variable, 8, &after.into());
        let mut cases = vec![(last, piece.into())];
        if split.facts.assume(&(&length - 1)) {
            let end = self.up_to(&mut split, &(&length - 1));
            let start = if how == Splitting::Words { self.up_to(&mut split, &end) } else { 0.into() };
            // The last word has no delimiter after it, so the store may not happen.
            match self.check(&mut split, &rest, &length, Usage::Write) {
                Located::In(id) => {
                    split.store_weakly(&self.world, id, &place_of(&rest.plus(&end)), &Value::integer(0, 8))
                }
                _ => self.write_untracked(&mut split, &rest, None, Tag::Plain(1)),
            }
            self.write_variable(&mut split, &variable, 8, &rest.plus(&(end + 1)).into());
            cases.push((split, rest.plus(&start).into()));
        }
        Ok(Next::Cases(cases))
    }

    /// `getline` is taken to move its buffer each time, as it may.
    pub(super) fn read_line(&mut self, state: &mut State, arguments: &[Value]) -> Result<Next, Fork> {
        let [line, room, stream] = [0, 1, arguments.len() - 1].map(|index| arguments[index].as_pointer(&state.facts));
        let Some(old) = self.read_variable(state, &line, &Kind::Pointer) else { return Ok(Next::Stop) };
        let old = self.focus(state, &old)?;
        if self.settle(state, &(&old.present - 1))? != Some(false) {
            let Some(claimed) = self.read_variable(state, &room, &Kind::Integer(64)) else { return Ok(Next::Stop) };
            let claimed = self.number(state, &claimed, 64, Sign::Unsigned)?;
            let used = self.up_to(state, &claimed);
            self.check(state, &old, &used, Usage::Write);
        }
        if !self.check_freeable(state, &old)? || !self.check_handle(state, &stream) {
            return Ok(Next::Stop);
        }
        self.note_guess(state);
        self.release(state, &old, false);
        let size = Linear::from(state.facts.symbol(46, Sign::Unsigned, Origin::Derived)) + 2;
        let new = self.allocate_block(state, size.clone(), Background::Unwritten, None);
        self.write_variable(state, &line, 8, &new.clone().into());
        self.write_variable(state, &room, 8, &Value::integer(size.clone(), 64));
        let failed = state.clone();
        state.facts.assume(&(&new.present - 1));
        let length = self.up_to(state, &(size - 2)) + 1;
        self.fill(state, &new, &(&length + 1), Element::anything(), true);
        self.add_text(state, &new, &length, false);
        Ok(Next::Cases(vec![(failed, Value::integer(-1, 64)), (take(state), Value::integer(length, 64))]))
    }
}
