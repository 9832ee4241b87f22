//! The index of fragments, the links between them, and dropping them.

use super::assembler::Assembler;
use super::space::{self, Area, Site};
use super::{Arrival, BadFetch, GENERATION, Position, Variant};
use crate::regions::{Backing, Region, Regions};
use crate::tool::tool;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::Release;

/// A fragment ends at the first block that starts this far into it.
pub const LONGEST_FRAGMENT: usize = 1024;
/// And so no fragment is as long as this.
const BEYOND_ANY_FRAGMENT: usize = 1 << Mark::OFFSET_BITS;

/// The program's state from an address in the cache up to the next mark.
#[derive(Clone, Copy)]
pub struct Mark {
    pub host: u32,
    /// The instruction's offset in its fragment, under the flags below.
    pub bits: u16,
    pub borrowed: u16,
}

impl Mark {
    const OFFSET_BITS: u16 = 12;
    /// At `host` itself, the thread can be taken out.
    pub const SAFE: u16 = 1 << 12;
    /// And can be put in.
    pub const ENTRY: u16 = 1 << 13;
    pub const PUSHED: u16 = 1 << 14;

    fn offset(self) -> usize {
        usize::from(self.bits & ((1 << Self::OFFSET_BITS) - 1))
    }
}

pub struct Fragment {
    pub code: Range<usize>,
    pub variant: Variant,
    pub marks: Range<u32>,
    /// The latest of the links that lead into it, or zero.
    pub links: u32,
}

/// A way into a fragment, and how to close it.
#[derive(Clone, Copy)]
struct Link {
    site: u32,
    /// Where the branch at `site` goes when it is unlinked. Zero if `site` is the short jump of a guard.
    stub: u32,
    next: u32,
}

#[derive(Clone, Copy)]
pub struct Entry {
    /// Where a branch of the entry's kind goes.
    pub start: u32,
    /// Past the code that tidies up after that kind of branch.
    pub body: u32,
    pub fragment: u32,
}

pub struct Cache {
    pub(crate) regions: Regions,
    /// Code in which some function returns a result in the flags.
    pub(super) returning_flags: Vec<Range<usize>>,
    pub(super) hot: Area,
    pub(super) cold: Area,
    pub(super) misses: Area,
    pub(super) data: Area,
    /// Spare buffers for the next translation.
    pub(super) assemblers: [Assembler; 2],
    /// In the order of their places in the cache.
    pub(super) fragments: Vec<Fragment>,
    pub(super) marks: Vec<Mark>,
    links: Vec<Link>,
    /// Live fragments that hold instructions, by their variant and first instruction.
    bodies: BTreeMap<(Variant, usize), u32>,
    /// All live fragments, by address.
    live: BTreeSet<(usize, u32)>,
    entries: BTreeMap<(usize, Variant, Arrival), Entry>,
    /// The table that each kind of indirect branch looks in.
    pub(super) tables: BTreeMap<(Variant, Arrival), u32>,
}

impl Cache {
    pub const fn new() -> Self {
        Self {
            regions: Regions::new(),
            returning_flags: Vec::new(),
            hot: Area::new(space::HOT),
            cold: Area::new(space::COLD),
            misses: Area::new(space::MISSES),
            data: Area::new(space::DATA),
            assemblers: [Assembler::new(), Assembler::new()],
            fragments: Vec::new(),
            marks: Vec::new(),
            links: Vec::new(),
            bodies: BTreeMap::new(),
            live: BTreeSet::new(),
            entries: BTreeMap::new(),
            tables: BTreeMap::new(),
        }
    }

    /// Finds or makes a translation.
    pub(super) fn entry(&mut self, pc: usize, variant: Variant, arrival: Arrival) -> Result<Entry, BadFetch> {
        loop {
            if let Some(entry) = self.existing(pc, variant, arrival) {
                return Ok(entry);
            }
            if variant != 0 && arrival == Arrival::Plain {
                let narrow = tool().narrow(&self.reader(), pc, arrival, variant);
                if narrow != variant {
                    let entry = self.entry(pc, narrow, arrival)?;
                    // Remembered, so that the tool is asked once.
                    self.entries.insert((pc, variant, arrival), entry);
                    return Ok(entry);
                }
            }
            if let Some(entry) = self.translate(pc, variant, arrival)? {
                return Ok(entry);
            }
        }
    }

    pub(super) fn existing(&self, pc: usize, variant: Variant, arrival: Arrival) -> Option<Entry> {
        let recorded = || self.entries.get(&(pc, variant, arrival)).copied();
        match arrival {
            Arrival::Plain if variant == 0 => self.inside_body(pc, variant),
            Arrival::Plain => self.inside_body(pc, variant).or_else(recorded),
            _ => recorded(),
        }
    }

