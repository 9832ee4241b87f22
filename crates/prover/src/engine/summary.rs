//! Calls a function through its summary: checks what it needs, then forgets what it may change.

use super::Engine;
use super::step::Next;
use crate::analysis::{Summary, Touch};
use crate::event::{Event, Need, Obligation, Problem, Usage};
use memtether_prover_domains::{Interval, Linear, Machine, Origin, Sign};
use memtether_prover_ir::{FunctionId, Kind, Tag};
use memtether_prover_memory::{
    BUFFER, BlockId, Clobbers, Count, Element, InputId, LARGEST_BLOCK, Place, Pointer, Source, State, Target, Value,
    declared_key,
};
use std::rc::Rc;

/// The caller's values for a callee's inputs, found as they are asked for.
struct Binding<'s> {
    summary: &'s Summary,
    arguments: &'s [Value],
    values: Vec<Option<Value>>,
}

/// How many elements there are between two arguments, if they are known to point into one array, in order.
fn elements_between(state: &State, arguments: &[Value], indices: [usize; 2], size: u64) -> Option<Linear> {
    let ([start, end], facts) = (indices.map(|index| arguments[index].as_pointer(&state.facts)), &state.facts);
    let is_single = start.block().is_some_and(|id| {
        end.block() == Some(id) && state.blocks.get(&id).is_none_or(|block| block.count == Count::One)
    });
    let bytes = &end.offset - &start.offset;
    let are_present = [&start, &end].iter().all(|pointer| facts.proves(&(&pointer.present - 1)));
    let is_whole =
        bytes.remainder(size.into()) == Some(0) && facts.range(&bytes).within(Interval::new(0, LARGEST_BLOCK));
    (is_single && are_present && is_whole).then(|| bytes.divided(size.into()))
}

impl<'a> Engine<'a> {
    pub(super) fn call_summary(&mut self, state: &mut State, id: FunctionId, arguments: &[Value], kind: &Kind) -> Next {
        let (context, site) = (self.context, self.obligation);
        let is_ready = context.overview.outline(id).rank < context.overview.outline(self.root).rank;
        let analysis =
            (is_ready && !context.is_main(id)).then(|| context.analysis(id)).filter(|analysis| !analysis.abandoned);
        // Whether the path through the callee can be taken is not known.
        self.note_guess(state);
        if analysis.is_none_or(|analysis| !analysis.alarms.is_empty()) {
            self.alarm(state, Problem::Callee(id), false);
        }
        if arguments.iter().any(|argument| argument.unwritten != 0) {
            self.alarm(state, Problem::Unwritten("is passed as an argument"), false);
        }
        self.callee = Some(&context.program.function(id).name);
        let Some(analysis) = analysis else {
            self.log.push(Event::Unsummarized(id));
            self.check_arguments(state, id, arguments);
            (self.callee, self.obligation) = (None, site);
            self.run_unseen(state, arguments, context.overview.outline(id).may_free);
            return Next::Value(Value::any(kind, Sign::Signed, &state.facts));
        };
        self.log.push(Event::Summarized(id));
        self.log.extend(analysis.lost_control.then_some(Event::LostControl));
        let summary = &analysis.summary;
        let mut binding = Binding { summary, arguments, values: vec![None; summary.inputs.len()] };
        self.origin.charge(summary.needs.len() + summary.touches.len());
        for (index, need) in summary.needs.iter().enumerate() {
            self.obligation = Obligation::Need(id, index);
            self.pass();
            self.check_need(state, &mut binding, need);
        }

        (self.callee, self.obligation) = (None, site);
        if !summary.returns {
            return Next::Stop;
        }
        self.apply_effects(state, id, &mut binding);
        Next::Value(match (summary.result, kind) {
            (Some(range), &Kind::Integer(bits)) if range.within(Interval::of_width(bits)) => {
                Value::integer(state.facts.any_in(range, Origin::Derived), bits)
            }
            _ => Value::any(kind, Sign::Signed, &state.facts),
        })
    }

    /// Checks for a callee with no summary what it is most likely to need: that pointers to structs are valid.
    fn check_arguments(&mut self, state: &mut State, id: FunctionId, arguments: &[Value]) {
        let types = self.world.types(id.module);
        for (index, (parameter, argument)) in
            self.context.program.function(id).parameters.iter().zip(arguments).enumerate()
        {
            let pointee = types.pointee(parameter.variable.ty);
            if let Some(size) = types.size(pointee).filter(|_| !types.members(pointee).is_empty()) {
                self.obligation = Obligation::Argument(id, index);
                self.check_room(state, &argument.as_pointer(&state.facts), &i128::from(size).into(), true);
            }
        }
    }

