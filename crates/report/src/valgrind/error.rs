//! A finding in Valgrind's terms. Other programs match these phrases and kinds exactly.

use memtether_finding::raw::{Access, Use};
use memtether_finding::{Block, Finding, Frame, Kind, Leak, Segment};

use super::leaks::{LEAK_KINDS, LeakKind};
use super::suppression::{Generated, replaced_frame, replaced_frames};
use crate::words::{access_noun, grouped};

pub struct Error {
    pub kind: &'static str,
    pub what: String,
    /// Bytes and blocks.
    pub leaked: Option<(u64, u64)>,
    pub stack: Vec<Frame>,
    /// Further sentences, each with a stack that may be empty.
    pub auxiliary: Vec<(String, Vec<Frame>)>,
    pub suppression: Generated,
}

impl Error {
    /// `record` is a leak's place among all of the process's: this one, counted from 1, of so many.
    pub fn of(finding: &Finding, record: (usize, usize)) -> Self {
        let (kind, what) = match &finding.leak {
            Some(leak) => leak_headline(LeakKind::of(finding), leak, record),
            None => headline(finding),
        };
        let replaced = replaced_frames(finding).into_iter().filter(|frame| !frame.inlined);
        let stack: Vec<_> = replaced.chain(finding.stack.iter().cloned()).collect();
        let mut auxiliary = if finding.kind == Kind::Leak { Vec::new() } else { about_block(finding) };
        if !finding.lost.is_empty() {
            auxiliary.push(("The last pointer to it was lost".into(), finding.lost.clone()));
        }
        auxiliary.extend(finding.related.iter().map(|related| (related.message.clone(), related.stack.clone())));
        let leaked = finding.leak.as_ref().map(|leak| (leak.bytes + leak.indirect_bytes, leak.blocks));
        Self { kind, what, leaked, suppression: Generated::of(finding, &stack), stack, auxiliary }
    }
}

fn leak_headline(kind: LeakKind, leak: &Leak, (record, records): (usize, usize)) -> (&'static str, String) {
    let (.., state, xml_kind) = LEAK_KINDS[kind as usize];
    let mut size = grouped(leak.bytes + leak.indirect_bytes);
    if leak.indirect_bytes > 0 {
        size += &format!(" ({} direct, {} indirect)", grouped(leak.bytes), grouped(leak.indirect_bytes));
    }
    let [blocks, record, records] = [leak.blocks, record as u64, records as u64].map(grouped);
    (xml_kind, format!("{size} bytes in {blocks} blocks are {state} in loss record {record} of {records}"))
}

fn headline(finding: &Finding) -> (&'static str, String) {
    let parameter = system_call_parameter(finding).map(|parameter| format!("Syscall param {parameter}"));
    let size = finding.size.unwrap_or(1);
    match (finding.kind, finding.usage, parameter) {
        (kind, ..) if is_requested(finding) => {
            let state = if kind == Kind::Uninitialized { "Uninitialised" } else { "Unaddressable" };
            ("ClientCheck", format!("{state} byte(s) found during client check request"))
        }
        (Kind::DataRace, ..) => {
            let (access, address) = (access_noun(finding.access), finding.address.map_or(0, |address| address.0));
            ("Race", format!("Possible data race during {access} of size {size} at 0x{address:X}"))
        }
        (Kind::LockOrder, ..) => ("LockOrder", format!("lock order violated: {}", finding.message)),
        (Kind::ThreadMisuse, ..) => ("Misc", finding.message.clone()),
        (_, Some(Use::Buffer { .. }), Some(parameter)) => {
            ("SyscallParam", parameter + " points to uninitialised byte(s)")
        }
        (_, Some(Use::Argument), Some(parameter)) => ("SyscallParam", parameter + " contains uninitialised byte(s)"),
        (kind, _, Some(parameter)) if kind.is_bad_access() => {
            ("SyscallParam", parameter + " points to unaddressable byte(s)")
        }
        _ if names_no_pool(finding) => ("InvalidMemPool", "Illegal memory pool address".into()),
        (_, Some(Use::Address), _) => ("UninitValue", "Use of uninitialised value of size 8".into()),
        (Kind::Uninitialized, ..) => {
            ("UninitCondition", "Conditional jump or move depends on uninitialised value(s)".into())
        }
        (Kind::DoubleFree | Kind::InvalidFree, ..) => {
            ("InvalidFree", "Invalid free() / delete / delete[] / realloc()".into())
        }
        (Kind::MismatchedFree, ..) => ("MismatchedFree", "Mismatched free() / delete / delete []".into()),
        (Kind::BadArgument, ..)
            if let Some(call) = finding.call.as_ref().filter(|_| finding.message.contains("overlap")) =>
        {
            ("Overlap", format!("Source and destination overlap in {}", call.function))
        }
        (kind, ..) if kind.is_bad_access() || kind == Kind::StackOverflow => match finding.access {
            Some(Access::Execute) => ("InvalidJump", "Jump to the invalid address stated on the next line".into()),
            Some(Access::Write) => ("InvalidWrite", format!("Invalid write of size {size}")),
            _ => ("InvalidRead", format!("Invalid read of size {size}")),
        },
        // Parsers reject a kind that they do not know, and this one stands for any check.
        _ => ("ClientCheck", finding.message.clone()),
    }
}

