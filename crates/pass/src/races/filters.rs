//! The inline test of whether an access has anything new to tell, which `memtether_abi::races` explains.

use super::Access;
use crate::unit::Unit;
use memtether_abi::races::{CHUNK_BITS, GRANULE, Part, TABLE};
use memtether_llvm::{Opcode, Place, Predicate, Value};

const LONGEST: i64 = 32;
/// Fields this near to a pointer use its chunk's distance. Past the end of a chunk's filters are zeros, which cover nothing.
const NEAR: i64 = 4096;

/// Builds the tests of one group, each of which must run before the next.
pub struct Filters<'a> {
    unit: &'a Unit,
    key: Value,
    /// Pointers, each with its sum with the distance to its filter.
    known: Vec<(Value, Value)>,
}

impl<'a> Filters<'a> {
    pub fn new(unit: &'a Unit, key: Value) -> Self {
        Self { unit, key, known: Vec::new() }
    }

    /// Whether the filters fail to cover an access. `None` if it is too long for a test, or may be.
    pub fn is_news(&mut self, access: &Access) -> Option<Value> {
        let (unit, key) = (self.unit, self.key);
        let size = access.size.integer().filter(|size| (1..=LONGEST).contains(size))? as usize;
        let (shadow, alignment) = (self.shadow_of(access.pointer), self.alignment_of(access));
        let lacks = |first: Value, granule: usize, needed: Value| {
            let address = unit.cast(Opcode::IntToPtr, unit.plus(first, (granule * GRANULE) as i64), unit.pointer);
            unit.and(unit.xor(unit.read(unit.word, address), key), needed)
        };
        let parts = Part::of_access(size).enumerate();
        let lacking: Vec<_> = if alignment >= GRANULE {
            // An alignment that the program breaks gives a word that is no filter, and so a call.
            let needs = |part: Part| unit.number(part.needs(0, access.writes) as i64);
            parts.take(size.div_ceil(GRANULE)).map(|(granule, part)| lacks(shadow, granule, needs(part))).collect()
        } else {
            let [first, offset] = [-(GRANULE as i64), GRANULE as i64 - 1].map(|it| unit.and(shadow, unit.number(it)));
            let column = unit.scaled(offset, size_of::<u64>() as i64);
            let needs = |part: Part| unit.read(unit.word, unit.in_table(part.row(access.writes), column));
            match size <= alignment {
                true => vec![lacks(first, 0, needs(Part::Whole { size }))],
                false => parts.map(|(granule, part)| lacks(first, granule, needs(part))).collect(),
            }
        };
        let lacking = lacking.into_iter().reduce(|all, one| unit.or(all, one))?;
        Some(unit.compare(lacking, Predicate::NotEqual, unit.number(0)))
    }

    /// Its low bits are the pointer's, and the rest are the address of its filter.
    fn shadow_of(&mut self, pointer: Value) -> Value {
        let unit = self.unit;
        let (base, offset) =
            Some(unit.strip_constants(pointer)).filter(|it| (0..NEAR).contains(&it.1)).unwrap_or((pointer, 0));
        let shadow = self.known.iter().find(|it| it.0 == base).map(|it| it.1).unwrap_or_else(|| {
            let address = unit.to_word(base);
            let chunk = unit.lshr(address, unit.number(CHUNK_BITS));
            unit.add(
                address,
                unit.read(unit.word, unit.in_table(TABLE.start, unit.scaled(chunk, size_of::<usize>() as i64))),
            )
        });
        self.known.push((base, shadow));
        unit.plus(shadow, offset)
    }

    fn alignment_of(&self, &Access { instruction, writes, .. }: &Access) -> usize {
        let of_argument =
            || instruction.number_of(Place::Parameter(usize::from(!writes)), self.unit.attributes.alignment);
        (if instruction.is_call() { of_argument().unwrap_or(1) } else { instruction.alignment() }) as usize
    }
}
