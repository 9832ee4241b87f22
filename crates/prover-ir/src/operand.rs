//! Constants, attributes and address arithmetic, which both globals and instructions use.

use crate::code::{ArrayMember, Index, Kind, Operand, Tag};
use crate::cursor::Cursor;
use crate::layout::{Layout, Shape, starts_type};
use crate::module::Reader;
use smallvec::SmallVec;
use std::hash::BuildHasher;
use std::rc::Rc;

/// The attributes of a parameter or an argument.
#[derive(Default)]
pub(crate) struct Attributes {
    pub scalar: bool,
    pub copied: Option<u64>,
    pub is_result: bool,
    pub promised: Option<u64>,
}

/// Where a `getelementptr` leads.
#[derive(Default)]
pub(crate) struct Path {
    pub constant: i64,
    pub indices: SmallVec<Index, 1>,
    pub member: Option<ArrayMember>,
    /// The innermost member that it selects.
    pub tag: Option<Tag>,
    /// The size of the innermost array element that it selects, or else of the struct that it starts from.
    pub stride: u64,
    pub selects_element: bool,
}

fn starts_value(token: &str) -> bool {
    const WORDS: &str = "null true false undef poison zeroinitializer none getelementptr inttoptr ptrtoint bitcast \
        addrspacecast trunc add sub mul xor shl blockaddress splat asm dso_local_equivalent no_cfi";
    !token.starts_with(|first: char| first.is_ascii_lowercase() || first == '"')
        || token.starts_with("c\"")
        || WORDS.split(' ').any(|word| word == token)
}

impl<'a> Reader<'a> {
    pub fn attributes(&mut self, cursor: &mut Cursor<'a>) -> Option<Attributes> {
        let mut found = Attributes::default();
        while !starts_value(cursor.peek()) {
            let word = cursor.next();
            let mut inside = *cursor;
            if inside.eat("(") || word == "align" {
                cursor.skip();
            }
            match word {
                "noundef" => found.scalar = true,
                "nonnull" => found.promised = found.promised.or(Some(0)),
                "dereferenceable" => found.promised = inside.number(),
                "byval" => found.copied = Some(self.layouts.parse(&mut inside)?.size),
                "sret" => (found.is_result, found.promised) = (true, Some(self.layouts.parse(&mut inside)?.size)),
                _ => {}
            }
        }
        Some(found)
    }

    pub fn constant(&mut self, cursor: &mut Cursor<'a>, kind: &Kind) -> Option<Operand> {
        if matches!(cursor.peek(), "[" | "{" | "<") {
            cursor.skip();
            return Some(Operand::Unknown);
        }
        let is_integer = matches!(kind, Kind::Integer(_));
        Some(match cursor.next() {
            "" => return None,
            "true" => Operand::Integer(1),
            "false" | "zeroinitializer" if is_integer => Operand::Integer(0),
            "null" | "zeroinitializer" => Operand::Zero,
            "undef" | "poison" => Operand::Undefined,
            token if token.starts_with('@') => Operand::Address { name: self.name(token), offset: 0, member: None },
            "getelementptr" => {
                skip_to_type(cursor, "(");
                cursor.expect("(")?;
                let (base, path) = self.path(cursor, |reader, cursor, kind| reader.constant(cursor, kind))?;
                cursor.expect(")")?;
                match base {
                    Operand::Address { name, offset, member } if path.indices.is_empty() => {
                        let inner =
                            path.member.map(|one| ArrayMember { offset: offset.wrapping_add(one.offset), ..one });
                        Operand::Address { name, offset: offset.wrapping_add(path.constant), member: inner.or(member) }
                    }
                    _ => Operand::Unknown,
                }
            }
            "inttoptr" | "ptrtoint" | "bitcast" => {
                let mut inside = *cursor;
                cursor.skip();
                inside.expect("(")?;
                let from = self.layouts.parse(&mut inside)?.kind();
                let value = self.constant(&mut inside, &from)?;
                let whole = |kind: &Kind| matches!(kind, Kind::Integer(64) | Kind::Pointer);
                if whole(&from) && whole(kind) { value } else { Operand::Unknown }
            }
            token if token.starts_with(|first: char| first.is_ascii_lowercase()) => {
                while matches!(cursor.peek(), "nuw" | "nsw") {
                    cursor.next();
                }
                if cursor.peek() == "(" || cursor.peek().starts_with('@') {
                    cursor.skip();
                }
                Operand::Unknown
            }
            token => token.parse().ok().filter(|_| is_integer).map_or(Operand::Unknown, Operand::Integer),
        })
    }

