//! Parses expressions into a row's pool.

use super::row::Row;
use super::{Error, declared_name};
use crate::language::expr::{CONSTANT, INFIX, Operator, PARAMETER, PAYLOAD, POOLED, SIGNED, Tag};
use alloc::format;

/// These bound the recursion of the parser and of everything that walks an expression.
const MAX_NESTING: usize = 32;
const MAX_POOL: usize = 4096;

/// The types whose sizes need no declaration.
const SIZES: [(&str, i64); 11] = [
    ("char", 1),
    ("short", 2),
    ("int", 4),
    ("unsigned", 4),
    ("long", 8),
    ("size_t", 8),
    ("pointer", 8),
    ("float", 4),
    ("double", 8),
    ("longdouble", 16),
    ("wchar_t", 4),
];

/// Each function's name, node and number of arguments.
const FUNCTIONS: [(&str, Tag, u8, usize); 14] = [
    ("min", Tag::Binary, Operator::Min as u8, 2),
    ("max", Tag::Binary, Operator::Max as u8, 2),
    ("strlen", Tag::Length, 1, 1),
    ("strnlen", Tag::Length, 1, 2),
    ("wcslen", Tag::Length, 4, 1),
    ("wcsnlen", Tag::Length, 4, 2),
    ("u8", Tag::Load, 1, 1),
    ("u16", Tag::Load, 2, 1),
    ("u32", Tag::Load, 4, 1),
    ("u64", Tag::Load, 8, 1),
    ("i8", Tag::Load, SIGNED | 1, 1),
    ("i16", Tag::Load, SIGNED | 2, 1),
    ("i32", Tag::Load, SIGNED | 4, 1),
    ("i64", Tag::Load, SIGNED | 8, 1),
];

impl Row<'_, '_> {
    /// An expression that is worked out before the call.
    pub fn expression(&mut self) -> Result<u16, Error> {
        self.result_is_known = false;
        self.infix(0, 0)
    }

    /// An expression that may use `result`.
    pub fn expression_after(&mut self) -> Result<u16, Error> {
        self.result_is_known = true;
        self.infix(0, 0)
    }

    pub fn constant(&mut self, value: i64) -> Result<u16, Error> {
        match u16::try_from(value) {
            Ok(small) if small <= PAYLOAD => Ok(CONSTANT | small),
            _ => Ok(POOLED | self.pool(&[&[Tag::Constant as u8][..], &value.to_le_bytes()].concat())?),
        }
    }

    pub fn node(&mut self, tag: Tag, detail: u8, left: u16, right: u16) -> Result<u16, Error> {
        let ([a, b], [c, d]) = (left.to_le_bytes(), right.to_le_bytes());
        Ok(POOLED | self.pool(&[tag as u8, detail, a, b, c, d])?)
    }

    pub fn binary(&mut self, operator: Operator, left: u16, right: u16) -> Result<u16, Error> {
        self.node(Tag::Binary, operator as u8, left, right)
    }

    pub fn pool(&mut self, bytes: &[u8]) -> Result<u16, Error> {
        let offset = self.draft.pool.len();
        if offset + bytes.len() > MAX_POOL {
            return self.tokens.peek().error("this contract is too long");
        }
        self.draft.pool.extend(bytes);
        Ok(offset as u16)
    }

    fn infix(&mut self, level: usize, nesting: usize) -> Result<u16, Error> {
        let Some(operators) = INFIX.get(level) else { return self.operand(nesting) };
        let mut left = self.infix(level + 1, nesting)?;
        // A result's size may be followed by `or null`.
        while self.tokens.ahead(1).text != "null"
            && let Some(&(_, operator)) = operators.iter().find(|entry| self.tokens.eat(entry.0))
        {
            let right = self.infix(level + 1, nesting)?;
            left = self.binary(operator, left, right)?;
        }
        Ok(left)
    }

    fn operand(&mut self, nesting: usize) -> Result<u16, Error> {
        let token = self.tokens.peek();
        if nesting > MAX_NESTING {
            return token.error(format!("an expression may nest at most {MAX_NESTING} deep"));
        }
        if self.tokens.eat("(") {
            let inner = self.infix(0, nesting + 1)?;
            return self.tokens.expect(")").map(|()| inner);
        }
        if token.text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            let value = self.tokens.number()?;
            return self.constant(value);
        }
        if !token.is_name() {
            return token.expected("a number, a parameter or a type");
        }
        let name = declared_name(&mut self.tokens)?;
        if self.tokens.eat("(") {
            let Some(&(_, tag, detail, arguments)) = FUNCTIONS.iter().find(|entry| entry.0 == name) else {
                return token.error(format!("there is no function `{name}`"));
            };
            let left = self.infix(0, nesting + 1)?;
            let right = match arguments {
                1 => 0,
                _ => self.tokens.expect(",").and_then(|()| self.infix(0, nesting + 1))?,
            };
            self.tokens.expect(")")?;
            return self.node(tag, detail, left, right);
        }
        if let Some(index) = self.parameter_named(&name) {
            return Ok(PARAMETER | u16::from(index));
        }
        let built_in = SIZES.iter().find(|entry| entry.0 == name).map(|entry| entry.1);
        match (self.names.get(&name).copied().or(built_in), name.as_str()) {
            (Some(value), _) => self.constant(value),
            (_, "result") if self.result_is_known => self.node(Tag::Result, 0, 0, 0),
            (_, "result") => token.error("`result` is not known before the call"),
            (_, "printed") => self.node(Tag::Printed, 0, 0, 0),
            _ => token.error(format!("`{name}` is not a parameter, nor a type or constant declared above")),
        }
    }
}
