//! One translation unit: its globals, functions and debug information.

use crate::code::{Function, Kind, Linkage, Name, Operand, Variable};
use crate::cursor::{Cursor, unquote, unquote_text};
use crate::debug::{DebugInfo, attached};
use crate::function::read_function;
use crate::layout::{Layout, Layouts, Shape, starts_type};
use crate::types::Types;
use rustc_hash::FxHashMap;
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

/// What a global holds when the program starts.
#[derive(Debug, Default)]
pub struct Initializer {
    /// The first bytes. Those after them are zero.
    pub bytes: Vec<u8>,
    /// The addresses and floats, which `bytes` leaves out: offset, size and value, sorted.
    pub patches: Vec<(u64, u64, Operand)>,
}

#[derive(Debug)]
pub struct Global {
    pub symbol: Name,
    pub linkage: Linkage,
    /// Has no name for a string literal.
    pub variable: Variable,
    pub size: u64,
    pub constant: bool,
    pub thread_local: bool,
    /// Missing if the global is only declared.
    pub initializer: Option<Initializer>,
}

#[derive(Debug, Default)]
pub struct Module {
    /// The linker's name for each [`Name`].
    pub names: Vec<String>,
    pub functions: Vec<Function>,
    pub globals: Vec<Global>,
    /// The files that [`crate::Location`]s name.
    pub files: Vec<PathBuf>,
    /// All that the source includes, for whoever ran the compiler to fill in.
    pub includes: Vec<PathBuf>,
    pub types: Types,
}

/// A line of IR that could not be read, and that cannot safely be left out.
#[derive(Debug)]
pub struct ParseError(pub String);

impl fmt::Display for ParseError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "cannot read this line of clang's output: {:.200}", self.0.trim())
    }
}

impl std::error::Error for ParseError {}

/// What reading any part of a module needs.
#[derive(Default)]
pub(crate) struct Reader<'a> {
    pub layouts: Layouts<'a>,
    pub debug: DebugInfo<'a>,
    pub names: Vec<String>,
    name_of_token: FxHashMap<&'a str, Name>,
    pub layout_of_global: FxHashMap<Name, Rc<Layout<'a>>>,
}

impl Module {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let lines: Vec<&str> = text.lines().collect();
        let mut reader = Reader::default();
        for line in lines.iter().filter(|line| line.starts_with(['%', '!', 't'])) {
            match line.split_once(" = ") {
                Some((name, node)) if line.starts_with('!') => reader.debug.declare(name, node),
                Some(("target triple", triple)) if !triple.starts_with("\"x86_64") || triple.contains("x32") => {
                    return Err(ParseError(format!("{line} (only x86-64 is supported)")));
                }
                _ => {
                    let mut cursor = Cursor::new(line);
                    let name = cursor.next();
                    if cursor.eat("=") && cursor.eat("type") {
                        reader.layouts.declare(name, cursor);
                    }
                }
            }
        }
        let mut module = Self::default();
        for (index, &line) in lines.iter().enumerate() {
            if line.starts_with('@') {
                module.globals.extend(reader.global(line).ok_or_else(|| ParseError(line.into()))?);
            } else if line.starts_with("define ") {
                let length =
                    lines[index..].iter().position(|&line| line == "}").ok_or_else(|| ParseError(line.into()))?;
                module.functions.push(read_function(&mut reader, line, &lines[index + 1..index + length])?);
            }
        }
        Ok(Self { names: reader.names, files: reader.debug.files, types: reader.debug.types, ..module })
    }
}

/// Reads the words before a definition's type.
pub(crate) fn keywords<'a>(cursor: &mut Cursor<'a>) -> (Vec<&'a str>, Linkage) {
    let mut words = Vec::new();
    while !starts_type(cursor.peek()) && !cursor.peek().is_empty() {
        words.push(cursor.peek());
        cursor.skip();
    }
    let linkage = words.iter().find_map(|&word| match word {
        "internal" | "private" => Some(Linkage::Local),
        "weak" | "weak_odr" | "linkonce" | "linkonce_odr" | "common" | "available_externally" => Some(Linkage::Weak),
        _ => None,
    });
    (words, linkage.unwrap_or(Linkage::Strong))
}

impl<'a> Reader<'a> {
    pub fn name(&mut self, token: &'a str) -> Name {
        *self.name_of_token.entry(token).or_insert_with(|| {
            self.names.push(unquote_text(&token[1..]).trim_start_matches('\u{1}').into());
            self.names.len() as Name - 1
        })
    }

    /// Gives nothing for an alias, which then counts as a name that is not defined.
    fn global(&mut self, line: &'a str) -> Option<Option<Global>> {
        let mut cursor = Cursor::new(line);
        let symbol = self.name(cursor.next());
        let (words, linkage) = keywords(&mut cursor);
        if !words.iter().any(|word| matches!(*word, "global" | "constant")) || words.contains(&"extern_weak") {
            return Some(None);
        }
        let layout = self.layouts.parse(&mut cursor)?;
        let mut initializer = (!words.contains(&"external")).then(Initializer::default);
        if let Some(initializer) = &mut initializer {
            self.initialize(&mut cursor, &layout, 0, initializer)?;
        }
        let mut variable = self.debug.variable(attached(line));
        if variable.name.is_empty() && linkage != Linkage::Local {
            variable.name = self.names[symbol as usize].clone();
        }
        let (size, constant, thread_local) =
            (layout.size, words.contains(&"constant"), words.contains(&"thread_local"));
        self.layout_of_global.insert(symbol, layout);
        Some(Some(Global { symbol, linkage, variable, size, constant, thread_local, initializer }))
    }

    fn initialize(
        &mut self,
        cursor: &mut Cursor<'a>,
        layout: &Layout,
        offset: u64,
        out: &mut Initializer,
    ) -> Option<()> {
        let mut write = |bytes: &[u8]| {
            if bytes.iter().any(|&byte| byte != 0) {
                out.bytes.resize(offset as usize, 0);
                out.bytes.extend(bytes);
            }
        };
        if cursor.peek().starts_with("c\"") {
            write(&unquote(cursor.next()));
        } else if !matches!(layout.shape, Shape::Scalar(_)) && matches!(cursor.peek(), "[" | "{" | "<") {
            let packed = cursor.eat("<");
            let close = if cursor.next() == "[" { "]" } else { "}" };
            let mut parts = (0..).map_while(|index| layout.part(index));
            cursor.list(close, |cursor| {
                let part = self.layouts.parse(cursor)?;
                self.initialize(cursor, &part, offset + parts.next()?.0, out)
            })?;
            if packed {
                cursor.expect(">")?;
            }
        } else {
            let kind = layout.kind();
            match self.constant(cursor, &kind)? {
                Operand::Zero | Operand::Undefined => {}
                Operand::Integer(value) if matches!(kind, Kind::Integer(_) | Kind::Pointer) => {
                    write(&value.to_le_bytes()[..kind.size() as usize]);
                }
                other => out.patches.push((offset, kind.size(), other)),
            }
        }
        Some(())
    }
}
