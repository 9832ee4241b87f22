//! What is known of each translated block and instruction, and what they have cost.

use crate::geometry;
use crate::instructions::Line;
use crate::last_level::LastLevel;
use crate::predictor::{Branch, MISPREDICTED, Tally};
use alloc::{collections::BTreeMap, vec::Vec};
use core::{cell::Cell, ops::Range};
use memtether_finding::cache::{CacheProfile, Counts, Event};
use memtether_finding::raw::{Frame, Module};
use memtether_options::Geometry;
use memtether_translator::{Image, Launch, Mutex};

/// Threads replay their lists one at a time, which also gives them a last level to share.
pub static PROFILE: Mutex<Profile> = Mutex::new(Profile {
    blocks: Vec::new(),
    totals: Vec::new(),
    fetches: Vec::new(),
    lines: BTreeMap::new(),
    replays: 0,
    sites: Vec::new(),
    causes: Vec::new(),
    last_level: LastLevel::NONE,
    geometry: Vec::new(),
    command: Vec::new(),
    modules: Vec::new(),
    images: Vec::new(),
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Predictable,
    Conditional,
    Indirect,
}

/// Instructions that always run together. It has only what each run needs.
#[repr(align(32))]
pub struct Block {
    /// The low halves of its address, and of the one after its end.
    pub start: u32,
    pub end: u32,
    /// Its first and last, which are absent if only its fetches can tell how it uses the cache.
    pub lines: [Line; 2],
    pub tally: Cell<Tally>,
    pub first_fetch: u32,
    pub fetch_count: u16,
    pub branch: Branch,
}

/// A block's use of one line of code.
pub struct Fetch {
    pub address: usize,
    pub line: Line,
    pub cause: u32,
}

/// The rest of a block.
struct Totals {
    sites: Range<usize>,
    ending: Ending,
    runs: u64,
    mispredictions: u64,
}

/// One instruction of one block.
pub struct Site {
    pub place: Frame,
    pub end: usize,
    pub reads: u8,
    pub writes: u8,
    /// Those of a string instruction's repetitions.
    pub counts: Counts,
}

#[derive(Clone, Copy)]
pub enum Use {
    Fetch,
    Read,
    Write,
}

/// One way in which an instruction may miss.
pub struct Cause {
    pub first_misses: u64,
    pub last_misses: u64,
    pub site: u32,
    purpose: Use,
    /// Where its bytes are, among those of the accesses that are recorded with it.
    pub offset: u8,
    pub size: u8,
    /// The next cause is recorded with it.
    pub has_next: bool,
}

impl Cause {
    pub fn new(site: usize, purpose: Use, size: usize) -> Self {
        let (site, size) = (site as u32, size as u8);
        Self { first_misses: 0, last_misses: 0, site, purpose, offset: 0, size, has_next: false }
    }
}

pub struct Profile {
    pub blocks: Vec<Block>,
    totals: Vec<Totals>,
    pub fetches: Vec<Fetch>,
    /// By their addresses.
    pub lines: BTreeMap<usize, Line>,
    replays: usize,
    pub sites: Vec<Site>,
    pub causes: Vec<Cause>,
    pub last_level: LastLevel,
    pub geometry: Vec<Geometry>,
    command: Vec<u8>,
    modules: Vec<Module>,
    /// Where each module that is loaded is, its bias and its index.
    images: Vec<(Range<usize>, usize, u32)>,
}

impl Profile {
    pub fn start(&mut self, launch: &Launch) {
        self.geometry = geometry::choose(&launch.options).into();
        self.last_level = LastLevel::new(self.geometry[2]);
        self.command = launch.arguments.iter().flat_map(|argument| argument.to_bytes_with_nul()).copied().collect();
        // What a thread has run before its first block.
        self.add_block(0..1, 0, 0, Ending::Predictable);
    }

    /// Its sites are the latest, from `first_site` on. Gives its number.
    pub fn add_block(&mut self, code: Range<usize>, first_site: usize, branch_length: usize, ending: Ending) -> usize {
        let (number, first_fetch, size) = (self.blocks.len(), self.fetches.len(), self.geometry[0].line);
        for start in (code.start / size * size..code.end).step_by(size) {
            // A miss is that of the first instruction to reach into the line.
            if let Some(site) = (first_site..self.sites.len()).find(|&site| self.sites[site].end > start) {
                let new = Line(self.lines.len() as u32 + 1);
                let (line, cause) = (*self.lines.entry(start).or_insert(new), self.causes.len() as u32);
                self.fetches.push(Fetch { address: start.max(code.start), line, cause });
                self.causes.push(Cause::new(site, Use::Fetch, 1));
            }
        }
        let lines = match &self.fetches[first_fetch..] {
            [only] => [only.line; 2],
            // The order in which the two are used is lost, which matters only if they are in one set.
            [first, last] if !geometry::has_one_set(self.geometry[0]) => [first.line, last.line],
            _ => [Line::ABSENT; 2],
        };
        self.blocks.push(Block {
            start: code.start as u32,
            end: code.end as u32,
            lines,
            tally: Cell::new(0),
            first_fetch: first_fetch as u32,
            fetch_count: (self.fetches.len() - first_fetch) as u16,
            branch: match ending {
                Ending::Predictable => Branch::predictable(number),
                Ending::Conditional => Branch::conditional(code.end - branch_length),
                Ending::Indirect => Branch::indirect(code.end - branch_length),
            },
        });
        self.totals.push(Totals { sites: first_site..self.sites.len(), ending, runs: 0, mispredictions: 0 });
        number
    }

    /// Call it after each replay, so that no tally overflows.
    pub fn count_replay(&mut self) {
        self.replays += 1;
        if self.replays.is_multiple_of((1 << (MISPREDICTED - 1)) / crate::replay::BLOCKS) {
            self.empty_tallies();
        }
    }

    fn empty_tallies(&mut self) {
        for (block, totals) in self.blocks.iter().zip(&mut self.totals) {
            let tally = block.tally.take();
            totals.runs += tally % (1 << MISPREDICTED);
            totals.mispredictions += tally >> MISPREDICTED;
        }
    }

    pub fn add_image(&mut self, image: &Image) {
        self.images.push((image.range.clone(), image.bias, self.modules.len() as u32));
        self.modules.push(Module { path: image.path.into(), is_checker: false });
    }

    pub fn remove_images(&mut self, range: Range<usize>) {
        self.images.retain(|(image, ..)| !range.contains(&image.start));
    }

    pub fn place(&self, address: usize) -> Frame {
        let image = self.images.iter().rfind(|(range, ..)| range.contains(&address));
        Frame { module: image.map(|it| it.2), address: address.wrapping_sub(image.map_or(0, |it| it.1)) as u64 }
    }

    pub fn clear_counts(&mut self) {
        self.empty_tallies();
        self.totals.iter_mut().for_each(|totals| (totals.runs, totals.mispredictions) = (0, 0));
        self.sites.iter_mut().for_each(|site| site.counts = Counts::default());
        self.causes.iter_mut().for_each(|cause| (cause.first_misses, cause.last_misses) = (0, 0));
    }

    pub fn finish(&mut self) -> CacheProfile {
        self.empty_tallies();
        for cause in &self.causes {
            let [first, last] = match cause.purpose {
                Use::Fetch => [Event::FirstFetchMisses, Event::LastFetchMisses],
                Use::Read => [Event::FirstReadMisses, Event::LastReadMisses],
                Use::Write => [Event::FirstWriteMisses, Event::LastWriteMisses],
            };
            let counts = &mut self.sites[cause.site as usize].counts;
            counts[first] += cause.first_misses;
            counts[last] += cause.last_misses;
        }
        let mut places = BTreeMap::<_, Counts>::new();
        for block in self.totals.iter().filter(|block| block.runs != 0) {
            for index in block.sites.clone() {
                let site = &self.sites[index];
                let counts = places.entry((site.place.module, site.place.address)).or_default();
                *counts += site.counts;
                counts[Event::Instructions] += block.runs;
                counts[Event::Reads] += block.runs * u64::from(site.reads);
                counts[Event::Writes] += block.runs * u64::from(site.writes);
                let [all, missed] = match block.ending {
                    _ if index + 1 != block.sites.end => continue,
                    Ending::Predictable => continue,
                    Ending::Conditional => [Event::Conditional, Event::ConditionalMisses],
                    Ending::Indirect => [Event::Indirect, Event::IndirectMisses],
                };
                counts[all] += block.runs;
                counts[missed] += block.mispredictions;
            }
        }
        CacheProfile {
            command: self.command.clone(),
            caches: core::array::from_fn(|level| self.geometry[level])
                .map(|it| [it.size, it.associativity, it.line].map(|it| it as u64)),
            modules: self.modules.clone(),
            places: places.into_iter().map(|((module, address), counts)| (Frame { module, address }, counts)).collect(),
        }
    }
}
