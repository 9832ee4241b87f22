//! Compiles the table of system calls into a `match` from each number to its contract's bytes.

use memtether_contracts::Table;
use std::{env, error::Error, fs, path::Path};

const TABLE: &str = "src/syscalls/linux.contracts";
/// The calls whose contracts are those of the C library's functions of the same names.
const LIKE_LIBC: &str = "src/syscalls/like_libc.txt";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={TABLE}\ncargo::rerun-if-changed={LIKE_LIBC}");
    let table = Table::parse(&fs::read_to_string(TABLE)?).map_err(|error| format!("{TABLE}:{error}"))?;
    let mut contracts: Vec<_> = table.contracts().collect();
    for name in fs::read_to_string(LIKE_LIBC)?.split_whitespace() {
        contracts
            .push(memtether_contracts::lookup(name).ok_or_else(|| format!("{LIKE_LIBC}: `{name}` has no contract"))?);
    }
    let arms = contracts.iter().map(|it| format!("linux::__NR_{} => &{:?},\n", it.name(), it.as_bytes()));
    let code = format!("match number {{\n{}_ => &[],\n}}", arms.collect::<String>());
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("syscalls.rs"), code)?)
}
