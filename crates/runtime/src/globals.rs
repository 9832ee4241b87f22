//! The globals of checked modules, and their thread-local variables.

use crate::judge::Pointer;
use crate::strays::Place;
use crate::{shadow, thread};
use core::ops::Range;
use memtether_abi::{Global, InitialStray, layout::GRANULE};
use memtether_checker::ranges::{self, Ranges};
use memtether_finding::Segment;

/// With the gaps that the pass has put on both sides.
fn extent(global: &Global) -> Range<usize> {
    global.start - GRANULE..(global.start + global.size).next_multiple_of(GRANULE) + GRANULE
}

fn add(ranges: &mut Ranges, segment: Segment, global: &Global) {
    if let Some(descriptor) = ranges.add_block(segment, extent(global), global.start..global.start + global.size) {
        descriptor.detail.set(global.record);
    }
}

pub fn register(globals: &[Global], strays: &[InitialStray]) {
    if !globals.is_empty() {
        let mut ranges = ranges::open();
        globals.iter().for_each(|global| add(&mut ranges, Segment::Global, global));
    }
    for &InitialStray { value, base } in strays {
        Pointer { address: value, base, owner: shadow::block_at(base) }.escape(Place::NONE);
    }
}

pub fn unregister(globals: &[Global]) {
    // The executable goes only at exit, and the leak scan that follows needs the pools in its variables.
    let is_executables = |global: &Global| {
        let path = memtether_sys::file::read_link(c"/proc/self/exe");
        memtether_checker::modules::open().at(global.start).is_some_and(|module| module.path == path)
    };
    if memtether_checker::pools::is_used() && globals.first().is_some_and(is_executables) {
        return;
    }
    let mut ranges = ranges::open();
    globals.iter().for_each(|global| ranges.remove(extent(global)));
}

/// Those of a library that was loaded late are in one block of the heap, and stay a part of it.
pub fn register_thread_local(variable: Global) {
    if memtether_checker::heap::slot_at(variable.start).is_none() && thread::is_running() {
        let mut ranges = ranges::open();
        // A stack that the program supplied holds them too, and stays one block.
        if ranges.at(variable.start).is_none_or(|entry| entry.segment == Segment::ThreadLocal) {
            add(&mut ranges, Segment::ThreadLocal, &variable);
            thread::own().note_thread_local(extent(&variable));
        }
    }
}
