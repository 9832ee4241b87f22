//! The program's system calls. Most go to the kernel as they are; these are the ones that concern us.

mod exec;
mod mapping;
mod threads;

pub use mapping::address_space_limit;
pub(crate) use mapping::start_break;

use crate::load::{self, launch};
use crate::signals::calls;
use crate::tool::tool;
use crate::{Reg, Thread, memory, switch, world};
use memtether_sys::linux::*;
use memtether_sys::{Errno, errno, process, syscall::decode};

#[derive(Clone, Copy, Debug)]
pub struct SystemCall {
    pub number: u32,
    pub arguments: [usize; 6],
}

/// `None` if a signal must be delivered first, after which the call is made again.
pub(crate) type Outcome = Option<Result<usize, Errno>>;

impl SystemCall {
    pub const REGISTERS: [Reg; 6] = [Reg::Rdi, Reg::Rsi, Reg::Rdx, Reg::R10, Reg::R8, Reg::R9];

    /// The call that the thread's registers describe.
    pub fn of(thread: &Thread) -> Self {
        Self { number: thread[Reg::Rax] as u32, arguments: Self::REGISTERS.map(|register| thread[register]) }
    }

    pub(crate) fn pass_on(&self, thread: &Thread) -> Outcome {
        // SAFETY: it is the program's call, and not one that changes what we depend on.
        world::while_waiting(thread, || unsafe { switch::interruptible(self.number as usize, &self.arguments) })
            .map(decode)
    }

    fn with(mut self, index: usize, argument: usize) -> Self {
        self.arguments[index] = argument;
        self
    }
}

/// `thread.pc` is at the instruction, which is `length` bytes long.
pub(crate) fn perform(thread: &mut Thread, length: usize) {
    let (call, start) = (SystemCall::of(thread), thread.pc);
    if call.number == __NR_rt_sigreturn {
        return calls::finish_handler(thread);
    }
    tool().before_system_call(thread, &call);
    (thread[Reg::Rcx], thread[Reg::R11]) = (start + length, thread.flags);
    if let Some(result) = emulate(thread, &call) {
        thread[Reg::Rax] = result.unwrap_or_else(|Errno(number)| (number as usize).wrapping_neg());
        tool().after_system_call(thread, &call, result);
        thread.pc = start + length;
    }
}

#[expect(non_upper_case_globals, reason = "the kernel's names")]
fn emulate(thread: &mut Thread, call: &SystemCall) -> Outcome {
    let arguments = call.arguments;
    let is_cap = |resource: usize| memtether_sys::limits::RESOURCES.contains(&(resource as u32));
    Some(match call.number {
        __NR_mmap => mapping::map(call),
        __NR_munmap => mapping::unmap(call),
        __NR_mprotect | __NR_pkey_mprotect => mapping::protect(call),
        __NR_mremap => mapping::remap(call),
        __NR_madvise => mapping::advise(call),
        __NR_shmat => mapping::attach(call),
        __NR_shmdt => mapping::detach(call),
        __NR_brk => Ok(mapping::set_break(arguments[0])),
        __NR_getrlimit if is_cap(arguments[0]) => mapping::limit(arguments[0], 0, arguments[1]),
        __NR_setrlimit if is_cap(arguments[0]) => mapping::limit(arguments[0], arguments[1], 0),
        __NR_prlimit64 if is_cap(arguments[1]) && [0, process::id()].contains(&(arguments[0] as u32)) => {
            mapping::limit(arguments[1], arguments[2], arguments[3])
        }

        __NR_rt_sigaction => calls::action(thread, arguments),
        __NR_sigaltstack => calls::alternate_stack(thread, arguments),
        __NR_rt_sigprocmask => calls::mask(thread, arguments)?,
        __NR_rt_sigsuspend => calls::wait_with_mask(thread, call, arguments[0])?,
        __NR_ppoll => calls::wait_with_mask(thread, call, arguments[3])?,
        __NR_epoll_pwait | __NR_epoll_pwait2 => calls::wait_with_mask(thread, call, arguments[4])?,
        __NR_pselect6 => calls::wait_with_mask(thread, call, memory::read(arguments[5]).unwrap_or(0))?,

        __NR_clone => threads::clone(thread, arguments)?,
        __NR_fork => threads::clone(thread, [SIGCHLD as usize, 0, 0, 0, 0, 0])?,
        __NR_vfork => threads::clone(thread, [(CLONE_VM | CLONE_VFORK | SIGCHLD) as usize, 0, 0, 0, 0, 0])?,
        __NR_exit => threads::exit(thread, arguments[0] as i32)?,
        __NR_exit_group => threads::exit_process(thread, arguments[0] as i32),
        __NR_arch_prctl => segment_base(thread, call)?,
        // Every library falls back from these: to `clone`, and to going without restartable sequences.
        __NR_clone3 | __NR_rseq => Err(Errno(errno::ENOSYS)),

        __NR_execve => exec::exec(
            thread,
            &SystemCall {
                number: __NR_execveat,
                arguments: [AT_FDCWD as usize, arguments[0], arguments[1], arguments[2], 0, 0],
            },
        )?,
        __NR_execveat => exec::exec(thread, call)?,
        __NR_readlink if names_own_executable(arguments[0]) => read_own_link(arguments[1], arguments[2]),
        __NR_readlinkat if names_own_executable(arguments[1]) => read_own_link(arguments[2], arguments[3]),
        __NR_open | __NR_stat => with_own_executable(call, 0).pass_on(thread)?,
        __NR_openat | __NR_openat2 => with_own_executable(call, 1).pass_on(thread)?,
        __NR_newfstatat if arguments[3] as u32 & AT_SYMLINK_NOFOLLOW == 0 => {
            with_own_executable(call, 1).pass_on(thread)?
        }
        __NR_statx if arguments[2] as u32 & AT_SYMLINK_NOFOLLOW == 0 => with_own_executable(call, 1).pass_on(thread)?,
        _ => call.pass_on(thread)?,
    })
}

fn segment_base(thread: &mut Thread, call: &SystemCall) -> Outcome {
    let [operation, argument, ..] = call.arguments;
    match operation {
        0x1001 | 0x1002 if argument >> 47 != 0 => return Some(Err(Errno(errno::EPERM))),
        0x1001 => thread.gs_base = argument,
        0x1002 => thread.fs_base = argument,
        0x1003 => return Some(memory::write(argument, &thread.fs_base).map(|()| 0)),
        0x1004 => return Some(memory::write(argument, &thread.gs_base).map(|()| 0)),
        // A hardware shadow stack would hold the cache's return addresses.
        0x5001..=0x5005 => return Some(Err(Errno(errno::EINVAL))),
        _ => return call.pass_on(thread),
    }
    Some(Ok(0))
}

/// Whether the string at this address is the link that, for the kernel, leads to us.
fn names_own_executable(path: usize) -> bool {
    memory::read(path) == Ok(*b"/proc/")
        && memory::read_string(path).is_ok_and(|path| load::is_own_link(path.to_bytes()))
}

fn with_own_executable(call: &SystemCall, index: usize) -> SystemCall {
    if names_own_executable(call.arguments[index]) {
        call.with(index, launch().executable.as_ptr() as usize)
    } else {
        *call
    }
}

fn read_own_link(buffer: usize, size: usize) -> Result<usize, Errno> {
    let path = launch().executable.to_bytes();
    let size = usize::try_from(size as i32).ok().filter(|&size| size > 0).ok_or(Errno(errno::EINVAL))?;
    let length = path.len().min(size);
    memory::write_bytes(buffer, &path[..length]).map(|()| length)
}
