//! Functions and their instructions.

use crate::types::TypeId;
use memtether_prover_domains::{Comparison, Operation, Sign};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

/// Holds one value. A register may be assigned many times, and is undefined until then.
pub type Register = u32;
/// The index of a basic block in its function.
pub type Label = usize;
/// The index of a global name in its module.
pub type Name = u32;

/// A place in the source. `file` indexes the module's files, and line 0 is no place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// What a value is, as far as the analysis cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An integer of this many bits.
    Integer(u8),
    Pointer,
    /// This many bytes that are not modelled: nothing, a float or a vector.
    Other(u64),
    /// Its size, and its scalars by offset.
    Aggregate(u64, Arc<[(u64, Kind)]>),
}

impl Kind {
    /// How many bytes a load or a store touches.
    pub fn size(&self) -> u64 {
        match *self {
            Self::Integer(bits) => bits.div_ceil(8).into(),
            Self::Pointer => 8,
            Self::Other(size) | Self::Aggregate(size, _) => size,
        }
    }
}

/// An array that is a member of a struct, and not its last. A pointer into it must stay there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayMember {
    pub offset: i64,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Integer(i128),
    /// All bits zero, of a kind other than an integer.
    Zero,
    Address {
        name: Name,
        offset: i64,
        member: Option<ArrayMember>,
    },
    Undefined,
    /// Some constant that is not modelled.
    Unknown,
}

/// Which accesses may touch the same bytes, under C's rules on types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tag {
    /// Through a plain pointer to a scalar of this size.
    Plain(u32),
    /// To a member. This is a hash of the struct's name and the member's offset, so it is the same in all modules.
    Member(u32),
}

#[derive(Clone, Debug)]
pub struct Access {
    pub address: Operand,
    pub kind: Kind,
    /// The likely distance to the same part of the next element, should this be in an array.
    pub stride: u64,
    pub tag: Tag,
    /// Whether its address was computed with an index that is not a constant.
    pub is_indexed: bool,
    pub volatile: bool,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub value: Operand,
    pub bits: u8,
    pub scale: i64,
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub value: Operand,
    pub kind: Kind,
    /// Whether every bit must be initialised, which is not so for a struct in registers.
    pub scalar: bool,
}

/// When a local's block ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// With its scope or its function.
    Fixed,
    /// Also when the stack is cut back: a variable-length array, or `alloca`.
    Dynamic,
}

#[derive(Clone, Debug)]
pub enum Op {
    Copy(Operand, Kind),
    /// Makes a block of `size * count` bytes on the stack. `variable` indexes [`Function::variables`].
    Allocate {
        size: u64,
        count: Operand,
        lifetime: Lifetime,
        variable: Option<usize>,
    },
    StartScope(Operand),
    EndScope(Operand),
    /// The scope has ended here or will soon, as far as debug information can tell.
    MayEndScope(Operand),
    SaveStack,
    RestoreStack(Operand),
    Load(Access),
    Store(Access, Operand),
    /// Pointer arithmetic. The member's offset counts from `base`.
    Offset {
        base: Operand,
        constant: i64,
        indices: SmallVec<Index, 1>,
        member: Option<ArrayMember>,
    },
    Binary {
        operation: Operation,
        bits: u8,
        operands: [Operand; 2],
    },
    Compare {
        comparison: Comparison,
        negated: bool,
        kind: Kind,
        operands: [Operand; 2],
    },
    /// Makes an integer wider under `sign`, or narrower.
    Resize {
        value: Operand,
        from: u8,
        to: u8,
        sign: Sign,
    },
    Select {
        condition: Operand,
        kind: Kind,
        operands: [Operand; 2],
    },
    Extract {
        aggregate: Operand,
        offset: u64,
        kind: Kind,
    },
    /// Some result that depends on these operands alone.
    Compute {
        operands: Vec<Operand>,
        kind: Kind,
    },
    Call {
        callee: Operand,
        arguments: Vec<Argument>,
        kind: Kind,
    },
    /// Something whose effect is not known, and what to call it.
    Unmodelled {
        what: String,
        operands: Vec<Operand>,
        kind: Kind,
    },
    /// Goes to any one of these. With none, it is never reached.
    Jump(Vec<Label>),
    Switch {
        value: Operand,
        bits: u8,
        cases: Vec<(i128, Label)>,
        default: Label,
    },
    Return(Option<(Operand, Kind)>),
}

