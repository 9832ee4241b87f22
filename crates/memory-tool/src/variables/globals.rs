//! Globals, from symbol tables.

use super::{Module, module_at};
use crate::state::Local;
use alloc::{string::String, vec::Vec};
use core::ops::Range;
use memtether_finding::raw::Variable;
use memtether_translator::{Symbol, SymbolKind, Thread};

pub type Global = Range<usize>;

/// Those in a section of their own are often walked as one array.
fn variables(module: &Module) -> impl Iterator<Item = Symbol<'_>> {
    let sections: Vec<_> =
        [".data", ".bss", ".rodata", ".data.rel.ro"].iter().filter_map(|name| module.file.section(name)).collect();
    let is_ordinary =
        move |symbol: &Symbol| sections.iter().any(|(range, _)| range.contains(&(symbol.range.start - module.bias)));
    module
        .file
        .symbols(module.bias)
        .filter(|it| it.kind == SymbolKind::Variable && !it.range.is_empty())
        .filter(is_ordinary)
}

/// In order, with those that overlap joined.
fn read(module: &Module) -> Vec<Global> {
    let mut globals: Vec<_> = variables(module).map(|symbol| symbol.range).collect();
    globals.sort_unstable_by_key(|global| global.start);
    globals.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    globals
}

/// The global that has an address, or else the space between two that has it.
#[cold]
fn find(address: usize) -> Option<(Range<usize>, bool)> {
    let module = module_at(address)?;
    let globals = module.globals.get_or_init(|| read(&module));
    let next = globals.partition_point(|global| global.end <= address);
    let gap_start = next.checked_sub(1).map_or(module.range.start, |index| globals[index].end);
    Some(match globals.get(next) {
        Some(global) if global.start <= address => (global.clone(), true),
        global => (gap_start..global.map_or(module.range.end, |it| it.start), false),
    })
}

#[inline]
pub fn limit(thread: &Thread, address: usize) -> Option<usize> {
    let recent = Local::of(thread).variables.fresh();
    let (start, end, is_global) = &mut recent.globals[address / 64 % super::locals::RECENT];
    if !(*start..*end).contains(&address) {
        let (range, is_one) = find(address)?;
        (*start, *end, *is_global) = (range.start, range.end, is_one);
    }
    is_global.then_some(*end)
}

pub fn describe(address: usize) -> Option<(Range<usize>, Variable)> {
    let module = module_at(address)?;
    let symbol = variables(&module).filter(|symbol| symbol.range.contains(&address)).max_by_key(|it| it.range.len())?;
    let name = String::from_utf8_lossy(symbol.name());
    // GCC numbers a function's statics.
    let name =
        name.rsplit_once('.').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(&*name, |(name, _)| name);
    Some((symbol.range.clone(), Variable { name: name.into(), ..Variable::default() }))
}
