//! A thread's lists of blocks and accesses, and playing them through the models.
//!
//! Invariant: a `Local` is used only by its own thread, or by the last one once the others have stopped.

use crate::cache::Cache;
use crate::predictor::Predictors;
use crate::profile::{Block, Ending, PROFILE, Profile, Site};
use alloc::{boxed::Box, vec::Vec};
use memtether_finding::cache::Event;
use memtether_translator::{Flow, Reg, Thread};

pub const BLOCKS: usize = 3072;
/// No block makes more accesses than this.
const MOST_ACCESSES: usize = 1024;

/// An address, and a word that says whose access it is.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Access {
    pub address: usize,
    pub tag: Tag,
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Tag(pub u32);

impl Tag {
    /// A longer access counts as one line's worth, as in Cachegrind.
    pub const LONGEST: usize = 64;

    /// Past the thirty-three millionth instruction, misses are put down to that one.
    pub fn new(site: usize, size: usize, writes: bool) -> Self {
        Self((site.min((1 << 25) - 1) << 7 | usize::from(writes) << 6 | (size.clamp(1, Self::LONGEST) - 1)) as u32)
    }

    #[inline(always)]
    fn size(self) -> usize {
        self.0 as usize % Self::LONGEST + 1
    }

    fn site(self) -> usize {
        self.0 as usize >> 7
    }

    fn events(self) -> [Event; 2] {
        if self.0 & 1 << 6 == 0 {
            [Event::FirstReadMisses, Event::LastReadMisses]
        } else {
            [Event::FirstWriteMisses, Event::LastWriteMisses]
        }
    }
}

#[repr(C)]
pub struct Local {
    /// The blocks fill their list from its end, down to this index.
    pub room: usize,
    pub next_access: *mut Access,
    core: Option<Box<Core>>,
    pub blocks: [u32; BLOCKS],
}

/// What each thread has to itself.
struct Core {
    /// Generated code fills its spare capacity.
    accesses: Vec<Access>,
    instructions: Cache,
    data: Cache,
    predictors: Predictors,
    /// The block whose branch has yet to be judged.
    previous: usize,
}

impl Local {
    pub fn start(thread: &mut Thread) {
        // SAFETY: the module's invariant. It is zeroed, which is a value, or as an ended thread left it.
        let (local, profile) = (unsafe { &mut *thread.local::<Self>() }, PROFILE.lock());
        let accesses =
            local.core.take().map_or_else(|| Vec::with_capacity(BLOCKS * MOST_ACCESSES), |core| core.accesses);
        let [instructions, data] = [0, 1].map(|level| Cache::new(profile.geometry[level]));
        let core = local.core.insert(Box::new(Core {
            accesses,
            instructions,
            data,
            predictors: Predictors::default(),
            previous: 0,
        }));
        (local.room, local.next_access) = (BLOCKS, core.accesses.as_mut_ptr());
    }
}

/// Empties the thread's lists, and goes on with more work on its models.
fn drain_then(thread: &Thread, then: impl FnOnce(&mut Core, &mut Profile)) {
    // SAFETY: the module's invariant.
    let local = unsafe { &mut *thread.local::<Local>() };
    let (Some(core), mut profile) = (&mut local.core, PROFILE.lock()) else { return };
    let first = core.accesses.as_mut_ptr();
    // SAFETY: generated code has written those before `next_access`, and nothing else uses them.
    let accesses = unsafe { core::slice::from_raw_parts(first, local.next_access.offset_from_unsigned(first)) };
    core.run_blocks(&local.blocks[local.room..], &mut profile);
    core.make_accesses(accesses, &mut profile);
    (local.room, local.next_access) = (BLOCKS, first);
    then(core, &mut profile);
}

pub fn drain(thread: &Thread) {
    drain_then(thread, |_, _| {});
}

pub fn when_full(thread: &mut Thread, _: usize) -> Flow {
    drain(thread);
    Flow::Resume
}

