//! Rules whose reach depends on the data. Each needs only the bytes that the function cannot do without.

use super::memory::{self, Search};
use super::{Access, Call, Pointer, Program};
use crate::language::expr::Expr;
use crate::language::rule::Until;

impl<P: Program> Call<'_, P> {
    /// Gives the bytes that the scan reaches, and whether they are a whole string with its terminator.
    #[inline(always)]
    pub(super) fn scan_rule(
        &mut self,
        argument: usize,
        pointer: Pointer,
        unit: u64,
        limit: Option<Expr>,
        until: Until,
    ) -> Option<(u64, bool)> {
        let limit = self.limit(limit, unit)?;
        let wanted = match until {
            Until::Terminator => [0; 2],
            Until::TerminatorOr(character) => [0, self.evaluate(character)? as u32],
            Until::Character(character) => [self.evaluate(character)? as u32; 2],
            _ => return Some((self.scan_by_character(argument, pointer, unit, limit, until)?, false)),
        };
        let (extent, found) = self.scan(argument, pointer, unit, limit, |program, limit| match unit {
            1 => memory::find(program, pointer.value, limit, 1, wanted),
            _ => memory::find(program, pointer.value, limit, 4, wanted),
        })?;
        Some((extent, found && wanted == [0; 2]))
    }

    /// Checks a string of at most `limit` bytes, and gives its length in bytes.
    pub(super) fn string(&mut self, argument: usize, pointer: Pointer, unit: u64, limit: u64) -> Option<u64> {
        let search = |program: &mut P, limit| memory::find(program, pointer.value, limit, unit, [0; 2]);
        let (extent, found) = self.scan(argument, pointer, unit, limit, search)?;
        Some(if found { extent - unit } else { extent })
    }

    pub(super) fn strings(&mut self, argument: usize, array: Pointer) -> Option<()> {
        for offset in (0..).step_by(8) {
            self.need(argument, array, offset + 8, Access::Read)?;
            let Some(string) = memory::integer(self.program, array.value + offset, 8) else {
                self.bad_access(argument, array, offset + 8, Access::Read);
                return None;
            };
            self.program.require_written(argument, array.value + offset, 8);
            if string == 0 {
                break;
            }
            self.string(argument, Pointer::unowned(string), 1, u64::MAX)?;
        }
        Some(())
    }

    /// Runs `search` within the pointer's room. Gives the bytes reached, and whether a character stopped it.
    #[inline(always)]
    fn scan(
        &mut self,
        argument: usize,
        pointer: Pointer,
        unit: u64,
        limit: u64,
        search: impl FnOnce(&mut P, u64) -> Search,
    ) -> Option<(u64, bool)> {
        if limit == 0 {
            return Some((0, false));
        }
        let room = self.room(pointer) & !(unit - 1);
        let (extent, found) = match search(self.program, limit.min(room)) {
            Search::Found(offset) => (offset + unit, true),
            Search::Exhausted if limit <= room => (limit, false),
            Search::Exhausted => {
                // A terminator that is missing was often never written.
                if room != 0 {
                    self.program.require_written(argument, pointer.value, room);
                }
                return self.overrun(argument, pointer, room + unit);
            }
            Search::Unreadable(offset) => return self.overrun(argument, pointer, offset + unit),
        };
        self.program.require_written(argument, pointer.value, extent);
        Some((extent, found))
    }

    #[cold]
    fn overrun<T>(&mut self, argument: usize, pointer: Pointer, size: u64) -> Option<T> {
        self.bad_access(argument, pointer, size, Access::Read);
        None
    }

    #[inline(never)]
    fn scan_by_character(
        &mut self,
        argument: usize,
        text: Pointer,
        unit: u64,
        limit: u64,
        until: Until,
    ) -> Option<u64> {
        let start = text.value;
        let scanned = match until {
            Until::AnyOf(set) | Until::NoneOf(set) => {
                let set = CharacterSet::read(self.address(set)?.value, unit, self.program)?;
                let stops_at_member = matches!(until, Until::AnyOf(_));
                self.scan(argument, text, unit, limit, |program, limit| {
                    memory::find_by(program, start, limit, unit, |program, _, character| {
                        character == 0 || set.contains(character, program) == stops_at_member
                    })
                })
            }
            Until::Match(needle) => {
                let needle = self.address(needle)?.value;
                self.scan(argument, text, unit, limit, |program, limit| find_match(program, start, limit, unit, needle))
            }
            Until::NumberEnd(base) => {
                let mut number = Number::new(self.evaluate(base)?)?;
                self.scan(argument, text, unit, limit, |program, limit| {
                    memory::find_by(program, start, limit, unit, |_, _, character| !number.continues_with(character))
                })
            }
            _ => None,
        };
        Some(scanned?.0)
    }

    #[inline(always)]
    pub(super) fn compare(
        &mut self,
        sides: [(usize, Pointer); 2],
        unit: u64,
        limit: u64,
        terminated: bool,
        ignores_case: bool,
    ) -> Option<u64> {
        if limit == 0 {
            return None;
        }
        let [(_, left), (_, right)] = sides;
        let rooms = [self.room(left) & !(unit - 1), self.room(right) & !(unit - 1)];
        let room = rooms[0].min(rooms[1]);
        if !terminated && room < limit {
            return self.short_comparison(sides, rooms, limit);
        }
        let addresses = [left.value, right.value];
        let search = match (unit, ignores_case) {
            (1, false) => memory::mismatch(self.program, addresses, limit.min(room), 1, terminated, false),
            _ => memory::mismatch(self.program, addresses, limit.min(room), unit, terminated, ignores_case),
        };
        let extent = match search {
            Search::Found(offset) => offset + unit,
            Search::Exhausted if limit <= room => limit,
            Search::Exhausted => return self.short_comparison(sides, rooms, room + unit),
            Search::Unreadable(offset) => {
                let readable = |address: u64| memory::integer(self.program, address + offset, unit).map_or(0, |_| !0);
                let rooms = addresses.map(readable);
                return self.short_comparison(sides, rooms, offset + unit);
            }
        };
        for (argument, pointer) in sides {
            self.program.require_written(argument, pointer.value, extent);
        }
        Some(extent)
    }

    #[cold]
    fn short_comparison(&mut self, sides: [(usize, Pointer); 2], rooms: [u64; 2], size: u64) -> Option<u64> {
        let (argument, pointer) = sides[usize::from(rooms[0] >= size)];
        self.overrun(argument, pointer, size)
    }
}

