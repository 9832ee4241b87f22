//! Which block each pointer belongs to, and the code that finds that block's id.
//!
//! A *base* is a pointer that comes from outside the function's arithmetic: a load, an argument or a call's result.
//! Its id is looked up once, as late as possible but outside loops, and every pointer derived from it shares that id.

use super::sites::{Moment, Sites};
use crate::cfg::{BlockId, Cfg};
use crate::globals::Globals;
use crate::guards::Guards;
use crate::locals::Locals;
use crate::pointers::root;
use crate::runtime::Entry;
use crate::unit::{Unit, after};
use memtether_abi::{Id, place};
use memtether_llvm::{Opcode, Predicate, Value, ValueKind};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    /// A variable of known size that is certainly alive.
    Fixed {
        base: Value,
        size: u64,
    },
    Base(Value),
    /// A phi or select of pointers that are derived from different bases.
    Merged(Value),
    /// Nothing that could be checked, such as a local that stays on the real stack.
    Nobody,
}

impl Owner {
    pub fn value(self) -> Option<Value> {
        match self {
            Self::Fixed { base: value, .. } | Self::Base(value) | Self::Merged(value) => Some(value),
            Self::Nobody => None,
        }
    }

    pub fn base(self) -> Option<Value> {
        self.value().filter(|_| !matches!(self, Self::Merged(_)))
    }
}

#[derive(Clone, Copy)]
pub struct Lookup {
    pub id: Value,
    /// It is the shadow's entry as it stands. That saves a branch, and the base cannot be below a block that admits an
    /// access above it. But a missing or stray entry sends every check that uses it to the runtime.
    pub is_raw: bool,
    block: BlockId,
}

/// What a check can make do with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// The program is about to access memory just above the base, so it is a real address.
    RawForAccess,
    Raw,
    Resolved,
}

/// Where an id is needed.
#[derive(Clone, Copy)]
pub struct Point {
    pub at: Value,
    pub moment: Moment,
}

pub struct Owners<'a> {
    unit: &'a Unit,
    function: Value,
    cfg: &'a Cfg,
    sites: &'a Sites,
    locals: &'a Locals,
    globals: &'a Globals,
    /// For each phi and select of pointers, the base that all its inputs come from, or else itself.
    merges: FxHashMap<Value, Merge>,
    lookups: FxHashMap<Value, Vec<Lookup>>,
    /// Phis of pointers, and their phis of ids that have no inputs yet.
    unfilled: Vec<(Value, Value)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Merge {
    OneBase(Value),
    /// Every input is a base, so the result can be looked up as one.
    Plain,
    Mixed,
}

fn inputs(merge: Value) -> impl Iterator<Item = Value> {
    merge.operands().skip(usize::from(merge.opcode() == Opcode::Select))
}

/// Starts from the hope that each merge has one base, and gives that up for those whose inputs disagree.
fn classify_merges(cfg: &Cfg) -> FxHashMap<Value, Merge> {
    let is_merge = |it: &Value| matches!(it.opcode(), Opcode::Phi | Opcode::Select) && it.ty().is_pointer();
    let all: Vec<_> = cfg.nodes.iter().flat_map(|node| node.block.instructions()).filter(is_merge).collect();
    let mut bases: FxHashMap<Value, Option<Value>> = all.iter().map(|&merge| (merge, None)).collect();
    while all.iter().fold(false, |changed, &merge| {
        if bases[&merge] == Some(merge) {
            return changed;
        }
        let mut found = inputs(merge).map(root).filter_map(|it| bases.get(&it).copied().unwrap_or(Some(it)));
        let base = found.next().map(|first| if found.all(|other| other == first) { first } else { merge });
        changed | (bases.insert(merge, base) != Some(base))
    }) {}
    let mut merges: FxHashMap<_, _> = all
        .iter()
        .map(|&it| (it, bases[&it].filter(|&base| base != it).map_or(Merge::Plain, Merge::OneBase)))
        .collect();
    while all.iter().fold(false, |changed, &merge| {
        let is_derived =
            |input: Value| root(input) != input || merges.get(&input).is_some_and(|&it| it != Merge::Plain);
        let is_mixed = merges[&merge] == Merge::Plain && inputs(merge).any(is_derived);
        changed | (is_mixed && merges.insert(merge, Merge::Mixed).is_some())
    }) {}
    merges
}

