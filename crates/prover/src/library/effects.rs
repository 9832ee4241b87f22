//! Applies what a contract says that a call does.

use super::Call;
use super::blocks::{family, place_of};
use super::terms::{Term, sign_of};
use crate::engine::{Engine, Fork, Located};
use crate::event::Usage;
use memtether_contracts::{Effect, Expr, Fill, Node, Operator, Returns, Shape, Until};
use memtether_prover_domains::{Linear, Origin};
use memtether_prover_ir::Kind;
use memtether_prover_memory::{Background, BlockId, Element, Library, Place, Pointer, State, Target, Value};
use std::rc::Rc;

/// Functions that give the next character of a stream, whatever it may be.
const CHARACTER_READERS: [&str; 6] =
    ["getchar", "getchar_unlocked", "getc", "getc_unlocked", "fgetc", "fgetc_unlocked"];
/// Functions that leave a string that fills all the room that they need.
const APPENDERS: [&str; 2] = ["strcat", "strncat"];
/// Functions that write their output whatever they return, or that cannot fail, and whose results nobody tests.
const ALWAYS_WRITE: &str = "time times gettimeofday uname sysinfo getresuid getresgid getcpu sigemptyset sigfillset \
    sigandset sigorset sigpending sem_getvalue posix_spawnattr_init posix_spawn_file_actions_init pthread_attr_init \
    pthread_mutexattr_init pthread_condattr_init pthread_rwlockattr_init pthread_barrierattr_init pthread_cond_init \
    pthread_rwlock_init pthread_spin_init cnd_init mtx_init fegetenv feholdexcept drand48_r srand48_r \
    SHA1_Init SHA1_Final SHA224_Init SHA224_Final SHA256_Init SHA256_Final SHA384_Init SHA384_Final SHA512_Init \
    SHA512_Final MD5_Init MD5_Final";

/// One change to memory. All are worked out before any is made, since working one out may fork.
enum Change {
    Fill {
        at: Rc<Pointer>,
        length: Linear,
        certain: bool,
    },
    Copy {
        to: Rc<Pointer>,
        from: Rc<Pointer>,
        length: Linear,
    },
    /// A string that fits in this much room, or on failure a part of one.
    Line {
        at: Rc<Pointer>,
        room: Linear,
        failed: bool,
    },
    Terminate {
        at: Rc<Pointer>,
        length: Linear,
        exact: bool,
    },
    Release(Rc<Pointer>),
}

impl<'a> Engine<'a> {
    /// The states after a call whose needs have been checked, each with the result.
    pub(super) fn perform(&mut self, state: State, call: Call<'a>, kind: &Kind) -> Vec<(State, Value)> {
        let mut outcomes = Vec::new();
        for (state, results) in self.cases(state, |engine, state| engine.results(state, &call, kind)) {
            for result in &results {
                let (mut state, call) = (state.clone(), Call { result: Some(result.clone()), ..call.clone() });
                if results.len() > 1 || !call.parsed.is_empty() {
                    self.note_guess(&mut state);
                }
                for (mut state, changes) in self.cases(state, |engine, state| engine.changes(state, &call)) {
                    if let Some(changes) = changes {
                        changes.into_iter().for_each(|change| self.apply(&mut state, change));
                        self.store_parsed(&mut state, &call);
                        self.store_number_end(&mut state, &call);
                        for list in super::lists_of(call.contract) {
                            let list = call.pointer(&state, list);
                            self.spend_arguments(&mut state, &list);
                        }
                        outcomes.push((state, result.clone()));
                    }
                }
            }
        }
        outcomes
    }

    /// The results that are worth telling apart.
    fn results(&mut self, state: &mut State, call: &Call, kind: &Kind) -> Result<Vec<Value>, Fork> {
        let contract = call.contract;
        for ensured in ensured(call) {
            if let Node::Binary(Operator::Equal, left, right) = ensured.node()
                && left.node() == Node::Result
            {
                match (self.term(state, call, right)?, kind) {
                    (Some(Term::Number(number)), &Kind::Integer(bits)) => {
                        return Ok(vec![Value::integer(number, bits)]);
                    }
                    (Some(Term::Address(pointer)), _) => return Ok(vec![(*pointer).clone().into()]),
                    _ => {}
                }
            }
        }
        let null = || Value::from(Pointer::null());
        Ok(match (contract.returns(), kind) {
            (Returns::Parameter(index), _) => {
                [call.arguments[index].clone()].into_iter().chain(contract.fails().map(|_| null())).collect()
            }
            (Returns::Inside(index), _) if call.checked[index].reach.is_some() => {
                let offset = self.up_to(state, &call.checked[index].reach.clone().unwrap_or_default());
                vec![call.pointer(state, index).plus(&offset).into(), null()]
            }
            (Returns::String, _) => vec![Pointer::to(Target::String).or_null(&state.facts, Origin::Derived).into()],
            (Returns::Allocates { family: name, size, filled, zeroed }, _) => {
                let Some(size) = self.amount(state, call, size)? else {
                    return Ok(vec![Pointer::unknown(&state.facts).into()]);
                };
                let background = [Background::Unwritten, Background::Written, Background::Zero]
                    [usize::from(filled).max(2 * usize::from(zeroed))];
                vec![self.allocate_block(state, size, background, family(name)).into()]
            }
            (Returns::Opens { kind: name }, Kind::Pointer) => {
                vec![self.allocate_block(state, 1.into(), Background::Written, family(name)).into()]
            }
            (_, &Kind::Integer(bits)) if !call.parsed.is_empty() => {
                let assigned = call.parsed.iter().filter(|one| one.is_counted).count() as i128;
                (-1..=assigned).map(|count| Value::integer(count, bits)).collect()
            }
            (_, &Kind::Integer(bits)) => vec![Value::integer(self.integer_result(state, call, bits), bits)],
            _ => vec![Value::any(kind, sign_of(contract.result_type()), &state.facts)],
        })
    }

