//! File descriptors.

use crate::linux;
use crate::syscall::{Errno, retry, syscall};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A descriptor that is closed on `exec` and on drop.
pub struct File(usize);

impl File {
    pub fn open(path: &CStr) -> Result<Self, Errno> {
        // SAFETY: the path is terminated.
        retry(|| unsafe { syscall(linux::__NR_open, [path.as_ptr() as usize, linux::O_CLOEXEC as usize]) }).map(Self)
    }

    /// Fails if anything has that name.
    pub fn create_new(path: &CStr) -> Result<Self, Errno> {
        let flags = linux::O_CREAT | linux::O_EXCL | linux::O_CLOEXEC;
        // SAFETY: the path is terminated.
        retry(|| unsafe { syscall(linux::__NR_open, [path.as_ptr() as usize, flags as usize, 0o600]) }).map(Self)
    }

    /// A new file that exists only in memory.
    pub fn in_memory(name: &CStr) -> Result<Self, Errno> {
        // SAFETY: the name is terminated.
        unsafe { syscall(linux::__NR_memfd_create, [name.as_ptr() as usize, linux::MFD_CLOEXEC as usize]) }.map(Self)
    }

    pub fn descriptor(&self) -> usize {
        self.0
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<usize, Errno> {
        // SAFETY: the kernel writes within the buffer.
        retry(|| unsafe { syscall(linux::__NR_read, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) })
    }

    pub fn read_to_end(&self) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::new();
        loop {
            let filled = bytes.len();
            bytes.resize(filled + crate::PAGE, 0);
            let count = self.read(&mut bytes[filled..])?;
            bytes.truncate(filled + count);
            if count == 0 {
                return Ok(bytes);
            }
        }
    }

    pub fn write_all(&self, bytes: &[u8]) -> Result<(), Errno> {
        write_all(self.0, bytes)
    }

    pub fn rewind(&self) -> Result<(), Errno> {
        // SAFETY: no memory is involved.
        unsafe { syscall(linux::__NR_lseek, [self.0, 0, linux::SEEK_SET as usize]) }.map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { syscall(linux::__NR_close, [self.0]) };
    }
}

pub fn write_all(descriptor: usize, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        // SAFETY: the kernel reads within the slice.
        let count =
            retry(|| unsafe { syscall(linux::__NR_write, [descriptor, bytes.as_ptr() as usize, bytes.len()]) })?;
        bytes = &bytes[count..];
    }
    Ok(())
}

pub fn remove(path: &CStr) -> Result<(), Errno> {
    // SAFETY: the path is terminated.
    unsafe { syscall(linux::__NR_unlink, [path.as_ptr() as usize]) }.map(drop)
}

/// Standard error's descriptor, or that of a copy if the program has closed it.
static STANDARD_ERROR: AtomicU32 = AtomicU32::new(2);

pub(crate) fn standard_error() -> usize {
    STANDARD_ERROR.load(Relaxed) as usize
}

/// Keeps a copy of standard error, out of the program's way, if it is among these descriptors.
pub fn before_closing(descriptors: RangeInclusive<u32>) {
    const HIGHEST: u64 = 1023;
    let current = standard_error();
    if descriptors.contains(&(current as u32)) {
        let place = crate::process::limits(linux::RLIMIT_NOFILE)[0].saturating_sub(1).min(HIGHEST) as u32;
        // SAFETY: no memory is involved.
        let copy = || unsafe { syscall(linux::__NR_fcntl, [current, linux::F_DUPFD_CLOEXEC as usize, place as usize]) };
        let copy = (current == 2 && !descriptors.contains(&place)).then(copy).and_then(Result::ok);
        STANDARD_ERROR.store(copy.unwrap_or(2) as u32, Relaxed);
    }
}

/// Standard error, unbuffered.
pub struct Stderr;

impl core::fmt::Write for Stderr {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        write_all(standard_error(), text.as_bytes()).map_err(|_| core::fmt::Error)
    }
}

/// The working directory, or nothing if it has no name.
pub fn working_directory() -> Vec<u8> {
    let mut path = alloc::vec![0; linux::PATH_MAX as usize];
    // SAFETY: the kernel writes within the buffer.
    let with_terminator = unsafe { syscall(linux::__NR_getcwd, [path.as_mut_ptr() as usize, path.len()]) };
    path.truncate(with_terminator.map_or(0, |length| length - 1));
    path
}

/// The entries of a directory whose names are numbers, as those of threads and descriptors are.
pub fn numbered_entries(directory: &CStr) -> Vec<u32> {
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    let (mut numbers, mut buffer) = (Vec::new(), alloc::vec![0u8; crate::PAGE]);
    let Ok(directory) = File::open(directory) else { return numbers };
    // SAFETY: the kernel writes within the buffer.
    let read = |buffer: &mut [u8]| unsafe {
        syscall(linux::__NR_getdents64, [directory.0, buffer.as_mut_ptr() as usize, buffer.len()])
    };
    while let Ok(count @ 1..) = read(&mut buffer) {
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let name = CStr::from_bytes_until_nul(&rest[NAME..]).ok().and_then(|name| name.to_str().ok());
            numbers.extend(name.and_then(|name| name.parse::<u32>().ok()));
            rest = &rest[u16::from_ne_bytes([rest[LENGTH], rest[LENGTH + 1]]).into()..];
        }
    }
    numbers
}

/// The words of an open descriptor's `struct stat`.
fn status(descriptor: i32) -> Option<[usize; 18]> {
    let mut status = [0usize; 18];
    // SAFETY: the buffer is as large as `struct stat`.
    unsafe { syscall(linux::__NR_fstat, [descriptor as usize, status.as_mut_ptr() as usize]) }.ok()?;
    Some(status)
}

/// The device and inode of an open descriptor.
pub fn identity(descriptor: i32) -> Option<[usize; 2]> {
    status(descriptor).map(|[device, inode, ..]| [device, inode])
}

pub fn is_pipe(descriptor: i32) -> bool {
    status(descriptor).is_some_and(|[_, _, _, mode, ..]| mode as u32 & linux::S_IFMT == linux::S_IFIFO)
}

/// Empty if it cannot be read.
pub fn read_link(path: &CStr) -> Vec<u8> {
    let mut target = alloc::vec![0; linux::PATH_MAX as usize];
    // SAFETY: the path is terminated, and the kernel writes within the buffer.
    let length = unsafe { syscall(linux::__NR_readlink, [path.as_ptr() as _, target.as_mut_ptr() as _, target.len()]) };
    target.truncate(length.unwrap_or(0));
    target
}
