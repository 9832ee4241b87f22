//! The handler that the kernel knows of.

use super::frame::{self, Context};
use super::{Action, FAULTS, IGNORE, Signal, bit};
use crate::layout::{CACHE, SHADOW};
use crate::switch::{self, TRAP_FLAG};
use crate::thread::{Home, Thread};
use crate::{Reg, code, memory, world};
use core::arch::{asm, naked_asm};
use core::mem::offset_of;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use memtether_sys::linux::{self, SA_NOCLDSTOP, SA_NOCLDWAIT, SA_ONSTACK, SA_RESTART, SA_RESTORER, SA_SIGINFO};
use memtether_sys::{file::Stderr, process, syscall::syscall};

/// Gives the kernel what stands for the program's action.
pub fn install(signal: u32, mut action: Action) {
    let [function, flags, ..] = action;
    if function > IGNORE || bit(signal) & FAULTS != 0 {
        let kept =
            if function > IGNORE { flags as u32 & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT) } else { SA_RESTART };
        let flags = kept | SA_SIGINFO | SA_ONSTACK | SA_RESTORER;
        action = [on_signal as *const () as usize, flags as usize, restorer as *const () as usize, usize::MAX];
    }
    // SAFETY: the action has the kernel's size, and its handler is ours.
    let _ = unsafe { syscall(linux::__NR_rt_sigaction, [signal as usize, action.as_ptr() as usize, 0, 8]) };
}

#[unsafe(naked)]
extern "C" fn restorer() -> ! {
    naked_asm!("mov eax, {}", "syscall", const linux::__NR_rt_sigreturn)
}

extern "C" fn on_signal(_: i32, info: &[usize; 16], context: &mut Context) {
    let home: *mut Home;
    // SAFETY: `fs` points to the thread's home. The program may have turned alignment checks on, which we cannot bear.
    unsafe { asm!("push 0", "popfq", "mov {}, fs:[{}]", out(reg) home, const offset_of!(Thread, home)) };
    // SAFETY: a home is never freed, and this part of it is never borrowed mutably.
    let inbox = unsafe { &(*home).shared.inbox };
    let mut signal = Signal { info: *info, trap: context.trap };
    let (number, is_in_cache) = (signal.number(), CACHE.contains(&context.pc));
    let is_step = number == linux::SIGTRAP && signal.code() == linux::TRAP_TRACE as i32;
    let is_fault = signal.is_fault() && !is_step;
    if is_fault && !is_in_cache {
        // SAFETY: only assembly writes the field.
        let is_attempting = unsafe { (&raw const (*home).thread.escape).read_volatile() } != 0;
        context.pc = memory::recovery(context.pc, is_attempting).unwrap_or_else(|| own_fault(&signal, context.pc));
        return;
    }
    let position = is_in_cache.then(|| code::open().position(context.pc)).flatten();
    if is_fault {
        let Some(position) = &position else { own_fault(&signal, context.pc) };
        restate(&mut signal, context.pc, position.pc);
    }
    if !is_step {
        // A fault that finds the inbox full will come again when its instruction is.
        let is_blocked = !is_fault && bit(number) & FAULTS & inbox.mask() != 0 && !world::is_ending();
        if (is_blocked || !inbox.put(signal)) && !is_fault {
            inbox.held.fetch_or(bit(number), Relaxed);
        }
        frame::note_layout(context);
    }
    let is_stepping_in = is_step && switch::is_entering(context.pc);
    context.flags &= !TRAP_FLAG;
    if !inbox.is_full.load(Acquire) {
        return;
    }
    context.mask = !FAULTS;
    match position {
        Some(position) if is_fault || position.is_safe => {
            // SAFETY: while the thread is in the cache, none of our frames is live to borrow it.
            let thread = unsafe { &mut (*home).thread };
            for register in Reg::ALL.into_iter().filter(|register| position.borrowed & register.bit() != 0) {
                *context.register(register) = thread.lent[register as usize];
            }
            *context.register(Reg::Rsp) += if position.has_pushed { 8 } else { 0 };
            (thread.pc, thread.variant, thread.exit) = (position.pc, position.variant, 0);
            context.pc = switch::leave_address();
            context.flags &= !frame::RESUME_FLAG;
        }
        _ if is_in_cache || is_stepping_in => context.flags |= TRAP_FLAG,
        _ => context.pc = switch::retreat(context.pc),
    }
}

/// Puts a fault's addresses in the program's terms.
fn restate(signal: &mut Signal, host: usize, pc: usize) {
    const GS_PREFIX: u8 = 0x65;
    // SAFETY: the CPU has just fetched it from the cache.
    let is_at_shadow = unsafe { (host as *const u8).read() } == GS_PREFIX;
    if signal.address() == host {
        signal.info[2] = pc;
    } else if is_at_shadow && signal.address() != 0 {
        signal.info[1] = linux::SEGV_MAPERR as usize;
        signal.info[2] = signal.address().wrapping_sub(SHADOW);
        signal.trap[3] = signal.address();
    }
}

fn own_fault(signal: &Signal, pc: usize) -> ! {
    use core::fmt::Write;
    let (number, address, offset) = (signal.number(), signal.address(), pc.wrapping_sub(crate::start::image().start));
    let _ = writeln!(Stderr, "memtether: internal error: signal {number} for {address:#x} at {pc:#x} (+{offset:#x})");
    process::die_by(number)
}