    fn integer_result(&mut self, state: &mut State, call: &Call, bits: u8) -> Linear {
        // Printing into memory cannot fail, unless the count would not fit in the result.
        let into_memory = call.contract.rules().any(|rule| matches!(rule.effect, Effect::Wrote { .. }));
        if let Some(printed) = call
            .printed
            .as_ref()
            .filter(|&printed| into_memory && state.facts.proves(&(-printed + i128::from(i32::MAX))))
        {
            return printed.clone();
        }
        let is_input = |index| call.pointer(state, index).block() == Some(BlockId::Library(Library::Stream(0)));
        let is_free = CHARACTER_READERS.contains(&call.contract.name()) && (0..call.arguments.len()).all(is_input);
        let origin = if is_free { self.chosen() } else { Origin::Derived };
        let result = state.facts.symbol(bits, sign_of(call.contract.result_type()), origin).into();
        if is_free {
            state.facts.assume(&(&result + 1));
            state.facts.assume(&(-&result + 255));
            self.note_read(state, &result);
        } else if call.contract.name() == "ungetc" {
            self.note_guess(state);
        }
        if let Some(printed) = &call.printed {
            state.facts.assume_le(&result, printed);
        }
        result
    }

    /// Gives nothing if the call cannot have this result.
    fn changes(&mut self, state: &mut State, call: &Call) -> Result<Option<Vec<Change>>, Fork> {
        let (mut changes, mut strings) = (Vec::new(), Vec::new());
        let is_formatted = call.contract.rules().any(|rule| matches!(rule.effect, Effect::Prints { .. }));
        for ensured in ensured(call) {
            match self.ensured_string(state, call, ensured)? {
                Some(change) => strings.push(change),
                None if !self.assume(state, call, ensured)? => return Ok(None),
                None => {}
            }
        }
        for rule in call.contract.rules().filter(|rule| rule.at.is_none() && rule.parameter < call.arguments.len()) {
            if !matches!(
                rule.effect,
                Effect::Writes { .. }
                    | Effect::Wrote { .. }
                    | Effect::Copies { .. }
                    | Effect::Frees { .. }
                    | Effect::Closes { .. }
            ) {
                continue;
            }
            let Some(applies) = self.applies(state, call, rule, true)?.or_else(|| self.unclear(state, call)) else {
                continue;
            };
            let (at, reach) = (call.pointer(state, rule.parameter), call.checked[rule.parameter].reach.clone());
            let fill = |length, certain| Change::Fill { at: at.clone(), length, certain };
            match (rule.effect, reach) {
                _ if !applies => {}
                (Effect::Closes { kind: "descriptor" }, _) | (Effect::Writes { fill: Fill::Copied, .. }, _) => {}
                (Effect::Frees { .. } | Effect::Closes { .. }, _) => changes.push(Change::Release(at)),
                (Effect::Copies { to, .. }, Some(length)) => {
                    changes.push(Change::Copy { to: call.pointer(state, to), from: at, length })
                }
                (Effect::Writes { fill: Fill::All, .. }, Some(room)) => {
                    changes.push(fill(room.clone(), self.surely_writes(state, call)?));
                    strings.extend(APPENDERS.contains(&call.contract.name()).then(|| Change::Terminate {
                        at,
                        length: room - 1,
                        exact: true,
                    }));
                }
                (Effect::Writes { fill: Fill::String { unit: 1 }, .. }, Some(room)) => {
                    changes.push(Change::Line { at, room, failed: self.has_failed(state, call)? });
                }
                (Effect::Writes { fill: what, .. }, Some(room)) => {
                    changes.push(fill(room, false));
                    if let Fill::Bytes(size) = what
                        && !self.has_failed(state, call)?
                    {
                        changes.extend(self.amount(state, call, size)?.map(|length| fill(length, true)));
                    }
                }
                (Effect::Wrote { size }, _) if !self.has_failed(state, call)? => {
                    let Some(length) = self.amount(state, call, size)? else {
                        self.unclear(state, call);
                        continue;
                    };
                    if matches!(self.check(state, &at, &length, Usage::Write), Located::Nowhere) {
                        return Ok(None);
                    }
                    changes.push(fill(length.clone(), true));
                    if is_formatted && self.settle(state, &(&length - 1))? == Some(true) {
                        strings.push(Change::Terminate { at, length: length - 1, exact: false });
                    }
                }
                (Effect::Wrote { .. }, _) => {}
                _ => _ = self.unclear(state, call),
            }
        }
        changes.extend(strings);
        Ok(Some(changes))
    }

