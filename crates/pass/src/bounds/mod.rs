//! Checks each access against the block that its pointer belongs to, and follows pointers that stray from theirs.

mod compare;
mod escapes;
mod facts;
mod lanes;
mod merges;
mod offsets;
mod owners;
mod sites;

pub use sites::{as_memory_call, releases};

use crate::cfg::Cfg;
use crate::globals::Globals;
use crate::guards::{Conditions, Guards};
use crate::locals::Locals;
use crate::pointers::{Anchor, Transfer, root};
use crate::runtime::Entry;
use crate::unit::Unit;
use compare::{Comparer, Doubt, Target};
use core::ops::Range;
use facts::Facts;
use lanes::Span;
use memtether_abi::{Bytes, Checks, Field, place};
use memtether_llvm::{Opcode, Predicate, Value};
use owners::{Form, Owner, Owners, Point, Wanted};
use rustc_hash::FxHashMap;
use sites::{Access, MemoryCall, Need, Site, Sites};

/// Accesses are checked together only if their constant offsets are this small, so that no sum of them wraps.
const NEAR: i64 = 1 << 31;

struct Checker<'a, 'g> {
    unit: &'a Unit,
    globals: &'a Globals,
    guards: &'a mut Guards<'g>,
    owners: Owners<'a>,
    comparer: Comparer<'a>,
    facts: Facts<'a>,
}

/// Accesses with one anchor, each of which is certain to follow the first, with nothing freed in between.
struct Group {
    target: Target,
    bytes: Range<i64>,
    members: Vec<(Access, i64)>,
}

pub fn check(unit: &Unit, function: Value, cfg: &Cfg, locals: &Locals, globals: &Globals, guards: &mut Guards) {
    let sites = Sites::find(unit, function, cfg, locals);
    let owners = Owners::new(unit, function, cfg, &sites, locals, globals);
    let comparer = Comparer::new(unit, cfg, &sites.loop_frees);
    let mut checker = Checker { unit, globals, guards, owners, comparer, facts: Facts::new(cfg) };
    let library_calls = sites.by_block.iter().flatten().filter(|site| matches!(site.need, Need::Library(_)));
    let list =
        library_calls.map(|site| site.at.arguments().len()).max().map(|count| unit.argument_list(function, count));
    for &block in &cfg.by_dominance {
        let mut groups = checker.group(&sites.by_block[block]);
        for (index, site) in sites.by_block[block].iter().enumerate() {
            let point = Point { at: site.at, moment: site.moment };
            unit.before_on_its_line(site.at);
            match &site.need {
                Need::Access(_) => {
                    groups.remove(&index).into_iter().for_each(|group| checker.check_group(&group, point))
                }
                Need::Span(span) => checker.check_span(span, point),
                Need::Escapes(pointers) => checker.follow(pointers, point),
                Need::Copy(transfer) => checker.check_short_copy(*transfer, point),
                Need::MemoryCall(call) => checker.check_memory_call(call, point),
                Need::Library(contract) => {
                    let owners: Vec<_> =
                        site.at.arguments().map(|argument| checker.argument_owner(argument, point)).collect();
                    unit.check_call(checker.guards, site.at, *contract, list.expect("there is such a call"), &owners);
                }
            }
        }
    }
    checker.owners.finish(checker.guards);
}

impl Checker<'_, '_> {
    fn target(&self, pointer: Value) -> Target {
        let (anchor, offset) = Some(self.unit.anchor(pointer))
            .filter(|(_, offset)| (-NEAR..NEAR).contains(offset))
            .unwrap_or((Anchor { pointer, index: None }, 0));
        Target { pointer, owner: self.owners.of(pointer), anchor, offset }
    }

    /// Whether the bytes are certainly inside a variable.
    fn is_plainly_inside(&self, target: Target, bytes: &Range<i64>) -> bool {
        let size = match target.owner {
            Owner::Nobody => return true,
            Owner::Fixed { size, .. } => Some(size),
            owner => owner.base().and_then(|base| self.globals.declared_size(self.unit, base)),
        };
        target.is_constant() && bytes.start >= 0 && size.is_some_and(|size| bytes.end as u64 <= size)
    }

