//! A thread's lists of blocks and accesses, and playing them through the models.
//!
//! Invariant: a `Local` is used only by its own thread, or by the last one once the others have stopped.

use crate::data::DataCache;
use crate::instructions::InstructionCache;
use crate::last_level::LastLevel;
use crate::predictor::Predictors;
use crate::profile::{Block, Cause, PROFILE, Profile};
use alloc::{boxed::Box, vec::Vec};
use memtether_finding::cache::Event;
use memtether_translator::{Flow, Reg, Thread};

pub const BLOCKS: usize = 1024;
/// No block makes more accesses than this.
const MOST_ACCESSES: usize = 1024;

/// The lowest address of some accesses that are near each other, and a word that says whose they are.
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

    /// How many causes it can name.
    pub const CAUSES: usize = 1 << 26;

    pub fn new(first_cause: usize, size: usize) -> Self {
        Self((first_cause * Self::LONGEST + size - 1) as u32)
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.0 as usize % Self::LONGEST + 1
    }

    fn cause(self) -> usize {
        self.0 as usize / Self::LONGEST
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
    instructions: InstructionCache,
    data: DataCache,
    predictors: Box<Predictors>,
    history: usize,
    /// The block whose branch has yet to be judged.
    previous: usize,
}

impl Local {
    pub fn start(thread: &mut Thread) {
        // SAFETY: the module's invariant. It is zeroed, which is a value, or as an ended thread left it.
        let (local, profile) = (unsafe { &mut *thread.local::<Self>() }, PROFILE.lock());
        let accesses =
            local.core.take().map_or_else(|| Vec::with_capacity(BLOCKS * MOST_ACCESSES), |core| core.accesses);
        let core = local.core.insert(Box::new(Core {
            accesses,
            instructions: InstructionCache::new(profile.geometry[0]),
            data: DataCache::new(profile.geometry[1]),
            predictors: Predictors::new(),
            history: 0,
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
    let Profile { causes, last_level, .. } = &mut *profile;
    last_level.settle(causes);
    profile.count_replay();
}

pub fn drain(thread: &Thread) {
    drain_then(thread, |_, _| {});
}

pub fn when_full(thread: &mut Thread, _: usize) -> Flow {
    drain(thread);
    Flow::Resume
}

/// Bits of the argument of [`repeat`], above the tag of one element's read. Its write has the next cause.
pub const READS: usize = 1 << 32;

/// A `rep movs` or `rep stos` is about to run. Each repetition counts as an instruction and a branch.
pub fn repeat(thread: &mut Thread, form: usize) -> Flow {
    const DOWNWARDS: usize = 1 << 10;
    let (tag, count) = (Tag(form as u32), thread[Reg::Rcx]);
    let sides = [(Reg::Rsi, tag, Event::Reads), (Reg::Rdi, Tag::new(tag.cause() + 1, tag.size()), Event::Writes)];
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
        let counts = &mut profile.sites[profile.causes[tag.cause()].site as usize].counts;
        sides.iter().for_each(|&(.., event)| counts[event] += count as u64);
        counts[Event::Instructions] += count as u64;
        counts[Event::Conditional] += count as u64 + 1;
        counts[Event::ConditionalMisses] += u64::from(count != 0);
    });
    Flow::Resume
}

#[inline]
fn count_miss(causes: &mut [Cause], last_level: &mut LastLevel, cause: usize, address: usize) {
    causes[cause].first_misses += 1;
    last_level.access(address, causes[cause].size.into(), cause, causes);
}

impl Core {
    fn run_blocks(
        &mut self,
        mut numbers: &[u32],
        Profile { blocks, fetches, lines, causes, last_level, .. }: &mut Profile,
    ) {
        self.instructions.lines.resize_with(lines.len() + 1, Default::default);
        let mut from = &blocks[self.previous];
        // A run is counted with the judgement of its branch. The last of a list has none yet, and is counted early.
        from.tally.update(|tally| tally.wrapping_sub(1));
        while self.run_until_doubt(&mut numbers, &mut from, blocks) {
            for fetch in &fetches[from.first_fetch as usize..][..from.fetch_count.into()] {
                if self.instructions.misses(fetch.line, fetch.address) {
                    count_miss(causes, last_level, fetch.cause as usize, fetch.address);
                }
            }
        }
        from.tally.update(|tally| tally.wrapping_add(1));
        self.previous = blocks.element_offset(from).unwrap_or(0);
    }

    /// Gives true if it has stopped at a block that may miss. It makes no call, so that all it needs stays in registers.
    #[inline(never)]
    fn run_until_doubt<'a>(&mut self, rest: &mut &[u32], latest: &mut &'a Block, blocks: &'a [Block]) -> bool {
        let (numbers, mut from, mut history) = (*rest, *latest, self.history);
        let (predictors, lines) = (&mut *self.predictors, &mut self.instructions.lines[..]);
        self.instructions.time += numbers.len();
        let end = self.instructions.time;
        let doubt = (0..numbers.len()).rev().find(|&index| {
            // SAFETY: generated code lists only the numbers that `add_block` gave.
            let block = unsafe { blocks.get_unchecked(numbers[index] as usize) };
            let gain = predictors.judge(&mut history, from.branch, from.end, block.start);
            from.tally.update(|tally| tally.wrapping_add(gain));
            from = block;
            !block.lines.iter().all(|line| {
                // SAFETY: the caller has made room for every line.
                let line = unsafe { lines.get_unchecked_mut(line.0 as usize) };
                line.is_present.then(|| line.used = end - index).is_some()
            })
        });
        (*rest, *latest, self.history) = (&numbers[..doubt.unwrap_or(0)], from, history);
        doubt.is_some()
    }

    fn make_accesses(&mut self, mut accesses: &[Access], Profile { causes, last_level, .. }: &mut Profile) {
        while let &[Access { address, tag }, ref rest @ ..] = self.data.skip_hits(accesses) {
            for index in tag.cause().. {
                let Cause { offset, size, has_next, .. } = causes[index];
                let address = address.wrapping_add(offset.into());
                if self.data.misses(address, size.into()) {
                    count_miss(causes, last_level, index, address);
                }
                if !has_next {
                    break;
                }
            }
            accesses = rest;
        }
    }
}
