//! Finds what needs a check in a function, and what happens between one such place and the next.

use super::lanes::{self, Span};
use crate::cfg::{BlockId, Cfg};
use crate::locals::Locals;
use crate::pointers::Transfer;
use crate::runtime;
use crate::unit::Unit;
use memtether_contracts::{Contract, Effect, Node};
use memtether_llvm::{Opcode, Place, TypeKind, Value, ValueKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// A longer copy is checked as a call is, and a shorter one as a load and a store.
const LONGEST_PLAIN_COPY: i64 = 32;

/// Functions of the runtime's that take a block's own address and keep nothing.
const RELEASING: [&[u8]; 4] = [b"free", b"realloc", b"_ZdlPv", b"_ZdaPv"];

#[derive(Clone, Copy)]
pub struct Access {
    pub at: Value,
    pub pointer: Value,
    pub size: u64,
    pub writes: bool,
}

/// Where a pointer goes when it leaves the function's registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    Slot(Value),
    Argument(usize),
    Result,
    Unknown,
}

/// A call with three arguments, of which the last is how many bytes it accesses through the others.
pub struct MemoryCall {
    pub contract: Contract<'static>,
    pub is_copy: bool,
    pub must_not_overlap: bool,
}

pub enum Need {
    Access(Access),
    Span(Span),
    Escapes(Vec<(Value, Destination)>),
    /// A short copy, whose accesses have been listed: it may overlap, and may carry stray pointers.
    Copy(Transfer),
    MemoryCall(MemoryCall),
    Library(Contract<'static>),
}

/// Two places with the same epoch have no event of some kind on any path between them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Epoch {
    block: BlockId,
    events: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub block: BlockId,
    /// Events that may end a block's life.
    pub frees: Epoch,
    /// Events that may move a pointer into a slot.
    pub moves: Epoch,
    /// How many instructions before this one in its basic block may not go on to the next.
    pub stops: u32,
}

pub struct Site {
    pub at: Value,
    pub moment: Moment,
    pub need: Need,
}

#[derive(Default)]
pub struct Sites {
    pub by_block: Vec<Vec<Site>>,
    /// The moment just after each load or call that gives a pointer.
    pub births: FxHashMap<Value, Moment>,
    /// Loads whose slot is written again in the same basic block.
    pub taken: FxHashSet<Value>,
    /// The moment at each block's end.
    pub ends: Vec<Moment>,
    /// For each header, whether its loop may end a block's life.
    pub loop_frees: Vec<bool>,
}

struct Finder<'a> {
    unit: &'a Unit,
    checks_accesses: bool,
    now: Moment,
    found: Vec<Site>,
}

impl Sites {
    pub fn find(unit: &Unit, function: Value, cfg: &Cfg, locals: &Locals) -> Self {
        let mut sites = Self::default();
        let checks_accesses = unit.checks_accesses_in(function);
        for (block, node) in cfg.nodes.iter().enumerate() {
            let start = Epoch { block, events: 0 };
            let mut finder = Finder {
                unit,
                checks_accesses,
                now: Moment { block, frees: start, moves: start, stops: 0 },
                found: Vec::new(),
            };
            let mut loaded_from = FxHashMap::default();
            for instruction in node.block.instructions() {
                finder.now.frees.events += u32::from(locals.endings.contains(&instruction));
                finder.visit(instruction);
                match instruction.opcode() {
                    Opcode::Store => sites.taken.extend(loaded_from.remove(&instruction.operand(1))),
                    opcode @ (Opcode::Load | Opcode::Call | Opcode::Invoke) if instruction.ty().is_pointer() => {
                        sites.births.insert(instruction, finder.now);
                        loaded_from.extend((opcode == Opcode::Load).then(|| (instruction.operand(0), instruction)));
                    }
                    _ => {}
                }
            }
            sites.by_block.push(finder.found);
            sites.ends.push(finder.now);
        }
        sites.loop_frees = sites.join_epochs(cfg, |moment| &mut moment.frees);
        sites.join_epochs(cfg, |moment| &mut moment.moves);
        sites
    }

