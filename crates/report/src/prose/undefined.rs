//! Words for undefined behaviour, with the operands' values.

use memtether_finding::Finding;
use memtether_finding::undefined::{Check, Number, Operation, USES};

use super::Words;
use crate::symbols::readable;
use crate::words::bytes;

/// An operation with its values.
struct Fault<'a> {
    operation: &'a Operation,
    values: [u128; 3],
}

pub(super) fn describe(finding: &Finding, operation: &Operation, values: [u128; 3]) -> Words {
    let fault = Fault { operation, values };
    let (first, second, operator) = (fault.ty(0), fault.ty(1), operation.detail as u8 as char);
    let [a, b] = [0, 1].map(|index| fault.value(index, 0));
    let [address, other, third] = values;
    let range =
        |index| fault.range(index).map(|range| format!("{} holds {range}", fault.ty(index))).unwrap_or_default();
    match operation.check {
        Check::Overflow => Words::new(format!("{a} {operator} {b} overflows {first}"))
            .label(range(0))
            .help("use a wider type, or `__builtin_add_overflow` and its kin to find out whether the result fits"),
        Check::Negation => Words::new(format!("the negation of {a} overflows {first}")).label(range(0)),
        Check::Division if b.parse() == Ok(0.0) => Words::new(format!("division of {a} by zero")),
        Check::Division => Words::new(format!("{a} divided by {b} overflows {first}")).label(range(0)),
        Check::Shift => fault.shift(),
        Check::FloatCast => Words::new(format!("{a} does not fit in {second}")).label(range(1)),
        Check::Conversion => {
            Words::new(format!("the conversion from {first} to {second} turns {a} into {}", fault.value(1, 1)))
        }
        Check::InvalidValue => Words::new(format!("read of {a}, which is no value of {first}")),
        Check::ArrayLength => Words::new(format!("a variable-length array has length {a}")).label("must be positive"),
        Check::Index => Words::new(format!("index {} is outside {first}", fault.value(0, 1))),
        Check::Builtin => Words::new(match operation.detail {
            0 => "`__builtin_ctz` of zero".into(),
            1 => "`__builtin_clz` of zero".into(),
            _ => "an assumption is false".into(),
        }),
        Check::Unreachable => Words::new("the program reached a point that is marked unreachable".into()),
        Check::MissingReturn => Words::new("a function that must return a value reached its end without one".into()),
        Check::NullArgument => {
            Words::new(format!("argument {} is null, but is declared never to be", operation.detail))
        }
        Check::NullResult => Words::new("the result is null, but is declared never to be".into()),
        Check::BadPointer if address == 0 => Words::new(format!("{} {first} through a null pointer", fault.usage())),
        Check::BadPointer => {
            Words::new(format!("{} {first} at an address that is not a multiple of {other}", fault.usage()))
                .label(format!("{address:#x} is {} past one", bytes((address % other.max(1)) as u64)))
                .help("copy the bytes with `memcpy`, or declare the type packed")
        }
        Check::AssumedAlignment => {
            let offset = if third == 0 { String::new() } else { format!(" less {third}") };
            Words::new(format!("{address:#x}{offset} is assumed to be a multiple of {other}, and is not"))
        }
        Check::PointerOverflow if address == 0 => Words::new(format!("{} is added to a null pointer", other as i64)),
        Check::PointerOverflow => {
            Words::new(format!("pointer arithmetic on {address:#x} overflows, and gives {other:#x}"))
                .help("an offset that can be negative needs a signed type")
        }
        Check::FunctionType => Words::new(format!("a function of another type is called through {first}"))
            .help("make the function's type match, or call it through a wrapper of the right type"),
        Check::ClassType if operation.types.len() == 1 => {
            Words::new(format!("{} {first}, but the memory holds no object with a vtable", fault.usage()))
        }
        Check::ClassType => {
            let part = if other == 0 { String::new() } else { format!(" {} into one", bytes(other as u64)) };
            Words::new(format!("{} {first}, but the object is{part} of class {second}", fault.usage()))
        }
        Check::PointerRange => out_of_range(finding, address as u64),
        Check::PointerPair => {
            let verb = if operator == '-' { "subtraction" } else { "ordering" };
            let [left, right] =
                [&finding.block, &finding.landing].map(|block| block.as_ref().map(name).unwrap_or_default());
            Words::new(format!("{verb} of pointers into different blocks: {left} and {right}"))
                .help("convert both to `uintptr_t` first if their addresses are what matters")
        }
        Check::AccessType => {
            let member = if fault.ty(2) == second { String::new() } else { format!("a part of {second} that is ") };
            Words::new(format!("{} {first} from memory that is {member}declared as {}", fault.usage(), fault.ty(2)))
                .help("copy the bytes with `memcpy`, or use a union")
        }
    }
}

