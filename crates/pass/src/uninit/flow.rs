//! Finds where a function uses values, and which of those could be unwritten.

use super::rules;
use super::window::Window;
use crate::cfg::{BlockId, Cfg};
use crate::locals::Locals;
use crate::pointers::{Transfer, lifetime_marker, root};
use crate::runtime::{Entry, is_ours};
use crate::unit::Unit;
use memtether_abi::Usage;
use memtether_llvm::{Opcode, Place, Value, ValueKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// A value that is used on more separate paths than this is checked again on the rest.
const MOST_VOUCHERS: usize = 64;

#[derive(Clone, Copy)]
pub struct Point {
    block: BlockId,
    index: u32,
    /// Two points with the same one have no write between them.
    pub version: u32,
}

impl Point {
    /// Just after the instruction's own uses have been checked.
    pub fn later(self) -> Self {
        Self { index: self.index + 1, ..self }
    }
}

pub struct Flow<'a> {
    unit: &'a Unit,
    cfg: &'a Cfg,
    /// The program's own, in order of dominance.
    pub instructions: Vec<Value>,
    /// Each instruction that uses a value, the value, and what for.
    pub uses: Vec<(Value, Value, Usage)>,
    points: FxHashMap<Value, Point>,
    /// The uses that would have reported a value, after which it counts as written.
    vouchers: FxHashMap<Value, Vec<Point>>,
    suspects: FxHashSet<Value>,
    /// For each pointer, a block from which on it is known to be this far into an aligned word.
    phases: FxHashMap<Value, (BlockId, i64)>,
    locals: &'a Locals,
    /// The locals that stay on the real stack, and have their shadows beside them.
    pub simple: FxHashSet<Value>,
    /// Those that need none.
    trusted: FxHashSet<Value>,
}

impl<'a> Flow<'a> {
    pub fn new(unit: &'a Unit, function: Value, cfg: &'a Cfg, locals: &'a Locals) -> Self {
        let (points, vouchers, suspects, phases) = Default::default();
        let all_simple = function.entry().instructions().filter(|&it| super::markers::is_simple(it));
        let (trusted, simple) = all_simple.partition(|&local| holds_only_a_checked_pointer(unit, function, local));
        let mut flow = Self {
            unit,
            cfg,
            instructions: Vec::new(),
            uses: Vec::new(),
            points,
            vouchers,
            suspects,
            phases,
            locals,
            simple,
            trusted,
        };
        let mut version = 0;
        for &block in &cfg.by_dominance {
            version += 1;
            for (instruction, index) in cfg.nodes[block].block.instructions().zip(0..) {
                flow.points.insert(instruction, Point { block, index, version });
                if !unit.is_unchecked(instruction) || instruction.next().is_none() {
                    flow.visit(instruction);
                    version += u32::from(may_write(unit, instruction));
                }
            }
        }
        flow.spread_suspicion(function);
        flow
    }

    pub fn point(&self, instruction: Value) -> Point {
        self.points[&instruction]
    }

    pub fn is_in_block_of(&self, value: Value, point: Point) -> bool {
        self.points.get(&value).is_some_and(|it| it.block == point.block)
    }

    pub fn is_suspect(&self, value: Value, at: Point) -> bool {
        self.suspects.contains(&value) && !self.is_vouched_for(value, at)
    }

    pub fn is_ever_suspect(&self, value: Value) -> bool {
        self.suspects.contains(&value)
    }

    /// The point at which a phi takes its input from a block.
    pub fn end_of(&self, block: memtether_llvm::Block) -> Option<Point> {
        self.cfg.id(block).map(|id| self.point(self.cfg.terminator(id)).later())
    }

    /// How far into an aligned word a pointer is, if the program has promised that.
    pub fn phase(&self, pointer: Value, alignment: u64, at: Value) -> Option<u64> {
        let (base, offset) = self.unit.strip_constants(pointer);
        let known = self.phases.get(&base).filter(|(from, _)| self.cfg.dominates(*from, self.point(at).block));
        let phase = if self.is_private(base) { Some(0) } else { known.map(|it| it.1) };
        (alignment >= 8).then_some(0).or(phase.map(|phase| phase.wrapping_add(offset) as u64 % 8))
    }