    /// Lets each block go on in its predecessors' epoch if they agree. Gives, for each header, whether its loop has events.
    fn join_epochs(&mut self, cfg: &Cfg, epoch: fn(&mut Moment) -> &mut Epoch) -> Vec<bool> {
        let mut in_loop = vec![false; cfg.nodes.len()];
        for (block, end) in self.ends.iter_mut().enumerate() {
            if epoch(end).events > 0 {
                cfg.loops_around(block).for_each(|header| in_loop[header] = true);
            }
        }
        let mut starts = Vec::with_capacity(cfg.nodes.len());
        for (block, node) in cfg.nodes.iter().enumerate() {
            let changes_nothing = |&&from: &&BlockId| !in_loop[block] && cfg.dominates(block, from);
            let mut arriving = node
                .predecessors
                .iter()
                .filter(|from| !changes_nothing(from))
                .map(|&from| (from < block).then(|| *epoch(&mut self.ends[from])));
            let agreed = arriving.next().flatten().filter(|&first| arriving.all(|other| other == Some(first)));
            starts.push(agreed.unwrap_or(Epoch { block, events: 0 }));
            if epoch(&mut self.ends[block]).events == 0 {
                *epoch(&mut self.ends[block]) = starts[block];
            }
        }
        for moment in self.by_block.iter_mut().flatten().map(|site| &mut site.moment).chain(self.births.values_mut()) {
            if epoch(moment).events == 0 {
                *epoch(moment) = starts[moment.block];
            }
        }
        in_loop
    }
}

/// Whether a pointer could be a stray, or a good one that has a stray's value.
fn is_worth_following(pointer: Value) -> bool {
    pointer.ty().is_pointer()
        && match pointer.kind() {
            ValueKind::Argument | ValueKind::Instruction | ValueKind::Expression => true,
            ValueKind::Global | ValueKind::Alias => !pointer.name().starts_with(b".str"),
            _ => false,
        }
}

/// The pointer that an integer is an offset from, if it is made by adding to one and subtracting from it.
fn pointer_behind(integer: Value, depth: u32) -> Option<Value> {
    let operand = |index: usize| pointer_behind(integer.operand(index), depth.checked_sub(1)?);
    match integer.opcode() {
        Opcode::PtrToInt => Some(integer.operand(0)).filter(|pointer| pointer.ty().is_pointer()),
        Opcode::Add => operand(0).or_else(|| operand(1)),
        Opcode::Sub => operand(0).filter(|_| operand(1).is_none()),
        _ => None,
    }
}

/// Whether all that a contract asks is that its first two arguments have room for the third.
pub fn as_memory_call(contract: Contract<'static>) -> Option<MemoryCall> {
    let is_third = |size: memtether_contracts::Expr| size.node() == Node::Parameter(2);
    let mut call = MemoryCall { contract, is_copy: false, must_not_overlap: false };
    let mut covered = [false; 2];
    for rule in contract.rules() {
        match rule.effect {
            _ if rule.at.is_some() || rule.condition.is_some() => return None,
            Effect::Copies { size, to: 0 } if is_third(size) => call.is_copy = true,
            Effect::Writes { size, .. } | Effect::Reads { size } | Effect::Peeks { size } if is_third(size) => {}
            Effect::Compares { other: 1, unit: 1, limit: Some(size), terminated: false, .. } if is_third(size) => {
                covered[1] = true
            }
            Effect::Disjoint { .. } => call.must_not_overlap = true,
            Effect::Ensures(_) => continue,
            _ => return None,
        }
        *covered.get_mut(rule.parameter)? = true;
    }
    let is_covered = |(parameter, covered): (memtether_contracts::Parameter, bool)| {
        covered == (parameter.ty.shape() == memtether_contracts::Shape::Pointer)
    };
    let is_plain = contract.parameter_count() == 3 && !contract.has_after() && !contract.is_variadic();
    (is_plain && contract.parameters().zip(covered).all(is_covered)).then_some(call)
}

