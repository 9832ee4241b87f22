//! Calls to functions whose code is not at hand. Most go by their contracts.

mod blocks;
mod builtin;
mod characters;
mod effects;
mod format;
mod lines;
mod preconditions;
mod stated;
mod terms;
mod variadic;

pub use variadic::ARGUMENTS;

use crate::engine::{Engine, Fork, Next};
use memtether_contracts::{Contract, Effect, Shape};
use memtether_prover_domains::{Linear, Sign};
use memtether_prover_ir::{Argument, Kind};
use memtether_prover_memory::{Pointer, State, Value};
use std::mem::take;
use std::rc::Rc;

/// What is known of one argument once the contract's needs have been checked.
#[derive(Clone, Default)]
struct Checked {
    /// Whether it is an optional pointer that is null, so that its rules do not apply.
    is_absent: bool,
    /// The length of the string that it pointed to before the call.
    length: Option<Linear>,
    /// How many bytes the rules reach through it.
    reach: Option<Linear>,
}

/// One call that goes by a contract.
#[derive(Clone)]
struct Call<'a> {
    contract: Contract<'a>,
    arguments: Vec<Value>,
    kinds: Vec<Kind>,
    checked: Vec<Checked>,
    /// What a `printf` format prints, or what a `scanf` format stores.
    printed: Option<Linear>,
    parsed: Vec<format::Destination>,
    /// The strings that a `printf` format reads, each with its size.
    quoted: Vec<(Rc<Pointer>, Linear)>,
    result: Option<Value>,
}

impl<'a> Call<'a> {
    fn new(contract: Contract<'a>, arguments: Vec<Value>, kinds: Vec<Kind>) -> Self {
        let checked = vec![Checked::default(); arguments.len()];
        Self {
            contract,
            arguments,
            kinds,
            checked,
            printed: None,
            parsed: Vec::new(),
            quoted: Vec::new(),
            result: None,
        }
    }

    fn pointer(&self, state: &State, index: usize) -> Rc<Pointer> {
        self.arguments[index].as_pointer(&state.facts)
    }
}

fn shape_of(kind: &Kind) -> Shape {
    match kind {
        Kind::Integer(_) => Shape::Integer,
        Kind::Pointer => Shape::Pointer,
        Kind::Other(0) => Shape::Void,
        _ => Shape::Float,
    }
}

/// Whether a call passes what the contract's function takes.
fn fits(contract: Contract, kinds: &[Kind]) -> bool {
    let agrees = contract.parameters().zip(kinds).all(|(parameter, kind)| parameter.ty.shape() == shape_of(kind));
    agrees
        && (kinds.len() == contract.parameter_count()
            || contract.is_variadic() && kinds.len() > contract.parameter_count())
}

/// The parameters that are `va_list`s with the arguments for a format.
fn lists_of(contract: Contract) -> impl Iterator<Item = usize> {
    contract.rules().filter_map(|rule| if let Effect::Prints { list, .. } = rule.effect { list } else { None })
}

/// What a contract leaves unsaid, if anything.
fn gap_in(contract: Contract, kinds: &[Kind]) -> Option<&'static str> {
    let has = |wanted: fn(Effect) -> bool| contract.rules().any(|rule| wanted(rule.effect));
    let is_plain = contract.parameters().all(|parameter| !parameter.undescribed);
    let takes_numbers =
        contract.is_variadic() && is_plain && !kinds[contract.parameter_count()..].contains(&Kind::Pointer);
    let returns_part =
        contract.returns() == memtether_contracts::Returns::Value && contract.result_type().shape() == Shape::Pointer;
    Some(match () {
        () if contract.never_returns() => return None,
        () if contract.may_call_back() => "may call back",
        () if contract.keeps_a_pointer() => "keeps a pointer",
        () if contract.may_free() && !has(|effect| matches!(effect, Effect::Frees { .. } | Effect::Closes { .. })) => {
            "may free memory"
        }
        () if !contract.is_complete() && !takes_numbers || returns_part && kinds.contains(&Kind::Pointer) => {
            "has an incomplete contract"
        }
        () => return None,
    })
}

impl<'a> Engine<'a> {
    pub fn call_library(
        &mut self,
        state: &mut State,
        name: &'a str,
        arguments: &[Argument],
        mut values: Vec<Value>,
        kind: &Kind,
    ) -> Result<Next, Fork> {
        for (value, _) in values.iter_mut().zip(arguments).filter(|pair| pair.1.kind == Kind::Pointer) {
            value.data = memtether_prover_memory::Data::Pointer(self.focus(state, value)?);
        }
        self.callee = Some(builtin::spoken_name(name));
        let kinds = arguments.iter().map(|argument| argument.kind.clone()).collect();
        let next = self.call_by_name(state, name, values, kinds, kind);
        self.callee = None;
        next
    }

    fn call_by_name(
        &mut self,
        state: &mut State,
        name: &'a str,
        values: Vec<Value>,
        kinds: Vec<Kind>,
        kind: &Kind,
    ) -> Result<Next, Fork> {
        if let Some(next) = self.call_builtin(state, name, (&values, &kinds), kind)? {
            return Ok(next);
        }
        let mut contracts = self.context.contracts.external(name);
        contracts.retain(|&contract| {
            fits(contract, &kinds) && (contract.result_type().shape() == shape_of(kind) || kind.size() == 0)
        });
        if contracts.is_empty() {
            self.unmodelled(state, format!("a call to `{name}`, which has no code or contract here"));
            self.lose_control(state, &values);
            return Ok(Next::Value(Value::any(kind, Sign::Signed, &state.facts)));
        }
        let calls = contracts.into_iter().map(|contract| Call::new(contract, values.clone(), kinds.clone())).collect();
        let mut outcomes = Vec::new();
        for (mut state, call) in self.meet_one_of(take(state), calls) {
            self.pass();
            if call.contract.never_returns() {
                self.note_end(&state);
            } else if let Some(gap) = gap_in(call.contract, &kinds) {
                self.unmodelled(&mut state, format!("a call to `{name}`, which {gap}"));
                self.lose_control(&mut state, &values);
                let result = Value::any(kind, Sign::Signed, &state.facts);
                outcomes.push((state, result));
            } else {
                outcomes.extend(self.perform(state, call, kind));
            }
        }
        Ok(Next::Cases(outcomes))
    }
}
