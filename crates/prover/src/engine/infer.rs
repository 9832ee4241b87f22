//! Turns what cannot be shown into a precondition, where the caller could see to it.

use super::Engine;
use crate::event::Need;
use memtether_prover_domains::{Linear, Origin, Symbol};
use memtether_prover_ir::TypeId;
use memtether_prover_memory::{Block, BlockId, InputId, LARGEST_BLOCK, Pointer, Source, State};

/// A larger constant than this is the range of a type, and not the size of anyone's array.
const LARGEST_TABLE: i128 = 1 << 20;

fn is_input(symbol: Symbol) -> bool {
    symbol.origin() == Origin::Input
}

impl Engine<'_> {
    /// Notes what a pointer is used as, which may say more of an input than its declaration does.
    pub(super) fn retype(&self, pointer: &Pointer, module: u32, pointee: Option<TypeId>) {
        if let Some(BlockId::Input(input)) = pointer.block().filter(|_| pointer.offset == 0.into()) {
            self.world.retype(input, module, pointee);
        }
    }

    /// Asks for enough room at an input for an access that ends at `end`. Gives how much that is.
    pub(super) fn infer_room(
        &mut self,
        state: &mut State,
        input: InputId,
        block: &Block,
        end: &Linear,
        nonnull: bool,
    ) -> Option<Linear> {
        if self.sized.contains(&BlockId::Input(input)) {
            self.need(Need::Stated);
            return state.facts.proves_le(end, &block.size).then(|| block.size.clone());
        }
        if let Some(whole) = self.world.known_length_of(input).map(|length| length + 1)
            && end.as_constant() != Some(1)
            && state.facts.proves_le(end, &whole)
            && block.contents.has_text_ending(&(&whole - 1))
        {
            self.need(Need::Text(input));
            self.need(Need::Room { input, bytes: 1.into(), nonnull });
            return Some(whole);
        }
        let (declared, depth) = {
            let input = self.world.input(input);
            (self.world.types(input.module).size(input.pointee).map_or(0, i128::from), input.depth)
        };
        let most = state.facts.maximum(end);
        let counted = self.world.counted_size(input, &state.facts).filter(|_| most > declared || depth > 0);
        let bytes = if let Some(counted) = counted.filter(|counted| most > declared || counted.constant() == 0) {
            state.facts.proves_le(end, &counted).then_some(counted)?
        } else if most <= declared || state.facts.constant(end).is_some() {
            most.into()
        } else {
            let is_natural = |bound: &Linear| {
                bound.constant().abs() < LARGEST_TABLE
                    && bound.terms().iter().any(|term| term.1 > 0)
                    && !self.mentions_pointer(bound)
            };
            let bounds = state.facts.upper_bounds(end, is_input).into_iter().filter(is_natural);
            let simplest = bounds.min_by_key(|bound| (bound.terms().len(), bound.stride(), bound.constant()));
            simplest.or((most <= LARGEST_TABLE && depth == 0).then(|| most.into()))?
        };
        if bytes.constant() > LARGEST_BLOCK || !state.facts.clone().assume(&(-&bytes + LARGEST_BLOCK)) {
            return None;
        }
        state.facts.assume(&(-&bytes + LARGEST_BLOCK));
        self.need(Need::Room { input, bytes: bytes.clone(), nonnull });
        // What is known of a string's bytes is known only if it is one.
        if self.world.known_length_of(input).is_some_and(|length| block.contents.has_text_ending(&length)) {
            self.need(Need::Text(input));
        }
        Some(bytes)
    }

    fn mentions_pointer(&self, value: &Linear) -> bool {
        value.symbols().any(|symbol| symbol.type_range().high == 1)
    }

    /// Asks that `margin` be at least zero, if the inputs decide that and the code has not tried to see to it.
    pub fn infer_holds(&mut self, state: &mut State, margin: &Linear) -> bool {
        let facts = &state.facts;
        let is_unguarded = |bound: &Linear| {
            bound.terms().iter().all(|&(symbol, factor)| {
                let (own, full) = (facts.bounds_of(symbol), symbol.type_range());
                let is_direct = self.world.input_of_symbol(symbol).is_some_and(|input| {
                    let input = self.world.input(input);
                    input.depth == 0 || !matches!(input.source, Source::Length(_)) && input.depth == 1
                });
                let (reach, limit) = if factor > 0 { (own.high, full.high) } else { (-own.low, -full.low) };
                is_direct && (reach > LARGEST_TABLE || reach == limit)
            })
        };
        if self.sized_by_user()
            || !margin.symbols().any(is_input) && self.world.inputs().is_empty()
            || margin.terms().is_empty()
        {
            return false;
        }
        let mut bounds = facts.upper_bounds(&-margin, is_input);
        bounds.retain(|bound| {
            !bound.overflowed() && !bound.terms().is_empty() && !self.mentions_pointer(bound) && is_unguarded(bound)
        });
        let Some(condition) = bounds
            .into_iter()
            .min_by_key(|bound| (bound.terms().len(), bound.constant()))
            .map(|bound| (-bound).tightened())
        else {
            return false;
        };
        // It must be possible here, and together with all that has been asked for before.
        let (mut here, mut all) = (facts.clone(), self.origin.clone());
        if !here.assume(&condition)
            || !self.conditions.iter().chain([&condition]).all(|one| all.assume(one))
            || !here.proves(margin)
        {
            return false;
        }
        // Only what this access needs is assumed, so that a later one that needs more is seen to rest on it too.
        state.facts.assume(margin);
        if !self.conditions.contains(&condition) {
            self.conditions.push(condition.clone());
        }
        self.need(Need::Holds(condition));
        true
    }

    /// Whether the user has said all that the function may ask of its numbers.
    fn sized_by_user(&self) -> bool {
        !self.context.contracts.stated(&self.context.program.function(self.root).name).is_empty()
    }

    /// Takes an input to be a string, if nothing has been written to it. Returns whether it can.
    pub fn infer_text(&mut self, state: &mut State, input: InputId) -> bool {
        let (id, block) = (BlockId::Input(input), state.block(&self.world, BlockId::Input(input)));
        if !block.contents.is_pristine()
            || state.clobbers.everything
            || !state.clobbers.tags.is_empty()
            || self.sized.contains(&id)
        {
            return false;
        }
        let length = self.world.length_of(input, &state.facts);
        state.block_mut(&self.world, id).contents.add_text(0.into(), length);
        self.need(Need::Text(input));
        true
    }
}
