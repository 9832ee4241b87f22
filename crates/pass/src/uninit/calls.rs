//! Calls: hands shadows from caller to callee and back, and notes each call of code that does not keep the bits.
//!
//! A *hand-over* is a thread-local record that names the function that it is meant for. Only slow paths fill one.

use super::flow::is_programs_call;
use super::tracker::{Held, Tracker};
use crate::bounds::as_memory_call;
use crate::guards::{Conditions, Guards};
use crate::pointers::{holds_pointers, lifetime_marker};
use crate::runtime::Entry;
use crate::unit::{Unit, after, after_allocas};
use memtether_abi::layout::{self, hand_over, thread};
use memtether_abi::{CHECKED_FUNCTION, Origin, Usage};
use memtether_contracts::Contract;
use memtether_llvm::{Linkage, Opcode, Place, Predicate, Type, Value, ValueKind};
use std::ffi::CString;

/// How the names begin of the operators and annotations that the runtime defines.
const THE_RUNTIMES: [&[u8]; 7] = [b"_Znw", b"_Zna", b"_Zdl", b"_Zda", b"__msan_", b"__asan_", b"__lsan_"];
/// After one of these, the kernel may write to any memory at any time.
const STARTING_THE_KERNEL: [&[u8]; 3] = [b"syscall", b"io_uring_queue_init", b"io_uring_setup"];
const PROOF_LEAD: i64 = 16;
const VA_LIST_SIZE: u64 = 24;

pub fn can_hand_over(unit: &Unit, index: usize, ty: Type) -> bool {
    index < hand_over::ARGUMENTS && unit.shadow_type(ty).is_some() && unit.module.size_of(ty) <= hand_over::LONGEST
}

/// The linker resolves this name only if the function was compiled by us, into the same program or library.
fn proof_name(function: Value) -> Option<CString> {
    let is_plain = function.name().iter().all(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(byte));
    CString::new([function.name(), b".checked"].concat()).ok().filter(|_| is_plain)
}

/// Lets other units, and the runtime, tell these functions from foreign ones.
pub fn announce_functions(unit: &Unit, functions: &[Value]) {
    // It is there twice, as clang's own checks may put a word between it and the code.
    let prefix = unit.word.array_of(&[unit.word.constant(CHECKED_FUNCTION as i64); 2]);
    for &function in functions {
        function.set_prefix(prefix);
        if let Some(name) = proof_name(function).filter(|_| function.linkage() == Linkage::External) {
            // At the function's own address, debuggers and profilers would show this name.
            unit.module.add_alias(&name, unit.byte, unit.at_offset(function, -PROOF_LEAD)).hide();
        }
    }
}

/// Who is called.
#[derive(Clone, Copy)]
enum Callee {
    Checked(Value),
    /// The address of its proof, which is null unless it is checked.
    Declared(Value),
    Indirect(Value),
    Library(Contract<'static>),
    Foreign,
}

impl Callee {
    /// What a hand-over names it by.
    fn identity(self, unit: &Unit) -> Option<Value> {
        match self {
            Self::Checked(identity) | Self::Indirect(identity) => Some(identity),
            Self::Declared(proof) => Some(unit.at_offset(proof, PROOF_LEAD)),
            Self::Library(_) | Self::Foreign => None,
        }
    }
}

impl Unit {
    fn hand_over_field(&self, index: usize, field: usize) -> Value {
        self.thread_field(thread::HAND_OVERS + index * hand_over::SIZE + field)
    }

    /// It undoes itself.
    pub(super) fn disguise(&self, address: Value) -> Value {
        self.xor(self.to_word(address), self.number(Origin::DISGUISE))
    }

    fn withdraw(&self, index: usize) {
        self.write(self.word.all_ones(), self.hand_over_field(index, hand_over::FUNCTION));
    }

    fn hand_over(&self, index: usize, function: Value, shadow: Option<Value>, origin: Value) {
        self.write(self.to_word(function), self.hand_over_field(index, hand_over::FUNCTION));
        self.write(self.to_word(origin), self.hand_over_field(index, hand_over::ORIGIN));
        shadow.map(|shadow| self.write(shadow, self.hand_over_field(index, hand_over::SHADOW)).aligned(8));
    }

    fn is_handed_to(&self, index: usize, function: Value) -> Value {
        let named = self.read(self.word, self.hand_over_field(index, hand_over::FUNCTION));
        self.compare(named, Predicate::Equal, self.to_word(function))
    }

