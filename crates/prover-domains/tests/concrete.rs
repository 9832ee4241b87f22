//! Runs each domain beside concrete arithmetic, on seeded random inputs, and checks that it never excludes the truth.

use fastrand::Rng;
use memtether_prover_domains::*;

const WIDTHS: [u8; 5] = [4, 8, 16, 32, 64];

fn read(value: i128, bits: u8, sign: Sign) -> i128 {
    let low = Interval::of_type(bits, sign).low;
    (value.wrapping_sub(low) & ((1 << bits) - 1)) + low
}

fn sign(rng: &mut Rng) -> Sign {
    if rng.bool() { Sign::Signed } else { Sign::Unsigned }
}

/// Mostly a value near an edge, where wrapping happens.
fn number(rng: &mut Rng, bits: u8) -> i128 {
    let edge = [0, 0, 0, 1 << (bits - 1), 1 << rng.u8(..bits), rng.u64(..).into()][rng.usize(..6)];
    edge + rng.i128(-3..4)
}

/// `None` where the machine traps or the result is undefined.
fn concrete(operation: Operation, a: i128, b: i128, bits: u8) -> Option<i128> {
    let count = Some(read(b, bits, Sign::Unsigned)).filter(|&count| count < bits.into());
    Some(match operation {
        Operation::Add => a + b,
        Operation::Subtract => a - b,
        Operation::Multiply => a.wrapping_mul(b),
        Operation::Divide(sign) => read(a, bits, sign).checked_div(read(b, bits, sign))?,
        Operation::Remainder(sign) => read(a, bits, sign).checked_rem(read(b, bits, sign))?,
        Operation::ShiftLeft => a << count?,
        Operation::ShiftRight(sign) => read(a, bits, sign) >> count?,
        Operation::And => a & b,
        Operation::Or => a | b,
        Operation::Xor => a ^ b,
    })
}

/// Abstract values beside the concrete ones of one run.
#[derive(Clone)]
struct Run {
    facts: Facts,
    bits: u8,
    values: Vec<(Linear, i128)>,
    /// The facts, plus what the inputs really were.
    inputs: Vec<(Linear, i128)>,
}

impl Run {
    fn new(rng: &mut Rng) -> Self {
        let bits = WIDTHS[rng.usize(..WIDTHS.len())];
        let mut run = Self { facts: Facts::default(), bits, values: Vec::new(), inputs: Vec::new() };
        for _ in 0..3 {
            let sign = sign(rng);
            let truth = read(number(rng, bits), bits, sign);
            let near = Interval::new(truth - rng.i128(0..40), truth + rng.i128(0..40));
            let range = if rng.bool() { near } else { Interval::ALL }.meet(Interval::of_type(bits, sign));
            let value = run.facts.any_in(range, Origin::Derived);
            run.values.push((value.clone(), truth));
            run.inputs.push((value, truth));
        }
        run
    }

    fn operand(&self, rng: &mut Rng) -> (Linear, i128) {
        let constant = read(number(rng, self.bits), self.bits, Sign::Signed);
        if rng.u8(..3) == 0 { (constant.into(), constant) } else { self.values[rng.usize(..self.values.len())].clone() }
    }

    /// The facts with the inputs fixed to their true values, which must be possible.
    fn pinned(&self) -> Facts {
        let mut facts = self.facts.clone();
        assert!(self.inputs.iter().all(|(value, truth)| facts.assume_equal(value, &(*truth).into())));
        facts
    }

    /// Whether all values can have their true bits at once.
    fn allows_truth(&self) -> bool {
        let mut facts = self.pinned();
        self.values.iter().all(|(value, truth)| {
            let (range, turn) = (facts.range(value), 1 << self.bits);
            let first = range.low + (truth - range.low).rem_euclid(turn);
            first <= range.high && (first + turn <= range.high || facts.assume_equal(value, &first.into()))
        })
    }

    /// Does one operation or branch. Of a split's two cases, one must allow the truth, and the run goes on in it.
    fn step(&mut self, rng: &mut Rng) {
        let (s, likely) = (sign(rng), sign(rng));
        use Operation::*;
        let all = [Add, Add, Subtract, Multiply, Divide(s), Remainder(s), ShiftLeft, ShiftRight(s), And, Or, Xor];
        let (choice, may_split) = (rng.usize(..all.len() + 5), rng.bool());
        let ((a, x), (b, y), bits) = (self.operand(rng), self.operand(rng), self.bits);
        let mut cases = vec![self.clone()];
        while let Some(mut run) = cases.pop() {
            let mut machine = Machine { facts: &mut run.facts, bits, may_split };
            let outcome = if let Some(&operation) = all.get(choice) {
                let Some(truth) = concrete(operation, x, y, bits) else { return };
                machine.apply(operation, &a, &b, likely).map(|value| {
                    run.values.push((value, read(truth, bits, Sign::Signed)));
                    true
                })
            } else if choice % 2 == 0 {
                let less = read(x, bits, s) < read(y, bits, s);
                let test = machine.compare(Comparison::Less(s), &a, &b);
                test.map(|test| run.facts.assume(&if less { test } else { -test - 1 }))
            } else {
                machine.compare(Comparison::Equal, &a, &b).map(|test| match x == y || read(x - y, bits, s) == 0 {
                    true => run.facts.assume_equal(&test, &0.into()),
                    false => run.facts.assume_nonzero(&test),
                })
            };
            match outcome {
                Ok(feasible) if feasible && run.may_be_true() => return *self = run,
                Ok(_) => {}
                Err(Split(test)) => {
                    for side in [-&test - 1, test] {
                        let mut case = run.clone();
                        if case.facts.assume(&side) {
                            cases.push(case);
                        }
                    }
                    // Which case is the true one can be told only if the inputs decide it.
                    cases.retain(Run::may_be_true);
                    if cases.len() > 1 {
                        return;
                    }
                }
            }
        }
        panic!("choice {choice} on {a:?} = {x} and {b:?} = {y} in {bits} bits excludes the truth: {:?}", self.facts);
    }