impl<'a> Owners<'a> {
    pub fn new(
        unit: &'a Unit,
        function: Value,
        cfg: &'a Cfg,
        sites: &'a Sites,
        locals: &'a Locals,
        globals: &'a Globals,
    ) -> Self {
        let merges = classify_merges(cfg);
        Self {
            unit,
            function,
            cfg,
            sites,
            locals,
            globals,
            merges,
            lookups: FxHashMap::default(),
            unfilled: Vec::new(),
        }
    }

    pub fn of(&self, pointer: Value) -> Owner {
        let base = root(pointer);
        match (self.merges.get(&base), self.locals.moved.get(&base), self.globals.padded.get(&base)) {
            // Only a direct use is known to be in the local's scope.
            (Some(&Merge::OneBase(base)), ..) if self.locals.moved.contains_key(&base) => Owner::Base(base),
            (Some(&Merge::OneBase(base)), ..) => self.of(base),
            (Some(Merge::Mixed), ..) => Owner::Merged(base),
            (_, Some(local), _) if !local.is_outlived => Owner::Fixed { base, size: local.size },
            (.., Some(global)) if !global.is_interposable => Owner::Fixed { base, size: global.size },
            _ if base.opcode() == Opcode::Alloca => Owner::Nobody,
            _ => match base.kind() {
                ValueKind::Undefined | ValueKind::Poison | ValueKind::Function | ValueKind::BlockAddress => {
                    Owner::Nobody
                }
                _ => Owner::Base(base),
            },
        }
    }

    /// The id, if the code has it here already.
    pub fn known(&self, owner: Owner, block: BlockId) -> Option<Lookup> {
        let value = owner.value()?;
        if let Some(local) = self.locals.moved.get(&value) {
            return Some(Lookup { id: local.id, is_raw: false, block });
        }
        // Blocks are visited in order of dominance, so only the last raw and the last resolved one can still serve.
        self.lookups.get(&value)?.iter().rev().take(2).find(|it| self.cfg.dominates(it.block, block)).copied()
    }

    /// Whether the evidence of where a base came from would be gone by the time that it is needed.
    pub fn must_resolve_early(&self, base: Value, point: Point) -> bool {
        self.sites.births.get(&base).is_some_and(|birth| {
            let is_lost =
                if base.is_call() { birth.block == point.moment.block } else { self.sites.taken.contains(&base) };
            is_lost && birth.moves != point.moment.moves && !self.is_fresh_block(base)
        })
    }

    fn is_fresh_block(&self, base: Value) -> bool {
        base.is_call() && base.has(memtether_llvm::Place::Result, self.unit.attributes.no_alias)
    }

    pub fn id(&mut self, guards: &mut Guards, owner: Owner, point: Point, wanted: Wanted) -> Lookup {
        let (unit, block) = (self.unit, point.moment.block);
        let Some(value) = owner.value() else { return self.constant(Id::UNKNOWN) };
        if value.kind() == ValueKind::Null {
            return self.constant(Id::NOWHERE);
        }
        let known = self.known(owner, block);
        // An entry that was missing before a loop would send each iteration to the runtime.
        let serves = |it: &Lookup| {
            !it.is_raw || wanted != Wanted::Resolved && self.cfg.nodes[it.block].header == self.cfg.nodes[block].header
        };
        if let Some(lookup) = known.filter(serves) {
            return lookup;
        }
        let lookup = unit.elsewhere(|| self.look_up(guards, owner, value, point, wanted, known));
        self.lookups.entry(value).or_default().push(lookup);
        lookup
    }

    fn constant(&self, id: Id) -> Lookup {
        Lookup { id: self.unit.small_number(id.0), is_raw: false, block: 0 }
    }

