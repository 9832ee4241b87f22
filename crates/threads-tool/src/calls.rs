//! Calls of the C library: those that synchronise, those that read and write for their callers, and the allocator's.

use crate::local::{act, state};
use crate::{accesses, images};
use alloc::{boxed::Box, collections::BTreeMap, vec::Vec};
use core::ops::Range;
use memtether_abi::races::{FUNCTIONS, LockKind, Role, accesses_for_caller};
use memtether_checker::{calls::with_arguments, stacks::Caller};
use memtether_contracts::{Argument, BUILT_IN, Contract};
use memtether_races::{Call, has_threads};
use memtether_sys::once::Once;
use memtether_tool_kit::{caller_of_function, heap::Replacement};
use memtether_translator::iced_x86::{FlowControl, Mnemonic};
use memtether_translator::{Emitter, Flow, Helper, Image, Mutex, Reg, SymbolKind, Thread, memory};

/// What happens at an instruction.
#[derive(Clone, Copy, Default)]
struct Hook {
    replacement: Option<(Helper, usize)>,
    /// An index into [`FUNCTIONS`].
    function: Option<usize>,
    contract: Option<&'static Contract<'static>>,
    /// A call whose end must be seen may return here.
    is_awaited: bool,
}

static HOOKS: Mutex<BTreeMap<usize, Hook>> = Mutex::new(BTreeMap::new());
/// The functions that pick a string function for the processor, by their starts, with their ends.
static RESOLVERS: Mutex<BTreeMap<usize, (usize, &'static Contract<'static>)>> = Mutex::new(BTreeMap::new());
/// Held until a new hook is in force, so that no other thread counts on it too early.
static HOOKING: Mutex<()> = Mutex::new(());
/// Given to `pthread_once` in place of the program's routine.
static ONCE_STUB: Once<usize> = Once::new();

pub struct Awaited {
    caller: Caller,
    end: End,
}

enum End {
    Call(Call),
    Routine { once: usize },
    Contract(&'static Contract<'static>, Vec<Argument>),
}

pub fn start() {
    const RET: u8 = 0xc3;
    let stub = *ONCE_STUB.get_or_init(|| memtether_translator::add_code(&[RET]).unwrap_or(0));
    HOOKS.lock().entry(stub).or_default().replacement = Some((run_once, 0));
}

pub fn replace(functions: Vec<Replacement>) {
    let mut hooks = HOOKS.lock();
    functions.iter().for_each(|it| hooks.entry(it.address).or_default().replacement = Some((it.helper, it.argument)));
}

pub fn add_library(image: &Image) {
    let functions: BTreeMap<_, _> =
        FUNCTIONS.iter().enumerate().map(|(index, row)| (row.0.as_bytes(), index)).collect();
    let (mut hooks, mut resolvers) = (HOOKS.lock(), RESOLVERS.lock());
    for symbol in image.dynamic_symbols().filter(|symbol| symbol.kind != SymbolKind::Variable) {
        let (start, name) = (symbol.range.start, symbol.name());
        if let Some(&index) = functions.get(name) {
            // Glibc has one function to make a spin lock and to unlock it, which the table lists in that order.
            let function = &mut hooks.entry(start).or_default().function;
            *function = (*function).max(Some(index));
        }
        if let Some(contract) = accesses_for_caller(name).then(|| BUILT_IN.lookup(name)).flatten() {
            let contract = &*Box::leak(Box::new(contract));
            match symbol.kind {
                SymbolKind::Resolver => drop(resolvers.insert(start, (symbol.range.end, contract))),
                _ => hooks.entry(start).or_default().contract = Some(contract),
            }
        }
    }
}

/// Threads remember which return addresses have hooks, so those stay.
pub fn remove(range: Range<usize>) {
    HOOKS.lock().range_mut(range).for_each(|(_, hook)| *hook = Hook { is_awaited: hook.is_awaited, ..Hook::default() });
}

fn as_argument(contract: &'static Contract<'static>) -> usize {
    core::ptr::from_ref(contract) as usize
}

fn from_argument(contract: usize) -> &'static Contract<'static> {
    // SAFETY: it came from `as_argument`.
    unsafe { &*(contract as *const Contract) }
}

/// Returns whether the instruction has been replaced.
pub fn instrument(code: &mut Emitter) -> bool {
    let pc = code.pc();
    if code.variant() != 0 {
        code.continue_in(0);
        return false;
    }
    let may_be_reached =
        code.neighbours().0.last().is_none_or(|it| matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64));
    let hook = may_be_reached.then(|| HOOKS.lock().get(&pc).copied()).flatten().unwrap_or_default();
    if hook.is_awaited {
        code.call(returned, 0);
    }
    if let Some((helper, argument)) = hook.replacement {
        accesses::forget_callers(code);
        code.call(helper, argument);
        code.ret();
        return true;
    }
    if let Some(contract) = hook.contract.filter(|_| has_threads()) {
        let helper: Helper = match contract.name() {
            "memcpy" | "memmove" | "mempcpy" => copy,
            "memset" => fill,
            _ => follow_contract,
        };
        code.call(helper, as_argument(contract));
    }
    hook.function.inspect(|&function| code.call(enter, function));
    if code.instruction().flow_control() == FlowControl::Return {
        let resolver = RESOLVERS.lock().range(..=pc).next_back().map(|(_, &it)| it).filter(|&(end, _)| pc < end);
        resolver.inspect(|&(_, contract)| code.call(resolved, as_argument(contract)));
    }
    false
}

