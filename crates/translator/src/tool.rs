//! What a tool is told, and what it may change.

use crate::{Arrival, Emitter, Image, Launch, Reader, Signal, SystemCall, Thread, Variant};
use core::ops::Range;
use memtether_sys::{Errno, once::Once};

/// Every method has a default that does nothing. Threads run in parallel, so any of them may be called on several
/// threads at once, but never from a signal handler and never across a `fork`.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Tool: Sync {
    /// Whether to keep a zeroed byte at [`layout::SHADOW`](crate::layout::SHADOW) above each byte of the program's.
    fn wants_shadow(&self) -> bool {
        false
    }

    /// Whether control must enter each block at its first instruction. Code that is entered further on is then
    /// translated again, as a block of its own.
    fn wants_whole_blocks(&self) -> bool {
        false
    }

    /// Called once, before the program is loaded.
    fn start(&'static self, launch: &'static Launch) {}

    /// An executable or library has been mapped, and none of it has run.
    fn image_loaded(&self, image: &Image) {}

    /// Code in this range is no longer mapped.
    fn code_unmapped(&self, range: Range<usize>) {}

    /// Called on the new thread. [`Thread::local`] is zeroed, or as an ended thread left it.
    fn thread_started(&self, thread: &mut Thread, stack: Range<usize>) {}

    /// Called once for each instruction of each variant, to put code before it, after it or in its place.
    fn instrument(&self, code: &mut Emitter) {}

    /// A simpler variant that will do as well from `pc` on. It is not asked about variant zero.
    fn narrow(&self, code: &Reader, pc: usize, arrival: Arrival, variant: Variant) -> Variant {
        variant
    }

    fn before_system_call(&self, thread: &mut Thread, call: &SystemCall) {}

    /// Not called if the call is to be restarted, or does not return.
    fn after_system_call(&self, thread: &mut Thread, call: &SystemCall, result: Result<usize, Errno>) {}

    /// The core has written `frame`, and the handler starts in variant zero. Returns the variant to resume in.
    fn signal_delivered(&self, thread: &mut Thread, frame: Range<usize>) -> Variant {
        thread.variant
    }

    /// The program has faulted and has no handler. The process dies when this returns.
    fn crashed(&self, thread: &mut Thread, signal: &Signal) {}

    /// Called in the child, which has only this thread.
    fn forked(&self, thread: &mut Thread) {}

    /// The process is about to try `exec`.
    fn before_exec(&self, thread: &mut Thread) {}

    /// The process is ending, and its `others` threads have been stopped. Returns the exit status.
    fn exiting(&self, thread: &mut Thread, others: &[&Thread], status: i32) -> i32 {
        status
    }
}

static TOOL: Once<&'static dyn Tool> = Once::new();

pub(crate) fn install(tool: &'static dyn Tool) {
    TOOL.get_or_init(|| tool);
}

pub(crate) fn tool() -> &'static dyn Tool {
    *TOOL.get().expect("the tool is chosen first")
}
