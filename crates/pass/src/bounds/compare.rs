//! Builds the comparison of some bytes with their block's ends, in the cheapest form that is exact.

use super::owners::{Lookup, Owner};
use crate::cfg::{BlockId, Cfg};
use crate::guards::Conditions;
use crate::pointers::Anchor;
use crate::unit::Unit;
use core::ops::Range;
use memtether_llvm::{Opcode, Predicate, Value};
use rustc_hash::FxHashMap;

/// A pointer, taken apart.
#[derive(Clone, Copy)]
pub struct Target {
    pub pointer: Value,
    pub owner: Owner,
    pub anchor: Anchor,
    /// Of the pointer from its anchor.
    pub offset: i64,
}

impl Target {
    /// Whether it is a constant distance from its base.
    pub fn is_constant(self) -> bool {
        self.anchor.index.is_none() && self.owner.base() == Some(self.anchor.pointer)
    }

    /// Builds the address at an offset from the anchor.
    pub fn address(self, unit: &Unit, offset: i64) -> Value {
        match self.anchor.index {
            None => unit.plus(unit.to_word(self.anchor.pointer), offset),
            Some(_) => unit.plus(unit.to_word(self.pointer), offset.wrapping_sub(self.offset)),
        }
    }
}

/// What is left to show about some bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    BothEnds,
    UpperEnd,
    /// They are inside the block, but it may have been freed. This offset from the anchor is inside it too.
    Life(i64),
}

/// Something that is computed once before a loop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Invariant {
    /// How many addresses in the block have room for this many bytes.
    Positions(i64),
    /// What to add to an index, or to an address if there is no pointer here, to get an offset into the block.
    Bias(Option<Value>, i64),
    Fails(Anchor, i64, i64),
}

pub struct Comparer<'a> {
    unit: &'a Unit,
    cfg: &'a Cfg,
    loop_frees: &'a [bool],
    invariants: FxHashMap<(BlockId, Value, Invariant), Value>,
    /// For each header, how many accesses in its loop have wanted registers.
    accesses: FxHashMap<BlockId, u32>,
}

impl<'a> Comparer<'a> {
    pub fn new(unit: &'a Unit, cfg: &'a Cfg, loop_frees: &'a [bool]) -> Self {
        Self { unit, cfg, loop_frees, invariants: FxHashMap::default(), accesses: FxHashMap::default() }
    }

    /// For a variable of known size.
    pub fn with_size(&self, conditions: &mut Conditions, target: Target, base: Value, size: u64, bytes: &Range<i64>) {
        let unit = self.unit;
        let offset = match target.anchor {
            Anchor { pointer, index } if pointer == base => index
                .map_or(unit.number(bytes.start), |(index, scale)| unit.plus(unit.scaled(index, scale), bytes.start)),
            _ => unit.sub(target.address(unit, bytes.start), unit.to_word(base)),
        };
        let positions = (size + 1).saturating_sub(bytes.end.abs_diff(bytes.start));
        conditions.or(unit, unit.compare(offset, Predicate::AboveOrEqual, unit.number(positions)));
    }

    pub fn with_block(
        &mut self,
        conditions: &mut Conditions,
        target: Target,
        lookup: Lookup,
        bytes: &Range<i64>,
        doubt: Doubt,
        block: BlockId,
    ) {
        let unit = self.unit;
        if let Some(header) = self.steady_loop(block, |header| self.cfg.is_defined_before_loop(lookup.id, header))
            && self.is_worth_registers(target.anchor, header, doubt)
        {
            return self.in_steady_loop(conditions, target, lookup.id, bytes, header);
        }
        if doubt == Doubt::BothEnds {
            conditions.or(
                unit,
                unit.compare(target.address(unit, bytes.start), Predicate::Below, unit.block_start(lookup.id)),
            );
        }
        let beyond = match doubt {
            Doubt::Life(inside) => {
                unit.compare(target.address(unit, inside), Predicate::AboveOrEqual, unit.block_end(lookup.id))
            }
            _ if bytes.end - bytes.start == 1 => {
                unit.compare(target.address(unit, bytes.start), Predicate::AboveOrEqual, unit.block_end(lookup.id))
            }
            // An end that has wrapped around would pass, so such a short way from null is left to the hardware.
            _ => unit.compare(target.address(unit, bytes.end), Predicate::Above, unit.block_end(lookup.id)),
        };
        conditions.or(unit, beyond);
    }