    /// Runs `check` on a copy of the state for each target of a pointer. Unless `nonnull`, null needs no check.
    fn for_each_target(
        &mut self,
        state: &State,
        pointer: &Rc<Pointer>,
        nonnull: bool,
        mut check: impl FnMut(&mut Self, &mut State, &Pointer),
    ) {
        let targets =
            pointer.targets.iter().map(|&target| Some(target)).chain(pointer.targets.is_empty().then_some(None));
        for target in targets {
            let mut case = state.clone();
            if nonnull || case.facts.assume(&(&pointer.present - 1)) {
                let one = Rc::new(Pointer { targets: target.into_iter().collect(), ..(**pointer).clone() });
                let one = if target == Some(Target::String) { case.open_string(&self.world, &one) } else { one };
                // A pointer that has been moved is not null even if it came from null.
                if !nonnull && pointer.displaced && !state.facts.proves(&(&pointer.present - 1)) {
                    return self.for_each_target(state, pointer, true, check);
                }
                check(self, &mut case, &one);
            }
        }
    }

    pub(super) fn check_room(&mut self, state: &State, pointer: &Rc<Pointer>, bytes: &Linear, nonnull: bool) {
        self.for_each_target(state, pointer, nonnull, |engine, case, one| {
            _ = engine.check(case, one, bytes, Usage::Pass)
        });
    }

    fn input_value(&mut self, state: &mut State, binding: &mut Binding, id: InputId) -> Value {
        if let Some(known) = &binding.values[id as usize] {
            return known.clone();
        }
        let input = &binding.summary.inputs[id as usize];
        let value = match input.source {
            Source::Parameter(index) => Some(binding.arguments[index].clone()),
            Source::Load { from, offset, .. } => {
                let holder = self.pointer_to(state, binding, from);
                if let BlockId::Input(parent) = from {
                    let parent = &binding.summary.inputs[parent as usize];
                    self.retype(&holder, parent.module, parent.pointee);
                }
                let holder = holder.plus(&offset.into());
                match holder.block().filter(|&block| !state.block(&self.world, block).count.is_folded()) {
                    // What lies behind a null pointer is never reached.
                    _ if state.facts.constant(&holder.present) == Some(0) => Some(Value::zero(&input.kind)),
                    Some(block) => {
                        let place = self.place(state, block, &holder, input.kind.size(), input.tag);
                        let value = state.load(&self.world, block, &place, &input.kind, input.sign);
                        let value = self.conform(state, value, &input.kind, input.sign);
                        Some(self.declare(value, block, &holder.offset))
                    }
                    None => None,
                }
            }
            Source::Product(a, b) => {
                let factor = |index: usize| {
                    let input = binding.summary.inputs.iter().find(|input| input.source == Source::Parameter(index))?;
                    Some(Linear::from(input.symbol))
                };
                let factors =
                    factor(a).zip(factor(b)).map(|(a, b)| [a, b].map(|factor| self.translate(state, binding, &factor)));
                let product = factors.and_then(|[a, b]| state.facts.multiply(&a, &b));
                product
                    .filter(|product| state.facts.range(product).within(Interval::of_type(64, Sign::Unsigned)))
                    .map(|product| Value::integer(product, 64))
            }
            Source::Distance { start, end, size } => {
                elements_between(state, binding.arguments, [start, end], size).map(|count| Value::integer(count, 64))
            }
            Source::Length(string) => {
                let pointer = self.input_value(state, binding, string).as_pointer(&state.facts);
                self.quiet_length(state, &pointer).map(|length| Value::integer(length, 64))
            }
        };
        let value = value.unwrap_or_else(|| Value::any(&input.kind, input.sign, &state.facts));
        let value = self.conform(state, value, &input.kind, input.sign);
        binding.values[id as usize] = Some(value.clone());
        value
    }

    /// The caller's pointer to one of the callee's blocks.
    fn pointer_to(&mut self, state: &mut State, binding: &mut Binding, block: BlockId) -> Rc<Pointer> {
        match block {
            BlockId::Input(input) => self.input_value(state, binding, input).as_pointer(&state.facts),
            other => Pointer::to_block(other).into(),
        }
    }

    /// An expression over the callee's inputs, in the caller's terms.
    fn translate(&mut self, state: &mut State, binding: &mut Binding, value: &Linear) -> Linear {
        let inputs = &binding.summary.inputs;
        value.substitute(|symbol| {
            let Ok(id) = inputs.binary_search_by_key(&symbol, |input| input.symbol) else {
                return Some(state.facts.symbol(64, Sign::Signed, Origin::Derived).into());
            };
            let (bits, sign) = (if let Kind::Integer(bits) = inputs[id].kind { bits } else { 64 }, inputs[id].sign);
            let value = self.input_value(state, binding, id as InputId);
            let integer = self.integer(state, &value, bits, sign);
            Some(Machine { facts: &mut state.facts, bits, may_split: false }.read_roughly(&integer, sign))
        })
    }

