//! The functions that compiled checks call. `crates/pass/src/runtime.rs` has their signatures.

use crate::judge::{KnownArray, Pointer};
use crate::strays::{self, Place};
use crate::trampoline::slow_paths;
use crate::{calls, globals, locals, thread};
use memtether_abi::layout::{self, descriptor};
use memtether_abi::{Bytes, Checks, Field, Global, Id, InitialStray, place};
use memtether_checker::descriptor::Descriptor;
use memtether_contracts::{Argument, Class};
use memtether_native::caller;

fn id(register: usize) -> Id {
    Id(register as u32)
}

slow_paths! {
    /// Gives the id of the block that a base belongs to, marked if the base is below it.
    /// A stray that is looked up often has mostly come from a slot, for which there is evidence.
    fn resolve(saved, [base, origin, ..]) [
        "cmp rsi, {first_slot}",
        "jl 3f",
        "push rdx",
        ".cfi_adjust_cfa_offset 8",
        "movabs rax, {place_key}",
        "xor rax, rsi",
        "movabs r11, {value_key}",
        "xor r11, rdi",
        "mul r11",
        "xor rax, rdx",
        "mov r11d, eax",
        "and r11d, {entries} - 1",
        "lea rdx, [rip + {evidence}]",
        "mov r11, [rdx + 8 * r11]",
        "pop rdx",
        ".cfi_adjust_cfa_offset -8",
        "xor rax, r11",
        "shr rax, 32",
        "jnz 3f",
        "mov eax, r11d",
        "mov r11, [{start} + 8 * rax]",
        "cmp r11, [{end} + 8 * rax]",
        "jae 3f",
        "cmp rdi, r11",
        "jge 2f",
        "bts eax, 31",
        "2:",
        "ret",
        "3:";
        first_slot = const place::FIRST_SLOT,
        place_key = const strays::PLACE_KEY,
        value_key = const strays::VALUE_KEY,
        entries = const strays::EVIDENCE_SIZE,
        evidence = sym strays::EVIDENCE,
        start = const layout::TABLE + descriptor::START,
        end = const layout::TABLE + descriptor::END,
    ] {
        let owner = strays::resolve(base, Place::origin(origin, base, saved.frame()));
        let is_below = (base as isize) < Descriptor::of(owner).start.get() as isize;
        saved.result = (owner.0 | if is_below { Id::STRAY_MARK } else { 0 }) as usize;
    }

    /// With no owner, `origin` is the base's. With a marked one, the access is mostly good.
    fn check(saved, [owner, address, base, bytes, origin, _]) [
        "mov r11d, edi",
        "btr r11d, 31",
        "jnc 2f",
        "cmp rsi, [{start} + 8 * r11]",
        "jb 2f",
        "mov r11, [{end} + 8 * r11]",
        "sub r11, rsi",
        "jb 2f",
        "lea r11, [2 * r11 + 1]",
        "cmp rcx, r11",
        "ja 2f",
        "ret",
        "2:";
        start = const layout::TABLE + descriptor::START,
        end = const layout::TABLE + descriptor::END,
    ] {
        let owner = if origin == 0 { id(owner) } else { strays::resolve(base, Place::origin(origin, base, saved.frame())) };
        Pointer::new(address, base, owner).check(Bytes::unpack(bytes as u64), saved.caller());
    }

    fn check_field(saved, [base, origin, field, ..]) {
        let (Field { offset, size, writes }, owner) = (Field::unpack(field as u32), strays::resolve(base, Place::origin(origin, base, saved.frame())));
        Pointer { address: base.wrapping_add(offset as usize), base, owner }.check(Bytes { size: size.into(), writes }, saved.caller());
    }

    /// An offset has left an array that is in sight.
    fn check_index(saved, [record, offset, size, access_size, flags, _]) {
        let bytes = Bytes { size: access_size as u64, writes: flags % 2 == 1 };
        KnownArray { record, size }.report(offset as isize, bytes, saved.caller(), |_| {});
    }

    /// The same, for some iteration of a loop that is about to start.
    fn check_indices(saved, [record, first, size, bytes, step, repeats]) {
        KnownArray { record, size }.check_loop(first as isize, step as isize, repeats, Bytes::unpack(bytes as u64), saved.caller());
    }

    /// A call such as `memcpy` has failed a comparison.
    fn check_memory_call(saved, [contract, first, first_owner, second, second_owner, size]) {
        let argument = |value: usize, owner: usize| Argument { value: value as u64, owner: owner as u32, class: Class::Unknown };
        calls::check_bounds(contract, &[argument(first, first_owner), argument(second, second_owner), argument(size, 0)], saved.caller());
    }

    fn escape(saved, [owner, address, base, to, ..]) {
        Pointer::new(address, base, id(owner)).escape(Place::destination(to, saved.frame()));
    }

    /// Mostly it is a base that is only being passed on, and no stray has a value near it.
    fn escape_field(saved, [base, origin, offset, to, ..]) [
        "test rdx, rdx",
        "jnz 2f",
        "mov r11, rdi",
        "shl r11, {unused}",
        "shr r11, {unused} + {granule}",
        "cmp dword ptr [{table} + 4 * r11], 0",
        "js 2f",
        "ret",
        "2:";
        unused = const 64 - layout::ADDRESS_BITS,
        granule = const layout::GRANULE.ilog2(),
        table = const layout::TABLE,
    ] {
        let owner = strays::resolve(base, Place::origin(origin, base, saved.frame()));
        Pointer { address: base.wrapping_add(offset), base, owner }.escape(Place::destination(to, saved.frame()));
    }

    fn copied(_saved, [to, from, size, ..]) {
        strays::copied(to, from, size, from);
    }

    /// Gives a free slot, as the one at the cursor is taken. Mostly one of the next few is free.
    fn find_local_slot(saved, [cursor, class, ..]) [
        "mov eax, edi",
        "mov r11d, {tries}",
        "2:",
        "cmp qword ptr [{start} + 8 * rax], 0",
        "lea eax, [rax + {step}]",
        "cmove eax, dword ptr [{link} - 8 * {step} + 8 * rax]",
        "cmp qword ptr [{end} + 8 * rax], {free}",
        "je 3f",
        "dec r11d",
        "jnz 2b",
        "jmp 4f",
        "3:",
        "ret",
        "4:";
        tries = const locals::QUICK_TRIES,
        step = const Id::STEP,
        free = const layout::locals::FREE,
        start = const layout::TABLE + descriptor::START,
        end = const layout::TABLE + descriptor::END,
        link = const layout::TABLE + descriptor::ANCHOR,
    ] {
        saved.result = thread::own().locals.find_slot(id(cursor), class as u32 as usize, saved.caller()).0 as usize;
    }

    fn register_thread_local(_saved, [start, size, record, ..]) {
        globals::register_thread_local(Global { start, size, record });
    }
}