    fn callee_of(&self, call: Value) -> Callee {
        match call.callee() {
            _ if let Some(contract) = self.contract_of(call) => Callee::Library(contract),
            None if call.called_value().kind() == ValueKind::Assembly => Callee::Foreign,
            None => Callee::Indirect(call.called_value()),
            Some(function) if !function.is_declaration() && function.linkage() != Linkage::WeakAny => {
                if self.may_change(function) { Callee::Checked(function) } else { Callee::Foreign }
            }
            Some(function) => proof_name(function).map_or(Callee::Foreign, |name| {
                Callee::Declared(self.module.global(&name).unwrap_or_else(|| {
                    let proof = self.module.add_global(&name, self.byte);
                    proof.set_linkage(Linkage::ExternalWeak);
                    proof.hide();
                    proof
                }))
            }),
        }
    }
}

impl Tracker<'_> {
    /// The shadow of a parameter, or of a call's result.
    pub(super) fn receive(&mut self, guards: &mut Guards, value: Value, before: Value) -> Held {
        let (unit, origin) = (self.unit, self.origin_slot());
        let ty = unit.shadow_type(value.ty()).expect("it is a suspect");
        let (index, function) = match self.function.parameters().position(|it| it == value) {
            Some(index) => (index, Some(self.function)),
            None => (hand_over::RESULT, unit.callee_of(value).identity(unit)),
        };
        unit.before(before);
        let shadow = function.map_or(ty.zero(), |function| {
            guards.choose(unit.is_handed_to(index, function), ty.zero(), || {
                unit.withdraw(index);
                unit.write(unit.read(unit.word, unit.hand_over_field(index, hand_over::ORIGIN)), origin);
                unit.read(ty, unit.hand_over_field(index, hand_over::SHADOW)).aligned(8)
            })
        });
        Held { shadow, origin }
    }

    /// The compiler copies a struct that is passed in memory, so its hand-over has the address of the original.
    pub(super) fn receive_aggregates(&self, guards: &mut Guards) {
        let (unit, function) = (self.unit, self.function);
        for (index, parameter) in function.parameters().enumerate().take(hand_over::ARGUMENTS) {
            let Some(ty) = function.type_of(Place::Parameter(index), unit.attributes.by_value) else { continue };
            unit.before(after_allocas(function));
            guards.add(Conditions::of(unit, unit.is_handed_to(index, function)), || {
                unit.withdraw(index);
                let original = unit.read(unit.word, unit.hand_over_field(index, hand_over::ORIGIN));
                unit.ask(
                    Entry::CopyWritten,
                    &[parameter, unit.disguise(original), unit.number(unit.module.size_of(ty))],
                );
            });
        }
    }

    pub(super) fn pass_result(&mut self, guards: &mut Guards, exit: Value) {
        let (unit, function) = (self.unit, self.function);
        let is_handed = |value: &Value| !value.ty().is_pointer() && can_hand_over(unit, 0, value.ty());
        let Some(value) = exit.operands().next().filter(is_handed) else { return };
        let exits = function.blocks().filter_map(|it| it.last()).filter(|it| it.opcode() == Opcode::Return);
        if *self.returns_suspect.get_or_init(|| exits.into_iter().any(|it| self.flow.is_ever_suspect(it.operand(0)))) {
            let at = exit.previous().filter(|it| it.is_must_tail()).unwrap_or(exit);
            // An earlier caller may have left its own unread.
            unit.before(at);
            unit.withdraw(hand_over::RESULT);
            self.if_doubtful(guards, value, at, |shadow, origin| {
                unit.hand_over(hand_over::RESULT, function, Some(shadow), origin);
            });
        }
    }

