//! The formats of `printf` and `scanf`, when they are constants.

use super::Call;
use super::preconditions::Checking;
use crate::engine::{Engine, Fork, Located};
use crate::event::{Problem, Usage};
use memtether_contracts::Effect;
use memtether_prover_domains::{Interval, Linear, Machine, Origin, Sign};
use memtether_prover_ir::{Kind, Tag};
use memtether_prover_memory::{BlockId, Data, Element, Pointer, State, Value};
use std::rc::Rc;

/// The digits of the largest `long double`, with a sign and a point.
const LONGEST_FLOAT: i128 = 4935;
const LONGEST_DOUBLE: i128 = 311;

/// Where a `scanf` conversion stores.
#[derive(Clone)]
pub(super) struct Destination {
    at: Rc<Pointer>,
    size: i128,
    conversion: u8,
    pub is_counted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Count {
    Absent,
    Fixed(i128),
    /// `*`: taken from an argument.
    Given,
}

struct Directive<'a> {
    flags: &'a [u8],
    width: Count,
    precision: Count,
    modifier: &'a [u8],
    conversion: u8,
}

impl Directive<'_> {
    /// The size of the integer that it converts.
    fn integer_size(&self) -> i128 {
        match self.modifier {
            b"hh" => 1,
            b"h" => 2,
            b"" => 4,
            _ => 8,
        }
    }
}

/// How many characters a format has outside its directives, and the directives. `flags` lists the flags allowed.
fn parse<'a>(mut format: &'a [u8], flags: &[u8]) -> Option<(i128, Vec<Directive<'a>>)> {
    fn span<'a>(text: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
        text.split_off(..text.iter().take_while(|byte| set.contains(byte)).count()).unwrap_or_default()
    }
    fn count(text: &mut &[u8]) -> Option<Count> {
        match span(text, b"0123456789*") {
            b"" => Some(Count::Absent),
            b"*" => Some(Count::Given),
            digits => str::from_utf8(digits).ok()?.parse::<i32>().ok().map(|count| Count::Fixed(count.into())),
        }
    }
    let (mut literal, mut directives) = (0, Vec::new());
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' || format.first() == Some(&b'%') && format.split_off_first().is_some() {
            literal += 1;
            continue;
        }
        let (flags, width) = (span(&mut format, flags), count(&mut format)?);
        let precision = match span(&mut format, b".") {
            b"" => Count::Absent,
            _ => count(&mut format).map(|count| if count == Count::Absent { Count::Fixed(0) } else { count })?,
        };
        let (modifier, conversion) = (span(&mut format, b"hlLqjzt"), *format.split_off_first()?);
        if conversion == b'[' {
            let first = usize::from(format.starts_with(b"^")) + 1;
            format = &format[first + format.get(first..)?.iter().position(|&byte| byte == b']')? + 1..];
        }
        directives.push(Directive { flags, width, precision, modifier, conversion });
    }
    Some((literal, directives))
}

fn digits(number: i128, base: u128) -> i128 {
    i128::from(number.unsigned_abs().max(1).ilog(base) + 1) + i128::from(number < 0)
}

