//! Decides how to handle a call, and analyses callees in place.

use super::step::Next;
use super::{Engine, Fork, Located, Mode};
use crate::event::{Event, Need, Obligation, Problem, Usage};
use memtether_prover_domains::Sign;
use memtether_prover_ir::{Argument, Definition, FunctionId, Kind, Operand};
use memtether_prover_memory::{BlockId, Frame, Place, State, Target, Value};
use std::mem::{replace, take};
use std::rc::Rc;

const MAX_CALL_DEPTH: usize = 48;

impl Engine<'_> {
    pub(super) fn call(
        &mut self,
        state: &mut State,
        callee: &Operand,
        arguments: &[Argument],
        kind: &Kind,
    ) -> Result<Next, Fork> {
        let address = self.operand(state, callee, &Kind::Pointer);
        let pointer = self.focus(state, &address)?;
        let is_written = self.require_written(state, &address, "decides what is called");
        let Some(is_asked_for) = is_written.then(|| self.check_present(state, &pointer, Usage::Call)).flatten() else {
            return Ok(Next::Stop);
        };
        let mut values: Vec<_> =
            arguments.iter().map(|argument| self.operand(state, &argument.value, &argument.kind)).collect();
        for (value, _) in values.iter_mut().zip(arguments).filter(|pair| pair.1.scalar) {
            if !self.require_written(state, value, "is passed as an argument") {
                return Ok(Next::Stop);
            }
            value.unwritten = 0;
        }
        let id = match pointer.targets[..] {
            _ if pointer.offset != 0.into() => None,
            [Target::Function(Definition::External(name))] => {
                return self.call_library(
                    state,
                    &self.context.program.externals[name as usize],
                    arguments,
                    values,
                    kind,
                );
            }
            [Target::Function(Definition::Function(id))] => Some(id),
            [Target::Block(BlockId::Input(input))] => {
                if is_asked_for {
                    self.need(Need::Room { input, bytes: 1.into(), nonnull: true });
                }
                None
            }
            _ => None,
        };
        if id.is_none()
            && pointer.offset == 0.into()
            && let Some(result) = self.call_back(state, &pointer, &values, kind)
        {
            return Ok(Next::Value(result));
        }
        self.pass();
        let Some(id) = id.filter(|&id| self.matches_signature(id, arguments, kind)) else {
            let problem = id.map_or(Problem::Untracked(Usage::Call), |_| {
                Problem::Unmodelled("a call that does not match its function's type".into())
            });
            self.alarm(state, problem, false);
            self.lose_control(state, &values);
            return Ok(Next::Value(Value::any(kind, Sign::Signed, &state.facts)));
        };
        self.check_stated(state, id, &values)?;
        if self.is_inlined(id) {
            self.check_promises(state, id, &values);
            return Ok(Next::Enter(id, values));
        }
        Ok(self.call_summary(state, id, &values, kind))
    }

    /// Checks what `nonnull` and `[static N]` ask of a call. A summary has that among its needs.
    fn check_promises(&mut self, state: &State, id: FunctionId, arguments: &[Value]) {
        let function = self.context.program.function(id);
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            let Some(bytes) = parameter.promised else { continue };
            let site = replace(&mut self.obligation, Obligation::Stated(id));
            self.callee = Some(&function.name);
            let pointer = argument.as_pointer(&state.facts);
            self.without_witness(|engine| engine.check_room(state, &pointer, &i128::from(bytes.max(1)).into(), true));
            (self.callee, self.obligation) = (None, site);
        }
    }

    fn matches_signature(&self, id: FunctionId, arguments: &[Argument], kind: &Kind) -> bool {
        let function = self.context.program.function(id);
        let agrees =
            function.parameters.iter().zip(arguments).all(|(parameter, argument)| parameter.kind == argument.kind);
        agrees && arguments.len() >= function.parameters.len() && (*kind == function.result || kind.size() == 0)
    }

    fn is_inlined(&self, id: FunctionId) -> bool {
        let outline = self.context.overview.outline(id);
        let may_recur = self.mode.is_precise() || self.mode == Mode::Witness || !self.is_recursive(id);
        outline.cost <= self.limits.inline_cost && self.calls.len() < MAX_CALL_DEPTH && may_recur
    }

    /// Whether a function is small, and writes and releases nothing but its own locals.
    pub fn is_pure(&self, id: FunctionId) -> bool {
        let is_ready = self.context.overview.outline(id).rank < self.context.overview.outline(self.root).rank;
        is_ready && self.is_inlined(id) && {
            let analysis = self.context.analysis(id);
            let summary = &analysis.summary;
            !analysis.abandoned
                && summary.clobbers == Default::default()
                && summary.touches.iter().all(|touch| !touch.writes)
        }
    }

    fn is_recursive(&self, id: FunctionId) -> bool {
        self.context.overview.outline(id).recursive
            || id == self.site.function
            || self.calls.iter().any(|call| call.function == id)
    }

    /// Runs a callee on all the states that call it. Gives those that return, with their results.
    pub fn enter(&mut self, id: FunctionId, entries: Vec<(State, Vec<Value>)>) -> Vec<(State, Value)> {
        self.log.push(Event::Entered(id));
        if self.mode != Mode::Witness && self.is_recursive(id) {
            let site = self.site;
            return entries
                .into_iter()
                .flat_map(|(state, arguments)| self.call_recursive(site, id, state, arguments))
                .collect();
        }
        let states = entries.into_iter().flat_map(|(state, arguments)| self.bind(id, state, arguments)).collect();
        self.calls.push(self.site);
        let returned = self.run_function(id, states);
        self.calls.pop();
        returned
    }

    /// Gives a callee its frame, with a copy of each struct that it takes by value.
    pub(super) fn bind(&mut self, id: FunctionId, mut state: State, mut arguments: Vec<Value>) -> Vec<State> {
        let function = self.context.program.function(id);
        let (parameters, rest) = (&function.parameters, arguments.split_off(function.parameters.len()));
        state
            .frames
            .push(Rc::new(Frame(parameters.iter().map(|parameter| parameter.register).zip(arguments).collect())));
        if function.variadic {
            self.pass_arguments(&mut state, &rest);
        }
        let mut states = vec![state];
        for (register, size) in parameters.iter().filter_map(|one| Some((one.register, i128::from(one.copied?).into())))
        {
            let copy = |engine: &mut Self, state: &mut State| {
                let source = engine.focus(state, &state.frame().get(register).cloned().unwrap_or(Value::NOTHING))?;
                let located = engine.check(state, &source, &size, Usage::Read);
                let (id, value) = engine.new_local(state, size.clone());
                match located {
                    Located::In(from) => {
                        _ = state.copy(
                            &engine.world,
                            (id, &Place::at(0.into())),
                            (from, &Place::at(source.offset.clone())),
                            &size,
                        )
                    }
                    _ => {
                        state.block_mut(&engine.world, id).contents.background =
                            memtether_prover_memory::Background::Written
                    }
                }
                state.frame_mut().set(register, value);
                Ok(())
            };
            states =
                take(&mut states).into_iter().flat_map(|state| self.cases(state, copy)).map(|case| case.0).collect();
        }
        states
    }
}