    /// Reads the type, base and indices of a `getelementptr`.
    pub fn path(
        &mut self,
        cursor: &mut Cursor<'a>,
        mut operand: impl FnMut(&mut Self, &mut Cursor<'a>, &Kind) -> Option<Operand>,
    ) -> Option<(Operand, Path)> {
        let source = self.layouts.parse(cursor)?;
        cursor.expect(",").and(cursor.expect("ptr"))?;
        let base = operand(self, cursor, &Kind::Pointer)?;
        let mut path = Path { stride: source.size, member: self.first_member(&base, &source), ..Path::default() };
        let mut current: Option<Rc<Layout>> = None;
        while cursor.eat(",") && starts_type(cursor.peek()) {
            let Kind::Integer(bits) = self.layouts.parse(cursor)?.kind() else { return None };
            let value = operand(self, cursor, &Kind::Integer(bits))?;
            if let Some(Shape::Struct { name, fields }) = current.as_ref().map(|layout| &layout.shape) {
                let Operand::Integer(index) = value else { return None };
                let (offset, field) = fields.get(index as usize)?.clone();
                path.constant = path.constant.wrapping_add(offset as i64);
                // Clang adds a number to tell structs of one name apart, and not the same number in each module.
                let name = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
                path.tag = Some(Tag::Member(rustc_hash::FxBuildHasher.hash_one((name, offset)) as u32));
                if is_bounded_array(&field) && index as usize + 1 < fields.len() && path.indices.is_empty() {
                    path.member = Some(ArrayMember { offset: path.constant, size: field.size });
                }
                current = Some(field);
                continue;
            }
            let element = current.as_ref().map_or(Some(source.clone()), |array| Some(array.part(0)?.1))?;
            if current.is_some() || value != Operand::Integer(0) {
                (path.stride, path.selects_element) = (element.size, true);
            }
            let scale = element.size as i64;
            match value {
                Operand::Integer(index) => {
                    path.constant = path.constant.wrapping_add((index as i64).wrapping_mul(scale))
                }
                value => path.indices.push(Index { value, bits, scale }),
            }
            current = Some(element);
        }
        Some((base, path))
    }

    /// Clang leaves out the step from a global to its first member.
    fn first_member(&self, base: &Operand, source: &Layout) -> Option<ArrayMember> {
        let Operand::Address { name, offset: 0, member: None } = base else { return None };
        let Shape::Struct { name, fields } = &self.layout_of_global.get(name)?.shape else { return None };
        let first = !name.is_empty() && fields.len() > 1 && *fields[0].1 == *source && is_bounded_array(source);
        first.then_some(ArrayMember { offset: 0, size: source.size })
    }
}

/// An array of one element or none is a way to spell a flexible member.
fn is_bounded_array(layout: &Layout) -> bool {
    matches!(layout.shape, Shape::Array(2.., _))
}

/// Skips flags and attributes, up to a type or to `stop`.
pub(crate) fn skip_to_type(cursor: &mut Cursor, stop: &str) {
    while !starts_type(cursor.peek()) && cursor.peek() != stop && !cursor.peek().is_empty() {
        if cursor.next() == "inrange" || stop != "(" && cursor.peek() == "(" {
            cursor.skip();
        }
    }
}
