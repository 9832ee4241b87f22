//! The module under instrumentation, with the types, attributes and small builders that every part of the pass uses.

use crate::assembly::Helpers;
use crate::library::Contracts;
use crate::locals::Reaches;
use crate::runtime::Declarations;
use crate::variables::Records;
use core::cell::Cell;
use core::ops::Deref;
use memtether_abi::Checks;
use memtether_llvm::{Analyses, Attribute, Builder, Location, MetadataKind, Module, Opcode, Place, Type, Value};

/// It dereferences to its builder.
pub struct Unit {
    pub module: Module,
    pub analyses: Analyses,
    pub optimizes: bool,
    pub checks: Checks,
    /// Whether that is where the builder is.
    pub is_in_slow_path: Cell<bool>,
    pub attributes: Attributes,
    pub marks: Marks,
    pub contracts: Contracts,
    pub records: Records,
    pub reaches: Reaches,
    pub declarations: Declarations,
    pub helpers: Helpers,
    pub bit: Type,
    pub byte: Type,
    pub int: Type,
    pub word: Type,
    pub pointer: Type,
    builder: Builder,
    empty_node: Value,
}

macro_rules! named {
    ($table:ident of $ty:ident { $($(#[$doc:meta])* $field:ident $name:literal,)* }) => {
        pub struct $table { $($(#[$doc])* pub $field: $ty,)* }

        impl $table {
            fn new(find: impl Fn(&str) -> $ty) -> Self {
                Self { $($field: find($name),)* }
            }
        }
    };
}

named!(Attributes of Attribute {
    builtin "builtin",
    by_value "byval",
    cold "cold",
    dereferenceable "dereferenceable",
    element_type "elementtype",
    memory "memory",
    naked "naked",
    no_alias "noalias",
    no_builtin "nobuiltin",
    no_coverage "nosanitize_coverage",
    no_free "nofree",
    no_lazy_binding "nonlazybind",
    no_merge "nomerge",
    no_own_vectors "noimplicitfloat",
    no_return "noreturn",
    no_sync "nosync",
    no_undef "noundef",
    no_unwind "nounwind",
    refuses_instrumentation "disable_sanitizer_instrumentation",
    returns_twice "returns_twice",
    sanitize_address "sanitize_address",
    sanitize_thread "sanitize_thread",
    speculatable "speculatable",
    unsplit_coroutine "presplitcoroutine",
    unwind_table "uwtable",
    will_return "willreturn",
    alignment "align",
});

named!(Marks of MetadataKind {
    /// On an access of ours or of clang's own, which is not the program's.
    unchecked "nosanitize",
    /// On a `memcpy`, `memmove` or `memset` that the source calls by name.
    written_call "memtether.call",
    /// On an `alloca`: its variable.
    variable "memtether.variable",
    /// On a store: the pointer that it overwrites has been stamped, or need not be.
    stamped "memtether.stamped",
    /// On a copy: its target was aligned for pointers, although it no longer says so.
    was_aligned "memtether.aligned",
    struct_layout "tbaa.struct",
    weights "prof",
});

impl Deref for Unit {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

fn chosen_checks() -> Checks {
    const NAMES: [(&str, Checks); 8] = [
        ("address", Checks::ADDRESS),
        ("uninit", Checks::UNINIT),
        ("leak", Checks::LEAK),
        ("undefined", Checks::UNDEFINED),
        ("thread", Checks::THREAD),
        ("pointer-range", Checks::POINTER_RANGE),
        ("pointer-pair", Checks::POINTER_PAIR),
        ("type", Checks::TYPE),
    ];
    let list = std::env::var("MEMTETHER_CHECKS").unwrap_or_else(|_| "address,uninit,leak,undefined".into());
    let is_listed = |name: &str| list.split(',').any(|listed| listed == name);
    Checks(NAMES.iter().filter(|(name, _)| is_listed(name)).fold(0, |bits, (_, check)| bits | check.0))
}

impl Unit {
    pub fn new(module: Module, analyses: Analyses, optimizes: bool) -> Self {
        Self {
            module,
            analyses,
            optimizes,
            checks: chosen_checks(),
            is_in_slow_path: Cell::new(false),
            attributes: Attributes::new(Attribute::named),
            marks: Marks::new(|name| module.metadata_kind(name)),
            contracts: Contracts::new(),
            records: Records::default(),
            reaches: Reaches::default(),
            declarations: Declarations::default(),
            helpers: Helpers::default(),
            bit: module.integer(1),
            byte: module.integer(8),
            int: module.integer(32),
            word: module.integer(64),
            pointer: module.pointer(0),
            builder: Builder::new(module),
            empty_node: module.node("", &[]),
        }
    }

    /// The functions whose bodies we may change.
    pub fn functions(&self) -> Vec<Value> {
        self.module.functions().filter(|&function| self.may_change(function)).collect()
    }

    pub fn may_change(&self, function: Value) -> bool {
        let has = |attribute| function.has(Place::Function, attribute);
        function.has_body() && !has(self.attributes.naked) && !has(self.attributes.refuses_instrumentation)
    }

    /// Clang leaves the attribute off a function that is declared `no_sanitize("address")`.
    pub fn refuses_address_checks(&self, function: Value) -> bool {
        self.checks.has(Checks::ADDRESS) && !function.has(Place::Function, self.attributes.sanitize_address)
    }

    pub fn checks_accesses_in(&self, function: Value) -> bool {
        self.checks.has(Checks::ADDRESS) && !self.refuses_address_checks(function)
    }

    pub fn mark(&self, instruction: Value, kind: MetadataKind) -> Value {
        instruction.set_metadata(kind, Some(self.empty_node));
        instruction
    }

    pub fn is_unchecked(&self, instruction: Value) -> bool {
        instruction.metadata(self.marks.unchecked).is_some()
    }

    pub fn number(&self, value: impl TryInto<i128>) -> Value {
        self.word.constant(value.try_into().unwrap_or_default() as i64)
    }

    pub fn small_number(&self, value: u32) -> Value {
        self.int.constant(value.into())
    }

    /// A pointer or an unsigned integer, as 64 bits.
    pub fn to_word(&self, value: Value) -> Value {
        if value.ty().is_pointer() {
            self.cast(Opcode::PtrToInt, value, self.word)
        } else {
            self.resize(value, self.word)
        }
    }

    pub fn plus(&self, word: Value, offset: i64) -> Value {
        if offset == 0 { word } else { self.add(word, self.number(offset)) }
    }

    pub fn at_offset(&self, pointer: Value, offset: i64) -> Value {
        if offset == 0 { pointer } else { self.index(self.byte, pointer, self.number(offset)) }
    }

    /// Loads our own data.
    pub fn read(&self, ty: Type, pointer: Value) -> Value {
        self.mark(self.load(ty, pointer), self.marks.unchecked)
    }

    pub fn write(&self, value: Value, pointer: Value) -> Value {
        self.mark(self.store(value, pointer), self.marks.unchecked)
    }

    /// Calls an intrinsic that is overloaded on its first argument's type.
    pub fn compute(&self, intrinsic: &str, arguments: &[Value]) -> Value {
        self.call(self.module.intrinsic(intrinsic, &[arguments[0].ty()]), arguments)
    }

    /// New storage in a function's frame.
    pub fn frame_slot(&self, function: Value, ty: Type) -> Value {
        self.elsewhere(|| {
            self.before(function.entry().first());
            self.mark(self.alloca(ty), self.marks.unchecked)
        })
    }

    /// An instruction's place in the source, or a relative's if the optimiser has merged its own with another.
    pub fn line_of(&self, instruction: Value) -> Option<Location> {
        const NEIGHBOURS: usize = 8;
        let real =
            |value: Value| value.is_instruction().then(|| value.location()).flatten().filter(|it| it.line() != 0);
        real(instruction).or_else(|| {
            let operands = instruction.operands().rev().filter(|operand| operand.opcode() == Opcode::Gep);
            let later = core::iter::successors(instruction.next(), |it| it.next()).take(NEIGHBOURS);
            operands.chain(instruction.users().take(NEIGHBOURS)).chain(later).find_map(real).or(instruction.location())
        })
    }

    pub fn before_on_its_line(&self, instruction: Value) {
        self.before(instruction);
        self.locate(self.line_of(instruction));
    }
}

/// The first instruction that runs after a value is defined.
pub fn after(value: Value, function: Value) -> Value {
    match value.opcode() {
        _ if !value.is_instruction() => after_allocas(function),
        Opcode::Invoke | Opcode::CallBranch => value.successors().next().expect("it has a way on").insertion_point(),
        Opcode::Phi | Opcode::LandingPad => value.block().insertion_point(),
        _ => value.next().expect("it is no terminator"),
    }
}

pub fn after_allocas(function: Value) -> Value {
    let is_static_alloca = |it: &Value| it.opcode() == Opcode::Alloca && it.operand(0).is_constant();
    function.entry().instructions().find(|it| !is_static_alloca(it)).expect("a block has a terminator")
}
