//! Valgrind's client requests, by the numbers that `valgrind.h` and `memcheck.h` give them.

mod allocators;

use super::bitmap::Bitmap;
use super::{Annotation, POISON, marks, span};
use crate::block::{BadAccess, Block};
use crate::leaks::{self, Amount, Summary};
use crate::{heap, reporter};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_finding::Kind;
use memtether_finding::raw::{Access, Call, Event, RawFinding, Use};
use memtether_options::Leaks;
use memtether_sys::program;

const RUNNING_ON_VALGRIND: usize = 0x1001;
const COUNT_ERRORS: usize = 0x1201;
const STACK_REGISTER: usize = 0x1501;
const CHANGE_ERROR_DISABLEMENT: usize = 0x1801;
const MEMCHECK: usize = 0x4d43_0000;
const MAKE_NO_ACCESS: usize = MEMCHECK;
const MAKE_UNDEFINED: usize = MEMCHECK + 1;
const MAKE_DEFINED: usize = MEMCHECK + 2;
const CHECK_ADDRESSABLE: usize = MEMCHECK + 4;
const CHECK_DEFINED: usize = MEMCHECK + 5;
const DO_LEAK_CHECK: usize = MEMCHECK + 6;
const COUNT_LEAKS: usize = MEMCHECK + 7;
const GET_VBITS: usize = MEMCHECK + 8;
const SET_VBITS: usize = MEMCHECK + 9;
const MAKE_DEFINED_IF_ADDRESSABLE: usize = MEMCHECK + 11;
const COUNT_LEAK_BLOCKS: usize = MEMCHECK + 12;
const ENABLE_REPORTS_IN_RANGE: usize = MEMCHECK + 13;
const DISABLE_REPORTS_IN_RANGE: usize = MEMCHECK + 14;

/// What Memcheck answers to a change of state, and to a transfer of bits.
const CHANGED: usize = usize::MAX;
const TRANSFERRED: usize = 1;
const NOT_ADDRESSABLE: usize = 3;
const WORD: usize = size_of::<usize>();

static EXCUSED: Bitmap = Bitmap::new();
static STACKS: AtomicUsize = AtomicUsize::new(1);

/// Whether the program has asked not to hear of accesses to this address.
pub(crate) fn is_excused(finding: &RawFinding) -> bool {
    let (Event::Access { address: Some(address), .. } | Event::Poisoned { address, .. }) = finding.event else {
        return false;
    };
    EXCUSED.has(address as usize)
}

