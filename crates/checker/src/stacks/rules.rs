//! How to get from a frame to its caller's, read from `.eh_frame` once for each address and then cached.

use crate::modules::{self, Module};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, FrameDescriptionEntry, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};

const CACHE_SIZE: usize = 1 << 13;
const WAYS: usize = 4;
const RULE_BITS: u32 = 30;
const FRAME_SIZE_BITS: u32 = 19;
const SAVED_AT_BITS: u32 = 8;

/// Each entry is an address's high bits above its packed rule. Each way holds what the one before it has dropped.
static CACHE: [[AtomicU64; CACHE_SIZE]; WAYS] = [const { [const { AtomicU64::new(0) }; CACHE_SIZE] }; WAYS];

/// The *frame's end* is the stack pointer before the call. The return address is the word below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    FramePointer,
    /// The frame ends `words` above `rsp`, or above `rbp`. The caller's `rbp` is `saved_at` words below the end, or still
    /// in the register if that is zero.
    Offset {
        from_rbp: bool,
        words: u32,
        saved_at: u32,
    },
    /// The stack pointer points to the context that a signal interrupted.
    Signal,
    Outermost,
}

impl Rule {
    const PACKED_FRAME_POINTER: u64 = 1;

    fn pack(self) -> u64 {
        match self {
            Self::FramePointer => Self::PACKED_FRAME_POINTER,
            Self::Signal => 2,
            Self::Outermost => 3,
            Self::Offset { from_rbp, words, saved_at } => {
                u64::from((words << SAVED_AT_BITS | saved_at) << 3 | 4 | u32::from(from_rbp))
            }
        }
    }

    #[inline]
    fn unpack(bits: u32) -> Self {
        match bits {
            1 => Self::FramePointer,
            2 => Self::Signal,
            3 => Self::Outermost,
            _ => Self::Offset {
                from_rbp: bits & 1 == 1,
                words: bits >> (3 + SAVED_AT_BITS),
                saved_at: bits >> 3 & ((1 << SAVED_AT_BITS) - 1),
            },
        }
    }
}

#[inline]
fn tag(address: usize) -> u64 {
    ((address / CACHE_SIZE) as u64) << RULE_BITS
}

#[inline]
fn cached(address: usize, way: usize) -> u64 {
    CACHE[way][address % CACHE_SIZE].load(Relaxed) ^ tag(address)
}

#[inline]
pub fn is_known_to_have_frame_pointer(address: usize) -> bool {
    cached(address, 0) == Rule::PACKED_FRAME_POINTER
}

#[inline]
pub fn rule_at(address: usize) -> Rule {
    let known = (0..WAYS).map(|way| cached(address, way)).find(|bits| (1..1 << RULE_BITS).contains(bits));
    known.map_or_else(|| learn(address), |bits| Rule::unpack(bits as u32))
}

pub fn forget_rules() {
    CACHE.iter().flatten().filter(|entry| entry.load(Relaxed) != 0).for_each(|entry| entry.store(0, Relaxed));
}

#[cold]
fn learn(address: usize) -> Rule {
    if !(crate::block::NULL_LIMIT..1 << memtether_abi::layout::ADDRESS_BITS).contains(&address) {
        return Rule::Outermost;
    }
    let mut modules = modules::open();
    // Code with no tables, such as a JIT's, most often keeps a frame pointer.
    let rule = memtether_sys::stack::on_spare(|| read(modules.at(address)?, address)).unwrap_or(Rule::FramePointer);
    let mut entry = tag(address) | rule.pack();
    for way in &CACHE {
        if entry != 0 {
            entry = way[address % CACHE_SIZE].swap(entry, Relaxed);
        }
    }
    rule
}

/// The start of the function that has this address.
pub fn function_around(address: usize) -> Option<usize> {
    let mut modules = modules::open();
    memtether_sys::stack::on_spare(|| Some(find(modules.at(address)?, address)?.2.initial_address() as usize))
}

type Bytes = gimli::EndianSlice<'static, LittleEndian>;

fn find(module: &Module, address: usize) -> Option<(EhFrame<Bytes>, BaseAddresses, FrameDescriptionEntry<Bytes>)> {
    let (header_start, segment) = module.unwind_tables.clone()?;
    // A library that was unloaded without our knowledge is still listed.
    if ![header_start, segment.end - 1].into_iter().all(memtether_sys::program::is_readable) {
        return None;
    }
    let from = |start: usize| {
        // SAFETY: the rest of a read-only segment of a module that has code on this thread's stack.
        segment
            .contains(&start)
            .then(|| unsafe { core::slice::from_raw_parts(start as *const u8, segment.end - start) })
    };
    let bases = BaseAddresses::default().set_eh_frame_hdr(header_start as u64);
    let header = EhFrameHdr::new(from(header_start)?, LittleEndian).parse(&bases, 8).ok()?;
    let frames_start = header.eh_frame_ptr().direct().ok()?;
    let (frames, bases) = (EhFrame::new(from(frames_start as usize)?, LittleEndian), bases.set_eh_frame(frames_start));
    let entry = header.table()?.fde_for_address(&frames, &bases, address as u64, EhFrame::cie_from_offset).ok()?;
    Some((frames, bases, entry))
}

fn read(module: &Module, address: usize) -> Option<Rule> {
    let (frames, bases, entry) = find(module, address)?;
    if entry.is_signal_trampoline() {
        return Some(Rule::Signal);
    }
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(&frames, &bases, &mut context, address as u64).ok()?;
    if row.register(X86_64::RA) != Some(RegisterRule::Offset(-8)) {
        return Some(Rule::Outermost);
    }
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let in_words = |bytes: i64, bits: u32| u32::try_from(bytes / 8).ok().filter(|words| words >> bits == 0);
    let saved_at = match row.register(X86_64::RBP) {
        Some(RegisterRule::Offset(offset)) => in_words(-offset, SAVED_AT_BITS),
        _ => Some(0),
    };
    Some(match (register, in_words(offset, FRAME_SIZE_BITS), saved_at) {
        (X86_64::RBP, Some(2), Some(2)) => Rule::FramePointer,
        (X86_64::RBP | X86_64::RSP, Some(words), Some(saved_at)) => {
            Rule::Offset { from_rbp: register == X86_64::RBP, words, saved_at }
        }
        _ => Rule::Outermost,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_survive_packing() {
        let widest = Rule::Offset { from_rbp: true, words: (1 << FRAME_SIZE_BITS) - 1, saved_at: 255 };
        let leaf = Rule::Offset { from_rbp: false, words: 1, saved_at: 0 };
        for rule in [Rule::FramePointer, Rule::Signal, Rule::Outermost, widest, leaf] {
            assert!(rule.pack() < 1 << RULE_BITS);
            assert_eq!(Rule::unpack(rule.pack() as u32), rule);
        }
    }
}
