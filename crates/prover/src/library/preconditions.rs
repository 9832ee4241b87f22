//! Checks what a contract needs before a call.

use super::Call;
use super::blocks::family;
use crate::engine::{Engine, Fork, Located};
use crate::event::{Event, Problem, Usage};
use memtether_contracts::{Effect, Expr, Rule, Until};
use memtether_prover_domains::Linear;
use memtether_prover_memory::{BlockId, Data, Library, Pointer, Segment, State};

/// How checking a rule came out.
pub(super) enum Checking {
    Done,
    /// No run gets past it.
    Fails,
    /// The rule is of a sort that is not modelled.
    Unclear,
}

impl From<bool> for Checking {
    fn from(survives: bool) -> Self {
        if survives { Self::Done } else { Self::Fails }
    }
}

impl<'a> Engine<'a> {
    /// Checks a call against the first of some alternatives that it meets, or else against the first of them.
    pub(super) fn meet_one_of(&mut self, state: State, mut calls: Vec<Call<'a>>) -> Vec<(State, Call<'a>)> {
        if calls.len() > 1 {
            let is_met = |call: &Call<'a>| self.tentatively(|engine| _ = engine.meet(state.clone(), call));
            let met = calls.iter().position(is_met);
            calls.swap(0, met.unwrap_or(0));
            if met.is_none() {
                // Another alternative may be the one that is meant, so no error is certain.
                let mut state = state;
                self.alarm(&mut state, Problem::Breach("that one of its contracts holds".into()), false);
                return vec![(state, calls.swap_remove(0))];
            }
        }
        self.meet(state, &calls[0])
    }

    fn meet(&mut self, state: State, call: &Call<'a>) -> Vec<(State, Call<'a>)> {
        let cases = self.cases(state, |engine, state| engine.check_rules(state, call.clone()));
        cases.into_iter().filter_map(|(state, call)| Some((state, call?))).collect()
    }

