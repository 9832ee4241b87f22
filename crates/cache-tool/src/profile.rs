//! What is known of each translated block and instruction, and what they have cost.

use crate::last_level::LastLevel;
use crate::{geometry, predictor::Row};
use alloc::{collections::BTreeMap, vec::Vec};
use core::{cell::Cell, ops::Range};
use memtether_finding::cache::{CacheProfile, Counts, Event};
use memtether_finding::raw::{Frame, Module};
use memtether_options::Geometry;
use memtether_translator::{Image, Launch, Mutex};

/// Threads replay their lists one at a time, which also gives them a last level to share.
pub static PROFILE: Mutex<Profile> = Mutex::new(Profile {
    blocks: Vec::new(),
    sites: Vec::new(),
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

/// Instructions that always run together.
#[repr(align(64))]
pub struct Block {
    pub code: Range<usize>,
    /// The first and last of its lines in the instruction cache.
    pub lines: [usize; 2],
    pub runs: Cell<u64>,
    pub mispredictions: Cell<u64>,
    pub sites: Range<u32>,
    pub row: Row,
    pub branch_length: u8,
    pub is_long: bool,
    pub ending: Ending,
}

/// One instruction of one block.
pub struct Site {
    pub place: Frame,
    pub end: usize,
    pub reads: u8,
    pub writes: u8,
    /// What does not follow from how often its block has run.
    pub counts: Counts,
}

pub struct Profile {
    pub blocks: Vec<Block>,
    pub sites: Vec<Site>,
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
        let lines = [code.start, code.end - 1].map(|address| address >> self.geometry[0].line.ilog2());
        self.blocks.push(Block {
            lines,
            runs: Cell::new(0),
            mispredictions: Cell::new(0),
            sites: first_site as u32..self.sites.len() as u32,
            row: if ending == Ending::Conditional { Row::of(code.end - branch_length) } else { Row::NONE },
            branch_length: branch_length as u8,
            is_long: lines[1] - lines[0] > 1,
            ending,
            code,
        });
        self.blocks.len() - 1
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
        self.blocks.iter().flat_map(|block| [&block.runs, &block.mispredictions]).for_each(|count| count.set(0));
        self.sites.iter_mut().for_each(|site| site.counts = Counts::default());
    }

    pub fn finish(&self) -> CacheProfile {
        let mut places = BTreeMap::<_, Counts>::new();
        for block in self.blocks.iter().filter(|block| block.runs.get() != 0) {
            for index in block.sites.clone() {
                let site = &self.sites[index as usize];
                let counts = places.entry((site.place.module, site.place.address)).or_default();
                *counts += site.counts;
                counts[Event::Instructions] += block.runs.get();
                counts[Event::Reads] += block.runs.get() * u64::from(site.reads);
                counts[Event::Writes] += block.runs.get() * u64::from(site.writes);
                let [all, missed] = match block.ending {
                    _ if index + 1 != block.sites.end => continue,
                    Ending::Predictable => continue,
                    Ending::Conditional => [Event::Conditional, Event::ConditionalMisses],
                    Ending::Indirect => [Event::Indirect, Event::IndirectMisses],
                };
                counts[all] += block.runs.get();
                counts[missed] += block.mispredictions.get();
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
