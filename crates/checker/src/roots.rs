//! Reading the program's memory word by word, in search of pointers.

use crate::heap::{Flags, Slot};
use crate::{engine, ranges, space};
use alloc::{vec, vec::Vec};
use core::ops::Range;
use memtether_abi::layout::ADDRESS_BITS;
use memtether_sys::{PAGE, allocator::Private, maps::Mapping, maps::Maps, memory, program};

const WORD: usize = size_of::<usize>();
const CHUNK: usize = 64 << 10;
/// From this size, asking which pages were ever touched costs less than reading them.
const SPARSE: usize = 256 << 10;

/// Gives `read` each piece of the memory that it is shown: where its contents can safely be read, and its addresses.
pub struct Scanner<F> {
    read: F,
    /// 8 to see aligned words, or 1 to see those in packed structs too.
    step: usize,
    /// Whether a page that is not resident may matter.
    reads_swap: bool,
    buffer: Vec<u8>,
    /// The bytes that it has read, and a word for each page that the kernel has been asked about.
    pub work: usize,
}

/// A word that [`Scanner`] has offered, without its tag bits.
#[inline]
pub fn untagged_word(copy: usize) -> usize {
    // SAFETY: it is either in our buffer or in memory of the reservation that has kept its protection.
    (unsafe { program::word(copy) }) & ((1 << ADDRESS_BITS) - 1)
}

impl Scanner<()> {
    /// Gives `found` the address and value of each word in every page that has been written. A thorough one also sees
    /// unaligned words, and memory that was made read-only.
    pub fn exact(mut found: impl FnMut(usize, usize), is_thorough: bool) -> Scanner<impl FnMut(usize, Range<usize>)> {
        let step = if is_thorough { 1 } else { WORD };
        let read = move |copy: usize, range: Range<usize>| {
            for offset in (0..range.len().saturating_sub(WORD - 1)).step_by(step) {
                // SAFETY: as for `untagged_word`.
                let is_tagged = unsafe { program::word(copy + offset) } >> ADDRESS_BITS != 0;
                // Parts of two numbers would too often look like a tagged pointer.
                if !is_tagged || (range.start + offset).is_multiple_of(WORD) {
                    found(range.start + offset, untagged_word(copy + offset));
                }
            }
        };
        Scanner { step, reads_swap: memory::swap_is_used(), ..Scanner::quick(read) }
    }
}

impl<F: FnMut(usize, Range<usize>)> Scanner<F> {
    /// Sees resident pages.
    pub fn quick(read: F) -> Self {
        Self { read, step: WORD, reads_swap: false, buffer: vec![0; CHUNK], work: 0 }
    }

    #[inline]
    pub fn block(&mut self, slot: Slot) {
        let bytes = slot.bytes();
        if slot.flags().has(Flags::GUARDED) {
            self.unsure(bytes);
        } else if bytes.len() < SPARSE {
            self.mapped(bytes);
        } else {
            self.present_parts(bytes, Self::mapped);
        }
    }

    /// Everything outside the heap that the program can write to, apart from `dead`.
    pub fn roots(&mut self, dead: &[Range<usize>]) {
        let mut skipped = vec![space::range(), Private::range()];
        engine().own_memory(&mut |range| skipped.push(range));
        skipped.extend_from_slice(dead);
        skipped.retain(|range| !range.is_empty());
        skipped.sort_unstable_by_key(|range| range.start);
        skipped.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        let (is_thorough, maps) = (self.step < WORD, Maps::read());
        let writable: Vec<_> = maps.iter().filter(|it| is_thorough && it.writable).map(|it| it.range.start).collect();
        let may_hold_pointers = |it: &Mapping| it.writable || is_thorough && may_have_been_written(it, &writable);
        for mapping in maps.iter().filter(|it| it.readable && may_hold_pointers(it) && !is_device(it.name)) {
            let mut rest = mapping.range;
            let first = skipped.partition_point(|range| range.end <= rest.start);
            for hole in skipped[first..].iter().take_while(|range| range.start < rest.end) {
                self.unsure(rest.start..hole.start);
                rest.start = rest.start.max(hole.end);
            }
            self.unsure(rest);
        }
        ranges::live_locals().into_iter().for_each(|local| self.unsure_if_large(local));
    }

    /// The variables of these modules.
    pub fn writable_parts(&mut self, modules: &[Range<usize>]) {
        for mapping in Maps::read().iter().filter(|it| it.readable && it.writable) {
            modules.iter().for_each(|it| self.unsure(it.start.max(mapping.range.start)..it.end.min(mapping.range.end)));
        }
    }

    /// A local of a page or more may be a fiber's stack, with a guard page.
    fn unsure_if_large(&mut self, range: Range<usize>) {
        if range.len() < PAGE { self.mapped(range) } else { self.unsure(range) }
    }

    /// Memory that may be protected, or unmapped at any moment.
    fn unsure(&mut self, range: Range<usize>) {
        self.present_parts(range, |this, part| {
            let mut buffer = core::mem::take(&mut this.buffer);
            let mut at = part.start;
            while at + WORD <= part.end {
                let wanted = (part.end - at).min(CHUNK);
                let count = program::read(at, &mut buffer[..wanted]);
                this.work += count;
                (this.read)(buffer.as_ptr() as usize, at..at + count);
                at = if count < wanted {
                    (at + count + 1).next_multiple_of(PAGE)
                } else {
                    at + count - (WORD - this.step)
                };
            }
            this.buffer = buffer;
        });
    }

    fn present_parts(&mut self, range: Range<usize>, read: impl Fn(&mut Self, Range<usize>)) {
        self.work += range.len() / PAGE * WORD;
        match range.len() {
            0 => {}
            1..=PAGE => read(self, range),
            _ if self.reads_swap => memory::touched_parts(range, |part| read(self, part)),
            _ => memory::resident_parts(range, |part| read(self, part)),
        }
    }

    #[inline]
    fn mapped(&mut self, range: Range<usize>) {
        self.work += range.len();
        (self.read)(range.start, range);
    }
}

/// Reading a device's registers can have effects. Shared anonymous memory is listed as `/dev/zero`.
fn is_device(name: &[u8]) -> bool {
    name.starts_with(b"/dev/") && !name.starts_with(b"/dev/zero") && !name.starts_with(b"/dev/shm/")
}

/// Of a mapping that is read-only now. A file's is taken for a module's variables only if it is small and more follow it.
fn may_have_been_written(mapping: &Mapping, writable: &[usize]) -> bool {
    let is_among_variables = || writable.binary_search(&mapping.range.end).is_ok();
    mapping.name.is_empty()
        || !mapping.executable && mapping.offset != 0 && mapping.range.len() <= SPARSE && is_among_variables()
}