    fn look_up(
        &mut self,
        guards: &mut Guards,
        owner: Owner,
        value: Value,
        needed: Point,
        wanted: Wanted,
        raw: Option<Lookup>,
    ) -> Lookup {
        let unit = self.unit;
        if owner == Owner::Merged(value) && value.opcode() == Opcode::Phi {
            unit.before(value);
            let id = unit.phi(unit.int);
            self.unfilled.push((value, id));
            return Lookup { id, is_raw: false, block: self.cfg.block_of(value) };
        }
        let mut point = self.outside_loops(value, needed);
        if raw.is_none() && self.must_resolve_early(value, point) {
            point = Point {
                at: after(value, self.function),
                moment: Moment { block: self.cfg.home(value), ..self.sites.births[&value] },
            };
        }
        let block = point.moment.block;
        if owner == Owner::Merged(value) {
            let [yes, no] = [1, 2].map(|index| self.input_id(guards, value.operand(index), point));
            unit.before(point.at);
            return Lookup { id: unit.select(value.operand(0), yes, no), is_raw: false, block };
        }
        unit.before_on_its_line(point.at);
        let (address, is_moved) = (unit.to_word(value), point.at != needed.at);
        let raw = raw.filter(|raw| self.cfg.dominates(raw.block, block));
        let entry =
            raw.map_or_else(|| unit.shadow_entry(address, is_moved || wanted != Wanted::RawForAccess), |raw| raw.id);
        if wanted != Wanted::Resolved && !is_moved {
            return Lookup { id: entry, is_raw: true, block };
        }
        let is_unresolved = unit.compare(entry, Predicate::LessOrEqual, unit.int.zero());
        let id = guards
            .choose(is_unresolved, entry, || unit.ask(Entry::Resolve, &[address, self.origin(value, point.moment)]));
        Lookup { id, is_raw: false, block }
    }

    /// The id of one input of a merge. It may be needed in a block that was visited long ago.
    fn input_id(&mut self, guards: &mut Guards, input: Value, point: Point) -> Value {
        let (owner, block) = (self.of(input), point.moment.block);
        let mut earlier = owner.value().and_then(|value| self.lookups.get(&value)).into_iter().flatten();
        match earlier.find(|it| !it.is_raw && self.cfg.dominates(it.block, block)) {
            Some(lookup) => lookup.id,
            None => self.id(guards, owner, point, Wanted::Resolved).id,
        }
    }

    fn outside_loops(&self, value: Value, point: Point) -> Point {
        let outermost = self
            .cfg
            .loops_around(point.moment.block)
            .take_while(|&it| self.cfg.is_defined_before_loop(value, it))
            .last();
        outermost.map_or(point, |header| self.end_of(self.cfg.before_loop(header)))
    }

    pub fn end_of(&self, block: BlockId) -> Point {
        Point { at: self.cfg.terminator(block), moment: self.sites.ends[block] }
    }

    /// Builds the `place` that a base came from.
    pub fn origin(&self, base: Value, now: Moment) -> Value {
        let unit = self.unit;
        let is_fresh = self.sites.births.get(&base).is_some_and(|birth| birth.moves == now.moves);
        match base.opcode() {
            Opcode::Load if base.operand(0).ty().is_pointer() && !unit.is_unchecked(base) => {
                let slot = unit.to_word(base.operand(0));
                if is_fresh { slot } else { unit.or(slot, unit.number(place::STALE)) }
            }
            Opcode::Call | Opcode::Invoke if is_fresh => unit.number(place::RESULT),
            _ if base.kind() == ValueKind::Argument => {
                let index = self.function.parameters().position(|it| it == base).unwrap_or_default();
                unit.number(place::FIRST_ARGUMENT + index as u64)
            }
            _ => unit.number(place::NONE),
        }
    }

    /// Gives the phis of ids their inputs.
    pub fn finish(mut self, guards: &mut Guards) {
        while let Some((pointers, ids)) = self.unfilled.pop() {
            let mut by_predecessor = FxHashMap::default();
            for (input, from) in pointers.incoming().collect::<Vec<_>>() {
                let id = *by_predecessor.entry(from).or_insert_with(|| match self.cfg.id(from) {
                    Some(block) => self.input_id(guards, input, self.end_of(block)),
                    None => self.constant(Id::UNKNOWN).id,
                });
                ids.add_incoming(id, from);
            }
        }
    }
}
