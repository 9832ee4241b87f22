//! The contracts language and its compiled form. The build script includes this module too.

/// Declares an enum that is stored as one byte.
macro_rules! byte_enum {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(u8)]
        $visibility enum $name { #[default] $($(#[$doc])* $variant),+ }

        impl $name {
            #[inline(always)]
            $visibility fn from_byte(byte: u8) -> Self {
                match byte {
                    $(byte if byte == Self::$variant as u8 => Self::$variant,)+
                    _ => Self::default(),
                }
            }
        }
    };
}

pub mod contract;
pub mod expr;
pub mod outline;
pub mod parse;
pub mod rule;
pub mod steps;
pub mod table;
