//! Checked libraries in a program that was not built with us, and so has bound every allocation to libc's.
//!
//! Only the checked modules are pointed at our allocator. Blocks pass both ways, so everyone's releases go by the address.

use crate::calls::elf::with_modules;
use crate::calls::{divert, is_checked};
use crate::export::caller;
use crate::replaced::malloc;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use memtether_abi::layout::GRANULE;
use memtether_checker::allocation::{Family, Function};
use memtether_checker::heap::{self, Flags};
use memtether_checker::{leaks, modules, space};
use memtether_sys::{lock::Lock, threads};

/// The host could undo these behind our back, so a checked module keeps libc's.
const LEFT_ALONE: [&[u8]; 6] = [b"mmap", b"mmap64", b"munmap", b"mremap", b"shmat", b"shmdt"];
const CXX_LIBRARIES: [&[u8]; 2] = [b"libstdc++.so", b"libc++"];

static IS_ON: AtomicBool = AtomicBool::new(false);
/// Libc's own, in the order of `releases`.
static FOREIGN: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
/// Where checked modules are, or have been.
static CHECKED: Lock<Vec<Range<usize>>> = Lock::new(Vec::new());

fn releases() -> [(&'static [u8], usize); 3] {
    [
        (b"free", host_free as *const () as usize),
        (b"realloc", host_realloc as *const () as usize),
        (b"malloc_usable_size", malloc::malloc_usable_size as *const () as usize),
    ]
}

/// Gives false, and changes nothing, unless the process uses libc's allocator.
pub fn start() -> bool {
    divert(&releases(), &FOREIGN, || IS_ON.store(true, Relaxed))
}

/// Whether a definition of one of C++'s operators is only the standard one, which ours can stand for.
pub fn is_standard_operator(address: usize) -> bool {
    IS_ON.load(Relaxed) && modules::open().named(&CXX_LIBRARIES).iter().any(|library| library.contains(&address))
}

/// Call with an address in a module whose constructors are about to run.
pub fn adopt(address: usize) {
    if !IS_ON.load(Relaxed) {
        return;
    }
    with_modules(|modules| {
        let at = |address: usize| modules.iter().find(|module| module.range.contains(&address));
        let (module, own) = at(address).filter(|it| is_checked(it)).zip(at(adopt as fn(usize) as usize))?;
        let ours = |name: &[u8]| match name {
            b"strdup" => Some(strdup as *const () as usize),
            b"strndup" => Some(strndup as *const () as usize),
            _ if LEFT_ALONE.contains(&name) || module.defines(name) => None,
            _ => own.function(name, None),
        };
        module.rewrite(
            &module.slots().filter_map(|slot| ours(module.name_of(&slot)).map(|it| (slot, it))).collect::<Vec<_>>(),
        );
        CHECKED.lock().push(module.range.clone());
        Some(())
    });
}

/// A library that was loaded along with a checked one may allocate from us on the host's behalf.
pub fn ignore_hosts_blocks() {
    if IS_ON.load(Relaxed) {
        let checked = CHECKED.lock().clone();
        let is_checked = |address: &usize| checked.iter().any(|module| module.contains(address));
        let is_hosts = |slot: &heap::Slot| !slot.allocated().addresses().iter().any(is_checked);
        heap::live_blocks().filter(is_hosts).for_each(|slot| slot.add_flag(Flags::IGNORED));
    }
}

/// Gives its stack. Asking libc for that allocates, which is safe only here, where its blocks are not ours.
pub fn note_hosts_thread() -> Option<Range<usize>> {
    let stack = IS_ON.load(Relaxed).then(crate::libc::own_stack)??;
    leaks::note_thread(threads::thread_pointer(), stack.clone());
    Some(stack)
}

/// Whether a block is libc's.
#[inline(always)]
pub fn is_foreign(address: usize) -> bool {
    IS_ON.load(Relaxed) && !space::range().contains(&address)
}

type Release = extern "C" fn(usize, usize) -> usize;

fn foreign(index: usize) -> Release {
    // SAFETY: it is one of `releases`. They take one or two words, and give one or none.
    unsafe { core::mem::transmute::<usize, Release>(FOREIGN[index].load(Relaxed)) }
}

pub fn free(address: usize) {
    foreign(0)(address, 0);
}

pub fn realloc(address: usize, size: usize) -> usize {
    foreign(1)(address, size)
}

pub fn usable_size(address: usize) -> usize {
    foreign(2)(address, 0)
}

/// The host's `operator delete` ends in `free` too, so the family cannot be checked.
#[inline(never)]
extern "C" fn host_free(address: usize) {
    let Some(slot) = heap::slot_at(address) else { return free(address) };
    let families = [(Family::New, Function::Delete), (Family::NewArray, Function::DeleteArray)];
    let function = families.into_iter().find(|row| slot.is_live() && slot.flags().is_of(row.0)).map(|row| row.1);
    malloc::release(caller(), function.unwrap_or(Function::Free), address, None);
}

/// What the host makes from null is its own.
#[unsafe(naked)]
extern "C" fn host_realloc() {
    core::arch::naked_asm!("test rdi, rdi", "jnz {}", "jmp [rip + {} + 8]", sym malloc::realloc, sym FOREIGN)
}

#[inline(never)]
extern "C" fn strdup(text: *const c_char) -> usize {
    // SAFETY: the program passes a string.
    duplicate(caller(), unsafe { CStr::from_ptr(text) }.to_bytes())
}

#[inline(never)]
extern "C" fn strndup(text: *const u8, limit: usize) -> usize {
    // SAFETY: the program passes a string, or that many bytes.
    duplicate(caller(), unsafe {
        core::slice::from_raw_parts(text, (0..limit).take_while(|&at| *text.add(at) != 0).count())
    })
}

fn duplicate(caller: memtether_checker::stacks::Caller, text: &[u8]) -> usize {
    let copy = malloc::allocate(caller, Function::Malloc, text.len() + 1, GRANULE);
    if copy != 0 {
        // SAFETY: the block is new, and that large.
        unsafe {
            (copy as *mut u8).copy_from_nonoverlapping(text.as_ptr(), text.len());
            (copy as *mut u8).add(text.len()).write(0);
        }
    }
    copy
}