    /// For a quick test of a load only. If a pointer is aligned on just some paths, a neighbour's bit is tested on the others.
    pub fn with_likely_phase(&self, window: Window) -> Window {
        let (base, offset) = self.unit.strip_constants(window.pointer);
        let likely = self.phases.get(&base).map(|it| it.1.wrapping_add(offset) as u64 % 8);
        Window { phase: window.phase.or(likely), ..window }
    }

    /// Whether it points into a local or a new block, which is aligned, and most likely unwritten and this thread's alone.
    pub fn is_private(&self, pointer: Value) -> bool {
        let base = self.unit.strip_constants(pointer).0;
        self.locals.moved.contains_key(&base) || is_new_block(self.unit, base)
    }

    fn visit(&mut self, instruction: Value) {
        let unit = self.unit;
        self.instructions.push(instruction);
        if let Some(access) = unit.plain_access(instruction) {
            self.add_use(instruction, access.pointer, Usage::Address);
            if instruction.alignment() >= 8 && self.phase(access.pointer, 1, instruction).is_none() {
                let (base, offset) = unit.strip_constants(access.pointer);
                self.phases.insert(base, (self.point(instruction).block, offset.wrapping_neg()));
            }
        } else if let Some(transfer) = Transfer::of(instruction) {
            self.add_use(instruction, transfer.size, Usage::Argument);
            transfer.sides().for_each(|(pointer, _)| self.add_use(instruction, pointer, Usage::Address));
        } else if is_programs_call(instruction) {
            self.add_use(instruction, instruction.called_value(), Usage::Address);
            for (index, argument) in instruction.arguments().enumerate() {
                if argument.ty().is_pointer() && instruction.has(Place::Parameter(index), unit.attributes.no_undef) {
                    self.add_use(instruction, argument, Usage::Argument);
                }
            }
        } else if matches!(instruction.opcode(), Opcode::Branch | Opcode::Switch)
            && instruction.successors().len() > 1
            && !unit.is_unchecked(instruction)
        {
            match instruction.successors().find_map(|block| report_in(unit, block)) {
                None => self.add_use(instruction, instruction.operand(0), Usage::Branch),
                Some(report) if Entry::CheckIndex.is_called_by(report) => {
                    self.add_use(instruction, instruction.operand(0), Usage::Address)
                }
                Some(_) => {}
            }
        }
    }

    fn add_use(&mut self, at: Value, value: Value, usage: Usage) {
        if !value.is_constant() && !self.is_vouched_for(value, self.point(at).later()) {
            self.uses.push((at, value, usage));
            self.vouch(value, self.point(at), 4);
        }
    }

    /// Also for the operands of which every bit counts.
    fn vouch(&mut self, value: Value, at: Point, depth: u32) {
        if value.is_constant() || self.is_vouched_for(value, at.later()) {
            return;
        }
        let vouchers = self.vouchers.entry(value).or_default();
        vouchers.extend((vouchers.len() < MOST_VOUCHERS).then_some(at));
        let takes_bits = |user: Value| matches!(user.opcode(), Opcode::And | Opcode::LShr | Opcode::Trunc);
        match value.opcode() {
            _ if depth == 0 => {}
            Opcode::ZExt | Opcode::SExt | Opcode::Add | Opcode::Sub | Opcode::Gep | Opcode::FCmp => {
                value.operands().for_each(|operand| self.vouch(operand, at, depth - 1));
            }
            // A comparison of a word of bitfields may look at only some of them.
            Opcode::ICmp => {
                for operand in value.operands().filter(|it| !it.is_constant() && !it.users().take(16).any(takes_bits)) {
                    self.vouch(operand, at, depth - 1);
                }
            }
            _ => {}
        }
    }

    fn is_vouched_for(&self, value: Value, at: Point) -> bool {
        let comes_before = |it: &Point| {
            if it.block == at.block { it.index < at.index } else { self.cfg.dominates(it.block, at.block) }
        };
        self.vouchers.get(&value).is_some_and(|vouchers| vouchers.iter().rev().any(comes_before))
    }

