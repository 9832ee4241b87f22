//! The states in which the function being proved starts.

use super::Engine;
use crate::event::{Event, Need};
use memtether_prover_domains::{Interval, Linear, Origin, Sign};
use memtether_prover_ir::{Kind, Parameter, Tag};
use memtether_prover_memory::{
    Background, Block, BlockId, Count, Data, Element, Frame, InputId, LARGEST_BLOCK, Place, Pointer, Segment, Source,
    State, Target, Value,
};

use std::rc::Rc;

impl<'a> Engine<'a> {
    pub(super) fn run_root(&mut self) -> Vec<(State, Value)> {
        let function = self.context.program.function(self.root);
        let mut state = State { facts: self.origin.clone(), ..State::default() };
        let mut arguments = match self.context.is_main(self.root) {
            true => self.arguments_of_main(&mut state),
            false => function
                .parameters
                .iter()
                .enumerate()
                .map(|(index, one)| self.input_argument(&mut state, index, one))
                .collect(),
        };
        self.assume_shapes(&mut state, &mut arguments);
        self.assume_numbers(&mut state, &mut arguments);
        let stated = self.context.contracts.stated(&function.name);
        let mut states = Vec::new();
        if stated.is_empty() {
            states.push(state);
        } else {
            self.need(Need::Stated);
            stated
                .into_iter()
                .for_each(|(contract, _)| states.extend(self.assume_contract(state.clone(), contract, &arguments)));
        }
        for state in &mut states {
            let registers = function.parameters.iter().map(|parameter| parameter.register);
            state.frames.push(Rc::new(Frame(registers.zip(arguments.iter().cloned()).collect())));
        }
        if self.context.is_main(self.root) && self.context.overview.has_destructors {
            self.unmodelled(&mut State::default(), "the functions that run after `main`");
        }
        self.log.push(Event::Entered(self.root));
        self.run_function(self.root, states)
    }

    /// `argc` strings and a null pointer.
    fn arguments_of_main(&mut self, state: &mut State) -> Vec<Value> {
        let parameters = &self.context.program.function(self.root).parameters;
        let mut arguments: Vec<_> =
            parameters.iter().map(|one| Value::any(&one.kind, Sign::Signed, &state.facts)).collect();
        if let [Parameter { kind: Kind::Integer(32), .. }, Parameter { kind: Kind::Pointer, .. }, ..] = parameters[..]
            && self.context.program.function(self.root).name == "main"
        {
            let count = state.facts.any_in(Interval::new(1, i32::MAX.into()), self.chosen());
            let id = state.allocate(&self.world, Block::new(Segment::Library, (&count + 1) * 8, Background::Unwritten));
            let string = Element::of(&Pointer::to(Target::String).into(), &state.facts, &[]);
            state.fill_with(&self.world, id, &Place::at(0.into()), &(&count * 8), (8, string), true);
            state.store(&self.world, id, &Place::at(&count * 8), 8, &Pointer::null().into());
            arguments[..2].clone_from_slice(&[Value::integer(count, 32), Pointer::to_block(id).into()]);
        }
        arguments
    }

    fn input_argument(&mut self, state: &mut State, index: usize, parameter: &Parameter) -> Value {
        let is_struct = parameter.copied.is_some() || parameter.is_result;
        let name = match parameter.variable.name.as_str() {
            "" => format!("argument {}", index + 1),
            name if is_struct => format!("(&{name})"),
            name => name.into(),
        };
        let sign = self.context.program.function(self.root).likely_signs[parameter.register as usize];
        let (describe, tag) = (|| (name, self.root.module, parameter.variable.ty), Tag::Plain(0));
        let Some(input) =
            self.world.intern(Source::Parameter(index), (&parameter.kind, tag, sign), &state.facts, describe)
        else {
            return Value::UNKNOWN;
        };
        let value = self.world.value_of(input);
        if let Some(bytes) = parameter.promised.or(parameter.copied) {
            state.facts.assume(&(&value.as_pointer(&state.facts).present - 1));
            self.need(Need::Room { input, bytes: i128::from(bytes.max(1)).into(), nonnull: true });
            if bytes > 0 {
                self.state_size(state, input, i128::from(bytes).into());
            }
        }
        if parameter.is_result {
            // The caller copies the struct on, and whether each member was written is not summarised.
            state.block_mut(&self.world, BlockId::Input(input)).contents.background = Background::Anything;
        }
        value
    }

