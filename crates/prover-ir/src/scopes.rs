//! Marks the scopes that clang leaves unmarked: those of compound literals, of locals that follow a label or that a jump
//! passes over, and of the locals of inlined functions.
//!
//! A scope's code is one stretch of the function's text, whose ends debug information gives. The local is made anew on
//! each way into the stretch, and may have ended on each way out. The stretch may be too short, so that is never certain.

use crate::code::{Instruction, Label, Lifetime, Location, Op, Operand, Register};
use crate::debug::{DebugInfo, Scope};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// A block, and an instruction in it.
type Position = (Label, usize);

#[derive(Clone, Copy)]
struct Stretch {
    first: Position,
    last: Position,
}

impl Stretch {
    fn at(position: Position) -> Self {
        Self { first: position, last: position }
    }

    fn with(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    fn contains(self, position: Position) -> bool {
        (self.first..=self.last).contains(&position)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Sort<'a> {
    /// It lives until its function returns.
    Lasting,
    Declared(Scope<'a>),
    Literal,
    /// One of clang's own, whose value never leaves the innermost scope that has all its uses.
    Temporary,
    /// No jump reaches its declaration, so there is no word of its scope, which is at least that one.
    Undeclared,
}

struct Life {
    local: Register,
    stretch: Stretch,
    starts_anew: bool,
}

/// What a function's text says of its scopes.
#[derive(Default)]
pub(crate) struct Scopes<'a> {
    /// The debug location of each instruction that has one, in the order of the text.
    places: Vec<(Position, &'a str)>,
    locals: BTreeMap<Register, Sort<'a>>,
    /// The blocks that clang has named for a part of a loop or a `switch`, in order, and whether each steps a `for`.
    statement_parts: Vec<(Label, bool)>,
    switches: Vec<Position>,
    has_computed_jumps: bool,
    pub returns_value: bool,
}

impl<'a> Scopes<'a> {
    /// Call before its declaration is noted.
    pub fn note_allocation(&mut self, local: Register, name: &str) {
        let sort = match name.trim_end_matches(|last: char| last.is_ascii_digit()) {
            stem if stem.starts_with("%.compoundliteral") => Sort::Literal,
            "%tmp" | "%coerce" => Sort::Temporary,
            "%" => Sort::Lasting,
            // A C++ local that is built in the result is read from there after its scope.
            _ if name == "%retval" && self.returns_value => return,
            stem if stem.contains(['.', '-']) => Sort::Lasting,
            _ => Sort::Undeclared,
        };
        self.locals.insert(local, sort);
    }

    /// `previous` is the instruction before it, which for a parameter stores it and has no location of its own.
    pub fn note_declaration(
        &mut self,
        local: Register,
        scope: Option<Scope<'a>>,
        place: &'a str,
        previous: Option<Position>,
    ) {
        self.locals.entry(local).and_modify(|sort| *sort = scope.map_or(Sort::Lasting, Sort::Declared));
        let unplaced = previous.filter(|&previous| self.places.last().is_none_or(|last| last.0 < previous));
        self.places.extend(unplaced.map(|previous| (previous, place)));
    }

    pub fn note_block(&mut self, label: Label, name: &str) {
        if ["while.", "do.", "for.", "sw."].iter().any(|prefix| name.starts_with(prefix)) {
            self.statement_parts.push((label, name.starts_with("for.inc")));
        }
    }

    pub fn note_instruction(&mut self, position: Position, line: &str, place: Option<&'a str>) {
        self.places.extend(place.map(|place| (position, place)));
        self.switches.extend(place.filter(|_| line.starts_with("  switch ")).map(|_| position));
        self.has_computed_jumps |= line.starts_with("  indirectbr ");
    }

    pub fn mark(mut self, blocks: &mut Vec<Vec<Instruction>>, debug: &mut DebugInfo<'a>) {
        let mut unmarked = FxHashSet::default();
        for instruction in blocks.iter().flatten() {
            match instruction.op {
                Op::Allocate { lifetime: Lifetime::Fixed, .. } => unmarked.extend(instruction.result),
                Op::StartScope(Operand::Register(local)) => _ = unmarked.remove(&local),
                _ => {}
            }
        }
        self.locals.retain(|local, _| unmarked.contains(local));
        if self.locals.values().all(|&sort| sort == Sort::Lasting) {
            return;
        }
        let (scopes, uses) = (self.stretches(blocks, debug), uses(blocks));
        let life = |(&local, &sort): (&Register, &Sort<'a>)| {
            let used = *uses.get(&local)?;
            let stretch = match sort {
                Sort::Lasting => return None,
                Sort::Declared(scope) => {
                    scopes.get(&scope).map(|it| Stretch { first: it.first.min(used.first), ..*it })?
                }
                Sort::Literal => Stretch { last: self.end_of_literal(used.first, &scopes, blocks, debug)?, ..used },
                Sort::Temporary | Sort::Undeclared => {
                    let around = debug.scopes_around(self.place_of(used.first)?);
                    around.filter_map(|it| scopes.get(&it)).find(|it| it.contains(used.last))?.with(used)
                }
            };
            // All computed jumps pass through one block, which would seem to leave each scope and to enter it again.
            Some(Life { local, stretch, starts_anew: sort != Sort::Undeclared && !self.has_computed_jumps })
        };
        let lives: Vec<_> = self.locals.iter().filter_map(life).collect();
        // Inlining can turn a use through a returned address into a plain one, which must not make the local a register.
        for Life { local, stretch, .. } in &lives {
            let (label, index) = uses[local].last;
            if let Op::Load(access) | Op::Store(access, _) = &mut blocks[label][index].op {
                access.volatile |= !stretch.contains((label, index));
            }
        }
        insert_marks(blocks, &lives);
    }

    /// An instruction with no location is taken to be where the one before it is.
    fn stretches(&self, blocks: &[Vec<Instruction>], debug: &DebugInfo<'a>) -> FxHashMap<Scope<'a>, Stretch> {
        let mut scopes = FxHashMap::<_, Stretch>::default();
        let nexts = self.places.iter().skip(1).map(|place| place.0).chain([(blocks.len(), 0)]);
        for (&(first, place), next) in self.places.iter().zip(nexts) {
            let here = Stretch { first, last: before(next, blocks) };
            for scope in debug.scopes_around(place) {
                scopes.entry(scope).and_modify(|known| *known = known.with(here)).or_insert(here);
            }
        }
        scopes
    }

    fn place_of(&self, position: Position) -> Option<&'a str> {
        Some(self.places.get(self.places.partition_point(|place| place.0 < position))?.1)
    }

    /// Each part of a loop or a `switch` is a scope even without braces, but not to debug information. A literal that
    /// may be in such a part ends where the next one begins.
    fn end_of_literal(
        &self,
        made: Position,
        scopes: &FxHashMap<Scope<'a>, Stretch>,
        blocks: &[Vec<Instruction>],
        debug: &mut DebugInfo<'a>,
    ) -> Option<Position> {
        let scope_at = |position| debug.scopes_around(self.place_of(position)?).next();
        let own = scope_at(made)?;
        let scope = scopes.get(&own)?;
        let mut parts = self.statement_parts.iter().map(|&(label, is_step)| ((label, 0), is_step));
        let is_in_body = parts.any(|(start, is_step)| {
            scope.first < start && start <= made || is_step && scope.contains(start) && scope_at(start) == Some(own)
        });
        let mut source = |position| debug.location(self.place_of(position));
        let next_switch = self.switches.iter().find(|&&switch| switch > made);
        let is_in_head = next_switch.is_some_and(|&switch| source(switch) <= source(made));
        let next_part = self.statement_parts.iter().find(|part| (is_in_body || is_in_head) && part.0 > made.0);
        Some(next_part.map_or(scope.last, |part| scope.last.min(before((part.0, 0), blocks))))
    }
}

fn before((label, index): Position, blocks: &[Vec<Instruction>]) -> Position {
    if index > 0 { (label, index - 1) } else { (label - 1, blocks[label - 1].len() - 1) }
}

/// From the first instruction that names each register to the last.
fn uses(blocks: &[Vec<Instruction>]) -> FxHashMap<Register, Stretch> {
    let mut uses = FxHashMap::default();
    for (label, block) in blocks.iter().enumerate() {
        for (index, instruction) in block.iter().enumerate() {
            let here = (label, index);
            instruction.op.registers(|register| uses.entry(register).or_insert(Stretch::at(here)).last = here);
        }
    }
    uses
}

/// The marks of a jump go in a block of their own.
fn insert_marks(blocks: &mut Vec<Vec<Instruction>>, lives: &[Life]) {
    let marks = |from: Position, to: Position, at: Location| -> Vec<Instruction> {
        let mark = |&Life { local, stretch, starts_anew }: &Life| match (stretch.contains(from), stretch.contains(to)) {
            (false, true) if starts_anew => Some(Op::StartScope(Operand::Register(local))),
            (true, false) => Some(Op::MayEndScope(Operand::Register(local))),
            _ => None,
        };
        lives.iter().filter_map(mark).map(|op| Instruction::new(op, None, at)).collect()
    };
    for label in 0..blocks.len() {
        let mut marked = Vec::new();
        for (index, mut instruction) in std::mem::take(&mut blocks[label]).into_iter().enumerate() {
            let (here, at) = ((label, index), instruction.at);
            marked.extend(marks((label, index.saturating_sub(1)), here, at));
            instruction.op.retarget(|target| {
                let mut detour = marks(here, (target, 0), at);
                if detour.is_empty() {
                    return target;
                }
                detour.push(Instruction::new(Op::Jump(vec![target]), None, at));
                blocks.push(detour);
                blocks.len() - 1
            });
            marked.push(instruction);
        }
        blocks[label] = marked;
    }
}