    /// The groups, by the index of their first sites.
    fn group(&self, sites: &[Site]) -> FxHashMap<usize, Group> {
        let (mut groups, mut open) = (FxHashMap::<usize, Group>::default(), FxHashMap::default());
        for (index, site) in sites.iter().enumerate() {
            let Need::Access(access) = site.need else { continue };
            let target = self.target(access.pointer);
            let bytes = target.offset..target.offset.saturating_add_unsigned(access.size.min(1 << 47));
            if self.is_plainly_inside(target, &bytes) {
                continue;
            }
            let first = *open.entry((target.anchor, site.moment.frees, site.moment.stops)).or_insert(index);
            let group = groups.entry(first).or_insert(Group { target, bytes: bytes.clone(), members: Vec::new() });
            group.bytes = group.bytes.start.min(bytes.start)..group.bytes.end.max(bytes.end);
            group.members.push((access, target.offset));
        }
        groups
    }

    /// Builds the conditions under which the bytes may be outside their block.
    fn doubt(
        &mut self,
        conditions: &mut Conditions,
        target: Target,
        bytes: &Range<i64>,
        lookup: Option<owners::Lookup>,
        point: Point,
    ) {
        let Some(lookup) = lookup else {
            if let Owner::Fixed { base, size } = target.owner {
                self.comparer.with_size(conditions, target, base, size, bytes);
            }
            return;
        };
        let known = self.facts.inside(target.anchor, point.moment);
        let starts_inside = known.as_ref().is_some_and(|known| known.start <= bytes.start)
            || lookup.form != Form::Resolved && self.is_just_above_base(target, bytes)
            || bytes.start >= 0
                && self.is_above_base(target)
                && self.base_was_accessed(target.owner, point, bytes.start);
        let doubt = match known {
            Some(known) if starts_inside && bytes.end <= known.end => {
                Doubt::Life(if (0..known.end).contains(&target.offset) && target.anchor.index.is_none() {
                    0
                } else {
                    bytes.start
                })
            }
            _ if starts_inside => Doubt::UpperEnd,
            _ => Doubt::BothEnds,
        };
        self.comparer.with_block(conditions, target, lookup, bytes, doubt, point.moment.block);
    }

    fn is_above_base(&self, target: Target) -> bool {
        target.owner.base() == Some(target.anchor.pointer) && target.anchor.index.is_none_or(offsets::leads_up)
    }

    /// Whether only short steps lead from the base to the bytes, which are not below it.
    fn is_just_above_base(&self, Target { anchor, .. }: Target, bytes: &Range<i64>) -> bool {
        self.owners.merges.is_forward(root(anchor.pointer))
            && anchor.index.is_none_or(offsets::leads_a_short_way_up)
            && bytes.end < Field::OFFSET_LIMIT.into()
            && offsets::lead(self.unit, anchor.pointer).is_some_and(|least| least + bytes.start >= 0)
    }

    /// Whether a check has passed at or below this offset from the base itself.
    fn base_was_accessed(&mut self, owner: Owner, point: Point, offset: i64) -> bool {
        let known = owner.base().and_then(|pointer| self.facts.inside(Anchor { pointer, index: None }, point.moment));
        known.is_some_and(|known| known.start <= offset)
    }

    /// A base that has been accessed itself is hardly a stray, so its raw entry will do for anything.
    fn lookup(&mut self, target: Target, bytes: &Range<i64>, is_access: bool, point: Point) -> Option<owners::Lookup> {
        if matches!(target.owner, Owner::Fixed { .. } | Owner::Nobody) {
            return None;
        }
        let is_near = self.is_just_above_base(target, bytes);
        let may_be_pattern = self.unit.checks.has(Checks::UNINIT) && root(target.pointer).is_instruction();
        let is_address = is_near && is_access && !may_be_pattern && target.owner.base() == Some(root(target.pointer));
        let form =
            if is_near || self.base_was_accessed(target.owner, point, i64::MAX) { Form::Raw } else { Form::Resolved };
        Some(self.owners.id(self.guards, target.owner, point, Wanted { form, is_address }))
    }

