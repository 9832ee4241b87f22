//! Whether the dynamic linker will preload a library into a program.

use crate::file::File;
use crate::syscall::{Errno, syscall};
use crate::{errno, linux};
use alloc::{ffi::CString, vec, vec::Vec};
use core::ffi::CStr;

/// Linux follows no more `#!` lines than this, and reads no more of each.
const MOST_SCRIPTS: usize = 5;
const LONGEST_LINE: usize = 256;
const DYNAMIC_LINKER: &[u8] = b"ld-linux-x86-64.so.2";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Unreadable(Errno),
    NoProgram,
    OtherMachine,
    Static,
    OtherLibc,
    Privileged,
}

impl core::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        out.write_str(match self {
            Self::Unreadable(Errno(errno::ENOENT)) => "does not exist",
            Self::Unreadable(_) => "cannot be read",
            Self::NoProgram => "is neither a program nor a script whose `#!` line leads to one",
            Self::OtherMachine => "is not an x86-64 program",
            Self::Static => "is statically linked, so it makes no library calls to intercept",
            Self::OtherLibc => "does not use glibc",
            Self::Privileged => "is set-uid, set-gid or has capabilities, so nothing can be preloaded into it",
        })
    }
}

/// What stands in the way, and in which file: the program, or a script's interpreter.
pub fn obstacle(program: &CStr) -> Option<(CString, Obstacle)> {
    let mut path = CString::from(program);
    for _ in 0..=MOST_SCRIPTS {
        match examine(&path) {
            Ok(interpreter) => path = interpreter?,
            Err(obstacle) => return Some((path, obstacle)),
        }
    }
    Some((program.into(), Obstacle::NoProgram))
}

/// Gives a script's interpreter.
fn examine(path: &CStr) -> Result<Option<CString>, Obstacle> {
    const X86_64: [u8; 2] = [62, 0];
    const SEGMENT_SIZE: usize = 56;
    const PT_INTERP: u32 = 3;
    // SAFETY: any bits are a `stat`, which the kernel fills.
    let status = unsafe {
        let mut status: linux::stat = core::mem::zeroed();
        syscall(linux::__NR_stat, [path.as_ptr() as usize, &raw mut status as usize]).map_err(Obstacle::Unreadable)?;
        status
    };
    if status.st_mode & linux::S_IFMT != linux::S_IFREG {
        return Err(Obstacle::NoProgram);
    }
    let file = File::open(path).map_err(Obstacle::Unreadable)?;
    let start = read_at(&file, 0, LONGEST_LINE);
    if let Some(line) = start.strip_prefix(b"#!") {
        let mut words = line.split(|byte| b" \t\n\0".contains(byte)).filter(|word| !word.is_empty());
        return words.next().and_then(|word| CString::new(word).ok()).map(Some).ok_or(Obstacle::NoProgram);
    }
    let header = start.first_chunk::<64>().filter(|it| it.starts_with(b"\x7fELF")).ok_or(Obstacle::NoProgram)?;
    if header[4] != 2 || header[18..20] != X86_64 {
        return Err(Obstacle::OtherMachine);
    }
    let word = |bytes: &[u8], index: usize| usize::from_le_bytes(bytes.as_chunks().0[index]);
    let segments = read_at(&file, word(header, 4), usize::from(word(header, 7) as u16) * SEGMENT_SIZE);
    let linker = segments.as_chunks::<SEGMENT_SIZE>().0.iter().find(|segment| word(*segment, 0) as u32 == PT_INTERP);
    match linker.map(|it| read_at(&file, word(it, 1), word(it, 4).saturating_sub(1).min(linux::PATH_MAX as usize))) {
        None if !path.to_bytes().ends_with(DYNAMIC_LINKER) => Err(Obstacle::Static),
        Some(linker) if !linker.ends_with(DYNAMIC_LINKER) => Err(Obstacle::OtherLibc),
        _ if gains_privileges(&file, &status) => Err(Obstacle::Privileged),
        _ => Ok(None),
    }
}

fn read_at(file: &File, offset: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    // SAFETY: the kernel writes within the buffer.
    let count =
        unsafe { syscall(linux::__NR_pread64, [file.descriptor(), bytes.as_mut_ptr() as usize, length, offset]) };
    bytes.truncate(count.unwrap_or(0));
    bytes
}

fn gains_privileges(file: &File, status: &linux::stat) -> bool {
    let capabilities = [file.descriptor(), c"security.capability".as_ptr() as usize];
    // SAFETY: the name is terminated, and with no buffer the kernel only gives a size.
    let (user, group, has_capabilities) = unsafe {
        (
            syscall(linux::__NR_getuid, []),
            syscall(linux::__NR_getgid, []),
            syscall(linux::__NR_fgetxattr, capabilities).is_ok(),
        )
    };
    let has = |bits: u32| status.st_mode & bits == bits;
    has(linux::S_ISUID) && user != Ok(status.st_uid as usize)
        || has(linux::S_ISGID | linux::S_IXGRP) && group != Ok(status.st_gid as usize)
        || has_capabilities && user != Ok(0)
}
