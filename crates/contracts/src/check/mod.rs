//! Checks one call against its contract. Nothing here allocates, and a check that lacks a fact stays quiet.

mod arguments;
mod evaluate;
mod format;
mod lanes;
mod memory;
mod printf;
mod program;
mod scanf;
mod steps;
mod strings;

pub use lanes::first_zero;
pub use program::{Access, Argument, Class, HandleKind, Pointer, Program, Room};

use crate::language::contract::{Contract, MAX_PARAMETERS, Type};
use crate::language::expr::Expr;
use crate::language::rule::{Effect, Fill, Record, Returns, Verb};
use memory::{PAGE, Search};

const IOVEC_SIZE: u64 = 16;
/// The kernel refuses a longer vector without reading it.
const MAX_IOVECS: u64 = 1024;

/// Checks what the call needs, and marks what it is sure to write. `arguments` has one for each parameter, in order,
/// and then the variadic ones. Gives false if the call makes a bad access.
#[inline(always)]
pub fn before(contract: Contract, arguments: &[Argument], program: &mut impl Program) -> bool {
    match contract.steps() {
        Some(steps) if steps::pass(steps, arguments, program).is_some() => true,
        _ => before_by_rules(contract, arguments, program),
    }
}

#[inline(never)]
fn before_by_rules(contract: Contract, arguments: &[Argument], program: &mut impl Program) -> bool {
    if arguments.len() < contract.parameter_count() {
        return true;
    }
    let mut call = Call::new(contract, arguments, program);
    for record in contract.records() {
        let record = Record::from_bytes(record);
        if record.verb < Verb::Wrote
            && let Some(pointer) = call.subject(record)
        {
            call.check_before(record, pointer);
        }
    }
    call.faulty == 0
}

/// Marks what the call turned out to write and open. Needed only if [`Contract::has_after`].
#[inline]
pub fn after(contract: Contract, arguments: &[Argument], result: u64, program: &mut impl Program) {
    if arguments.len() < contract.parameter_count() {
        return;
    }
    let mut call = Call::new(contract, arguments, program);
    call.result = contract.result_type().value(result);
    if contract.fails().is_some_and(|fails| call.evaluate(fails).is_some_and(|value| value != 0)) {
        return call.program.call_failed(call.result);
    }
    for record in contract.records() {
        let record = Record::from_bytes(record);
        if matches!(record.verb, Verb::Writes | Verb::WritesVector | Verb::Parses | Verb::Wrote | Verb::Opens)
            && let Some(pointer) = call.subject(record)
        {
            call.check_after(record, pointer);
        }
    }
    match contract.returns() {
        Returns::Allocates { size, filled: true, .. } => {
            let size = call.size(size).unwrap_or(0);
            call.fill(Pointer::unowned(result), size);
        }
        Returns::Opens { kind: "descriptor" } => call.program.descriptor_opened(result as i32),
        Returns::Opens { kind } => call.program.handle_opened(result, HandleKind::new(kind)),
        _ => {}
    }
}

struct Call<'a, P> {
    contract: Contract<'a>,
    arguments: &'a [Argument],
    program: &'a mut P,
    /// Of the contract's expressions.
    pool: &'a [u8],
    result: i128,
    printed: u64,
    /// How many bytes the rules so far reach through each parameter.
    extents: [u64; MAX_PARAMETERS],
    /// A bit for each parameter whose extent is that of its whole string.
    measured: u32,
    /// A bit for each argument with a bad access, which is reported once and then left alone.
    faulty: u64,
}

/// Where the engine does not know, the end of the address space is the only bound.
#[inline(always)]
fn room(program: &mut impl Program, pointer: Pointer) -> u64 {
    const USER_SPACE_END: u64 = 1 << 56;
    match program.room(pointer) {
        Room::Bytes(room) => room,
        Room::Unknown if pointer.value < PAGE => 0,
        Room::Unknown => USER_SPACE_END.saturating_sub(pointer.value),
    }
}

fn bit(argument: usize) -> u64 {
    1 << argument.min(63)
}

