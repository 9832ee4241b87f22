//! LLVM's intrinsics, and the library functions that do more than a contract can say.

use super::blocks::place_of;
use super::characters::is_classifier;
use super::lines::Splitting;
use super::variadic::LIST_SIZE;
use crate::engine::{Engine, Fork, Located, Next};
use crate::event::Usage;
use memtether_prover_domains::{Interval, Linear, Machine, Origin, Sign};
use memtether_prover_ir::{Definition, Kind};
use memtether_prover_memory::{Background, BlockId, Element, Library, Part, Pointer, State, Target, Value};
use std::mem::take;

/// Functions whose effect on control cannot be followed.
const UNFOLLOWED: &str = "setjmp _setjmp sigsetjmp __sigsetjmp getcontext swapcontext setcontext makecontext vfork \
    pthread_create thrd_create clone signal sigaction __sysv_signal strfry __cxa_throw __cxa_rethrow";
const LONG_JUMPS: &str = "longjmp _longjmp siglongjmp __longjmp_chk";
/// Intrinsics that do nothing to memory, although they take a pointer.
const HARMLESS: &str = "prefetch objectsize is va_end dbg var";

fn listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|word| word == name)
}

/// The name that the source knows a function by.
pub(super) fn spoken_name(name: &str) -> &str {
    let name = name.strip_prefix("llvm.").and_then(|rest| rest.split('.').next()).unwrap_or(name);
    let operators = [("_Znw", "new"), ("_Zna", "new[]"), ("_Zdl", "delete"), ("_Zda", "delete[]")];
    let name = operators.iter().find(|operator| name.starts_with(operator.0)).map_or(name, |operator| operator.1);
    ["__isoc99_", "__isoc23_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

impl Engine<'_> {
    /// Gives nothing for a function that goes by its contract.
    pub(super) fn call_builtin(
        &mut self,
        state: &mut State,
        name: &str,
        (values, kinds): (&[Value], &[Kind]),
        kind: &Kind,
    ) -> Result<Option<Next>, Fork> {
        use Kind::{Integer, Pointer as Address};
        let pointer = |index: usize| values[index].as_pointer(&state.facts);
        let library = |block| Value::from(Pointer::to_block(BlockId::Library(block)));
        let (word, is_intrinsic) = (spoken_name(name), name.starts_with("llvm."));
        let value = match (word, kinds) {
            ("memcpy" | "memmove", [Address, Address, Integer(bits), ..]) => {
                let (to, from) = (pointer(0), pointer(1));
                let length = self.number(state, &values[2], *bits, Sign::Unsigned)?;
                let fails = [(&from, Usage::Read), (&to, Usage::Write)]
                    .iter()
                    .any(|(at, usage)| matches!(self.check(state, at, &length, *usage), Located::Nowhere));
                if fails || !self.require_all_written(state, values) {
                    return Ok(Some(Next::Stop));
                }
                if word == "memcpy" {
                    self.check_disjoint(state, (&to, &length), (&from, &length));
                }
                self.copy(state, &to, &from, &length);
                values[0].clone()
            }
            ("memset", [Address, Integer(_), Integer(bits), ..]) => {
                let (to, length) = (pointer(0), self.number(state, &values[2], *bits, Sign::Unsigned)?);
                if matches!(self.check(state, &to, &length, Usage::Write), Located::Nowhere)
                    || !self.require_all_written(state, values)
                {
                    return Ok(Some(Next::Stop));
                }
                let byte = self.integer(state, &values[1], 8, Sign::Unsigned);
                let byte = Element::of(&Value::integer(byte, 8), &state.facts, &[]);
                self.fill(state, &to, &length, byte, true);
                values[0].clone()
            }
            ("malloc", [Integer(64)]) | ("calloc", [Integer(64), Integer(64)]) => {
                let first = self.number(state, &values[0], 64, Sign::Unsigned)?;
                let (size, background) =
                    match values.get(1).map(|second| self.number(state, second, 64, Sign::Unsigned)).transpose()? {
                        Some(second) => (state.facts.multiply(&first, &second), Background::Zero),
                        None => (Some(first), Background::Unwritten),
                    };
                return Ok(Some(self.allocate_or_fail(state, size, background)));
            }
            ("free", [Address]) => {
                let block = pointer(0);
                if !self.check_freeable(state, &block)? {
                    return Ok(Some(Next::Stop));
                }
                self.release(state, &block, true);
                Value::UNKNOWN
            }
            ("realloc", [Address, Integer(64)]) => return self.reallocate(state, &pointer(0), &values[1]).map(Some),
            ("qsort", [Address, Integer(64), Integer(64), Address]) => return self.sort(state, values),
            ("abs" | "labs" | "llabs", [Integer(bits), ..]) => {
                let number = self.number(state, &values[0], *bits, Sign::Signed)?;
                match self.settle(state, &number)? {
                    Some(is_positive) => Value::integer(if is_positive { number } else { -number }, *bits)
                        .maybe_unwritten(values[0].unwritten != 0),
                    None => Value::any(kind, Sign::Signed, &state.facts),
                }
            }
            (_, [Integer(32)]) if is_classifier(word) && *kind == Integer(32) => {
                return self.classify(state, word, &values[0]).map(Some);
            }
            ("strtok", [Address, Address]) => {
                return self.tokenize(state, values, &library(Library::Tokens), Splitting::Words).map(Some);
            }
            ("strtok_r", [Address, Address, Address]) => {
                return self.tokenize(state, values, &values[2], Splitting::Words).map(Some);
            }
            ("strsep", [Address, Address]) => {
                return self
                    .tokenize(state, &[Pointer::null().into(), values[1].clone()], &values[0], Splitting::Fields)
                    .map(Some);
            }
            ("getline" | "getdelim", [Address, Address, .., Address]) => {
                return self.read_line(state, values).map(Some);
            }
            ("va_start", [Address]) if is_intrinsic && self.start_arguments(state, &values[0])? => Value::UNKNOWN,
            ("va_copy", [Address, Address]) if is_intrinsic => {
                let operands = [values[0].clone(), values[1].clone(), Value::integer(LIST_SIZE, 64)];
                return self.call_builtin(state, "memmove", (&operands, &[Address, Address, Integer(64)]), kind);
            }
            ("__errno_location", []) => library(Library::Errno),
            ("__ctype_b_loc", []) => library(Library::CharacterTablePointer(2)),
            ("__ctype_tolower_loc" | "__ctype_toupper_loc", []) => library(Library::CharacterTablePointer(4)),
            _ if listed(UNFOLLOWED, name) || listed(LONG_JUMPS, name) => {
                self.unmodelled(state, format!("a call to `{name}`"));
                self.lose_control(state, values);
                if listed(LONG_JUMPS, name) {
                    return Ok(Some(Next::Stop));
                }
                Value::any(kind, Sign::Signed, &state.facts)
            }
            _ if !is_intrinsic => return Ok(None),
            ("trap" | "ubsantrap", _) => return Ok(Some(Next::Stop)),
            (_, &[Integer(bits), _]) if name.contains(".with.overflow.") => {
                return self.checked_arithmetic(state, word, values, bits).map(Some);
            }
            _ if kinds.contains(&Address) && !listed(HARMLESS, word)
                || name.starts_with("llvm.x86.") && kind.size() == 0 =>
            {
                self.unmodelled(
                    state,
                    if word.starts_with("va_") {
                        "a variable list of arguments".into()
                    } else {
                        format!("the intrinsic `{name}`")
                    },
                );
                if word.starts_with("va_") {
                    self.fill(state, &values[0].as_pointer(&state.facts), &LIST_SIZE.into(), Element::anything(), true);
                } else {
                    self.lose_control(state, values);
                }
                Value::any(kind, Sign::Unsigned, &state.facts)
            }
            _ => {
                let value = match (word, kind) {
                    ("ctlz" | "cttz" | "ctpop", &Integer(bits)) if self.has_count(state, values, bits) => {
                        Value::integer(state.facts.any_in(Interval::new(0, bits.into()), Origin::Derived), bits)
                    }
                    _ => Value::any(kind, Sign::Unsigned, &state.facts),
                };
                value.maybe_unwritten(values.iter().any(|value| value.unwritten != 0))
            }
        };
        Ok(Some(Next::Value(value)))
    }

    /// An intrinsic's arguments are not marked as having to be written.
    fn require_all_written(&mut self, state: &mut State, values: &[Value]) -> bool {
        values.iter().all(|value| self.require_written(state, value, "is passed as an argument"))
    }

    /// Whether a count of bits is defined. Unless a second argument says so, that of a zero's zeros may be any number.
    fn has_count(&self, state: &mut State, values: &[Value], bits: u8) -> bool {
        let [value, is_undefined_for_zero] = values else { return true };
        let number = self.integer(state, value, bits, Sign::Unsigned);
        let mut facts = state.facts.clone();
        let number = Machine { facts: &mut facts, bits, may_split: false }.read_roughly(&number, Sign::Unsigned);
        is_undefined_for_zero.is_zero(&facts) || !facts.assume_equal(&number, &0.into())
    }

    fn allocate_or_fail(&mut self, state: &mut State, size: Option<Linear>, background: Background) -> Next {
        let size = size.unwrap_or_else(|| state.facts.symbol(64, Sign::Unsigned, Origin::Derived).into());
        let room = -&size + memtether_prover_memory::LARGEST_BLOCK;
        if state.facts.proves(&room) {
            return Next::Value(self.allocate_block(state, size, background, None).into());
        }
        // That it succeeded tells that the size is not huge, which keeps later sums from wrapping.
        let (mut failure, mut success) = (state.clone(), take(state));
        self.note_choice(&mut failure, true, "this allocation fails");
        let mut cases = vec![(failure, Pointer::null().into())];
        if success.facts.assume(&room) {
            self.note_guess(&mut success);
            let pointer = Pointer { present: 1.into(), ..self.allocate_block(&mut success, size, background, None) };
            cases.push((success, pointer.into()));
        }
        Next::Cases(cases)
    }

    /// Returns whether any run gets past freeing this pointer, which may be null.
    pub(super) fn check_freeable(&mut self, state: &mut State, pointer: &Pointer) -> Result<bool, Fork> {
        let margin = &pointer.present - 1;
        if pointer.displaced && !state.facts.proves(&margin) {
            self.alarm(state, crate::event::Problem::Untracked(Usage::Release), false);
            return Ok(true);
        }
        let is_present = if matches!(pointer.block(), Some(BlockId::Local(_) | BlockId::Global(_))) {
            self.settle(state, &margin)?
        } else {
            state.facts.decide(&margin)
        };
        if is_present != Some(true) {
            self.pass();
        }
        Ok(match is_present {
            Some(true) => self.check_release(state, pointer, None),
            Some(false) => true,
            None => {
                let mut present = state.clone();
                self.note_guess(&mut present);
                _ = present.facts.assume(&margin) && self.check_release(&mut present, pointer, None);
                true
            }
        })
    }

    fn reallocate(&mut self, state: &mut State, old: &Pointer, size: &Value) -> Result<Next, Fork> {
        let size = self.number(state, size, 64, Sign::Unsigned)?;
        let is_present = self.settle(state, &(&old.present - 1))?;
        // With a size of zero, it frees the block and returns null.
        let is_empty = if is_present == Some(false) { Some(false) } else { self.settle(state, &-&size)? };
        if !self.check_freeable(state, old)? {
            return Ok(Next::Stop);
        }
        let mut failure = state.clone();
        self.note_choice(&mut failure, true, "this allocation fails");
        if is_empty != Some(false) {
            self.release(&mut failure, old, is_empty == Some(true));
        }
        let mut cases = vec![(failure, Pointer::null().into())];
        if state.facts.assume(&(-&size + memtether_prover_memory::LARGEST_BLOCK)) {
            let new = self.allocate_block(state, size.clone(), Background::Unwritten, None);
            self.note_choice(
                state,
                new.present.has_only(Origin::Free) && is_empty == Some(false),
                "this moves the block",
            );
            if let (Some(id), true) = (new.block(), is_present != Some(false)) {
                let contents = match old.block().filter(|_| is_present == Some(true)) {
                    Some(source) => state.moved_contents(&self.world, source, &size),
                    None => memtether_prover_memory::Contents::new(Background::Written, &size),
                };
                state.block_mut(&self.world, id).contents = contents;
                self.release(state, old, true);
            }
            cases.push((take(state), Pointer { present: 1.into(), ..new }.into()));
        }
        Ok(Next::Cases(cases))
    }

    /// `qsort` with a comparison that is at hand: that is run on any two elements, which then trade places.
    fn sort(&mut self, state: &mut State, values: &[Value]) -> Result<Option<Next>, Fork> {
        let (base, comparison) = (values[0].as_pointer(&state.facts), values[3].as_pointer(&state.facts));
        let (count, size) =
            (self.number(state, &values[1], 64, Sign::Unsigned)?, self.number(state, &values[2], 64, Sign::Unsigned)?);
        let (
            [Target::Function(Definition::Function(id))],
            Some(size @ 1..),
            Some(block @ (BlockId::Local(_) | BlockId::Global(_))),
        ) = (&comparison.targets[..], size.as_constant(), base.block())
        else {
            return Ok(None);
        };
        let (length, kinds) =
            (&count * size, self.context.program.function(*id).parameters.iter().map(|one| &one.kind));
        if !kinds.eq(&[Kind::Pointer, Kind::Pointer]) || comparison.present != 1.into() || !self.is_pure(*id) {
            return Ok(None);
        }
        if matches!(self.check(state, &base, &length, Usage::Write), Located::Nowhere) {
            return Ok(Some(Next::Stop));
        }
        state.shuffle(&self.world, block, &place_of(&base), &length, size as u64);
        let mut sorting = state.clone();
        if sorting.facts.assume(&(&count - 2)) {
            let elements = [(); 2].map(|()| base.plus(&(self.up_to(&mut sorting, &(&count - 1)) * size)).into());
            self.note_guess(&mut sorting);
            let (site, callee) = (self.site, self.callee.take());
            let returned = self.enter(*id, vec![(sorting, elements.into())]);
            (self.site, self.obligation, self.callee) = (site, crate::event::Obligation::Instruction(site), callee);
            for (mut state, result) in returned.into_iter().filter(|exit| exit.1.unwritten != 0) {
                self.require_written(&mut state, &result, "decides a branch");
            }
        }
        Ok(Some(Next::Value(Value::UNKNOWN)))
    }

    /// `llvm.umul.with.overflow` and its kin, which give a result and whether it has wrapped.
    fn checked_arithmetic(&mut self, state: &mut State, word: &str, values: &[Value], bits: u8) -> Result<Next, Fork> {
        let sign = if word.starts_with('s') { Sign::Signed } else { Sign::Unsigned };
        let (a, b) = (self.number(state, &values[0], bits, sign)?, self.number(state, &values[1], bits, sign)?);
        let exact = match &word[1..] {
            "add" => Some(a + &b),
            "sub" => Some(a - &b),
            _ => state.facts.multiply(&a, &b),
        };
        let (range, width) = (Interval::of_type(bits, sign), Kind::Integer(bits).size());
        let mut cases = Vec::new();
        for wraps in [false, true] {
            let mut case = state.clone();
            let margins = exact.iter().flat_map(|exact| [exact - range.low, -exact + range.high]);
            let result = match (&exact, wraps) {
                (Some(exact), false) => {
                    margins.into_iter().all(|margin| case.facts.assume(&margin)).then(|| exact.clone())
                }
                (Some(_), true) if margins.into_iter().all(|margin| case.facts.proves(&margin)) => None,
                _ => Some(Machine { facts: &mut case.facts, bits, may_split: false }.any(sign)),
            };
            if let Some(result) = result {
                let unwritten = values.iter().any(|value| value.unwritten != 0);
                let part =
                    |offset, width, value: Value| Part { offset, width, value: value.maybe_unwritten(unwritten) };
                let flag = part(width.next_power_of_two(), 1, Value::integer(i128::from(wraps), 1));
                self.note_guess(&mut case);
                cases.push((case, Value::from_parts(vec![part(0, width, Value::integer(result, bits)), flag])));
            }
        }
        Ok(Next::Cases(cases))
    }
}
