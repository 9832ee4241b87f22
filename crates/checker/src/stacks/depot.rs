//! Every distinct stack, stored once and named by a number.
//!
//! Invariant: the area is an array of bucket heads followed by nodes, and a node never changes once it is linked in.
//! Stacks with the same 64-bit hash are taken to be the same.

use crate::allocation::Function;
use crate::modules;
use crate::space::Area;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};
use memtether_finding::raw;

const BUCKETS: usize = 1 << 16;
const WORD: usize = size_of::<usize>();

/// In words from the start of the area.
static USED: AtomicUsize = AtomicUsize::new(BUCKETS * size_of::<u32>() / WORD);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackId(pub u32);

/// Its addresses follow it.
#[repr(C)]
struct Node {
    hash: u64,
    next: u32,
    generation: u32,
    function: u32,
    depth: u32,
}

impl StackId {
    /// What a block gets if the depot is full.
    const LOST: Self = Self(1);

    #[inline]
    fn node(self) -> *mut Node {
        (Area::Stacks.range().start + self.0 as usize * WORD) as *mut Node
    }

    fn contents(self) -> Option<(&'static Node, &'static [usize])> {
        // SAFETY: any other id came from `intern`, and so names a finished node.
        (self > Self::LOST).then(|| unsafe {
            (&*self.node(), core::slice::from_raw_parts(self.node().add(1).cast(), (*self.node()).depth as usize))
        })
    }

    /// The function that was called.
    pub fn function(self) -> &'static str {
        self.contents().map_or("", |(node, _)| Function::NAMES[node.function as usize])
    }

    pub(crate) fn generation(self) -> u32 {
        self.contents().map_or(0, |(node, _)| node.generation)
    }

    pub fn addresses(self) -> &'static [usize] {
        self.contents().map_or(&[], |(_, addresses)| addresses)
    }

    pub fn frames(self) -> raw::Stack {
        let Some((node, addresses)) = self.contents() else { return raw::Stack::new() };
        let modules = modules::open();
        addresses.iter().map(|&address| modules.frame(address, node.generation)).collect()
    }
}

#[inline]
pub fn intern(addresses: &[usize], hash: u64, function: Function, generation: u32) -> StackId {
    let hash = super::walk::mix(hash, (generation as usize) << 8 | function as usize);
    let index = (hash >> (64 - BUCKETS.ilog2())) as usize;
    // SAFETY: the area starts with `BUCKETS` zeroed heads.
    let bucket = unsafe { &*(Area::Stacks.range().start as *const AtomicU32).add(index) };
    let mut id = StackId(bucket.load(Acquire));
    while id.0 != 0 {
        // SAFETY: a linked node is finished.
        let node = unsafe { &*id.node() };
        if node.hash == hash {
            return id;
        }
        id = StackId(node.next);
    }
    insert(
        bucket,
        Node { hash, next: 0, generation, function: function as u32, depth: addresses.len() as u32 },
        addresses,
    )
}

/// Two threads may insert the same stack at once, which only wastes a node.
#[cold]
fn insert(bucket: &AtomicU32, node: Node, addresses: &[usize]) -> StackId {
    let Ok(id) = u32::try_from(USED.fetch_add(size_of::<Node>() / WORD + addresses.len(), Relaxed)).map(StackId) else {
        return StackId::LOST;
    };
    // SAFETY: these words are this thread's alone until the node is linked in, and the area is larger than any id.
    unsafe {
        id.node().write(node);
        id.node().add(1).cast::<usize>().copy_from_nonoverlapping(addresses.as_ptr(), addresses.len());
        let _ = bucket.try_update(Release, Acquire, |head| {
            (*id.node()).next = head;
            Some(id.0)
        });
    }
    id
}
