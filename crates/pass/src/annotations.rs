//! Valgrind's client requests, and the checks that annotated pools need beyond the usual ones.
//!
//! The usual checks see poison through the descriptors that the shadow names. They would miss it in a variable, whose
//! size they know, and in a function that has looked a block up before it poisons a part. So in a module with
//! annotations, those accesses are also looked up by their own addresses.

use crate::guards::{Conditions, Guards};
use crate::locals::Locals;
use crate::pointers::{Transfer, root};
use crate::runtime::Entry;
use crate::unit::Unit;
use memtether_abi::Bytes;
use memtether_llvm::{Opcode, Predicate, Value, ValueKind};
use rustc_hash::FxHashSet;
use std::ffi::CStr;

/// A smaller variable is taken to be no pool.
const SMALLEST_POOL: u64 = 32;

const CONTAINER_ANNOTATIONS: &[&CStr] =
    &[c"__sanitizer_annotate_contiguous_container", c"__sanitizer_annotate_double_ended_contiguous_container"];

fn calls_of(unit: &Unit, names: &[&CStr]) -> impl Iterator<Item = Value> {
    names.iter().filter_map(|name| unit.module.function(name)).flat_map(Value::users)
}

/// libc++ annotates its containers unasked, and code that was not rebuilt grows them without a word. That would give
/// false alarms.
pub fn drop_unasked(unit: &Unit) {
    let is_in_libcxx = |call: &Value| {
        let name = call.block().function().name();
        call.opcode() == Opcode::Call && [b"_ZNSt3__1".as_slice(), b"_ZNKSt3__1"].iter().any(|it| name.starts_with(it))
    };
    let calls: Vec<_> = calls_of(unit, CONTAINER_ANNOTATIONS).filter(|it| it.is_call()).filter(is_in_libcxx).collect();
    calls.into_iter().for_each(|call| unit.erase(call));
}

/// It ends in this, takes the request's words and a default, and gives the answer.
fn is_request(call: Value) -> bool {
    let is_its_text = |text: &[u8]| text.starts_with(b"rolq $$3,") && text.ends_with(b"xchgq %rbx,%rbx");
    call.opcode() == Opcode::Call
        && call.called_value().assembly_text().is_some_and(is_its_text)
        && call.arguments().len() == 2
}

pub fn rewrite_requests(unit: &Unit) {
    let requests: Vec<_> =
        unit.functions().into_iter().flat_map(Value::instructions).filter(|&it| is_request(it)).collect();
    for request in requests {
        unit.before_on_its_line(request);
        let answer = unit.ask(Entry::Request, &[request.operand(0), request.operand(1)]);
        request.replace_with(unit.resize(answer, request.ty()));
        unit.erase(request);
    }
}

/// The functions that may poison memory, themselves or through others of this module.
pub struct Poisoners(FxHashSet<Value>);

impl Poisoners {
    pub fn find(unit: &Unit) -> Self {
        let direct = calls_of(unit, &[c"__asan_poison_memory_region"]).chain(calls_of(unit, CONTAINER_ANNOTATIONS));
        let (mut calls, mut found): (Vec<_>, _) =
            (direct.chain(Entry::Request.calls(unit)).collect(), FxHashSet::default());
        while let Some(call) = calls.pop() {
            if call.is_call() && found.insert(call.block().function()) {
                calls.extend(call.block().function().users());
            }
        }
        Self(found)
    }

    /// The accesses to check, each as an instruction, a pointer, a size and whether it writes.
    pub fn accesses(&self, unit: &Unit, function: Value, locals: &Locals) -> Vec<(Value, Value, Value, bool)> {
        if self.0.is_empty() || !unit.checks_accesses_in(function) {
            return Vec::new();
        }
        let may_have_poison = |pointer: Value| match (root(pointer), locals.moved.get(&root(pointer))) {
            (_, Some(local)) => local.size >= SMALLEST_POOL,
            (base, _) if base.kind() == ValueKind::Global && !base.is_declaration() => {
                !base.is_constant_global() && !(1..SMALLEST_POOL).contains(&unit.module.size_of(base.value_type()))
            }
            (base, _) if matches!(base.kind(), ValueKind::Global | ValueKind::Alias) => true,
            (base, _) => base.opcode() != Opcode::Alloca && self.0.contains(&function),
        };
        let mut accesses = Vec::new();
        for at in function.instructions().filter(|&it| !unit.is_unchecked(it)) {
            accesses.extend(unit.plain_access(at).map(|it| (at, it.pointer, unit.number(it.size), it.writes)));
            if let Some(copy) = at.is_call().then(|| Transfer::of(at)).flatten() {
                accesses.extend(copy.sides().map(|(pointer, writes)| (at, pointer, copy.size, writes)));
            }
        }
        accesses.retain(|access| access.1.ty() == unit.pointer && may_have_poison(access.1));
        accesses
    }
}

pub fn check(unit: &Unit, accesses: Vec<(Value, Value, Value, bool)>, guards: &mut Guards) {
    for (at, pointer, size, writes) in accesses {
        unit.before_on_its_line(at);
        let (address, size) = (unit.to_word(pointer), unit.to_word(size));
        let end = unit.block_end(unit.shadow_entry(address, true));
        let conditions = Conditions::of(unit, unit.compare(unit.add(address, size), Predicate::Above, end));
        guards.add(conditions, || {
            unit.ask(Entry::CheckPoison, &[address, unit.plus(unit.scaled(size, Bytes::UNIT as i64), writes.into())]);
        });
    }
}
