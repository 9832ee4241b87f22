//! Gives each global a gap on both sides, and registers it when its module is loaded.

use crate::guards::{Conditions, Guards};
use crate::pointers;
use crate::runtime::Entry;
use crate::unit::{Unit, after};
use memtether_abi::{Checks, layout::GRANULE};
use memtether_finding::Segment;
use memtether_llvm::{Linkage, Opcode, Place, Predicate, Value, ValueKind};
use rustc_hash::FxHashMap;

/// Before the program's own constructors, and after its destructors.
const PRIORITY: i32 = 1;
const ASYNCHRONOUS_UNWIND_TABLE: u64 = 2;

#[derive(Clone, Copy)]
pub struct Padded {
    pub size: u64,
    record: Value,
    /// The name may be bound to another module's definition.
    pub is_interposable: bool,
}

/// The padded globals, by the aliases that now have their names.
pub struct Globals {
    pub padded: FxHashMap<Value, Padded>,
    rows: Vec<Value>,
    strays: Option<Value>,
}

/// Whether the layout around a global is ours to choose. The linker lines up those in a named section as an array, and
/// may take another object's copy of a weak one.
pub fn can_be_padded(unit: &Unit, global: Value) -> bool {
    unit.checks.has(Checks::ADDRESS)
        && !global.is_declaration()
        && global.ty().is_pointer()
        && matches!(global.linkage(), Linkage::External | Linkage::Internal | Linkage::Private)
        && global.section().is_empty()
        && !global.is_in_comdat()
        && !global.refuses_sanitizers()
        && unit.module.size_of(global.value_type()) > 0
        && ![&b"memtether."[..], b"llvm.", b"__llvm", b"__prof", b"_ZT", b"switch.table.", b"reltable."]
            .iter()
            .any(|it| global.name().starts_with(it))
}

impl Globals {
    pub fn pad(unit: &Unit) -> Self {
        let mut globals = Self { padded: FxHashMap::default(), rows: Vec::new(), strays: None };
        let mut found = Vec::new();
        for global in unit.module.globals().filter(|global| !global.is_declaration()) {
            find_strays(unit, global.initializer().expect("it is defined"), &mut found);
        }
        // A table's entries follow the globals when they are replaced, and bare handles would not.
        globals.strays =
            (!found.is_empty()).then(|| unit.module.add_constant(c"memtether.strays", unit.pointer.array_of(&found)));
        for global in unit
            .module
            .globals()
            .filter(|&it| can_be_padded(unit, it) && !is_never_exposed(unit, it))
            .collect::<Vec<_>>()
        {
            globals.pad_one(unit, global);
        }
        globals
    }

    fn pad_one(&mut self, unit: &Unit, global: Value) {
        let (module, size) = (unit.module, unit.module.size_of(global.value_type()));
        let segment = if global.is_thread_local() { Segment::ThreadLocal } else { Segment::Global };
        let padded = Padded {
            size,
            record: unit.variable_record(global, segment, size),
            is_interposable: global.is_interposable(),
        };
        let alignment = global.alignment().max(module.alignment_of(global.value_type())).max(GRANULE as u64);
        let gap = |length: u64| unit.byte.array(length).zero();
        let trailing = size.next_multiple_of(GRANULE as u64) - size + GRANULE as u64;
        let contents = module.packed(&[gap(alignment), global.initializer().expect("it is defined"), gap(trailing)]);
        let (alias, address) = module.embed(global, contents, alignment, alignment);
        self.padded.insert(alias, padded);
        if segment == Segment::Global {
            self.rows.push(module.packed(&[address, unit.number(size), padded.record]));
        }
    }

    /// The size of a variable that has an address at which a constant offset is always safe.
    pub fn declared_size(&self, unit: &Unit, base: Value) -> Option<u64> {
        let global = thread_local_at(base).unwrap_or(base);
        let is_variable =
            matches!(global.kind(), ValueKind::Global | ValueKind::Alias) && global.value_type().is_sized();
        // A declaration's type may be a guess, and a weak one may be null.
        (is_variable && (!global.is_declaration() || global.linkage() == Linkage::AvailableExternally))
            .then(|| unit.module.size_of(global.value_type()))
    }