    fn check_group(&mut self, group: &Group, point: Point) {
        let (unit, Group { target, bytes, members }) = (self.unit, group);
        let known = self.facts.inside(target.anchor, point.moment);
        let is_inside = known.as_ref().is_some_and(|known| known.start <= bytes.start && bytes.end <= known.end);
        if is_inside && self.facts.is_alive(target.owner, point.moment) {
            return;
        }
        let lookup = self.lookup(*target, bytes, true, point);
        let mut conditions = Conditions::default();
        self.doubt(&mut conditions, *target, bytes, lookup, point);
        let is_raw = lookup.is_some_and(|lookup| lookup.form == Form::Raw);
        self.guards.add(conditions, || {
            for &(access, offset) in members {
                unit.locate(unit.line_of(access.at));
                let base = target.owner.base().filter(|_| is_raw);
                let origin = base.filter(|_| known.is_none()).map(|base| self.owners.origin(base, point.moment));
                let origin = origin.unwrap_or(unit.number(place::NONE));
                match (base, u32::try_from(access.size)) {
                    (Some(base), Ok(size @ ..Field::SIZE_LIMIT)) if is_field(*target, bytes) => {
                        let field = Field { offset: offset as u32, size, writes: access.writes };
                        unit.ask(Entry::CheckField, &[base, origin, unit.small_number(field.pack())]);
                    }
                    _ => {
                        let sized = unit.number(Bytes { size: access.size, writes: access.writes }.pack());
                        let id = lookup.map(|it| it.id).filter(|_| !is_raw);
                        report(unit, target.owner, id, target.address(unit, offset), sized, origin);
                    }
                }
            }
        });
        // A raw entry vouches for the base itself.
        let start = if is_raw && target.is_constant() { bytes.start.min(0) } else { bytes.start };
        self.facts.learn(target.owner, target.anchor, start..bytes.end, point.moment);
    }

    /// A pointer's owner, and its id unless its size is known.
    fn block_of(&mut self, pointer: Value, point: Point) -> (Owner, Option<Value>) {
        let owner = self.owners.of(pointer);
        let is_looked_up = !matches!(owner, Owner::Fixed { .. } | Owner::Nobody);
        (owner, is_looked_up.then(|| self.owners.id(self.guards, owner, point, Wanted::RESOLVED).id))
    }

    fn doubt_span(
        &self,
        conditions: &mut Conditions,
        pointer: Value,
        size: Value,
        (owner, id): (Owner, Option<Value>),
    ) {
        let unit = self.unit;
        let ends = match (owner, id) {
            (Owner::Fixed { base, size }, _) => (unit.to_word(base), unit.plus(unit.to_word(base), size as i64)),
            (_, Some(id)) => (unit.block_start(id), unit.block_end(id)),
            _ => return,
        };
        self.comparer.with_span(conditions, pointer, size, ends);
    }

    fn check_span(&mut self, span: &Span, point: Point) {
        let (unit, block) = (self.unit, self.block_of(span.pointer, point));
        let mut conditions = Conditions::default();
        self.doubt_span(&mut conditions, span.pointer, span.size, block);
        self.guards.add(conditions, || {
            let sized = unit.plus(unit.scaled(unit.to_word(span.size), Bytes::UNIT as i64), span.writes.into());
            report(unit, block.0, block.1, span.pointer, sized, unit.number(place::NONE));
        });
    }

    /// The id to hand to a contract's check. Without one, the runtime goes by the address.
    fn argument_owner(&mut self, argument: Value, point: Point) -> Option<Value> {
        let target = argument.ty().is_pointer().then(|| self.target(argument))?;
        let goes_by_address = self.is_plainly_inside(target, &(target.offset..target.offset)) || argument.is_zero();
        (!goes_by_address).then(|| self.owners.id(self.guards, target.owner, point, Wanted::RESOLVED).id)
    }

