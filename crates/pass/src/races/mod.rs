//! The thread checks. They are added last, to whatever the other checks have left of the program's own accesses.
//!
//! Accesses between two calls cannot be told apart by any other thread, so they are checked together, behind one test
//! of whether the thread needs checks at all.

mod context;
mod filters;

use crate::locals::reach;
use crate::pointers::{self, Transfer};
use crate::runtime::{Entry, is_ours};
use crate::unit::{Unit, after, after_allocas};
use filters::Filters;
use memtether_abi::races::atomic::{ACQUIRES, LOADS, RELEASES, STORES};
use memtether_abi::{Bytes, layout, races};
use memtether_llvm::{Opcode, Ordering, Place, Predicate, Value, ValueKind};
use rustc_hash::FxHashMap;

/// A longer group would keep too many addresses in registers.
const LONGEST_GROUP: usize = 6;

/// The sizes that have entries of their own, for a read and for a write.
const USUAL_SIZES: [(i64, [Entry; 2]); 5] = [
    (1, [Entry::RaceRead1, Entry::RaceWrite1]),
    (2, [Entry::RaceRead2, Entry::RaceWrite2]),
    (4, [Entry::RaceRead4, Entry::RaceWrite4]),
    (8, [Entry::RaceRead8, Entry::RaceWrite8]),
    (16, [Entry::RaceRead16, Entry::RaceWrite16]),
];

#[derive(Clone, Copy)]
struct Access {
    instruction: Value,
    pointer: Value,
    size: Value,
    writes: bool,
}

enum Work {
    Accesses(Vec<Access>),
    Atomic,
    Call,
}

struct Watcher<'a> {
    unit: &'a Unit,
    function: Value,
    /// The address of the thread's key.
    key: Value,
    context: Value,
    is_shared: FxHashMap<Value, bool>,
}

pub fn check(unit: &Unit, function: Value) {
    unit.before(after_allocas(function));
    let key = unit.thread_field(layout::thread::RACE_KEY);
    let context = unit.index(unit.byte, key, unit.number(layout::thread::RACE_CONTEXT - layout::thread::RACE_KEY));
    let context = context::keep(unit, function, context);
    let mut watcher = Watcher { unit, function, key, context, is_shared: FxHashMap::default() };
    let work: Vec<_> = function.blocks().collect::<Vec<_>>().into_iter().flat_map(|it| watcher.plan(it)).collect();
    // Backwards, so that each split moves few instructions.
    for (instruction, work) in work.into_iter().rev() {
        match work {
            Work::Accesses(group) => watcher.check_group(instruction, &group),
            Work::Atomic => watcher.atomic(instruction),
            Work::Call => watcher.call(instruction),
        }
    }
}

fn effects_of(ordering: Ordering) -> u32 {
    match ordering {
        Ordering::Acquire => ACQUIRES,
        Ordering::Release => RELEASES,
        Ordering::AcquireRelease | Ordering::Sequential => ACQUIRES | RELEASES,
        Ordering::Other => 0,
    }
}

