//! The flags that shape the code which the pass receives.

use super::arguments::Request;
use super::checks::Check;

/// Flags that the user's own can override.
pub fn before_users_flags(request: &Request) -> Vec<&'static str> {
    let checks = request.checks;
    // Without the second flag, clang marks no lifetimes at -O0.
    let mut flags = vec!["-g", "-Xclang", "-fsanitize-address-use-after-scope"];
    // It follows variables that live on the stack, which few do here, and is slow.
    flags.extend(["-Xclang", "-fexperimental-assignment-tracking=disabled"]);
    // With DWARF 5, clang warns of the checksums in its own assembly.
    if request.flags.iter().any(|flag| flag.to_string_lossy().trim_start_matches('-').starts_with("save-temps")) {
        flags.push("-fdebug-default-version=4");
    }
    if checks.contains(Check::Address) {
        flags.extend(AS_ADDRESS_SANITIZER);
    }
    if checks.contains(Check::Thread) {
        flags.extend(AS_THREAD_SANITIZER);
    }
    flags
}

/// Stacks are captured by walking frame pointers, and must hold every caller.
pub const AFTER_USERS_FLAGS: &[&str] = &["-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"];

/// Makes the front end act as under ASan, so that sources switch their annotations on and `no_sanitize` shows in the
/// IR. ASan's own pass then finds nothing to do: ours takes `sanitize_address` off each function, and the options here
/// stop its work on the module.
#[rustfmt::skip]
const AS_ADDRESS_SANITIZER: &[&str] = &[
    "-Xclang", "-fsanitize=address", "-D__SANITIZE_ADDRESS__=1",
    "-mllvm", "-asan-globals=0", "-mllvm", "-asan-constructor-kind=none", "-mllvm", "-asan-destructor-kind=none",
];

/// Likewise for TSan. This also keeps the optimiser from adding loads that the source does not make.
#[rustfmt::skip]
const AS_THREAD_SANITIZER: &[&str] = &[
    "-Xclang", "-fsanitize=thread", "-D__SANITIZE_THREAD__=1",
    "-mllvm", "-tsan-instrument-atomics=0", "-mllvm", "-tsan-instrument-func-entry-exit=0",
    "-mllvm", "-tsan-instrument-memintrinsics=0",
];

/// Has the front end make UBSan's checks, which the pass then points at our runtime. They go after the user's flags.
pub fn for_undefined_behavior(request: &Request) -> Vec<String> {
    if !request.checks.contains(Check::Undefined) {
        return Vec::new();
    }
    let flags = [
        (true, "-fsanitize=undefined,float-cast-overflow"),
        (true, "-fno-sanitize-trap=undefined"),
        (!request.lacks_rtti, "-fsanitize=vptr"),
        // Our own check of bounds finds all that these do.
        (true, "-fno-sanitize=object-size"),
        (request.checks.contains(Check::Address), "-fno-sanitize=array-bounds"),
        (!request.selection.keeps_clangs_runtime, "-fno-sanitize-link-runtime"),
    ];
    flags.into_iter().filter(|row| row.0).map(|row| row.1.into()).chain(request.selection.parts.clone()).collect()
}
