//! Damaged symbols, debug information and unwind tables cost a report its detail, and nothing more.

use std::fs;

use crate::driver::with_overflow;

const SECTIONS: &str = ".debug_info .debug_abbrev .debug_line .debug_str .debug_loclists .debug_rnglists .symtab .strtab \
                        .shstrtab .eh_frame .eh_frame_hdr";

/// `ROUNDS=N` in the environment makes a longer trial of it.
fn survives(build: &str, launch: &str) {
    let shell = with_overflow();
    let table = shell.succeeds(&format!("{build} -g -O1 -w overflow.c -o whole; cp whole damaged; readelf -SW whole"));
    let whole = fs::read(shell.succeeds("realpath whole").trim_end()).unwrap();
    let section = |line: &str| {
        let words: Vec<_> = line.split_once(']')?.1.split_whitespace().collect();
        let [start, size] = [3, 4].map(|index| usize::from_str_radix(words.get(index)?, 16).ok());
        SECTIONS.split(' ').any(|name| words.first() == Some(&name)).then_some(start?..start? + size?)
    };
    let mut parts: Vec<_> = table.lines().filter_map(section).collect();
    // The table of sections comes last.
    parts.push(parts.iter().map(|part| part.end).max().unwrap()..whole.len());
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..std::env::var("ROUNDS").map_or(2 * parts.len(), |rounds| rounds.parse().unwrap()) {
        let (mut damaged, part) = (whole.clone(), &parts[round % parts.len()]);
        for _ in 0..=random.usize(..=part.len() / 8) {
            damaged[random.usize(part.clone())] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        shell.write("damaged", &damaged);
        let (status, output) = shell.run(&format!("timeout 60 {launch} ./damaged bad"));
        let is_whole = ["error[out-of-bounds]", "done", "1 finding"].iter().all(|text| output.contains(text));
        assert!(status == 1 && is_whole, "round {round}, in {part:x?}, ended with {status}:\n{output}");
    }
}

#[test]
fn under_cc() {
    survives("memtether cc", "");
}

#[test]
fn under_run() {
    survives("gcc", "memtether run");
}

#[test]
fn under_light() {
    survives("gcc", "memtether run --light");
}

/// Such a program may be refused or may crash, as it would natively. The loader itself must not.
#[test]
fn in_the_program_headers() {
    const HEADERS: std::ops::Range<usize> = 16..64 + 13 * 56;
    let shell = with_overflow();
    shell.succeeds("gcc -w overflow.c -o whole; cp whole damaged");
    let whole = fs::read(shell.succeeds("realpath whole").trim_end()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..std::env::var("ROUNDS").map_or(100, |rounds| rounds.parse().unwrap()) {
        let mut damaged = whole.clone();
        (0..=round % 4).for_each(|_| damaged[random.usize(HEADERS)] = [0, 0xff, random.u8(..)][random.usize(..3)]);
        shell.write("damaged", &damaged);
        let (status, output) = shell.run("timeout 20 memtether run --tool=none ./damaged");
        assert!(status != 124 && !output.contains("internal error"), "round {round} ended with {status}:\n{output}");
    }
}
