//! Runs a block's contents beside real bytes: whatever is read must allow what is really there.

use fastrand::Rng;
use memtether_prover_domains::{Effort, Interval, Linear, Origin, Sign};
use memtether_prover_ir::{Kind, Program};
use memtether_prover_memory::{
    Background, Block, BlockId, Data, Element, Frame, Place, Pointer, Segment, State, Value, World, links_by_size,
};

const SIZE: usize = 32;

#[derive(Clone)]
struct Twin {
    state: State,
    /// Missing where nothing has been written.
    bytes: [Option<u8>; SIZE],
    /// Each unknown that the state was given, with its real value.
    unknowns: Vec<(Linear, i128)>,
}

impl Twin {
    fn block(&self) -> BlockId {
        State::blocks_of(self.state.register_values())[0]
    }

    /// `real` itself, or an unknown that may be it, from 0 to `most`.
    fn blur(&mut self, rng: &mut Rng, real: usize, most: usize) -> Linear {
        let (real, spread) = (real as i128, rng.choice([0, 0, 1, 4]).unwrap());
        let range = Interval::new(real - rng.i128(0..=spread), real + rng.i128(0..=spread));
        let unknown = self.state.facts.any_in(range.meet(Interval::new(0, most as i128)), Origin::Derived);
        self.unknowns.push((unknown.clone(), real));
        unknown
    }

    /// A scalar's real offset, its width and its place.
    fn scalar(&mut self, rng: &mut Rng) -> (usize, usize, Place) {
        let width = rng.choice([1, 1, 2, 4, 8]).unwrap();
        let step = rng.choice([1, width, width, 8]).unwrap();
        let index = rng.usize(..=(SIZE - width) / step);
        let offset = self.blur(rng, index, (SIZE - width) / step) * step as i128;
        (index * step, width, Place { stride: rng.choice([0, step as u64]).unwrap(), ..Place::at(offset) })
    }

    fn change(&mut self, world: &World, rng: &mut Rng) {
        let (id, real) = (self.block(), rng.choice([0, 0, 1, 7, 100]).unwrap());
        let number = self.blur(rng, real, 127);
        let [start, source, count] = [(); 3].map(|()| rng.usize(..=SIZE / 2));
        let [to, from, length] = [start, source, count].map(|real| self.blur(rng, real, SIZE / 2));
        match rng.u8(..6) {
            0 => {
                let byte = Element::of(&Value::integer(number, 8), &self.state.facts, &[]);
                self.state.fill(world, id, &Place::at(to), &length, byte, true);
                self.bytes[start..start + count].fill(Some(real as u8));
            }
            1 => {
                self.state.copy(world, (id, &Place::at(to)), (id, &Place::at(from)), &length);
                self.bytes.copy_within(source..source + count, start);
            }
            _ => {
                let (at, width, place) = self.scalar(rng);
                self.state.store(world, id, &place, width as u64, &Value::integer(number, width as u8 * 8));
                self.bytes[at..at + width].copy_from_slice(&real.to_le_bytes().map(Some)[..width]);
            }
        }
    }

    fn may_be(&self, number: &Linear, real: i128) -> bool {
        let mut facts = self.state.facts.clone();
        self.unknowns.iter().all(|(unknown, real)| facts.assume_equal(unknown, &(*real).into()))
            && facts.assume_equal(number, &real.into())
    }

    /// Whether a read allows the real value, and a string's length the real length.
    fn reads_truly(&mut self, world: &World, rng: &mut Rng) -> bool {
        let (id, (at, width, place)) = (self.block(), self.scalar(rng));
        if rng.u8(..4) == 0 {
            let length = self.state.string_length(world, id, &Pointer::to_block(id).plus(&place.offset));
            // Whether the bytes have been written is a check of its own.
            let real = self.bytes[at..].iter().position(|byte| byte.is_none_or(|byte| byte == 0));
            return length.is_none_or(|length| {
                real.is_some_and(|real| self.bytes[at + real].is_none() || self.may_be(&length, real as i128))
            });
        }
        let value = self.state.load(world, id, &place, &Kind::Integer(width as u8 * 8), Sign::Unsigned);
        let bytes = &self.bytes[at..at + width];
        match (&value.data, bytes.iter().rev().try_fold(0, |sum, byte| Some(sum << 8 | i128::from((*byte)?)))) {
            (Data::Nothing, _) => bytes.iter().all(Option::is_none),
            (_, None) => value.unwritten != 0,
            (Data::Integer(number, bits), Some(real)) => {
                [real, real - (1 << bits)].iter().any(|&real| self.may_be(number, real))
            }
            _ => true,
        }
    }
}

#[test]
fn a_read_allows_the_real_bytes() {
    let program = Program::link(Vec::new());
    let links = links_by_size(&program);
    for seed in 0..1500 {
        let (rng, world) = (&mut Rng::with_seed(seed), World::new(&program, &links, true));
        let (background, byte) = if rng.bool() { (Background::Zero, Some(0)) } else { (Background::Unwritten, None) };
        let mut state = State::default();
        let id = state.allocate(&world, Block::new(Segment::Library, (SIZE as i128).into(), background));
        state.frames.push(Frame::holding([Pointer::to_block(id).into()]).into());
        let mut twin = Twin { state, bytes: [byte; SIZE], unknowns: Vec::new() };
        for step in 0..12 {
            let mut other = twin.clone();
            twin.change(&world, rng);
            if rng.u8(..4) == 0 {
                other.change(&world, rng);
                let [first, second] = if rng.bool() { [twin.state, other.state] } else { [other.state, twin.state] };
                twin.state = first.join(&world, second, Effort::High);
            }
            assert!(twin.reads_truly(&world, rng), "seed {seed}, step {step}: {:?}\n{}", twin.bytes, twin.state);
        }
    }
}
