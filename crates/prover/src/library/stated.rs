//! Contracts that users state for their own functions: assumed on entry, and checked at each call.

use super::{Call, fits};
use crate::engine::{Engine, Fork};
use crate::event::{Need, Obligation};
use memtether_contracts::{Contract, Effect, Fill, Until};
use memtether_prover_ir::{FunctionId, Kind};
use memtether_prover_memory::{Background, BlockId, Data, LARGEST_BLOCK, State, Value};

impl<'a> Engine<'a> {
    fn stated_call(&self, id: FunctionId, contract: Contract<'a>, arguments: &[Value]) -> Option<Call<'a>> {
        let kinds: Vec<Kind> =
            self.context.program.function(id).parameters.iter().map(|one| one.kind.clone()).collect();
        fits(contract, &kinds).then(|| Call::new(contract, arguments[..kinds.len()].to_vec(), kinds))
    }

    /// Checks that a call meets one of the callee's contracts, if it has any.
    pub fn check_stated(&mut self, state: &mut State, id: FunctionId, arguments: &[Value]) -> Result<(), Fork> {
        let name = &self.context.program.function(id).name;
        let stated = self.context.contracts.stated(name);
        if stated.is_empty() {
            return Ok(());
        }
        let mut arguments = arguments.to_vec();
        for argument in arguments.iter_mut().filter(|argument| matches!(argument.data, Data::Pointer(_))) {
            argument.data = Data::Pointer(self.focus(state, argument)?);
        }
        let calls: Vec<_> = stated.into_iter().filter_map(|entry| self.stated_call(id, entry.0, &arguments)).collect();
        if !calls.is_empty() {
            let site = std::mem::replace(&mut self.obligation, Obligation::Stated(id));
            self.callee = Some(name);
            // The callee may do less than it asks for, so a breach need not be an error.
            self.without_witness(|engine| _ = engine.meet_one_of(state.clone(), calls));
            (self.callee, self.obligation) = (None, site);
        }
        Ok(())
    }

    /// The states in which the function being proved starts under one of its contracts.
    pub fn assume_contract(&mut self, mut state: State, contract: Contract<'a>, arguments: &[Value]) -> Vec<State> {
        let Some(call) = self.stated_call(self.site.function, contract, arguments) else {
            self.unmodelled(&mut state, "a contract whose parameters are not those of its function");
            return vec![state];
        };
        let cases = self.cases(state, |engine, state| engine.assume_rules(state, call.clone()));
        let states: Vec<_> = cases.into_iter().filter(|case| case.1).map(|case| case.0).collect();
        if states.is_empty() {
            self.unmodelled(&mut State::default(), "a contract that no call can meet");
        }
        states
    }

    /// Returns whether the rules can hold.
    fn assume_rules(&mut self, state: &mut State, mut call: Call) -> Result<bool, Fork> {
        for rule in call.contract.rules() {
            if self.applies(state, &call, rule, false)? != Some(true) || rule.at.is_some() {
                continue;
            }
            if let Effect::Requires(condition) = rule.effect {
                if !self.assume(state, &call, condition)? {
                    return Ok(false);
                }
                continue;
            }
            let pointer = call.pointer(state, rule.parameter);
            let Some(id @ BlockId::Input(input)) = pointer.block() else { continue };
            let size = match rule.effect {
                Effect::Reads { size }
                | Effect::Peeks { size }
                | Effect::Copies { size, .. }
                | Effect::Writes { size, .. } => self.amount(state, &call, size)?,
                Effect::Scans { unit: 1, limit: None, until: Until::Terminator } => {
                    let length = self.world.length_of(input, &state.facts);
                    state.block_mut(&self.world, id).contents.add_text(0.into(), length.clone());
                    call.checked[rule.parameter].length = Some(length.clone());
                    Some(length + 1)
                }
                Effect::NonNull => {
                    self.need(Need::Room { input, bytes: 1.into(), nonnull: true });
                    state.facts.assume(&(&pointer.present - 1));
                    None
                }
                _ => None,
            };
            let Some(size) = size else { continue };
            let is_optional = call.contract.parameter(rule.parameter).optional;
            // A size of zero or less lets the pointer be null.
            if !state
                .facts
                .assume_le(&size, &if is_optional { LARGEST_BLOCK.into() } else { &pointer.present * LARGEST_BLOCK })
            {
                return Ok(false);
            }
            self.state_size(state, input, size);
            let is_read = |other: memtether_contracts::Rule| {
                other.parameter == rule.parameter
                    && !matches!(
                        other.effect,
                        Effect::Writes { fill: Fill::All | Fill::Bytes(_) | Fill::String { .. }, .. }
                    )
            };
            if !call.contract.rules().any(is_read) {
                state.block_mut(&self.world, id).contents.background = Background::Anything;
            }
        }
        Ok(true)
    }
}
