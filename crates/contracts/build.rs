//! Compiles table/*.contracts into the bytes that the crate embeds.

extern crate alloc;

#[allow(dead_code, reason = "compiling the table needs only a part of the language")]
#[path = "src/language/mod.rs"]
mod language;

use language::{parse::File, table::Table};
use std::{collections::BTreeSet, env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=table");
    let mut table = Table::default();
    let mut names = BTreeSet::new();
    let mut sources = BTreeSet::new();
    for entry in fs::read_dir("table")? {
        let path = entry?.path();
        let source = fs::read_to_string(&path)?;
        match File::parse(&source) {
            Ok(file) => {
                for contract in file.contracts().filter(|contract| !names.insert(contract.name().to_owned())) {
                    println!("cargo::error={}: another file also describes `{}`", path.display(), contract.name());
                }
                table.add(&file);
            }
            Err(error) => println!("cargo::error={}:{error}", path.display()),
        }
        sources.insert(source);
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("sources.rs"), format!("{:?}", Vec::from_iter(sources)))?;
    Ok(fs::write(out.join("table.bin"), table.to_bytes())?)
}
