//! How a preloaded library keeps out of programs that it is not wanted in.

use crate::libc;
use alloc::string::String;
use memtether_checker::reporter;
use memtether_sys::file;

pub fn start() {
    let Some(options) = reporter::options() else { return };
    let checks_itself = options.tool == memtether_options::ToolName::Memory && crate::calls::is_executable_checked();
    let has_left = (checks_itself || !options.trace_children) && leave_environment().is_some();
    if checks_itself && has_left {
        reporter::notice("this program was built by `memtether cc` and checks itself, so `--light` is not used");
        start_again();
    }
}

/// Takes this library out of the variable that children inherit.
fn leave_environment() -> Option<()> {
    let value = libc::variable("LD_PRELOAD")?;
    let mut entries = value.split_inclusive(|byte| b": ".contains(byte));
    let ours = entries.find(|entry| String::from_utf8_lossy(entry).contains("libmemtether-light"))?;
    let (start, rest) = (ours.as_ptr().expose_provenance(), ours.as_ptr_range().end.expose_provenance());
    // SAFETY: the environment's strings are writable, and this moves the end of one with its terminator.
    unsafe { (start as *mut u8).copy_from(rest as *const u8, value.as_ptr_range().end.addr() - rest + 1) };
    Some(())
}

/// No constructor has run yet, so nothing is done twice.
fn start_again() {
    let path = [&file::read_link(c"/proc/self/exe")[..], b"\0"].concat();
    // The kernel left them just above their count.
    let arguments = libc::main_stack_end() + size_of::<usize>();
    crate::replaced::exec::execve(path.as_ptr() as usize, arguments, libc::environment_list() as usize);
}
