//! What Valgrind's client requests do to the shadow.

use crate::shadow::{self, FORBIDDEN, WRITTEN};
use crate::state::Local;
use crate::{ending, origins, report};
use core::ops::Range;
use memtether_abi::Id;
use memtether_checker::leaks::{self, Summary, Threads};
use memtether_checker::pools::{Annotation, Host, Marks};
use memtether_checker::{block::NULL_LIMIT, reporter, stacks::Caller};
use memtether_finding::raw;
use memtether_sys::{PAGE, threads};
use memtether_translator::{Flow, Thread, layout, memory};

pub fn serve(thread: &mut Thread, _: usize) -> Flow {
    memtether_tool_kit::requests::answer(thread, |thread, words| {
        let check_leaks = |wanted| {
            if threads::is_alone() {
                return leaks::check(Threads::Stopped(&[ending::running(thread, false)]), wanted);
            }
            reporter::notice("while the program has other threads, its requests for a leak check are not carried out");
            Summary::default()
        };
        Annotation { thread: &Local::of(thread).checker, caller: report::here(thread) }.request(words, &check_leaks)
    });
    Flow::Resume
}

pub struct Shadow;

impl Marks for Shadow {
    fn host(&self, range: Range<usize>, is_local: bool) -> Option<Host> {
        shadow::exists(&range).then_some(Host { id: Id::UNKNOWN, bytes: NULL_LIMIT..layout::END, is_local })
    }

    fn poison_changed(&self, range: Range<usize>, _: &Host, is_poisoned: bool) {
        shadow::fill(range, if is_poisoned { FORBIDDEN } else { WRITTEN });
    }

    /// A new frame overwrites the shadow.
    fn is_current(&self, address: usize) -> bool {
        self.unwritten_bits(address) == FORBIDDEN
    }

    fn first_outside(&self, range: Range<usize>) -> Option<usize> {
        if let Some(room) = shadow::room(range.start) {
            return (room < range.len()).then(|| range.start + room);
        }
        let pages = (range.start / PAGE * PAGE..range.end).step_by(PAGE);
        pages.map(|page| page.max(range.start)).find(|&address| memory::read::<u8>(address).is_err())
    }

    fn set_unwritten(&self, range: Range<usize>, bits: u8) {
        if bits == WRITTEN {
            return shadow::define_allowed(range);
        }
        origins::forget(range.clone());
        shadow::fill(range, bits);
    }

    fn unwritten_bits(&self, address: usize) -> u8 {
        shadow::word(address) as u8
    }

    fn first_unwritten(&self, range: Range<usize>) -> Option<usize> {
        shadow::first_unwritten(range)
    }

    fn origin(&self, caller: Caller, address: usize) -> Option<raw::Block> {
        // SAFETY: requests are served on the program's threads, and the reference is brief.
        report::origin_block(unsafe { Thread::current() }, caller, origins::of(address))
    }
}
