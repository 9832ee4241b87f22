//! The runtime's entry points and data, as compiled code reaches them.

use crate::unit::Unit;
use core::cell::RefCell;
use core::ffi::CStr;
use memtether_abi::Id;
use memtether_abi::layout::{self, GRANULE};
use memtether_llvm::{Opcode, Place, Predicate, Type, Value};
use rustc_hash::FxHashMap;

/// LLVM's `preserve_allcc`. A slow path that keeps every register costs the fast path nothing.
pub const PRESERVE_ALL: u32 = 15;
/// LLVM's encoding of `memory(inaccessiblemem: readwrite)`.
const ONLY_OWN_MEMORY: u64 = 0b1100;
/// The same, with `read` for all other memory.
const READS_ANY_MEMORY: u64 = 0b01_1101;
const FS_SEGMENT: u32 = 257;
const PREFIX: &[u8] = b"__memtether_";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Ordinary,
    Slow,
    /// A slow path that is called before optimisation, which it must not get in the way of.
    Early,
    /// As `Early`, but it stays even if what follows it is undefined.
    Report,
    /// As `Report`, but it reads the program's memory.
    Inspection,
    /// No function, but a note from one stage to a later one.
    Marker,
    /// A marker that is only a value, which the optimiser may move, merge or drop.
    Pure,
}

macro_rules! entries {
    ($($variant:ident $name:literal $signature:literal $style:ident,)*) => {
        /// `crates/runtime/src/entries.rs` says what each does. In a signature, `w` is 64 bits, `i` is 32 and `p` is a
        /// pointer; the result comes first.
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Entry { $($variant,)* }

        impl Entry {
            fn row(self) -> (&'static CStr, &'static str, Style) {
                match self { $(Self::$variant => ($name, $signature, Style::$style),)* }
            }
        }
    };
}

