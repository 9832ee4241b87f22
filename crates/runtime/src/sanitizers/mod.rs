//! The sanitizers' interface, which sources call when they see `__SANITIZE_ADDRESS__`.

pub mod allocator;
mod containers;

use crate::judge::Pointer;
use crate::uninit::bits;
use crate::{shadow, thread};
use core::ffi::{CStr, c_char, c_int};
use core::fmt::Write;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memtether_abi::Bytes;
use memtether_checker::stacks::{self, Caller};
use memtether_checker::{descriptor::Descriptor, pools, reporter, space::Area};
use memtether_finding::raw::Question;
use memtether_native::caller;
use memtether_sys::file::Stderr;

/// Defines functions that have nothing to do here, and that give zero.
macro_rules! needless {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            0
        }
    )*};
}

needless! {
    // Stacks may be switched and unwound without telling us.
    __asan_handle_no_return __sanitizer_start_switch_fiber __sanitizer_finish_switch_fiber
    __msan_start_switch_fiber __msan_finish_switch_fiber __asan_suppress_fake_stack __asan_unsuppress_fake_stack
    // They serve machinery that we do not have.
    __asan_poison_cxx_array_cookie __sanitizer_copy_contiguous_container_annotations __sanitizer_sandbox_on_notify
    __sanitizer_purge_allocator __sanitizer_get_unmapped_bytes __asan_print_accumulated_stats
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_set_death_callback(callback: Option<extern "C" fn()>) {
    *reporter::DEATH_CALLBACK.lock() = callback;
    memtether_native::show_fault_handler();
}

#[unsafe(no_mangle)]
extern "C" fn __asan_set_death_callback(callback: Option<extern "C" fn()>) {
    __sanitizer_set_death_callback(callback);
}

/// Of the threads that would report a crash, only the first is told to.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_acquire_crash_state() -> c_int {
    static IS_FREE: AtomicBool = AtomicBool::new(true);
    IS_FREE.swap(false, Relaxed).into()
}

#[unsafe(no_mangle)]
extern "C" fn __asan_report_present() -> c_int {
    reporter::has_findings().into()
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_print_stack_trace() {
    let caller = caller();
    let stack = || thread::with(|state| stacks::frames(&stacks::addresses(&state.checker, caller, stacks::DEEPEST)));
    let _ = Stderr.write_str(&reporter::ask(|| Question::Stack(stack())));
}

/// `after` is a return address.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sanitizer_symbolize_pc(after: usize, format: *const c_char, buffer: *mut u8, room: usize) {
    // SAFETY: the caller passes a string.
    let format = unsafe { CStr::from_ptr(format) }.to_string_lossy().into();
    let text = reporter::ask(|| Question::Code(stacks::frames(&[after.wrapping_sub(1)])[0], format));
    // The answer is a list of strings that an empty one ends.
    let mut bytes = [text.as_bytes(), &[0, 0]].concat();
    bytes.truncate(room);
    bytes.last_mut().into_iter().for_each(|last| *last = 0);
    // SAFETY: the caller has this much room.
    unsafe { buffer.copy_from(bytes.as_ptr(), bytes.len()) };
    bits::clear(buffer as usize..buffer as usize + bytes.len());
}

/// Abseil and others go through these, in place of `memcpy`, when they see a sanitizer.
macro_rules! unaligned {
    ($($load:ident $store:ident $type:ty,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $load(from: *const $type) -> $type {
            check(from as usize, size_of::<$type>(), false, caller());
            // SAFETY: the access is the program's own.
            unsafe { from.read_unaligned() }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $store(to: *mut $type, value: $type) {
            check(to as usize, size_of::<$type>(), true, caller());
            // SAFETY: the access is the program's own.
            unsafe { to.write_unaligned(value) };
            bits::clear(to as usize..to as usize + size_of::<$type>());
        }
    )*};
}

unaligned! {
    __sanitizer_unaligned_load16 __sanitizer_unaligned_store16 u16,
    __sanitizer_unaligned_load32 __sanitizer_unaligned_store32 u32,
    __sanitizer_unaligned_load64 __sanitizer_unaligned_store64 u64,
}

#[inline]
fn check(address: usize, size: usize, writes: bool, caller: Caller) {
    let owner = shadow::block_at(address);
    if !Descriptor::of(owner).admits(address, size) || pools::first_poisoned(pools::span(address, size)).is_some() {
        Pointer { address, base: address, owner }.check(Bytes { size: size as u64, writes }, caller);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __asan_load_cxx_array_cookie(cookie: &usize) -> usize {
    *cookie
}

/// A garbage collector passes this back with each word of the real stack, to find the locals that are not on it.
#[unsafe(no_mangle)]
extern "C" fn __asan_get_current_fake_stack() -> usize {
    Area::Locals.range().start
}

/// Gives where on the real stack a local belongs, and its two ends.
#[unsafe(no_mangle)]
extern "C" fn __asan_addr_is_in_fake_stack(
    _stack: usize,
    address: usize,
    start: Option<&mut usize>,
    end: Option<&mut usize>,
) -> usize {
    let slot = Area::Locals.range().contains(&address).then(|| Descriptor::of(shadow::block_at(address)));
    let Some(slot) = slot.filter(|slot| slot.is_live()) else { return 0 };
    start.into_iter().for_each(|start| *start = slot.start.get());
    end.into_iter().for_each(|end| *end = slot.end.get());
    slot.history.get()
}
