//! Checks a `printf` format against its arguments, and finds the least that it prints.

use super::arguments::{Variadic, suits};
use super::format::{Format, Size};
use super::{Argument, Call, Class, Pointer, Program};

/// Finding a numbered argument in a `va_list` reads the format once for each argument before it.
const MAX_NUMBERED: usize = 64;

#[derive(Clone, Copy)]
enum Amount {
    Absent,
    Given(u64),
    /// `*`, or `*N$`.
    Argument(Option<usize>),
}

struct Conversion {
    position: Option<usize>,
    /// The `+` or the space flag.
    signed: bool,
    width: Amount,
    precision: Amount,
    size: Size,
    letter: u8,
}

impl Conversion {
    #[inline(always)]
    fn parse(format: &mut Format, program: &mut impl Program) -> Self {
        let position = format.position(program);
        let mut signed = false;
        while let flag @ (b'-' | b'+' | b' ' | b'#' | b'0' | b'\'' | b'I') = format.peek(program) {
            signed |= matches!(flag, b'+' | b' ');
            format.skip();
        }
        let width = Self::amount(format, program).unwrap_or(Amount::Absent);
        let precision = match format.eat(b'.', program) {
            true => Self::amount(format, program).unwrap_or(Amount::Given(0)),
            false => Amount::Absent,
        };
        Self { position, signed, width, precision, size: format.size(program), letter: format.take(program) }
    }

    #[inline(always)]
    fn amount(format: &mut Format, program: &mut impl Program) -> Option<Amount> {
        match format.eat(b'*', program) {
            true => Some(Amount::Argument(format.position(program))),
            false => format.number(program).map(Amount::Given),
        }
    }

    /// `None` if it takes no argument, or is one that the program has registered for itself.
    fn class(&self) -> Option<Class> {
        Some(match self.letter {
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B' if self.size.of_integer() == 8 => Class::Int64,
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B' | b'c' | b'C' => Class::Int32,
            b'a' | b'A' | b'e'..=b'g' | b'E'..=b'G' if self.size == Size::LongLong => Class::LongDouble,
            b'a' | b'A' | b'e'..=b'g' | b'E'..=b'G' => Class::Double,
            b's' | b'S' | b'p' | b'n' => Class::Pointer,
            _ => return None,
        })
    }

    fn integer_length(&self, value: u64, precision: Option<u64>) -> u64 {
        let unused = 64 - 8 * self.size.of_integer();
        let is_signed = matches!(self.letter, b'd' | b'i');
        let as_signed = (value << unused) as i64 >> unused;
        let magnitude = if is_signed { as_signed.unsigned_abs() } else { value << unused >> unused };
        let logarithm = match self.letter {
            b'b' | b'B' => magnitude.checked_ilog2(),
            b'o' => magnitude.checked_ilog2().map(|bits| bits / 3),
            b'x' | b'X' => magnitude.checked_ilog2().map(|bits| bits / 4),
            _ => magnitude.checked_ilog10(),
        };
        let digits = logarithm.map_or(0, |logarithm| u64::from(logarithm) + 1);
        digits.max(precision.unwrap_or(1)) + u64::from(is_signed && (as_signed < 0 || self.signed))
    }
}

/// The class of the numbered argument at `position`, from the conversion that uses it.
fn class_at(mut format: Format, position: usize, program: &mut impl Program) -> Option<Class> {
    while format.next_conversion(program).1 {
        let conversion = Conversion::parse(&mut format, program);
        if conversion.position == Some(position) {
            return conversion.class();
        }
        let is_here = |amount| matches!(amount, Amount::Argument(Some(other)) if other == position);
        if is_here(conversion.width) || is_here(conversion.precision) {
            return Some(Class::Int32);
        }
    }
    None
}

struct Walk<'a> {
    whole: Format,
    /// Both ends of the current conversion.
    start: Format,
    rest: Format,
    variadic: Variadic<'a>,
    next: usize,
}

