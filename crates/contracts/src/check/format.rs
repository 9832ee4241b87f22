//! Reads a `printf` or `scanf` format from the program's memory, a character at a time.

use super::memory;
use super::program::Program;
use core::fmt;

/// The size modifier of a conversion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Char,
    Short,
    Plain,
    Long,
    /// `ll`, `q` and `L` are all one to the C library.
    LongLong,
}

impl Size {
    pub fn of_integer(self) -> u64 {
        match self {
            Self::Char => 1,
            Self::Short => 2,
            Self::Plain => 4,
            Self::Long | Self::LongLong => 8,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Format {
    address: u64,
    end: u64,
    unit: u64,
}

impl Format {
    /// `length` is in bytes, without the terminator.
    pub fn new(address: u64, length: u64, unit: u64) -> Self {
        Self { address, end: address + length, unit }
    }

    /// Goes past the next `%`. Gives the number of characters before it, and whether there was one.
    #[inline(always)]
    pub fn next_conversion(&mut self, program: &mut impl Program) -> (u64, bool) {
        let left = self.end.saturating_sub(self.address);
        let search = match self.unit {
            1 => memory::find(program, self.address, left, 1, [b'%'.into(); 2]),
            _ => memory::find(program, self.address, left, 4, [b'%'.into(); 2]),
        };
        let (skipped, found) = match search {
            memory::Search::Found(offset) => (offset, true),
            _ => (left, false),
        };
        self.address += skipped + self.unit;
        (skipped >> self.unit.trailing_zeros(), found)
    }

    /// Zero at the end. A character beyond ASCII is 0xff.
    #[inline(always)]
    pub fn peek(&self, program: &mut impl Program) -> u8 {
        if self.unit == 1 && self.address < self.end {
            // The whole format has been read, to find its end.
            program.load_again(self.address & !15)[self.address as usize % 16]
        } else {
            self.peek_wide(program)
        }
    }

    #[inline(never)]
    fn peek_wide(&self, program: &mut impl Program) -> u8 {
        let character = (self.address < self.end).then(|| memory::integer(program, self.address, self.unit));
        character.flatten().unwrap_or(0).min(0xff) as u8
    }

    #[inline(always)]
    pub fn take(&mut self, program: &mut impl Program) -> u8 {
        let character = self.peek(program);
        self.skip();
        character
    }

    pub fn skip(&mut self) {
        self.address += self.unit;
    }

    #[inline(always)]
    pub fn eat(&mut self, wanted: u8, program: &mut impl Program) -> bool {
        let found = self.peek(program) == wanted;
        if found {
            self.skip();
        }
        found
    }

    #[inline(always)]
    pub fn number(&mut self, program: &mut impl Program) -> Option<u64> {
        let mut number = None;
        while let digit @ b'0'..=b'9' = self.peek(program) {
            number = Some((number.unwrap_or(0) * 10 + u64::from(digit - b'0')).min(u32::MAX.into()));
            self.skip();
        }
        number
    }

    /// Takes `N$`, if that comes next, and gives `N - 1`.
    #[inline(always)]
    pub fn position(&mut self, program: &mut impl Program) -> Option<usize> {
        let mut ahead = *self;
        let position = ahead.number(program)?.checked_sub(1).filter(|_| ahead.eat(b'$', program))?;
        *self = ahead;
        Some(position as usize)
    }

    #[inline(always)]
    pub fn size(&mut self, program: &mut impl Program) -> Size {
        let letter = self.peek(program);
        if !matches!(letter, b'h' | b'l' | b'L' | b'q' | b'j' | b'z' | b'Z' | b't') {
            return Size::Plain;
        }
        self.skip();
        match letter {
            b'h' if self.eat(b'h', program) => Size::Char,
            b'h' => Size::Short,
            b'l' if self.eat(b'l', program) => Size::LongLong,
            b'L' | b'q' => Size::LongLong,
            _ => Size::Long,
        }
    }

    /// The conversion that starts here, after its `%`, and ends at `end`.
    pub fn spelling<P: Program>(mut self, end: Self, program: &mut P) -> impl fmt::Display + use<P> {
        let mut text = [0; 24];
        for byte in &mut text {
            if self.address < end.address {
                *byte = self.take(program);
            }
        }
        fmt::from_fn(move |out| {
            write!(out, "`%{}`", text.split(|&byte| byte == 0).next().unwrap_or_default().escape_ascii())
        })
    }
}
