//! Calls to a function that the caller has chosen, such as an allocator.

use super::Engine;
use crate::event::{Event, Need, Problem, Usage};
use memtether_prover_domains::Interval;
use memtether_prover_ir::{Definition, Kind, Tag, Type};
use memtether_prover_memory::{BlockId, Data, InputId, LARGEST_BLOCK, Pointer, Segment, State, Target, Value};

impl Engine<'_> {
    /// Asks that an input keep to what its arguments point to, and forgets that. Returns false if that is too much to
    /// ask: a function that takes a struct is likely to follow the pointers in it.
    pub(super) fn call_back(&mut self, state: &mut State, input: InputId, arguments: &[Value], result: &Kind) -> bool {
        let pointers: Vec<_> = arguments
            .iter()
            .filter_map(|argument| if let Data::Pointer(pointer) = &argument.data { Some(pointer) } else { None })
            .collect();
        let Some((types, ty)) = self.world.type_of(BlockId::Input(input)) else { return false };
        let Some((_, Type::Function(parameters))) = types.resolve(ty) else { return false };
        let is_struct = |ty| matches!(types.resolve(ty), Some((_, Type::Record { .. })));
        if parameters.iter().any(|&ty| is_struct(ty) || is_struct(types.pointee(ty))) {
            return false;
        }
        // One that gives a number reads, writes or compares. An allocator or a destructor does not.
        let frees = !matches!(result, Kind::Integer(_));
        self.need(Need::Callback { input, frees });
        self.pass();
        self.log.push(Event::LostControl);
        self.note_guess(state);
        state.escape_values(arguments);
        let whole = Interval::new(0, LARGEST_BLOCK);
        for pointer in pointers {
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
                    self.release(state, &Pointer { targets: [Target::Block(id)].into(), ..(**pointer).clone() }, false);
                }
            }
            if frees && pointer.targets.contains(&Target::Unknown) {
                self.release(state, pointer, false);
            }
        }
        true
    }

    /// Checks that a pointer which is not null meets a callee's [`Need::Callback`].
    pub(super) fn check_callback(&mut self, state: &mut State, pointer: &Pointer, frees: bool) {
        let id = match pointer.targets[..] {
            [Target::Block(BlockId::Input(input))] => return self.need(Need::Callback { input, frees }),
            [Target::Function(Definition::Function(id))] => id,
            _ => return self.alarm(state, Problem::Untracked(Usage::Call), false),
        };
        let is_ready = self.context.overview.outline(id).rank < self.context.overview.outline(self.root).rank;
        let analysis = is_ready.then(|| self.context.analysis(id)).filter(|analysis| {
            let is_argument =
                |block| matches!(block, BlockId::Input(input) if analysis.summary.inputs[input as usize].depth == 0);
            let is_confined = analysis.summary.touches.iter().all(|touch| !touch.writes || is_argument(touch.block));
            !analysis.abandoned
                && is_confined
                && (frees || analysis.summary.releases.is_empty())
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
