//! Parses the words that describe one parameter.

use super::Error;
use super::row::{Row, SCALARS};
use crate::language::contract::{Type, flag};
use crate::language::expr::CONSTANT;
use crate::language::rule::{FillTag, HAS_LIST, IGNORES_CASE, Record, TERMINATED, UntilTag, Verb};

const WIDE: u8 = 4;

impl Row<'_, '_> {
    /// Adds the parameter's rules, and gives its type and flags.
    pub fn parameter(&mut self, index: u8) -> Result<u8, Error> {
        let mut byte = Type::Pointer as u8 | flag::UNDESCRIBED;
        if let Some(&(_, ty)) = SCALARS.iter().find(|entry| self.tokens.eat(entry.0)) {
            byte = ty as u8;
        } else if matches!(self.tokens.peek().text, "," | ")") {
            return self.tokens.peek().expected("a type or a rule");
        }
        while !matches!(self.tokens.peek().text, "," | ")") {
            match self.tokens.peek().text {
                "pointer" => {}
                "optional" => byte |= flag::OPTIONAL,
                "kept" => byte |= flag::KEPT,
                "untouched" => byte &= !flag::UNDESCRIBED,
                "callback" => {
                    byte &= !flag::UNDESCRIBED;
                    self.draft.flags |= flag::CALLS_BACK;
                }
                _ => {
                    byte = self.rule(index, byte)?;
                    continue;
                }
            }
            self.tokens.take();
        }
        Ok(byte)
    }

    fn rule(&mut self, parameter: u8, byte: u8) -> Result<u8, Error> {
        let unit = self.unit();
        let mut record = Record { parameter, unit, ..Record::default() };
        let token = self.tokens.take();
        let mut byte = if token.text == "nonnull" { byte } else { byte & !flag::UNDESCRIBED };
        record.verb = match token.text {
            "nonnull" => Verb::NonNull,
            "strings" => Verb::Strings,
            "string" => self.string(&mut record)?,
            "reads" if matches!(self.tokens.peek().text, "string" | "wide") => return self.rule(parameter, byte),
            "reads" if self.tokens.eat("vector") => self.sized(&mut record, Verb::ReadsVector)?,
            "reads" | "updates" => self.sized(&mut record, Verb::Reads)?,
            "peeks" => self.sized(&mut record, Verb::Peeks)?,
            "writes" if self.tokens.eat("vector") => {
                record.first = self.expression()?;
                record.second = if self.tokens.eat("fills") { self.expression_after()? } else { 0 };
                Verb::WritesVector
            }
            "writes" => self.writes(&mut record)?,
            "changes" => {
                record.mode = FillTag::Any as u8;
                self.sized(&mut record, Verb::Writes)?
            }
            "wrote" => {
                record.first = self.expression_after()?;
                Verb::Wrote
            }
            "copies" => {
                record.first = self.expression()?;
                self.tokens.expect("to")?;
                record.other = self.parameter_reference()?;
                Verb::Copies
            }
            "searches" => {
                record.first = if self.tokens.peek().text == "for" { 0 } else { self.expression()? };
                self.tokens.expect("for")?;
                (record.mode, record.second) = (UntilTag::Character as u8, self.expression()?);
                Verb::Scans
            }
            "number" => {
                record.mode = UntilTag::NumberEnd as u8;
                record.second = if self.tokens.eat("base") { self.expression()? } else { CONSTANT | 10 };
                Verb::Scans
            }
            "compares" => self.compares(&mut record)?,
            "printf" | "scanf" => {
                if self.tokens.eat("from") {
                    (record.mode, record.other) = (HAS_LIST, self.parameter_reference()?);
                }
                if token.text == "printf" { Verb::Prints } else { Verb::Parses }
            }
            "open" | "closes" | "opens" | "frees" => {
                if token.text == "closes" && self.tokens.peek().text == "descriptor" {
                    byte = byte & !flag::TYPE | Type::Int as u8;
                } else if matches!(token.text, "closes" | "frees") {
                    self.draft.flags |= flag::FREES;
                }
                self.word(&mut record, "a kind of handle or an allocator")?;
                match token.text {
                    "open" => Verb::Open,
                    "closes" => Verb::Closes,
                    "opens" => Verb::Opens,
                    _ => Verb::Frees,
                }
            }
            _ => return token.expected("a type such as `int`, or a rule such as `string`, `reads` or `writes`"),
        };
        let is_descriptor = record.verb == Verb::Closes && byte & flag::TYPE == Type::Int as u8;
        if !is_descriptor && !matches!(Type::from_byte(byte & flag::TYPE), Type::Pointer | Type::Long | Type::Size) {
            return token.error("a number cannot have this rule");
        }
        let only_after = matches!(record.verb, Verb::Wrote | Verb::Opens);
        for (word, code) in [("at", &mut record.at), ("if", &mut record.condition)] {
            if self.tokens.eat(word) {
                *code = if only_after { self.expression_after()? } else { self.expression()? };
            }
        }
        self.draft.records.push(record);
        if token.text == "updates" {
            self.draft.records.push(Record { verb: Verb::Writes, ..record });
        }
        Ok(byte)
    }

    fn unit(&mut self) -> u8 {
        if self.tokens.eat("wide") { WIDE } else { 1 }
    }

    fn sized(&mut self, record: &mut Record, verb: Verb) -> Result<Verb, Error> {
        record.first = self.expression()?;
        Ok(verb)
    }

    fn string(&mut self, record: &mut Record) -> Result<Verb, Error> {
        const STOPS: [(&str, UntilTag); 4] = [
            ("until", UntilTag::TerminatorOr),
            ("outside", UntilTag::AnyOf),
            ("within", UntilTag::NoneOf),
            ("through", UntilTag::Match),
        ];
        if self.tokens.eat("max") {
            record.first = self.expression()?;
        }
        if let Some(&(_, tag)) = STOPS.iter().find(|entry| self.tokens.eat(entry.0)) {
            (record.mode, record.second) = (tag as u8, self.expression()?);
        }
        Ok(Verb::Scans)
    }

    fn writes(&mut self, record: &mut Record) -> Result<Verb, Error> {
        record.first = self.expression()?;
        if self.tokens.eat("fills") {
            record.unit = self.unit();
            (record.mode, record.second) = match () {
                () if self.tokens.eat("string") => (FillTag::String as u8, 0),
                () if self.tokens.eat("all") => (FillTag::Bytes as u8, record.first),
                () => (FillTag::Bytes as u8, self.expression_after()?),
            };
        }
        Ok(Verb::Writes)
    }

    fn compares(&mut self, record: &mut Record) -> Result<Verb, Error> {
        if self.tokens.eat("string") {
            record.mode = TERMINATED;
            record.first = if self.tokens.eat("max") { self.expression()? } else { 0 };
        } else {
            record.first = self.expression()?;
        }
        self.tokens.expect("with")?;
        record.other = self.parameter_reference()?;
        if self.tokens.eat("ignoring") {
            self.tokens.expect("case")?;
            record.mode |= IGNORES_CASE;
        }
        Ok(Verb::Compares)
    }
}
