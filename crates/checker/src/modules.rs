//! The executables and libraries that are loaded, or once were.
//!
//! A stack that was recorded before a `dlclose` must name the library that was there then. So each unloading starts a new
//! *generation*, and both modules and stacks carry theirs.

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memtether_finding::raw;
use memtether_sys::lock::{Guard, Lock, RawLock};
use memtether_sys::{maps::Maps, program};

static MODULES: Lock<Modules> = Lock::new(Modules(Vec::new()));
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub(crate) fn lock() -> &'static RawLock {
    MODULES.raw()
}

#[inline]
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Tells the stacks that are recorded from now on from earlier ones, although nothing has been unloaded.
pub(crate) fn start_generation() -> u32 {
    let _modules = open();
    GENERATION.fetch_add(1, Relaxed) + 1
}

pub struct Module {
    pub range: Range<usize>,
    /// What was added to the addresses in its file.
    pub bias: usize,
    pub path: Vec<u8>,
    /// The address of `.eh_frame_hdr`, and the loaded segment that has it and `.eh_frame`.
    pub(crate) unwind_tables: Option<(usize, Range<usize>)>,
    generations: Range<u32>,
}

pub struct Modules(Vec<Module>);

pub fn open() -> Guard<'static, Modules> {
    MODULES.lock()
}

impl Modules {
    /// The module that is loaded at an address now.
    pub fn at(&mut self, address: usize) -> Option<&Module> {
        let index = self.index(address, generation()).or_else(|| {
            self.refresh();
            self.index(address, generation())
        })?;
        self.0.get(index)
    }

    /// Where the loaded modules are whose file names start with one of these.
    pub fn named(&mut self, names: &[&[u8]]) -> Vec<Range<usize>> {
        self.refresh();
        let has_name = |module: &&Module| {
            let name = module.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            module.generations.contains(&generation()) && names.iter().any(|start| name.starts_with(start))
        };
        self.0.iter().filter(has_name).map(|module| module.range.clone()).collect()
    }

    pub(crate) fn loaded(&self) -> impl Iterator<Item = &Module> {
        self.0.iter().filter(|module| module.generations.contains(&generation()))
    }

    fn index(&self, address: usize, generation: u32) -> Option<usize> {
        self.0.iter().rposition(|module| module.range.contains(&address) && module.generations.contains(&generation))
    }

    pub(crate) fn frame(&self, address: usize, generation: u32) -> raw::Frame {
        let index = self.index(address, generation);
        let bias = index.map_or(0, |index| self.0[index].bias);
        raw::Frame { module: index.map(|index| index as u32), address: (address - bias) as u64 }
    }

    pub(crate) fn list(&self, checker: usize) -> Vec<raw::Module> {
        self.0.iter().map(|it| raw::Module { path: it.path.clone(), is_checker: it.range.contains(&checker) }).collect()
    }

    /// Notices what has been loaded and unloaded. An engine calls it after code is unmapped.
    pub fn refresh(&mut self) {
        let maps = Maps::read();
        let mut header = None;
        let mut headers = Vec::new();
        for mapping in maps.iter().filter(|mapping| !mapping.name.is_empty()) {
            if mapping.offset == 0 && mapping.readable && header.is_none_or(|(_, name)| name != mapping.name) {
                header = Some((mapping.range.start, mapping.name));
            }
            if mapping.executable {
                headers.extend(header.take_if(|(_, name)| *name == mapping.name));
            }
        }
        if headers.is_empty() {
            return;
        }
        let next = generation() + 1;
        for module in self.0.iter_mut().filter(|module| module.generations.end == u32::MAX) {
            let is_it = |&(start, name): &(usize, &[u8])| start == module.range.start && name.starts_with(&module.path);
            match headers.iter().position(is_it) {
                Some(index) => drop(headers.swap_remove(index)),
                None => {
                    module.generations.end = next;
                    GENERATION.store(next, Relaxed);
                }
            }
        }
        if generation() == next {
            crate::stacks::forget_rules();
        }
        self.0.extend(headers.into_iter().filter_map(|(start, path)| Module::read(start, path)));
    }
}

/// The fields of an ELF program header that say where a segment is.
pub struct Segment {
    pub kind: u32,
    pub addresses: Range<usize>,
}

impl Segment {
    pub const LOAD: u32 = 1;
    const EH_FRAME: u32 = 0x6474_e550;

    /// The segments of the ELF file whose header is mapped at `start`, at the addresses that the file gives.
    pub fn all(start: usize) -> Option<Vec<Self>> {
        const ENTRY_SIZE: usize = 56;
        let field = |offset: usize| program::read_word(start + offset);
        field(0).filter(|&magic| magic as u32 == u32::from_le_bytes(*b"\x7fELF"))?;
        let mut table = alloc::vec![0; usize::from(field(56)? as u16) * ENTRY_SIZE];
        let count = program::read(start.checked_add(field(32)?)?, &mut table);
        let segment = |entry: &[u8]| {
            let word = |index: usize| usize::from_le_bytes(entry.as_chunks().0[index]);
            Self { kind: word(0) as u32, addresses: word(2)..word(2).wrapping_add(word(5)) }
        };
        Some(table[..count].as_chunks::<ENTRY_SIZE>().0.iter().map(|entry| segment(entry)).collect())
    }
}

impl Module {
    fn read(start: usize, path: &[u8]) -> Option<Self> {
        let segments = Segment::all(start)?;
        let loaded = || segments.iter().filter(|it| it.kind == Segment::LOAD).map(|it| it.addresses.clone());
        let bias = start.checked_sub(loaded().next()?.start / memtether_sys::PAGE * memtether_sys::PAGE)?;
        let unwind_tables = segments.iter().find(|it| it.kind == Segment::EH_FRAME).and_then(|header| {
            let around = loaded().find(|addresses| addresses.contains(&header.addresses.start))?;
            Some((header.addresses.start + bias, around.start + bias..around.end + bias))
        });
        let range = start..loaded().next_back()?.end + bias;
        Some(Self { range, bias, path: path.to_vec(), unwind_tables, generations: generation()..u32::MAX })
    }
}