    /// For a number of bytes that is known only at run time.
    pub fn with_span(&self, conditions: &mut Conditions, pointer: Value, size: Value, (start, end): (Value, Value)) {
        let (unit, address) = (self.unit, self.unit.to_word(pointer));
        conditions.or(unit, unit.compare(address, Predicate::Below, start));
        conditions.or(unit, unit.compare(address, Predicate::Above, end));
        conditions.or(unit, unit.compare(unit.to_word(size), Predicate::Above, unit.sub(end, address)));
    }

    /// The outermost loop around a block in which nothing is freed, and before which `is_ready` holds.
    fn steady_loop(&self, block: BlockId, is_ready: impl Fn(BlockId) -> bool) -> Option<BlockId> {
        let has_preheader = |header: BlockId| self.cfg.nodes[self.cfg.before_loop(header)].successors == [header];
        self.cfg
            .loops_around(block)
            .take_while(|&header| !self.loop_frees[header] && has_preheader(header) && is_ready(header))
            .last()
    }

    /// Setting them up pays in a loop that counts, and so is likely to be long, while it has some to spare.
    fn is_worth_registers(&mut self, anchor: Anchor, header: BlockId, doubt: Doubt) -> bool {
        const MOST_ACCESSES: u32 = 4;
        let is_invariant = anchor.index.is_none() && self.cfg.is_defined_before_loop(anchor.pointer, header);
        let moving = anchor.index.map_or(anchor.pointer, |(index, _)| index);
        let is_worth = is_invariant || doubt == Doubt::BothEnds && self.counts(moving);
        let accesses = self.accesses.entry(header).or_default();
        *accesses += u32::from(is_worth);
        is_worth && *accesses <= MOST_ACCESSES
    }

    /// Whether a value changes by a constant in each iteration.
    fn counts(&self, value: Value) -> bool {
        let steps = |input: Value| match input.opcode() {
            Opcode::Add => input.operand(0) == value && input.operand(1).is_constant(),
            _ => input != value && self.unit.strip_constants(input).0 == value,
        };
        match value.opcode() {
            Opcode::Phi => value.operands().any(steps),
            Opcode::ZExt | Opcode::SExt => self.counts(value.operand(0)),
            Opcode::Add | Opcode::Sub | Opcode::Shl => {
                value.operands().filter(|it| it.opcode() == Opcode::Phi).any(|it| self.counts(it))
            }
            _ => false,
        }
    }

    /// With the block's ends in registers, one comparison covers both.
    fn in_steady_loop(
        &mut self,
        conditions: &mut Conditions,
        target: Target,
        id: Value,
        bytes: &Range<i64>,
        header: BlockId,
    ) {
        let (unit, cfg, anchor, length) = (self.unit, self.cfg, target.anchor, bytes.end - bytes.start);
        let positions = self.before_loop(header, id, Invariant::Positions(length), || {
            unit.compute("llvm.usub.sat", &[unit.block_end(id), unit.plus(unit.block_start(id), length - 1)])
        });
        let pointer = Some(anchor.pointer).filter(|&pointer| cfg.is_defined_before_loop(pointer, header));
        let bias = self.before_loop(header, id, Invariant::Bias(pointer, bytes.start), || {
            unit.sub(
                pointer.map_or(unit.number(bytes.start), |it| unit.plus(unit.to_word(it), bytes.start)),
                unit.block_start(id),
            )
        });
        let is_outside = |offset: Value| unit.compare(offset, Predicate::AboveOrEqual, positions);
        match (pointer, anchor.index) {
            (Some(_), Some((index, scale))) => {
                conditions.or(unit, is_outside(unit.add(bias, unit.scaled(index, scale))))
            }
            (None, _) => conditions.or(unit, is_outside(unit.add(bias, target.address(unit, 0)))),
            (Some(_), None) => {
                let fails =
                    self.before_loop(header, id, Invariant::Fails(anchor, bytes.start, bytes.end), || is_outside(bias));
                conditions.or_earlier(unit, fails);
            }
        }
    }

    fn before_loop(&mut self, header: BlockId, id: Value, what: Invariant, build: impl FnOnce() -> Value) -> Value {
        let (unit, end) = (self.unit, self.cfg.terminator(self.cfg.before_loop(header)));
        *self.invariants.entry((header, id, what)).or_insert_with(|| {
            unit.elsewhere(|| {
                unit.before(end);
                build()
            })
        })
    }
}
