//! Gives each parser any bytes. It may refuse them, but must not panic, hang or swell.
//!
//! `scripts/fuzz` links this with libFuzzer, and the test mutates the same seeds blindly.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use memtether_contracts::{Contract, File};
use memtether_finding::raw;
use memtether_options::Options;
use memtether_report::{Symbolizer, report_main, valgrind_main};
use tempfile::NamedTempFile;

pub const SEEDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/seeds");

pub type Target = fn(&[u8]);

/// Each has a directory of its name among the seeds.
pub const TARGETS: &[(&str, Target)] = &[
    ("contracts", contracts),
    ("elf", elf),
    ("findings", findings),
    ("headers", |bytes| _ = memtether_headers::Declarations::parse(&String::from_utf8_lossy(bytes))),
    ("ir", |bytes| _ = memtether_prover_ir::Module::parse(&String::from_utf8_lossy(bytes))),
    ("options", options),
    ("suppressions", suppressions),
    ("valgrind", valgrind),
];

fn as_file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&file, bytes).expect("a temporary file can be written");
    file
}

fn contracts(bytes: &[u8]) {
    if let Ok(file) = File::parse(&String::from_utf8_lossy(bytes)) {
        file.contracts().flat_map(Contract::rules).for_each(drop);
        file.contracts().for_each(|contract| _ = contract.outline());
    }
}

fn elf(bytes: &[u8]) {
    let file = as_file(bytes);
    let modules = [raw::Module { path: file.path().as_os_str().as_bytes().into(), is_checker: false }];
    let stack: Vec<_> = (0x1000..0x1100).step_by(16).map(|address| raw::Frame { module: Some(0), address }).collect();
    assert!(!Symbolizer::new(&modules).stack(&stack).is_empty());
}

/// It reads profiles too.
fn findings(bytes: &[u8]) {
    let file = as_file(bytes);
    for format in ["html", "sarif", "junit"] {
        _ = report_main(vec![format!("--format={format}").into(), "--output=/dev/null".into(), file.path().into()]);
    }
}

fn options(bytes: &[u8]) {
    if let Ok(options) = Options::parse(&String::from_utf8_lossy(bytes)) {
        assert_eq!(Options::parse(&options.to_words()), Ok(options));
    }
}

fn suppressions(bytes: &[u8]) {
    let (file, findings) = (as_file(bytes), format!("{SEEDS}/findings/varied.json"));
    let flags = ["--format=json", "--output=/dev/null", &findings, "--suppressions"];
    _ = report_main(flags.into_iter().map(OsString::from).chain([file.path().into()]).collect());
}

/// Every word is a flag, so there is no program, and no file or socket is opened.
fn valgrind(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let flags = ["quiet"].into_iter().chain(text.split_whitespace()).map(|word| format!("--{word}").into());
    _ = valgrind_main(flags.collect());
}

/// # Safety
/// libFuzzer passes so many bytes.
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
pub unsafe extern "C" fn for_libfuzzer(bytes: *const u8, length: usize) -> i32 {
    static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
        let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
        TARGETS.iter().find(|target| target.0 == name).expect("FUZZ_TARGET names a target").1
    });
    // SAFETY: the caller's promise.
    CHOSEN(unsafe { std::slice::from_raw_parts(bytes, length) });
    0
}
