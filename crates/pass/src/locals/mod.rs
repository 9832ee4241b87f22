//! Moves each local whose address is used off the real stack, into a slot with a descriptor of its own.
//!
//! There an overflow cannot reach a return address, the next call does not hide a use after return, and `longjmp`,
//! exceptions and fibers leave nothing stale under another function's frame.

mod reach;
mod scope;

pub use reach::{Reaches, reach};

use crate::cfg::Cfg;
use crate::guards::{Conditions, Guards};
use crate::pointers::{ends_dynamic_locals, lifetime_marker};
use crate::runtime::{Entry, is_ours};
use crate::uninit;
use crate::unit::{Unit, after, after_allocas};
use memtether_abi::layout::{descriptor, locals, thread};
use memtether_abi::{Checks, Id};
use memtether_finding::Segment;
use memtether_llvm::{Opcode, Place, Predicate, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use scope::{Positions, Scope};

#[derive(Clone, Copy)]
pub struct Local {
    pub id: Value,
    pub size: u64,
    /// Its own function may use it while it is out of scope.
    pub is_outlived: bool,
}

#[derive(Default)]
pub struct Locals {
    /// By the pointers that have replaced their `alloca`s.
    pub moved: FxHashMap<Value, Local>,
    /// The instructions at which one stops being accessible.
    pub endings: FxHashSet<Value>,
}

struct Mover<'a, 'g> {
    unit: &'a Unit,
    function: Value,
    guards: &'a mut Guards<'g>,
    /// The instructions before which the function must let go of what it has.
    exits: Vec<Value>,
    locals: Locals,
}

/// Puts the function's fixed `alloca`s first, where splitting its entry block leaves them, and gives each parameter that
/// is passed in memory one, if it will need a slot.
pub fn prepare(unit: &Unit, function: Value) {
    let first_other = after_allocas(function);
    let later = core::iter::successors(Some(first_other), |it| it.next());
    for alloca in later.filter(|&it| it.opcode() == Opcode::Alloca && it.operand(0).is_constant()).collect::<Vec<_>>() {
        alloca.move_before(first_other);
    }
    for (index, parameter) in function.parameters().enumerate() {
        let Some(ty) = function.type_of(Place::Parameter(index), unit.attributes.by_value) else { continue };
        let size = unit.module.size_of(ty);
        if is_exposed(unit, parameter, size) {
            let alignment = function.number_of(Place::Parameter(index), unit.attributes.alignment).unwrap_or(1);
            unit.before(after_allocas(function));
            let copy = unit.alloca(ty).aligned(alignment);
            parameter.debug_variable().inspect(|&variable| copy.attach_debug_node(unit.marks.variable, variable));
            parameter.replace_with(copy);
            unit.copy(copy, parameter, unit.number(size), alignment);
        }
    }
}

fn is_exposed(unit: &Unit, storage: Value, size: u64) -> bool {
    reach(unit, storage).is_none_or(|reach| reach > size) && !only_marks_the_stack(unit, storage, size)
}

fn stores(instruction: Value, value: Value) -> bool {
    instruction.opcode() == Opcode::Store && instruction.operand(0) == value
}

/// Programs take the address of a small local to measure their stack. That must stay on the real one.
fn only_marks_the_stack(unit: &Unit, storage: Value, size: u64) -> bool {
    let is_followed = |variable: Value| {
        let only_looks = |it: Value| {
            matches!(it.opcode(), Opcode::PtrToInt | Opcode::ICmp | Opcode::Return) || it.callee().is_some_and(is_ours)
        };
        let goes_on = |load: Value| load.users().any(|it| !only_looks(it) && !stores(it, load));
        variable.opcode() == Opcode::Alloca && variable.users().any(|it| it.opcode() == Opcode::Load && goes_on(it))
    };
    let is_kept = |user: Value| stores(user, storage) && !is_followed(user.operand(1));
    let is_idle = |user: Value| reach::reach_of_use(unit, storage, user) == Some(0);
    let is_measured = |user: Value| user.opcode() == Opcode::PtrToInt;
    let is_accessed = |user: Value| reach::reach_of_use(unit, storage, user).is_some_and(|reach| reach <= size);
    let is_marker = |user: Value| user.opcode() == Opcode::Store && uninit::marked_local(user.operand(0)).is_some();
    size <= 8
        && storage.users().any(|user| is_kept(user) || is_measured(user))
        && (storage.users().all(|user| is_idle(user) || is_kept(user) || is_measured(user) || is_marker(user))
            || storage.users().all(|user| is_accessed(user) || is_measured(user)))
}

pub fn move_off_stack(unit: &Unit, function: Value, cfg: &Cfg, guards: &mut Guards) -> Locals {
    let (mut positions, mut exits) = (Positions::default(), Vec::new());
    let (mut allocas, mut restores, mut arrivals) = (Vec::new(), Vec::new(), Vec::new());
    let (mut trusts_markers, mut returns_twice) = (true, false);
    for (position, instruction) in cfg.nodes.iter().flat_map(|node| node.block.instructions()).enumerate() {
        positions.insert(instruction, position);
        match instruction.opcode() {
            Opcode::Alloca if !unit.is_unchecked(instruction) => allocas.push(instruction),
            Opcode::Return | Opcode::Resume => {
                exits.push(instruction.previous().filter(|it| it.is_must_tail()).unwrap_or(instruction))
            }
            Opcode::Call | Opcode::Invoke => {
                trusts_markers &=
                    lifetime_marker(instruction).is_none_or(|(storage, _)| storage.opcode() == Opcode::Alloca);
                if instruction.has(Place::Function, unit.attributes.returns_twice) {
                    returns_twice = true;
                    arrivals.push(instruction);
                } else if instruction.callee().is_some_and(|callee| callee.name() == b"__cxa_begin_catch") {
                    arrivals.push(instruction);
                } else if ends_dynamic_locals(instruction) {
                    restores.push(instruction);
                }
            }
            _ => {}
        }
    }
    let mut mover = Mover { unit, function, guards, exits, locals: Locals::default() };
    arrivals.into_iter().for_each(|call| mover.release_abandoned_frames_after(call));
    if function.has(Place::Function, unit.attributes.unsplit_coroutine) || unit.refuses_address_checks(function) {
        return mover.locals;
    }
    let fixed_size = |alloca: Value| unit.alloca_size(alloca).filter(|_| alloca.block() == function.entry());
    let (fixed, dynamic): (Vec<_>, Vec<_>) = allocas.into_iter().partition(|&alloca| fixed_size(alloca).is_some());
    let mut plans = Vec::new();
    for (alloca, size) in fixed.into_iter().filter_map(|alloca| Some((alloca, fixed_size(alloca)?))) {
        let is_exposed = is_exposed(unit, alloca, size);
        // Only the optimiser makes a direct use of a variable outside its scope.
        let must_move =
            is_exposed || uninit::must_leave_the_stack(unit, alloca) && !only_marks_the_stack(unit, alloca, size);
        if must_move || unit.optimizes {
            let mut scope = Scope::of(cfg, &positions, alloca, trusts_markers);
            scope.is_bracketed &= !returns_twice;
            plans.extend((must_move || scope.is_outlived).then_some((alloca, size, scope)));
        }
    }
    // Nothing that is erased below may be the place to build at.
    unit.before(after_allocas(function));
    unit.locate(None);
    let start = unit.freeze(unit.bit.zero());
    plans.into_iter().for_each(|(alloca, size, scope)| mover.move_fixed(alloca, size, &scope, start));
    mover.move_dynamic(&dynamic, &restores, start);
    unit.erase(start);
    mover.locals
}

impl Mover<'_, '_> {
    /// Takes the next slot of the class's ring, and gives its address and id.
    fn take_slot(&mut self, class: usize, record: Value, anchor: Value) -> (Value, Value) {
        let unit = self.unit;
        let cursor = unit.thread_field(thread::CURSORS + class * size_of::<Id>());
        let next = unit.to_word(unit.read(unit.int, cursor));
        let is_taken = unit.compare(unit.block_end(next), Predicate::NotEqual, unit.number(locals::FREE));
        let id = self.guards.choose(is_taken, next, || unit.ask(Entry::FindLocalSlot, &[next, unit.number(class)]));
        unit.write(unit.resize(unit.plus(id, Id::STEP.into()), unit.int), cursor);
        let address = unit.read(unit.pointer, unit.descriptor_field(id, descriptor::START));
        // Volatile, as link-time optimisation cannot tell that the runtime reads these.
        unit.write(address, anchor).volatile();
        if unit.checks.has(Checks::UNINIT) {
            let era = unit.read(unit.word, unit.thread_field(thread::ERA));
            unit.write(era, unit.at_offset(anchor, locals::BIRTH as i64)).volatile();
        }
        unit.write(anchor, unit.descriptor_field(id, descriptor::ANCHOR)).volatile();
        unit.write(record, unit.descriptor_field(id, descriptor::RECORD)).volatile();
        (address, id)
    }

    fn set_end(&self, id: Value, end: Value) -> Value {
        self.unit.write(end, self.unit.descriptor_field(id, descriptor::END)).volatile()
    }

    fn move_fixed(&mut self, alloca: Value, size: u64, scope: &Scope, function_start: Value) {
        let unit = self.unit;
        let Some(class) = locals::class_of(size as usize, alloca.alignment() as usize) else { return };
        let (record, anchor) =
            (unit.variable_record(alloca, Segment::Stack, size), unit.frame_slot(self.function, unit.word.array(2)));
        unit.before(if scope.is_bracketed { scope.starts[0] } else { function_start });
        let (address, id) = self.take_slot(class, record, anchor);
        let end = || unit.at_offset(address, size as i64);
        if scope.is_bracketed {
            self.set_end(id, end());
            scope.early.iter().for_each(|arithmetic| arithmetic.move_before(scope.starts[0]));
        } else {
            self.set_end(id, if scope.starts.is_empty() { end() } else { unit.number(locals::OUT_OF_SCOPE) });
            for &marker in &scope.starts {
                unit.before(marker);
                self.set_end(id, end());
            }
            for &exit in &self.exits {
                unit.before(exit);
                self.set_end(id, unit.number(locals::FREE));
            }
        }
        for &marker in &scope.ends {
            unit.before(marker);
            let ending =
                self.set_end(id, unit.number(if scope.is_bracketed { locals::FREE } else { locals::OUT_OF_SCOPE }));
            self.locals.endings.insert(ending);
        }
        replace(unit, alloca, address, anchor);
        self.locals.moved.insert(address, Local { id, size, is_outlived: scope.is_outlived });
    }

    /// Each leaves a small node on the real stack, whose address tells whether a `stackrestore` ends it.
    fn move_dynamic(&mut self, allocas: &[Value], restores: &[Value], function_start: Value) {
        if allocas.is_empty() {
            return;
        }
        let unit = self.unit;
        let newest = unit.frame_slot(self.function, unit.pointer);
        unit.before(function_start);
        unit.write(unit.pointer.zero(), newest);
        for &alloca in allocas {
            unit.before_on_its_line(alloca);
            let size =
                unit.scaled(unit.to_word(alloca.operand(0)), unit.module.size_of(alloca.allocated_type()) as i64);
            // In the entry block, a constant count would make the node a part of the fixed frame.
            let one = unit.freeze(unit.small_number(1));
            let (node, record) = (unit.alloca(unit.pointer.array(3)), unit.variable_record(alloca, Segment::Stack, 0));
            node.set_operand(0, one);
            let address = unit.ask(Entry::DynamicLocal, &[node, newest, size, unit.number(alloca.alignment()), record]);
            replace(unit, alloca, address, node);
        }
        let releases = restores.iter().map(|&restore| (restore, restore.operand(0)));
        for (at, limit) in releases.chain(self.exits.iter().map(|&exit| (exit, unit.number(-1)))) {
            unit.before(at);
            self.locals.endings.insert(unit.ask(Entry::ReleaseDynamicLocals, &[newest, limit]));
        }
    }

    /// `longjmp` and exceptions leave functions without running their exits.
    fn release_abandoned_frames_after(&mut self, call: Value) {
        let unit = self.unit;
        unit.before(after(call, self.function));
        if call.ty() == unit.int {
            let came_back = unit.compare(call, Predicate::NotEqual, unit.int.zero());
            let conditions = Conditions::of(unit, came_back);
            self.guards.add(conditions, || {
                unit.ask(Entry::Unwound, &[]);
            });
        } else {
            unit.ask(Entry::Unwound, &[]);
        }
    }
}

/// `anchor` holds `address`, which is where a debugger looks.
fn replace(unit: &Unit, alloca: Value, address: Value, anchor: Value) {
    alloca
        .users()
        .filter(|&user| lifetime_marker(user).is_some())
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|it| unit.erase(it));
    alloca.debug_through(anchor);
    alloca.replace_with(address);
    unit.erase(alloca);
}
