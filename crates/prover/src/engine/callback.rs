//! Calls to a function that the caller has chosen, such as an allocator.

use super::Engine;
use crate::event::{Event, Need, Problem, Role, Usage};
use memtether_prover_domains::{Interval, Linear, Machine, Origin, Sign};
use memtether_prover_ir::{Definition, Kind, Tag, Type};
use memtether_prover_memory::{
    ALLOCATOR, Background, Block, BlockId, Data, LARGEST_BLOCK, Pointer, RELEASER, Segment, Source, State, Target,
    Value, function_key,
};

impl Engine<'_> {
    /// What to ask of a callback. Nothing, if that would be too much: a function that takes a struct is likely to
    /// follow the pointers in it.
    fn role_of(&self, callee: &Pointer, arguments: &[Value], result: &Kind) -> Option<Role> {
        let integers = arguments.iter().filter(|argument| matches!(argument.data, Data::Integer(..))).count();
        let named = |key| match key? {
            ALLOCATOR if *result == Kind::Pointer && matches!(integers, 1 | 2) => Some(Role::Allocates),
            RELEASER => Some(Role::Releases),
            _ => None,
        };
        let Some(id @ BlockId::Input(input)) = callee.block() else { return named(callee.declared) };
        let (types, ty) = self.world.type_of(id)?;
        let (_, Type::Function(parameters)) = types.resolve(ty)? else { return None };
        let is_struct = |ty| matches!(types.resolve(ty), Some((_, Type::Record { .. })));
        // One that gives a number reads, writes or compares. A destructor does not.
        let usual = if matches!(result, Kind::Integer(_)) { Role::Plain } else { Role::Destroys };
        let is_simple = !parameters.iter().any(|&ty| is_struct(ty) || is_struct(types.pointee(ty)));
        is_simple.then(|| named(function_key(&self.world.input(input).name)).unwrap_or(usual))
    }

    /// Asks that a callback keep to a role, and does what that allows. Gives nothing if no role fits.
    pub(super) fn call_back(
        &mut self,
        state: &mut State,
        callee: &Pointer,
        arguments: &[Value],
        result: &Kind,
    ) -> Option<Value> {
        let role = self.role_of(callee, arguments, result)?;
        self.check_callback(state, callee, role);
        self.pass();
        self.log.push(Event::LostControl);
        self.note_guess(state);
        state.escape_values(arguments);
        let pointers: Vec<_> = arguments
            .iter()
            .filter_map(|argument| if let Data::Pointer(pointer) = &argument.data { Some(pointer) } else { None })
            .collect();
        let whole = Interval::new(0, LARGEST_BLOCK);
        for (index, pointer) in pointers.iter().enumerate() {
            let frees = role == Role::Destroys || role == Role::Releases && index + 1 == pointers.len();
            if pointer.targets.contains(&Target::Unknown) {
                self.write_untracked(state, pointer, None, Tag::Plain(1));
            }
            for id in pointer.blocks() {
                let block = state.block(&self.world, id);
                if !block.read_only {
                    self.log.extend((!matches!(id, BlockId::Local(_))).then_some(Event::Touched(id, whole, true)));
                    state.overwrite(&self.world, id, whole);
                }
                if frees && !matches!(block.segment, Segment::Stack { .. } | Segment::Global) {
                    self.release(
                        state,
                        &Pointer { targets: [Target::Block(id)].into(), ..(***pointer).clone() },
                        false,
                    );
                }
            }
            if frees && pointer.targets.contains(&Target::Unknown) {
                self.release(state, pointer, false);
            }
        }
        Some(match role {
            Role::Allocates => self.allocate_for(state, arguments).into(),
            _ => Value::any(result, Sign::Signed, &state.facts),
        })
    }

    /// The result of an allocator. It may be larger than was asked for, and filled, so no error in it is certain.
    fn allocate_for(&mut self, state: &mut State, arguments: &[Value]) -> Pointer {
        let size = arguments.iter().try_fold(Linear::from(1), |product, argument| {
            let Data::Integer(count, bits) = &argument.data else { return Some(product) };
            let mut machine = Machine { facts: &mut state.facts, bits: *bits, may_split: false };
            let count = machine.read_roughly(count, Sign::Unsigned);
            state.facts.multiply(&product, &count)
        });
        let block = Block::new(Segment::Handle(self.site, ALLOCATOR), size.unwrap_or_default(), Background::Anything);
        let id = state.allocate(&self.world, Block { open_ended: true, ..block });
        Pointer::to_block(id).or_null(&state.facts, Origin::Derived)
    }

    /// Checks that a pointer which is not null meets a callee's [`Need::Callback`].
    pub(super) fn check_callback(&mut self, state: &mut State, pointer: &Pointer, role: Role) {
        let id = match pointer.targets[..] {
            [Target::Block(BlockId::Input(input))] => return self.need(Need::Callback { input, role }),
            [Target::Function(Definition::Function(id))] if role != Role::Allocates => id,
            _ => return self.alarm(state, Problem::Untracked(Usage::Call), false),
        };
        let last = self.context.program.function(id).parameters.iter().rposition(|one| one.kind == Kind::Pointer);
        let is_ready = self.context.overview.outline(id).rank < self.context.overview.outline(self.root).rank;
        let analysis = is_ready.then(|| self.context.analysis(id)).filter(|analysis| {
            let is_argument =
                |block| matches!(block, BlockId::Input(input) if analysis.summary.inputs[input as usize].depth == 0);
            let is_confined = analysis.summary.touches.iter().all(|touch| !touch.writes || is_argument(touch.block));
            let may_free = |&input: &u32| match analysis.summary.inputs[input as usize].source {
                Source::Parameter(index) => role == Role::Destroys || role == Role::Releases && Some(index) == last,
                _ => false,
            };
            !analysis.abandoned
                && is_confined
                && analysis.summary.releases.iter().all(may_free)
                && analysis.summary.clobbers == Default::default()
        });
        match analysis {
            None => self.alarm(state, Problem::Breach("that its callback change only what it is given".into()), false),
            // What the callback will be given is not known here.
            Some(analysis) if !analysis.alarms.is_empty() || !analysis.summary.needs.is_empty() => {
                self.alarm(state, Problem::Untracked(Usage::Call), false)
            }
            Some(_) => {}
        }
    }
}