impl<'a, P: Program> Call<'a, P> {
    pub(super) fn check_printf(
        &mut self,
        argument: usize,
        text: Pointer,
        unit: u64,
        list: Option<usize>,
    ) -> Option<()> {
        let whole = Format::new(text.value, self.string(argument, text, unit, u64::MAX)?, unit);
        let mut walk = Walk { whole, start: whole, rest: whole, variadic: self.variadic(list)?, next: 0 };
        loop {
            let (literal, found) = walk.rest.next_conversion(self.program);
            self.printed += literal;
            if !found {
                return Some(());
            }
            walk.start = walk.rest;
            let conversion = Conversion::parse(&mut walk.rest, self.program);
            self.printed += self.convert(&conversion, &mut walk, unit)?;
        }
    }

    /// Gives the least number of characters that the conversion prints.
    fn convert(&mut self, conversion: &Conversion, walk: &mut Walk<'a>, unit: u64) -> Option<u64> {
        let width = self.amount(conversion.width, walk)?.map_or(0, i64::unsigned_abs);
        let precision = self.amount(conversion.precision, walk)?.and_then(|precision| u64::try_from(precision).ok());
        let Some(class) = conversion.class() else { return matches!(conversion.letter, b'%' | b'm').then_some(1) };
        let (position, given) = self.take_argument(walk, conversion.position, class)?;
        let argument = self.blamed(&walk.variadic, position);
        let length = match conversion.letter {
            // The C library prints "(null)".
            b's' | b'S' if given.value == 0 || given.class == Class::Int32 => 0,
            b's' | b'S' => {
                let own_unit = if conversion.letter == b'S' || conversion.size.of_integer() == 8 { 4 } else { 1 };
                // A precision counts what is printed, and a wide character may print as several bytes.
                let shrink = if own_unit > unit { MAX_MULTIBYTE } else { 1 };
                let limit = precision.map_or(u64::MAX, |precision| precision.div_ceil(shrink) * own_unit);
                let length = self.string(argument, given.pointer(), own_unit, limit).unwrap_or(0);
                if own_unit == unit { length >> unit.trailing_zeros() } else { 0 }
            }
            b'n' => {
                self.wrote(argument, given.pointer(), conversion.size.of_integer());
                return Some(0);
            }
            b'c' | b'C' | b'p' => 1,
            _ if matches!(class, Class::Int32 | Class::Int64) => conversion.integer_length(given.value, precision),
            _ => 1,
        };
        Some(length.max(width))
    }

    fn amount(&mut self, amount: Amount, walk: &mut Walk<'a>) -> Option<Option<i64>> {
        Some(match amount {
            Amount::Absent => None,
            Amount::Given(value) => Some(value as i64),
            Amount::Argument(position) => {
                Some((self.take_argument(walk, position, Class::Int32)?.1.value as i32).into())
            }
        })
    }

    fn take_argument(
        &mut self,
        walk: &mut Walk<'a>,
        numbered: Option<usize>,
        class: Class,
    ) -> Option<(usize, Argument)> {
        let position = numbered.unwrap_or(walk.next);
        walk.next += usize::from(numbered.is_none());
        let given = match &mut walk.variadic {
            Variadic::Listed(listed) => listed.get(position).copied().filter(|&given| suits(given, class)),
            Variadic::List { list, .. } if numbered.is_none() => Some(list.next(class, self.program)?),
            Variadic::List { list, .. } if position < MAX_NUMBERED => {
                let mut list = *list;
                for earlier in 0..position {
                    list.next(class_at(walk.whole, earlier, self.program)?, self.program)?;
                }
                Some(list.next(class, self.program)?)
            }
            Variadic::List { .. } => return None,
        };
        if given.is_none() {
            let spelling = walk.start.spelling(walk.rest, self.program);
            self.unsuitable(position, class, &spelling);
        }
        Some((position, given?))
    }
}

/// The most bytes that a character has in the C library's encodings.
const MAX_MULTIBYTE: u64 = 6;
