//! LLVM's OpenMP runtime synchronises by code that has no checks, and says how through its tool interface, OMPT.

use super::annotations::{__memtether_heed, __memtether_ignore};
use super::with;
use core::cell::Cell;
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use memtether_races::{Key, forget};
use memtether_sys::{linux, syscall::syscall};

const BEGIN: u32 = 1;

static SERIALS: AtomicU32 = AtomicU32::new(1);
static TASK_MEMORY: AtomicUsize = AtomicUsize::new(0);

/// The word that the runtime keeps for us in a region or a task.
type Data<'a> = Option<&'a Cell<u64>>;

/// A parallel region, or a task in one: which region, which of two barriers comes next, and which explicit task.
#[derive(Clone, Copy)]
struct Task(u64);

/// The objects of a region.
#[derive(Clone, Copy)]
enum Object {
    Fork,
    EvenBarrier,
    OddBarrier,
    FinishedTasks,
}

impl Task {
    const ODD: u64 = 1;
    const HAS_DEPENDENCES: u64 = 2;
    const REGION: u64 = 0xffff_fffc;

    fn of(data: Data) -> Self {
        Self(data.map_or(0, Cell::get))
    }

    fn key(self, object: Object) -> Key {
        Key::numbered((self.0 & Self::REGION) as usize | object as usize)
    }

    fn barrier(self) -> Key {
        self.key(if self.0 & Self::ODD == 0 { Object::EvenBarrier } else { Object::OddBarrier })
    }

    fn own(self) -> Option<Key> {
        (self.0 >> 32 != 0).then(|| Key::numbered((self.0 >> 32 | 1 << 32) as usize))
    }
}

fn acquire(key: Key) {
    with(|watched| watched.thread.acquire(key));
}

fn release(key: Key) {
    with(|watched| watched.thread.release(key));
}

fn remove(key: Key) {
    with(|_| key.remove());
}

extern "C" fn parallel_begin(_: Data, _: usize, region: Data) {
    region.inspect(|region| region.set(u64::from(SERIALS.fetch_add(1, Relaxed) << 2)));
    release(Task::of(region).key(Object::Fork));
}

extern "C" fn parallel_end(region: Data) {
    for object in [Object::Fork, Object::EvenBarrier, Object::OddBarrier, Object::FinishedTasks] {
        acquire(Task::of(region).key(object));
        remove(Task::of(region).key(object));
    }
}

extern "C" fn implicit_task(endpoint: u32, region: Data, task: Data) {
    if endpoint == BEGIN {
        task.inspect(|task| task.set(Task::of(region).0));
        acquire(Task::of(region).key(Object::Fork));
    }
}

extern "C" fn sync_region(kind: u32, endpoint: u32, region: Data, data: Data) {
    const TASKWAIT: u32 = 5;
    const TASKGROUP: u32 = 6;
    let task = Task::of(data);
    match (kind, endpoint) {
        (TASKWAIT | TASKGROUP, BEGIN) => {}
        (TASKWAIT | TASKGROUP, _) => acquire(task.key(Object::FinishedTasks)),
        (_, BEGIN) => release(task.barrier()),
        // A worker leaves its region's last barrier only as the next region begins.
        _ if region.is_none() => {}
        _ => {
            acquire(task.barrier());
            data.inspect(|data| data.set(task.0 ^ Task::ODD));
        }
    }
}

extern "C" fn task_create(parent: Data, _: usize, data: Data, _: u32, has_dependences: u32) {
    let inherited = Task::of(parent).0 & (Task::REGION | Task::ODD);
    let dependences = if has_dependences != 0 { Task::HAS_DEPENDENCES } else { 0 };
    data.inspect(|data| data.set(u64::from(SERIALS.fetch_add(1, Relaxed)) << 32 | inherited | dependences));
    Task::of(data).own().into_iter().for_each(release);
}

