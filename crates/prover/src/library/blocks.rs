//! What libraries do with blocks: read strings and ranges, fill, allocate and release.

use crate::engine::{Engine, Located};
use crate::event::{Need, Problem, Usage};
use memtether_prover_domains::{Linear, Origin, Sign};
use memtether_prover_ir::Tag;
use memtether_prover_memory::{
    ALLOCATOR, BUFFER, Background, Block, BlockId, Clobbers, Count, Element, LARGEST_BLOCK, Life, Place, Pointer,
    Segment, State, Target,
};
use std::hash::BuildHasher;

/// A number for an allocator or a kind of handle, or nothing for `malloc`.
pub(super) fn family(name: &str) -> Option<u64> {
    (name != "malloc").then(|| rustc_hash::FxBuildHasher.hash_one(name))
}

pub(super) fn place_of(pointer: &Pointer) -> Place {
    Place { member: pointer.member.clone(), ..Place::at(pointer.offset.clone()) }
}

impl Engine<'_> {
    /// The length of the string at a pointer, if it is known or can be asked to have a terminator.
    pub fn quiet_length(&mut self, state: &mut State, pointer: &Pointer) -> Option<Linear> {
        let id = pointer.block()?;
        state.string_length(&self.world, id, pointer).or_else(|| {
            let BlockId::Input(input) = id else { return None };
            (pointer.offset == 0.into() && self.infer_text(state, input))
                .then(|| state.string_length(&self.world, id, pointer))?
        })
    }

    /// Checks that a whole string can be read, and gives its length. Gives nothing if that always fails.
    pub fn check_string(&mut self, state: &mut State, pointer: &Pointer) -> Option<Linear> {
        if let Some(length) = self.quiet_length(state, pointer) {
            return self.check_read(state, pointer, &(&length + 1)).then_some(length);
        }
        let located = self.check(state, pointer, &1.into(), Usage::Read);
        if let Located::In(id) = located {
            let subject = self.subject(state, id, &state.block(&self.world, id));
            self.alarm(state, Problem::Unterminated(subject), false);
        }
        (!matches!(located, Located::Nowhere)).then(|| state.facts.symbol(47, Sign::Unsigned, Origin::Derived).into())
    }

    /// Checks that a string can be read as far as its terminator or `limit`. Gives its length, or else `limit`.
    pub(super) fn check_bounded_string(
        &mut self,
        state: &mut State,
        pointer: &Pointer,
        limit: &Linear,
    ) -> Option<Linear> {
        let is_given = matches!(pointer.block(), Some(BlockId::Input(_)));
        if let Some(length) = self.quiet_length(state, pointer) {
            // Bytes beyond the limit need not have been written.
            let is_longer = !is_given && state.facts.proves_le(limit, &length);
            return self
                .check_read(state, pointer, &if is_longer { limit.clone() } else { &length + 1 })
                .then_some(length);
        }
        // It may stop early, so running off the block is never certain.
        let length = self.up_to(state, limit);
        let read = self.up_to(state, limit);
        self.check_read(state, pointer, &read).then_some(length)
    }

    /// Checks that some bytes can be read and have been written. Returns whether any run gets past that.
    pub(super) fn check_read(&mut self, state: &mut State, pointer: &Pointer, length: &Linear) -> bool {
        match self.check(state, pointer, length, Usage::Read) {
            Located::In(id) if !state.facts.proves(&-length) => self.check_written(state, id, pointer, length),
            located => !matches!(located, Located::Nowhere),
        }
    }

    /// Reports bytes that may be unwritten. Returns whether they may be written.
    pub fn check_written(&mut self, state: &mut State, id: BlockId, pointer: &Pointer, length: &Linear) -> bool {
        let bytes = state.bytes(&self.world, id, &place_of(pointer), length);
        let definite = bytes == Element::never_written() && state.facts.proves(&(length - 1));
        if bytes.unwritten {
            self.alarm(state, Problem::Unwritten("is read by the call"), definite);
        }
        !definite
    }

    /// Sets a range that has been checked, surely or perhaps.
    pub(super) fn fill(&mut self, state: &mut State, pointer: &Pointer, length: &Linear, byte: Element, certain: bool) {
        match pointer.block().filter(|&id| !state.block(&self.world, id).read_only) {
            Some(id) => state.fill(&self.world, id, &place_of(pointer), length, byte, certain),
            None if pointer.targets.is_empty() => {}
            None => self.write_untracked(state, pointer, None, Tag::Plain(1)),
        }
    }

    /// Copies a range that has been checked.
    pub(super) fn copy(&mut self, state: &mut State, to: &Pointer, from: &Pointer, length: &Linear) {
        match to.block().filter(|&id| !state.block(&self.world, id).read_only).zip(from.block()) {
            _ if state.facts.proves(&-length) => {}
            Some((target, source)) => {
                let unwritten = state.copy(&self.world, (target, &place_of(to)), (source, &place_of(from)), length);
                self.note_stored(state, target, unwritten);
            }
            None => {
                state.escape(from.blocks().collect());
                self.fill(state, to, length, Element::anything(), true);
            }
        }
    }

    pub(super) fn add_text(&mut self, state: &mut State, pointer: &Pointer, length: &Linear, exact: bool) {
        if let Some(id) = pointer.block().filter(|&id| state.block(&self.world, id).count == Count::One) {
            let end = &pointer.offset + length;
            state
                .block_mut(&self.world, id)
                .contents
                .add_text(if exact { pointer.offset.clone() } else { end.clone() }, end);
        }
    }

    /// A new block, or null.
    pub(super) fn allocate_block(
        &mut self,
        state: &mut State,
        size: Linear,
        background: Background,
        family: Option<u64>,
    ) -> Pointer {
        let segment = family.map_or(Segment::Heap(self.site), |family| Segment::Handle(self.site, family));
        // A request for more than there is always fails, so its success would be a guess.
        let origin = if state.facts.proves(&(-&size + (1 << 30))) { Origin::Free } else { Origin::Derived };
        let id = state.allocate(&self.world, Block::new(segment, size, background));
        Pointer::to_block(id).or_null(&state.facts, origin)
    }

    /// Checks a pointer that is not null for release. Returns whether any run gets past that.
    pub fn check_release(&mut self, state: &mut State, pointer: &Pointer, family: Option<u64>) -> bool {
        self.pass();
        let Some(id) = pointer.block() else {
            self.alarm(state, Problem::Untracked(Usage::Release), false);
            return true;
        };
        let block = state.block(&self.world, id);
        let (offsets, subject) = (state.facts.range(&pointer.offset), self.subject(state, id, &block));
        let is_owned = match (id, block.segment) {
            (BlockId::Input(input), _) if offsets.contains(0) => {
                self.need(Need::Owned(input, family));
                true
            }
            (_, Segment::Heap(_) | Segment::Node(_)) => family.is_none(),
            (_, Segment::Handle(_, own)) => family == Some(own),
            _ => false,
        };
        if !is_owned || offsets.as_point() != Some(0) {
            // The caller's pointer may be into the middle of its block, and the library's blocks have their own rules.
            let is_foreign = matches!(block.segment, Segment::Input | Segment::Library | Segment::Handle(_, ALLOCATOR));
            let definite = !is_foreign && (!is_owned || !offsets.contains(0));
            self.alarm(state, Problem::BadRelease(subject, offsets), definite);
            return !definite;
        }
        self.check_live(state, id, &block, Usage::Release)
    }

    /// Ends the life of what a pointer points to, surely or perhaps.
    pub fn release(&mut self, state: &mut State, pointer: &Pointer, certain: bool) {
        if state.facts.constant(&pointer.present) == Some(0) {
            return;
        }
        let certain = certain && pointer.targets.len() == 1 && state.facts.proves(&(&pointer.present - 1));
        let is_untracked = pointer.targets.contains(&Target::Unknown);
        let declared = pointer.declared.filter(|_| is_untracked).into_iter().flat_map(|key| [key, BUFFER]);
        let freed_types = pointer.blocks().filter_map(|id| self.world.type_key(id)).chain(declared).collect();
        state.clobber(
            &self.world,
            &Clobbers { freed: is_untracked && pointer.declared.is_none(), freed_types, ..Clobbers::default() },
        );
        for id in pointer.blocks() {
            if let BlockId::Input(input) = id {
                self.world.note_used(input);
                self.log.push(crate::event::Event::Released(input));
                self.log.push(crate::event::Event::Touched(
                    id,
                    memtether_prover_domains::Interval::new(0, LARGEST_BLOCK),
                    true,
                ));
            }
            let block = state.block_mut(&self.world, id);
            if matches!(block.segment, Segment::Heap(_) | Segment::Handle(..) | Segment::Input | Segment::Node(_))
                && block.life != Life::Ended
            {
                block.end_life(certain);
            }
        }
    }
}