impl Finder<'_> {
    fn add(&mut self, at: Value, need: Need) {
        if self.checks_accesses || matches!(need, Need::Escapes(_) | Need::Copy(_)) {
            self.found.push(Site { at, moment: self.now, need });
        }
    }

    fn access(&mut self, at: Value, pointer: Value, size: u64, writes: bool) {
        if size > 0 {
            self.add(at, Need::Access(Access { at, pointer, size, writes }));
        }
    }

    /// A pointer also escapes as the integer that it has just been cast to.
    fn escapes(&mut self, at: Value, values: impl IntoIterator<Item = (Value, Destination)>) {
        let uncast =
            |(value, to): (Value, _)| (if value.opcode() == Opcode::PtrToInt { value.operand(0) } else { value }, to);
        let pointers: Vec<_> =
            values.into_iter().map(uncast).filter(|&(pointer, _)| is_worth_following(pointer)).collect();
        if !pointers.is_empty() {
            self.add(at, Need::Escapes(pointers));
            self.now.moves.events += 1;
        }
    }

    fn visit(&mut self, instruction: Value) {
        let (unit, operand) = (self.unit, |index: usize| instruction.operand(index));
        if let Some(access) = unit.plain_access(instruction) {
            if unit.is_unchecked(instruction) {
                return;
            }
            self.access(instruction, access.pointer, access.size, access.writes);
            let stored = match instruction.opcode() {
                Opcode::Load => None,
                Opcode::Store => Some(operand(0)),
                _ => instruction.operands().next_back(),
            };
            self.escapes(instruction, stored.map(|value| (value, Destination::Slot(access.pointer))));
            // Another thread may have freed something, and have said so here.
            let is_plain = matches!(instruction.opcode(), Opcode::Load | Opcode::Store) && !instruction.is_atomic();
            self.now.frees.events += u32::from(!is_plain);
            return;
        }
        match instruction.opcode() {
            Opcode::Call | Opcode::Invoke | Opcode::CallBranch => self.visit_call(instruction),
            Opcode::Fence => self.now.frees.events += 1,
            Opcode::Return if !instruction.previous().is_some_and(Value::is_must_tail) => {
                self.escapes(instruction, instruction.operands().map(|value| (value, Destination::Result)));
            }
            Opcode::InsertElement | Opcode::InsertValue => {
                self.escapes(instruction, [(operand(1), Destination::Unknown)])
            }
            Opcode::IntToPtr if instruction.ty().is_pointer() => {
                if let Some(origin) = pointer_behind(operand(0), 3) {
                    unit.before(instruction);
                    let moved = unit.index(unit.byte, origin, unit.sub(unit.to_word(operand(0)), unit.to_word(origin)));
                    self.escapes(instruction, [(moved, Destination::Unknown)]);
                }
            }
            Opcode::Gep
                if instruction.ty().kind() == TypeKind::Vector
                    && instruction.users().any(|it| it.intrinsic().is_none()) =>
            {
                let next = instruction.next().expect("it is no terminator");
                unit.before(next);
                let lane = |index: u64| (lanes::lane_pointer(unit, instruction, index), Destination::Unknown);
                self.escapes(next, (0..instruction.ty().length()).map(lane).collect::<Vec<_>>());
            }
            _ => {}
        }
    }

    fn visit_call(&mut self, call: Value) {
        let (unit, attributes) = (self.unit, &self.unit.attributes);
        if let Some(transfer) = Transfer::of(call) {
            return self.visit_transfer(call, transfer);
        }
        if call.intrinsic().is_some() || call.callee().is_some_and(runtime::is_ours) {
            return lanes::spans(unit, call).into_iter().flatten().for_each(|span| self.add(call, Need::Span(span)));
        }
        let contract = unit.contract_of(call);
        let mut passed = Vec::new();
        for (index, argument) in call.arguments().enumerate() {
            match call.type_of(Place::Parameter(index), attributes.by_value) {
                Some(ty) => self.access(call, argument, unit.module.size_of(ty), false),
                None => passed.push((argument, Destination::Argument(index))),
            }
        }
        match contract {
            _ if releases(call) => {}
            Some(contract) => {
                self.add(call, as_memory_call(contract).map_or(Need::Library(contract), Need::MemoryCall))
            }
            None => self.escapes(call, passed),
        }
        let has = |attribute| call.has(Place::Function, attribute);
        let keeps_blocks = has(attributes.no_sync) && (has(attributes.no_free) || call.only_reads_memory())
            || contract.is_some_and(|contract| !contract.may_free() && has(attributes.no_free));
        self.now.frees.events += u32::from(!keeps_blocks);
        self.now.moves.events += u32::from(!call.only_reads_memory());
        self.now.stops += u32::from(!has(attributes.will_return) || !has(attributes.no_unwind));
    }

    fn visit_transfer(&mut self, call: Value, transfer: Transfer) {
        let unit = self.unit;
        if unit.is_unchecked(call) {
            return;
        }
        let is_written_call = call.metadata(unit.marks.written_call).is_some();
        let memory_call = unit.contracts.named(transfer.function.as_bytes()).and_then(as_memory_call);
        match (transfer.size.integer(), memory_call) {
            (Some(size @ 0..), _) if size <= LONGEST_PLAIN_COPY || !is_written_call => {
                transfer.sides().for_each(|(pointer, writes)| self.access(call, pointer, size as u64, writes));
                self.add(call, Need::Copy(transfer));
            }
            (_, Some(memory_call)) => self.add(call, Need::MemoryCall(memory_call)),
            (_, None) => {
                let span = |(pointer, writes)| Need::Span(Span { pointer, size: transfer.size, writes });
                transfer.sides().for_each(|side| self.add(call, span(side)));
            }
        }
        self.now.moves.events += 1;
    }
}

pub fn releases(call: Value) -> bool {
    call.callee().is_some_and(|it| it.is_declaration() && RELEASING.iter().any(|name| is_named(it, name)))
}

/// A mangled name matches by its start, which leaves out the parameters.
fn is_named(function: Value, name: &[u8]) -> bool {
    function.name() == name || name.starts_with(b"_Z") && function.name().starts_with(name)
}