impl<'a, P: Program> Call<'a, P> {
    #[inline(always)]
    fn new(contract: Contract<'a>, arguments: &'a [Argument], program: &'a mut P) -> Self {
        let extents = [0; MAX_PARAMETERS];
        Self {
            contract,
            arguments,
            program,
            pool: contract.pool(0),
            result: 0,
            printed: 0,
            extents,
            measured: 0,
            faulty: 0,
        }
    }

    #[inline(always)]
    fn argument(&self, index: usize) -> Pointer {
        self.arguments.get(index).map_or(Pointer::unowned(0), |argument| argument.pointer())
    }

    /// The pointer that a rule is about, or `None` if the rule does not apply.
    #[inline(always)]
    fn subject(&mut self, record: Record) -> Option<Pointer> {
        let pointer = self.argument(record.parameter.into());
        let is_plain = pointer.value != 0 && record.at == 0 && record.condition == 0;
        if is_plain { Some(pointer) } else { self.qualified_subject(record) }
    }

    #[inline(never)]
    fn qualified_subject(&mut self, record: Record) -> Option<Pointer> {
        let index = usize::from(record.parameter);
        let is_variadic = index == self.contract.parameter_count();
        let pointer = if is_variadic { self.first_variadic()? } else { self.argument(index) };
        if pointer.value == 0 && record.verb != Verb::Requires && self.contract.parameter(index).optional {
            return None;
        }
        if let Some(condition) = Expr::new(self.contract, record.condition)
            && self.evaluate(condition)? == 0
        {
            return None;
        }
        match Expr::new(self.contract, record.at) {
            Some(at) => self.address(at).filter(|pointer| pointer.value != 0),
            None => Some(pointer),
        }
    }

    #[inline(always)]
    fn check_before(&mut self, record: Record, pointer: Pointer) -> Option<()> {
        let argument = usize::from(record.parameter);
        let extent = match record.verb {
            // The kind is not needed, and this is the rule of every call on a stream.
            Verb::Open => return self.need(argument, pointer, 1, Access::Read).map(drop),
            Verb::Scans | Verb::Compares | Verb::Reads | Verb::Peeks | Verb::Copies | Verb::Writes => {
                self.check_range(record, pointer)?
            }
            _ => return self.check_other(record, pointer),
        };
        if record.at == 0 {
            let known = &mut self.extents[argument % MAX_PARAMETERS];
            if extent > *known && *known != 0 {
                self.measured &= !(1 << argument);
            }
            *known = extent.max(*known);
        }
        Some(())
    }

