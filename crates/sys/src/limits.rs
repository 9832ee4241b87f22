//! The caps that a program puts on its address space, which our vast reservations must not count against.
//!
//! The kernel's figures are the only record, so they hold across `fork` and `vfork`. Its soft limit is the program's plus
//! an [`Allowance`], which is taken away again for `exec`. A hard limit cannot be raised once it is lowered, so it
//! stays beyond reach, for the sake of any checked program that comes later.

use crate::syscall::{Errno, syscall};
use crate::{errno, linux, process};

pub const RESOURCES: [u32; 2] = [linux::RLIMIT_AS, linux::RLIMIT_DATA];
pub const UNLIMITED: u64 = u64::MAX;
/// More than there are addresses.
const BEYOND_REACH: u64 = 1 << 48;

/// How many bytes of the address space are ours.
#[derive(Clone, Copy)]
pub struct Allowance(pub u64);

impl Allowance {
    /// For an engine that holds the program to its limits by itself.
    pub const BOUNDLESS: Self = Self(BEYOND_REACH);

    /// The soft and hard limits as the program knows them.
    pub fn limits(self, resource: u32) -> [u64; 2] {
        let without = |limit: u64, ours| limit.checked_sub(ours).filter(|_| limit != UNLIMITED).unwrap_or(limit);
        let [soft, hard] = process::limits(resource);
        [without(soft, self.0), without(hard, BEYOND_REACH)]
    }

    pub fn set_limits(self, resource: u32, [soft, hard]: [u64; 2]) -> Result<(), Errno> {
        if soft > hard {
            return Err(Errno(errno::EINVAL));
        }
        let hard = match process::limits(resource) {
            [_, from_outside @ ..BEYOND_REACH] => from_outside,
            _ => hard.saturating_add(BEYOND_REACH),
        };
        set(resource, [soft.saturating_add(self.0).min(hard), hard])
    }

    /// The program's soft limit on each of [`RESOURCES`].
    pub fn caps(self) -> [u64; 2] {
        RESOURCES.map(|resource| self.limits(resource)[0])
    }

    /// Gives the program these caps, as far as the hard limits leave room.
    pub fn set_caps(self, caps: [u64; 2]) {
        for (resource, cap) in RESOURCES.into_iter().zip(caps) {
            let [soft, hard] = process::limits(resource);
            let wanted = cap.saturating_add(self.0).min(hard);
            if wanted != soft {
                let _ = set(resource, [wanted, hard]);
            }
        }
    }

    /// Runs `exec` under the program's own caps, so that they are what the new program inherits.
    pub fn waived_for<R>(self, exec: impl FnOnce() -> R) -> R {
        let caps = self.caps();
        Self(0).set_caps(caps);
        let failure = exec();
        self.set_caps(caps);
        failure
    }
}

fn set(resource: u32, limits: [u64; 2]) -> Result<(), Errno> {
    // SAFETY: the buffer is a `struct rlimit`.
    unsafe { syscall(linux::__NR_prlimit64, [0, resource as usize, limits.as_ptr() as usize, 0]) }.map(drop)
}