impl Watcher<'_> {
    /// What to add before, or around, each instruction of a block.
    fn plan(&mut self, block: memtether_llvm::Block) -> Vec<(Value, Work)> {
        let unit = self.unit;
        // Clang leaves it off a function that is declared `no_sanitize("thread")`, whose atomics still synchronise.
        let checks_plain = self.function.has(Place::Function, unit.attributes.sanitize_thread);
        let (mut work, mut group) = (Vec::new(), Vec::<Access>::new());
        for instruction in block.instructions().collect::<Vec<_>>() {
            let is_atomic = match instruction.opcode() {
                Opcode::Load | Opcode::Store => instruction.is_atomic(),
                Opcode::AtomicUpdate | Opcode::CompareExchange | Opcode::Fence => true,
                _ => false,
            };
            let is_call = instruction.is_call() && instruction.intrinsic().is_none();
            let may_synchronise =
                !instruction.callee().is_some_and(is_ours) || Entry::Request.is_called_by(instruction);
            let is_boundary = is_atomic || is_call && may_synchronise;
            if !group.is_empty() && (is_boundary || instruction.next().is_none() || group.len() >= LONGEST_GROUP) {
                work.push((instruction, Work::Accesses(core::mem::take(&mut group))));
            }
            if unit.is_unchecked(instruction) && !is_call {
                continue;
            }
            if is_boundary {
                work.push((instruction, if is_atomic { Work::Atomic } else { Work::Call }));
            } else if checks_plain {
                for access in self.accesses(instruction) {
                    let same = group.iter_mut().find(|it| (it.pointer, it.size) == (access.pointer, access.size));
                    match same {
                        Some(earlier) if access.writes && !earlier.writes => *earlier = access,
                        Some(_) => {}
                        None => group.push(access),
                    }
                }
            }
        }
        // A group must be checked before what is added in front of the call that ends it.
        for index in (1..work.len()).filter(|&index| work[index].0 == work[index - 1].0).collect::<Vec<_>>() {
            work.swap(index - 1, index);
        }
        work
    }

    fn accesses(&mut self, instruction: Value) -> Vec<Access> {
        let unit = self.unit;
        let mut accesses = Vec::new();
        if let Some(plain) = unit.plain_access(instruction) {
            let mut size = unit.number(plain.size);
            // A destructor begins by storing the table that its object mostly has already, while other threads may
            // still be making virtual calls.
            if plain.writes && plain.size == 8 && is_virtual_table(instruction.operand(0)) {
                unit.before(instruction);
                let changes =
                    unit.compare(unit.read(unit.pointer, plain.pointer), Predicate::NotEqual, instruction.operand(0));
                size = unit.select(changes, size, unit.number(0));
            }
            accesses.push(Access { instruction, pointer: plain.pointer, size, writes: plain.writes });
        } else if let Some(transfer) = Transfer::of(instruction) {
            accesses.extend(transfer.sides().map(|(pointer, writes)| Access {
                instruction,
                pointer,
                size: transfer.size,
                writes,
            }));
        }
        accesses.retain(|access| self.may_be_shared(pointers::root(access.pointer)));
        accesses
    }

    fn may_be_shared(&mut self, root: Value) -> bool {
        const COUNTERS: [&[u8]; 3] = [b"__llvm_gcov", b"__profc_", b"__sancov"];
        match root.kind() {
            ValueKind::Global => !root.is_constant_global() && !COUNTERS.iter().any(|it| root.name().starts_with(it)),
            _ if root.opcode() == Opcode::Alloca => *self
                .is_shared
                .entry(root)
                .or_insert_with(|| !self.unit.is_unchecked(root) && reach(self.unit, root).is_none()),
            _ => true,
        }
    }

    /// Builds code before an instruction that runs only if a condition, built just before that, holds.
    fn when(&self, condition: Value, before: Value, is_rare: bool, build: impl FnOnce(Value)) {
        let unit = self.unit;
        let (head, tail, body) = (before.block(), before.split_block(), self.function.append_block());
        let jump = head.terminator();
        unit.before(jump);
        let weights = [1, if is_rare { 1 << 10 } else { 2 }].map(|weight| unit.small_number(weight));
        unit.branch(condition, body, tail)
            .set_metadata(unit.marks.weights, Some(unit.module.node("branch_weights", &weights)));
        unit.at_end(body);
        let end = unit.jump(tail);
        unit.erase(jump);
        unit.before(end);
        build(end);
    }

    /// `build` gets the thread's key, and the instruction to build before.
    fn when_watched(&self, before: Value, build: impl FnOnce(Value, Value)) {
        let unit = self.unit;
        unit.before(before);
        let key = unit.read(unit.word, self.key);
        self.when(unit.compare(key, Predicate::NotEqual, unit.number(0)), before, false, |end| build(key, end));
    }

    fn check_group(&self, before: Value, group: &[Access]) {
        let unit = self.unit;
        self.when_watched(before, |key, end| {
            let mut filters = Filters::new(unit, key);
            for access in group {
                unit.before(end);
                match filters.is_news(access) {
                    Some(is_news) => self.when(is_news, end, true, |_| self.tell(access)),
                    None => self.tell(access),
                }
            }
        });
    }

    fn tell(&self, access: &Access) {
        let unit = self.unit;
        unit.locate(unit.line_of(access.instruction));
        if let Some((_, entries)) = USUAL_SIZES.iter().find(|row| access.size.integer() == Some(row.0)) {
            unit.ask(entries[usize::from(access.writes)], &[access.pointer, self.context]);
        } else {
            let writes = Bytes { size: 0, writes: access.writes }.pack() as i64;
            let bytes = unit.plus(unit.scaled(unit.to_word(access.size), Bytes::UNIT as i64), writes);
            unit.ask(Entry::RaceRange, &[access.pointer, bytes, self.context]);
        }
    }

    fn atomic(&self, instruction: Value) {
        let unit = self.unit;
        unit.before_on_its_line(instruction);
        let Some(access) = unit.plain_access(instruction) else {
            if instruction.opcode() == Opcode::Fence && !instruction.is_for_signals_only() {
                unit.ask(Entry::Fence, &[unit.small_number(effects_of(instruction.ordering()))]);
            }
            return;
        };
        unit.ask(Entry::BeginAtomic, &[access.pointer, unit.number(access.size)]);
        unit.before(after(instruction, self.function));
        unit.locate(unit.line_of(instruction));
        let effects = |does: u32, ordering| unit.small_number(does | effects_of(ordering));
        let effects = match instruction.opcode() {
            Opcode::Load => effects(LOADS, instruction.ordering()),
            Opcode::Store => effects(STORES, instruction.ordering()),
            Opcode::AtomicUpdate => effects(LOADS | STORES, instruction.ordering()),
            _ => {
                let [success, failure] = instruction.exchange_orderings();
                unit.select(unit.field(instruction, 1), effects(LOADS | STORES, success), effects(LOADS, failure))
            }
        };
        unit.ask(Entry::FinishAtomic, &[self.context, effects]);
    }

    fn call(&self, call: Value) {
        let unit = self.unit;
        if call.is_must_tail() {
            return;
        }
        if let Some((object, releases, acquires)) = synchronises(call) {
            unit.before(call);
            releases.then(|| unit.ask(Entry::Release, &[object]));
            unit.before(after(call, self.function));
            acquires.then(|| unit.ask(Entry::Acquire, &[object]));
        } else if let Some(contract) =
            unit.contract_of(call).filter(|it| races::accesses_for_caller(it.name().as_bytes()))
            && self.function.has(Place::Function, unit.attributes.sanitize_thread)
        {
            let (list, count) = (unit.argument_list(self.function, call.arguments().len()), call.arguments().len());
            let tell = |before: Value, result: Option<Value>| {
                self.when_watched(before, |_, _| {
                    unit.locate(call.location());
                    unit.list_arguments(list, call, &[]);
                    let (contract, is_after) =
                        (unit.contract_constant(contract), unit.number(u8::from(result.is_some())));
                    unit.ask(
                        Entry::RaceCall,
                        &[contract, list, unit.number(count), result.unwrap_or(is_after), is_after, self.context],
                    );
                });
            };
            if contract.has_after() && (call.ty().is_pointer() || call.ty().integer_bits().is_some()) {
                tell(after(call, self.function), Some(call));
            }
            tell(call, None);
        }
    }
}

fn is_virtual_table(value: Value) -> bool {
    value.is_constant() && value.ty().is_pointer() && pointers::root(value).name().starts_with(b"_ZTV")
}

/// The object of a call that synchronises by code that has no checks, and whether it releases and acquires.
fn synchronises(call: Value) -> Option<(Value, bool, bool)> {
    let object = call.arguments().find(|argument| argument.ty().is_pointer())?;
    if let Some(text) = call.called_value().assembly_text() {
        return [&b"lock"[..], b"xchg"]
            .iter()
            .any(|word| text.windows(4).any(|it| it == *word))
            .then_some((object, true, true));
    }
    match call.callee()?.name() {
        b"__cxa_guard_acquire" => Some((object, false, true)),
        b"__cxa_guard_release" | b"__cxa_guard_abort" => Some((object, true, false)),
        name => name.strip_prefix(b"__atomic_").map(|it| (object, !it.starts_with(b"load"), !it.starts_with(b"store"))),
    }
}