    fn spread_suspicion(&mut self, function: Value) {
        let all = function.parameters().chain(self.instructions.iter().copied());
        let mut pending: Vec<_> = all.filter(|&it| self.is_source(it, function)).collect();
        self.suspects.extend(&pending);
        while let Some(value) = pending.pop() {
            for user in value.users() {
                let Some(&point) = self.points.get(&user).filter(|_| !self.suspects.contains(&user)) else { continue };
                let reaches = if user.opcode() == Opcode::Phi {
                    let mut edges = user.incoming().filter(|it| it.0 == value).filter_map(|it| self.end_of(it.1));
                    edges.any(|end| !self.is_vouched_for(value, end))
                } else {
                    rules::propagates(self.unit, user) && !self.is_vouched_for(value, point)
                };
                if reaches && self.unit.shadow_type(user.ty()).is_some() {
                    self.suspects.insert(user);
                    pending.push(user);
                }
            }
        }
    }

    fn is_source(&self, value: Value, function: Value) -> bool {
        let (unit, is_pointer) = (self.unit, value.ty().is_pointer());
        unit.shadow_type(value.ty()).is_some()
            && match value.opcode() {
                _ if value.kind() == ValueKind::Argument => {
                    let index = function.parameters().position(|it| it == value).unwrap_or_default();
                    if is_pointer {
                        !function.has(Place::Parameter(index), unit.attributes.no_undef)
                    } else {
                        super::calls::can_hand_over(unit, index, value.ty())
                    }
                }
                Opcode::Load => {
                    let base = root(value.operand(0));
                    value.operand(0).ty().is_pointer()
                        && !value.is_atomic()
                        && !(base.kind() == ValueKind::Global && base.is_constant_global())
                        && (base.opcode() != Opcode::Alloca
                            || self.simple.contains(&base)
                            || is_pointer && !self.trusted.contains(&base))
                }
                Opcode::IntToPtr => !value.users().all(|user| user.is_instruction() && unit.is_unchecked(user)),
                Opcode::ExtractValue | Opcode::ExtractElement => is_pointer,
                _ if Entry::Unwritten.is_called_by(value) => true,
                _ if !is_programs_call(value) || value.called_value().kind() == ValueKind::Assembly => false,
                _ if value.is_must_tail() || unit.contract_of(value).is_some() => false,
                _ if is_pointer => !value.has(Place::Result, unit.attributes.no_alias),
                _ => super::calls::can_hand_over(unit, 0, value.ty()),
            }
    }
}

/// Without optimisation, each parameter is kept in a local. The caller has checked one that is a pointer.
fn holds_only_a_checked_pointer(unit: &Unit, function: Value, local: Value) -> bool {
    let is_checked = |value: Value| {
        let position = function.parameters().position(|it| it == value);
        position.is_some_and(|index| function.has(Place::Parameter(index), unit.attributes.no_undef))
    };
    local.allocated_type().is_pointer()
        && local.users().all(|it| it.opcode() != Opcode::Store || is_checked(it.operand(0)))
}

fn is_new_block(unit: &Unit, pointer: Value) -> bool {
    let allocates = |it: Value| it.is_declaration() && [&b"malloc"[..], b"_Znwm", b"_Znam"].contains(&it.name());
    unit.optimizes && pointer.callee().is_some_and(allocates)
}

pub fn is_programs_call(instruction: Value) -> bool {
    instruction.is_call() && instruction.intrinsic().is_none() && !instruction.callee().is_some_and(is_ours)
}

/// If a block is the failure of another check, the branch to it is none of the program's.
fn report_in(unit: &Unit, block: memtether_llvm::Block) -> Option<Value> {
    let call = block.instructions().take(8).find(|it| it.is_call() && it.intrinsic().is_none())?;
    call.callee()
        .is_some_and(|callee| is_ours(callee) && callee.has(Place::Function, unit.attributes.cold))
        .then_some(call)
}

fn may_write(unit: &Unit, instruction: Value) -> bool {
    unit.plain_access(instruction).is_some_and(|access| access.writes)
        || instruction.is_call()
            && !instruction.only_reads_memory()
            && lifetime_marker(instruction).is_none()
            && !instruction.callee().is_some_and(is_ours)
}
