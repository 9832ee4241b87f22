//! What every engine does at a library call: finds its arguments, and words and blames its findings.

use crate::block::BadAccess;
use crate::fences::{self, Occasion};
use crate::heap;
use crate::stacks::Caller;
use crate::{Thread, reporter};
use alloc::{ffi::CString, format, string::String, string::ToString};
use core::fmt;
use memtether_contracts::{self as contracts, Argument, Class, Contract, Table, Type};
use memtether_finding::raw::{self, Access, Call, Event, Noticed, RawFinding, Use};
use memtether_finding::{Blame, Kind};
use memtether_sys::{PAGE, file::File, program};

const WORD: usize = size_of::<usize>();
const INTEGER_REGISTERS: usize = 6;
const FLOAT_REGISTERS: usize = 8;

/// A `va_list`.
#[repr(C)]
struct Rest {
    integers: u32,
    floats: u32,
    stack: usize,
    registers: usize,
}

/// Runs `work` on the call's arguments, and gives the bytes of stack that the declared ones take.
///
/// # Safety
/// `start` must be the stack pointer before a call of the contract's function, and `registers` its integer arguments.
#[inline(always)]
pub unsafe fn with_arguments(
    contract: Contract,
    registers: &[usize; INTEGER_REGISTERS],
    start: usize,
    work: impl FnOnce(&[Argument]),
) -> usize {
    let mut list = [Argument::default(); contracts::MAX_PARAMETERS + 1];
    let (mut integers, mut floats, mut stack) = (0, 0, start);
    for (argument, parameter) in list.iter_mut().zip(contract.parameters()) {
        match parameter.ty {
            Type::LongDouble => stack = stack.next_multiple_of(2 * WORD) + 2 * WORD,
            Type::Float | Type::Double if floats < FLOAT_REGISTERS => floats += 1,
            Type::Float | Type::Double => stack += WORD,
            _ if integers < INTEGER_REGISTERS => {
                (argument.value, integers) = (registers[integers] as u64, integers + 1)
            }
            // SAFETY: the caller has put an argument there.
            _ => (argument.value, stack) = (unsafe { program::word(stack) } as u64, stack + WORD),
        }
    }
    let (registers, floats) = (registers.as_ptr() as usize, INTEGER_REGISTERS * WORD + floats * 2 * WORD);
    let rest = Rest { integers: (integers * WORD) as u32, floats: floats as u32, stack, registers };
    let count = contract.parameter_count();
    if contract.is_variadic() {
        // It is read by its address, in assembly.
        list[count] =
            Argument { value: core::ptr::from_ref(core::hint::black_box(&rest)) as u64, owner: 0, class: Class::Rest };
    }
    work(&list[..count + usize::from(contract.is_variadic())]);
    stack - start
}

/// The contracts in the files that `paths`, the value of [`contracts::VARIABLE`], names.
pub fn users_table(paths: &[u8]) -> Table {
    let mut table = Table::default();
    let paths = paths.split(|&byte| byte == b':');
    for path in paths.filter(|path| !path.is_empty()) {
        let text = CString::new(path).ok().and_then(|path| File::open(&path).and_then(|it| it.read_to_end()).ok());
        let path = String::from_utf8_lossy(path);
        match text.map(|text| contracts::File::parse(&String::from_utf8_lossy(&text))) {
            Some(Ok(file)) => table.add(&file),
            Some(Err(error)) => reporter::notice(&format!("{path}:{error}; going on without these contracts")),
            None => reporter::notice(&format!("cannot read the contracts in `{path}`; going on without them")),
        }
    }
    table
}

/// Whether the user has asked to hear when this function fails.
#[inline]
pub fn reports_failure_of(contract: Contract) -> bool {
    reporter::options().is_some_and(|options| options.failed_calls) && contract.fails().is_some()
}

/// A call of a function that has a contract. An `argument` counts from 0.
#[derive(Clone, Copy)]
pub struct Site {
    pub contract: Contract<'static>,
    pub caller: Caller,
}

impl Site {
    pub fn access(access: contracts::Access) -> Access {
        if access == contracts::Access::Write { Access::Write } else { Access::Read }
    }

    fn call(&self, argument: Option<usize>) -> Option<Call> {
        let argument = argument.map(|index| (index as u32 + 1, self.contract.parameter_name(index).into()));
        Some(Call { function: self.contract.source_name().into(), argument })
    }

    pub fn blame_caller(&self, argument: usize, finding: &mut RawFinding) {
        (finding.call, finding.blame) = (self.call(Some(argument)), Some(Blame::Caller));
    }

    fn report(&self, thread: &Thread, kind: Kind, argument: usize, fill: impl FnOnce(&mut RawFinding)) {
        reporter::report(thread, self.caller, kind, |finding| {
            fill(finding);
            self.blame_caller(argument, finding);
        });
    }

    #[cold]
    pub fn report_access(&self, thread: &Thread, argument: usize, bad: &BadAccess) {
        let kind = match bad.kind() {
            // As an argument, such a number is more likely an integer than a member of null.
            Kind::NullDereference if bad.address >= PAGE => Kind::WildAccess,
            kind => kind,
        };
        self.report(thread, kind, argument, |finding| bad.fill(finding));
    }

    #[cold]
    pub fn report_rule(&self, thread: &Thread, argument: usize, rule: fmt::Arguments) {
        self.report(thread, Kind::BadArgument, argument, |it| it.event = Event::Rule { message: rule.to_string() });
    }

    #[cold]
    pub fn report_unwritten(
        &self,
        thread: &Thread,
        argument: usize,
        offset: usize,
        origin: impl FnOnce() -> Option<raw::Block>,
    ) {
        self.report(thread, Kind::Uninitialized, argument, |finding| {
            (finding.event, finding.block) = (Event::Unwritten(Use::Buffer { offset: offset as u64 }), origin());
        });
    }

    /// It does nothing unless the user has asked for it.
    pub fn report_failure(&self, thread: &Thread, result: i128, errno: i32) {
        if !reports_failure_of(self.contract) {
            return;
        }
        reporter::report(thread, self.caller, Kind::FailedCall, |finding| {
            let is_null = result == 0 && self.contract.result_type() == Type::Pointer;
            let shown = if is_null { "null".into() } else { result.to_string() };
            let mut message = format!("`{}` failed: it returned {shown}", self.contract.source_name());
            if self.contract.is_in_c_library() && (is_null || result == -1) && errno != 0 {
                message += &format!(", with errno {errno}");
            }
            (finding.event, finding.call) = (Event::Rule { message }, self.call(None));
        });
    }

    /// Looks at the fences of the heap blocks that the arguments point into.
    #[inline(never)]
    pub fn check_fences<'a>(&self, arguments: &[Argument], noticed: Noticed, thread: impl Fn() -> &'a Thread) {
        for (index, (argument, parameter)) in arguments.iter().zip(self.contract.parameters()).enumerate() {
            if parameter.ty == Type::Pointer
                && let Some(slot) = heap::slot_at(argument.value as usize).filter(|slot| slot.is_live())
                && !fences::see_whole(slot, self.caller.address)
            {
                let call = self.call(Some(index));
                fences::report(slot, Occasion { thread: thread(), caller: self.caller, noticed, call });
            }
        }
    }
}
