//! `exec`, which starts the engine again for the new program.

use super::{Outcome, SystemCall};
use crate::load::{self, Problem, Program, launch};
use crate::tool::tool;
use crate::{Thread, layout, memory, signals};
use alloc::{ffi::CString, format, vec::Vec};
use memtether_sys::linux::{self, AT_EMPTY_PATH, AT_FDCWD};
use memtether_sys::{Errno, errno};

/// The call is an `execveat`.
pub fn exec(thread: &mut Thread, call: &SystemCall) -> Outcome {
    let call = match prepare(thread, call) {
        Ok(call) => call,
        Err(error) => return Some(Err(error)),
    };
    tool().before_exec(thread);
    signals::block(thread).then_some(())?;
    signals::reveal_mask(thread);
    let is_followed = call.arguments[0] == launch().engine.as_ptr() as usize;
    let outcome =
        if is_followed { call.pass_on(thread) } else { layout::ALLOWANCE.waived_for(|| call.pass_on(thread)) };
    signals::block(thread);
    signals::set_mask(thread, thread.shared().inbox.mask());
    outcome
}

/// The call to make instead. Whatever would fail must fail here, while there is still a program to tell.
fn prepare(thread: &mut Thread, call: &SystemCall) -> Result<SystemCall, Errno> {
    let [directory, path, arguments, environment, flags, _] = call.arguments;
    let path = whole_path(directory as i32, memory::read_string(path)?, flags as u32)?;
    let is_followed = match Program::open(&path) {
        Ok(program) => launch().options.trace_children && !program.is_privileged(),
        Err(Problem::System(error)) => return Err(error),
        // The kernel may know better.
        Err(Problem::Unsupported(_)) => false,
    };
    if !is_followed {
        return Ok(super::with_own_executable(call, 1));
    }
    let (mut strings, environment) = (memory::read_strings(arguments)?, memory::read_strings(environment)?);
    let count = strings.len();
    strings.extend(environment.into_iter().chain(launch().variables(&path)));
    let mut pointers: Vec<usize> = strings.iter().map(|string| string.as_ptr() as usize).chain([0]).collect();
    pointers.insert(count, 0);
    let lists = [pointers.as_ptr() as usize, pointers[count + 1..].as_ptr() as usize];
    thread.exec_strings = (strings, pointers);
    Ok(SystemCall {
        number: linux::__NR_execve,
        arguments: [launch().engine.as_ptr() as usize, lists[0], lists[1], 0, 0, 0],
    })
}

/// A path that will still lead there after `exec` has closed descriptors.
fn whole_path(directory: i32, path: CString, flags: u32) -> Result<CString, Errno> {
    let bytes = path.to_bytes();
    if load::is_own_link(bytes) {
        return Ok(launch().executable.clone());
    }
    if bytes.starts_with(b"/") || directory == AT_FDCWD {
        return Ok(path);
    }
    if bytes.is_empty() && flags & AT_EMPTY_PATH == 0 {
        return Err(Errno(errno::ENOENT));
    }
    let mut whole = load::path_of(directory as usize).ok_or(Errno(errno::EBADF))?.into_bytes();
    if whole.ends_with(b" (deleted)") {
        // Such a file, as from `memfd_create`, has no name but its descriptor, which must then stay open.
        // SAFETY: no memory is involved.
        unsafe {
            memtether_sys::syscall::syscall(linux::__NR_fcntl, [directory as usize, linux::F_SETFD as usize, 0])
        }?;
        whole = format!("/proc/self/fd/{directory}").into_bytes();
    }
    if !bytes.is_empty() {
        whole.push(b'/');
        whole.extend_from_slice(bytes);
    }
    CString::new(whole).map_err(|_| Errno(errno::EINVAL))
}