    fn inside_body(&self, pc: usize, variant: Variant) -> Option<Entry> {
        let (&(found, start), &number) = self.bodies.range(..=(variant, pc)).next_back()?;
        let fragment = &self.fragments[number as usize];
        if found != variant || pc >= fragment.code.end {
            return None;
        }
        let marks = self.marks_of(fragment);
        let mark = marks.get(marks.partition_point(|mark| start + mark.offset() < pc))?;
        let is_entry = start + mark.offset() == pc && mark.bits & Mark::ENTRY != 0;
        is_entry.then_some(Entry { start: mark.host, body: mark.host, fragment: number })
    }

    /// Where the next translation after `pc` starts.
    pub(super) fn next_body(&self, pc: usize, variant: Variant) -> usize {
        self.bodies.range((variant, pc + 1)..=(variant, usize::MAX)).next().map_or(usize::MAX, |(&(_, start), _)| start)
    }

    fn marks_of(&self, fragment: &Fragment) -> &[Mark] {
        &self.marks[fragment.marks.start as usize..fragment.marks.end as usize]
    }

    pub(super) fn add(&mut self, fragment: Fragment, entries: &[(usize, Arrival, Entry)]) {
        let number = self.fragments.len() as u32;
        if !fragment.code.is_empty() {
            self.bodies.insert((fragment.variant, fragment.code.start), number);
        }
        self.live.insert((fragment.code.start, number));
        self.entries.extend(entries.iter().map(|&(pc, arrival, entry)| ((pc, fragment.variant, arrival), entry)));
        self.fragments.push(fragment);
    }

    pub(super) fn link(&mut self, site: u32, stub: u32, entry: Entry) {
        Site(site).aim(entry.start);
        self.note_link(site, stub, entry.fragment);
    }

    pub(super) fn note_link(&mut self, site: u32, stub: u32, fragment: u32) {
        let latest = &mut self.fragments[fragment as usize].links;
        self.links.push(Link { site, stub, next: *latest });
        *latest = self.links.len() as u32;
    }

    /// A thread that is in a dropped fragment runs on to its next branch.
    pub(crate) fn forget(&mut self, range: Range<usize>) {
        let near = (range.start.saturating_sub(BEYOND_ANY_FRAGMENT), 0)..(range.end, 0);
        let overlaps =
            |&(start, number): &(usize, u32)| self.fragments[number as usize].code.end.max(start + 1) > range.start;
        for (start, number) in self.live.extract_if(near, overlaps) {
            let fragment = &self.fragments[number as usize];
            if self.bodies.get(&(fragment.variant, start)) == Some(&number) {
                self.bodies.remove(&(fragment.variant, start));
            }
            let keys = (start, 0, Arrival::Plain)..(fragment.code.end + 1, 0, Arrival::Plain);
            self.entries.extract_if(keys, |_, entry| entry.fragment == number).for_each(drop);
            let mut next = fragment.links;
            while let Some(link) = next.checked_sub(1).map(|index| self.links[index as usize]) {
                match link.stub {
                    0 => space::cancel_short_jump(link.site),
                    stub => Site(link.site).aim(stub),
                }
                next = link.next;
            }
            GENERATION.fetch_add(1, Release);
        }
    }

    /// Records that a range now holds `region`, or nothing. Returns the parts that held code.
    pub(crate) fn remap(&mut self, range: Range<usize>, region: Option<Region>) -> Vec<Range<usize>> {
        let removed = self.regions.remove(range.clone()).into_iter();
        let code: Vec<_> = removed.filter(|(_, old)| old.is_executable()).map(|(part, _)| part).collect();
        code.iter().for_each(|part| self.forget(part.clone()));
        if let Some(region) = region {
            self.regions.insert(range, region);
        }
        code
    }

    pub(crate) fn protect(&mut self, range: Range<usize>, protection: u32) {
        let parts = self.regions.remove(range.clone());
        // What a tool has handed out, such as a heap block, is in no region yet.
        if parts.iter().map(|(part, _)| part.len()).sum::<usize>() < range.len() {
            self.forget(range.clone());
            return self.regions.insert(range, Region { protection, backing: Backing::Anonymous });
        }
        for (part, old) in parts {
            if old.is_executable() && old.protection != protection {
                self.forget(part.clone());
            }
            self.regions.insert(part, Region { protection, ..old });
        }
    }

    /// Stubs, and the code before a fragment's first instruction, have none that is safe.
    pub(crate) fn position(&self, host: usize) -> Option<Position> {
        let host = u32::try_from(host).ok().filter(|host| space::HOT.contains(host))?;
        let index = self.marks.partition_point(|mark| mark.host <= host).checked_sub(1)?;
        let fragment = &self.fragments[self.fragments.partition_point(|it| it.marks.end as usize <= index)];
        let mark = self.marks[index];
        Some(Position {
            pc: fragment.code.start + mark.offset(),
            variant: fragment.variant,
            borrowed: mark.borrowed,
            has_pushed: mark.bits & Mark::PUSHED != 0,
            is_safe: mark.host == host && mark.bits & Mark::SAFE != 0,
        })
    }
}
