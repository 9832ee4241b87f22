//! Checks a `scanf` format against its arguments, and marks what it assigned.

use super::arguments::{Variadic, suits};
use super::format::{Format, Size};
use super::memory::{self, Search};
use super::{Access, Call, Class, Pointer, Program};

/// Where one conversion stores its result.
struct Target {
    argument: usize,
    pointer: Pointer,
    /// The room that it needs. For a string with no width, that is only the least.
    size: u64,
    /// The size of a character, if it stores a string.
    string_unit: Option<u64>,
    /// `%n` is not counted in the result.
    counted: bool,
}

impl<P: Program> Call<'_, P> {
    pub(super) fn check_scanf(&mut self, argument: usize, text: Pointer, unit: u64, list: Option<usize>) -> Option<()> {
        let format = Format::new(text.value, self.string(argument, text, unit, u64::MAX)?, unit);
        self.each_target(format, list, true, |call, target| {
            call.need(target.argument, target.pointer, target.size, Access::Write);
            // The call may use up a `va_list`, so take now as written all that it might write.
            if list.is_some() {
                let room = match (target.string_unit, call.program.room(target.pointer)) {
                    (Some(_), super::Room::Bytes(room)) => room,
                    _ => target.size,
                };
                call.fill(target.pointer, room);
            }
        })
    }

    pub(super) fn mark_scanf(&mut self, text: Pointer, unit: u64) -> Option<()> {
        let Search::Found(length) = memory::find(self.program, text.value, u64::MAX, unit, [0; 2]) else { return None };
        let mut left = self.result.max(0);
        self.each_target(Format::new(text.value, length, unit), None, false, |call, target| {
            left -= i128::from(target.counted);
            match target.string_unit {
                _ if left < 0 => {}
                None => call.fill(target.pointer, target.size),
                Some(unit) => {
                    if let Search::Found(length) = memory::find(call.program, target.pointer.value, !0, unit, [0; 2]) {
                        call.wrote(target.argument, target.pointer, length + unit);
                    }
                }
            }
        })
    }

    fn each_target(
        &mut self,
        mut format: Format,
        list: Option<usize>,
        reports: bool,
        mut visit: impl FnMut(&mut Self, Target),
    ) -> Option<()> {
        let variadic = self.variadic(list)?;
        let mut next = 0;
        while format.next_conversion(self.program).1 {
            let start = format;
            let numbered = format.position(self.program);
            let Some((size, string_unit, counted)) = parse_conversion(&mut format, self.program)? else { continue };
            let position = numbered.unwrap_or(next);
            next += 1;
            let given = match variadic {
                Variadic::Listed(listed) => listed.get(position).copied().filter(|&given| suits(given, Class::Pointer)),
                Variadic::List { mut list, .. } => {
                    Some((0..=position).try_fold(None, |_, _| list.next(Class::Pointer, self.program).map(Some))??)
                }
            };
            if given.is_none() && reports {
                let spelling = start.spelling(format, self.program);
                self.unsuitable(position, Class::Pointer, &spelling);
            }
            let (argument, pointer) = (self.blamed(&variadic, position), given?.pointer());
            visit(self, Target { argument, pointer, size, string_unit, counted });
        }
        Some(())
    }
}

/// Gives a target's `size`, `string_unit` and `counted`, or `Some(None)` if the conversion stores nothing.
fn parse_conversion(format: &mut Format, program: &mut impl Program) -> Option<Option<(u64, Option<u64>, bool)>> {
    let mut stores = true;
    while let flag @ (b'*' | b'\'' | b'I') = format.peek(program) {
        stores &= flag != b'*';
        format.skip();
    }
    let width = format.number(program).filter(|&width| width != 0);
    let allocates = format.eat(b'm', program);
    let size = format.size(program);
    let letter = format.take(program);
    if letter == b'[' {
        format.eat(b'^', program);
        format.eat(b']', program);
        while !matches!(format.take(program), b']' | 0) {}
    }
    let unit = if size.of_integer() == 8 || matches!(letter, b'S' | b'C') { 4 } else { 1 };
    let (size, string_unit) = match letter {
        b'%' => return Some(None),
        b's' | b'S' | b'[' | b'c' | b'C' if allocates => (8, None),
        b's' | b'S' | b'[' => ((width.unwrap_or(1) + 1) * unit, Some(unit)),
        b'c' | b'C' => (width.unwrap_or(1) * unit, None),
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'n' => (size.of_integer(), None),
        b'p' => (8, None),
        b'a' | b'A' | b'e'..=b'g' | b'E'..=b'G' => match size {
            Size::LongLong => (16, None),
            Size::Long => (8, None),
            _ => (4, None),
        },
        _ => return None,
    };
    Some(stores.then_some((size, string_unit, letter != b'n')))
}
