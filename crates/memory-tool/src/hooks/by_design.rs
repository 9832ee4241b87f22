//! Well-known code that reads unwritten memory by design, and is right whatever it finds there.

use super::AT_RETURN;
use crate::shadow;
use alloc::vec::Vec;
use core::ops::Range;
use memtether_translator::{Flow, Image, Mutex, Reg, Role, SymbolKind, Thread};

/// How the names of conservative garbage collectors' scanners start: V8's, JavaScriptCore's, Boehm's and Ruby's.
const SCANNERS: [&str; 7] = [
    "_ZN4heap4base12_GLOBAL__N_122IteratePointersInStack",
    "_ZN4heap4base5Stack19IteratePointersImpl",
    "_ZN3JSC17ConservativeRoots3add",
    "GC_mark_from",
    "GC_push_all_eager",
    "rb_gc_mark_locations",
    "rb_gc_mark_machine_stack",
];
/// GCC's sparse sets look up their members through an array that they never clear.
const SPARSE_SET: &str = "_Z15sparseset_allocj";

static SCANNING: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

pub fn add(image: &Image) {
    let hidden = (image.role != Role::Library).then(|| image.all_symbols()).into_iter().flatten();
    for symbol in image.dynamic_symbols().chain(hidden).filter(|symbol| symbol.kind == SymbolKind::Function) {
        if SCANNERS.iter().any(|name| symbol.starts_with(name)) {
            SCANNING.lock().push(symbol.range);
        } else if symbol.is_named(SPARSE_SET) {
            AT_RETURN.lock().insert(symbol.range.start, (symbol.range.end, define_result, 0));
        }
    }
}

pub fn remove(image: &Range<usize>) {
    SCANNING.lock().retain(|function| !image.contains(&function.start));
}

/// Whether what this instruction loads counts as written.
pub fn is_scanner(pc: usize) -> bool {
    SCANNING.lock().iter().any(|function| function.contains(&pc))
}

fn define_result(thread: &mut Thread, _: usize) -> Flow {
    let block = thread[Reg::Rax];
    shadow::define(block..block + shadow::room(block).unwrap_or(0));
    Flow::Resume
}