    fn check_need(&mut self, state: &mut State, binding: &mut Binding, need: &Need) {
        match need {
            Need::Room { input, bytes, nonnull } => {
                let (pointer, bytes) =
                    (self.pointer_to(state, binding, BlockId::Input(*input)), self.translate(state, binding, bytes));
                let (id, declared) = (BlockId::Input(*input), &binding.summary.inputs[*input as usize]);
                self.retype(&pointer, declared.module, declared.pointee);
                if binding.summary.touches.iter().any(|touch| touch.block == id && touch.writes)
                    && let Some(constant) = pointer.blocks().find(|&block| state.block(&self.world, block).read_only)
                {
                    let subject = self.subject(state, constant, &state.block(&self.world, constant));
                    self.alarm(state, Problem::ReadOnly(subject), false);
                }
                match pointer.targets[..] {
                    // Whether it is a function is the business of another need.
                    [Target::Function(_)] if binding.summary.is_callback(*input) => {
                        _ = self.check_present(&mut state.clone(), &pointer, Usage::Call)
                    }
                    _ => self.check_room(state, &pointer, &bytes, *nonnull),
                }
            }
            Need::Text(input) => {
                let pointer = self.pointer_to(state, binding, BlockId::Input(*input));
                self.for_each_target(state, &pointer, false, |engine, case, one| _ = engine.check_string(case, one));
            }
            Need::Owned(input, family) => {
                let pointer = self.pointer_to(state, binding, BlockId::Input(*input));
                self.for_each_target(state, &pointer, false, |engine, case, one| {
                    _ = engine.check_release(case, one, *family)
                });
            }
            Need::Written { block, start, end } => {
                let (pointer, length) =
                    (self.pointer_to(state, binding, *block), self.translate(state, binding, end) - *start);
                self.for_each_target(state, &pointer, false, |engine, case, one| {
                    if let Some(id) = one.block().filter(|_| case.facts.assume(&(&length - 1))) {
                        let first = one.plus(&(*start).into());
                        engine.without_witness(|engine| _ = engine.check_written(case, id, &first, &length));
                        engine.need_written(case, id, &first.offset, &(&first.offset + &length));
                    }
                });
            }
            Need::Holds(condition) => {
                let margin = self.translate(state, binding, condition);
                if !state.facts.proves(&margin) && !self.infer_holds(state, &margin) {
                    let text = crate::report::describe_condition(condition, &binding.summary.inputs);
                    self.alarm(state, Problem::Breach(format!("that {text}")), false);
                }
            }
            Need::Range { start, end, size } => {
                if elements_between(state, binding.arguments, [*start, *end], *size).is_none() {
                    self.alarm(state, Problem::Breach("that it is given the two ends of an array".into()), false);
                }
            }
            Need::Shape(input) => {
                if !self.input_value(state, binding, *input).is_zero(&state.facts) {
                    let name = &binding.summary.inputs[*input as usize].name;
                    self.alarm(state, Problem::Breach(format!("that `{name}` leads to a list or a tree")), false);
                }
            }
            Need::Callback { input, role } => {
                let pointer = self.pointer_to(state, binding, BlockId::Input(*input));
                self.for_each_target(state, &pointer, false, |engine, case, one| {
                    engine.check_callback(case, one, *role)
                });
            }
            Need::Apart { structs } => self.check_apart(state, binding, *structs),
            // Each block that is passed has been checked for being shared.
            Need::Alone => self.need(Need::Alone),
            // The contract itself has been checked.
            Need::Stated => {}
        }
    }

    /// The bytes of the caller's block that a touch comes to.
    fn extent(&self, state: &State, pointer: &Pointer, touch: &Touch) -> Interval {
        let offsets = state.facts.range(&pointer.offset);
        let bytes =
            Interval::new(offsets.low + touch.first, offsets.high + touch.last).meet(Interval::new(0, LARGEST_BLOCK));
        let Some((start, size)) = &pointer.member else { return bytes };
        let starts = state.facts.range(start);
        bytes.meet(Interval::new(starts.low, starts.high + i128::from(*size) - 1))
    }

