//! A tool is a library with an entry point, which needs no other file.

fn main() {
    println!("cargo::rustc-link-arg=-nostdlib");
    println!("cargo::rustc-link-arg=-Wl,-e,memtether_start,-Bsymbolic,-z,defs");
}
