//! Short cuts for the commonest string functions. Each settles a call that is plainly right, and leaves any other to the
//! function's contract.

use super::calls::enter_unwatched;
use crate::shadow::{self, Survey, WRITTEN};
use crate::state::ARGUMENTS;
use crate::{origins, report, variables};
use memtether_checker::block::NULL_LIMIT;
use memtether_checker::space::Area;
use memtether_translator::{Flow, Helper, Thread, layout};

pub fn helper_for(function: &str) -> Helper {
    match function.trim_start_matches('_').trim_end_matches("_chk") {
        "memcpy" | "mempcpy" => copy::<false>,
        "memmove" => copy::<true>,
        "memset" => fill,
        "memcmp" | "memcmpeq" => compare,
        _ => enter_unwatched,
    }
}

/// In the heap, the shadow shows where a block ends.
#[inline(always)]
fn survey(thread: &Thread, address: usize, length: usize) -> Survey {
    const LONGEST: usize = 64 << 10;
    let fits_variable =
        || variables::room(thread, report::caller_of_function(thread), address).is_none_or(|room| room >= length);
    let is_plain = length <= LONGEST
        && thread.variant & ARGUMENTS == 0
        && (Area::Heap.range().contains(&address) || (NULL_LIMIT..layout::END).contains(&address) && fits_variable());
    if is_plain { shadow::survey(address..address + length) } else { Survey::Unusual }
}

fn copy<const MAY_OVERLAP: bool>(thread: &mut Thread, callee: usize) -> Flow {
    let [to, from, length, ..] = thread.arguments();
    if !MAY_OVERLAP && to.abs_diff(from) < length {
        return enter_unwatched(thread, callee);
    }
    match (survey(thread, from, length), survey(thread, to, length)) {
        (Survey::Unusual, _) | (_, Survey::Unusual) => return enter_unwatched(thread, callee),
        (Survey::Written, Survey::Written) => {}
        (Survey::Written, _) => shadow::fill(to..to + length, WRITTEN),
        _ => origins::copy_with_shadow(to, from, length),
    }
    Flow::Resume
}

fn fill(thread: &mut Thread, callee: usize) -> Flow {
    let [to, _, length, ..] = thread.arguments();
    match survey(thread, to, length) {
        Survey::Unusual => return enter_unwatched(thread, callee),
        Survey::Unwritten => shadow::fill(to..to + length, WRITTEN),
        Survey::Written => {}
    }
    Flow::Resume
}

fn compare(thread: &mut Thread, callee: usize) -> Flow {
    let [first, second, length, ..] = thread.arguments();
    let is_right =
        survey(thread, first, length) == Survey::Written && survey(thread, second, length) == Survey::Written;
    if is_right { Flow::Resume } else { enter_unwatched(thread, callee) }
}
