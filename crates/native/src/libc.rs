//! The little of libc that the runtime uses.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::ops::Range;
use memtether_sys::Errno;

#[link(name = "c")]
unsafe extern "C" {
    static environ: *const *const c_char;
    safe static __libc_stack_end: usize;
    safe fn __errno_location() -> *mut c_int;
    safe fn pthread_self() -> usize;
    pub safe fn pthread_key_create(key: &mut c_uint, destructor: extern "C" fn(usize)) -> c_int;
    pub safe fn pthread_setspecific(key: c_uint, value: usize) -> c_int;
    pub safe fn __register_atfork(
        prepare: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        module: usize,
    ) -> c_int;
    pub safe fn __cxa_at_quick_exit(function: extern "C" fn(), module: usize) -> c_int;
    pub safe fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: usize) -> c_int;
    pub safe fn abort() -> !;
    pub safe fn exit(status: c_int) -> !;
    pub safe fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn pthread_getattr_np(thread: usize, attributes: &mut ThreadAttributes) -> c_int;
    fn pthread_attr_getstack(attributes: &ThreadAttributes, start: &mut usize, size: &mut usize) -> c_int;
    fn pthread_attr_destroy(attributes: &mut ThreadAttributes) -> c_int;
    fn strdup(text: *const c_char) -> usize;
}

type ThreadAttributes = [usize; 7];

pub fn errno() -> c_int {
    // SAFETY: it is this thread's own variable.
    unsafe { *__errno_location() }
}

pub fn set_errno(Errno(number): Errno) {
    // SAFETY: it is this thread's own variable.
    unsafe { *__errno_location() = number as c_int };
}

/// A system call's result as libc gives it.
pub fn result(result: Result<usize, Errno>) -> usize {
    result.inspect_err(|&error| set_errno(error)).unwrap_or(usize::MAX)
}

pub fn environment_list() -> *const *const c_char {
    // SAFETY: it only copies the pointer.
    unsafe { environ }
}

pub fn environment() -> impl Iterator<Item = &'static CStr> {
    // SAFETY: it is such a list, and the program itself must not change it at start-up or as it starts another.
    unsafe { strings(environment_list()) }
}

/// # Safety
/// It must be null, or a list of strings that ends in null.
pub unsafe fn strings(list: *const *const c_char) -> impl Iterator<Item = &'static CStr> {
    // SAFETY: the caller's promise.
    (0..).map_while(move |index| unsafe {
        (!list.is_null()).then(|| *list.add(index)).filter(|it| !it.is_null()).map(|it| CStr::from_ptr(it))
    })
}

pub fn variable(name: &str) -> Option<&'static [u8]> {
    environment().find_map(|entry| entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

/// Just above the main thread's first frame.
pub fn main_stack_end() -> usize {
    __libc_stack_end
}

/// Of a thread other than the main one. It allocates, and takes a lock of the thread's.
pub fn own_stack() -> Option<Range<usize>> {
    let (mut attributes, mut start, mut size) = (ThreadAttributes::default(), 0, 0);
    // SAFETY: the attributes are used only once they have been filled.
    unsafe {
        (pthread_getattr_np(pthread_self(), &mut attributes) == 0).then(|| {
            pthread_attr_getstack(&attributes, &mut start, &mut size);
            pthread_attr_destroy(&mut attributes);
            start..start + size
        })
    }
}

/// A block from whichever `malloc` libc itself calls.
pub fn sample_block() -> usize {
    // SAFETY: the text is terminated.
    unsafe { strdup(core::hint::black_box(c"".as_ptr())) }
}

#[cfg(not(feature = "static-link"))]
pub use dynamic::{first_definition, next_definition, next_version};

/// Names end in a null byte. The result is zero if there is no such symbol.
#[cfg(not(feature = "static-link"))]
mod dynamic {
    const RTLD_DEFAULT: isize = 0;
    const RTLD_NEXT: isize = -1;

    unsafe extern "C" {
        safe fn dlsym(handle: isize, name: *const u8) -> usize;
        safe fn dlvsym(handle: isize, name: *const u8, version: *const core::ffi::c_char) -> usize;
    }

    pub fn first_definition(name: &str) -> usize {
        // `dlsym` goes by its return address, so this must not be a tail call.
        core::hint::black_box(dlsym(RTLD_DEFAULT, name.as_ptr()))
    }

    pub fn next_version(name: &str, version: Option<&core::ffi::CStr>) -> usize {
        version.map_or_else(
            || next_definition(name),
            |it| core::hint::black_box(dlvsym(RTLD_NEXT, name.as_ptr(), it.as_ptr())),
        )
    }

    /// In a program that was not built with us, libc may come before us.
    pub fn next_definition(name: &str) -> usize {
        Some(dlsym(RTLD_NEXT, name.as_ptr())).filter(|&it| it != 0).unwrap_or_else(|| first_definition(name))
    }
}
