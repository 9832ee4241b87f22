//! The arguments that a format consumes: listed by the engine with their types, or in an x86-64 `va_list`.

use super::program::{Argument, Class, Pointer, Program};
use super::{Call, memory};
use core::fmt;

/// Where the registers' part of a `va_list` ends, for integers and for floating point.
const INTEGERS_END: u64 = 48;
const FLOATS_END: u64 = 176;

#[derive(Clone, Copy)]
pub struct VaList {
    integers: u64,
    floats: u64,
    stack: u64,
    registers: u64,
}

impl VaList {
    fn read(address: u64, program: &mut impl Program) -> Option<Self> {
        let mut field = |offset: u64, width| memory::integer(program, address.wrapping_add(offset), width);
        Some(Self { integers: field(0, 4)?, floats: field(4, 4)?, stack: field(8, 8)?, registers: field(16, 8)? })
    }

    pub fn next(&mut self, class: Class, program: &mut impl Program) -> Option<Argument> {
        let (offset, size, end) = match class {
            Class::LongDouble => {
                self.stack = self.stack.checked_next_multiple_of(16)?.wrapping_add(16);
                return Some(Argument::untyped(0));
            }
            Class::Double => (&mut self.floats, 16, FLOATS_END),
            _ => (&mut self.integers, 8, INTEGERS_END),
        };
        let address = if *offset < end {
            *offset += size;
            self.registers.wrapping_add(*offset - size)
        } else {
            self.stack = self.stack.wrapping_add(8);
            self.stack.wrapping_sub(8)
        };
        memory::integer(program, address, 8).map(Argument::untyped)
    }
}

#[derive(Clone, Copy)]
pub enum Variadic<'a> {
    Listed(&'a [Argument]),
    List {
        list: VaList,
        /// The parameter that it was passed as.
        parameter: Option<usize>,
    },
}

fn in_words(class: Class) -> &'static str {
    match class {
        Class::Int32 => "a 32-bit integer",
        Class::Int64 => "a 64-bit integer",
        Class::Pointer => "a pointer",
        Class::Double => "a `double`",
        Class::LongDouble => "a `long double`",
        Class::Unknown | Class::Other | Class::Rest => "of another type",
    }
}

/// Whether the function gets the value that was meant. A pointer and a 64-bit integer are passed alike.
pub fn suits(given: Argument, wanted: Class) -> bool {
    match (given.class, wanted) {
        (Class::Unknown, _) | (Class::Int64, Class::Pointer) | (Class::Pointer, Class::Int64) => true,
        (Class::Int32, Class::Pointer) => given.value as u32 == 0,
        (given, wanted) => given == wanted,
    }
}

impl<'a, P: Program> Call<'a, P> {
    pub(super) fn variadic(&mut self, parameter: Option<usize>) -> Option<Variadic<'a>> {
        let address = match (parameter, self.arguments.get(self.contract.parameter_count()..)?) {
            (Some(parameter), _) => self.argument(parameter).value,
            (None, [rest @ Argument { class: Class::Rest, .. }]) => rest.value,
            (None, listed) => return Some(Variadic::Listed(listed)),
        };
        Some(Variadic::List { list: VaList::read(address, self.program)?, parameter })
    }

    pub(super) fn first_variadic(&mut self) -> Option<Pointer> {
        match self.variadic(None)? {
            Variadic::Listed(listed) => listed.first().copied(),
            Variadic::List { mut list, .. } => list.next(Class::Pointer, self.program),
        }
        .map(Argument::pointer)
    }

    /// The argument to blame for the variadic one at `position`.
    pub(super) fn blamed(&self, variadic: &Variadic, position: usize) -> usize {
        match variadic {
            Variadic::List { parameter: Some(parameter), .. } => *parameter,
            _ => self.contract.parameter_count() + position,
        }
    }

    /// Reports that the variadic argument at `position` is missing, or is not what a conversion wants.
    #[cold]
    pub(super) fn unsuitable(&mut self, position: usize, wanted: Class, conversion: &dyn fmt::Display) {
        let argument = self.contract.parameter_count() + position;
        let (function, wanted, number) = (self.contract.source_name(), in_words(wanted), argument + 1);
        let given = self.arguments.get(argument).map_or("missing", |given| in_words(given.class));
        let rule = format_args!("{conversion} needs {wanted}, but argument {number} of `{function}` is {given}");
        self.program.broken_rule(argument, rule);
    }
}