/// The characters of a string such as `strspn`'s second argument.
struct CharacterSet {
    bytes: [u64; 4],
    address: u64,
    unit: u64,
}

impl CharacterSet {
    fn read(address: u64, unit: u64, program: &mut impl Program) -> Option<Self> {
        let mut bytes = [0; 4];
        let end = memory::find_by(program, address, u64::MAX, unit, |_, _, character| {
            if let Some(word) = bytes.get_mut(character as usize / 64) {
                *word |= 1 << (character % 64);
            }
            character == 0
        });
        matches!(end, Search::Found(_)).then_some(Self { bytes, address, unit })
    }

    #[inline]
    fn contains(&self, character: u32, program: &mut impl Program) -> bool {
        match self.bytes.get(character as usize / 64) {
            Some(word) => word >> (character % 64) & 1 != 0,
            None => match memory::find(program, self.address, u64::MAX, self.unit, [0, character]) {
                Search::Found(offset) => memory::integer(program, self.address + offset, self.unit) != Some(0),
                _ => false,
            },
        }
    }
}

/// Finds the last character of the first occurrence of `needle`, or the terminator.
fn find_match(program: &mut impl Program, text: u64, limit: u64, unit: u64, needle: u64) -> Search {
    let Search::Found(length @ 1..) = memory::find(program, needle, u64::MAX, unit, [0; 2]) else {
        return if limit == 0 { Search::Exhausted } else { Search::Found(0) };
    };
    let first = memory::integer(program, needle, unit).unwrap_or(0) as u32;
    // Repetitive text would make this search quadratic, where the library's is not. Stopping early only needs less.
    let mut budget = 1 << 16;
    let mut offset = 0;
    loop {
        match memory::find(program, text + offset, limit - offset, unit, [0, first]) {
            Search::Found(distance) => (offset, budget) = (offset + distance, budget + 8 * (distance + 1)),
            Search::Unreadable(distance) => return Search::Unreadable(offset + distance),
            Search::Exhausted => return Search::Exhausted,
        }
        match memory::mismatch(program, [text + offset, needle], length.min(limit - offset), unit, false, false) {
            Search::Exhausted if length <= limit - offset => return Search::Found(offset + length - unit),
            Search::Found(0) => return Search::Found(offset),
            Search::Found(matched) if matched > budget => return Search::Found(offset),
            Search::Found(matched) => (offset, budget) = (offset + unit, budget - matched),
            Search::Unreadable(distance) => return Search::Unreadable(offset + distance),
            Search::Exhausted => return Search::Exhausted,
        }
    }
}

/// Follows the start of a number: spaces, a sign, a prefix and digits.
struct Number {
    base: u32,
    detects_base: bool,
    signed: bool,
    digits: usize,
    starts_with_zero: bool,
}

impl Number {
    fn new(base: i128) -> Option<Self> {
        let detects_base = base == 0;
        let base = if detects_base { 10 } else { u32::try_from(base).ok().filter(|base| (2..=36).contains(base))? };
        Some(Self { base, detects_base, signed: false, digits: 0, starts_with_zero: false })
    }

    fn continues_with(&mut self, character: u32) -> bool {
        let at_start = self.digits == 0 && !self.signed;
        match char::from_u32(character).unwrap_or('\0') {
            ' ' | '\t'..='\r' => return at_start,
            '+' | '-' if at_start => self.signed = true,
            '0' if self.digits == 0 => {
                (self.digits, self.starts_with_zero) = (1, true);
                self.base = if self.detects_base { 8 } else { self.base };
            }
            'x' | 'X' if self.digits == 1 && self.starts_with_zero && (self.detects_base || self.base == 16) => {
                (self.digits, self.base) = (2, 16);
            }
            digit if digit.is_digit(self.base) => self.digits += 1,
            _ => return false,
        }
        true
    }
}