fn add_hook(address: usize, is_there: impl Fn(&Hook) -> bool, add: impl FnOnce(&mut Hook)) {
    let _hooking = HOOKING.lock();
    if !is_there(HOOKS.lock().entry(address).or_default()) {
        add(HOOKS.lock().entry(address).or_default());
        memtether_translator::translate_again(address..address + 1);
    }
}

fn resolved(thread: &mut Thread, contract: usize) -> Flow {
    add_hook(thread[Reg::Rax], |hook| hook.contract.is_some(), |hook| hook.contract = Some(from_argument(contract)));
    Flow::Resume
}

/// The program's return addresses are left alone, so the place that the call returns to gets a hook.
fn await_end(thread: &Thread, caller: Caller, end: End) {
    let (state, place) = (state(thread), caller.address + 1);
    let mut awaited = state.awaited.borrow_mut();
    // One function may end by jumping to another, so a call from the same place may still be running.
    let was_left = |it: &mut Awaited| {
        it.caller.stack_pointer < caller.stack_pointer
            || it.caller.stack_pointer == caller.stack_pointer && it.caller.address != caller.address
    };
    while awaited.pop_if(was_left).is_some() {}
    awaited.push(Awaited { caller, end });
    let hooked = state.hooked.as_flattened();
    if hooked[place % hooked.len()].replace(place) != place {
        add_hook(place, |hook| hook.is_awaited, |hook| hook.is_awaited = true);
    }
}

fn returned(thread: &mut Thread, _: usize) -> Flow {
    let (mut awaited, result) = (state(thread).awaited.borrow_mut(), thread[Reg::Rax]);
    while let Some(Awaited { caller, end }) = awaited.pop_if(|it| it.caller.stack_pointer <= thread[Reg::Rsp]) {
        if (caller.stack_pointer, caller.address + 1) == (thread[Reg::Rsp], thread.pc) {
            act(thread, caller, |action| match end {
                End::Call(call) => action.after(&call, result),
                End::Routine { once } => action.initialized(once),
                End::Contract(contract, arguments) => {
                    action.library_call(*contract, &arguments, Some(result as u64), load)
                }
            });
        }
    }
    Flow::Resume
}

/// The outermost call of the thread library among the latest, if the thread is still in it.
pub fn running(thread: &Thread) -> Option<(Call, Caller)> {
    let is_running =
        |it: &&Awaited| memory::read(it.caller.stack_pointer - size_of::<usize>()) == Ok(it.caller.address + 1);
    let awaited = state(thread).awaited.borrow();
    let mut calls = awaited.iter().rev().filter(|it| it.caller.stack_pointer > thread[Reg::Rsp]).filter(is_running);
    calls.find_map(|it| match it.end {
        End::Call(call) if !call.is_internal || call.role() == Role::Once => Some((call, it.caller)),
        _ => None,
    })
}

fn enter(thread: &mut Thread, function: usize) -> Flow {
    let ([object, second, ..], caller) = (thread.arguments(), caller_of_function(thread));
    let call = Call { function, arguments: [object, second], is_internal: images::is_in_c_library(caller.address) };
    let stub = ONCE_STUB.get().copied().unwrap_or(0);
    match call.role() {
        Role::Once if second == stub => return Flow::Resume,
        Role::Once => thread[Reg::Rsi] = stub,
        Role::Lock(..) | Role::Unlock(_) | Role::Send | Role::Receive => {}
        _ if call.is_internal => return Flow::Resume,
        _ => {}
    }
    act(thread, caller, |action| {
        action.before(&call);
        // Other locks wait in the kernel, where that is seen.
        if matches!(call.role(), Role::Lock(LockKind::Spin, _)) && memory::read::<i32>(object).is_ok_and(|it| it <= 0) {
            action.blocking(&call);
        }
    });
    if call.has_after() {
        await_end(thread, caller, End::Call(call));
    }
    Flow::Resume
}

/// Goes on to the program's routine, and awaits its end.
fn run_once(thread: &mut Thread, _: usize) -> Flow {
    let (Some((call, _)), caller) = (running(thread), caller_of_function(thread)) else { return Flow::Resume };
    let [once, routine] = call.arguments;
    act(thread, caller, |action| action.initializing(once));
    await_end(thread, caller, End::Routine { once });
    thread.pc = routine;
    Flow::Jump
}

fn load(address: usize) -> Option<[u8; 16]> {
    memory::read(address).ok()
}

/// The C library's calls to itself are its own affair.
fn outside_caller(thread: &Thread) -> Option<Caller> {
    Some(caller_of_function(thread)).filter(|caller| !images::is_in_c_library(caller.address))
}

fn copy(thread: &mut Thread, _: usize) -> Flow {
    let [to, from, length, ..] = thread.arguments();
    if let Some(caller) = outside_caller(thread) {
        act(thread, caller, |action| {
            action.access(from, length, false);
            action.access(to, length, true);
        });
    }
    Flow::Resume
}

fn fill(thread: &mut Thread, _: usize) -> Flow {
    let [to, _, length, ..] = thread.arguments();
    outside_caller(thread).and_then(|caller| act(thread, caller, |action| action.access(to, length, true)));
    Flow::Resume
}

fn follow_contract(thread: &mut Thread, contract: usize) -> Flow {
    let (Some(caller), contract) = (outside_caller(thread), from_argument(contract)) else { return Flow::Resume };
    // SAFETY: the thread is at the first instruction of the contract's function.
    unsafe {
        with_arguments(*contract, &thread.arguments(), caller.stack_pointer, |arguments| {
            act(thread, caller, |action| action.library_call(*contract, arguments, None, load));
            // Variadic arguments are listed by an address in our own frame.
            if contract.has_after() {
                await_end(thread, caller, End::Contract(contract, arguments[..contract.parameter_count()].into()));
            }
        });
    }
    Flow::Resume
}
