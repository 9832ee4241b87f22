//! What inline race checks and the race detector agree on.
//!
//! Each eight bytes of memory have a *filter* word, which says which of them one thread has read and written since it
//! last synchronised. An access that the filter already covers has nothing new to tell, and needs no call:
//!
//! ```text
//! filter = *((address & !7) + TABLE[address >> CHUNK_BITS])
//! if (filter ^ key) & needed(size, address % 8, writes) != 0 { call the detector }
//! ```
//!
//! An access that may reach several granules tests each one's filter for its [`Part`].
//!
//! A thread's *key* is zero while its accesses need no check, as before a second thread has started.

use crate::layout::ADDRESS_BITS;
use core::ops::Range;

pub const GRANULE: usize = 8;
pub const CHUNK_BITS: u32 = 30;
/// For each chunk of memory, the distance to its filters.
pub const TABLE: Range<usize> = 0x6f00_0000..0x6f00_0000 + (size_of::<usize>() << (ADDRESS_BITS - CHUNK_BITS));

/// The bits of a filter or a key that name a thread and the time by its clock.
pub const EPOCH: u64 = u64::MAX << 30;
/// Set in every key and in no filter.
const NEVER: u64 = 1 << 16;
const WRITTEN_SHIFT: u32 = 8;

pub const fn key(epoch: u64) -> u64 {
    epoch | NEVER | covering(u8::MAX, true)
}

/// The bits that a filter gains from an access to these bytes. A write stands for a read too.
pub const fn covering(bytes: u8, writes: bool) -> u64 {
    bytes as u64 | if writes { (bytes as u64) << WRITTEN_SHIFT } else { 0 }
}

/// The bits in which a filter must equal the key. No filter covers an access that runs on into the next granule.
#[inline]
pub const fn needed(size: usize, offset: usize, writes: bool) -> u64 {
    if offset + size > GRANULE { NEVER } else { EPOCH | covering((((1u16 << size) - 1) << offset) as u8, writes) }
}

/// What [`Part::needs`] gives, at an address that fits in an instruction. It has a row for each part and direction, and
/// a column for each offset of the access in its first granule.
pub const NEEDS: Range<usize> = TABLE.end..TABLE.end + (8 << 10);

/// Which bytes of an access one filter is asked about.
#[derive(Clone, Copy)]
pub enum Part {
    /// All of them, so that an access that reaches two granules fails.
    Whole { size: usize },
    /// Those in its first granule.
    First { size: usize },
    /// Those in a later granule, which starts `rest` bytes before the access's end if the offset is zero.
    Later { rest: isize },
}

impl Part {
    /// One for each granule that an access may reach.
    pub fn of_access(size: usize) -> impl Iterator<Item = Self> {
        (0..(size + GRANULE - 1).div_ceil(GRANULE)).map(move |granule| match granule {
            0 => Self::First { size: size.min(GRANULE) },
            _ => Self::Later { rest: (size as isize - (granule * GRANULE) as isize).min(GRANULE as isize) },
        })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=2 * GRANULE).flat_map(Self::of_access).chain((1..=GRANULE).map(|size| Self::Whole { size }))
    }

    /// The address of its row in [`NEEDS`].
    pub fn row(self, writes: bool) -> usize {
        let index = match self {
            Self::Whole { size } => size,
            Self::First { size } => GRANULE + size,
            Self::Later { rest } => (3 * GRANULE).wrapping_add_signed(rest),
        };
        NEEDS.start + (2 * index + usize::from(writes)) * size_of::<[u64; GRANULE]>()
    }

    pub fn needs(self, offset: usize, writes: bool) -> u64 {
        match self {
            Self::Whole { size } => needed(size, offset, writes),
            Self::First { size } => needed(size.min(GRANULE - offset), offset, writes),
            Self::Later { rest } => match offset.saturating_add_signed(rest) {
                0 => 0,
                size => needed(size.min(GRANULE), 0, writes),
            },
        }
    }
}

/// A *context* is a hash of the return addresses on the stack, which compiled code keeps up as it makes calls. With it,
/// a stack is unwound only the first time that it is seen. It is zero outside all checked code.
///
/// ```text
/// context = callers_context << SHIFT ^ term(return_address)
/// ```
pub mod context {
    /// Outer frames are shifted out, so deep recursion makes no new contexts.
    pub const SHIFT: u32 = 4;
    pub const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    pub const ROTATION: u32 = 32;

    pub const fn term(return_address: usize) -> u64 {
        (return_address as u64).wrapping_mul(MULTIPLIER).rotate_left(ROTATION)
    }
}