impl Op {
    /// Calls `visit` on each operand that this reads.
    pub fn operands<'a>(&'a self, mut visit: impl FnMut(&'a Operand)) {
        match self {
            Self::Copy(value, _)
            | Self::Allocate { count: value, .. }
            | Self::StartScope(value)
            | Self::EndScope(value)
            | Self::MayEndScope(value)
            | Self::RestoreStack(value)
            | Self::Load(Access { address: value, .. })
            | Self::Resize { value, .. }
            | Self::Extract { aggregate: value, .. }
            | Self::Switch { value, .. }
            | Self::Return(Some((value, _))) => visit(value),
            Self::Store(access, value) => [&access.address, value].into_iter().for_each(visit),
            Self::Offset { base, indices, .. } => {
                indices.iter().map(|index| &index.value).chain([base]).for_each(visit)
            }
            Self::Binary { operands, .. } | Self::Compare { operands, .. } => operands.iter().for_each(visit),
            Self::Select { condition, operands, .. } => operands.iter().chain([condition]).for_each(visit),
            Self::Compute { operands, .. } | Self::Unmodelled { operands, .. } => operands.iter().for_each(visit),
            Self::Call { callee, arguments, .. } => {
                arguments.iter().map(|one| &one.value).chain([callee]).for_each(visit)
            }
            Self::SaveStack | Self::Jump(_) | Self::Return(None) => {}
        }
    }

    pub(crate) fn registers(&self, mut visit: impl FnMut(Register)) {
        self.operands(|operand| {
            if let Operand::Register(register) = operand {
                visit(*register);
            }
        });
    }

    /// Changes each label that this goes to.
    pub(crate) fn retarget(&mut self, mut change: impl FnMut(Label) -> Label) {
        match self {
            Self::Jump(labels) => labels.iter_mut().for_each(|label| *label = change(*label)),
            Self::Switch { cases, default, .. } => {
                cases.iter_mut().map(|case| &mut case.1).chain([default]).for_each(|label| *label = change(*label));
            }
            _ => {}
        }
    }

    pub fn successors(&self) -> Vec<Label> {
        match self {
            Self::Jump(labels) => labels.clone(),
            Self::Switch { cases, default, .. } => cases.iter().map(|case| case.1).chain([*default]).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub op: Op,
    pub result: Option<Register>,
    pub at: Location,
    /// The registers whose values are of no use after this.
    pub last_uses: SmallVec<Register, 2>,
}

impl Instruction {
    pub(crate) fn new(op: Op, result: Option<Register>, at: Location) -> Self {
        Self { op, result, at, last_uses: SmallVec::new() }
    }
}

#[derive(Debug)]
pub struct BasicBlock {
    /// Its part of [`Function::code`]. The last instruction jumps or returns.
    pub code: Range<usize>,
    /// The registers whose values may be used from its start on, sorted.
    pub live: Vec<Register>,
    /// If this is the head of a loop, the first block after the loop.
    pub loop_end: Option<Label>,
}

/// A local variable or a parameter, as the source declares it.
#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub name: String,
    pub ty: Option<TypeId>,
    pub at: Location,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub register: Register,
    pub kind: Kind,
    pub variable: Variable,
    /// The size of a struct that is passed as a pointer to a copy.
    pub copied: Option<u64>,
    /// Whether it points to where a struct result goes.
    pub is_result: bool,
    /// What `nonnull` and `[static N]` promise: that it is not null, and has this many bytes.
    pub promised: Option<u64>,
}

/// How far a definition's name reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Local,
    /// Visible to other modules, unless one of them has a strong definition.
    Weak,
    Strong,
}

#[derive(Debug)]
pub struct Function {
    pub symbol: Name,
    /// Its name in the source.
    pub name: String,
    pub linkage: Linkage,
    pub at: Location,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    pub result: Kind,
    /// Whether the source's result is a number or a pointer, and so must be initialised whole.
    pub returns_scalar: bool,
    pub variables: Vec<Variable>,
    pub code: Vec<Instruction>,
    /// In an order where a jump goes backwards only to the head of a loop that it is in. The first is the entry.
    pub blocks: Vec<BasicBlock>,
    /// For each register, how its value is most likely to be read.
    pub likely_signs: Vec<Sign>,
    /// The registers of the variables that point to something, sorted, each with the type that it points to.
    pub pointees: Vec<(Register, TypeId)>,
}
