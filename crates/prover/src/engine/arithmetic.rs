//! Arithmetic and comparisons, on integers and on pointers.

use super::step::Next;
use super::{Engine, Fork, Mode};
use memtether_prover_domains::{Comparison, Interval, Linear, Machine, Operation, Origin, Sign};
use memtether_prover_ir::{ArrayMember, Index, Kind, Operand};
use memtether_prover_memory::{BlockId, Count, Data, Life, Pointer, State, Target, Value};
use std::mem::take;
use std::rc::Rc;

/// No block starts in the first page, so a pointer this far before one has not wrapped around.
const PAGE: i128 = 4096;

/// What decides a comparison.
enum Test {
    Known(bool),
    Zero(Linear),
    AtLeastZero(Linear),
    /// Not known, but if two pointers are equal then this, how their presence differs, is zero.
    Alike(Linear),
    Either,
}

fn low_bits(bits: u8) -> u64 {
    u64::MAX >> (64 - bits.min(64))
}

impl Engine<'_> {
    fn machine<'s>(&self, state: &'s mut State, bits: u8) -> Machine<'s> {
        Machine { facts: &mut state.facts, bits, may_split: self.may_split }
    }

    /// The bits of a value, as an integer that is yet to be wrapped.
    pub fn integer(&self, state: &mut State, value: &Value, bits: u8, likely: Sign) -> Linear {
        match &value.data {
            Data::Integer(number, own) if *own >= bits => number.clone(),
            _ if value.is_zero(&state.facts) => 0.into(),
            _ => {
                state.escape_values([value]);
                self.machine(state, bits).any(likely)
            }
        }
    }

    /// The number that a value is under `sign`.
    pub fn number(&self, state: &mut State, value: &Value, bits: u8, sign: Sign) -> Result<Linear, Fork> {
        let integer = self.integer(state, value, bits, sign);
        // A fork on a symbol that is made anew each time would settle nothing.
        // A character is as often one case as the other, and splitting on each would leave no states for what matters.
        let is_worthwhile = bits > 16 || self.mode == Mode::Witness;
        let may_split = self.may_split && is_worthwhile && matches!(value.data, Data::Integer(..));
        Ok(Machine { may_split, ..self.machine(state, bits) }.read(&integer, sign)?)
    }

    /// Makes what was read from memory a value of the kind that it was read as.
    pub(super) fn conform(&self, state: &mut State, value: Value, kind: &Kind, likely: Sign) -> Value {
        let data = match (&value.data, kind) {
            (Data::Nothing, _)
            | (_, Kind::Other(_) | Kind::Aggregate(..))
            | (Data::Pointer(_), Kind::Pointer | Kind::Integer(64)) => return value,
            (Data::Parts(_), Kind::Integer(_)) => return value,
            (_, Kind::Pointer) => {
                state.escape_values([&value]);
                Data::Pointer(value.as_pointer(&state.facts))
            }
            (_, &Kind::Integer(bits)) => Data::Integer(self.integer(state, &value, bits, likely), bits),
        };
        Value { data, ..value }
    }

    pub(super) fn binary(
        &mut self,
        state: &mut State,
        operation: Operation,
        bits: u8,
        operands: &[Value; 2],
        likely: Sign,
    ) -> Result<Value, Fork> {
        let [first, second] = operands;
        let is_sum = matches!(operation, Operation::Add | Operation::Subtract);
        if is_sum && operands.iter().any(|operand| operand.data == Data::Nothing) {
            return Ok(Value::NOTHING);
        }
        let unwritten = unwritten_bits(state, operation, bits, operands);
        let data = match (operation, &first.data, &second.data) {
            (Operation::Subtract, Data::Pointer(a), Data::Pointer(b)) => {
                self.distance(state, a, b)?.map(|bytes| Data::Integer(bytes, 64))
            }
            (Operation::Subtract, Data::Pointer(base), Data::Integer(bytes, _)) => {
                Some(moved(state, base, &-bytes, None))
            }
            (Operation::Add, Data::Pointer(base), Data::Integer(bytes, _))
            | (Operation::Add, Data::Integer(bytes, _), Data::Pointer(base)) => Some(moved(state, base, bytes, None)),
            _ => None,
        };
        if let Some(data) = data {
            return Ok(Value { data, unwritten });
        }
        let may_split = self.may_split && operands.iter().all(|operand| matches!(operand.data, Data::Integer(..)));
        let [a, b] = operands.each_ref().map(|operand| self.integer(state, operand, bits, likely));
        let result = Machine { may_split, ..self.machine(state, bits) }.apply(operation, &a, &b, likely)?;
        Ok(Value { data: Data::Integer(result, bits), unwritten })
    }

    /// Forks until each of two pointers is null or points to one block, if it may.
    fn pin_down(&self, state: &State, pointers: [&Rc<Pointer>; 2]) -> Result<bool, Fork> {
        for pointer in pointers {
            let is_present = state.facts.decide(&(&pointer.present - 1));
            let fork = match is_present {
                _ if pointer.targets.contains(&Target::Unknown) => return Ok(false),
                None => Fork::Sign(&pointer.present - 1),
                Some(true) if pointer.targets.len() > 1 => Fork::Target(pointer.clone()),
                Some(true) if matches!(pointer.targets[..], [last @ Target::Last(_)] if state.is_folded(last)) => {
                    Fork::Unfold(pointer.targets[0])
                }
                Some(_) => continue,
            };
            return if self.may_split { Err(fork) } else { Ok(false) };
        }
        Ok(true)
    }

    /// How far `a` is after `b`, if they point into the same block or are both null.
    fn distance(&self, state: &State, a: &Rc<Pointer>, b: &Rc<Pointer>) -> Result<Option<Linear>, Fork> {
        let is_shared =
            a.block().is_some_and(|id| b.block() == Some(id) && state.block(&self.world, id).count != Count::Many);
        // Two offsets from one pointer differ by the same whether it is null or not.
        if is_shared && a.present == b.present && matches!(a.block(), Some(BlockId::Input(_))) {
            return Ok(Some(&a.offset - &b.offset));
        }
        if !self.pin_down(state, [a, b])? {
            return Ok(None);
        }
        Ok(match [a, b].map(|pointer| state.facts.proves(&(&pointer.present - 1))) {
            [true, true] if is_shared => Some(&a.offset - &b.offset),
            [false, false] if !a.displaced && !b.displaced => Some(0.into()),
            _ => None,
        })
    }

    pub(super) fn offset(
        &mut self,
        state: &mut State,
        base: &Operand,
        constant: i64,
        indices: &[Index],
        member: Option<ArrayMember>,
    ) -> Result<Value, Fork> {
        let base = self.operand(state, base, &Kind::Pointer);
        let (mut bytes, mut unwritten, mut is_nothing) =
            (Linear::from(i128::from(constant)), base.unwritten != 0, base.data == Data::Nothing);
        for Index { value, bits, scale } in indices {
            let value = self.operand(state, value, &Kind::Integer(*bits));
            let index = match bits {
                64 => self.integer(state, &value, 64, Sign::Signed),
                _ => self.number(state, &value, *bits, Sign::Signed)?,
            };
            let turn = if state.facts.rough_range(&index).low >= 1 << 63 { 1 << 64 } else { 0 };
            bytes = bytes.plus_scaled((*scale).into(), &(index - turn));
            unwritten |= value.unwritten & low_bits(*bits) != 0;
            is_nothing |= value.data == Data::Nothing;
        }
        let mut pointer = base.as_pointer(&state.facts);
        // To step back from a member and then name another, as `container_of` does, is to use the struct around it.
        let is_before = |member: &(Linear, u64)| (&pointer.offset - &member.0).as_constant().is_some_and(|gap| gap < 0);
        if indices.is_empty() && constant >= 0 && pointer.member.as_ref().is_some_and(is_before) {
            Rc::make_mut(&mut pointer).member = None;
        }
        Ok(if is_nothing {
            Value::NOTHING
        } else {
            Value::from(moved(state, &pointer, &bytes, member)).maybe_unwritten(unwritten)
        })
    }

    pub(super) fn resize(
        &mut self,
        state: &mut State,
        value: &Value,
        (from, to): (u8, u8),
        sign: Sign,
    ) -> Result<Value, Fork> {
        let mut unwritten = value.unwritten & low_bits(from.min(to));
        let number = match &value.data {
            Data::Nothing => return Ok(Value::NOTHING),
            Data::Parts(_) if from > to && to % 8 == 0 => {
                return Ok(value.slice((from / 8).into(), 0, (to / 8).into(), &state.facts));
            }
            _ if from > to => self.integer(state, value, to, sign),
            _ => self.number(state, value, from, sign)?,
        };
        if from < to && sign == Sign::Signed && unwritten != 0 {
            unwritten = u64::MAX;
        }
        Ok(Value { data: Data::Integer(number, to), unwritten })
    }

    pub(super) fn compare(
        &mut self,
        state: &mut State,
        comparison: Comparison,
        negated: bool,
        kind: &Kind,
        operands: &[Value; 2],
    ) -> Result<Next, Fork> {
        if operands.iter().any(|operand| operand.data == Data::Nothing) {
            return Ok(Next::Value(Value::NOTHING));
        }
        let bits = if let Kind::Integer(bits) = *kind { bits } else { 64 };
        let test = if operands.iter().any(|operand| matches!(operand.data, Data::Pointer(_))) {
            let [a, b] = operands.each_ref().map(|operand| operand.as_pointer(&state.facts));
            match self.test_pointers(state, comparison, &a, &b)? {
                Test::Either
                    if comparison == Comparison::Equal
                        && [&a, &b].iter().all(|one| !one.displaced && one.offset == 0.into()) =>
                {
                    Test::Alike(&a.present - &b.present)
                }
                test => test,
            }
        } else {
            let may_split = self.may_split && operands.iter().all(|operand| matches!(operand.data, Data::Integer(..)));
            let [a, b] = operands.each_ref().map(|operand| self.integer(state, operand, bits, Sign::Unsigned));
            let value = Machine { may_split, ..self.machine(state, bits) }.compare(comparison, &a, &b)?;
            if comparison == Comparison::Equal { Test::Zero(value) } else { Test::AtLeastZero(value) }
        };
        let unwritten = operands.iter().any(|operand| operand.unwritten & low_bits(bits) != 0);
        let result = |holds: bool| Value::integer(i128::from(holds != negated), 1).maybe_unwritten(unwritten);
        let (zero, mut is_exact) = (Linear::default(), false);
        let mut cases = match &test {
            Test::Known(holds) => return Ok(Next::Value(result(*holds))),
            Test::Zero(value) if value.terms().is_empty() && !value.overflowed() => {
                return Ok(Next::Value(result(value.constant() == 0)));
            }
            Test::AtLeastZero(value) if value.terms().is_empty() && !value.overflowed() => {
                return Ok(Next::Value(result(value.constant() >= 0)));
            }
            _ => vec![(state.clone(), true), (take(state), false)],
        };
        cases.retain_mut(|(case, holds)| match (&test, holds) {
            (Test::Zero(value) | Test::Alike(value), true) => case.facts.assume_equal(value, &zero),
            (Test::Zero(value), false) => case.facts.assume_nonzero(value),
            (Test::AtLeastZero(value), true) => case.facts.assume(value),
            (Test::AtLeastZero(value), false) => case.facts.assume(&(-value - 1)),
            _ => true,
        });
        if matches!(test, Test::Zero(_)) && bits <= 32 && self.mode != Mode::Hasty {
            cases.iter_mut().filter(|case| case.1).for_each(|case| case.0.note_zeros());
        }
        if let Test::Zero(value) | Test::AtLeastZero(value) = test {
            is_exact = value.has_only(Origin::Free);
            self.hints.push(value);
        }
        if cases.len() > 1 {
            for (case, holds) in &mut cases {
                self.note_choice(
                    case,
                    is_exact,
                    if *holds != negated { "this comparison is true" } else { "this comparison is false" },
                );
            }
        }
        Ok(Next::Cases(cases.into_iter().map(|(case, holds)| (case, result(holds))).collect()))
    }

    fn test_pointers(
        &mut self,
        state: &mut State,
        comparison: Comparison,
        a: &Rc<Pointer>,
        b: &Rc<Pointer>,
    ) -> Result<Test, Fork> {
        let is_null = |pointer: &Pointer| !pointer.displaced && state.facts.constant(&pointer.present) == Some(0);
        if let Some(other) = [(a, b), (b, a)]
            .into_iter()
            .find(|pair| is_null(pair.0) && comparison == Comparison::Equal)
            .map(|pair| pair.1)
        {
            let is_plain = !other.displaced
                || state.facts.proves(&(&other.present - 1)) && !other.targets.contains(&Target::Unknown);
            // A pointer that is far outside its block may be any address.
            let is_near = other.offset.as_constant().is_some() || state.facts.proves(&(&other.offset + (PAGE - 1)));
            return Ok(if is_plain && is_near { Test::Zero(other.present.clone()) } else { Test::Either });
        }
        if let Some(distance) = self.distance(state, a, b)? {
            let mut machine = self.machine(state, 64);
            if comparison == Comparison::Equal {
                return Ok(Test::Zero(machine.compare(comparison, &distance, &0.into())?));
            }
            let [first, second] = [machine.read(&a.offset, Sign::Signed)?, machine.read(&b.offset, Sign::Signed)?];
            for offset in [&first, &second].into_iter().filter(|_| !a.targets.is_empty() && !b.targets.is_empty()) {
                match state.facts.decide(&(offset + PAGE)) {
                    Some(true) => {}
                    None if self.may_split => return Err(Fork::Sign(offset + PAGE)),
                    _ => return Ok(Test::Either),
                }
            }
            let both_null = distance == 0.into();
            return Ok(match comparison {
                _ if both_null => Test::Known(false),
                Comparison::Less(Sign::Unsigned) => Test::AtLeastZero(second - &first - 1),
                _ => Test::Either,
            });
        }
        if comparison != Comparison::Equal || !self.pin_down(state, [a, b])? {
            return Ok(Test::Either);
        }
        let is_inside = |pointer: &Pointer| match pointer.targets[..] {
            [Target::Function(_)] => true,
            [Target::Block(id)] => {
                let (block, offset) = (state.block(&self.world, id), &pointer.offset);
                // Equal constants may share their storage.
                block.life == Life::Live
                    && !block.read_only
                    && state.facts.proves(offset)
                    && state.facts.proves_le(&(offset + 1), &block.size)
            }
            _ => false,
        };
        Ok(match (&a.targets[..], &b.targets[..]) {
            ([Target::Function(first)], [Target::Function(second)]) => Test::Known(first == second),
            (first, second)
                if first != second
                    && is_inside(a)
                    && is_inside(b)
                    && !a.displaced
                    && !b.displaced
                    && !self.may_be_aliases(a, b) =>
            {
                Test::Known(false)
            }
            _ => Test::Either,
        })
    }

    fn may_be_aliases(&self, a: &Pointer, b: &Pointer) -> bool {
        let is_older = |pointer: &Pointer| !matches!(pointer.block(), Some(BlockId::Local(_)));
        is_older(a) && is_older(b) && [a, b].iter().any(|pointer| matches!(pointer.block(), Some(BlockId::Input(_))))
    }
}