    /// A thread-local variable becomes a block in each thread that first takes its address.
    pub fn register_thread_local(&self, unit: &Unit, guards: &mut Guards, instruction: Value) {
        let Some(variable) = thread_local_at(instruction) else { return };
        let Some(padded) = self.padded.get(&variable).filter(|padded| !padded.is_interposable) else { return };
        if crate::locals::reach(unit, instruction).is_some_and(|reach| reach <= padded.size) {
            return;
        }
        unit.before(after(instruction, instruction.block().function()));
        let address = unit.to_word(instruction);
        let start = unit.block_start(unit.shadow_entry(address, false));
        guards.add(Conditions::of(unit, unit.compare(start, Predicate::NotEqual, address)), || {
            unit.ask(Entry::RegisterThreadLocal, &[address, unit.number(padded.size), padded.record]);
        });
    }

    pub fn register(self, unit: &Unit) {
        let table = self.rows.first().map_or(unit.pointer.zero(), |row| {
            unit.module.add_constant(c"memtether.globals", row.ty().array_of(&self.rows)).aligned(8)
        });
        let (strays, stray_count) =
            self.strays.map_or((unit.pointer.zero(), 0), |it| (it, it.value_type().length() / 2));
        let count = unit.number(self.rows.len());
        let has_main =
            unit.checks.has(Checks::UNINIT) && unit.module.function(c"main").is_some_and(|it| unit.may_change(it));
        let checks = unit.small_number(unit.checks.0 | if has_main { Checks::UNINIT_FROM_MAIN.0 } else { 0 });
        hook(unit, Entry::Register, &[checks, table, count, strays, unit.number(stray_count)]).run_at_load(PRIORITY);
        if unit.checks.has(Checks::THREAD) {
            hook(unit, Entry::RegisterThreads, &[]).run_at_load(PRIORITY);
        }
        let may_be_unloaded = unit.module.has_flag("PIC Level") && !unit.module.has_flag("PIE Level");
        if !self.rows.is_empty() || unit.checks.has(Checks::UNINIT) && may_be_unloaded {
            hook(unit, Entry::Unregister, &[table, count]).run_at_unload(PRIORITY);
        }
    }
}

/// The variable whose address in this thread an instruction gives.
fn thread_local_at(instruction: Value) -> Option<Value> {
    instruction.intrinsic().filter(|name| name.starts_with(b"threadlocal.address")).map(|_| instruction.operand(0))
}

/// A private global that is only accessed in bounds needs no gaps.
fn is_never_exposed(unit: &Unit, global: Value) -> bool {
    global.linkage() != Linkage::External
        && crate::locals::reach(unit, global).is_some_and(|reach| reach <= unit.module.size_of(global.value_type()))
}

/// Collects each pointer in a constant that is outside the global that it is derived from, followed by that global.
fn find_strays(unit: &Unit, constant: Value, found: &mut Vec<Value>) {
    if matches!(constant.kind(), ValueKind::Array | ValueKind::Struct | ValueKind::Vector) {
        constant.operands().for_each(|part| find_strays(unit, part, found));
    } else if constant.opcode() == Opcode::Gep {
        let (base, offset) = (pointers::root(constant), unit.strip_constants(constant).1);
        if base.kind() == ValueKind::Global
            && base.value_type().is_sized()
            && offset as u64 > unit.module.size_of(base.value_type())
        {
            found.extend([constant, base]);
        }
    }
}

fn hook(unit: &Unit, entry: Entry, arguments: &[Value]) -> Value {
    let function = unit.module.add_function(c"memtether.module", unit.module.void().function(&[]));
    function.set_linkage(Linkage::Internal);
    function.add(Place::Function, unit.attributes.no_unwind, 0);
    function.add(Place::Function, unit.attributes.unwind_table, ASYNCHRONOUS_UNWIND_TABLE);
    unit.at_end(function.append_block());
    unit.locate(None);
    unit.ask(entry, arguments);
    unit.return_void();
    function
}
