//! Whether an object with a vtable is of the class that it is used as, by the Itanium C++ ABI's type information.

use super::{describe_block, event, operation_at, report};
use alloc::{format, string::String};
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use memtether_abi::Record;
use memtether_checker::stacks::Caller;
use memtether_finding::Kind;
use memtether_finding::undefined::Type;
use memtether_sys::program::{self, read_word};

const WORD: usize = size_of::<usize>();
const DEEPEST: usize = 64;
/// No part of an object is further from its start.
const LARGEST_OFFSET: usize = 1 << 30;
const IS_VIRTUAL: usize = 1;

/// The hashes of pairs that are known to agree. Clang's inline code looks here first.
#[unsafe(export_name = "__ubsan_vptr_type_cache")]
static CACHE: [AtomicUsize; 128] = [const { AtomicUsize::new(0) }; 128];
/// The same, for programs with more pairs than that.
static LARGE_CACHE: [AtomicU64; 1 << 15] = [const { AtomicU64::new(0) }; 1 << 15];

pub fn check(record: usize, object: usize, hash: usize, caller: Caller) {
    let ways = &LARGE_CACHE[(hash >> 7) % (LARGE_CACHE.len() / 4) * 4..][..4];
    if ways.iter().all(|known| known.load(Relaxed) != hash as u64) {
        let mut operation = operation_at(record);
        let verdict = memtether_sys::stack::on_spare(|| judge(object, &operation.types[0].name));
        if let Err((actual, offset)) = verdict {
            operation.types.extend(actual.map(Type::named));
            return report(Kind::UndefinedBehavior, caller, |finding| {
                (finding.event, finding.block) = (event(operation, [object, offset]), describe_block(object));
            });
        }
        ways.iter().find(|it| it.load(Relaxed) == 0).unwrap_or(&ways[hash % 4]).store(hash as u64, Relaxed);
    }
    CACHE[hash % CACHE.len()].store(hash, Relaxed);
}

/// Fails with the real class, if there is one, and with how far into it the pointer is.
fn judge(object: usize, expected: &str) -> Result<(), (Option<String>, usize)> {
    let below = |words: usize| read_word(read_word(object)?.checked_sub(words * WORD)?);
    let (Some(information), Some(offset @ ..LARGEST_OFFSET)) = (below(1), below(2).map(usize::wrapping_neg)) else {
        return Err((None, 0));
    };
    // A class that was compiled without type information.
    if information == 0 {
        return Ok(());
    }
    let actual = name(information).filter(|_| kind(information).is_some_and(|it| it.contains("class_type_info")));
    let is_it = actual.is_some() && has_base(information, Some(offset), expected, DEEPEST);
    if is_it { Ok(()) } else { Err((actual, offset)) }
}

/// The symbol of a piece of type information, cut as the pass cuts it.
fn name(information: usize) -> Option<String> {
    let mut bytes = [0; Record::LONGEST_NAME];
    let count = program::read(read_word(information.wrapping_add(WORD))?, &mut bytes);
    let text = core::str::from_utf8(bytes[..count].split(|&byte| byte == 0).next()?).ok()?;
    let mut symbol = format!("_ZTI{}", text.trim_start_matches('*'));
    symbol.truncate(symbol.floor_char_boundary(Record::LONGEST_NAME));
    Some(symbol)
}

/// The name of the class of the information itself.
fn kind(information: usize) -> Option<String> {
    name(read_word(read_word(information)?.wrapping_sub(WORD))?)
}

/// Under a virtual base, any offset will do.
fn has_base(class: usize, offset: Option<usize>, expected: &str, depth: usize) -> bool {
    if offset.is_none_or(|offset| offset == 0) && name(class).is_some_and(|name| name == expected) {
        return true;
    }
    let field = |index: usize| read_word(class + index * WORD).unwrap_or(0);
    let within = |base: usize, offset| depth > 0 && has_base(base, offset, expected, depth - 1);
    match kind(class).as_deref() {
        Some("_ZTIN10__cxxabiv120__si_class_type_infoE") => within(field(2), offset),
        Some("_ZTIN10__cxxabiv121__vmi_class_type_infoE") => (0..field(2) >> 32).any(|index| {
            let (base, placement) = (field(3 + 2 * index), field(4 + 2 * index));
            within(base, offset.filter(|_| placement & IS_VIRTUAL == 0).map(|it| it.wrapping_sub(placement >> 8)))
        }),
        _ => false,
    }
}
