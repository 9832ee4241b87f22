//! Parses one contract: its names, parameters, result and clauses.

use super::tokens::{Token, Tokens};
use super::{Error, Names};
use crate::language::contract::{Draft, MAX_PARAMETERS, Type, flag};
use crate::language::expr::{CONSTANT, Operator, PARAMETER, Tag};
use crate::language::rule::{FillTag, HAS_LIST, Record, ReturnsTag, Verb};
use alloc::{format, vec::Vec};

const MAX_RULES: usize = 255;

pub const SCALARS: [(&str, Type); 9] = [
    ("int", Type::Int),
    ("unsigned", Type::Unsigned),
    ("long", Type::Long),
    ("ssize", Type::Long),
    ("size", Type::Size),
    ("descriptor", Type::Int),
    ("float", Type::Float),
    ("double", Type::Double),
    ("longdouble", Type::LongDouble),
];

/// Results that say how the function fails: how it then compares with zero.
const FAILING: [(&str, Type, Operator); 5] = [
    ("status", Type::Int, Operator::Less),
    ("descriptor", Type::Int, Operator::Less),
    ("ssize", Type::Long, Operator::Less),
    ("error", Type::Int, Operator::NotEqual),
    ("success", Type::Int, Operator::LessOrEqual),
];

pub struct Row<'a, 'n> {
    pub tokens: Tokens<'a>,
    pub names: &'n Names,
    pub draft: Draft<'a>,
    pub result_is_known: bool,
}

pub fn parse<'a>(tokens: Tokens<'a>, names: &Names) -> Result<(Vec<Token<'a>>, Draft<'a>), Error> {
    let mut row = Row { tokens, names, draft: Draft::default(), result_is_known: false };
    let mut functions = Vec::from([row.tokens.name("a function's name")?]);
    while row.tokens.eat(",") {
        functions.push(row.tokens.name("a function's name")?);
    }
    row.tokens.expect("(")?;
    row.parameters()?;
    if row.tokens.eat("->") {
        row.result()?;
    }
    while row.tokens.eat(";") {
        row.clause()?;
    }
    row.tokens.expect_end("`->`, `;` or the end of the line")?;
    row.finish(functions[0])?;
    Ok((functions, row.draft))
}

impl Row<'_, '_> {
    pub fn parameter_named(&self, name: &str) -> Option<u8> {
        self.draft.parameter_names.iter().position(|&other| other == name).map(|index| index as u8)
    }

    pub fn parameter_reference(&mut self) -> Result<u8, Error> {
        let token = self.tokens.name("a parameter's name")?;
        self.parameter_named(token.text)
            .map_or_else(|| token.error(format!("no parameter is named `{}`", token.text)), Ok)
    }

    /// Takes the name of a kind of handle or of an allocator.
    pub fn word(&mut self, record: &mut Record, what: &str) -> Result<(), Error> {
        let word = self.tokens.name(what)?.text;
        (record.second, record.other) = (self.pool(word.as_bytes())?, word.len() as u8);
        Ok(())
    }

    /// Collects the names first, since a rule may use a later parameter.
    fn name_parameters(&mut self) -> Result<(), Error> {
        let (mut depth, mut starts) = (0, true);
        for distance in 0.. {
            let token = self.tokens.ahead(distance);
            if token.text.is_empty() || (depth == 0 && token.text == ")") {
                break;
            }
            if token.text == "..." {
                continue;
            }
            if starts {
                let named = token.is_name() && self.tokens.ahead(distance + 1).text == ":";
                if named && (token.text == "result" || self.parameter_named(token.text).is_some()) {
                    return token.error(format!("the name `{}` is taken", token.text));
                }
                if self.draft.parameter_names.len() == MAX_PARAMETERS {
                    return token.error(format!("a contract may have at most {MAX_PARAMETERS} parameters"));
                }
                self.draft.parameter_names.push(if named { token.text } else { "" });
            }
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            starts = depth == 0 && token.text == ",";
        }
        Ok(())
    }

