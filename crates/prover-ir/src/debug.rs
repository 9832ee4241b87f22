//! Reads debug information: places, variables and types. Nodes are parsed only when something asks for them.

use crate::code::{Location, Variable};
use crate::cursor::{Cursor, unquote_text};
use crate::types::{Member, Type, TypeId, Types};
use memtether_prover_domains::Sign;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

/// Starts the `btf_decl_tag` that the prover has clang put in place of `counted_by`.
const COUNTED_BY: &str = "counted_by:";

/// The text of one metadata node.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a>(&'a str);

impl<'a> Node<'a> {
    fn field(self, name: &str) -> Option<&'a str> {
        let mut cursor = Cursor::new(self.0);
        loop {
            match cursor.next() {
                "" => return None,
                token if token == name && cursor.eat(":") => return Some(cursor.next()),
                _ => {}
            }
        }
    }

    fn is(self, sort: &str) -> bool {
        self.0.contains(sort)
    }

    fn text(self, name: &str) -> String {
        self.field(name).map(unquote_text).unwrap_or_default()
    }

    fn number(self, name: &str) -> u64 {
        self.field(name).and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    /// The items of a tuple.
    fn items(self) -> impl Iterator<Item = &'a str> {
        Cursor::new(self.0)
            .tokens()
            .skip_while(|&token| token != "{")
            .filter(|token| !matches!(*token, "{" | "," | "}"))
    }
}

/// A function or a block of the source, and the call at which it was inlined.
pub(crate) type Scope<'a> = (&'a str, Option<&'a str>);

#[derive(Default)]
pub(crate) struct DebugInfo<'a> {
    nodes: FxHashMap<&'a str, Node<'a>>,
    file_of_scope: FxHashMap<&'a str, u32>,
    type_of_node: FxHashMap<&'a str, TypeId>,
    pub files: Vec<PathBuf>,
    pub types: Types,
}

impl<'a> DebugInfo<'a> {
    pub fn declare(&mut self, name: &'a str, text: &'a str) {
        self.nodes.insert(name, Node(text));
    }

    fn node(&self, name: Option<&str>) -> Node<'a> {
        name.and_then(|name| self.nodes.get(name)).copied().unwrap_or(Node(""))
    }

    fn file(&mut self, scope: &'a str) -> u32 {
        if let Some(&known) = self.file_of_scope.get(scope) {
            return known;
        }
        let file = self.node(self.node(Some(scope)).field("file"));
        let path = Path::new(&file.text("directory")).join(file.text("filename"));
        let index = self.files.iter().position(|known| *known == path).unwrap_or_else(|| {
            self.files.push(path);
            self.files.len() - 1
        });
        self.file_of_scope.insert(scope, index as u32);
        index as u32
    }

    /// The place of a location or a declaration.
    pub fn location(&mut self, name: Option<&'a str>) -> Location {
        let node = self.node(name);
        let holder = if node.0.contains("file: ") { name } else { node.field("scope") };
        let Some(holder) = holder else { return Location::default() };
        Location { file: self.file(holder), line: node.number("line") as u32, column: node.number("column") as u32 }
    }

    /// The scope of a node, and those around that in its function.
    fn enclosing(&self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let outer =
            |&name: &&'a str| Some(self.node(Some(name))).filter(|node| !node.is("!DISubprogram("))?.field("scope");
        std::iter::successors(outer(&name), outer).filter(|&name| !self.node(Some(name)).is("!DILexicalBlockFile("))
    }

    /// The scopes that a location is in, from the innermost out.
    pub fn scopes_around(&self, location: &'a str) -> impl Iterator<Item = Scope<'a>> {
        let call = |&location: &&'a str| self.node(Some(location)).field("inlinedAt");
        std::iter::successors(Some(location), call)
            .flat_map(move |location| self.enclosing(location).zip(std::iter::repeat(call(&location))))
    }

    /// The scope of a variable that is declared at a location, unless that is the whole function.
    pub fn inner_scope(&self, variable: &'a str, location: &'a str) -> Option<Scope<'a>> {
        let (scope, call) = (self.enclosing(variable).next()?, self.node(Some(location)).field("inlinedAt"));
        (call.is_some() || !self.node(Some(scope)).is("!DISubprogram(")).then_some((scope, call))
    }

    /// A local, a global or a function. A function's type is that of its result.
    pub fn variable(&mut self, name: Option<&'a str>) -> Variable {
        let name = self.node(name).field("var").or(name);
        let node = self.node(name);
        let signature = self.node(node.field("type")).field("types");
        let ty = if signature.is_some() { self.node(signature).items().next() } else { node.field("type") };
        Variable { name: node.text("name"), ty: self.ty(ty), at: self.location(name) }
    }

    fn ty(&mut self, name: Option<&'a str>) -> Option<TypeId> {
        let node = self.node(name);
        if let Some(&known) = self.type_of_node.get(name?) {
            return Some(known);
        }
        let untagged = [("!DIBasicType(", "base"), ("!DISubroutineType(", "function")]
            .into_iter()
            .find(|sort| node.0.contains(sort.0));
        let tag = untagged.map(|sort| sort.1).or_else(|| node.field("tag")?.strip_prefix("DW_TAG_"))?;
        // The index is taken first, since a struct may lead back to itself.
        let id = self.types.0.len();
        self.types.0.push(Type::Pointer(None));
        self.type_of_node.insert(name?, id);
        let (name, size, base) = (node.text("name"), node.number("size") / 8, node.field("baseType"));
        self.types.0[id] = match tag {
            "base" => {
                let sign = match node.field("encoding").unwrap_or_default() {
                    "DW_ATE_signed" | "DW_ATE_signed_char" => Some(Sign::Signed),
                    encoding => (!encoding.contains("float")).then_some(Sign::Unsigned),
                };
                Type::Scalar { name, size, sign }
            }
            "pointer_type" | "reference_type" | "rvalue_reference_type" => Type::Pointer(self.ty(base)),
            "function" => {
                Type::Function(self.node(node.field("types")).items().skip(1).map(|one| self.ty(Some(one))).collect())
            }
            "array_type" => {
                let last = self.node(node.field("elements")).items().skip(1).last();
                let row = Some(self.node(last).number("count")).filter(|&count| count > 0);
                Type::Array { element: self.ty(base), size, row }
            }
            "structure_type" | "union_type" | "class_type" => {
                let members = self.node(node.field("elements")).items().filter_map(|one| self.member(one)).collect();
                let keyword = if tag == "union_type" { "union" } else { "struct" };
                Type::Record { name: format!("{keyword} {name}").trim_end().into(), size, members }
            }
            _ => Type::Alias(name, self.ty(base)),
        };
        Some(id)
    }

    fn member(&mut self, name: &'a str) -> Option<Member> {
        let node = self.node(Some(name));
        if node.field("tag")? != "DW_TAG_member" || node.0.contains("DIFlagBitField") {
            return None;
        }
        let mut notes = self.node(node.field("annotations")).items().flat_map(|note| self.node(Some(note)).items());
        let counted_by = notes.find_map(|note| unquote_text(note).strip_prefix(COUNTED_BY).map(String::from));
        let (name, offset) = (node.text("name"), node.number("offset") / 8);
        drop(notes);
        Some(Member { name, offset, ty: self.ty(node.field("baseType")), counted_by })
    }
}

/// The node that a line names with `!dbg`.
pub(crate) fn attached(line: &str) -> Option<&str> {
    line.rfind("!dbg ").map(|at| Cursor::new(&line[at + 5..]).next())
}
