//! What is known of each translated block and instruction, and what they have cost.

use crate::cache::Cache;
use crate::geometry;
use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;
use memtether_finding::cache::{CacheProfile, Counts, Event};
use memtether_finding::raw::{Frame, Module};
use memtether_options::Geometry;
use memtether_translator::{Image, Launch, Mutex};

/// Threads replay their lists one at a time, which also gives them a last level to share.
pub static PROFILE: Mutex<Profile> = Mutex::new(Profile {
    blocks: Vec::new(),
    sites: Vec::new(),
    last_level: None,
    geometry: Vec::new(),
    command: Vec::new(),
    modules: Vec::new(),
    images: Vec::new(),
});

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Predictable,
    Conditional,
    Indirect,
}

/// Instructions that always run together.
#[derive(Clone, Default)]
#[repr(align(64))]
pub struct Block {
    pub code: Range<usize>,
    pub runs: u64,
    pub mispredictions: u64,
    pub sites: Range<u32>,
    /// The address of its last instruction.
    pub branch: usize,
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
    pub last_level: Option<Cache>,
    pub geometry: Vec<Geometry>,
    command: Vec<u8>,
    modules: Vec<Module>,
    /// Where each module that is loaded is, its bias and its index.
    images: Vec<(Range<usize>, usize, u32)>,
}

impl Profile {
    pub fn start(&mut self, launch: &Launch) {
        self.geometry = geometry::choose(&launch.options).into();
        self.last_level = Some(Cache::new(self.geometry[2]));
        self.command = launch.arguments.iter().flat_map(|argument| argument.to_bytes_with_nul()).copied().collect();
        // What a thread has run before its first block.
        self.blocks.push(Block::default());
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
        self.blocks.iter_mut().for_each(|block| (block.runs, block.mispredictions) = (0, 0));
        self.sites.iter_mut().for_each(|site| site.counts = Counts::default());
    }

    pub fn finish(&self) -> CacheProfile {
        let mut places = BTreeMap::<_, Counts>::new();
        for block in self.blocks.iter().filter(|block| block.runs != 0) {
            for index in block.sites.clone() {
                let site = &self.sites[index as usize];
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
