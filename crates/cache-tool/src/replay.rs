//! A thread's lists of blocks and accesses, and playing them through the models.
//!
//! Invariant: a `Local` is used only by its own thread, or by the last one once the others have stopped.

use crate::cache::Cache;
use crate::last_level::LastLevel;
use crate::predictor::Predictors;
use crate::profile::{Block, Ending, PROFILE, Profile, Site};
use alloc::{boxed::Box, vec::Vec};
use memtether_finding::cache::Event;
use memtether_translator::{Flow, Reg, Thread};

pub const BLOCKS: usize = 1024;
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

    /// Past the eight millionth instruction, misses are put down to that one.
    pub fn new(site: usize, size: usize, writes: bool) -> Self {
        Self((site.min((1 << 23) - 1) << 9 | usize::from(writes) << 8 | (size.clamp(1, Self::LONGEST) - 1)) as u32)
    }

    #[inline(always)]
    fn size(self) -> usize {
        usize::from(self.0 as u8) + 1
    }

    fn site(self) -> usize {
        self.0 as usize >> 9
    }

    fn events(self) -> [Event; 2] {
        if self.0 & 1 << 8 == 0 {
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
    predictors: Box<Predictors>,
    history: u16,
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
    let Profile { sites, last_level, .. } = &mut *profile;
    last_level.settle(sites);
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

#[inline]
fn count_miss(
    sites: &mut [Site],
    last_level: &mut LastLevel,
    [first, last]: [Event; 2],
    Access { address, tag }: Access,
) {
    sites[tag.site()].counts[first] += 1;
    last_level.access(address, tag.size(), tag.site(), last, sites);
}

impl Core {
    fn run_blocks(&mut self, mut numbers: &[u32], Profile { blocks, sites, last_level, .. }: &mut Profile) {
        while let Some((rest, block)) = self.run_until_doubt(numbers, blocks) {
            numbers = rest;
            for line in block.lines[0]..block.lines[1] + 1 {
                let cache = &mut self.instructions;
                if !cache.with_hits(|cache| cache.hit(line)) && cache.misses_line(line) {
                    // The miss is that of the first instruction to reach into the line.
                    let start = block.code.start.max(line << cache.line_bits);
                    if let Some(site) = block.sites.clone().find(|&site| sites[site as usize].end > start) {
                        let fetch = Access { address: start, tag: Tag::new(site as usize, 1, false) };
                        count_miss(sites, last_level, [Event::FirstFetchMisses, Event::LastFetchMisses], fetch);
                    }
                }
            }
        }
    }

    /// Stops after a block that may miss, and gives the rest of the list with it. It makes no call, so that all it
    /// needs stays in registers.
    #[inline(never)]
    fn run_until_doubt<'a, 'b>(
        &mut self,
        mut numbers: &'a [u32],
        blocks: &'b [Block],
    ) -> Option<(&'a [u32], &'b Block)> {
        let (mut from, mut history, predictors) = (&blocks[self.previous], self.history, &mut *self.predictors);
        let doubt = self.instructions.with_hits(|cache| {
            loop {
                // SAFETY: generated code lists only the numbers that `add_block` gave.
                let block = unsafe { blocks.get_unchecked(*numbers.split_off_last()? as usize) };
                block.runs.update(|runs| runs + 1);
                let missed = match from.ending {
                    Ending::Indirect => {
                        predictors.judge_target(from.code.end - usize::from(from.branch_length), block.code.start)
                    }
                    _ => predictors.judge_outcome(&mut history, from.row, block.code.start != from.code.end),
                };
                from.mispredictions.update(|count| count + missed);
                from = block;
                // Most blocks have one line or two. Using a line twice changes nothing, and spares a branch.
                let [first, last] = block.lines;
                if block.is_long || !cache.hit(first) || !cache.hit(last) {
                    return Some((numbers, block));
                }
            }
        });
        (self.previous, self.history) = (blocks.element_offset(from).unwrap_or(0), history);
        doubt
    }

    fn make_accesses(&mut self, mut accesses: &[Access], Profile { sites, last_level, .. }: &mut Profile) {
        while let &[Access { address, tag }, ref rest @ ..] = skip_hits(&mut self.data, accesses) {
            if self.data.misses(address, tag.size()) {
                count_miss(sites, last_level, tag.events(), Access { address, tag });
            }
            accesses = rest;
        }
    }
}

#[inline(never)]
fn skip_hits<'a>(cache: &mut Cache, accesses: &'a [Access]) -> &'a [Access] {
    const USUAL_BITS: u32 = 6;
    #[inline(always)]
    fn count(cache: &mut Cache, accesses: &[Access], bits: u32) -> usize {
        cache.with_hits(|cache| {
            let is_hit = |&&Access { address, tag }: &&Access| {
                let (first, last) = (address >> bits, address.wrapping_add(tag.size() - 1) >> bits);
                cache.hit(first) && (first == last || first + 1 == last && cache.hit(last))
            };
            accesses.iter().take_while(is_hit).count()
        })
    }
    let bits = cache.line_bits;
    &accesses[if bits == USUAL_BITS { count(cache, accesses, USUAL_BITS) } else { count(cache, accesses, bits) }..]
}
