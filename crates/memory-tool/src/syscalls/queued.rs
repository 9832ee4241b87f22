//! Requests that the kernel carries out later, through io_uring or Linux's older asynchronous calls.
//!
//! A buffer counts as written from when its request is submitted.

use super::define;
use alloc::vec::Vec;
use core::ops::Range;
use memtether_sys::linux::*;
use memtether_translator::{Mutex, SystemCall, memory};

/// Offsets in `struct io_uring_params`, as numbers of 32-bit words.
const ENTRIES: usize = 0;
const FLAGS: usize = 2;
const HEAD: usize = 10;
const TAIL: usize = 11;
const ARRAY: usize = 16;
/// Its flags.
const POLLED: u32 = 1 << 1;
const LONG_ENTRIES: u32 = 1 << 10;
const OWN_MEMORY: u32 = 1 << 14;
const NO_ARRAY: u32 = 1 << 16;
const ENTRIES_OFFSET: usize = 0x1000_0000;

struct Ring {
    descriptor: usize,
    parameters: [u32; 30],
    /// Where the program has mapped the queue, and its entries.
    queue: usize,
    entries: usize,
    /// Rings of buffers for the kernel to choose from, with their lengths.
    buffers: Vec<(usize, usize)>,
}

static RINGS: Mutex<Vec<Ring>> = Mutex::new(Vec::new());

fn word(address: usize) -> usize {
    memory::read(address).unwrap_or(0)
}

fn half(address: usize) -> usize {
    memory::read::<u32>(address).unwrap_or(0) as usize
}

type Visit<'a> = &'a mut dyn FnMut(usize, usize);

fn vector(address: usize, count: usize, visit: Visit) {
    (0..count.min(1024)).map(|index| address + 16 * index).for_each(|entry| visit(word(entry), word(entry + 8)));
}

fn message(address: usize, visit: Visit) {
    visit(address, 60);
    visit(word(address), half(address + 8));
    vector(word(address + 16), word(address + 24), visit);
    visit(word(address + 32), word(address + 40));
}

pub fn define_vector(address: usize, count: usize) {
    vector(address, count, &mut define);
}

pub fn define_message(address: usize) {
    message(address, &mut define);
}

/// Visits what a submission queue entry has the kernel write.
fn outputs(entry: usize, visit: Visit) {
    let (second, address, length) = (word(entry + 8), word(entry + 16), half(entry + 24));
    match word(entry) as u8 {
        // `readv`.
        1 | 60 => vector(address, length, visit),
        // `read_fixed`, `read`, `recv` and `read_multishot`.
        4 | 22 | 27 | 49 => visit(address, length),
        10 => message(address, visit),
        // `accept`.
        13 => visit(address, half(second)),
        // `statx`, `getxattr` and `waitid`.
        21 => visit(second, 256),
        43 | 44 => visit(second, length),
        50 => visit(second, 128),
        // `provide_buffers`.
        31 => visit(address, length * half(entry + 4)),
        // `epoll_wait` and `pipe`.
        59 => visit(address, length * 12),
        62 => visit(address, 8),
        _ => {}
    }
}

impl Ring {
    fn field(&self, index: usize) -> usize {
        self.parameters[index] as usize
    }

    fn entry(&self, index: usize) -> usize {
        self.entries + index * if self.parameters[FLAGS] & LONG_ENTRIES == 0 { 64 } else { 128 }
    }

    fn submitted(&self, visit: Visit) {
        let [head, tail] = [HEAD, TAIL].map(|field| half(self.queue + self.field(field)) as u32);
        for step in 0..tail.wrapping_sub(head).min(self.parameters[ENTRIES]) {
            let position = head.wrapping_add(step) as usize % self.field(ENTRIES);
            let has_array = self.parameters[FLAGS] & NO_ARRAY == 0;
            let index = if has_array { half(self.queue + self.field(ARRAY) + 4 * position) } else { position };
            outputs(self.entry(index), visit);
        }
    }

    /// Everything that the kernel could have been given without a system call.
    fn unannounced(&self, visit: Visit) {
        if self.parameters[FLAGS] & POLLED != 0 {
            (0..self.field(ENTRIES)).for_each(|index| outputs(self.entry(index), visit));
        }
        for &(start, count) in &self.buffers {
            (0..count).map(|index| start + 16 * index).for_each(|entry| visit(word(entry), half(entry + 8)));
        }
    }
}

/// Whether a value from here may have been written after all. If so, its whole buffer now counts as written.
pub fn kernel_may_have_filled(address: usize) -> bool {
    let mut found: Option<Range<usize>> = None;
    for ring in RINGS.lock().iter() {
        ring.unannounced(&mut |start, length| {
            found = found.take().or(Some(start..start.saturating_add(length)).filter(|it| it.contains(&address)));
        });
    }
    found.map(crate::shadow::define).is_some()
}

#[expect(non_upper_case_globals, reason = "the kernel's names")]
pub fn before(call: &SystemCall) {
    let [_, count, list, ..] = call.arguments;
    match call.number {
        // The descriptor may be a registered one, which we do not know.
        __NR_io_uring_enter => RINGS.lock().iter().for_each(|ring| ring.submitted(&mut define)),
        __NR_io_submit => {
            for request in (0..count.min(1 << 16)).map(|index| word(list + 8 * index)) {
                match half(request + 16) as u16 {
                    0 => define(word(request + 24), word(request + 32)),
                    7 => define_vector(word(request + 24), word(request + 32)),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

#[expect(non_upper_case_globals, reason = "the kernel's names")]
pub fn after(call: &SystemCall, result: usize) {
    const REGISTER_BUFFER_RING: usize = 22;
    let [first, second, third, _, descriptor, offset] = call.arguments;
    let with_ring = |descriptor: usize, change: &dyn Fn(&mut Ring)| {
        RINGS.lock().iter_mut().rfind(|ring| ring.descriptor == descriptor as u32 as usize).map(change);
    };
    match call.number {
        __NR_io_uring_setup => {
            let Ok(parameters) = memory::read::<[u32; 30]>(second) else { return };
            let [entries, queue] =
                [72, 112].map(|at| if parameters[FLAGS] & OWN_MEMORY == 0 { 0 } else { word(second + at) });
            RINGS.lock().push(Ring { descriptor: result, parameters, queue, entries, buffers: Vec::new() });
        }
        __NR_mmap if offset == 0 => {
            with_ring(descriptor, &|ring| ring.queue = if ring.queue == 0 { result } else { ring.queue })
        }
        __NR_mmap if offset == ENTRIES_OFFSET => with_ring(descriptor, &|ring| ring.entries = result),
        __NR_munmap => RINGS.lock().retain(|ring| ring.queue != first),
        __NR_io_uring_register if second == REGISTER_BUFFER_RING => {
            with_ring(first, &|ring| ring.buffers.push((word(third), half(third + 8))));
        }
        _ => {}
    }
}
