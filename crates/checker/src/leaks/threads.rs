//! Which parts of threads' stacks hold only what was left behind.

use super::Running;
use crate::descriptor;
use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{PAGE, maps::Maps, process, program, threads::Interrupted};

/// Offsets from a thread pointer, in glibc's `struct pthread`: its links in a list of stacks, and the thread's id.
const LINKS: usize = 704;
const THREAD_ID: usize = LINKS + 16;
/// What a function may use below its stack pointer.
const RED_ZONE: usize = 128;
/// The allocator's frames take less than this.
const ALLOCATOR_FRAMES: usize = 2048;
const SYSTEM_CALL: [u8; 2] = [0x0f, 0x05];

static KNOWN: Lock<Known> = Lock::new(Known { stacks: BTreeMap::new(), held: Vec::new() });

struct Known {
    /// By thread pointer: the process that had the thread, and its stack.
    stacks: BTreeMap<usize, (u32, Range<usize>)>,
    held: Vec<usize>,
}

pub fn lock() -> &'static RawLock {
    KNOWN.raw()
}

/// Call as each thread but the first starts. Glibc keeps the stack when the thread has ended, with all that it held.
pub fn note_thread(thread_pointer: usize, stack: Range<usize>) {
    KNOWN.lock().stacks.insert(thread_pointer, (process::id(), stack));
}

/// Makes a root of a pointer that only the engine's own memory has, such as the argument of a thread.
pub fn hold(pointer: usize) {
    KNOWN.lock().held.push(pointer);
}

pub fn let_go(pointer: usize) {
    let held = &mut KNOWN.lock().held;
    held.iter().position(|&it| it == pointer).map(|index| held.swap_remove(index));
}

pub fn held() -> Vec<usize> {
    KNOWN.lock().held.clone()
}

/// A thread with its own stack, which is empty if it is not known.
pub fn with_stack(thread: Running) -> (Running, Range<usize>) {
    let noted = KNOWN.lock().stacks.get(&thread.thread_pointer).map(|(_, stack)| stack.clone());
    let first = || Maps::read().iter().find(|mapping| mapping.name == b"[stack]").map(|mapping| mapping.range);
    (thread, noted.or_else(first).unwrap_or_default())
}

/// A thread that a signal stopped may be in a leaf function, or hold only the descriptor of a block that it is making
/// or freeing. One that waits in `libc` does neither, and has only leftovers in its vector registers.
pub fn with_hidden_words(
    Interrupted { mut thread, instruction, vectors }: Interrupted,
    libc: &[Range<usize>],
) -> Running {
    let mut around = [0; 4];
    program::read(instruction - SYSTEM_CALL.len(), &mut around);
    if around.as_chunks().0.contains(&SYSTEM_CALL) && libc.iter().any(|code| code.contains(&instruction)) {
        return thread;
    }
    thread.registers.extend(vectors);
    thread.stack_pointer -= RED_ZONE;
    let mut frames = [0; ALLOCATOR_FRAMES];
    let count = program::read(thread.stack_pointer, &mut frames);
    let words = frames[..count].as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word));
    let described: Vec<_> = words.chain(thread.registers.clone()).filter_map(descriptor::heap_start_at).collect();
    thread.registers.extend(described);
    thread
}

/// A thread that is on a fiber or in a signal handler has all of its own stack kept.
pub fn dead_stack(running: &[(Running, Range<usize>)], is_complete: bool) -> Vec<Range<usize>> {
    let on_own_stack =
        running.iter().filter(|(thread, stack)| (stack.start..=stack.end).contains(&thread.stack_pointer));
    let mut dead: Vec<_> = on_own_stack.map(|(thread, stack)| stack.start..thread.stack_pointer).collect();
    for (&pointer, (process, stack)) in KNOWN.lock().stacks.iter() {
        let id = program::read_word(pointer + THREAD_ID).map(|id| id as i32);
        let has_ended = if is_complete {
            running.iter().all(|(thread, _)| thread.thread_pointer != pointer)
        } else {
            id.is_some_and(|id| id <= 0)
        };
        // The threads that a forked child lacks did not lose what they held.
        if has_ended && *process == process::id() && is_kept_by_libc(pointer) {
            let rest = pointer + LINKS..pointer.next_multiple_of(PAGE);
            // One that is detached names itself as its joiner. Until it is joined, its result can still be fetched.
            let is_detached = || rest.clone().step_by(8).any(|at| program::read_word(at) == Some(pointer));
            dead.push(stack.start..pointer);
            dead.extend((id == Some(-1) || is_detached()).then_some(rest));
        }
    }
    dead
}

/// Otherwise the memory may have been put to another use.
fn is_kept_by_libc(pointer: usize) -> bool {
    let next = program::read_word(pointer + LINKS);
    program::read_word(pointer) == Some(pointer)
        && next.and_then(|next| program::read_word(next.wrapping_add(8))) == Some(pointer + LINKS)
}
