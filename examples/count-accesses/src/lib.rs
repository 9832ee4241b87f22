//! Counts the instructions that read or write memory, by function, and prints the busiest at exit.
#![no_std]

extern crate alloc;

use alloc::{boxed::Box, collections::BTreeMap, string::String, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::{cmp::Reverse, fmt::Write, ops::Range};
use memtether_translator::accesses::MemoryUse;
use memtether_translator::sys::file::Stderr;
use memtether_translator::{Emitter, Flow, Image, Mutex, SymbolKind, Thread, Tool};

struct Function {
    name: String,
    /// Threads run in parallel.
    accesses: AtomicU64,
}

/// Every function that was ever loaded.
static FUNCTIONS: Mutex<Vec<&Function>> = Mutex::new(Vec::new());
/// Those that are loaded now, by their starts, with their ends.
static LOADED: Mutex<BTreeMap<usize, (usize, &Function)>> = Mutex::new(BTreeMap::new());
static UNNAMED: Function = Function { name: String::new(), accesses: AtomicU64::new(0) };

struct CountAccesses;

impl Tool for CountAccesses {
    fn image_loaded(&self, image: &Image) {
        for symbol in image.all_symbols().chain(image.dynamic_symbols()).filter(|it| it.kind == SymbolKind::Function) {
            LOADED.lock().entry(symbol.range.start).or_insert_with(|| {
                let name = String::from_utf8_lossy(symbol.name()).into();
                let function = &*Box::leak(Box::new(Function { name, accesses: AtomicU64::new(0) }));
                FUNCTIONS.lock().push(function);
                (symbol.range.end, function)
            });
        }
    }

    fn code_unmapped(&self, range: Range<usize>) {
        LOADED.lock().retain(|start, _| !range.contains(start));
    }

    /// This runs when an instruction is translated, and `count` each time that it executes.
    fn instrument(&self, code: &mut Emitter) {
        if !matches!(MemoryUse::of(code.instruction()), MemoryUse::None) {
            let function = match LOADED.lock().range(..=code.pc()).next_back() {
                Some((_, &(end, function))) if code.pc() < end => function,
                _ => &UNNAMED,
            };
            code.call(count, &raw const function.accesses as usize);
        }
    }

    fn exiting(&self, _: &mut Thread, _: &[&Thread], status: i32) -> i32 {
        let mut rows: Vec<_> = FUNCTIONS.lock().iter().map(|it| (it.accesses.load(Relaxed), &*it.name)).collect();
        rows.push((UNNAMED.accesses.load(Relaxed), "(no symbol)"));
        rows.sort_by_key(|&(accesses, _)| Reverse(accesses));
        for (accesses, name) in rows.iter().take(10) {
            let _ = writeln!(Stderr, "{accesses:>12}  {name}");
        }
        status
    }
}

fn count(_: &mut Thread, accesses: usize) -> Flow {
    // SAFETY: `instrument` took the address of a counter that is never freed.
    unsafe { &*(accesses as *const AtomicU64) }.fetch_add(1, Relaxed);
    Flow::Resume
}

memtether_translator::engine!(|_| &CountAccesses);
