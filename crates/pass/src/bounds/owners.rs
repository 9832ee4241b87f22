//! Which block each pointer belongs to, and the code that finds that block's id.
//!
//! A *base* is a pointer that comes from outside the function's arithmetic: a load, an argument or a call's result.
//! Its id is looked up once, as late as possible but outside loops, and every pointer derived from it shares that id.

use super::merges::{Merge, Merges};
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
    pub form: Form,
    block: BlockId,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// The shadow's entry as it stands. That saves a branch, but if it is missing or a stray's, every check that uses it
    /// goes to the runtime. If not, the base is at or above its block's start.
    Raw,
    /// The block's id, marked so that no check passes it if the base is below the block's start.
    Forward,
    Resolved,
}

/// What a check can make do with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Wanted {
    pub form: Form,
    /// The program is about to access memory just above the base, so it is a real address.
    pub is_address: bool,
}

impl Wanted {
    pub const RESOLVED: Self = Self { form: Form::Resolved, is_address: false };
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
    pub merges: Merges,
    lookups: FxHashMap<Value, Vec<Lookup>>,
    /// Phis of pointers, and their phis of ids that have no inputs yet.
    unfilled: Vec<(Value, Value)>,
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
        let merges = Merges::classify(unit, cfg);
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
        match (self.merges.kind(base), self.locals.moved.get(&base), self.globals.padded.get(&base)) {
            // Only a direct use is known to be in the local's scope.
            (Some(Merge::OneBase(base)), ..) if self.locals.moved.contains_key(&base) => Owner::Base(base),
            (Some(Merge::OneBase(base)), ..) => self.of(base),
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
            return Some(Lookup { id: local.id, form: Form::Forward, block });
        }
        self.earlier(value, block).next()
    }

    /// Blocks are visited in order of dominance, so only the last of each form can still serve.
    fn earlier(&self, value: Value, block: BlockId) -> impl Iterator<Item = Lookup> {
        let last = self.lookups.get(&value).into_iter().flatten().rev().take(3);
        last.filter(move |it| self.cfg.dominates(it.block, block)).copied()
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
        if let Some(local) = self.locals.moved.get(&value) {
            return Lookup { id: local.id, form: Form::Forward, block };
        }
        let serves = |it: &Lookup| match (it.form, wanted.form) {
            // An entry that was missing before a loop would send each iteration to the runtime.
            (Form::Raw, Form::Raw) => self.cfg.nodes[it.block].header == self.cfg.nodes[block].header,
            (form, wanted) => form == wanted || wanted == Form::Raw,
        };
        if let Some(lookup) = self.earlier(value, block).filter(serves).min_by_key(|it| it.form) {
            return lookup;
        }
        let known = self.earlier(value, block).max_by_key(|it| it.form);
        let lookup = unit.elsewhere(|| self.look_up(guards, owner, value, point, wanted, known));
        self.lookups.entry(value).or_default().push(lookup);
        lookup
    }

    fn constant(&self, id: Id) -> Lookup {
        Lookup { id: self.unit.number(id.0), form: Form::Resolved, block: 0 }
    }

    fn merged_form(&self, merge: Value) -> Form {
        if self.merges.is_forward(merge) { Form::Forward } else { Form::Resolved }
    }

    fn look_up(
        &mut self,
        guards: &mut Guards,
        owner: Owner,
        value: Value,
        needed: Point,
        wanted: Wanted,
        known: Option<Lookup>,
    ) -> Lookup {
        let unit = self.unit;
        let unmarked = |id: Value| unit.and(id, unit.number(!Id::STRAY_MARK));
        let mut point = self.outside_loops(value, needed);
        let known = if owner == Owner::Merged(value) { Some(self.merged_id(guards, value, point)) } else { known };
        if known.is_none() && self.must_resolve_early(value, point) {
            point = Point {
                at: after(value, self.function),
                moment: Moment { block: self.cfg.home(value), ..self.sites.births[&value] },
            };
        }
        let block = point.moment.block;
        let known = known.filter(|known| self.cfg.dominates(known.block, block));
        unit.before_on_its_line(point.at);
        match known {
            Some(Lookup { id, form: Form::Forward, .. }) if wanted.form == Form::Resolved => {
                return Lookup { id: unmarked(id), form: Form::Resolved, block };
            }
            Some(known) if owner == Owner::Merged(value) => return known,
            _ => {}
        }
        let (address, is_moved) = (unit.to_word(value), point.at != needed.at);
        let is_address = wanted.is_address && !is_moved || value.is_constant() && value.opcode() == Opcode::Other;
        let raw = known.filter(|known| known.form == Form::Raw);
        let entry = raw.map_or_else(|| unit.to_word(unit.shadow_entry(address, !is_address)), |raw| raw.id);
        if wanted.form == Form::Raw && !is_moved {
            return Lookup { id: entry, form: Form::Raw, block };
        }
        let form = wanted.form.max(Form::Forward);
        let is_unresolved = unit.compare(unit.resize(entry, unit.int), Predicate::LessOrEqual, unit.int.zero());
        let id = guards.choose(is_unresolved, entry, || {
            let id = unit.ask(Entry::Resolve, &[address, self.origin(value, point.moment)]);
            if form == Form::Resolved { unmarked(id) } else { id }
        });
        Lookup { id, form, block }
    }

    fn merged_id(&mut self, guards: &mut Guards, merge: Value, point: Point) -> Lookup {
        let (unit, form) = (self.unit, self.merged_form(merge));
        if let Some(lookup) = self.ever_found(merge, form, point.moment.block) {
            return lookup;
        }
        let lookup = if merge.opcode() == Opcode::Phi {
            unit.before(merge);
            let id = unit.phi(unit.word);
            self.unfilled.push((merge, id));
            Lookup { id, form, block: self.cfg.block_of(merge) }
        } else {
            let [yes, no] = [1, 2].map(|index| self.input_id(guards, merge.operand(index), form, point));
            unit.before(point.at);
            Lookup { id: unit.select(merge.operand(0), yes, no), form, block: point.moment.block }
        };
        self.lookups.entry(merge).or_default().push(lookup);
        lookup
    }

    fn ever_found(&self, value: Value, form: Form, block: BlockId) -> Option<Lookup> {
        self.lookups.get(&value)?.iter().find(|it| it.form == form && self.cfg.dominates(it.block, block)).copied()
    }

    /// The id of one input of a merge. It may be needed in a block that was visited long ago.
    fn input_id(&mut self, guards: &mut Guards, input: Value, form: Form, point: Point) -> Value {
        let owner = self.of(input);
        let found = owner.value().and_then(|value| self.ever_found(value, form, point.moment.block));
        found.unwrap_or_else(|| self.id(guards, owner, point, Wanted { form, is_address: false })).id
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
                if is_fresh { slot } else { unit.plus(slot, place::STALE as i64) }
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
                    Some(block) => self.input_id(guards, input, self.merged_form(pointers), self.end_of(block)),
                    None => self.constant(Id::UNKNOWN).id,
                });
                ids.add_incoming(id, from);
            }
        }
    }
}