    fn check_rules(&mut self, state: &mut State, mut call: Call<'a>) -> Result<Option<Call<'a>>, Fork> {
        for (index, parameter) in call.contract.parameters().enumerate() {
            if let Data::Pointer(pointer) = &call.arguments[index].data
                && parameter.optional
                && !pointer.displaced
            {
                call.checked[index].is_absent = self.settle(state, &(&pointer.present - 1))? == Some(false);
            }
        }
        for rule in call.contract.rules() {
            let checking = match self.applies(state, &call, rule, false)? {
                Some(true) if rule.at.is_none() => self.check_rule(state, &mut call, rule)?,
                Some(false) => Checking::Done,
                _ => Checking::Unclear,
            };
            match checking {
                Checking::Done => {}
                Checking::Fails => return Ok(None),
                Checking::Unclear => {
                    self.unmodelled(state, format!("a rule of the contract of `{}`", call.contract.name()));
                    self.lose_control(state, &call.arguments);
                }
            }
        }
        self.check_quoted(state, &call);
        Ok(Some(call))
    }

    /// Whether a rule has anything to say of this call, before or after it.
    pub(super) fn applies(
        &mut self,
        state: &mut State,
        call: &Call,
        rule: Rule,
        after: bool,
    ) -> Result<Option<bool>, Fork> {
        let is_general = matches!(rule.effect, Effect::Requires(_) | Effect::Ensures(_));
        let is_late = matches!(rule.effect, Effect::Wrote { .. } | Effect::Ensures(_)) && rule.at.is_none();
        match rule.condition {
            // An optional variadic argument may be left out.
            _ if !is_general && rule.parameter >= call.arguments.len() => Ok(Some(false)),
            _ if is_late && !after || !is_general && call.checked[rule.parameter].is_absent => Ok(Some(false)),
            Some(condition) => self.truth(state, call, condition),
            None => Ok(Some(true)),
        }
    }

    fn check_rule(&mut self, state: &mut State, call: &mut Call, rule: Rule) -> Result<Checking, Fork> {
        if let Effect::Requires(condition) = rule.effect {
            let holds = self.truth(state, call, condition)?;
            if holds != Some(true) {
                self.alarm(state, Problem::Breach(format!("that {condition}")), false);
            }
            return Ok(Checking::Done);
        }
        let (index, pointer) = (rule.parameter, call.pointer(state, rule.parameter));
        Ok(match rule.effect {
            Effect::Reads { size }
            | Effect::Peeks { size }
            | Effect::Copies { size, .. }
            | Effect::Writes { size, .. } => {
                let Some(size) = self.amount(state, call, size)? else { return Ok(Checking::Unclear) };
                call.checked[index].reach = Some(size.clone());
                let usage = if matches!(rule.effect, Effect::Writes { .. }) { Usage::Write } else { Usage::Read };
                match rule.effect {
                    Effect::Reads { .. } => self.check_read(state, &pointer, &size).into(),
                    _ => (!matches!(self.check(state, &pointer, &size, usage), Located::Nowhere)).into(),
                }
            }
            Effect::Scans { unit: 1, limit: Some(limit), until: Until::Character(_) } => {
                let Some(limit) = self.amount(state, call, limit)? else { return Ok(Checking::Unclear) };
                let read = self.up_to(state, &limit);
                call.checked[index].reach = Some(limit);
                self.check_read(state, &pointer, &read).into()
            }
            Effect::Scans { unit: 1, limit, until } if !matches!(until, Until::Character(_)) => {
                self.scan(state, call, index, limit)?
            }
            Effect::Compares { other, unit: 1, limit, terminated: true, .. } => {
                match self.scan(state, call, index, limit)? {
                    Checking::Done => self.scan(state, call, other, limit)?,
                    failure => failure,
                }
            }
            Effect::Compares { other, unit: 1, limit: Some(limit), .. } => {
                let Some(size) = self.amount(state, call, limit)? else { return Ok(Checking::Unclear) };
                (self.check_read(state, &pointer, &size) && self.check_read(state, &call.pointer(state, other), &size))
                    .into()
            }
            Effect::Prints { unit: 1, list } => self.check_printed(state, call, index, list)?,
            Effect::Parses { unit: 1, list: None } => self.check_parsed(state, call, index),
            Effect::Disjoint { other } => {
                if let (Some(own), Some(theirs)) = (&call.checked[index].reach, &call.checked[other].reach) {
                    self.check_disjoint(state, (&pointer, own), (&call.pointer(state, other), theirs));
                }
                Checking::Done
            }
            Effect::NonNull => self.check_nonnull(state, &pointer).into(),
            Effect::Open { kind: "descriptor" } | Effect::Closes { kind: "descriptor" } => Checking::Done,
            Effect::Open { .. } => self.check_handle(state, &pointer).into(),
            Effect::Closes { kind: name } | Effect::Frees { family: name } => {
                let is_stream = matches!(pointer.block(), Some(BlockId::Library(Library::Stream(_))));
                let Some(id) = pointer.block().filter(|_| is_stream) else {
                    return Ok((self.check_nonnull(state, &pointer)
                        && self.check_release(state, &pointer, family(name)))
                    .into());
                };
                self.check_live(state, id, &state.block(&self.world, id), Usage::Release).into()
            }
            _ => Checking::Unclear,
        })
    }

    fn scan(
        &mut self,
        state: &mut State,
        call: &mut Call,
        index: usize,
        limit: Option<Expr>,
    ) -> Result<Checking, Fork> {
        let pointer = call.pointer(state, index);
        let length = match limit.map(|limit| self.amount(state, call, limit)).transpose()? {
            None => self.check_string(state, &pointer),
            Some(Some(limit)) => self.check_bounded_string(state, &pointer, &limit),
            Some(None) => return Ok(Checking::Unclear),
        };
        call.checked[index].reach = length.as_ref().map(|length| length + 1);
        call.checked[index].length = length;
        Ok(call.checked[index].length.is_some().into())
    }

    fn check_nonnull(&mut self, state: &mut State, pointer: &Pointer) -> bool {
        let asked = self.check_present(state, pointer, Usage::Pass);
        if let (Some(true), Some(BlockId::Input(input))) = (asked, pointer.block()) {
            self.need(crate::event::Need::Room { input, bytes: 1.into(), nonnull: true });
        }
        asked.is_some()
    }

    pub(super) fn check_handle(&mut self, state: &mut State, pointer: &Pointer) -> bool {
        let Some(id) = pointer.block().filter(|id| !matches!(id, BlockId::Input(_))) else {
            return !matches!(self.check(state, pointer, &1.into(), Usage::Pass), Located::Nowhere);
        };
        let block = state.block(&self.world, id);
        if !matches!((id, block.segment), (BlockId::Library(Library::Stream(_)), _) | (_, Segment::Handle(..)))
            || pointer.offset != 0.into()
        {
            self.alarm(state, Problem::Breach("that it is given an open handle".into()), false);
        }
        self.check_nonnull(state, pointer) && self.check_live(state, id, &block, Usage::Pass)
    }

    pub(super) fn check_disjoint(
        &mut self,
        state: &mut State,
        (a, own): (&Pointer, &Linear),
        (b, other): (&Pointer, &Linear),
    ) {
        let facts = &state.facts;
        let is_before = |x: &Pointer, length: &Linear, y: &Pointer| facts.proves_le(&(&x.offset + length), &y.offset);
        let is_empty = facts.proves(&-own) || facts.proves(&-other);
        // Two elements of one array are the same or apart.
        let in_step = own == other
            && own.as_constant().is_some_and(|size| size > 0 && (&a.offset - &b.offset).remainder(size) == Some(0));
        if a.block().is_some()
            && a.block() == b.block()
            && !(is_empty
                || in_step
                || is_before(a, own, b)
                || is_before(b, other, a)
                || own == other && facts.proves_equal(&a.offset, &b.offset))
        {
            self.alarm(state, Problem::Breach("that its source and destination do not overlap".into()), false);
        }
    }

    /// Whether `attempt` raises no alarm. Nothing that it logs is kept.
    fn tentatively(&mut self, attempt: impl FnOnce(&mut Self)) -> bool {
        let start = self.log.len();
        self.without_witness(attempt);
        !self.log.split_off(start).iter().any(|event| matches!(event, Event::Failed(..)))
    }
}