/// A table that a module has, which may be null if it is empty.
///
/// # Safety
/// It must have that many rows.
pub unsafe fn table<'a, T>(rows: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { core::slice::from_raw_parts(rows, count) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __memtether_register(
    checks: Checks,
    rows: *const Global,
    count: usize,
    strays: *const InitialStray,
    stray_count: usize,
) {
    crate::host::add_checks(checks);
    // SAFETY: the pass made both tables.
    unsafe { globals::register(table(rows, count), table(strays, stray_count)) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __memtether_unregister(rows: *const Global, count: usize) {
    crate::uninit::exposure::forget_callees();
    // SAFETY: the pass made the table.
    globals::unregister(unsafe { table(rows, count) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __memtether_before_call(contract: usize, arguments: *const Argument, count: usize) {
    // SAFETY: the caller has just filled the list.
    calls::before(contract, unsafe { table(arguments, count) }, caller());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __memtether_after_call(contract: usize, arguments: *const Argument, count: usize, result: u64) {
    // SAFETY: as before the call.
    calls::after(contract, unsafe { table(arguments, count) }, result, caller());
}

/// One argument points into an array member. `extent` has its offset, the member's size and record, and its position.
#[unsafe(no_mangle)]
unsafe extern "C" fn __memtether_check_member_argument(
    contract: usize,
    arguments: *const Argument,
    count: usize,
    extent: &[usize; 4],
) {
    let &[offset, size, record, position] = extent;
    // SAFETY: the caller has just filled the list.
    calls::check_member(
        contract,
        unsafe { table(arguments, count) },
        position,
        KnownArray { record, size },
        offset as isize,
        caller(),
    );
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_dynamic_local(
    node: &mut locals::Node,
    newest: &mut usize,
    size: usize,
    alignment: usize,
    record: usize,
) -> usize {
    thread::own().locals.take_dynamic(node, newest, size, alignment, record, caller())
}

/// Ends the dynamic locals whose nodes are below `limit`.
#[unsafe(no_mangle)]
extern "C" fn __memtether_release_dynamic_locals(newest: &mut usize, limit: usize) {
    locals::release_dynamic(newest, limit);
}

/// `longjmp` or an exception has arrived in the caller.
#[unsafe(no_mangle)]
extern "C" fn __memtether_unwound() {
    let caller = caller();
    thread::with(|state| state.locals.release_abandoned(state.checker.stack(), caller.stack_pointer));
}
