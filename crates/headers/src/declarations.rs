//! Finds the functions that preprocessed C declares. A declaration that it cannot follow is passed over.

use crate::tokens::{self, Token, is_name};
use crate::types::{Attribute, Function, Kind, Signature, Type};
use memtether_contracts::Type as Passed;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

const MAX_NESTING: usize = 64;

#[derive(Default)]
pub struct Declarations {
    /// In order, with one entry for each declaration and each name that it gives.
    pub functions: Vec<Function>,
    /// The `struct tag`s that have a body.
    pub complete: HashSet<String>,
}

impl Declarations {
    pub fn parse(preprocessed: &str) -> Self {
        let mut parser = Parser { tokens: tokens::split(preprocessed), ..Parser::default() };
        while parser.position < parser.tokens.len() {
            let start = parser.position;
            if parser.declaration().is_none() {
                parser.position = start;
                parser.skip_declaration();
            }
        }
        parser.found
    }
}

#[derive(Default)]
struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    nesting: usize,
    /// The types of typedefs, and for `typeof` those of functions.
    typedefs: HashMap<&'a str, Type>,
    values: HashMap<&'a str, Type>,
    /// Of the declaration at hand.
    attributes: Vec<Attribute>,
    storage: Vec<&'a str>,
    label: Option<String>,
    found: Declarations,
}

