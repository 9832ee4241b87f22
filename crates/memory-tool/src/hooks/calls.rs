//! Holding a library call to its contract, and remembering it for as long as it runs, so that blame can be laid.

use crate::contract::{Checked, Party};
use crate::report;
use crate::shadow;
use crate::state::{ARGUMENTS, Local};
use alloc::{boxed::Box, ffi::CString, string::String};
use core::ops::Range;
use memtether_contracts::{self as contracts, Argument, Class, Contract, File as ContractFile, Table, Type};
use memtether_sys::{file::File, once::Once, process};
use memtether_translator::{Flow, Helper, Launch, Reg, Thread, memory};

const MOST_ARGUMENTS: usize = 17;
const WORD: usize = size_of::<usize>();

static USERS: Once<Table> = Once::new();

/// A function that has a contract.
pub struct Callee {
    pub contract: Contract<'static>,
    /// Its executable or library.
    pub image: Range<usize>,
}

/// A call that may still be running.
#[derive(Clone, Copy)]
pub struct Active {
    pub callee: &'static Callee,
    /// Where its return address is.
    pub slot: usize,
    pub return_address: usize,
    pub is_broken: bool,
}

impl Active {
    pub fn is_running(&self, thread: &Thread) -> bool {
        self.slot >= thread[Reg::Rsp]
            && shadow::holds_return_address(self.slot)
            && memory::read(self.slot) == Ok(self.return_address)
    }
}

impl Callee {
    pub fn new(contract: Contract<'static>, image: Range<usize>) -> &'static Self {
        Box::leak(Box::new(Self { contract, image }))
    }

    pub fn as_argument(&'static self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    fn from_argument(argument: usize) -> &'static Self {
        // SAFETY: it came from `as_argument`.
        unsafe { &*(argument as *const Self) }
    }

    pub fn unwatched_helper(&self) -> Helper {
        enter_unwatched
    }
}

pub fn read_users_contracts(launch: &Launch) {
    let mut variables = launch.environment.iter().map(|entry| entry.to_bytes());
    let paths = variables.find_map(|entry| entry.strip_prefix(b"MEMTETHER_CONTRACTS=")).unwrap_or_default();
    let mut table = Table::default();
    for path in paths.split(|&byte| byte == b':').filter(|path| !path.is_empty()) {
        let name = String::from_utf8_lossy(path);
        let Ok(text) = File::open(&CString::new(path).unwrap_or_default()).and_then(|file| file.read_to_end()) else {
            process::fail(format_args!("cannot read the contracts in {name}"))
        };
        match ContractFile::parse(&String::from_utf8_lossy(&text)) {
            Ok(file) => table.add(&file),
            Err(error) => process::fail(format_args!("{name}:{error}")),
        }
    }
    USERS.get_or_init(|| table);
}

pub fn users_contracts() -> &'static Table {
    USERS.get_or_init(Table::default)
}

/// A library's calls to itself are its own affair.
pub fn enter(thread: &mut Thread, callee: usize) -> Flow {
    let (callee, caller) = (Callee::from_argument(callee), report::caller_of_function(thread));
    if !callee.image.contains(&caller.address) {
        let is_kept = check(thread, callee, Party::Watched);
        remember(thread, callee, is_kept);
    }
    Flow::Resume
}

fn enter_unwatched(thread: &mut Thread, callee: usize) -> Flow {
    let callee = Callee::from_argument(callee);
    if thread.variant & ARGUMENTS != 0 {
        let (contract, caller) = (callee.contract, report::caller_of_function(thread));
        for (index, _) in
            contract.parameters().enumerate().filter(|(_, it)| matches!(it.ty, Type::Pointer | Type::Size))
        {
            report::require_argument(thread, caller, contract.name(), (index, contract.parameter_name(index)), WORD);
        }
    }
    if !check(thread, callee, Party::Unwatched) {
        remember(thread, callee, false);
    }
    Flow::Resume
}

fn remember(thread: &Thread, callee: &'static Callee, is_kept: bool) {
    const DEEPEST: usize = 64;
    let (calls, slot) = (&mut Local::of(thread).calls, thread[Reg::Rsp]);
    while calls.pop_if(|call| call.slot <= slot).is_some() {}
    if calls.len() == DEEPEST {
        calls.remove(0);
    }
    let return_address = report::caller_of_function(thread).address.wrapping_add(1);
    calls.push(Active { callee, slot, return_address, is_broken: !is_kept });
}

/// Returns whether the call keeps its contract.
#[inline(always)]
fn check(thread: &Thread, callee: &Callee, party: Party) -> bool {
    const FLOAT_REGISTERS: usize = 8;
    let (contract, registers) = (callee.contract, thread.arguments());
    let mut arguments = [Argument::default(); MOST_ARGUMENTS];
    let (mut integers, mut floats, mut stack) = (0, 0, thread[Reg::Rsp] + WORD);
    for (argument, parameter) in arguments.iter_mut().zip(contract.parameters()) {
        match parameter.ty {
            Type::Float | Type::Double if floats < FLOAT_REGISTERS => floats += 1,
            Type::Float | Type::Double => stack += WORD,
            Type::LongDouble => stack = stack.next_multiple_of(2 * WORD) + 2 * WORD,
            _ if integers < registers.len() => (argument.value, integers) = (registers[integers] as u64, integers + 1),
            _ => (argument.value, stack) = (memory::read(stack).unwrap_or(0), stack + WORD),
        }
    }
    // A `va_list`. The values of floating-point arguments do not matter.
    let mut saved = [0; 6 + 2 * FLOAT_REGISTERS];
    let list = [(integers * WORD) | (6 * WORD + floats * 2 * WORD) << 32, stack, saved.as_mut_ptr() as usize];
    let mut count = contract.parameter_count();
    if contract.is_variadic() {
        saved[..6].copy_from_slice(&registers);
        arguments[count] =
            Argument { value: core::hint::black_box(&list).as_ptr() as u64, owner: 0, class: Class::Rest };
        count += 1;
    }
    let mut checked = Checked::new(thread, report::caller_of_function(thread), contract, party);
    contracts::before(contract, &arguments[..count], &mut checked);
    !checked.is_broken
}