entries! {
    Register c"__memtether_register" "-ipwpw" Ordinary,
    Unregister c"__memtether_unregister" "-pw" Ordinary,
    RegisterThreadLocal c"__memtether_register_thread_local" "-wwp" Slow,
    Resolve c"__memtether_resolve" "www" Slow,
    Check c"__memtether_check" "-wwwww" Slow,
    CheckField c"__memtether_check_field" "-wwi" Slow,
    CheckIndex c"__memtether_check_index" "-pwwwi" Early,
    CheckIndices c"__memtether_check_indices" "-pwwwww" Early,
    CheckMemoryCall c"__memtether_check_memory_call" "-pwwwww" Slow,
    Escape c"__memtether_escape" "-wwww" Slow,
    EscapeField c"__memtether_escape_field" "-wwww" Slow,
    Copied c"__memtether_copied" "-www" Slow,
    BeforeCall c"__memtether_before_call" "-ppw" Ordinary,
    AfterCall c"__memtether_after_call" "-ppww" Ordinary,
    CheckMemberArgument c"__memtether_check_member_argument" "-ppwp" Ordinary,
    FindLocalSlot c"__memtether_find_local_slot" "wwi" Slow,
    DynamicLocal c"__memtether_dynamic_local" "pppwwp" Ordinary,
    ReleaseDynamicLocals c"__memtether_release_dynamic_locals" "-pw" Ordinary,
    ThreadBlock c"__memtether_thread_block" "p" Ordinary,
    Unwound c"__memtether_unwound" "-" Ordinary,
    Overwritten c"__memtether_overwritten" "-p" Marker,
    OutOfScope c"__memtether_out_of_scope" "-p" Marker,
    FieldOutOfScope c"__memtether_field_out_of_scope" "-p" Marker,
    ResultIgnored c"__memtether_result_ignored" "-p" Marker,
    FieldCleared c"__memtether_field_cleared" "-p" Marker,
    Cleared c"__memtether_cleared" "-pw" Ordinary,
    AllOutOfScope c"__memtether_all_out_of_scope" "-pw" Ordinary,
    Undefined c"__memtether_undefined" "-pww" Report,
    UndefinedWide c"__memtether_undefined_wide" "-pwwwww" Report,
    BadPointer c"__memtether_bad_pointer" "-pww" Report,
    Misaligned c"__memtether_misaligned" "-ww" Slow,
    CheckClass c"__memtether_check_class" "-pww" Inspection,
    Abandon c"__memtether_abandon" "-p" Ordinary,
    CheckRange c"memtether_check_range" "-pw" Ordinary,
    CheckPair c"memtether_check_pair" "-ppw" Ordinary,
    CheckType c"memtether_check_type" "-pww" Ordinary,
    Declare c"memtether_declare" "-pp" Ordinary,
    RegisterThreads c"__memtether_link_with_checks_thread_too" "-" Ordinary,
    RaceRead1 c"__memtether_race_read_1" "-ww" Ordinary,
    RaceRead2 c"__memtether_race_read_2" "-ww" Ordinary,
    RaceRead4 c"__memtether_race_read_4" "-ww" Ordinary,
    RaceRead8 c"__memtether_race_read_8" "-ww" Ordinary,
    RaceRead16 c"__memtether_race_read_16" "-ww" Ordinary,
    RaceWrite1 c"__memtether_race_write_1" "-ww" Ordinary,
    RaceWrite2 c"__memtether_race_write_2" "-ww" Ordinary,
    RaceWrite4 c"__memtether_race_write_4" "-ww" Ordinary,
    RaceWrite8 c"__memtether_race_write_8" "-ww" Ordinary,
    RaceWrite16 c"__memtether_race_write_16" "-ww" Ordinary,
    RaceRange c"__memtether_race_range" "-www" Ordinary,
    RaceCall c"__memtether_race_call" "-ppwwiw" Ordinary,
    BeginAtomic c"__memtether_begin_atomic" "-ww" Ordinary,
    FinishAtomic c"__memtether_finish_atomic" "-wi" Ordinary,
    Fence c"__memtether_fence" "-i" Ordinary,
    Acquire c"__memtether_acquire" "-w" Ordinary,
    Release c"__memtether_release" "-w" Ordinary,
    Request c"__memtether_request" "wpw" Ordinary,
    CheckPoison c"__memtether_check_poison" "-ww" Slow,
    UseValue c"__memtether_use_value" "-wwww" Slow,
    ExamineLoad c"__memtether_examine_load" "-wwwpp" Slow,
    StoreShadow c"__memtether_store_shadow" "-wwpw" Slow,
    CopyShadow c"__memtether_copy_shadow" "-www" Slow,
    UnknownCallee c"__memtether_unknown_callee" "-w" Slow,
    CopyWritten c"__memtether_copy_written" "-www" Ordinary,
    MarkWritten c"__memtether_mark_written" "-ww" Ordinary,
    MakeUnwritten c"__memtether_make_unwritten" "-ww" Ordinary,
    FollowMemoryCall c"__memtether_follow_memory_call" "-pwww" Ordinary,
    Unwritten c"__memtether_unwritten" "wp" Pure,
    Pin c"__memtether_pin" "-p" Marker,
}

#[derive(Default)]
pub struct Declarations(RefCell<FxHashMap<Entry, Value>>);

impl Entry {
    pub fn is_called_by(self, instruction: Value) -> bool {
        instruction.callee().is_some_and(|callee| callee.name() == self.row().0.to_bytes())
    }

    /// Its calls anywhere in the module.
    pub fn calls(self, unit: &Unit) -> Vec<Value> {
        unit.module.function(self.row().0).map_or_else(Vec::new, |function| function.users().collect())
    }
}

/// Whether a function is a part of a checker's runtime, and so returns, and leaves the program's memory alone.
pub fn is_ours(function: Value) -> bool {
    function.name().starts_with(PREFIX) || function.name().starts_with(b"__ubsan_")
}

impl Unit {
    /// Calls the runtime. Each argument is converted to its parameter's type.
    pub fn ask(&self, entry: Entry, arguments: &[Value]) -> Value {
        let function = *self.declarations.0.borrow_mut().entry(entry).or_insert_with(|| self.declare(entry));
        let convert = |(&argument, parameter): (&Value, Value)| match (argument.ty().is_pointer(), parameter.ty()) {
            (true, ty) if ty == self.pointer => argument,
            (true, _) => self.to_word(argument),
            (false, ty) if ty == self.pointer => self.cast(Opcode::IntToPtr, argument, ty),
            (false, ty) => self.resize(argument, ty),
        };
        let arguments: Vec<_> = arguments.iter().zip(function.parameters()).map(convert).collect();
        let call = self.call(function, &arguments);
        call.set_convention(function.convention());
        // Merged calls would lose their lines.
        if entry.row().2 != Style::Pure {
            call.add(Place::Function, self.attributes.no_merge, 0);
        }
        call
    }