/// `write(buf)`. Other functions' arguments are no errors to Memcheck until the function uses them.
pub fn system_call_parameter(finding: &Finding) -> Option<String> {
    let call = finding.call.as_ref()?;
    let is_system_call = [&call.function, call.function.trim_end_matches("64")].map(str::parse::<syscalls::Sysno>);
    is_system_call.iter().any(Result::is_ok).then(|| format!("{}({})", call.function, call.parameter))
}

pub fn names_no_pool(finding: &Finding) -> bool {
    finding.kind == Kind::BadArgument && finding.call.as_ref().is_some_and(|call| call.function == "VALGRIND_MEMPOOL")
}

/// Whether the program asked for the check itself.
pub fn is_requested(finding: &Finding) -> bool {
    finding.call.as_ref().is_some_and(|call| call.function.starts_with("VALGRIND_CHECK"))
}

fn about_block(finding: &Finding) -> Vec<(String, Vec<Frame>)> {
    let is_in_pool = finding.block.as_ref().is_some_and(|block| block.segment == Some(Segment::Pool));
    let through = |function: &str, stack: &[Frame]| {
        let top = (!function.is_empty() && !stack.is_empty() && !is_in_pool).then(|| replaced_frame(function));
        top.into_iter().chain(stack.iter().cloned()).collect::<Vec<_>>()
    };
    match (&finding.block, finding.address) {
        _ if matches!(finding.kind, Kind::LockOrder | Kind::ThreadMisuse) => Vec::new(),
        (block, _) if finding.kind == Kind::DataRace && block.as_ref().is_none_or(|it| it.allocated.is_empty()) => {
            vec![(finding.message.clone(), Vec::new())]
        }
        (Some(block), _) if finding.kind == Kind::Uninitialized => {
            let origin = if block.segment == Some(Segment::Heap) || is_in_pool { "heap" } else { "stack" };
            let stack =
                block.declared.clone().map_or_else(|| through(&block.allocator, &block.allocated), |at| vec![at]);
            vec![(format!("Uninitialised value was created by a {origin} allocation"), stack)]
        }
        (Some(block), Some(address)) if !block.allocated.is_empty() => {
            let lead = format!("Address {address} is {}", position(block, address.0));
            let allocated = through(&block.allocator, &block.allocated);
            if block.releaser.is_empty() {
                return vec![(lead + " alloc'd", allocated)];
            }
            vec![(lead + " free'd", through(&block.releaser, &block.freed)), ("Block was alloc'd at".into(), allocated)]
        }
        (None, Some(address)) if !matches!(finding.kind, Kind::UseAfterScope | Kind::StackOverflow) => {
            vec![(format!("Address {address} is not stack'd, malloc'd or (recently) free'd"), Vec::new())]
        }
        _ if headline(finding).1 == finding.message => Vec::new(),
        _ => vec![(finding.message.clone(), Vec::new())],
    }
}

fn position(block: &Block, address: u64) -> String {
    let (start, size) = (block.address.map_or(address, |start| start.0), block.size.unwrap_or(0));
    let (distance, side) = match address.checked_sub(start) {
        None => (start - address, "before"),
        Some(offset) if offset < size => (offset, "inside"),
        Some(offset) => (offset - size, "after"),
    };
    format!("{} bytes {side} a block of size {}", grouped(distance), grouped(size))
}
