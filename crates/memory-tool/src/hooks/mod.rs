//! The functions that the tool steps into: the allocator, which it replaces, and whatever has a contract.

mod bulk;
pub mod by_design;
pub mod calls;
pub mod heap;
mod images;

pub use images::{Strings, add, has_own_operators, is_generated, is_in_dynamic_executable, remove, strings_at};

use crate::emit::stack;
use crate::state::{CALLEE_SAVED, REGISTERS, UNWATCHED};
use alloc::collections::BTreeMap;
use calls::Callee;
use memtether_translator::iced_x86::{FlowControl, Mnemonic};
use memtether_translator::{Emitter, Flow, Helper, Mutex, Reg, Thread};

#[derive(Clone, Copy)]
enum Hook {
    /// The helper does the function's work. If it resumes, the function returns.
    Replaced(Helper, usize),
    /// The call is held to its contract, and then runs like any other code.
    Checked(&'static Callee),
    /// A call whose result must be seen may return here.
    Returned,
    /// A stub that stands for a string function. Their vector code reads past the ends of strings, so the contract does
    /// all the checking and `target` runs unwatched.
    Unwatched { callee: &'static Callee, target: usize },
}

/// A function that picks a string function for the processor. We have it answer with a stub, since several names may
/// get the same code.
struct Resolver {
    callee: &'static Callee,
    stub: usize,
}

static HOOKS: Mutex<BTreeMap<usize, Hook>> = Mutex::new(BTreeMap::new());
/// By the start of a function: its end, and a helper to call, with its argument, before the function returns.
static AT_RETURN: Mutex<BTreeMap<usize, (usize, Helper, usize)>> = Mutex::new(BTreeMap::new());

/// Returns whether the instruction has been replaced.
pub fn instrument(code: &mut Emitter) -> bool {
    let (pc, kept) = (code.pc(), code.variant() & REGISTERS & CALLEE_SAVED);
    let may_start_function =
        code.neighbours().0.last().is_none_or(|last| matches!(last.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64));
    let hook = may_start_function.then(|| HOOKS.lock().get(&pc).copied()).flatten();
    match hook {
        Some(Hook::Replaced(helper, argument)) => {
            code.call(helper, argument);
            stack::release_return_address(code);
            code.continue_in(kept);
            code.ret();
            return true;
        }
        Some(Hook::Unwatched { callee, target }) => {
            code.call(bulk::helper_for(callee.contract.name()), callee.as_argument());
            code.jump(target, kept | UNWATCHED);
            return true;
        }
        Some(Hook::Checked(callee)) => code.call(calls::enter, callee.as_argument()),
        Some(Hook::Returned) => code.call(calls::returned, 0),
        None => {}
    }
    if code.instruction().flow_control() == FlowControl::Return {
        let function = AT_RETURN.lock().range(..=pc).next_back().map(|(_, &it)| it);
        if let Some((_, helper, argument)) = function.filter(|&(end, ..)| pc < end) {
            code.call(helper, argument);
        }
    }
    false
}

fn answer_with_stub(thread: &mut Thread, resolver: usize) -> Flow {
    // SAFETY: the argument is a resolver, which is never freed.
    let &Resolver { callee, stub, .. } = unsafe { &*(resolver as *const Resolver) };
    if thread[Reg::Rax] != stub {
        let target = core::mem::replace(&mut thread[Reg::Rax], stub);
        HOOKS.lock().insert(stub, Hook::Unwatched { callee, target });
    }
    Flow::Resume
}
