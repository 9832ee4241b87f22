//! Stops the program in gdb at a finding, and describes addresses for it.
//!
//! gdb attaches as a child of the process, which needs no privilege. Each stop hands it a script, by a descriptor in a
//! register, that selects the program's frame.

use crate::block::Block;
use crate::stacks::Caller;
use crate::{engine, modules, pools, reporter};
use alloc::{ffi::CString, format, string::String, vec::Vec};
use core::arch::naked_asm;
use core::ffi::CStr;
use core::fmt::Write;
use memtether_finding::raw::Question;
use memtether_sys::file::{File, Stderr};
use memtether_sys::syscall::syscall;
use memtether_sys::{Errno, linux, mutex::Mutex, once::Once, process, stack, threads};

/// In `rsi` at our own traps.
const MARK: usize = 0x6d65_6d74_6574_6872;

/// How many stops there have been. Threads take turns.
static STOPS: Mutex<u64> = Mutex::new(0);

/// By their numbers in DWARF, which end with the instruction pointer.
pub type Registers = [usize; 17];

/// Set by a translator: gives the program's registers at a finding, since they are not the processor's.
pub static TRANSLATED: Once<fn(Caller) -> Registers> = Once::new();

/// For gdb: `describe ADDRESS`, or `call (void)memtether_describe(ADDRESS)`.
#[unsafe(no_mangle)]
pub extern "C" fn memtether_describe(address: usize) {
    let known = || Block::at(address).filter(Block::was_ever_used).map(|block| block.describe());
    let block = || pools::piece_at(address).or_else(known).or_else(|| engine().variable_at(address));
    let _ = Stderr.write_str(&reporter::ask(|| Question::Address(address as u64, block())));
}

pub(crate) fn stop(caller: Caller, environment: &[CString]) {
    let mut stops = STOPS.lock();
    *stops += 1;
    let registers = TRANSLATED.get().map(|registers_at| registers_at(caller));
    let prepare = || {
        let script = script_file(&stop_script(*stops, caller, registers.is_some()))?;
        if !is_traced() {
            attach(environment, registers.is_some())?;
        }
        Ok::<_, Errno>(script)
    };
    match (stack::on_spare(prepare), &registers) {
        (Ok(script), Some(registers)) => memtether_translated_stop(script.descriptor(), MARK, registers),
        (Ok(script), None) => memtether_stop(script.descriptor(), MARK),
        (Err(_), _) => {
            _ = writeln!(Stderr, "memtether: gdb could not be started or could not attach, so the program goes on")
        }
    }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn memtether_stop(script: usize, mark: usize) {
    naked_asm!(".cfi_startproc", "int3", "ret", ".cfi_endproc")
}

/// Its unwind table says that it has interrupted the program, as a signal would, with these registers.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn memtether_translated_stop(script: usize, mark: usize, registers: &Registers) {
    naked_asm!(
        ".cfi_startproc simple",
        ".cfi_signal_frame",
        ".cfi_def_cfa rdx, 0",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16",
        ".cfi_offset \\number, 8 * \\number",
        ".endr",
        "int3",
        // At a `ret`, gdb would unwind by the stack and not by the table.
        "nop",
        "ret",
        ".cfi_endproc",
    )
}

fn script_file(text: &str) -> Result<File, Errno> {
    let file = File::in_memory(c"memtether")?;
    file.write_all(text.as_bytes()).map(|()| file)
}

/// gdb knows nothing of the modules that the translator has loaded.
fn stop_script(number: u64, caller: Caller, is_translated: bool) -> String {
    let mut script = format!("if $memtether_stop != {number}\nset $memtether_stop = {number}\n");
    let mut modules = modules::open();
    modules.refresh();
    let own_code = memtether_stop as extern "C" fn(usize, usize) as usize;
    for module in modules.loaded().filter(|module| is_translated && !module.range.contains(&own_code)) {
        // A name that is no file, such as `[vdso]`, would end the script.
        let is_file =
            |path: &&str| path.starts_with('/') && CString::new(*path).is_ok_and(|it| File::open(&it).is_ok());
        let Some(path) = str::from_utf8(&module.path).ok().filter(|it| !it.contains(char::is_control) && is_file(it))
        else {
            continue;
        };
        let (path, seen) =
            (path.replace('\\', "\\\\").replace('"', "\\\""), format!("$memtether_{:x}", module.range.start));
        let _ = writeln!(script, "if $_isvoid({seen})\nset {seen} = 1");
        let _ = writeln!(
            script,
            "pipe with confirm off -- add-symbol-file -o {:#x} \"{path}\" | cat >/dev/null\nend",
            module.bias
        );
    }
    script + &format!("while (unsigned long)$pc - {:#x} > 1\nup-silently\nend\nend\n", caller.address)
}

fn start_script(is_translated: bool) -> String {
    // The translator uses some signals itself.
    let signals = if is_translated { "pipe handle all nostop noprint pass | cat >/dev/null\n" } else { "" };
    let process = process::id();
    format!(
        "set $memtether_stop = 0\nset print inferior-events off\n{signals}\
         define describe\nif $argc != 1\necho Give one address, with no spaces in it.\\n\nelse\n\
         call (void)((void (*)(unsigned long)){:#x})((unsigned long)($arg0))\nend\nend\n\
         document describe\nSay which block an address is in, and where that was made and freed.\nend\n\
         define hook-stop\n\
         if !$_isvoid($_exitcode) || !$_isvoid($_exitsignal)\nquit\nend\n\
         if $rsi == {MARK:#x}\neval \"source /proc/{process}/fd/%d\", $rdi\nend\n\
         end\n",
        memtether_describe as extern "C" fn(usize) as usize
    )
}

fn is_traced() -> bool {
    let status = File::open(c"/proc/thread-self/status").and_then(|file| file.read_to_end()).unwrap_or_default();
    status.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"TracerPid:") && !line.ends_with(b"\t0"))
}

/// Returns once gdb is tracing this thread.
fn attach(environment: &[CString], is_translated: bool) -> Result<(), Errno> {
    const SET_PTRACER: usize = 0x5961_6d61;
    let (script, process) = (script_file(&start_script(is_translated))?, process::id());
    let words = format!("env gdb -q -p {process} -x /proc/{process}/fd/{} -ex continue", script.descriptor());
    let arguments: Vec<_> = words.split(' ').filter_map(|word| CString::new(word).ok()).collect();
    let list = |strings: &[CString]| Vec::from_iter(strings.iter().map(|it| it.as_ptr() as usize).chain([0]));
    let (path, arguments, environment): (&CStr, _, _) = (c"/usr/bin/env", list(&arguments), list(environment));
    // SAFETY: the first call lets our own descendants trace us. The child makes only one call, whose lists end in null.
    let gdb = unsafe {
        let _ = syscall(linux::__NR_prctl, [SET_PTRACER, process as usize]);
        match syscall(linux::__NR_fork, [])? {
            0 => {
                let _ = syscall(
                    linux::__NR_execve,
                    [path.as_ptr() as _, arguments.as_ptr() as _, environment.as_ptr() as _],
                );
                process::exit(127)
            }
            child => child,
        }
    };
    while !is_traced() {
        // SAFETY: no status is asked for.
        if unsafe { syscall(linux::__NR_wait4, [gdb, 0, linux::WNOHANG as usize, 0]) } != Ok(0) {
            return Err(Errno(memtether_sys::errno::ECHILD));
        }
        threads::nap();
    }
    // Attaching stops the thread in this nap, and it wakes once gdb has read the script.
    threads::nap();
    Ok(())
}