    fn unclear(&mut self, state: &mut State, call: &Call) -> Option<bool> {
        self.unmodelled(state, format!("a rule of the contract of `{}`", call.contract.name()));
        self.lose_control(state, &call.arguments);
        None
    }

    /// Whether the call has filled what its contract says that it `writes`. The shared table says that of outputs which a
    /// failed call leaves alone too, since a run-time check may take more bytes as written than were.
    fn surely_writes(&mut self, state: &mut State, call: &Call) -> Result<bool, Fork> {
        let (contract, name) = (call.contract, call.contract.name());
        if memtether_contracts::lookup(name) != Some(contract) || ALWAYS_WRITE.split(' ').any(|word| word == name) {
            return Ok(true);
        }
        let is_number = |effect| matches!(effect, Effect::Scans { until: Until::NumberEnd(_), .. });
        Ok(match contract.fails() {
            Some(_) => !self.has_failed(state, call)?,
            // An integer may tell of a failure in a way that the row does not know.
            None => contract.result_type().shape() != Shape::Integer || contract.rules().any(|it| is_number(it.effect)),
        })
    }

    /// A call whose failure cannot be told is taken to have failed, which promises less.
    fn has_failed(&mut self, state: &mut State, call: &Call) -> Result<bool, Fork> {
        call.contract.fails().map_or(Ok(false), |fails| Ok(self.truth(state, call, fails)? != Some(false)))
    }

    /// The string that a condition such as `strlen(dst) == strlen(src)` promises.
    fn ensured_string(&mut self, state: &mut State, call: &Call, condition: Expr) -> Result<Option<Change>, Fork> {
        let Node::Binary(Operator::Equal, left, right) = condition.node() else { return Ok(None) };
        let Node::Length { string, unit: 1, limit } = left.node() else { return Ok(None) };
        let (Some(Term::Address(at)), Some(length)) =
            (self.term(state, call, string)?, self.amount(state, call, right)?)
        else {
            return Ok(None);
        };
        let is_terminated = match limit.map(|limit| self.amount(state, call, limit)).transpose()? {
            Some(Some(limit)) => self.settle(state, &(limit - &length - 1))? == Some(true),
            Some(None) => false,
            None => true,
        };
        Ok(is_terminated.then_some(Change::Terminate { at, length, exact: true }))
    }

    fn apply(&mut self, state: &mut State, change: Change) {
        match change {
            Change::Fill { at, length, certain } => self.fill(state, &at, &length, Element::anything(), certain),
            Change::Copy { to, from, length } => self.copy(state, &to, &from, &length),
            Change::Line { at, room, failed } => self.store_line(state, &at, &room, !failed),
            Change::Terminate { at, length, exact } => self.add_text(state, &at, &length, exact),
            Change::Release(pointer) => match pointer.block() {
                Some(id @ BlockId::Library(_)) => state.block_mut(&self.world, id).end_life(true),
                _ => self.release(state, &pointer, true),
            },
        }
    }

    /// Stores a string that fits in `room`, or unless `certain` perhaps a part of one.
    pub(super) fn store_line(&mut self, state: &mut State, at: &Pointer, room: &Linear, certain: bool) {
        let longest = room - 1;
        // The last byte gets nothing but a terminator.
        self.fill(state, at, &longest, Element::anything(), false);
        if state.facts.proves(&longest) && certain {
            let length = self.up_to(state, &longest);
            self.fill(state, at, &(&length + 1), Element::anything(), true);
            self.add_text(state, at, &length, false);
        } else if let Some(id) = at.block() {
            state.store_weakly(&self.world, id, &place_of(&at.plus(&longest)), &Value::integer(0, 8));
        }
    }

    /// `strtol` and its kin store a pointer into the string that they read.
    fn store_number_end(&mut self, state: &mut State, call: &Call) {
        let is_number = |effect| matches!(effect, Effect::Scans { until: Until::NumberEnd(_), .. });
        let Some(text) = call.contract.rules().find(|rule| is_number(rule.effect)).map(|rule| rule.parameter) else {
            return;
        };
        let is_slot = |rule: &memtether_contracts::Rule| {
            matches!(rule.effect, Effect::Writes { .. }) && !call.checked[rule.parameter].is_absent
        };
        let Some(slot) = call.contract.rules().find(is_slot).map(|rule| call.pointer(state, rule.parameter)) else {
            return;
        };
        if let (Some(id), Some(length)) = (slot.block(), &call.checked[text].length) {
            let end = call.pointer(state, text).plus(&self.up_to(state, length));
            state.store(&self.world, id, &Place { stride: 0, ..place_of(&slot) }, 8, &end.into());
        }
    }
}

fn ensured<'a>(call: &Call<'a>) -> impl Iterator<Item = Expr<'a>> + use<'a> {
    call.contract
        .rules()
        .filter_map(|rule| if let Effect::Ensures(condition) = rule.effect { Some(condition) } else { None })
}