/// Bits of the argument of [`repeat`], above the tag of one element's write.
pub const READS: usize = 1 << 32;

/// A `rep movs` or `rep stos` is about to run. Each repetition counts as an instruction and a branch.
pub fn repeat(thread: &mut Thread, form: usize) -> Flow {
    const DOWNWARDS: usize = 1 << 10;
    let (tag, count) = (Tag(form as u32), thread[Reg::Rcx]);
    let sides = [(Reg::Rsi, Tag::new(tag.site(), tag.size(), false), Event::Reads), (Reg::Rdi, tag, Event::Writes)];
    let sides = &sides[usize::from(form & READS == 0)..];
    drain_then(thread, |core, profile| {
        let (length, step) = (count.saturating_mul(tag.size()), 1 << core.data.line_bits);
        // Only the first element in each line can miss.
        for offset in (0..length).step_by(step).chain(length.checked_sub(tag.size())) {
            let offset = if thread.flags & DOWNWARDS == 0 { offset } else { offset.wrapping_neg() };
            for &(register, tag, _) in sides {
                core.make_accesses(&[Access { address: thread[register].wrapping_add(offset), tag }], profile);
            }
        }
        let counts = &mut profile.sites[tag.site()].counts;
        sides.iter().for_each(|&(.., event)| counts[event] += count as u64);
        counts[Event::Instructions] += count as u64;
        counts[Event::Conditional] += count as u64 + 1;
        counts[Event::ConditionalMisses] += u64::from(count != 0);
    });
    Flow::Resume
}

#[inline(never)]
fn count_miss(site: &mut Site, [first, last]: [Event; 2], last_level: &mut Option<Cache>, address: usize, size: usize) {
    site.counts[first] += 1;
    site.counts[last] += u64::from(last_level.as_mut().is_some_and(|cache| cache.misses(address, size)));
}

impl Core {
    #[inline(never)]
    fn run_blocks(&mut self, numbers: &[u32], Profile { blocks, sites, last_level, .. }: &mut Profile) {
        let (bits, blocks, mut previous) = (self.instructions.line_bits, &mut blocks[..], self.previous);
        for &number in numbers.iter().rev() {
            let block = &mut blocks[number as usize];
            block.runs += 1;
            let (start, last) = (block.code.start, (block.code.end - 1) >> bits);
            let mut fetch = |line: usize| {
                if self.instructions.misses_line(line) {
                    missed_fetch(block, line << bits, sites, last_level);
                }
            };
            // Most blocks have one line or two. Using a line twice changes nothing, and spares a branch.
            fetch(start >> bits);
            if last - (start >> bits) > 1 {
                ((start >> bits) + 1..last).for_each(&mut fetch);
            }
            fetch(last);

            let from = &mut blocks[core::mem::replace(&mut previous, number as usize)];
            let is_conditional = from.ending == Ending::Conditional;
            let mut was_missed = self.predictors.misses_outcome(is_conditional, from.branch, start != from.code.end);
            if from.ending == Ending::Indirect {
                was_missed = self.predictors.misses_target(from.branch, start);
            }
            from.mispredictions += u64::from(was_missed);
        }
        self.previous = previous;
    }

    #[inline(never)]
    fn make_accesses(&mut self, accesses: &[Access], Profile { sites, last_level, .. }: &mut Profile) {
        for &Access { address, tag } in accesses {
            if self.data.misses(address, tag.size()) {
                count_miss(&mut sites[tag.site()], tag.events(), last_level, address, tag.size());
            }
        }
    }
}

/// The miss is that of the first instruction to reach into the line.
#[inline(never)]
fn missed_fetch(block: &Block, line: usize, sites: &mut [Site], last_level: &mut Option<Cache>) {
    let own = &mut sites[block.sites.start as usize..block.sites.end as usize];
    if let Some(site) = own.iter_mut().find(|site| site.end > line) {
        count_miss(site, [Event::FirstFetchMisses, Event::LastFetchMisses], last_level, line.max(block.code.start), 1);
    }
}