    fn parameters(&mut self) -> Result<(), Error> {
        if self.tokens.peek().text == "void" && self.tokens.ahead(1).text == ")" {
            self.tokens.take();
        }
        self.name_parameters()?;
        for index in 0..self.draft.parameter_names.len() {
            self.draft.describes_rest = self.tokens.eat("...");
            if !self.draft.parameter_names[index].is_empty() {
                self.tokens.take();
                self.tokens.take();
            }
            let byte = self.parameter(index as u8)?;
            self.draft.parameters.push(byte);
            if self.draft.describes_rest || !self.tokens.eat(",") {
                break;
            }
        }
        if self.draft.describes_rest || self.tokens.eat("...") {
            self.draft.flags |= flag::VARIADIC;
        }
        if self.tokens.eat(")") { Ok(()) } else { self.tokens.peek().expected("`,` or `)`") }
    }

    fn result(&mut self) -> Result<(), Error> {
        let token = self.tokens.name("the result's type")?;
        let mut record = Record::default();
        let mut failure = None;
        let mut ty = Type::Pointer;
        let is_type = FAILING.iter().any(|entry| entry.0 == token.text) || token.text == "string";
        let parameter = self.parameter_named(token.text).filter(|&index| self.is_pointer(index) && !is_type);
        let tag = match token.text {
            "inside" => {
                record.parameter = self.parameter_reference()?;
                ReturnsTag::Inside
            }
            "owned" => {
                record.first = self.expression_after()?;
                ReturnsTag::Owned
            }
            "allocates" => {
                failure = Some(Operator::Equal);
                self.allocation(&mut record)?
            }
            "opens" => {
                let descriptor = self.tokens.peek().text == "descriptor";
                (ty, failure) =
                    if descriptor { (Type::Int, Some(Operator::Less)) } else { (ty, Some(Operator::Equal)) };
                self.word(&mut record, "a kind of handle")?;
                ReturnsTag::Opens
            }
            _ if parameter.is_some() => {
                record.parameter = parameter.unwrap_or_default();
                ReturnsTag::Parameter
            }
            "string" => ReturnsTag::String,
            "pointer" => ReturnsTag::Value,
            "never" | "void" => {
                self.draft.flags |= if token.text == "never" { flag::NEVER_RETURNS } else { 0 };
                ty = Type::Void;
                ReturnsTag::Value
            }
            word => {
                let failing = FAILING.iter().find(|entry| entry.0 == word).map(|entry| (entry.1, Some(entry.2)));
                let plain = SCALARS.iter().find(|entry| entry.0 == word).map(|entry| (entry.1, None));
                let Some(found) = failing.or(plain) else { return token.expected("the result's type") };
                (ty, failure) = found;
                ReturnsTag::Value
            }
        };
        if ty == Type::Pointer && self.tokens.eat("or") {
            self.tokens.expect("null")?;
            failure = Some(Operator::Equal);
        }
        if let Some(operator) = failure {
            let result = self.node(Tag::Result, 0, 0, 0)?;
            self.draft.fails = self.binary(operator, result, CONSTANT)?;
        }
        (self.draft.result_type, self.draft.result) = (ty, Record { mode: tag as u8, ..record });
        Ok(())
    }

    fn allocation(&mut self, record: &mut Record) -> Result<ReturnsTag, Error> {
        self.word(record, "an allocator's name, such as `malloc`")?;
        self.tokens.expect(",")?;
        if self.tokens.eat("string") {
            let result = self.node(Tag::Result, 0, 0, 0)?;
            let length = self.node(Tag::Length, 1, result, 0)?;
            record.first = self.binary(Operator::Add, length, CONSTANT | 1)?;
            return Ok(ReturnsTag::AllocatesFilled);
        }
        record.first = self.expression_after()?;
        Ok(match () {
            () if self.tokens.eat("unfilled") => ReturnsTag::Allocates,
            () if self.tokens.eat("zeroed") => ReturnsTag::AllocatesZeroed,
            () => ReturnsTag::AllocatesFilled,
        })
    }