fn name(block: &memtether_finding::Block) -> String {
    if block.name.is_empty() {
        format!("a block of {}", bytes(block.size.unwrap_or(0)))
    } else {
        format!("`{}`", block.name)
    }
}

fn out_of_range(finding: &Finding, address: u64) -> Words {
    let Some(block) = &finding.block else { return Words::default() };
    let start = block.address.map_or(0, |start| start.0);
    let place = match start.checked_sub(address) {
        Some(before) => format!("{} before the start", bytes(before)),
        None => format!("{} past the end", bytes(address - start - block.size.unwrap_or(0))),
    };
    Words::new(format!("a pointer is formed {place} of {}", name(block)))
        .help("a pointer may only be in its block or just after it: compute with indices instead")
}

impl Fault<'_> {
    fn ty(&self, index: usize) -> String {
        let name = self.operation.types.get(index).map_or("", |ty| &ty.name);
        match name {
            _ if name.starts_with("_ZTI") => {
                let demangled = readable(name);
                let inner = demangled.strip_prefix("typeinfo for ").unwrap_or(&demangled);
                format!("`{inner}`")
            }
            _ if name.starts_with(|first: char| first.is_ascii_digit()) => name.into(),
            _ => format!("`{name}`"),
        }
    }

    fn usage(&self) -> &str {
        USES.get(self.operation.detail as usize).unwrap_or(&"use of")
    }

    fn number(&self, ty: usize) -> Number {
        self.operation.types.get(ty).map_or(Number::None, |ty| ty.number)
    }

    fn value(&self, index: usize, ty: usize) -> String {
        let bits = self.values[index];
        let unused = |width: u32| 128 - width.clamp(1, 128);
        match self.number(ty) {
            Number::Signed(width) => ((bits as i128) << unused(width) >> unused(width)).to_string(),
            Number::Float(32) => format!("{:?}", f32::from_bits(bits as u32)),
            Number::Float(64) => format!("{:?}", f64::from_bits(bits as u64)),
            Number::Float(16) => float(bits, 5, 10, false),
            Number::Float(80) => float(bits, 15, 64, true),
            Number::Float(_) => float(bits, 15, 112, false),
            Number::Unsigned(_) | Number::None => bits.to_string(),
        }
    }

    fn range(&self, ty: usize) -> Option<String> {
        match self.number(ty) {
            Number::Signed(width) => Some(format!("{} to {}", i128::MIN >> (128 - width), i128::MAX >> (128 - width))),
            Number::Unsigned(width) => Some(format!("0 to {}", u128::MAX >> (128 - width))),
            _ => None,
        }
    }

    fn shift(&self) -> Words {
        let (value, count, ty) = (self.value(0, 0), self.value(1, 1), self.ty(0));
        let width = match self.number(0) {
            Number::Signed(width) | Number::Unsigned(width) => width,
            _ => 0,
        };
        match count.parse::<u32>() {
            Ok(count) if count < width && value.starts_with('-') => {
                Words::new(format!("left shift of the negative value {value}")).help("shift an unsigned type")
            }
            Ok(count) if count < width => {
                Words::new(format!("{value} << {count} overflows {ty}")).help("shift an unsigned or a wider type")
            }
            _ => Words::new(format!("shift of {value} by {count}, but {ty} has {width} bits"))
                .label(format!("the count must be 0 to {}", width.saturating_sub(1))),
        }
    }
}

/// A format that Rust lacks, to the precision of a `double`.
fn float(bits: u128, exponent_bits: u32, fraction_bits: u32, has_leading_one: bool) -> String {
    let (fraction, largest) = (bits & ((1 << fraction_bits) - 1), (1 << exponent_bits) - 1);
    let exponent = (bits >> fraction_bits) as i32 & largest;
    let sign = if bits >> (fraction_bits + exponent_bits) & 1 == 1 { -1.0 } else { 1.0 };
    let scaled = fraction as f64 / 2f64.powi((fraction_bits - u32::from(has_leading_one)) as i32);
    let significand = scaled + f64::from(u8::from(!has_leading_one && exponent != 0));
    let power = exponent.max(1) - largest / 2;
    match significand * 2f64.powi(power) * sign {
        _ if exponent == largest && significand != 1.0 => "NaN".into(),
        value if value.is_infinite() && exponent != largest => format!("{} * 2^{power}", significand * sign),
        _ if exponent == largest => format!("{}", f64::INFINITY * sign),
        value => format!("{value:?}"),
    }
}