/// How the C and C++ memory model orders an atomic operation or a fence, and what it does.
pub mod atomic {
    pub const LOADS: u32 = 1;
    pub const STORES: u32 = 2;
    pub const ACQUIRES: u32 = 4;
    pub const RELEASES: u32 = 8;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Mutex,
    Spin,
    /// A read-write lock, as a reader takes it. What applies to the whole lock uses `Write`.
    Read,
    Write,
}

/// How long a call may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// `FUNCTIONS` lists next the function that only tries.
    Unlimited,
    Limited,
}

/// What a function of the C library means for threads. Its first argument is the object concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Lock(LockKind, Patience),
    Unlock(LockKind),
    InitLock,
    DestroyLock(LockKind),
    /// The second argument is the mutex.
    Wait,
    Signal,
    DestroyCondition,
    InitBarrier,
    Barrier,
    DestroyBarrier,
    Post,
    Take,
    /// Only its failure is of interest.
    Semaphore,
    LockStream,
    TryStream,
    UnlockStream,
    Join(Patience),
    Detach,
    /// The second argument is the routine.
    Once,
    Create,
    /// Lets another thread see that it has happened, through a descriptor.
    Send,
    Receive,
}

use LockKind::{Mutex, Read, Spin, Write};
use Patience::{Limited, Unlimited};

pub const FUNCTIONS: &[(&str, Role)] = &[
    ("pthread_mutex_lock", Role::Lock(Mutex, Unlimited)),
    ("pthread_mutex_trylock", Role::Lock(Mutex, Limited)),
    ("pthread_mutex_timedlock", Role::Lock(Mutex, Limited)),
    ("pthread_mutex_clocklock", Role::Lock(Mutex, Limited)),
    ("pthread_mutex_unlock", Role::Unlock(Mutex)),
    ("pthread_mutex_init", Role::InitLock),
    ("pthread_mutex_destroy", Role::DestroyLock(Mutex)),
    ("pthread_spin_lock", Role::Lock(Spin, Unlimited)),
    ("pthread_spin_trylock", Role::Lock(Spin, Limited)),
    ("pthread_spin_init", Role::InitLock),
    ("pthread_spin_unlock", Role::Unlock(Spin)),
    ("pthread_spin_destroy", Role::DestroyLock(Spin)),
    ("pthread_rwlock_rdlock", Role::Lock(Read, Unlimited)),
    ("pthread_rwlock_tryrdlock", Role::Lock(Read, Limited)),
    ("pthread_rwlock_timedrdlock", Role::Lock(Read, Limited)),
    ("pthread_rwlock_clockrdlock", Role::Lock(Read, Limited)),
    ("pthread_rwlock_wrlock", Role::Lock(Write, Unlimited)),
    ("pthread_rwlock_trywrlock", Role::Lock(Write, Limited)),
    ("pthread_rwlock_timedwrlock", Role::Lock(Write, Limited)),
    ("pthread_rwlock_clockwrlock", Role::Lock(Write, Limited)),
    ("pthread_rwlock_unlock", Role::Unlock(Write)),
    ("pthread_rwlock_init", Role::InitLock),
    ("pthread_rwlock_destroy", Role::DestroyLock(Write)),
    ("pthread_cond_wait", Role::Wait),
    ("pthread_cond_timedwait", Role::Wait),
    ("pthread_cond_clockwait", Role::Wait),
    ("pthread_cond_signal", Role::Signal),
    ("pthread_cond_broadcast", Role::Signal),
    ("pthread_cond_destroy", Role::DestroyCondition),
    ("pthread_barrier_init", Role::InitBarrier),
    ("pthread_barrier_wait", Role::Barrier),
    ("pthread_barrier_destroy", Role::DestroyBarrier),
    ("pthread_join", Role::Join(Unlimited)),
    ("pthread_tryjoin_np", Role::Join(Limited)),
    ("pthread_timedjoin_np", Role::Join(Limited)),
    ("pthread_clockjoin_np", Role::Join(Limited)),
    ("pthread_detach", Role::Detach),
    ("pthread_once", Role::Once),
    ("pthread_create", Role::Create),
    ("sem_init", Role::Semaphore),
    ("sem_post", Role::Post),
    ("sem_wait", Role::Take),
    ("sem_trywait", Role::Take),
    ("sem_timedwait", Role::Take),
    ("sem_clockwait", Role::Take),
    ("sem_getvalue", Role::Take),
    ("mtx_lock", Role::Lock(Mutex, Unlimited)),
    ("mtx_trylock", Role::Lock(Mutex, Limited)),
    ("mtx_timedlock", Role::Lock(Mutex, Limited)),
    ("mtx_unlock", Role::Unlock(Mutex)),
    ("mtx_init", Role::InitLock),
    ("mtx_destroy", Role::DestroyLock(Mutex)),
    ("cnd_wait", Role::Wait),
    ("cnd_timedwait", Role::Wait),
    ("cnd_signal", Role::Signal),
    ("cnd_broadcast", Role::Signal),
    ("cnd_destroy", Role::DestroyCondition),
    ("thrd_join", Role::Join(Unlimited)),
    ("thrd_detach", Role::Detach),
    ("thrd_create", Role::Create),
    ("call_once", Role::Once),
    ("flockfile", Role::LockStream),
    ("ftrylockfile", Role::TryStream),
    ("funlockfile", Role::UnlockStream),
    ("write", Role::Send),
    ("writev", Role::Send),
    ("pwrite", Role::Send),
    ("pwrite64", Role::Send),
    ("send", Role::Send),
    ("sendto", Role::Send),
    ("sendmsg", Role::Send),
    ("sendmmsg", Role::Send),
    ("eventfd_write", Role::Send),
    ("mq_send", Role::Send),
    ("connect", Role::Send),
    ("shutdown", Role::Send),
    ("close", Role::Send),
    ("epoll_ctl", Role::Send),
    ("pthread_kill", Role::Send),
    ("read", Role::Receive),
    ("__read_chk", Role::Receive),
    ("readv", Role::Receive),
    ("pread", Role::Receive),
    ("pread64", Role::Receive),
    ("recv", Role::Receive),
    ("__recv_chk", Role::Receive),
    ("recvfrom", Role::Receive),
    ("recvmsg", Role::Receive),
    ("recvmmsg", Role::Receive),
    ("eventfd_read", Role::Receive),
    ("mq_receive", Role::Receive),
    ("accept", Role::Receive),
    ("accept4", Role::Receive),
    ("poll", Role::Receive),
    ("ppoll", Role::Receive),
    ("select", Role::Receive),
    ("pselect", Role::Receive),
    ("epoll_wait", Role::Receive),
    ("epoll_pwait", Role::Receive),
    ("sigwait", Role::Receive),
];

