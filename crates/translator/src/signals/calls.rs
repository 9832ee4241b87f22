//! The system calls that read and change signal state. `None` asks for the call to be made again after a signal.

use super::{Action, Signal, UNBLOCKABLE, block, frame, handler, raise, set_mask};
use crate::syscalls::{Outcome, SystemCall};
use crate::{Thread, memory};
use memtether_sys::linux::{self, SS_AUTODISARM, SS_DISABLE, SS_ONSTACK};
use memtether_sys::{Errno, errno};

const INVALID: Errno = Errno(errno::EINVAL);

fn read_optional<T: memory::Plain>(address: usize) -> Result<Option<T>, Errno> {
    (address != 0).then(|| memory::read(address)).transpose()
}

fn write_optional<T: memory::Plain>(address: usize, value: &T) -> Result<usize, Errno> {
    if address == 0 { Ok(0) } else { memory::write(address, value).map(|()| 0) }
}

pub fn action(thread: &mut Thread, [signal, new, old, size, ..]: [usize; 6]) -> Result<usize, Errno> {
    const KNOWN_FLAGS: usize = 0xdc00_0807;
    let (signal, new) = (signal as u32, read_optional::<Action>(new)?);
    if size != 8 || !(1..=64).contains(&signal) || new.is_some() && super::bit(signal) & UNBLOCKABLE != 0 {
        return Err(INVALID);
    }
    let former = thread.signals.with_actions(|actions| {
        let slot = &mut actions[signal as usize - 1];
        let Some([function, flags, restorer, mask]) = new else { return *slot };
        let action = [function, flags & KNOWN_FLAGS, restorer, mask & !UNBLOCKABLE as usize];
        handler::install(signal, action);
        core::mem::replace(slot, action)
    });
    write_optional(old, &former)
}

pub fn mask(thread: &mut Thread, [how, new, old, size, ..]: [usize; 6]) -> Outcome {
    let former = thread.shared().inbox.mask();
    let mask = match (read_optional::<u64>(new), how as u32) {
        _ if size != 8 => return Some(Err(INVALID)),
        (Err(error), _) => return Some(Err(error)),
        (Ok(None), _) => former,
        (Ok(Some(given)), linux::SIG_BLOCK) => former | given,
        (Ok(Some(given)), linux::SIG_UNBLOCK) => former & !given,
        (Ok(Some(given)), linux::SIG_SETMASK) => given,
        _ => return Some(Err(INVALID)),
    };
    if mask != former {
        block(thread).then(|| set_mask(thread, mask))?;
    }
    Some(write_optional(old, &former))
}

pub fn alternate_stack(thread: &mut Thread, [new, old, ..]: [usize; 6]) -> Result<usize, Errno> {
    let former = frame::alternate_stack(thread);
    if let Some(stack) = read_optional(new)? {
        set_alternate_stack(thread, stack)?;
    }
    write_optional(old, &former)
}

fn set_alternate_stack(thread: &mut Thread, [start, flags, size]: [usize; 3]) -> Result<(), Errno> {
    thread.signals.alternate_stack = match flags as u32 & !SS_AUTODISARM {
        _ if frame::is_on_alternate_stack(thread) => return Err(Errno(errno::EPERM)),
        SS_DISABLE => [0; 3],
        0 | SS_ONSTACK if size < linux::MINSIGSTKSZ as usize => return Err(Errno(errno::ENOMEM)),
        0 | SS_ONSTACK => [start, flags & SS_AUTODISARM as usize, size],
        _ => return Err(INVALID),
    };
    Ok(())
}

/// `rt_sigreturn`, which leaves the thread's state alone if a signal has come first.
pub fn finish_handler(thread: &mut Thread) {
    if block(thread) {
        match frame::pop(thread) {
            Ok((mask, stack)) => {
                let _ = set_alternate_stack(thread, stack);
                set_mask(thread, mask);
            }
            Err(_) => drop(raise(thread, Signal::bad_frame())),
        }
    }
}

/// A call that waits with another mask in force, which is the word at `mask`.
pub fn wait_with_mask(thread: &mut Thread, call: &SystemCall, mask: usize) -> Outcome {
    let mask = read_optional::<u64>(mask).ok().flatten();
    let outcome = call.pass_on(thread);
    if outcome == Some(Err(Errno(errno::EINTR))) && thread.shared().inbox.is_full.load(super::Acquire) {
        thread.signals.waiting_mask = mask;
    }
    outcome
}
