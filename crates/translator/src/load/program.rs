//! Finding out what a path would run: an ELF file and its dynamic linker, perhaps after some scripts.

use super::elf::Elf;
use alloc::{borrow::ToOwned, ffi::CString, sync::Arc, vec::Vec};
use core::ffi::CStr;
use memtether_sys::{Errno, errno, file::File, linux, syscall::syscall};

/// The kernel's own limits.
const MOST_SCRIPTS: usize = 4;
const LONGEST_FIRST_LINE: usize = 256;

pub enum Problem {
    System(Errno),
    Unsupported(&'static str),
}

impl From<Errno> for Problem {
    fn from(error: Errno) -> Self {
        Self::System(error)
    }
}

pub struct Program {
    pub(super) elf: Arc<Elf>,
    pub(super) linker: Option<Arc<Elf>>,
    /// What takes the place of the first argument, if the path is a script's.
    script_arguments: Vec<CString>,
    /// Open for as long as the files may be mapped.
    files: Vec<File>,
}

impl Program {
    pub fn open(path: &CStr) -> Result<Self, Problem> {
        let (mut path, mut script_arguments) = (path.to_owned(), Vec::new());
        for _ in 0..=MOST_SCRIPTS {
            let file = open_executable(&path)?;
            let mut head = [0; LONGEST_FIRST_LINE];
            let length = file.read(&mut head)?;
            let Some(line) = head[..length].strip_prefix(b"#!") else { return Self::open_elf(file, script_arguments) };
            let words = interpreter(line).ok_or(Errno(errno::ENOEXEC))?;
            if script_arguments.is_empty() {
                script_arguments.push(path);
            }
            path = words[0].clone();
            script_arguments.splice(..0, words);
        }
        Err(Errno(errno::ELOOP).into())
    }

    fn open_elf(file: File, script_arguments: Vec<CString>) -> Result<Self, Problem> {
        let elf = Elf::view(file.descriptor())?;
        let linker_file = elf.linker().map(open_executable).transpose()?;
        let linker = linker_file.as_ref().map(|file| Elf::view(file.descriptor())).transpose()?;
        Ok(Self { elf, linker, script_arguments, files: [file].into_iter().chain(linker_file).collect() })
    }

    pub(super) fn arguments<'a>(&'a self, given: &[&'a CStr]) -> Vec<&'a CStr> {
        let replaced = usize::from(!self.script_arguments.is_empty());
        self.script_arguments.iter().map(CString::as_c_str).chain(given.iter().copied().skip(replaced)).collect()
    }

    pub fn path(&self) -> CString {
        self.elf.path.clone()
    }

    /// Whether the kernel would run it with rights that we cannot give it.
    pub fn is_privileged(&self) -> bool {
        let Ok(status) = status(self.files[0].descriptor()) else { return false };
        // SAFETY: the calls have no arguments and no effect.
        let [user, group] = [linux::__NR_geteuid, linux::__NR_getegid].map(|call| unsafe { syscall(call, []) });
        status.st_mode & linux::S_ISUID != 0 && user != Ok(status.st_uid as usize)
            || status.st_mode & linux::S_ISGID != 0 && group != Ok(status.st_gid as usize)
    }

    /// Whether `memtether cc` built it, or it is an engine.
    pub fn checks_itself(&self) -> bool {
        self.elf.has_own_runtime()
    }
}

pub(super) fn status(descriptor: usize) -> Result<linux::stat, Errno> {
    let mut status = core::mem::MaybeUninit::<linux::stat>::zeroed();
    // SAFETY: the kernel fills the buffer, which is nothing but integers.
    unsafe { syscall(linux::__NR_fstat, [descriptor, status.as_mut_ptr() as usize]).map(|_| status.assume_init()) }
}

fn open_executable(path: &CStr) -> Result<File, Problem> {
    // SAFETY: the path is terminated.
    unsafe { syscall(linux::__NR_access, [path.as_ptr() as usize, linux::X_OK as usize]) }?;
    let file = File::open(path).map_err(|error| match error {
        Errno(errno::EACCES) => Problem::Unsupported("it may be run but not read"),
        error => error.into(),
    })?;
    let is_regular = status(file.descriptor())?.st_mode & linux::S_IFMT == linux::S_IFREG;
    if is_regular { Ok(file) } else { Err(Errno(errno::EACCES).into()) }
}

/// The program that a script's first line names, and the rest of the line as one argument.
fn interpreter(line: &[u8]) -> Option<Vec<CString>> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let trim = |text: &[u8]| {
        let end = text.iter().rposition(|byte| !is_blank(byte))?;
        CString::new(&text[text.iter().position(|byte| !is_blank(byte))?..=end]).ok()
    };
    let line = trim(line.split(|&byte| matches!(byte, b'\n' | 0)).next()?)?;
    Some(line.to_bytes().splitn(2, is_blank).filter_map(trim).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_line_has_at_most_one_argument() {
        assert_eq!(
            interpreter(b" /usr/bin/env\t -S a b \nrest").unwrap(),
            [c"/usr/bin/env", c"-S a b"].map(CStr::to_owned)
        );
        assert_eq!(interpreter(b"/bin/sh").unwrap(), [c"/bin/sh".to_owned()]);
        assert_eq!(interpreter(b"  \n/bin/sh"), None);
    }
}
