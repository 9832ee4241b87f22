//! Starting and ending threads and processes.

use super::Outcome;
use crate::tool::tool;
use crate::{Reg, Thread, code, signals, switch, world};
use core::arch::asm;
use core::sync::atomic::Ordering::{Relaxed, Release};
use memtether_sys::linux::{self, CLONE_SETTLS, CLONE_THREAD, CLONE_VFORK, CLONE_VM};
use memtether_sys::{process, syscall::decode, syscall::syscall};

pub fn clone(thread: &mut Thread, arguments: [usize; 6]) -> Outcome {
    signals::block(thread).then_some(())?;
    let result =
        if arguments[0] as u32 & CLONE_VM == 0 { fork(thread, arguments) } else { share_memory(thread, arguments) };
    signals::set_mask(thread, thread.shared().inbox.mask());
    Some(decode(result))
}

/// Gives a child the stack and the thread pointer that were asked for.
fn apply(child: &mut Thread, [flags, stack, _, _, thread_pointer, _]: [usize; 6]) {
    if stack != 0 {
        child[Reg::Rsp] = stack;
    }
    if flags as u32 & CLONE_SETTLS != 0 {
        child.fs_base = thread_pointer;
    }
}

fn fork(thread: &mut Thread, arguments @ [flags, _, parent_id, child_id, ..]: [usize; 6]) -> usize {
    let result = world::across_fork(thread, || {
        // Signal handlers take this lock without passing the gate.
        let _cache = code::open();
        // SAFETY: the child has a copy of everything, and no other thread is in our code.
        let result = unsafe { syscall(linux::__NR_clone, [flags & !(CLONE_SETTLS as usize), 0, parent_id, child_id]) };
        result.unwrap_or_else(|error| (error.0 as usize).wrapping_neg())
    });
    if result == 0 {
        apply(thread, arguments);
        thread.is_borrowing_memory = false;
        thread.shared().inbox.clear();
        tool().forked(thread);
    }
    result
}

fn share_memory(thread: &mut Thread, arguments @ [flags, _, parent_id, child_id, ..]: [usize; 6]) -> usize {
    let child = world::recruit();
    child.inherit(thread);
    apply(child, arguments);
    (child.pc, child[Reg::Rax]) = (thread[Reg::Rcx], 0);
    child.is_borrowing_memory = flags as u32 & CLONE_THREAD == 0 || thread.is_borrowing_memory;
    child.signals = thread.signals.for_child(flags as u32);
    let (shared, home, stack) = (child.shared(), child.home, child.stack_top);
    let mask = thread.shared().inbox.mask();
    signals::block_even_faults();
    let result: usize = world::while_waiting(thread, || {
        let result;
        // SAFETY: the child starts on its own stack, with `fs` at its own home, and never comes back here.
        unsafe {
            asm!(
                "syscall",
                "test rax, rax",
                "jnz 2f",
                "mov rdi, r8",
                "mov rsi, r9",
                "call {start}",
                "2:",
                start = sym start_child,
                inlateout("rax") linux::__NR_clone as usize => result,
                in("rdi") flags | CLONE_SETTLS as usize, in("rsi") stack, in("rdx") parent_id, in("r10") child_id,
                in("r8") home, in("r9") mask,
                lateout("rcx") _, lateout("r11") _,
                options(nostack),
            );
        }
        result
    });
    if decode(result).is_err() || flags as u32 & (CLONE_VFORK | CLONE_THREAD) == CLONE_VFORK {
        shared.activity.store(world::ENDED, Release);
    }
    result
}

extern "C" fn start_child(thread: &mut Thread, mask: u64) -> ! {
    thread.shared().id.store(process::thread_id(), Relaxed);
    world::enter_engine(thread);
    signals::start_thread(thread, mask);
    let top = thread[Reg::Rsp];
    let stack = code::open().regions.at(top.wrapping_sub(1)).map_or(top..top, |(range, _)| range);
    // The region may have been joined to what lies above the stack.
    tool().thread_started(thread, stack.start..stack.end.min(top.next_multiple_of(memtether_sys::PAGE)));
    switch::run()
}

pub fn exit(thread: &mut Thread, status: i32) -> Outcome {
    if thread.is_borrowing_memory || world::is_alone(thread) {
        exit_process(thread, status);
    }
    signals::block(thread).then_some(())?;
    signals::block_even_faults();
    // SAFETY: once the home is free for another thread, this one touches no memory.
    unsafe {
        asm!(
            "mov byte ptr [{activity}], {ended}",
            "syscall",
            activity = in(reg) thread.shared().activity.as_ptr(),
            ended = const world::ENDED,
            in("eax") linux::__NR_exit, in("edi") status,
            options(noreturn, nostack),
        )
    }
}

pub fn exit_process(thread: &mut Thread, status: i32) -> ! {
    signals::block(thread);
    if thread.is_borrowing_memory {
        world::while_waiting(thread, || process::exit(status));
    }
    let others = world::stop_others(thread);
    process::exit(tool().exiting(thread, &others, status))
}
