//! One thread of the program. `fs` points to it, so generated code reaches any field in one instruction.

use crate::code::{Recent, Variant};
use crate::signals::{Inbox, SignalState};
use crate::{Mem, Reg};
use alloc::{ffi::CString, vec::Vec};
use core::mem::offset_of;
use core::ops::{Index, IndexMut, Range};
use core::sync::atomic::{AtomicU8, AtomicU32};
use memtether_sys::{PAGE, allocator::Private, linux, memory, syscall::syscall};

const LOCAL_SIZE: usize = 16 << 10;
const STACK_SIZE: usize = 512 << 10;
const SIGNAL_STACK_SIZE: usize = 128 << 10;

/// The registers are valid while the thread is outside the cache. The others, such as the x87's and the vectors' upper
/// halves, stay in the CPU, since our own code never touches them.
#[repr(C, align(64))]
pub struct Thread {
    pub(crate) registers: [usize; 16],
    pub(crate) xmm: [[u8; 16]; 16],
    pub flags: usize,
    pub pc: usize,
    pub variant: Variant,
    pub fs_base: usize,
    pub gs_base: usize,
    /// The values of registers that generated code has borrowed.
    pub(crate) lent: [usize; 16],
    /// Where an indirect branch is going.
    pub(crate) target: usize,
    /// The `Exit` by which the thread left the cache, or zero if `pc` and `variant` are already set.
    pub(crate) exit: u32,
    /// Where in the cache to go on.
    pub(crate) resume: usize,
    pub(crate) leave: usize,
    pub(crate) home: *mut Home,
    pub(crate) stack_top: usize,
    /// Our stack pointer while a routine that may fault is running, or zero.
    pub(crate) escape: usize,
    /// The thread is a process of its own that shares our memory, as after `vfork`.
    pub is_borrowing_memory: bool,
    pub(crate) signals: SignalState,
    /// What `exec` was given. After `vfork` only the parent can free it.
    pub(crate) exec_strings: (Vec<CString>, Vec<usize>),
    pub(crate) recent: Recent,
    local: Local,
}

#[repr(align(64))]
struct Local(#[expect(dead_code, reason = "reached by address")] [u8; LOCAL_SIZE]);

/// What other threads and the signal handler use while the thread itself holds `&mut Thread`.
#[repr(C)]
pub(crate) struct Shared {
    pub inbox: Inbox,
    pub activity: AtomicU8,
    pub id: AtomicU32,
}

/// A thread's memory, which is never freed: an ended thread's goes to the next one.
#[repr(C, align(4096))]
pub(crate) struct Home {
    pub thread: Thread,
    pub shared: Shared,
    guard: Guard,
    stack: [u8; STACK_SIZE],
    signal_stack: [u8; SIGNAL_STACK_SIZE],
}

#[repr(align(4096))]
struct Guard(#[expect(dead_code, reason = "reached by address")] [u8; PAGE]);

impl Home {
    pub fn allocate() -> *mut Self {
        use core::alloc::{GlobalAlloc, Layout};
        // SAFETY: the memory is fresh and as large as a home. Each field that zeros do not suit is written.
        unsafe {
            let home = Private.alloc(Layout::new::<Self>()).cast::<Self>();
            assert!(!home.is_null(), "there is no memory for another thread");
            memory::discard(home as usize..home as usize + size_of::<Self>());
            let guard = &raw const (*home).guard as usize;
            let _ = memory::protect(guard..guard + PAGE, linux::PROT_NONE);
            let thread = &raw mut (*home).thread;
            (&raw mut (*thread).exec_strings).write(Default::default());
            (&raw mut (*thread).signals).write(SignalState::new());
            (*thread).home = home;
            (*thread).stack_top = &raw const (*home).signal_stack as usize;
            (*thread).leave = crate::switch::leave_address();
            home
        }
    }
}

impl Thread {
    pub const ARGUMENTS: [Reg; 6] = [Reg::Rdi, Reg::Rsi, Reg::Rdx, Reg::Rcx, Reg::R8, Reg::R9];

    /// The calling thread, for code that a tool has called without it.
    ///
    /// # Safety
    /// The thread must have started, and nothing may change it while the reference is in use.
    pub unsafe fn current<'a>() -> &'a Self {
        let home: *const Home;
        // SAFETY: `fs` points to the thread, and the rest is the caller's promise.
        unsafe {
            core::arch::asm!("mov {}, fs:[{}]", out(reg) home, const offset_of!(Self, home), options(nostack, readonly));
            &(*home).thread
        }
    }

    pub(crate) fn shared(&self) -> &'static Shared {
        // SAFETY: a home is never freed, and this part of it is never borrowed mutably.
        unsafe { &(*self.home).shared }
    }

    pub(crate) fn signal_stack(&self) -> Range<usize> {
        self.stack_top..self.stack_top + SIGNAL_STACK_SIZE
    }

    /// Points `fs` at this thread and `gs` at the shadow. New threads inherit `gs`.
    pub(crate) fn take_segments(&self) {
        const SET_GS: usize = 0x1001;
        const SET_FS: usize = 0x1002;
        // SAFETY: none of our code has thread-local storage.
        unsafe {
            let _ = syscall(linux::__NR_arch_prctl, [SET_FS, self.home as usize]);
            let _ = syscall(linux::__NR_arch_prctl, [SET_GS, crate::layout::SHADOW]);
        }
    }

    /// Gives a new thread the registers of the one that creates it.
    pub(crate) fn inherit(&mut self, parent: &Self) {
        (self.registers, self.xmm, self.flags, self.pc) = (parent.registers, parent.xmm, parent.flags, parent.pc);
        (self.fs_base, self.gs_base, self.variant, self.exit) = (parent.fs_base, parent.gs_base, 0, 0);
    }

    pub fn registers(&self) -> &[usize; 16] {
        &self.registers
    }

    /// The low halves of the first sixteen vector registers.
    pub fn xmm(&self) -> &[[u8; 16]; 16] {
        &self.xmm
    }

    /// The first six integer arguments, at a function's first instruction.
    pub fn arguments(&self) -> [usize; 6] {
        Self::ARGUMENTS.map(|register| self[register])
    }

    /// The address of the tool's own data for this thread: 16 KiB, aligned to 64.
    pub fn local<T>(&self) -> *mut T {
        const { assert!(size_of::<T>() <= LOCAL_SIZE && align_of::<T>() <= align_of::<Local>()) };
        (self.home as usize + offset_of!(Self, local)) as *mut T
    }

    /// How generated code reaches the byte at `offset` in [`Self::local`].
    pub const fn local_operand(offset: usize) -> Mem {
        Mem::in_thread(offset_of!(Self, local) + offset)
    }
}

impl Index<Reg> for Thread {
    type Output = usize;

    fn index(&self, register: Reg) -> &usize {
        &self.registers[register as usize]
    }
}

impl IndexMut<Reg> for Thread {
    fn index_mut(&mut self, register: Reg) -> &mut usize {
        &mut self.registers[register as usize]
    }
}