    /// Takes an input to point to this many bytes at least, and lets no more be inferred.
    pub fn state_size(&mut self, state: &mut State, input: InputId, size: Linear) {
        let id = BlockId::Input(input);
        if !state.facts.proves_le(&size, &state.block(&self.world, id).size) {
            state.block_mut(&self.world, id).size = size;
        }
        self.sized.push(id);
    }

    /// Makes what has been guessed of the arguments' numbers true.
    fn assume_numbers(&mut self, state: &mut State, arguments: &mut [Value]) {
        let (assumptions, module) = (self.assumptions, self.root.module);
        let number =
            |value: &Value| if let Data::Integer(number, _) = &value.data { number.symbols().next() } else { None };
        let mut conditions: Vec<Linear> =
            assumptions.naturals.iter().filter_map(|&index| number(&arguments[index])).map(Linear::from).collect();
        let derive = |source, name: String, facts: &_| {
            let id = self
                .world
                .intern(source, (&Kind::Integer(64), Tag::Plain(0), Sign::Unsigned), facts, || (name, module, None))?;
            Some(self.world.input(id).symbol)
        };
        let name = |index: usize| &self.context.program.function(self.root).parameters[index].variable.name;
        if let Some([a, b]) = assumptions.product
            && let (Some(x), Some(y)) = (number(&arguments[a]), number(&arguments[b]))
            && let Some(product) = derive(Source::Product(a, b), format!("{} * {}", name(a), name(b)), &state.facts)
        {
            let most = x.type_range().high.min(y.type_range().high).min(LARGEST_BLOCK);
            conditions.extend(
                [x, y, product]
                    .map(|symbol| -Linear::from(symbol) + most)
                    .into_iter()
                    .filter(|limit| !state.facts.proves(limit)),
            );
            conditions.iter().for_each(|condition| _ = state.facts.assume(condition));
            state.facts.name_product(x, y, product);
        }
        if let Some((start, end, size)) = assumptions.range
            && let Some(count) =
                derive(Source::Distance { start, end, size }, format!("{} - {}", name(end), name(start)), &state.facts)
        {
            let first = arguments[start].as_pointer(&state.facts);
            let bytes = Linear::from(count) * i128::from(size);
            state.facts.assume(&(&first.present - 1));
            state.facts.assume(&(-&bytes + LARGEST_BLOCK));
            arguments[end] = first.plus(&bytes).into();
            self.log.push(Event::Assumes(Need::Range { start, end, size }));
        }
        for condition in conditions {
            state.facts.assume(&condition);
            self.conditions.push(condition.clone());
            self.log.push(Event::Assumes(Need::Holds(condition)));
        }
    }

    /// Makes the inputs that are taken to be lists or trees point to such, whether they are arguments or in one.
    fn assume_shapes(&mut self, state: &mut State, arguments: &mut [Value]) {
        if self.assumptions.shapes.is_empty() {
            return;
        }
        for argument in arguments {
            let Some(BlockId::Input(input)) = argument.as_pointer(&state.facts).block() else { continue };
            if let Some(structure) = self.structure(state, input) {
                *argument = structure;
                continue;
            }
            let Some((types, ty)) = self.world.type_of(BlockId::Input(input)) else { continue };
            for offset in types.members(ty).iter().map(|member| member.offset).chain(types.pointee(ty).map(|_| 0)) {
                let place = Place { stride: 0, ..Place::at(i128::from(offset).into()) };
                let value = state.clone().load(
                    &self.world,
                    BlockId::Input(input),
                    &place,
                    &self.world.kind_at(BlockId::Input(input), &place.offset, 8),
                    Sign::Unsigned,
                );
                if let Some(BlockId::Input(inner)) = value.as_pointer(&state.facts).block()
                    && let Some(structure) = self.structure(state, inner)
                {
                    state.store(&self.world, BlockId::Input(input), &place, 8, &structure);
                }
            }
        }
    }

    fn structure(&mut self, state: &mut State, input: InputId) -> Option<Value> {
        let (types, ty) = self
            .world
            .type_of(BlockId::Input(input))
            .filter(|_| self.assumptions.shapes.contains(&self.world.input(input).name))?;
        let block = Block::new(Segment::Node(input), i128::from(types.size(ty)?).into(), Background::Written);
        let id = state.allocate(
            &self.world,
            Block { count: Count::Linked { links: types.links(ty).into(), hole: None }, open_ended: true, ..block },
        );
        self.log.push(Event::Assumes(Need::Shape(input)));
        Some(Pointer::to_block(id).or_null(&state.facts, Origin::Derived).into())
    }
}