    fn clause(&mut self) -> Result<(), Error> {
        let token = self.tokens.take();
        let mut record = Record::default();
        match token.text {
            "disjoint" => {
                (record.parameter, record.other) = (self.parameter_reference()?, self.parameter_reference()?);
                self.draft.records.push(Record { verb: Verb::Disjoint, ..record });
            }
            "requires" => {
                let mentioned = (0..).map(|distance| self.tokens.ahead(distance).text);
                let first = mentioned.take_while(|text| !text.is_empty()).find_map(|text| self.parameter_named(text));
                record.parameter = first.unwrap_or_default();
                record.first = self.expression()?;
                self.draft.records.push(Record { verb: Verb::Requires, ..record });
            }
            "ensures" => {
                record.first = self.expression_after()?;
                self.draft.records.push(Record { verb: Verb::Ensures, ..record });
            }
            "fails" => self.draft.fails = self.expression_after()?,
            "frees" => self.draft.flags |= flag::FREES,
            "calls" => self.tokens.expect("back").map(|()| self.draft.flags |= flag::CALLS_BACK)?,
            "incomplete" => self.draft.flags |= flag::INCOMPLETE,
            // A line may end with `;`, as in C.
            "" => {}
            _ => return token.expected("disjoint, requires, ensures, fails, frees, calls back or incomplete"),
        }
        Ok(())
    }

    fn is_pointer(&self, index: u8) -> bool {
        self.draft.parameters.get(usize::from(index)).is_some_and(|byte| byte & flag::TYPE == Type::Pointer as u8)
    }

    /// Works out what follows from the rules together.
    fn finish(&mut self, name: Token) -> Result<(), Error> {
        if self.draft.records.len() > MAX_RULES {
            return name.error(format!("a contract may have at most {MAX_RULES} rules"));
        }
        let variadic = self.draft.flags & flag::VARIADIC != 0;
        let mut rest_is_described = !variadic || self.draft.describes_rest;
        for record in self.draft.records.clone() {
            let is_last = usize::from(record.parameter) + 1 == self.draft.parameters.len();
            if self.draft.describes_rest && is_last && record.condition == 0 {
                return name.error("a rule about a variadic argument needs an `if` that says when it is passed");
            }
            let has_other = matches!(record.verb, Verb::Copies | Verb::Compares | Verb::Disjoint);
            let is_format = matches!(record.verb, Verb::Prints | Verb::Parses);
            let has_list = is_format && record.mode & HAS_LIST != 0;
            if has_other || has_list {
                if let Some(&index) = [record.parameter, record.other].iter().find(|&&index| !self.is_pointer(index)) {
                    return name
                        .error(format!("`{}` must be a pointer", self.draft.parameter_names[usize::from(index)]));
                }
                if record.verb != Verb::Disjoint {
                    self.draft.parameters[usize::from(record.other)] &= !flag::UNDESCRIBED;
                }
            }
            if is_format && !has_list {
                if !variadic {
                    return name.error("a format needs `...` after the parameters, or `from` and a va_list");
                }
                rest_is_described = true;
            }
            if record.verb == Verb::Copies {
                self.receive_copy(record);
            }
        }
        let draft = &mut self.draft;
        // A rule about an address in memory comes after the rules that check that memory.
        draft.records.sort_by_key(|record| (record.verb >= Verb::Copies, record.at > PARAMETER, record.verb));
        draft.records.sort_by_key(|record| record.verb == Verb::Disjoint);
        if !rest_is_described || draft.parameters.iter().any(|byte| byte & flag::UNDESCRIBED != 0) {
            draft.flags |= flag::INCOMPLETE;
        }
        let result = ReturnsTag::from_byte(draft.result.mode);
        if matches!(result, ReturnsTag::AllocatesFilled | ReturnsTag::AllocatesZeroed | ReturnsTag::Opens)
            || draft.records.iter().any(acts_after)
        {
            draft.flags |= flag::AFTER;
        }
        Ok(())
    }

    fn receive_copy(&mut self, copy: Record) {
        let records = &mut self.draft.records;
        let is_target = |record: &&mut Record| record.verb == Verb::Writes && record.parameter == copy.other;
        match records.iter_mut().find(is_target) {
            Some(target) if target.first == copy.first || target.mode == FillTag::All as u8 => {
                target.mode = FillTag::Copied as u8;
            }
            Some(_) => {}
            None => {
                let mode = FillTag::Copied as u8;
                records.push(Record { verb: Verb::Writes, parameter: copy.other, mode, at: 0, ..copy });
            }
        }
    }
}

fn acts_after(record: &Record) -> bool {
    match record.verb {
        Verb::Writes => match FillTag::from_byte(record.mode) {
            FillTag::Bytes => record.second != CONSTANT,
            fill => fill == FillTag::String,
        },
        Verb::WritesVector => record.second != 0,
        Verb::Parses => record.mode & HAS_LIST == 0,
        verb => matches!(verb, Verb::Wrote | Verb::Opens),
    }
}
