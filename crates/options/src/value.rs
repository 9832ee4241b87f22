//! The types that an option can have.

use alloc::string::{String, ToString};
use alloc::{vec, vec::Vec};

/// A value that one word spells.
pub(crate) trait Scalar: Sized {
    /// What stands for the value in the help.
    const PLACEHOLDER: &'static str;
    /// What an error message says was expected.
    const EXPECTED: &'static str;
    /// The value meant by the option's name alone.
    const BARE: Option<&'static str> = None;

    fn parse(text: &str) -> Option<Self>;
    fn text(&self) -> String;
}

/// A field of `Options`: one scalar, perhaps absent, or a list that each word adds to.
pub(crate) trait Value {
    const PLACEHOLDER: &'static str;
    const BARE: Option<&'static str>;

    /// Fails with what was expected.
    fn set(&mut self, text: &str) -> Result<(), &'static str>;
    fn texts(&self) -> Vec<String>;
}

impl<T: Scalar> Value for T {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const BARE: Option<&'static str> = T::BARE;

    fn set(&mut self, text: &str) -> Result<(), &'static str> {
        *self = T::parse(text).ok_or(T::EXPECTED)?;
        Ok(())
    }

    fn texts(&self) -> Vec<String> {
        vec![self.text()]
    }
}

impl<T: Scalar> Value for Option<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const BARE: Option<&'static str> = T::BARE;

    fn set(&mut self, text: &str) -> Result<(), &'static str> {
        *self = Some(T::parse(text).ok_or(T::EXPECTED)?);
        Ok(())
    }

    fn texts(&self) -> Vec<String> {
        self.iter().map(T::text).collect()
    }
}

impl<T: Scalar> Value for Vec<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const BARE: Option<&'static str> = T::BARE;

    fn set(&mut self, text: &str) -> Result<(), &'static str> {
        self.push(T::parse(text).ok_or(T::EXPECTED)?);
        Ok(())
    }

    fn texts(&self) -> Vec<String> {
        self.iter().map(T::text).collect()
    }
}

impl Scalar for bool {
    const PLACEHOLDER: &'static str = "yes|no";
    const EXPECTED: &'static str = "yes or no";
    const BARE: Option<&'static str> = Some("yes");

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "yes" | "true" | "on" | "1" => Some(true),
            "no" | "false" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    fn text(&self) -> String {
        if *self { "yes" } else { "no" }.into()
    }
}

impl Scalar for String {
    const PLACEHOLDER: &'static str = "PATH";
    const EXPECTED: &'static str = "a value";

    fn parse(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| text.into())
    }

    fn text(&self) -> String {
        self.clone()
    }
}

/// A signal that a process can catch and live through, by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub u8);

impl Signal {
    #[rustfmt::skip]
    const NAMES: [(&str, u8); 9] = [
        ("HUP", 1), ("INT", 2), ("QUIT", 3), ("USR1", 10), ("USR2", 12), ("TERM", 15), ("URG", 23), ("WINCH", 28), ("PWR", 30),
    ];
    const REAL_TIME: core::ops::RangeInclusive<u8> = 34..=64;
}

impl Scalar for Signal {
    const PLACEHOLDER: &'static str = "SIGNAL";
    const EXPECTED: &'static str = "HUP, INT, QUIT, USR1, USR2, TERM, URG, WINCH, PWR, or a number from 34 to 64";

    fn parse(text: &str) -> Option<Self> {
        let (upper, number) = (text.to_ascii_uppercase(), text.parse().ok());
        let name = upper.strip_prefix("SIG").unwrap_or(&upper);
        let named = Self::NAMES.iter().find(|row| row.0 == name || Some(row.1) == number).map(|row| row.1);
        named.or(number.filter(|number| Self::REAL_TIME.contains(number))).map(Self)
    }

    fn text(&self) -> String {
        self.0.to_string()
    }
}

macro_rules! numbers {
    ($($type:ty: $expected:literal),+) => {$(
        impl Scalar for $type {
            const PLACEHOLDER: &'static str = "N";
            const EXPECTED: &'static str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn text(&self) -> String {
                self.to_string()
            }
        }
    )+};
}

numbers!(u8: "a number from 0 to 255", u32: "a whole number", usize: "a whole number");
