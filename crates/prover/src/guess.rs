//! Guesses at what a function's arguments are, going by how its first analysis failed.
//!
//! Each guess that helps becomes a precondition, and is checked at each call like any other.

use crate::analysis::Analysis;
use crate::event::Problem;
use memtether_prover_domains::{Operation, Sign};
use memtether_prover_ir::{FunctionId, Kind, Op, Program};
use memtether_prover_memory::{BlockId, Input, Source};
use std::collections::BTreeSet;

/// Beyond this many integer parameters, there are too many pairs to try.
const MAX_FACTORS: usize = 3;

#[derive(Clone, Default, PartialEq)]
pub struct Assumptions {
    /// The inputs that are strings, and those that are lists or trees, by name.
    pub strings: BTreeSet<String>,
    pub shapes: BTreeSet<String>,
    /// The signed parameters that are not negative.
    pub naturals: BTreeSet<usize>,
    /// Two parameters whose product is a count of elements.
    pub product: Option<[usize; 2]>,
    /// Two parameters that are the ends of an array, and the size of its elements.
    pub range: Option<(usize, usize, u64)>,
    /// Whether runs are followed on after an access out of bounds, to see how far they go.
    pub ignores_errors: bool,
}

/// The sorts of guess, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq)]
pub enum Guess {
    Strings,
    Shapes,
    Range,
    Naturals,
    Product,
}

impl Guess {
    pub const ALL: [Self; 5] = [Self::Strings, Self::Shapes, Self::Range, Self::Naturals, Self::Product];

    /// The ways to add this sort of guess to `known`, given an analysis under those assumptions.
    pub fn options(
        self,
        program: &Program,
        id: FunctionId,
        known: &Assumptions,
        analysis: &Analysis,
    ) -> Vec<Assumptions> {
        let (function, types, inputs) =
            (program.function(id), &program.module(id.module).types, &analysis.summary.inputs);
        let overrun = analysis.alarms.iter().filter_map(|alarm| match alarm.problem {
            Problem::Bounds { subject, .. } => {
                if let BlockId::Input(input) = subject.id {
                    Some(&inputs[input as usize])
                } else {
                    None
                }
            }
            _ => None,
        });
        let overrun: Vec<_> = overrun.filter(|input| input.depth == 0).collect();
        let types_of = |input: &Input| &program.module(input.module).types;
        let declared = |index: usize| function.parameters[index].variable.ty;
        let integers = || {
            (0..function.parameters.len()).filter(|&index| {
                matches!(function.parameters[index].kind, Kind::Integer(32 | 64))
                    && types.sign(declared(index)).is_some()
            })
        };
        let signed = |indices: &mut dyn Iterator<Item = usize>| {
            indices.filter(|&index| types.sign(declared(index)) == Some(Sign::Signed)).collect::<BTreeSet<_>>()
        };
        let mut options = match self {
            Self::Strings => {
                let strings = overrun
                    .iter()
                    .filter(|input| types_of(input).name(input.pointee) == "char")
                    .map(|input| input.name.clone());
                vec![Assumptions { strings: strings.collect(), ..known.clone() }]
            }
            Self::Shapes if analysis.alarms.iter().any(|alarm| matches!(alarm.problem, Problem::Untracked(_))) => {
                let is_node =
                    |input: &Input| input.kind == Kind::Pointer && !types_of(input).links(input.pointee).is_empty();
                let is_first = |input: &Input| match input.source {
                    Source::Load { from: BlockId::Input(parent), .. } => {
                        input.depth == 1 && !is_node(&inputs[parent as usize])
                    }
                    _ => input.depth == 0,
                };
                let shapes =
                    inputs.iter().filter(|input| is_node(input) && is_first(input)).map(|input| input.name.clone());
                vec![Assumptions { shapes: shapes.collect(), ..known.clone() }]
            }
            _ if overrun.is_empty() => Vec::new(),
            Self::Shapes => Vec::new(),
            Self::Range => {
                let element = |index: usize| types.pointee(declared(index)).map(|pointee| types.name(Some(pointee)));
                let pairs = (1..function.parameters.len())
                    .filter(|&end| element(end).is_some() && element(end) == element(end - 1));
                let range = |end: usize| Some((end - 1, end, types.size(types.pointee(declared(end)))?));
                pairs.map(|end| Assumptions { range: range(end), ..known.clone() }).collect()
            }
            Self::Naturals => {
                let all = signed(&mut integers());
                let singles =
                    all.iter().filter(|_| all.len() > 1).take(MAX_FACTORS).map(|&index| BTreeSet::from([index]));
                singles.chain([all.clone()]).map(|naturals| Assumptions { naturals, ..known.clone() }).collect()
            }
            Self::Product => {
                let multiplies = function
                    .code
                    .iter()
                    .any(|instruction| matches!(instruction.op, Op::Binary { operation: Operation::Multiply, .. }));
                let factors: Vec<_> = integers().filter(|_| multiplies).take(MAX_FACTORS).collect();
                let pairs = factors.iter().flat_map(|&b| factors.iter().filter(move |&&a| a < b).map(move |&a| [a, b]));
                let with = |pair: [usize; 2]| Assumptions {
                    product: Some(pair),
                    naturals: &known.naturals | &signed(&mut pair.into_iter()),
                    ..known.clone()
                };
                pairs.map(with).collect()
            }
        };
        options.retain(|option| option != known);
        options
    }
}
