//! What system calls read and write.

mod queued;

pub use queued::kernel_may_have_filled;

use crate::contract::{Checked, Party};
use crate::state::{GENERAL, Local, Part};
use crate::{mappings, report, shadow};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use memtether_checker::{allocation, allocation::Function, calls::Site};
use memtether_contracts::{self as contracts, Argument, Contract, Program, Type};
use memtether_sys::linux::{self, *};
use memtether_sys::{Errno, PAGE, errno, file};
use memtether_translator::{Reg, SystemCall, Thread, memory};

/// How much counts as written at an argument that no rule describes.
const UNDESCRIBED: usize = 1024;

fn contract(number: u32) -> Option<Contract<'static>> {
    Contract::from_bytes(include!(concat!(env!("OUT_DIR"), "/syscalls.rs")))
}

pub fn before(thread: &mut Thread, call: &SystemCall) {
    if !thread.is_borrowing_memory {
        keep_standard_error(call);
    }
    queued::before(call);
    if matches!(call.number, linux::__NR_clone | linux::__NR_fork) {
        Local::of(thread).had_company = !memtether_translator::is_alone(thread);
    }
    if matches!(call.number, linux::__NR_mprotect | linux::__NR_pkey_mprotect) {
        allocation::note_protection(pages(call.arguments[0], call.arguments[1]));
    }
    let Some(contract) = contract(call.number) else { return };
    let place = report::here(thread);
    if thread.variant & GENERAL != 0 {
        let part = |register: Reg, size| Part { location: register as usize, offset: 0, size };
        for (index, (parameter, register)) in contract.parameters().zip(SystemCall::REGISTERS).enumerate() {
            let name = contract.parameter_name(index);
            let size = if matches!(parameter.ty, Type::Int | Type::Unsigned) || call.number == linux::__NR_fcntl {
                4
            } else {
                8
            };
            if !name.starts_with('_') || call.number == linux::__NR_fcntl && takes_argument(call.arguments[1] as u32) {
                report::require_register(thread, place, contract.name(), (index, name), part(register, size));
            }
        }
    }
    let mut checked = Checked::new(thread, Site { contract, caller: place }, Party::Kernel);
    if matches!(call.number, linux::__NR_poll | linux::__NR_ppoll) {
        require_polled(call.arguments[0], call.arguments[1], &mut checked);
    }
    contracts::before(contract, &call.arguments.map(|it| Argument::untyped(it as u64)), &mut checked);
}

/// Whether a command of `fcntl` is known to read the third argument.
fn takes_argument(command: u32) -> bool {
    let setters = [F_SETFD, F_SETFL, F_SETOWN, F_SETSIG, F_SETLEASE, F_SETPIPE_SZ, F_ADD_SEALS, F_NOTIFY];
    [F_DUPFD, F_DUPFD_CLOEXEC].iter().chain(&setters).any(|&it| it == command)
}

/// The kernel reads each entry's descriptor, and its events unless that is negative.
fn require_polled(entries: usize, count: usize, checked: &mut Checked) {
    let count = count.min(shadow::room(entries).unwrap_or(usize::MAX) / 8);
    let entries = (0..count).map(|index| entries.wrapping_add(8 * index));
    for (entry, descriptor) in entries.map_while(|entry| Some((entry, memory::read::<i32>(entry).ok()?))) {
        checked.require_written(0, entry as u64, if descriptor < 0 { 4 } else { 6 });
    }
}

pub fn after(thread: &mut Thread, call: &SystemCall, result: Result<usize, Errno>) {
    let contract = contract(call.number);
    if let Some(contract) = contract {
        let checked = |party| Checked::new(thread, Site { contract, caller: report::here(thread) }, party);
        let arguments = call.arguments.map(|it| Argument::untyped(it as u64));
        match result {
            Ok(result) if contract.has_after() => {
                contracts::after(contract, &arguments, result as u64, &mut checked(Party::Kernel));
            }
            Err(Errno(errno::EFAULT)) if !may_be_probe(call) => {
                contracts::before(contract, &arguments, &mut checked(Party::Refusing));
            }
            _ => {}
        }
    }
    let is_undescribed =
        |index: usize| contract.is_none_or(|it| index < it.parameter_count() && it.parameter(index).undescribed);
    (0..6).filter(|&index| is_undescribed(index)).for_each(|index| define(call.arguments[index], UNDESCRIBED));
    if let Ok(result) = result {
        follow(thread, call, result);
        queued::after(call, result);
    }
}

/// Unwinders and crash handlers make these calls to learn whether an address can be read.
#[expect(non_upper_case_globals, reason = "the kernel's names")]
fn may_be_probe(call: &SystemCall) -> bool {
    match call.number {
        __NR_rt_sigprocmask | __NR_access | __NR_futex | __NR_process_vm_readv | __NR_process_vm_writev => true,
        __NR_write => call.arguments[0] > 2 && file::is_pipe(call.arguments[0] as i32),
        _ => false,
    }
}