    fn may_be_true(&self) -> bool {
        let mut facts = self.facts.clone();
        self.inputs.iter().all(|(value, truth)| facts.assume_equal(value, &(*truth).into())) && self.allows_truth()
    }
}

#[test]
fn machine_arithmetic_allows_the_concrete_result() {
    for seed in 0..4000 {
        let rng = &mut Rng::with_seed(seed);
        let mut run = Run::new(rng);
        (0..8).for_each(|_| run.step(rng));
    }
}

#[test]
fn a_merge_allows_both_sides() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let mut start = Run::new(rng);
        (0..2).for_each(|_| start.step(rng));
        let sides = [(); 2].map(|()| {
            let mut side = start.clone();
            (0..4).for_each(|_| side.step(rng));
            side.values = (0..4).map(|_| side.operand(rng)).collect();
            side
        });
        let effort = [Effort::Least, Effort::Low, Effort::High, Effort::High][rng.usize(..4)];
        let mut merger = Merger::new(&sides[0].facts, &sides[1].facts);
        start.inputs.truncate(rng.usize(..3));
        start.inputs.iter().for_each(|input| merger.keep(&input.0));
        let pairs = sides[0].values.iter().zip(&sides[1].values);
        let pending: Vec<_> = pairs.map(|(a, b)| merger.wrapping(&a.0, &b.0, start.bits)).collect();
        let solved = merger.solve(effort);
        let hints = [start.operand(rng).0];
        let strategy =
            if rng.bool() { Strategy::Join } else { Strategy::Widen { hints: &hints, discover: rng.bool() } };
        let facts = solved.facts(strategy, effort);
        for side in &sides {
            let values = pending.iter().zip(&side.values).map(|(one, old)| (solved.resolve(one), old.1)).collect();
            assert!(Run { facts: facts.clone(), values, ..start.clone() }.may_be_true(), "seed {seed}");
        }
        if solved.inclusion().is_some() {
            let values = sides[0].values.iter().zip(&sides[1].values).map(|(a, b)| (a.0.clone(), b.1)).collect();
            assert!(Run { facts: sides[0].facts.clone(), values, ..start.clone() }.may_be_true(), "seed {seed}");
        }
    }
}

#[test]
fn the_solver_agrees_with_enumeration() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let mut facts = Facts::default();
        let symbols = [(); 3].map(|()| facts.any_in(Interval::new(-3, 4), Origin::Free));
        let mut random = || {
            let row = [(); 4].map(|()| rng.i128(-4..5));
            (symbols.iter().zip(row).fold(Linear::from(row[3]), |sum, (one, factor)| sum.plus_scaled(factor, one)), row)
        };
        let at =
            |row: [i128; 4], point: i128| (0..3).map(|i| row[i] * ((point >> (3 * i) & 7) - 3)).sum::<i128>() + row[3];
        let (relations, (objective, costs)) = ([(); 4].map(|()| random()), random());
        let points = (0..512).filter(|&point| relations.iter().all(|relation| at(relation.1, point) >= 0));
        let truths: Vec<_> = points.map(|point| at(costs, point)).collect();
        if relations.iter().all(|relation| facts.assume(&relation.0)) {
            assert!(truths.iter().all(|&truth| facts.range(&objective).contains(truth)), "seed {seed}");
            assert!(!truths.is_empty() || !facts.has_witness(), "seed {seed}");
        } else {
            assert!(truths.is_empty(), "seed {seed}");
        }
    }
}

#[test]
fn a_join_finds_strides_sums_and_tilted_bounds() {
    let mut before = Facts::default();
    let count = before.any_in(Interval::new(0, 1000), Origin::Derived);
    let mut after = before.clone();
    assert!(after.assume(&(&count - 1)));
    let mut merger = Merger::new(&before, &after);
    merger.keep(&count);
    let pending = [merger.exact(&0.into(), &1.into()), merger.exact(&(&count * 4), &(&count * 4 - 4))];
    let solved = merger.solve(Effort::High);
    let ([index, offset], facts) =
        (pending.map(|one| solved.resolve(&one)), solved.facts(Strategy::Join, Effort::High));
    assert_eq!(offset, (&count - &index) * 4);
    assert!(facts.proves_le(&index, &count));
}

#[test]
fn a_cell_lies_inside_its_matrix() {
    let mut facts = Facts::default();
    let [rows, columns, row, column] = [(); 4].map(|()| facts.any_in(Interval::new(0, 9999), Origin::Derived));
    let size = facts.multiply(&rows, &columns).unwrap();
    assert!(facts.assume_le(&(&row + 1), &rows) && facts.assume_le(&(&column + 1), &columns));
    let cell = facts.multiply(&row, &columns).unwrap() + &column;
    assert!(facts.proves_le(&(&cell + 1), &size) && !facts.proves_le(&(cell + 2), &size));
}