impl Annotation<'_> {
    /// Carries out a request and its five arguments. With no answer, the program keeps its default.
    /// `check_leaks` is [`leaks::check`] with the engine's threads.
    pub fn request(&self, words: [usize; 6], check_leaks: &dyn Fn(Leaks) -> Summary) -> Option<usize> {
        let [request, first, second, third, fourth, _] = words;
        let range = span(first, second);
        Some(match request {
            RUNNING_ON_VALGRIND => 1,
            COUNT_ERRORS => reporter::count() as usize,
            // Stacks may be switched without telling us.
            STACK_REGISTER => STACKS.fetch_add(1, Relaxed),
            CHANGE_ERROR_DISABLEMENT => {
                self.thread.muting.update(|depth| depth.saturating_add_signed(first as i32));
                0
            }
            MAKE_NO_ACCESS => {
                self.poison(range);
                CHANGED
            }
            MAKE_UNDEFINED | MAKE_DEFINED => {
                if POISON.first(range.clone(), true).is_some() {
                    self.unpoison(range.clone());
                }
                if heap::slot_at(first).is_some_and(|slot| !slot.is_live()) {
                    EXCUSED.set(range.clone(), true);
                }
                self.set_unwritten(range, if request == MAKE_DEFINED { 0 } else { u8::MAX });
                CHANGED
            }
            MAKE_DEFINED_IF_ADDRESSABLE => {
                let mut rest = range;
                while let Some(start) = POISON.first(rest.clone(), false) {
                    rest.start = super::end_of_run(start..rest.end, false);
                    self.set_unwritten(start..rest.start, 0);
                }
                CHANGED
            }
            CHECK_ADDRESSABLE => self.check_addressable(range, "VALGRIND_CHECK_MEM_IS_ADDRESSABLE").unwrap_or(0),
            CHECK_DEFINED => self.check_defined(range).unwrap_or(0),
            GET_VBITS | SET_VBITS => self.transfer_bits(span(first, third), second, request == GET_VBITS),
            // A quick check reports nothing, and the counts are taken when they are asked for.
            DO_LEAK_CHECK => {
                let wanted = reporter::options().map(|options| options.leaks);
                wanted.filter(|&wanted| first == 0 && wanted != Leaks::No).map(check_leaks);
                0
            }
            COUNT_LEAKS | COUNT_LEAK_BLOCKS => {
                let Summary { definite, indirect, possible, reachable, .. } = check_leaks(Leaks::No);
                let count = |it: &Amount| if request == COUNT_LEAKS { it.bytes } else { it.blocks };
                let lost = [definite, indirect, leaks::reported_so_far()].iter().map(count).sum();
                let counts = [(first, lost), (second, count(&possible)), (third, count(&reachable)), (fourth, 0)];
                counts.into_iter().for_each(|(to, count): (_, u64)| write(to, &count.to_ne_bytes()));
                0
            }
            ENABLE_REPORTS_IN_RANGE | DISABLE_REPORTS_IN_RANGE => {
                EXCUSED.set(range, request == DISABLE_REPORTS_IN_RANGE);
                1
            }
            _ => return self.allocator_request(words),
        })
    }

    fn set_unwritten(&self, range: Range<usize>, bits: u8) {
        self.locate(range).into_iter().for_each(|(part, _)| marks().set_unwritten(part, bits));
    }

    fn check_addressable(&self, range: Range<usize>, name: &str) -> Option<usize> {
        let address = first_forbidden(range)?;
        let bad = BadAccess {
            owner: Block::at(address).filter(Block::was_ever_used),
            address,
            size: 1,
            access: Access::Read,
        };
        reporter::report(self.thread, self.caller, bad.kind(), |finding| {
            bad.fill(finding);
            finding.call = Some(Call { function: name.into(), argument: None });
        });
        Some(address)
    }

    fn check_defined(&self, range: Range<usize>) -> Option<usize> {
        const NAME: &str = "VALGRIND_CHECK_MEM_IS_DEFINED";
        let forbidden = self.check_addressable(range.clone(), NAME);
        let Some(address) = marks().first_unwritten(range.start..forbidden.unwrap_or(range.end)) else {
            return forbidden;
        };
        reporter::report(self.thread, self.caller, Kind::Uninitialized, |finding| {
            finding.block = marks().origin(self.caller, address);
            finding.event = Event::Unwritten(Use::Buffer { offset: (address - range.start) as u64 });
            finding.call = Some(Call { function: NAME.into(), argument: None });
        });
        Some(address)
    }

    fn transfer_bits(&self, range: Range<usize>, buffer: usize, is_read: bool) -> usize {
        if first_forbidden(range.clone()).or_else(|| first_forbidden(span(buffer, range.len()))).is_some() {
            return NOT_ADDRESSABLE;
        }
        for (address, bits) in range.zip(buffer..) {
            if is_read {
                write(bits, &[marks().unwritten_bits(address)]);
            } else {
                // SAFETY: the aligned word has a byte that can be read.
                let word = unsafe { program::word(bits / WORD * WORD) };
                marks().set_unwritten(address..address + 1, word.to_ne_bytes()[bits % WORD]);
            }
        }
        TRANSFERRED
    }
}

/// The first byte of the range that may not be accessed.
pub fn first_forbidden(range: Range<usize>) -> Option<usize> {
    let range = Some(range).filter(|range| !range.is_empty())?;
    let outside = marks().first_outside(range.clone());
    super::first_poisoned(range.start..outside.unwrap_or(range.end)).or(outside)
}

fn write(address: usize, bytes: &[u8]) {
    // SAFETY: the program has asked for an answer there.
    unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
    marks().set_unwritten(span(address, bytes.len()), 0);
}