/// A pointer some bytes further on, perhaps in an array member.
fn moved(state: &State, base: &Rc<Pointer>, bytes: &Linear, member: Option<ArrayMember>) -> Data {
    let facts = &state.facts;
    let moves = facts.constant(bytes) != Some(0);
    let mut pointer = (**base).clone();
    pointer.displaced |= moves && (facts.rough_range(&base.present).low < 1 || base.targets.contains(&Target::Unknown));
    if base.targets.iter().any(|&target| target != Target::Unknown) {
        pointer.offset = &base.offset + bytes;
        if !facts.rough_range(&pointer.offset).within(Interval::of_width(80)) {
            pointer.offset = facts.symbol(64, Sign::Signed, Origin::Derived).into();
        }
        let own = member.map(|member| (&base.offset + i128::from(member.offset), member.size));
        pointer.member = own.or(pointer.member);
    }
    Data::Pointer(if pointer == **base { base.clone() } else { Rc::new(pointer) })
}

/// Which bits of a result may be unwritten. Masks and shifts are followed, since bit-fields are set that way.
fn unwritten_bits(state: &State, operation: Operation, bits: u8, [first, second]: &[Value; 2]) -> u64 {
    let (own, other) = (first.unwritten & low_bits(bits), second.unwritten & low_bits(bits));
    let constant = match &second.data {
        Data::Integer(number, _) if other == 0 && bits <= 64 => {
            state.facts.constant(number).map(|constant| constant as u64)
        }
        _ => None,
    };
    match (operation, constant) {
        _ if own | other == 0 => 0,
        (Operation::And, Some(mask)) => own & mask,
        (Operation::Or, Some(mask)) => own & !mask,
        (Operation::And | Operation::Or | Operation::Xor, _) => own | other,
        (Operation::ShiftLeft, Some(count @ ..64)) => own << count & low_bits(bits),
        (Operation::ShiftRight(sign), Some(count @ ..64)) if sign == Sign::Unsigned || own >> (bits - 1) == 0 => {
            own >> count
        }
        _ => u64::MAX,
    }
}
