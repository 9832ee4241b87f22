//! As much of C's types as contracts care about.

use memtether_contracts::Type as Passed;
use std::rc::Rc;

#[derive(Clone)]
pub struct Type {
    pub kind: Kind,
    pub is_const: bool,
    /// A typedef's name, or `struct tag`.
    pub name: Option<String>,
}

#[derive(Clone)]
pub enum Kind {
    Void,
    Integer {
        size: u8,
        signed: bool,
    },
    Float(Passed),
    Pointer(Rc<Type>),
    /// The length is as the header spells it.
    Array(Rc<Type>, String),
    Function(Rc<Signature>),
    /// A struct or union, by its `struct tag`. The tag of an anonymous one is empty.
    Record(String),
    /// A vector, a complex number or the like.
    Other,
}

pub struct Signature {
    pub result: Type,
    /// A parameter's name may be empty.
    pub parameters: Vec<(String, Type)>,
    pub is_variadic: bool,
}

/// `__attribute__((name(arguments)))`, with the underscores around each word taken off.
#[derive(Clone)]
pub struct Attribute {
    pub name: String,
    pub arguments: Vec<String>,
}

#[derive(Clone)]
pub struct Function {
    /// As the linker knows it.
    pub symbol: String,
    pub signature: Rc<Signature>,
    pub attributes: Vec<Attribute>,
    pub is_static: bool,
    pub in_named_header: bool,
}

impl Type {
    pub fn new(kind: Kind) -> Self {
        Self { kind, is_const: false, name: None }
    }

    pub fn pointer_to(target: Self) -> Self {
        Self::new(Kind::Pointer(Rc::new(target)))
    }

    /// What it points to as a parameter.
    pub fn target(&self) -> Option<Self> {
        match &self.kind {
            Kind::Pointer(target) => Some(Self::clone(target)),
            Kind::Array(element, _) => {
                Some(Self { is_const: element.is_const || self.is_const, ..Self::clone(element) })
            }
            Kind::Function(_) => Some(self.clone()),
            _ => None,
        }
    }

    /// `None` for what contracts cannot describe, such as a struct by value.
    pub fn passed(&self) -> Option<Passed> {
        Some(match self.kind {
            Kind::Void => Passed::Void,
            Kind::Integer { size: 8, signed: true } => Passed::Long,
            Kind::Integer { size: 8, signed: false } => Passed::Size,
            Kind::Integer { size: 4, signed: false } => Passed::Unsigned,
            Kind::Integer { .. } => Passed::Int,
            Kind::Float(passed) => passed,
            Kind::Pointer(_) | Kind::Array(..) | Kind::Function(_) => Passed::Pointer,
            Kind::Record(_) | Kind::Other => return None,
        })
    }

    /// The word for its size that contracts have built in.
    pub fn size_word(&self) -> Option<&'static str> {
        Some(match self.kind {
            Kind::Void | Kind::Integer { size: 1, .. } => "char",
            Kind::Integer { size: 2, .. } => "short",
            Kind::Integer { size: 4, .. } => "int",
            Kind::Integer { .. } => "long",
            Kind::Float(passed) => word(passed),
            Kind::Pointer(_) => "pointer",
            _ => return None,
        })
    }
}

/// How a contract spells a parameter's or a result's type.
pub fn word(passed: Passed) -> &'static str {
    match passed {
        Passed::Void => "void",
        Passed::Int => "int",
        Passed::Unsigned => "unsigned",
        Passed::Long => "long",
        Passed::Size => "size",
        Passed::Pointer => "pointer",
        Passed::Float => "float",
        Passed::Double => "double",
        Passed::LongDouble => "longdouble",
    }
}
