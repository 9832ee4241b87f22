//! Builds the payloads, the files that run inside other processes, and lists them for `src/data.rs` to embed.
//!
//! They need a profile, crate types and flags of their own, which one cargo build cannot give, so a nested cargo
//! builds them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "x86_64-unknown-linux-gnu";

struct Payload {
    /// The name in the data directory.
    name: &'static str,
    /// The feature of this package that needs it.
    feature: &'static str,
    source: Source,
}

enum Source {
    /// A file, or a directory of files, in the checkout.
    Checkout(&'static str),
    /// What `cargo rustc CARGO -- RUSTC` leaves at `artifact` in its output directory. In `rustc`, `{artifact}`
    /// stands for that path.
    Built { cargo: &'static str, rustc: &'static str, artifact: &'static str },
}

const PAYLOADS: &[Payload] = &[
    // A library by its crate type only: it has an entry point, and needs no other file.
    Payload {
        name: "memtether-engine",
        feature: "run",
        source: Source::Built {
            cargo: "-p memtether-engine --lib --crate-type cdylib --features standalone",
            rustc: "-Clink-arg=-nostdlib -Clink-arg=-Wl,-e,memtether_start,-Bsymbolic,-z,defs",
            artifact: "libmemtether_engine.so",
        },
    },
    Payload {
        name: "libmemtether.so",
        feature: "cc",
        source: Source::Built {
            cargo: "-p memtether-runtime --lib --crate-type cdylib --features standalone",
            rustc: "-Clink-arg=-Wl,-soname,libmemtether.so,-z,nodelete,-z,now,-Bsymbolic-functions",
            artifact: "libmemtether_runtime.so",
        },
    },
    Payload {
        name: "libmemtether-light.so",
        feature: "light",
        source: Source::Built {
            cargo: "-p memtether-light --lib --crate-type cdylib --features standalone",
            rustc: "-Clink-arg=-Wl,-z,nodelete,-z,now,-Bsymbolic-functions",
            artifact: "libmemtether_light.so",
        },
    },
    // One object and not the archive, whose copies of `fmod` and the like would displace the C library's.
    Payload {
        name: "memtether.o",
        feature: "cc-static",
        source: Source::Built {
            cargo: "-p memtether-runtime --lib --crate-type staticlib --features standalone,static-link",
            rustc: "--emit=obj={artifact}",
            artifact: "memtether_runtime.o",
        },
    },
    Payload { name: "wrapped.txt", feature: "cc-static", source: Source::Checkout("crates/runtime/wrapped.txt") },
    Payload { name: "include", feature: "cc", source: Source::Checkout("include") },
    Payload { name: "pass/bridge", feature: "cc", source: Source::Checkout("crates/llvm/bridge") },
    Payload {
        name: "pass/libpass.a",
        feature: "cc",
        source: Source::Built {
            cargo: "-p memtether-pass --lib --crate-type staticlib",
            rustc: "",
            artifact: "libmemtether_pass.a",
        },
    },
];

/// Everything that the executable is made from, and so everything that its data directory depends on.
const SOURCES: &[&str] = &["Cargo.toml", "Cargo.lock", "src", "crates"];

fn main() {
    assert_eq!(variable("TARGET"), TARGET, "memtether supports x86-64 Linux with glibc only");
    let out = PathBuf::from(variable("OUT_DIR"));
    let features = variable("CARGO_CFG_FEATURE");
    let wanted = PAYLOADS.iter().filter(|payload| features.split(',').any(|feature| feature == payload.feature));
    let files: Vec<(String, PathBuf)> = wanted.flat_map(|payload| payload.files(&out)).collect();

    let digest_under = |prefix: &str| digest(files.iter().filter(|(name, _)| name.starts_with(prefix)));
    let sources: Vec<_> = SOURCES.iter().flat_map(|source| watched_files(source, source)).collect();
    let mut build = DefaultHasher::new();
    (digest(&sources), digest_under(""), features, variable("PROFILE")).hash(&mut build);
    println!("cargo::rustc-env=BUILD_DIGEST={:016x}", build.finish());
    println!("cargo::rustc-env=PASS_DIGEST={:016x}", digest_under("pass/"));
    println!("cargo::rustc-env=BRIDGE_DIGEST={:016x}", digest_under("pass/bridge/"));

    let rows: String = files.iter().map(|(name, path)| format!("({name:?}, include_bytes!({path:?})),\n")).collect();
    fs::write(out.join("payloads.rs"), format!("&[\n{rows}]")).expect("OUT_DIR is writable");
}

impl Payload {
    /// Each file's name in the data directory, and where it is now.
    fn files(&self, out: &Path) -> Vec<(String, PathBuf)> {
        match self.source {
            Source::Checkout(path) => watched_files(self.name, path),
            Source::Built { cargo, rustc, artifact } => {
                // One directory beside `debug` and `release`, so that check, clippy, test and release builds share it.
                let target_directory =
                    out.ancestors().nth(5).expect("OUT_DIR is in a target directory").join("payloads");
                let built = target_directory.join(TARGET).join("payload").join(artifact);
                let expand = |flag: &str| flag.replace("{artifact}", &built.to_string_lossy());
                build(cargo, rustc.split_whitespace().map(expand), &target_directory);
                let copy = out.join(self.name.replace('/', "-"));
                fs::copy(built, &copy).expect(artifact);
                vec![(self.name.into(), copy)]
            }
        }
    }
}

fn build(cargo: &str, rustc: impl Iterator<Item = String>, target_directory: &Path) {
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--quiet", "--locked", "--profile", "payload", "--target", TARGET, "--target-dir"])
        .arg(target_directory)
        .args(cargo.split_whitespace())
        .arg("--")
        .args(rustc)
        // Stacks are captured, and exceptions thrown, through the payloads' frames.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-frame-pointers=yes\x1f-Cforce-unwind-tables=yes")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status();
    assert!(status.is_ok_and(|status| status.success()), "`cargo rustc {cargo}` failed");
}

/// The files at or under `path`, named from `name` down. Cargo runs this script again when they change.
fn watched_files(name: &str, path: &str) -> Vec<(String, PathBuf)> {
    println!("cargo::rerun-if-changed={path}");
    let mut files = Vec::new();
    let mut pending = vec![(name.to_owned(), Path::new(&variable("CARGO_MANIFEST_DIR")).join(path))];
    while let Some((name, path)) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(
                entries.flatten().map(|entry| (format!("{name}/{}", entry.file_name().display()), entry.path())),
            ),
            Err(_) => files.push((name, path)),
        }
    }
    files.sort();
    files
}

fn digest<'a>(files: impl IntoIterator<Item = &'a (String, PathBuf)>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (name, path) in files {
        (name, fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))).hash(&mut hasher);
    }
    hasher.finish()
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