    /// Gives the number of bytes that the rule reaches.
    #[inline(always)]
    fn check_range(&mut self, record: Record, pointer: Pointer) -> Option<u64> {
        let argument = usize::from(record.parameter);
        match record.effect(self.contract) {
            Effect::Scans { unit, limit, until } => {
                let (extent, whole) = self.scan_rule(argument, pointer, unit.into(), limit, until)?;
                self.measured |= u32::from(whole && record.at == 0) << argument;
                Some(extent)
            }
            Effect::Compares { other, unit, limit, terminated, ignores_case } => {
                let limit = self.limit(limit, unit.into())?;
                let sides = [(argument, pointer), (other, self.argument(other))];
                self.compare(sides, unit.into(), limit, terminated, ignores_case)
            }
            Effect::Reads { size } => {
                let size = self.size(size)?;
                self.read(argument, pointer, size)
            }
            Effect::Peeks { size } => {
                let size = self.size(size)?;
                self.need(argument, pointer, size, Access::Read)
            }
            Effect::Copies { size, to } => {
                let size = self.size(size)?;
                let target = self.argument(to);
                let readable = self.need(argument, pointer, size, Access::Read).is_some();
                if readable && self.room(target) >= size {
                    self.program.copy_written(target.value, pointer.value, size);
                } else {
                    self.fill(target, size);
                }
                Some(size)
            }
            Effect::Writes { size, fill } => {
                let size = self.size(size)?;
                let fits = self.need(argument, pointer, size, Access::Write);
                match fill {
                    Fill::All | Fill::Any if fits.is_some() => self.program.mark_written(pointer.value, size),
                    Fill::All | Fill::Any => self.fill(pointer, size),
                    _ => {}
                }
                fits
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn check_other(&mut self, record: Record, pointer: Pointer) -> Option<()> {
        let argument = usize::from(record.parameter);
        let contract = self.contract;
        match record.effect(contract) {
            Effect::Disjoint { other } => self.check_disjoint(argument, other),
            Effect::NonNull if pointer.value == 0 => {
                let (function, name) = (contract.source_name(), self.describe(argument));
                self.program.broken_rule(argument, format_args!("{name} of `{function}` must not be null"));
            }
            Effect::Requires(condition) if self.evaluate(condition)? == 0 => {
                self.program.broken_rule(argument, format_args!("`{}` requires `{condition}`", contract.source_name()));
            }
            Effect::Closes { kind: "descriptor" } => self.program.descriptor_closed(pointer.value as i32),
            Effect::Closes { kind } => {
                self.need(argument, pointer, 1, Access::Read)?;
                let opened = self.program.handle_closed(pointer.value).filter(|&was| was != HandleKind::new(kind))?;
                let (function, name) = (contract.source_name(), self.describe(argument));
                let rule = format_args!("`{function}` closes a `{kind}`, but {name} was opened as a `{opened}`");
                self.program.broken_rule(argument, rule);
            }
            Effect::Strings => self.strings(argument, pointer)?,
            Effect::ReadsVector { count } => {
                self.each_buffer(argument, pointer, count, true, |call, buffer, size| {
                    call.read(argument, buffer, size);
                })?;
            }
            Effect::WritesVector { count, filled } => {
                self.each_buffer(argument, pointer, count, true, |call, buffer, size| {
                    call.need(argument, buffer, size, Access::Write);
                    call.fill(buffer, if filled.is_none() { size } else { 0 });
                })?;
            }
            Effect::Prints { unit, list } => self.check_printf(argument, pointer, unit.into(), list)?,
            Effect::Parses { unit, list } => self.check_scanf(argument, pointer, unit.into(), list)?,
            _ => {}
        }
        Some(())
    }

    fn check_after(&mut self, record: Record, pointer: Pointer) -> Option<()> {
        let argument = usize::from(record.parameter);
        match record.effect(self.contract) {
            Effect::Writes { fill: Fill::Bytes(filled), .. } => {
                let filled = self.size(filled)?;
                self.fill(pointer, filled);
            }
            Effect::Writes { size, fill: Fill::String { unit } } => {
                // Only a size that rests on no memory is still what it was before the call.
                let size = if evaluate::reads_memory(size) { u64::MAX } else { self.size(size)? };
                let limit = size.min(self.room(pointer));
                let filled = match memory::find(self.program, pointer.value, limit, unit.into(), [0; 2]) {
                    Search::Found(offset) => offset + u64::from(unit),
                    Search::Exhausted => limit,
                    Search::Unreadable(offset) => offset,
                };
                self.fill(pointer, filled);
            }
            Effect::Wrote { size } => {
                let size = self.size(size)?;
                self.wrote(argument, pointer, size);
            }
            Effect::WritesVector { count, filled: Some(filled) } => {
                let mut left = self.size(filled)?;
                self.each_buffer(argument, pointer, count, false, |call, buffer, size| {
                    call.fill(buffer, size.min(left));
                    left = left.saturating_sub(size);
                })?;
            }
            Effect::Parses { unit, list: None } => self.mark_scanf(pointer, unit.into())?,
            Effect::Opens { kind: "descriptor" } => {
                let descriptor = memory::integer(self.program, pointer.value, 4)?;
                self.program.descriptor_opened(descriptor as i32);
            }
            Effect::Opens { kind } => {
                let handle = memory::integer(self.program, pointer.value, 8).filter(|&handle| handle != 0)?;
                self.program.handle_opened(handle, HandleKind::new(kind));
            }
            _ => {}
        }
        Some(())
    }

    #[inline(always)]
    fn room(&mut self, pointer: Pointer) -> u64 {
        room(self.program, pointer)
    }

    /// Gives `size` if it is not zero and there is room for it.
    #[inline(always)]
    fn need(&mut self, argument: usize, pointer: Pointer, size: u64, access: Access) -> Option<u64> {
        if size == 0 {
            return None;
        }
        if self.room(pointer) < size {
            self.bad_access(argument, pointer, size, access);
            return None;
        }
        Some(size)
    }

    #[inline(always)]
    fn read(&mut self, argument: usize, pointer: Pointer, size: u64) -> Option<u64> {
        self.need(argument, pointer, size, Access::Read)?;
        self.program.require_written(argument, pointer.value, size);
        Some(size)
    }

    /// Marks as much of the range as is in the block.
    #[inline]
    fn fill(&mut self, pointer: Pointer, size: u64) {
        if size != 0
            && let size @ 1.. = size.min(self.room(pointer))
        {
            self.program.mark_written(pointer.value, size);
        }
    }

    fn wrote(&mut self, argument: usize, pointer: Pointer, size: u64) {
        match self.need(argument, pointer, size, Access::Write) {
            Some(size) => self.program.mark_written(pointer.value, size),
            None => self.fill(pointer, size),
        }
    }

    #[cold]
    fn bad_access(&mut self, argument: usize, pointer: Pointer, size: u64, access: Access) {
        if self.faulty & bit(argument) == 0 {
            self.faulty |= bit(argument);
            self.program.bad_access(argument, pointer, size, access);
        }
    }

    fn check_disjoint(&mut self, first: usize, second: usize) {
        let [(a, a_size), (b, b_size)] =
            [first, second].map(|index| (self.argument(index).value, self.extents[index % MAX_PARAMETERS]));
        let overlap = a.saturating_add(a_size).min(b.saturating_add(b_size)).saturating_sub(a.max(b));
        if overlap == 0 || self.faulty != 0 {
            return;
        }
        // Compilers copy a struct onto itself with `memcpy`, so every C library allows it.
        if a == b && self.contract.rules().any(|rule| matches!(rule.effect, Effect::Copies { .. })) {
            return;
        }
        let (function, one, other) = (self.contract.source_name(), self.describe(first), self.describe(second));
        let bytes = if overlap == 1 { "byte" } else { "bytes" };
        self.program.broken_rule(first, format_args!("{one} and {other} of `{function}` overlap by {overlap} {bytes}"));
    }

    /// Visits the buffers of an array of `struct iovec`.
    fn each_buffer(
        &mut self,
        argument: usize,
        vector: Pointer,
        count: Expr,
        checks_array: bool,
        mut visit: impl FnMut(&mut Self, Pointer, u64),
    ) -> Option<()> {
        let count = self.size(count).filter(|&count| count <= MAX_IOVECS)?;
        if checks_array {
            self.need(argument, vector, count * IOVEC_SIZE, Access::Read)?;
        }
        for entry in (0..count).map(|index| vector.value.wrapping_add(index * IOVEC_SIZE)) {
            let buffer = memory::integer(self.program, entry, 8)?;
            let size = memory::integer(self.program, entry.wrapping_add(8), 8)?;
            if checks_array {
                // An empty buffer's address is not used.
                let skipped = if size == 0 { 8 } else { 0 };
                self.program.require_written(argument, entry + skipped, IOVEC_SIZE - skipped);
            }
            visit(self, Pointer::unowned(buffer), size);
        }
        Some(())
    }

    fn describe(&self, argument: usize) -> impl core::fmt::Display + use<'a, P> {
        let name = self.contract.parameter_name(argument);
        core::fmt::from_fn(move |out| match name {
            "" => write!(out, "argument {}", argument + 1),
            name => write!(out, "`{name}`"),
        })
    }

    #[inline(always)]
    fn parameter_type(&self, index: usize) -> Type {
        self.contract.parameter(index).ty
    }
}