    fn check_apart(&mut self, state: &mut State, binding: &mut Binding, structs: bool) {
        let Summary { touches, inputs, .. } = binding.summary;
        let groups: Vec<_> = touches
            .chunk_by(|a, b| a.block == b.block)
            .map(|group| (group, self.pointer_to(state, binding, group[0].block)))
            .collect();
        let key = |block| if let BlockId::Input(input) = block { inputs[input as usize].type_key } else { None };
        for (index, (own, a)) in groups.iter().enumerate() {
            for (other, b) in &groups[..index] {
                let keys = [key(own[0].block), key(other[0].block)];
                let is_same_struct =
                    keys[0].is_some() && keys[0] == keys[1] && (&a.offset - &b.offset).as_constant() == Some(0);
                // Two of the caller's own inputs of one type may be one struct.
                let coincide = |x: BlockId, y: BlockId| {
                    x == y || self.world.type_key(x).is_some_and(|key| self.world.type_key(y) == Some(key))
                };
                let conflicts = |x: &Touch, y: &Touch| {
                    (x.writes || y.writes) && self.extent(state, a, x).overlaps(self.extent(state, b, y))
                };
                if !is_same_struct
                    && keys.iter().any(Option::is_some) == structs
                    && a.blocks().any(|x| b.blocks().any(|y| coincide(x, y)))
                    && own.iter().any(|x| other.iter().any(|y| conflicts(x, y)))
                {
                    return self.alarm(
                        state,
                        Problem::Breach("that the blocks that it is given do not overlap".into()),
                        false,
                    );
                }
            }
        }
    }

    /// The caller's pointer to a block that the callee may free.
    fn released(&mut self, state: &mut State, binding: &mut Binding, id: InputId) -> Pointer {
        let (mut pointer, Summary { inputs, needs, .. }) =
            ((*self.pointer_to(state, binding, BlockId::Input(id))).clone(), binding.summary);
        let input = &inputs[id as usize];
        pointer.declared = pointer.declared.or(declared_key(self.world.types(input.module), input.pointee));
        let holder =
            |id: InputId| if let Source::Load { from, .. } = inputs[id as usize].source { Some(from) } else { None };
        let is_context = needs.iter().any(|need| matches!(*need, Need::Callback { input: callback, .. } if holder(callback).is_some() && holder(callback) == holder(id)));
        // What is kept beside a callback is that callback's own, and hardly one of the structs in use here.
        if is_context && pointer.targets.contains(&Target::Unknown) && pointer.declared.is_none() {
            self.alarm(state, Problem::Untracked(Usage::Pass), false);
            pointer.declared = Some(BUFFER);
        }
        pointer
    }

    fn apply_effects(&mut self, state: &mut State, callee: FunctionId, binding: &mut Binding) {
        let summary = binding.summary;

        // Every pointer is found before anything changes.
        let touches: Vec<_> =
            summary.touches.iter().map(|touch| (touch, self.pointer_to(state, binding, touch.block))).collect();
        let parameters = &self.context.program.function(callee).parameters;
        let is_copy = |block| matches!(block, BlockId::Input(input) if matches!(summary.inputs[input as usize].source, Source::Parameter(index) if parameters[index].copied.is_some()));
        let fills: Vec<_> = summary
            .fills
            .iter()
            .filter(|fill| !is_copy(fill.0))
            .map(|fill| (fill, self.pointer_to(state, binding, fill.0)))
            .collect();
        let freed: Vec<_> = summary.releases.iter().map(|&input| self.released(state, binding, input)).collect();
        if summary.clobbers != Clobbers::default()
            || touches.iter().any(|touch| touch.0.writes)
            || summary.result.is_none()
        {
            state.escape_values(binding.arguments);
        }
        for (touch, pointer) in
            touches.iter().filter(|touch| state.facts.constant(&touch.1.present) != Some(0)).collect::<Vec<_>>()
        {
            let bytes = self.extent(state, pointer, touch);
            if touch.writes && pointer.targets.contains(&Target::Unknown) {
                let tags = summary.written_tags.iter().copied().chain([Tag::Plain(1)]).collect();
                state.clobber(&self.world, &Clobbers { tags, ..Clobbers::default() });
            }
            for id in pointer.blocks().filter(|_| bytes.low <= bytes.high) {
                if matches!(id, BlockId::Input(_) | BlockId::Global(_)) && !state.block(&self.world, id).read_only {
                    self.log.push(Event::Touched(id, bytes, touch.writes));
                }
                if touch.writes && !state.block(&self.world, id).read_only {
                    state.overwrite(&self.world, id, bytes);
                }
            }
        }
        state.clobber(&self.world, &summary.clobbers);
        self.written_tags.extend(&summary.written_tags);
        for (&(_, offset, width), pointer) in fills {
            if let Some(id @ BlockId::Local(_)) =
                pointer.block().filter(|_| state.facts.proves(&(&pointer.present - 1)))
            {
                let place = Place::at(&pointer.offset + offset);
                state.fill(&self.world, id, &place, &i128::from(width).into(), Element::anything(), true);
            }
        }
        for pointer in freed {
            self.release(state, &pointer, false);
        }
    }
}