    pub(super) fn follow_call(&mut self, guards: &mut Guards, call: Value) {
        let unit = self.unit;
        if !is_programs_call(call) {
            return self.follow_intrinsic(call);
        }
        let callee = unit.callee_of(call);
        for (index, argument) in call.arguments().enumerate() {
            self.pass_argument(guards, call, callee, index, argument);
        }
        unit.before_on_its_line(call);
        let name = call.callee().map_or(&[][..], Value::name);
        match callee {
            Callee::Library(contract) => self.follow_library_call(guards, call, contract),
            _ if call.only_reads_memory() || THE_RUNTIMES.iter().any(|it| name.starts_with(it)) => {}
            Callee::Checked(_) => {}
            Callee::Declared(proof) => {
                let is_foreign = unit.compare(unit.freeze(proof), Predicate::Equal, unit.pointer.zero());
                guards.add(Conditions::of(unit, is_foreign), || unit.note_foreign_writes(unit.number(1)));
            }
            Callee::Indirect(target) => {
                let position =
                    unit.and(unit.lshr(unit.to_word(target), unit.number(1)), unit.number(layout::CALLEES_SIZE - 8));
                let known = unit.read(unit.word, unit.in_table(layout::CHECKED_CALLEES, position));
                guards.add(
                    Conditions::of(unit, unit.compare(known, Predicate::NotEqual, unit.to_word(target))),
                    || {
                        unit.ask(Entry::UnknownCallee, &[target]);
                    },
                );
            }
            Callee::Foreign => unit.note_foreign_writes(unit.number(1)),
        }
        if STARTING_THE_KERNEL.iter().any(|it| name.starts_with(it)) {
            unit.write(unit.byte.constant(1), unit.module.address(layout::WRITES_ARE_UNSEEN));
        }
    }

    fn pass_argument(&mut self, guards: &mut Guards, call: Value, callee: Callee, index: usize, argument: Value) {
        let unit = self.unit;
        let is_declared = index < call.call_type().parameter_count();
        let receiver = callee.identity(unit).filter(|_| is_declared && can_hand_over(unit, index, argument.ty()));
        if argument.ty().is_pointer() {
            if let Some(function) = receiver.filter(|_| call.has(Place::Parameter(index), unit.attributes.by_value)) {
                unit.before(call);
                unit.hand_over(index, function, None, unit.disguise(argument));
            }
            return;
        }
        // A struct in a register may have padding, so only its receiver can tell what is used.
        let is_used = call.has(Place::Parameter(index), unit.attributes.no_undef)
            && !(matches!(callee, Callee::Checked(_)) && receiver.is_some());
        if is_used || receiver.is_some() {
            self.if_doubtful(guards, argument, call, |shadow, origin| {
                receiver.inspect(|&function| unit.hand_over(index, function, Some(shadow), origin));
                if is_used {
                    let (usage, receiver) = (unit.number(Usage::Argument as u64), receiver.unwrap_or(unit.number(0)));
                    unit.ask(Entry::UseValue, &[unit.is_any_set(shadow), origin, usage, receiver]);
                }
            });
        }
    }

    /// The checks of bounds have already held most calls to their contracts, which also keeps the bits.
    fn follow_library_call(&mut self, guards: &mut Guards, call: Value, contract: Contract<'static>) {
        let unit = self.unit;
        if !contract.is_complete() || contract.keeps_a_pointer() || contract.may_call_back() {
            unit.note_foreign_writes(unit.number(1));
        }
        if as_memory_call(contract).is_some() {
            let arguments: Vec<_> = [unit.contract_constant(contract)].into_iter().chain(call.arguments()).collect();
            unit.ask(Entry::FollowMemoryCall, &arguments);
        } else if !unit.checks_accesses_in(self.function) && !crate::bounds::releases(call) {
            unit.check_call(guards, call, contract, unit.argument_list(self.function, call.arguments().len()), &[]);
        }
    }

    fn follow_intrinsic(&self, call: Value) {
        let (unit, Some(name)) = (self.unit, call.intrinsic()) else { return };
        let is_hint = [&b"va_end"[..], b"assume", b"stack", b"invariant"].iter().any(|it| name.starts_with(it));
        if name.starts_with(b"prefetch") && call.operand(0).ty() == unit.pointer {
            // The program expects to miss the cache there, and so would the test of the bits.
            unit.before(call);
            let arguments: Vec<_> =
                [unit.bits_of(call.operand(0))].into_iter().chain(call.arguments().skip(1)).collect();
            unit.call(call.called_value(), &arguments);
        } else if name.starts_with(b"va_start") || name.starts_with(b"va_copy") {
            unit.before(after(call, self.function));
            unit.ask(Entry::MarkWritten, &[call.operand(0), unit.number(VA_LIST_SIZE)]);
        } else if !is_hint
            && !call.only_reads_memory()
            && lifetime_marker(call).is_none()
            && call.arguments().any(|it| holds_pointers(it.ty()))
        {
            unit.before(call);
            unit.note_foreign_writes(unit.number(1));
        }
    }
}
