use std::fs;
use std::path::Path;

use fastrand::Rng;
use memtether_fuzz::{SEEDS, TARGETS};

const ROUNDS: usize = 500;

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    let [at, from] = [(); 2].map(|()| random.usize(..=bytes.len()));
    let [hole, piece] = [at, from].map(|start| start..bytes.len().min(start + random.usize(..12)));
    let new = match random.u8(..4) {
        0 => Vec::new(),
        1 => vec![random.u8(..)],
        2 => b"18446744073709551615".to_vec(),
        _ => bytes[piece].to_vec(),
    };
    bytes.splice(hole, new);
}

#[test]
fn no_damaged_seed_makes_a_parser_panic() {
    // The commands explain each refusal there.
    nix::unistd::dup2_stderr(tempfile::tempfile().unwrap()).unwrap();
    // A program is no seed to keep here, and the reporter's tests damage one.
    for (name, target) in TARGETS.iter().filter(|target| target.0 != "elf") {
        for seed in Path::new(SEEDS).join(name).read_dir().unwrap() {
            let (seed, mut random) = (fs::read(seed.unwrap().path()).unwrap(), Rng::with_seed(1));
            for round in 0..ROUNDS {
                let mut bytes = seed.clone();
                (0..round.min(1 + round % 3)).for_each(|_| mutate(&mut bytes, &mut random));
                let survived = std::panic::catch_unwind(|| target(&bytes)).is_ok();
                assert!(survived, "{name} panics on:\n{}", String::from_utf8_lossy(&bytes));
            }
        }
    }
}
