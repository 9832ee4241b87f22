//! LLVM's types, as sizes and offsets on x86-64.

use crate::code::Kind;
use crate::cursor::Cursor;
use memtether_prover_domains::MAX_BITS;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// An aggregate value with more scalars than this is not looked into.
const MAX_SCALARS: usize = 16;

#[derive(Debug, PartialEq)]
pub(crate) enum Shape<'a> {
    Scalar(Kind),
    Array(u64, Rc<Layout<'a>>),
    Struct { name: &'a str, fields: Vec<(u64, Rc<Layout<'a>>)> },
}

#[derive(Debug, PartialEq)]
pub(crate) struct Layout<'a> {
    pub shape: Shape<'a>,
    /// With the padding that separates the elements of an array.
    pub size: u64,
    align: u64,
}

impl Layout<'_> {
    pub fn kind(&self) -> Kind {
        if let Shape::Scalar(kind) = &self.shape {
            return kind.clone();
        }
        let mut scalars = Vec::new();
        match self.scalars(0, &mut scalars) {
            Some(()) => Kind::Aggregate(self.size, scalars.into()),
            None => Kind::Other(self.size),
        }
    }

    fn scalars(&self, offset: u64, all: &mut Vec<(u64, Kind)>) -> Option<()> {
        match &self.shape {
            Shape::Scalar(kind) => (all.len() < MAX_SCALARS).then(|| all.push((offset, kind.clone()))),
            Shape::Array(count, element) => {
                (0..*count).try_for_each(|at| element.scalars(offset + at * element.size, all))
            }
            Shape::Struct { fields, .. } => fields.iter().try_for_each(|(at, field)| field.scalars(offset + at, all)),
        }
    }

    /// The offset and layout of a field or an element.
    pub fn part(&self, index: u64) -> Option<(u64, Rc<Self>)> {
        match &self.shape {
            Shape::Scalar(_) => None,
            Shape::Array(_, element) => Some((index.checked_mul(element.size)?, element.clone())),
            Shape::Struct { fields, .. } => fields.get(index as usize).cloned(),
        }
    }
}

/// The named types of a module, laid out when first used.
#[derive(Default)]
pub(crate) struct Layouts<'a> {
    bodies: FxHashMap<&'a str, Cursor<'a>>,
    known: FxHashMap<&'a str, Rc<Layout<'a>>>,
}

fn scalar(token: &str) -> Option<(Kind, u64)> {
    Some(match token {
        "ptr" => (Kind::Pointer, 8),
        "void" | "metadata" | "token" | "label" | "opaque" => (Kind::Other(0), 0),
        "half" | "bfloat" => (Kind::Other(2), 2),
        "float" => (Kind::Other(4), 4),
        "double" => (Kind::Other(8), 8),
        "x86_fp80" => (Kind::Other(10), 16),
        "fp128" => (Kind::Other(16), 16),
        _ => {
            let bits: u64 = token.strip_prefix('i')?.parse().ok()?;
            let bytes = bits.div_ceil(8);
            let kind = if bits <= MAX_BITS.into() { Kind::Integer(bits as u8) } else { Kind::Other(bytes) };
            (kind, if bytes <= 16 { bytes.next_power_of_two() } else { bytes.next_multiple_of(16) })
        }
    })
}

pub(crate) fn starts_type(token: &str) -> bool {
    matches!(token, "[" | "{" | "<") || token.starts_with('%') || scalar(token).is_some()
}

impl<'a> Layouts<'a> {
    pub fn declare(&mut self, name: &'a str, body: Cursor<'a>) {
        self.bodies.insert(name, body);
    }

    pub fn parse(&mut self, cursor: &mut Cursor<'a>) -> Option<Rc<Layout<'a>>> {
        let token = cursor.next();
        if matches!(token, "[" | "{" | "<") {
            return self.compound(token, cursor, "").map(Rc::new);
        }
        if let Some(known) = self.known.get(token) {
            return Some(known.clone());
        }
        // Taking the body out stops a type that contains itself.
        let layout = Rc::new(match self.bodies.remove(token) {
            Some(mut body) => self.compound(body.next(), &mut body, token)?,
            None => self.compound(token, cursor, "")?,
        });
        self.known.insert(token, layout.clone());
        Some(layout)
    }

    fn compound(&mut self, first: &str, cursor: &mut Cursor<'a>, name: &'a str) -> Option<Layout<'a>> {
        let packed = first == "<" && cursor.eat("{");
        if first == "{" || packed {
            let (mut size, mut align, mut fields) = (0u64, 1, Vec::new());
            for field in cursor.list("}", |cursor| self.parse(cursor))? {
                let alignment = if packed { 1 } else { field.align };
                let offset = size.checked_next_multiple_of(alignment)?;
                (size, align) = (offset.checked_add(field.size)?, align.max(alignment));
                fields.push((offset, field));
            }
            if packed {
                cursor.expect(">")?;
            }
            return Some(Layout { shape: Shape::Struct { name, fields }, size: size.next_multiple_of(align), align });
        }
        if first != "[" && first != "<" {
            let (kind, size) = scalar(first)?;
            return Some(Layout { shape: Shape::Scalar(kind), size, align: size.clamp(1, 16) });
        }
        let count: u64 = cursor.number()?;
        cursor.expect("x")?;
        let element = self.parse(cursor)?;
        cursor.next();
        let size = count.checked_mul(element.size)?;
        Some(match first {
            "[" => Layout { size, align: element.align, shape: Shape::Array(count, element) },
            _ => {
                let padded = size.next_power_of_two();
                Layout { shape: Shape::Scalar(Kind::Other(size)), size: padded, align: padded }
            }
        })
    }
}