/// Many programs close it on their way out, before their leaks have been reported.
#[expect(non_upper_case_globals, reason = "the kernel's names")]
fn keep_standard_error(call: &SystemCall) {
    let [first, second, ..] = call.arguments.map(|it| it as u32);
    match call.number {
        __NR_close => file::before_closing(first..=first),
        __NR_close_range if call.arguments[2] == 0 => file::before_closing(first..=second),
        __NR_dup2 | __NR_dup3 if second != 2 => file::before_closing(second..=second),
        _ => {}
    }
}

fn define(address: usize, length: usize) {
    if address >= PAGE {
        shadow::define(address..address.saturating_add(length));
    }
}

fn pages(start: usize, length: usize) -> Range<usize> {
    start..start.saturating_add(length).checked_next_multiple_of(PAGE).unwrap_or(usize::MAX)
}

/// What a call that succeeded has done, and a contract cannot say.
#[expect(non_upper_case_globals, reason = "the kernel's names")]
fn follow(thread: &Thread, call: &SystemCall, result: usize) {
    let [first, second, third, flags, ..] = call.arguments;
    let renew = |pages: Range<usize>| {
        mappings::remove(pages.clone());
        shadow::reset(pages);
    };
    match call.number {
        __NR_mmap => {
            renew(pages(result, second));
            if flags as u32 & (MAP_ANONYMOUS | MAP_FIXED | MAP_STACK | MAP_GROWSDOWN) == MAP_ANONYMOUS
                && third as u32 & PROT_WRITE != 0
            {
                mappings::add(thread, result..result + second, Function::Mmap);
            }
        }
        __NR_shmat => {
            let size = memtether_sys::memory::shared_segment_size(first).unwrap_or(0);
            renew(pages(result, size));
            mappings::add(thread, result..result + size, Function::Shmat);
        }
        __NR_shmdt => mappings::remove(first..first + 1),
        __NR_munmap => renew(pages(first, second)),
        __NR_mremap => {
            let was_watched = mappings::room(first).is_some();
            [pages(first, second), pages(result, third)].into_iter().for_each(mappings::remove);
            let kept = second.min(third);
            if result != first {
                shadow::reset(pages(result, kept));
                crate::origins::copy_with_shadow(result, first, kept);
                shadow::reset(pages(first, second));
            }
            shadow::reset(pages(result, kept).end..pages(result, third).end);
            if was_watched {
                mappings::add(thread, result..result + third, Function::Mremap);
            }
        }
        __NR_madvise if [MADV_DONTNEED, MADV_REMOVE].contains(&(third as u32)) => shadow::reset(pages(first, second)),
        __NR_brk => {
            static END: core::sync::atomic::AtomicUsize = core::sync::atomic::AtomicUsize::new(0);
            let former = END.swap(result, Relaxed);
            shadow::reset(pages(result, 0).end..pages(former.max(result), 0).end);
        }
        __NR_setrlimit | __NR_prlimit64 => {
            allocation::LIMIT.store(memtether_translator::address_space_limit(), Relaxed);
        }
        __NR_ioctl => ioctl(second as u32, third),
        __NR_recvmmsg => (0..result).for_each(|index| queued::define_message(second + index * 64)),
        __NR_vmsplice => queued::define_vector(second, third),
        _ => {}
    }
}

/// Most requests say in their numbers how much they fill. The oldest, for terminals and sockets, do not.
fn ioctl(request: u32, argument: usize) {
    const FILLS: u32 = 2;
    const GET_INTERFACES: u32 = 0x8912;
    const SOCKET_REQUESTS: Range<u32> = 0x8910..0x8c00;
    const FILE_EXTENTS: u32 = 0xc020_660b;
    let (direction, size) = (request >> 30, request as usize >> 16 & 0x3fff);
    let field = |offset: usize| memory::read::<usize>(argument.wrapping_add(offset)).unwrap_or(0);
    match request {
        GET_INTERFACES => define(field(8), field(0) as u32 as usize),
        FILE_EXTENTS => define(argument, size + 56 * (field(20) as u32 as usize)),
        // These are the requests that the table has.
        0x5401..=0x541b | 0x5421 | 0x5429 | 0x5450 | 0x5451 => {}
        _ if SOCKET_REQUESTS.contains(&request) => {
            define(argument, 40);
            define(field(16), UNDESCRIBED);
        }
        _ if direction == 0 => define(argument, UNDESCRIBED),
        _ if direction & FILLS != 0 => define(argument, size),
        _ => {}
    }
}