/// Whether a library function's reads and writes, as its contract gives them, count as its caller's.
pub fn accesses_for_caller(function: &[u8]) -> bool {
    const FAMILIES: [&str; 5] = ["mem", "str", "stp", "wcs", "wmem"];
    const OTHERS: [&str; 17] = [
        "bcmp",
        "bzero",
        "sprintf",
        "snprintf",
        "vsnprintf",
        "sscanf",
        "printf",
        "fprintf",
        "puts",
        "fputs",
        "fgets",
        "fread",
        "fwrite",
        "read",
        "write",
        "recv",
        "send",
    ];
    FAMILIES.iter().any(|it| function.starts_with(it.as_bytes())) || OTHERS.iter().any(|it| function == it.as_bytes())
}

/// A program with thread checks links one more library, of nothing but jumps into the runtime, so that other programs
/// keep their direct calls. It has each of [`FUNCTIONS`], and for each row here, these names for `__memtether_` and
/// that one.
pub const ALIASES: &[(&str, &str)] = &[
    // Each module calls it as it is loaded, so this name is what a link without the flag complains of.
    ("register_threads", "__memtether_link_with_checks_thread_too"),
    ("start_openmp", "ompt_start_tool"),
    ("acquire", "__tsan_acquire"),
    ("release", "__tsan_release"),
    ("happens_before", "AnnotateHappensBefore AnnotateCondVarSignal AnnotateCondVarSignalAll AnnotateRWLockReleased"),
    ("happens_after", "AnnotateHappensAfter AnnotateCondVarWait AnnotateRWLockAcquired"),
    ("unlocking", "__tsan_mutex_pre_unlock"),
    ("locked", "__tsan_mutex_post_lock"),
    (
        "ignore",
        "AnnotateIgnoreReadsBegin AnnotateIgnoreWritesBegin __tsan_ignore_thread_begin __tsan_mutex_pre_lock \
         __tsan_mutex_pre_signal __tsan_mutex_post_divert",
    ),
    (
        "heed",
        "AnnotateIgnoreReadsEnd AnnotateIgnoreWritesEnd __tsan_ignore_thread_end __tsan_mutex_post_unlock \
         __tsan_mutex_post_signal __tsan_mutex_pre_divert",
    ),
    ("new_memory", "AnnotateNewMemory"),
    ("benign_race", "AnnotateBenignRace"),
    ("benign_races", "AnnotateBenignRaceSized"),
    (
        "nothing",
        "__tsan_init __tsan_mutex_create __tsan_mutex_destroy __tsan_get_current_fiber __tsan_create_fiber \
         __tsan_destroy_fiber __tsan_switch_to_fiber __tsan_set_fiber_name AnnotateRWLockCreate \
         AnnotateRWLockCreateStatic AnnotateRWLockDestroy AnnotateThreadName AnnotateIgnoreSyncBegin \
         AnnotateIgnoreSyncEnd AnnotateEnableRaceDetection",
    ),
];
