//! Checks accesses to memory, and makes them.

use super::step::Next;
use super::{Engine, Fork};
use crate::event::{Event, Need, Problem, Subject, Usage};
use memtether_prover_domains::{Interval, Linear, Origin, Sign};
use memtether_prover_ir::{Access, Kind, Operand, Tag};
use memtether_prover_memory::{
    Background, Block, BlockId, Clobbers, Count, Data, LARGEST_BLOCK, Life, Place, Pointer, Segment, State, Target,
    Value,
};
use std::rc::Rc;

/// A pointer with more targets than this is not followed.
const MAX_TARGETS: usize = 16;

/// Where an access that has been checked goes.
pub enum Located {
    /// Nowhere: it always fails.
    Nowhere,
    /// Somewhere that is not tracked, or nowhere at all if its length is zero.
    Untracked,
    In(BlockId),
}

impl Engine<'_> {
    /// Forks until a pointer has at most one target, and that is a single block if it is a list or a tree.
    pub fn focus(&mut self, state: &mut State, value: &Value) -> Result<Rc<Pointer>, Fork> {
        let pointer = value.as_pointer(&state.facts);
        match pointer.targets[..] {
            _ if state.facts.constant(&pointer.present) == Some(0) => Ok(pointer),
            [_, _, ..] if pointer.targets.len() <= MAX_TARGETS && self.may_fork => Err(Fork::Target(pointer)),
            [Target::String] => Ok(state.open_string(&self.world, &pointer)),
            [target] if state.is_folded(target) => Err(Fork::Unfold(target)),
            _ => Ok(pointer),
        }
    }

    pub fn subject(&self, state: &State, id: BlockId, block: &Block) -> Subject {
        let size = Some(state.facts.range(&block.size))
            .filter(|size| !block.open_ended || size.high > 0 && size.low == size.high);
        Subject { id, segment: block.segment, size, is_open: block.open_ended }
    }

    /// Shows that `length` bytes at a pointer can be accessed, or reports why not and then assumes so.
    pub fn check(&mut self, state: &mut State, pointer: &Pointer, length: &Linear, usage: Usage) -> Located {
        let is_positive = state.facts.decide(&(length - 1));
        if is_positive == Some(true) {
            let located = self.check_nonempty(state, pointer, length, usage);
            if !matches!(located, Located::Nowhere) {
                self.pass();
            }
            return located;
        }
        self.pass();
        // An access of no bytes is always right, so only the other cases are checked, and nothing is learnt.
        let mut nonempty = state.clone();
        if !nonempty.facts.assume(&(length - 1)) {
            return pointer.block().map_or(Located::Untracked, Located::In);
        }
        self.note_guess_unless_free(&mut nonempty, length);
        match self.check_nonempty(&mut nonempty, pointer, length, usage) {
            Located::Nowhere if !state.facts.assume(&-length) => Located::Nowhere,
            Located::Nowhere => Located::Untracked,
            located => {
                self.carry_guess(&nonempty, state);
                located
            }
        }
    }

    fn check_nonempty(&mut self, state: &mut State, pointer: &Pointer, length: &Linear, usage: Usage) -> Located {
        let Some(nonnull) = self.check_present(state, pointer, usage) else { return Located::Nowhere };
        let Some(id) = pointer.block() else {
            self.alarm(state, Problem::Untracked(usage), false);
            return Located::Untracked;
        };
        if let BlockId::Input(input) = id {
            self.world.note_used(input);
        }
        let block = state.block(&self.world, id);
        if !self.check_live(state, id, &block, usage) {
            return Located::Nowhere;
        }
        if usage == Usage::Write && block.read_only {
            let subject = self.subject(state, id, &block);
            self.alarm(state, Problem::ReadOnly(subject), false);
            return Located::Untracked;
        }
        let end = &pointer.offset + length;
        let mut bound = None;
        let limits = pointer.member.iter().map(|(start, size)| (start.clone(), start + i128::from(*size), Some(*size)));
        for (start, limit, member) in limits.chain([(0.into(), block.size.clone(), None)]) {
            let is_open = member.is_none() && block.open_ended;
            let margins = [&pointer.offset - &start, &limit - &end];
            self.hints.extend(
                margins
                    .iter()
                    .take(if is_open && limit == 0.into() { 1 } else { 2 })
                    .filter(|one| !one.terms().is_empty())
                    .cloned(),
            );
            for (margin, is_end) in margins.iter().zip([false, true]) {
                if let (BlockId::Input(input), true) = (id, is_open && is_end) {
                    bound = self.infer_room(state, input, &block, &end, nonnull);
                }
                if is_end && bound.is_some()
                    || state.facts.proves(margin)
                    || !(is_open && is_end) && self.infer_holds(state, margin)
                {
                    continue;
                }
                let (offsets, lengths) = (state.facts.range(&(&pointer.offset - &start)), state.facts.range(length));
                let problem = Problem::Bounds {
                    usage,
                    subject: self.subject(state, id, &block),
                    offsets,
                    length: lengths,
                    member,
                };
                // The caller may have meant the bytes around what it pointed to, and so may a cast from a member.
                let is_error = !is_open && (is_end || member.is_none()) && offsets.within(Interval::of_width(63));
                if !is_error {
                    self.alarm(state, problem, false);
                } else if !self.report_unless(state, margin, problem) {
                    return Located::Nowhere;
                }
                let assumed = if is_open && is_end { -&end + LARGEST_BLOCK } else { margin.clone() };
                let can_hold = is_error || state.facts.clone().assume(&assumed);
                if !can_hold && member.is_some() {
                    return Located::Untracked;
                } else if can_hold && !self.assumptions.ignores_errors {
                    state.facts.assume(&assumed);
                }
            }
        }
        self.note_touch(state, (id, &block), pointer, (&end, bound), usage);
        Located::In(id)
    }

    /// Reports that `margin` may be negative, and assumes that it is not. Returns whether it can be so.
    pub fn report_unless(&mut self, state: &mut State, margin: &Linear, problem: Problem) -> bool {
        if self.assumptions.ignores_errors && matches!(problem, Problem::Bounds { .. }) {
            self.alarm(state, problem, false);
            return true;
        }
        let before = state.clone();
        let survives = state.facts.assume(margin);
        if survives && self.try_witness(before.clone(), margin, &problem) {
            return true;
        }
        if !survives {
            *state = before;
        }
        self.alarm(state, problem, !survives);
        survives
    }

    /// Gives nothing if the pointer is always null, and else whether it takes a precondition to rule null out.
    pub fn check_present(&mut self, state: &mut State, pointer: &Pointer, usage: Usage) -> Option<bool> {
        let margin = &pointer.present - 1;
        if state.facts.proves(&margin) {
            return Some(false);
        }
        match pointer.block() {
            Some(BlockId::Input(input))
                if pointer.present == self.world.input(input).symbol.into()
                    && !self.sized.contains(&BlockId::Input(input)) =>
            {
                if state.facts.clone().assume(&margin) {
                    state.facts.assume(&margin);
                    return Some(true);
                }
                self.log.push(Event::Excused(self.new_alarm(Problem::Null(usage), true)));
                self.need(Need::Room { input, bytes: 1.into(), nonnull: true });
                None
            }
            // That it is not tracked is reported in any case.
            None if usage != Usage::Pass
                && pointer.targets.contains(&Target::Unknown)
                && state.facts.decide(&margin).is_none() =>
            {
                state.facts.assume(&margin).then_some(false)
            }
            _ => self.report_unless(state, &margin, Problem::Null(usage)).then_some(false),
        }
    }

    pub fn check_live(&mut self, state: &mut State, id: BlockId, block: &Block, usage: Usage) -> bool {
        if block.life != Life::Live {
            let subject = self.subject(state, id, block);
            self.alarm(state, Problem::Ended(usage, subject), block.life == Life::Ended);
        }
        if let Some(threads) = self.context.overview.threads.as_ref().filter(|_| !block.read_only) {
            let is_shared = match (id, block.segment) {
                (BlockId::Global(global), _) => !self.context.program.global(global).thread_local,
                (_, Segment::Input | Segment::Node(_)) => {
                    threads.reach(self.root, &self.function().code[self.site.index as usize].op)
                }
                _ => block.escaped,
            };
            if is_shared {
                self.unmodelled(state, "memory that threads may share");
            } else if matches!(block.segment, Segment::Input | Segment::Node(_)) {
                self.need(Need::Alone);
            }
        }
        block.life != Life::Ended
    }

    /// Logs what the caller has to know of an access to its memory. `bound` is a limit to `end` in its terms.
    fn note_touch(
        &mut self,
        state: &State,
        (id, block): (BlockId, &Block),
        pointer: &Pointer,
        (end, bound): (&Linear, Option<Linear>),
        usage: Usage,
    ) {
        if !matches!(id, BlockId::Input(_) | BlockId::Global(_))
            || block.read_only
            || self.world.at_start
            || usage == Usage::Pass
        {
            return;
        }
        let first = state.facts.minimum(&pointer.offset).clamp(0, LARGEST_BLOCK);
        let bytes = Interval::new(first, state.facts.maximum(end).clamp(first + 1, LARGEST_BLOCK + 1) - 1);
        self.log.push(Event::Touched(id, bytes, usage == Usage::Write));
        let is_own = block
            .contents
            .written_fields()
            .any(|(at, width)| bytes.within(Interval::new(at, at + i128::from(width) - 1)));
        if usage == Usage::Read && !is_own && block.contents.background != Background::Anything {
            let end = bound.or_else(|| (bytes.high < LARGEST_BLOCK).then(|| (bytes.high + 1).into()));
            end.into_iter().for_each(|end| self.need(Need::Written { block: id, start: first, end }));
        }
    }

    /// Passes on to the caller a callee's need that some bytes have been written.
    pub(super) fn need_written(&mut self, state: &State, id: BlockId, start: &Linear, end: &Linear) {
        let block = state.block(&self.world, id);
        if matches!(id, BlockId::Input(_) | BlockId::Global(_)) && !block.read_only && !self.world.at_start {
            let bounds = state.facts.upper_bounds(end, |symbol| symbol.origin() == Origin::Input);
            let end = bounds.into_iter().next().unwrap_or_else(|| state.facts.maximum(end).min(LARGEST_BLOCK).into());
            self.need(Need::Written { block: id, start: state.facts.minimum(start).clamp(0, LARGEST_BLOCK), end });
        }
    }

    /// Where in its block an access goes.
    pub fn place(&self, state: &State, id: BlockId, pointer: &Pointer, stride: u64, tag: Tag) -> Place {
        let block = state.block(&self.world, id);
        let declared = self.world.declared_type(id, &block);
        let in_array = match (state.facts.constant(&pointer.offset), declared.filter(|declared| declared.1.is_some())) {
            (None, _) => true,
            (Some(offset), Some((types, ty))) => {
                types.size(ty).is_none_or(|size| offset >= size.into()) || types.is_in_array(ty, offset as u64)
            }
            _ if block.open_ended => tag == Tag::Plain(stride as u32) && pointer.offset != 0.into(),
            _ => {
                pointer.member.is_some()
                    || block
                        .size
                        .as_constant()
                        .is_none_or(|size| size > stride.into() && !self.world.links.contains_key(&(size as u64)))
            }
        };
        Place {
            offset: pointer.offset.clone(),
            stride: if in_array { stride } else { 0 },
            tag,
            member: pointer.member.clone(),
            is_confined: true,
            marks: None,
        }
    }

    fn address(&mut self, state: &mut State, access: &Access, usage: Usage) -> Result<(Rc<Pointer>, Located), Fork> {
        let address = self.operand(state, &access.address, &Kind::Pointer);
        let pointer = self.focus(state, &address)?;
        let located = match self.require_written(state, &address, "decides an address") {
            true => self.check(state, &pointer, &i128::from(access.kind.size()).into(), usage),
            false => Located::Nowhere,
        };
        Ok((pointer, located))
    }

    pub(super) fn load(&mut self, state: &mut State, access: &Access, sign: Sign) -> Result<Next, Fork> {
        let (pointer, id) = match self.address(state, access, Usage::Read)? {
            (_, Located::Nowhere) => return Ok(Next::Stop),
            (pointer, Located::In(id)) if access.kind.size() > 0 => (pointer, id),
            _ => return Ok(Next::Value(Value::any(&access.kind, sign, &state.facts))),
        };
        if (self.may_split || self.may_fork && self.mode.is_precise())
            && let Some(end) = state.sentinel_ahead(&self.world, id, &pointer.offset, access.kind.size())
        {
            self.hints.push(&end - &pointer.offset);
            return Err(Fork::Sign(end - &pointer.offset - 1));
        }
        let place = self.place(state, id, &pointer, access.stride, access.tag);
        let value = state.load(&self.world, id, &place, &access.kind, sign);
        // Whether a list goes on is settled at once, so that the node before can be folded.
        if let Data::Pointer(link) = &value.data
            && let Some(next @ BlockId::Local(_)) = link.block()
            && (state.blocks[&next].count.is_folded()
                || self.mode.is_precise() && !self.world.links_of(&state.blocks[&next]).is_empty())
            && state.block(&self.world, id).count == Count::One
        {
            self.settle(state, &(&link.present - 1))?;
        }
        if access.volatile && !matches!(id, BlockId::Local(_)) {
            state.escape_values([&value]);
            return Ok(Next::Value(Value::any(&access.kind, sign, &state.facts)));
        }
        let value = self.conform(state, value, &access.kind, sign);
        Ok(Next::Value(self.declare(value, id, &pointer.offset)))
    }

    /// Notes what a pointer that was read from a block is declared as, if that is all that is known of it.
    pub(super) fn declare(&self, mut value: Value, holder: BlockId, offset: &Linear) -> Value {
        if let Data::Pointer(pointer) = &mut value.data
            && pointer.targets[..] == [Target::Unknown]
            && pointer.declared.is_none()
        {
            Rc::make_mut(pointer).declared = self.world.declared_target(holder, offset);
        }
        value
    }

    pub(super) fn store(&mut self, state: &mut State, access: &Access, value: &Operand) -> Result<Next, Fork> {
        let logged = self.log.len();
        let (pointer, located) = self.address(state, access, Usage::Write)?;
        let mut value = self.operand(state, value, &access.kind);
        // Once it is among the elements of an array, a later test of a pointer tells nothing of them.
        if let Data::Pointer(stored) = &value.data
            && self.may_split
            && matches!(stored.block(), Some(BlockId::Local(_)))
            && state.facts.constant(&pointer.offset).is_none()
        {
            self.settle(state, &(&stored.present - 1))?;
        }
        match located {
            Located::Nowhere => return Ok(Next::Stop),
            _ if access.kind.size() == 0 => {}
            Located::Untracked => self.write_untracked(state, &pointer, Some(&value), access.tag),
            Located::In(id) => {
                let mut place = self.place(state, id, &pointer, access.stride, access.tag);
                // An index that could not be checked is taken to stay in the last member too.
                if place.member.is_none() && self.log[logged..].iter().any(|event| matches!(event, Event::Failed(..))) {
                    place.member = self.world.last_member(id, &place.offset);
                }
                if self.note_stored(state, id, value.unwritten != 0) {
                    value = if value.data == Data::Nothing { Value::UNKNOWN } else { Value { unwritten: 0, ..value } };
                }
                self.written_tags.extend(matches!(id, BlockId::Input(_)).then_some(access.tag));
                state.store(&self.world, id, &place, access.kind.size(), &value);
            }
        }
        Ok(Next::Value(Value::UNKNOWN))
    }

    /// Callers take what they are handed back as written. Returns whether that had to be reported.
    pub fn note_stored(&mut self, state: &mut State, id: BlockId, unwritten: bool) -> bool {
        let is_handed_back = unwritten && !matches!(id, BlockId::Local(_)) && !self.world.at_start;
        if is_handed_back {
            self.alarm(state, Problem::Unwritten("is left in the caller's memory"), false);
        }
        is_handed_back
    }

    pub fn write_untracked(&mut self, state: &mut State, pointer: &Pointer, value: Option<&Value>, tag: Tag) {
        state.escape_values(value);
        state.escape(pointer.blocks().collect());
        state.clobber(&self.world, &Clobbers { tags: [tag].into(), ..Clobbers::default() });
    }

    /// Forgets all that unknown code may change, given these values.
    pub fn lose_control(&mut self, state: &mut State, given: &[Value]) {
        self.run_unseen(state, given, true);
    }

    pub(super) fn run_unseen(&mut self, state: &mut State, given: &[Value], may_free: bool) {
        self.log.push(Event::LostControl);
        state.escape_values(given);
        state.clobber(&self.world, &Clobbers { everything: true, freed: may_free, ..Clobbers::default() });
    }
}
