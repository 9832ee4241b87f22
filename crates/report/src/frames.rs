//! Which frames of a stack matter.

use memtether_finding::{Finding, Frame};

const SYSTEM_LIBRARIES: &[&str] = &["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];
const SYSTEM_HEADERS: &[&str] = &["/usr/include/", "/usr/lib/gcc/", "/usr/lib/llvm-", "/rustc/"];
/// Where compilers installed elsewhere keep their standard headers.
const COMPILER_HEADERS: &[&str] = &["/include/c++/", "/lib/clang/"];
const C_LIBRARY: &[&str] = &["libc.so", "libc-2.", "libpthread.so", "ld-linux-", "ld-2."];
/// What calls `main` and a thread's function, for static programs, in which no module tells them apart.
const START_UP: &[&str] = &[
    "_start",
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "start_thread",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
];

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `libz.so` or `libz.so.1`, but not a program such as `test.solver`.
pub fn is_shared_library(module: &str) -> bool {
    base_name(module).split('.').skip(1).any(|part| part == "so")
}

pub fn is_c_library(module: &str) -> bool {
    C_LIBRARY.iter().any(|name| base_name(module).starts_with(name))
}

/// Whether a frame is in a system header or library, which the user can read but not mend.
pub fn is_system(module: &str, file: &str) -> bool {
    is_c_library(module)
        || (SYSTEM_LIBRARIES.iter().any(|prefix| module.starts_with(prefix)) && is_shared_library(module))
        || SYSTEM_HEADERS.iter().any(|prefix| file.starts_with(prefix))
        || COMPILER_HEADERS.iter().any(|part| file.contains(part))
}

pub fn is_own(frame: &Frame) -> bool {
    !is_system(&frame.module, &frame.file)
}

/// The frame that answers for a finding: the program's own innermost one.
pub fn guilty(stack: &[Frame]) -> Option<&Frame> {
    stack.iter().find(|frame| is_own(frame)).or(stack.first())
}

/// The index of the frame that a report points at: the guilty one, or if that has no line, its nearest caller with one.
pub fn anchor(stack: &[Frame]) -> usize {
    let with_line = stack.iter().position(|frame| is_own(frame) && frame.line != 0);
    with_line.or_else(|| stack.iter().position(is_own)).unwrap_or(0)
}

/// The stack that a report leads with: the line to fix.
pub fn leading_stack(finding: &Finding) -> &[Frame] {
    if finding.lost.is_empty() { &finding.stack } else { &finding.lost }
}

/// The frame that a report leads with.
pub fn leading_frame(finding: &Finding) -> Option<&Frame> {
    let stack = leading_stack(finding);
    stack.get(anchor(stack))
}

/// Drops the C library's frames that start a program, a thread or a constructor, unless there are no others.
pub fn trim_start_up(stack: &mut Vec<Frame>) {
    let starts_up =
        |frame: &Frame| is_c_library(&frame.module) || (frame.line == 0 && START_UP.contains(&frame.function.as_str()));
    let main = stack.iter().rposition(|frame| frame.function == "main");
    if let Some(last) = main.or_else(|| stack.iter().rposition(|frame| !starts_up(frame))) {
        stack.truncate(last + 1);
    }
}

/// Every stack of a finding.
pub fn stacks_mut(finding: &mut Finding) -> impl Iterator<Item = &mut Vec<Frame>> {
    let blocks = finding.block.iter_mut().chain(&mut finding.landing);
    [&mut finding.stack, &mut finding.lost]
        .into_iter()
        .chain(blocks.flat_map(|block| [&mut block.allocated, &mut block.freed]))
        .chain(finding.related.iter_mut().map(|related| &mut related.stack))
}

/// The index of the call in the function that declares the finding's block, through which the pointer went down.
pub fn owner_call(finding: &Finding) -> Option<usize> {
    let block = finding.block.as_ref()?;
    let declared = block.declared.as_ref()?;
    let index = finding.stack.iter().position(|frame| {
        frame.function.rsplit("::").next() == block.parent.rsplit("::").next() && frame.file == declared.file
    })?;
    (index > anchor(&finding.stack) && finding.stack[index].line > declared.line).then_some(index)
}