impl<'a> Parser<'a> {
    fn ahead(&self, distance: usize) -> &'a str {
        self.tokens.get(self.position + distance).map_or("", |token| token.text)
    }

    fn peek(&self) -> &'a str {
        self.ahead(0)
    }

    fn take(&mut self) -> &'a str {
        let text = self.peek();
        self.position += 1;
        text
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.position += usize::from(found);
        found
    }

    /// Takes one token, or a whole bracketed group, whose inside it gives.
    fn group(&mut self) -> Vec<&'a str> {
        let (start, mut depth) = (self.position, 0);
        loop {
            match self.take() {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                "" => depth = 0,
                _ => {}
            }
            if depth <= 0 {
                let inside = self.tokens.get(start + 1..self.position - 1).unwrap_or_default();
                return inside.iter().map(|token| token.text).collect();
            }
        }
    }

    fn skip_declaration(&mut self) {
        while !matches!(self.peek(), "" | ";" | "{") {
            self.group();
        }
        self.group();
    }

    fn declaration(&mut self) -> Option<()> {
        (self.attributes, self.storage, self.nesting) = (Vec::new(), Vec::new(), 0);
        let in_named_header = self.tokens[self.position].in_named_header;
        let base = self.specifiers()?;
        let shared = self.attributes.len();
        while !self.eat(";") {
            self.attributes.truncate(shared);
            self.label = None;
            let (name, mut ty) = self.declarator(base.clone())?;
            if self.storage.contains(&"typedef") {
                if self.attributes.iter().any(|attribute| attribute.name == "transparent_union") {
                    ty = Type::pointer_to(Type::new(Kind::Void));
                }
                self.typedefs.insert(name, Type { name: Some(name.into()), ..ty });
            } else if let Kind::Function(signature) = &ty.kind {
                let (attributes, is_static) = (self.attributes.clone(), self.storage.contains(&"static"));
                let function = Function {
                    symbol: name.into(),
                    signature: signature.clone(),
                    attributes,
                    is_static,
                    in_named_header,
                };
                let renamed = self.label.take().map(|symbol| Function { symbol, ..function.clone() });
                self.found.functions.extend(renamed.into_iter().chain([function]));
                self.values.insert(name, ty);
            }
            if self.peek() == "{" {
                self.group();
                break;
            }
            self.eat(",").then_some(()).or((self.peek() == ";").then_some(()))?;
        }
        Some(())
    }

    /// Takes attributes, qualifiers and labels. Gives whether `const` was among them.
    fn decorations(&mut self) -> bool {
        let mut is_const = false;
        loop {
            let word = self.peek();
            match word.trim_matches('_') {
                "attribute" if word.starts_with("__") => {
                    self.take();
                    let inside = self.group();
                    self.add_attributes(inside.get(1..inside.len().saturating_sub(1)).unwrap_or_default());
                    continue;
                }
                "[" if self.ahead(1) == "[" => {
                    let inside = self.group();
                    self.add_attributes(inside.get(1..inside.len().saturating_sub(1)).unwrap_or_default());
                    continue;
                }
                "asm" if self.ahead(1) == "(" => {
                    self.take();
                    self.label = Some(self.group().concat().replace('"', ""));
                    continue;
                }
                "const" => is_const = true,
                "Noreturn" => self.add_attributes(&["noreturn"]),
                "Nonnull" => self.add_attributes(&["nonnull_here"]),
                "extension" | "thread" if word.starts_with("__") => {}
                "volatile" | "restrict" | "inline" | "Atomic" | "Nullable" | "Null_unspecified" | "Thread_local" => {}
                _ if matches!(word, "typedef" | "static" | "extern" | "register") => self.storage.push(word),
                _ => return is_const,
            }
            self.take();
        }
    }

    fn add_attributes(&mut self, tokens: &[&str]) {
        let mut depth = 0;
        let separates = |token: &&str| {
            depth += i32::from(*token == "(") - i32::from(*token == ")");
            depth == 0 && *token == ","
        };
        for attribute in tokens.split(separates) {
            let (name, arguments) = attribute.split_at(attribute.iter().take_while(|&&token| token != "(").count());
            let words = arguments.iter().filter(|token| !matches!(**token, "(" | ")" | ","));
            let plain =
                |word: &str| word.strip_prefix("__").and_then(|word| word.strip_suffix("__")).unwrap_or(word).into();
            let arguments = words.map(|word| plain(word)).collect();
            self.attributes.extend(name.last().map(|name| Attribute { name: plain(name), arguments }));
        }
    }

    fn specifiers(&mut self) -> Option<Type> {
        let (mut is_const, mut named, mut words) = (false, None, Vec::new());
        loop {
            is_const |= self.decorations();
            let word = self.peek();
            let is_first = named.is_none() && words.is_empty();
            match word {
                "struct" | "union" | "enum" => named = Some(self.tagged()),
                "typeof" | "__typeof" | "__typeof__" => {
                    self.take();
                    let operand = self.group().concat();
                    named = Some(self.values.get(&*operand).cloned().unwrap_or(Type::new(Kind::Other)));
                }
                _ if is_first && self.typedefs.contains_key(word) => {
                    named = self.typedefs.get(word).cloned();
                    self.take();
                }
                "void" | "char" | "short" | "int" | "long" | "signed" | "__signed__" | "unsigned" | "float"
                | "double" | "_Bool" | "_Complex" | "__int128" | "__builtin_va_list" => words.push(self.take()),
                _ if is_first && (word == "bool" || word.starts_with("_Float")) => words.push(self.take()),
                _ => break,
            }
        }
        let ty = named.or_else(|| (!words.is_empty()).then(|| arithmetic(&words)))?;
        Some(Type { is_const: is_const || ty.is_const, ..ty })
    }

    fn tagged(&mut self) -> Type {
        let keyword = self.take();
        self.decorations();
        let tag = if is_name(self.peek()) { format!("{keyword} {}", self.take()) } else { String::new() };
        if self.peek() == "{" {
            self.group();
            self.found.complete.insert(tag.clone());
        }
        match keyword {
            "enum" => Type::new(Kind::Integer { size: 4, signed: true }),
            _ => Type { name: Some(tag.clone()).filter(|tag| !tag.is_empty()), ..Type::new(Kind::Record(tag)) },
        }
    }

    /// The name is empty if there is none.
    fn declarator(&mut self, mut ty: Type) -> Option<(&'a str, Type)> {
        self.nesting += 1;
        self.decorations();
        for _ in 0..MAX_NESTING {
            if !self.eat("*") {
                break;
            }
            ty = Type { is_const: self.decorations(), ..Type::pointer_to(ty) };
        }
        let next = self.ahead(1);
        let is_nested = self.peek() == "("
            && (matches!(next, "*" | "(") || self.ahead(2) == ")" && is_name(next) && !self.starts_type(next));
        let declared = if self.nesting > MAX_NESTING {
            return None;
        } else if is_nested {
            // What follows the parentheses applies first.
            let inside = self.position + 1;
            self.group();
            let outer = self.suffixes(ty)?;
            let end = std::mem::replace(&mut self.position, inside);
            let declared = self.declarator(outer)?;
            self.position = end;
            declared
        } else {
            let name = if is_name(self.peek()) { self.take() } else { "" };
            (name, self.suffixes(ty)?)
        };
        self.decorations();
        self.nesting -= 1;
        Some(declared)
    }

    fn starts_type(&self, word: &str) -> bool {
        self.typedefs.contains_key(word)
            || matches!(word, "void" | "char" | "short" | "int" | "long" | "unsigned" | "float" | "double")
    }

    fn suffixes(&mut self, ty: Type) -> Option<Type> {
        if self.eat("(") {
            return Some(Type::new(Kind::Function(Rc::new(self.signature(ty)?))));
        }
        let mut lengths = Vec::new();
        while self.peek() == "[" && self.ahead(1) != "[" && lengths.len() < MAX_NESTING {
            lengths.push(self.group().join(" "));
        }
        Some(lengths.into_iter().rfold(ty, |element, length| Type::new(Kind::Array(Rc::new(element), length))))
    }

    fn signature(&mut self, result: Type) -> Option<Signature> {
        let mut signature = Signature { result, parameters: Vec::new(), is_variadic: false };
        while !self.eat(")") {
            if self.eat("...") {
                signature.is_variadic = true;
                continue;
            }
            let outer = self.attributes.len();
            let base = self.specifiers()?;
            let (name, ty) = self.declarator(base)?;
            if !matches!(ty.kind, Kind::Void) {
                signature.parameters.push((name.into(), ty));
            }
            if self.attributes.drain(outer..).any(|own| own.name.starts_with("nonnull")) && self.nesting == 1 {
                self.add_attributes(&["nonnull", "(", &signature.parameters.len().to_string(), ")"]);
            }
            self.eat(",").then_some(()).or((self.peek() == ")").then_some(()))?;
        }
        Some(signature)
    }
}

fn arithmetic(words: &[&str]) -> Type {
    let has = |names: &[&str]| names.iter().any(|name| words.contains(name));
    let integer = |size| Kind::Integer { size, signed: !has(&["unsigned"]) };
    Type::new(match () {
        () if has(&["__builtin_va_list"]) => return Type::new(Kind::Array(Rc::new(Type::new(Kind::Other)), "".into())),
        () if has(&["_Complex", "__int128", "_Float128", "_Float16"]) => Kind::Other,
        () if has(&["void"]) => Kind::Void,
        () if has(&["float", "_Float32"]) => Kind::Float(Passed::Float),
        () if has(&["_Float64x"]) || has(&["double"]) && has(&["long"]) => Kind::Float(Passed::LongDouble),
        () if has(&["double", "_Float64", "_Float32x"]) => Kind::Float(Passed::Double),
        () if has(&["char", "_Bool", "bool"]) => integer(1),
        () if has(&["short"]) => integer(2),
        () if has(&["long"]) => integer(8),
        () => integer(4),
    })
}
