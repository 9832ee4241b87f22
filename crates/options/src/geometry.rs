//! The shape of a cache.

use alloc::{format, string::String};

use crate::value::Scalar;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub size: usize,
    pub associativity: usize,
    pub line: usize,
}

impl Geometry {
    pub fn new(size: usize, associativity: usize, line: usize) -> Option<Self> {
        let is_valid = line.is_power_of_two()
            && (16..=4096).contains(&line)
            && (1..=4096).contains(&associativity)
            && (1..=2 << 30).contains(&size)
            && size.is_multiple_of(associativity * line);
        is_valid.then_some(Self { size, associativity, line })
    }
}

impl Scalar for Geometry {
    const PLACEHOLDER: &'static str = "SIZE,WAYS,LINE";
    const EXPECTED: &'static str = "three numbers such as 32768,8,64: a size of up to 2 GB that is a multiple of the \
                                    other two, up to 4096 ways, and a line that is a power of two from 16 to 4096";

    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(',').map(|number| number.trim().parse().ok());
        Self::new(numbers.next()??, numbers.next()??, numbers.next()??).filter(|_| numbers.next().is_none())
    }

    fn text(&self) -> String {
        format!("{},{},{}", self.size, self.associativity, self.line)
    }
}
