//! Clang's handlers, and the constants that it passes them.

use super::Site;
use memtether_finding::undefined::{Check, Number, Operation, Type};
use memtether_llvm::{Value, ValueKind};

pub struct Handler {
    name: &'static str,
    pub check: Check,
    detail: Detail,
}

enum Detail {
    None,
    Operator(char),
    /// The last field of the constant.
    Last,
}

macro_rules! handlers {
    ($($name:literal $check:ident $detail:expr,)*) => {{
        use Detail::*;
        &[$(Handler { name: $name, check: Check::$check, detail: $detail },)*]
    }};
}

const HANDLERS: &[Handler] = handlers! {
    "add_overflow" Overflow Operator('+'),
    "sub_overflow" Overflow Operator('-'),
    "mul_overflow" Overflow Operator('*'),
    "negate_overflow" Negation None,
    "divrem_overflow" Division None,
    "shift_out_of_bounds" Shift None,
    "float_cast_overflow" FloatCast None,
    "implicit_conversion" Conversion None,
    "load_invalid_value" InvalidValue None,
    "vla_bound_not_positive" ArrayLength None,
    "out_of_bounds" Index None,
    "invalid_builtin" Builtin Last,
    "builtin_unreachable" Unreachable None,
    "missing_return" MissingReturn None,
    "nonnull_arg" NullArgument Last,
    "nullability_arg" NullArgument Last,
    "nonnull_return_v1" NullResult None,
    "nullability_return_v1" NullResult None,
    "type_mismatch_v1" BadPointer Last,
    "alignment_assumption" AssumedAlignment None,
    "pointer_overflow" PointerOverflow None,
    "function_type_mismatch" FunctionType None,
    "dynamic_type_cache_miss" ClassType Last,
};

impl Handler {
    pub fn named(name: &[u8]) -> Option<&'static Self> {
        let name = name.strip_prefix(b"__ubsan_handle_")?;
        HANDLERS.iter().find(|handler| handler.name.as_bytes() == name)
    }
}

impl Site {
    fn fields(self) -> impl DoubleEndedIterator<Item = Value> {
        self.call.operand(0).initializer().into_iter().flat_map(Value::operands)
    }

    pub fn detail(self) -> u32 {
        match self.handler.detail {
            Detail::None => 0,
            Detail::Operator(character) => character as u32,
            Detail::Last => self.fields().next_back().and_then(Value::integer).unwrap_or(0) as u32,
        }
    }

    /// Of a check of a pointer.
    pub fn alignment(self) -> u64 {
        1 << self.fields().nth(2).and_then(Value::integer).unwrap_or(0)
    }

    pub fn operation(self) -> Operation {
        let mut globals = self.fields().filter(|field| field.kind() == ValueKind::Global);
        let types = match self.handler.check {
            // The runtime compares mangled names, as the type information itself may not have been linked in.
            Check::ClassType => {
                globals.nth(1).map(|it| Type::named(String::from_utf8_lossy(it.name()))).into_iter().collect()
            }
            _ => globals.filter_map(Value::initializer).map(described).collect(),
        };
        Operation { check: self.handler.check, types, detail: self.detail() }
    }
}

/// A descriptor has a kind, a width and a quoted name, which a `_BitInt` follows with its real width.
fn described(descriptor: Value) -> Type {
    let [kind, width] = [0, 1].map(|index| descriptor.operand(index).integer().unwrap_or(0) as u32);
    let mut parts = descriptor.operand(2).text().splitn(2, |&byte| byte == 0);
    let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let exact = parts.next().and_then(|rest| rest.first_chunk()).map(|&bytes| u32::from_ne_bytes(bytes));
    let bits = || exact.unwrap_or(1 << (width / 2)).min(128);
    let number = match kind {
        0 | 2 if width % 2 == 1 => Number::Signed(bits()),
        0 | 2 => Number::Unsigned(bits()),
        1 if name.contains("long double") => Number::Float(80),
        1 => Number::Float(width),
        _ => Number::None,
    };
    Type { name: name.split('\'').nth(1).unwrap_or(&name).into(), number }
}