impl<'a> Engine<'a> {
    fn constant_format(&self, state: &State, call: &Call, index: usize) -> Option<&'a [u8]> {
        let pointer = call.pointer(state, index);
        let Some(BlockId::Global(global)) = pointer.block().filter(|_| pointer.present == 1.into()) else {
            return None;
        };
        self.world.string_constant(global, usize::try_from(state.facts.constant(&pointer.offset)?).ok()?)
    }

    fn mismatch(&mut self, state: &mut State) -> Checking {
        self.alarm(state, Problem::Breach("that its arguments match its format".into()), false);
        Checking::Done
    }

    /// Checks the arguments of a `printf`, and works out how much it prints.
    pub(super) fn check_printed(
        &mut self,
        state: &mut State,
        call: &mut Call,
        index: usize,
        list: Option<usize>,
    ) -> Result<Checking, Fork> {
        let Some((literal, directives)) =
            self.constant_format(state, call, index).and_then(|format| parse(format, b"-+ #0"))
        else {
            return Ok(Checking::Unclear);
        };
        let given = match list {
            Some(list) => self.arguments_in(state, &call.pointer(state, list)),
            None => Some(
                call.arguments
                    .iter()
                    .cloned()
                    .zip(call.kinds.iter().cloned())
                    .skip(call.contract.parameter_count())
                    .collect(),
            ),
        };
        let Some(given) = given else { return Ok(Checking::Unclear) };
        let mut arguments = given.iter();
        let (mut exact, mut rest) = (Linear::from(literal), Interval::point(0));
        for directive in directives {
            let mut counts = [None, None];
            for (count, slot) in [directive.width, directive.precision].into_iter().zip(&mut counts) {
                *slot = match count {
                    Count::Absent => None,
                    Count::Fixed(count) => Some(Linear::from(count)),
                    Count::Given => match arguments.next() {
                        Some((value, Kind::Integer(32))) => Some(self.number(state, value, 32, Sign::Signed)?),
                        _ => return Ok(self.mismatch(state)),
                    },
                };
            }
            let [width, precision] = counts;
            let most = precision.as_ref().map(|precision| state.facts.maximum(precision).max(0));
            let Some((value, kind)) = arguments.next() else { return Ok(self.mismatch(state)) };
            let length = match (directive.conversion, kind) {
                (b's', Kind::Pointer) if directive.modifier.is_empty() => {
                    let pointer =
                        if list.is_some() { self.focus(state, value)? } else { value.as_pointer(&state.facts) };
                    let limit = precision.filter(|precision| state.facts.proves(precision));
                    let length = match &limit {
                        Some(limit) => self.check_bounded_string(state, &pointer, limit),
                        None => self.check_string(state, &pointer),
                    };
                    let Some(length) = length else { return Ok(Checking::Fails) };
                    let cut = limit.as_ref().filter(|limit| state.facts.proves_le(limit, &length));
                    call.quoted.push((pointer, cut.cloned().unwrap_or(&length + 1)));
                    if width.is_none() && directive.precision == Count::Absent {
                        exact = exact + &length;
                        continue;
                    }
                    Interval::new(
                        0,
                        state.facts.maximum(&length).min(most.filter(|_| limit.is_some()).unwrap_or(i128::MAX)),
                    )
                }
                (b'c', Kind::Integer(32)) if directive.modifier.is_empty() => Interval::point(1),
                (b'p', Kind::Pointer) => Interval::new(1, 19 + most.unwrap_or(0)),
                (b'd' | b'i' | b'u' | b'x' | b'X' | b'o', &Kind::Integer(bits))
                    if i128::from(bits) == directive.integer_size().max(4) * 8 =>
                {
                    self.printed_integer(state, &directive, value, most)
                }
                (b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A', &Kind::Other(size))
                    if (size == 8) != (directive.modifier == b"L") =>
                {
                    let whole = if size == 8 { LONGEST_DOUBLE } else { LONGEST_FLOAT };
                    Interval::new(
                        1,
                        most.unwrap_or(0).max(16) + if b"fF".contains(&directive.conversion) { whole } else { 12 },
                    )
                }
                (b'n' | b'm' | b'$' | b's' | b'c' | b'\'', _)
                    if !directive.modifier.is_empty() || !b"sc".contains(&directive.conversion) =>
                {
                    return Ok(Checking::Unclear);
                }
                _ => return Ok(self.mismatch(state)),
            };
            let widths = width.map_or(Interval::point(0), |width| state.facts.range(&width));
            rest = Interval::new(
                rest.low + length.low.max(widths.low),
                rest.high + length.high.max(widths.high).max(-widths.low),
            );
        }
        call.printed = Some(exact + &state.facts.any_in(rest, Origin::Derived));
        Ok(Checking::Done)
    }

    /// A string that is printed over may lose its terminator before it is read.
    pub(super) fn check_quoted(&mut self, state: &mut State, call: &Call) {
        for rule in call.contract.rules().filter(|rule| matches!(rule.effect, Effect::Writes { .. })) {
            let Some(room) = call.checked.get(rule.parameter).and_then(|one| one.reach.as_ref()) else { continue };
            for (string, size) in &call.quoted {
                self.check_disjoint(state, (&call.pointer(state, rule.parameter), room), (string, size));
            }
        }
    }

    fn printed_integer(
        &mut self,
        state: &mut State,
        directive: &Directive,
        value: &Value,
        precision: Option<i128>,
    ) -> Interval {
        let (bits, sign) = (
            directive.integer_size() as u8 * 8,
            if b"di".contains(&directive.conversion) { Sign::Signed } else { Sign::Unsigned },
        );
        let integer = self.integer(state, value, bits, sign);
        let number = Machine { facts: &mut state.facts, bits, may_split: false }.read_roughly(&integer, sign);
        let range = state.facts.range(&number);
        let base = match directive.conversion {
            b'x' | b'X' => 16,
            b'o' => 8,
            _ => 10,
        };
        let prefix = [(b'#', 2), (b'+', 1), (b' ', 1)]
            .iter()
            .filter(|flag| directive.flags.contains(&flag.0))
            .map(|flag| flag.1)
            .sum::<i128>();
        let ends = [digits(range.low, base), digits(range.high, base)];
        let fewest = if range.contains(0) { i128::from(precision.is_none()) } else { ends[0].min(ends[1]) };
        Interval::new(
            fewest,
            ends[0].max(ends[1]).max(precision.map_or(0, |least| least + i128::from(range.low < 0))) + prefix,
        )
    }

    /// Checks that each conversion of a `scanf` has room.
    pub(super) fn check_parsed(&mut self, state: &mut State, call: &mut Call, index: usize) -> Checking {
        let Some((_, directives)) = self.constant_format(state, call, index).and_then(|format| parse(format, b"*"))
        else {
            return Checking::Unclear;
        };
        let mut arguments = call.arguments.iter().zip(&call.kinds).skip(call.contract.parameter_count());
        for directive in directives.iter().filter(|directive| directive.flags.is_empty()) {
            let Some((value, Kind::Pointer)) = arguments.next() else { return self.mismatch(state) };
            let size = match (directive.conversion, directive.modifier, directive.width) {
                (b'd' | b'i' | b'u' | b'x' | b'X' | b'o' | b'n', ..) => directive.integer_size(),
                (b'f' | b'e' | b'g' | b'a', b"", _) => 4,
                (b'f' | b'e' | b'g' | b'a', b"l", _) | (b'p', ..) => 8,
                (b'c', b"", Count::Absent) => 1,
                (b's' | b'[', b"", Count::Fixed(width @ 1..)) => width + 1,
                (b's' | b'[', b"", _) => i32::MAX.into(),
                _ => return Checking::Unclear,
            };
            let at = value.as_pointer(&state.facts);
            // The input may well be shorter than the most that a conversion takes.
            let taken = self.up_to(state, &size.into());
            if let Located::Nowhere = self.check(state, &at, &taken, Usage::Write) {
                return Checking::Fails;
            }
            call.parsed.push(Destination {
                at,
                size,
                conversion: directive.conversion,
                is_counted: directive.conversion != b'n',
            });
        }
        Checking::Done
    }

    /// Stores as many conversions as the result says.
    pub(super) fn store_parsed(&mut self, state: &mut State, call: &Call) {
        let mut left = match call.result.as_ref().map(|result| &result.data) {
            Some(Data::Integer(count, _)) => count.as_constant().unwrap_or(0),
            _ => 0,
        };
        for Destination { at, size, conversion, is_counted } in &call.parsed {
            let (is_stored, room) = (left > 0, Linear::from(*size));
            match (conversion, at.block()) {
                (b's' | b'[', _) => self.store_line(state, at, &room, is_stored),
                (_, Some(id)) if is_stored && !state.block(&self.world, id).read_only => {
                    let (place, kind) = (
                        self.place(state, id, at, *size as u64, Tag::Plain(*size as u32)),
                        Kind::Integer(*size as u8 * 8),
                    );
                    let sign = if b"di".contains(conversion) { Sign::Signed } else { Sign::Unsigned };
                    let value = Value::any(&kind, sign, &state.facts);
                    state.store(&self.world, id, &place, *size as u64, &value);
                }
                _ if is_stored || !is_counted => self.fill(state, at, &room, Element::anything(), is_stored),
                _ => {}
            }
            left -= i128::from(*is_counted);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_format_is_read_without_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let length = random.usize(..16);
            let format: Vec<_> = (0..length).filter_map(|_| random.choice(*b"%%%-0999.*hl[^]ds\xff")).collect();
            let parsed = super::parse(&format, b"-+ #0");
            assert!(parsed.is_none_or(|(literal, directives)| literal as usize + 2 * directives.len() <= length));
        }
    }
}