    fn check_memory_call(&mut self, call: &MemoryCall, point: Point) {
        let (unit, [first, second, size]) = (self.unit, [0, 1, 2].map(|index| point.at.operand(index)));
        let ids = [first, second].map(|argument| self.argument_owner(argument, point));
        let mut conditions = Conditions::default();
        for (pointer, id) in [first, second].into_iter().zip(ids).filter(|(pointer, _)| pointer.ty().is_pointer()) {
            let target = self.target(pointer);
            let bytes =
                size.integer().filter(|size| (0..NEAR).contains(size)).map(|size| target.offset..target.offset + size);
            if !bytes.is_some_and(|bytes| self.is_plainly_inside(target, &bytes)) {
                let id = id.or_else(|| pointer.is_zero().then(|| unit.small_number(memtether_abi::Id::NOWHERE.0)));
                let size_if_declared = target
                    .owner
                    .base()
                    .and_then(|base| Some(Owner::Fixed { base, size: self.globals.declared_size(unit, base)? }));
                self.doubt_span(
                    &mut conditions,
                    pointer,
                    size,
                    (size_if_declared.filter(|_| id.is_none()).unwrap_or(target.owner), id),
                );
            }
        }
        if call.must_not_overlap {
            self.doubt_overlap(&mut conditions, first, second, size);
        }
        if call.is_copy {
            escapes::doubt_strays(unit, &mut conditions);
        }
        self.guards.add(conditions, || {
            let [first_id, second_id] = ids.map(|id| id.unwrap_or(unit.int.zero()));
            unit.ask(
                Entry::CheckMemoryCall,
                &[unit.contract_constant(call.contract), first, first_id, second, second_id, size],
            );
            if call.is_copy {
                unit.ask(Entry::Copied, &[first, second, size]);
            }
        });
    }

    fn doubt_overlap(&self, conditions: &mut Conditions, to: Value, from: Value, size: Value) {
        let (unit, owners) = (self.unit, [to, from].map(|pointer| self.owners.of(pointer)));
        let is_variable = |owner: &Owner| matches!(owner, Owner::Fixed { .. });
        let is_private = |pointer: Value| root(pointer).opcode() == Opcode::Alloca;
        if root(to) != root(from) && (is_private(to) || is_private(from))
            || owners.iter().all(is_variable) && owners[0] != owners[1]
        {
            return;
        }
        // True if the distance is in `-size..size`. The runtime knows that the first of those is no overlap.
        let (distance, size) = (unit.sub(unit.to_word(to), unit.to_word(from)), unit.to_word(size));
        conditions.or(unit, unit.compare(unit.add(distance, size), Predicate::Below, unit.add(size, size)));
    }

    fn check_short_copy(&mut self, transfer: Transfer, point: Point) {
        let (unit, Some(from)) = (self.unit, transfer.from) else { return };
        let contract = unit.contracts.named(transfer.function.as_bytes());
        let is_memcpy = transfer.function == "memcpy" && point.at.metadata(unit.marks.written_call).is_some();
        if let Some(contract) = contract.filter(|_| is_memcpy && unit.checks_accesses_in(point.at.block().function())) {
            let mut conditions = Conditions::default();
            self.doubt_overlap(&mut conditions, transfer.to, from, transfer.size);
            let unknown = unit.small_number(memtether_abi::Id::UNKNOWN.0);
            self.guards.add(conditions, || {
                unit.ask(
                    Entry::CheckMemoryCall,
                    &[unit.contract_constant(contract), transfer.to, unknown, from, unknown, transfer.size],
                );
            });
        }
        self.follow_copy(point.at, transfer, from);
    }
}

/// Whether the bytes are a short constant way above the base.
fn is_field(target: Target, bytes: &Range<i64>) -> bool {
    target.is_constant() && bytes.start >= 0 && bytes.end < Field::OFFSET_LIMIT.into()
}

/// Has the runtime judge an access that has failed its comparison.
fn report(unit: &Unit, owner: Owner, id: Option<Value>, address: Value, sized: Value, origin: Value) {
    let [id, base] = [id, owner.base()].map(|it| it.unwrap_or(unit.number(0)));
    unit.ask(Entry::Check, &[id, address, base, sized, origin]);
}