extern "C" fn task_schedule(prior: Data, status: u32, next: Data) {
    const YIELDED: u32 = 2;
    const SWITCHED: u32 = 7;
    const WAITED: u32 = 8;
    let (prior, next) = (Task::of(prior), Task::of(next));
    match (status, prior.own()) {
        (_, None) => {}
        // An untied task may go on in another thread.
        (YIELDED | SWITCHED, Some(own)) => release(own),
        (WAITED, Some(own)) => {
            acquire(prior.key(Object::FinishedTasks));
            remove(own);
        }
        (_, Some(own)) => {
            release(prior.barrier());
            release(prior.key(Object::FinishedTasks));
            remove(own);
            forget_task_memory();
        }
    }
    next.own().into_iter().for_each(acquire);
    if next.0 & Task::HAS_DEPENDENCES != 0 {
        acquire(next.key(Object::FinishedTasks));
    }
}

/// The runtime recycles a task's memory by itself.
fn forget_task_memory() {
    /// The task's header, which compiled code also reads and writes, lies before what the runtime tells of.
    const HEADER: usize = 64;
    type Get = extern "C" fn(&mut usize, &mut usize, u32) -> u32;
    // SAFETY: it is null or the runtime's `ompt_get_task_memory`.
    if let Some(get) = unsafe { core::mem::transmute::<usize, Option<Get>>(TASK_MEMORY.load(Relaxed)) } {
        let (mut start, mut size) = (0, 0);
        get(&mut start, &mut size, 0);
        forget(start.saturating_sub(HEADER)..start + size);
    }
}

/// An iteration of an `ordered` loop says that it is done, or has waited for another.
extern "C" fn dependences(task: Data, first: &[usize; 2], count: u32) {
    const SOURCE: u32 = 5;
    const SINK: u32 = 6;
    match (count > 0).then(|| first[1] as u32) {
        Some(SOURCE) => release(Task::of(task).key(Object::FinishedTasks)),
        Some(SINK) => acquire(Task::of(task).key(Object::FinishedTasks)),
        _ => {}
    }
}

/// We hear of a release only after it, so the next holder may have to wait for that.
extern "C" fn mutex_acquired(_: u32, lock: usize) {
    const MOST_TRIES: usize = 1 << 20;
    let key = Key::numbered(1 << 62 | lock);
    for _ in (0..MOST_TRIES).take_while(|_| with(|_| key.set_taken(true)) == Some(true)) {
        // SAFETY: it has no arguments.
        let _ = unsafe { syscall(linux::__NR_sched_yield, []) };
    }
    acquire(key);
}

extern "C" fn mutex_released(_: u32, lock: usize) {
    let key = Key::numbered(1 << 62 | lock);
    release(key);
    with(|_| key.set_taken(false));
}

/// The runtime combines the threads' values under locks and flags of its own.
extern "C" fn reduction(_: u32, endpoint: u32) {
    if endpoint == BEGIN { __memtether_ignore() } else { __memtether_heed() }
}

extern "C" fn initialize(lookup: extern "C" fn(*const c_char) -> usize) -> u32 {
    let find = |name: &CStr| lookup(name.as_ptr());
    // SAFETY: the interface gives the function this type.
    let set =
        unsafe { core::mem::transmute::<usize, Option<extern "C" fn(u32, *const ())>>(find(c"ompt_set_callback")) };
    let Some(set) = set else { return 0 };
    TASK_MEMORY.store(find(c"ompt_get_task_memory"), Relaxed);
    set(3, parallel_begin as _);
    set(4, parallel_end as _);
    set(5, task_create as _);
    set(6, task_schedule as _);
    set(7, implicit_task as _);
    set(17, mutex_released as _);
    set(18, dependences as _);
    set(23, sync_region as _);
    set(27, mutex_acquired as _);
    set(31, reduction as _);
    1
}

extern "C" fn finalize() {}

#[repr(C)]
struct Tool(extern "C" fn(extern "C" fn(*const c_char) -> usize) -> u32, extern "C" fn(), AtomicUsize);

#[unsafe(no_mangle)]
extern "C" fn __memtether_start_openmp() -> &'static Tool {
    static TOOL: Tool = Tool(initialize, finalize, AtomicUsize::new(0));
    &TOOL
}
