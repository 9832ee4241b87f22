//! What turns the rows of the table into code.

/// Defines `Options`, its defaults and `ROWS` from `field: Type = default` rows.
/// `field as "WORD": Type` names the value in the help, where the type's own name for it would mislead.
macro_rules! options {
    ($($(#[doc = $help:literal])+ $field:ident $(as $placeholder:literal)?: $type:ty = $default:expr,)+) => {
        /// The value of every option.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Options {
            $($(#[doc = $help])+ pub $field: $type,)+
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        /// Every option, in the order of the help.
        pub static ROWS: &[$crate::Row] = &[$($crate::Row {
            field: stringify!($field),
            help: concat!($($help),+),
            placeholder: [$($placeholder,)? <$type as $crate::value::Value>::PLACEHOLDER][0],
            bare: <$type as $crate::value::Value>::BARE,
            set: |options, text| $crate::value::Value::set(&mut options.$field, text),
            get: |options| $crate::value::Value::texts(&options.$field),
        },)+];
    };
}

/// Defines an enum whose variants an option chooses by word. Words after a `|` are accepted but not shown.
macro_rules! choice {
    ($(#[doc = $doc:literal])+ $name:ident {
        $first:ident = $first_word:literal $(| $first_alias:literal)*
        $(, $variant:ident = $word:literal $(| $alias:literal)*)+ $(,)?
    }) => {
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $first,
            $($variant,)+
        }

        impl $crate::value::Scalar for $name {
            const PLACEHOLDER: &'static str = concat!($first_word $(, "|", $word)+);
            const EXPECTED: &'static str = concat!("one of ", $first_word $(, ", ", $word)+);

            fn parse(text: &str) -> Option<Self> {
                match text.to_ascii_lowercase().as_str() {
                    $first_word $(| $first_alias)* => Some(Self::$first),
                    $($word $(| $alias)* => Some(Self::$variant),)+
                    _ => None,
                }
            }

            fn text(&self) -> alloc::string::String {
                match self {
                    Self::$first => $first_word,
                    $(Self::$variant => $word,)+
                }
                .into()
            }
        }
    };
}