    fn declare(&self, entry: Entry) -> Value {
        let (name, signature, style) = entry.row();
        if let Some(function) = self.module.function(name) {
            return function;
        }
        let ty = |letter: char| match letter {
            'w' => self.word,
            'i' => self.int,
            'b' => self.byte,
            'p' => self.pointer,
            _ => self.module.void(),
        };
        let types: Vec<_> = signature.chars().map(ty).collect();
        let function = self.module.add_function(name, types[0].function(&types[1..]));
        let add = |attribute, number| function.add(Place::Function, attribute, number);
        add(self.attributes.no_unwind, 0);
        // The dynamic linker's lazy path does not keep every register.
        add(self.attributes.no_lazy_binding, 0);
        if matches!(style, Style::Slow | Style::Early | Style::Report | Style::Inspection) {
            // Unoptimised code keeps nothing in registers, and its quick instruction selector gives up on such calls.
            if self.optimizes {
                function.set_convention(PRESERVE_ALL);
            }
            add(self.attributes.cold, 0);
        }
        if matches!(style, Style::Early | Style::Marker | Style::Pure) {
            add(self.attributes.will_return, 0);
        }
        if !matches!(style, Style::Ordinary | Style::Slow) {
            add(self.attributes.no_free, 0);
            add(self.attributes.no_sync, 0);
            let memory = match style {
                Style::Inspection => READS_ANY_MEMORY,
                Style::Pure => 0,
                _ => ONLY_OWN_MEMORY,
            };
            add(self.attributes.memory, memory);
            function.set("call-inline-cost", "0");
        }
        function
    }

    /// The shadow's entry for an address. Unless the program is about to use that address, it may be any 64 bits.
    pub fn shadow_entry(&self, address: Value, may_be_junk: bool) -> Value {
        let unused = if may_be_junk { 64 - layout::ADDRESS_BITS } else { 0 };
        // Two shifts need no register, unlike the mask that the compiler would make of them.
        let kept = if may_be_junk { self.shl(address, self.number(unused)) } else { address };
        let kept = if may_be_junk && self.optimizes { self.opaque(kept) } else { kept };
        let granule = self.lshr(kept, self.number(unused + GRANULE.ilog2()));
        self.read(self.int, self.in_table(layout::TABLE, self.scaled(granule, size_of::<Id>() as i64)))
    }

    /// The same value, of which the compiler knows nothing.
    pub fn opaque(&self, value: Value) -> Value {
        let ty = value.ty().function(&[value.ty()]);
        let call = self.call_as(ty, ty.assembly("", "=r,0", false), &[value]);
        call.add(Place::Function, self.attributes.memory, 0);
        call.add(Place::Function, self.attributes.no_unwind, 0);
        call.add(Place::Function, self.attributes.will_return, 0);
        call
    }

    /// As a sum, since the compiler would keep the constant base of a `getelementptr` in a register.
    pub fn in_table(&self, table: usize, offset: Value) -> Value {
        self.cast(Opcode::IntToPtr, self.plus(offset, table as i64), self.pointer)
    }

    /// The address of a field of a block's descriptor.
    pub fn descriptor_field(&self, id: Value, offset: usize) -> Value {
        self.in_table(layout::TABLE + offset, self.scaled(self.to_word(id), 8))
    }

    pub fn block_start(&self, id: Value) -> Value {
        self.read(self.word, self.descriptor_field(id, layout::descriptor::START))
    }

    pub fn block_end(&self, id: Value) -> Value {
        self.read(self.word, self.descriptor_field(id, layout::descriptor::END))
    }

    pub fn runtime_variable(&self, ty: Type, address: usize) -> Value {
        self.read(ty, self.module.address(address))
    }

    pub fn is_flag_set(&self, address: usize) -> Value {
        self.compare(self.runtime_variable(self.byte, address), Predicate::NotEqual, self.byte.zero())
    }

    /// The address of a field of the runtime's thread-local block.
    pub fn thread_field(&self, offset: usize) -> Value {
        // The quick instruction selector gives up on a segment, which costs more than a call that is seldom made.
        if !self.optimizes && self.is_in_slow_path.get() {
            return self.at_offset(self.ask(Entry::ThreadBlock, &[]), offset as i64);
        }
        let block = self.runtime_variable(self.word, layout::THREAD_OFFSET);
        self.cast(Opcode::IntToPtr, self.plus(block, offset as i64), self.module.pointer(FS_SEGMENT))
    }
}
