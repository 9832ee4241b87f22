//! Holding a library call to its contract.

use super::{HOOKS, Hook};
use crate::contract::{Checked, Party};
use crate::report;
use crate::state::{ARGUMENTS, Local};
use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::calls::{self, Site};
use memtether_contracts::{self as contracts, Argument, Contract, Effect, Returns, Table, Type};
use memtether_sys::once::Once;
use memtether_translator::iced_x86::Decoder;
use memtether_translator::{Flow, Launch, Reg, Thread, memory};

static USERS: Once<Table> = Once::new();
/// The C library's `__errno_location`.
pub static ERRNO_LOCATION: AtomicUsize = AtomicUsize::new(0);

/// A function that has a contract.
pub struct Callee {
    pub contract: Contract<'static>,
    /// Its executable or library.
    image: Range<usize>,
    /// Its result must be seen.
    is_awaited: bool,
}

/// A call whose result must be seen.
pub struct Awaited {
    site: Site,
    arguments: Vec<Argument>,
}

impl Callee {
    pub fn new(contract: Contract<'static>, image: Range<usize>) -> &'static Self {
        let is_handle = |kind: &str| kind != "descriptor";
        let is_awaited = matches!(contract.returns(), Returns::Opens { kind } if is_handle(kind))
            || contract.rules().any(|rule| matches!(rule.effect, Effect::Opens { kind } if is_handle(kind)))
            || calls::reports_failure_of(contract);
        Box::leak(Box::new(Self { contract, image, is_awaited }))
    }

    pub fn as_argument(&'static self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    fn from_argument(argument: usize) -> &'static Self {
        // SAFETY: it came from `as_argument`.
        unsafe { &*(argument as *const Self) }
    }
}

pub fn read_users_contracts(launch: &Launch) {
    USERS.get_or_init(|| calls::users_table(launch.variable(contracts::VARIABLE).unwrap_or_default()));
}

pub fn users_contracts() -> &'static Table {
    USERS.get_or_init(Table::default)
}

#[inline(always)]
fn check(thread: &Thread, site: Site, party: Party, then: impl FnOnce(&[Argument])) {
    // SAFETY: the thread is at the first instruction of the contract's function.
    unsafe {
        calls::with_arguments(site.contract, &thread.arguments(), site.caller.stack_pointer, |arguments| {
            contracts::before(site.contract, arguments, &mut Checked::new(thread, site, party));
            then(arguments);
        });
    }
}

/// A library's calls to itself are its own affair.
pub fn enter(thread: &mut Thread, callee: usize) -> Flow {
    let callee = Callee::from_argument(callee);
    let site = Site { contract: callee.contract, caller: report::caller_of_function(thread) };
    if !callee.image.contains(&site.caller.address) {
        check(thread, site, Party::Watched, |arguments| {
            if callee.is_awaited {
                await_result(thread, site, &arguments[..site.contract.parameter_count()]);
            }
        });
    }
    Flow::Resume
}

#[inline(never)]
pub fn enter_unwatched(thread: &mut Thread, callee: usize) -> Flow {
    let (contract, caller) = (Callee::from_argument(callee).contract, report::caller_of_function(thread));
    if thread.variant & ARGUMENTS != 0 {
        for (index, _) in
            contract.parameters().enumerate().filter(|(_, it)| matches!(it.ty, Type::Pointer | Type::Size))
        {
            report::require_argument(thread, caller, contract.source_name(), (index, contract.parameter_name(index)));
        }
    }
    check(thread, Site { contract, caller }, Party::Unwatched, |_| {});
    Flow::Resume
}

/// The program's return addresses are left alone, so the place that the call returns to gets a hook.
#[cold]
fn await_result(thread: &Thread, site: Site, arguments: &[Argument]) {
    let awaited = &mut Local::of(thread).awaited;
    while awaited.pop_if(|left| left.site.caller.stack_pointer <= site.caller.stack_pointer).is_some() {}
    awaited.push(Awaited { site, arguments: arguments.into() });
    let (place, mut is_new) = (site.caller.address + 1, false);
    HOOKS.lock().entry(place).or_insert_with(|| {
        is_new = true;
        Hook::Returned
    });
    if is_new {
        memtether_translator::translate_again(place..place + 1);
    }
}

pub fn returned(thread: &mut Thread, _: usize) -> Flow {
    let is_it = |call: &mut Awaited| {
        (call.site.caller.stack_pointer, call.site.caller.address + 1) == (thread[Reg::Rsp], thread.pc)
    };
    if let Some(Awaited { site, arguments }) = Local::of(thread).awaited.pop_if(is_it) {
        let mut checked = Checked::new(thread, site, Party::Returned);
        contracts::after(site.contract, &arguments, thread[Reg::Rax] as u64, &mut checked);
    }
    Flow::Resume
}

/// `__errno_location` adds a word of the global offset table to the thread pointer.
pub fn errno(thread: &Thread) -> Option<i32> {
    let start = ERRNO_LOCATION.load(Relaxed);
    let code: [u8; 24] = memory::read(start).ok()?;
    let load = Decoder::with_ip(64, &code, start as u64, 0).into_iter().find(|it| it.is_ip_rel_memory_operand())?;
    memory::read(thread.fs_base.wrapping_add(memory::read(load.ip_rel_memory_address() as usize).ok()?)).ok()
}
