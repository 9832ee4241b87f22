//! The dynamic symbols and relocations of the loaded modules.
//!
//! Invariant: a [`Module`] exists only while the dynamic linker's list is locked, and its tables are as that accepted them.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;
use memtether_sys::{PAGE, linux, memory};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const PF_W: u32 = 2;

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const DT_VERDEF: u64 = 0x6fff_fffc;
const DT_VERNEED: u64 = 0x6fff_fffe;

const R_X86_64_64: u32 = 1;
const R_X86_64_GLOB_DAT: u32 = 6;
const R_X86_64_JUMP_SLOT: u32 = 7;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
/// Set in the version of a definition that is not the default one.
const VERSION_HIDDEN: u16 = 0x8000;

#[repr(C)]
struct Loaded {
    bias: usize,
    path: *const c_char,
    segments: *const Segment,
    count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Symbol {
    name: u32,
    information: u8,
    visibility: u8,
    section: u16,
    value: usize,
    size: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

unsafe extern "C" {
    #[expect(improper_ctypes, reason = "libc only passes the visitor on")]
    fn dl_iterate_phdr(visit: extern "C" fn(&Loaded, usize, &mut Visitor) -> c_int, visitor: &mut Visitor) -> c_int;
}

/// It gives false to stop.
type Visitor<'a> = &'a mut dyn FnMut(&Loaded) -> bool;

fn each_loaded(mut visitor: Visitor) {
    extern "C" fn visit(loaded: &Loaded, _size: usize, visitor: &mut Visitor) -> c_int {
        (!visitor(loaded)).into()
    }
    // SAFETY: the callback has the type that libc calls, and gets its own visitor back.
    unsafe { dl_iterate_phdr(visit, &mut visitor) };
}

/// Runs `work` on the modules, in the order of loading. No other thread runs such work, or unloads one, meanwhile.
pub fn with_modules<R>(work: impl FnOnce(&[Module]) -> R) -> Option<R> {
    let (mut work, mut result) = (Some(work), None);
    each_loaded(&mut |_| {
        let mut modules = Vec::new();
        each_loaded(&mut |loaded| {
            modules.extend(Module::new(loaded));
            true
        });
        result = work.take().map(|work| work(&modules));
        false
    });
    result
}

fn read<T: Copy>(table: usize, index: usize) -> T {
    // SAFETY: the module's invariant. Callers follow the tables' own sizes and links.
    unsafe { (table as *const T).add(index).read_unaligned() }
}

/// A table that the module lacks is at zero.
#[derive(Default)]
pub struct Module {
    /// Empty for the executable.
    pub file_name: &'static [u8],
    pub range: Range<usize>,
    bias: usize,
    segments: &'static [Segment],
    strings: usize,
    symbols: usize,
    hash: usize,
    gnu_hash: usize,
    versions: usize,
    versions_defined: usize,
    versions_needed: usize,
    /// Each is a table, and the entries in it that may name a symbol.
    relocations: [(usize, Range<usize>); 2],
}

/// A word that holds the address of a named symbol.
pub struct Slot {
    address: usize,
    symbol: u32,
    /// Only calls use it, so the program never sees its value. It may not have been bound yet.
    pub is_for_calls: bool,
}

impl Slot {
    pub fn value(&self) -> usize {
        read(self.address, 0)
    }
}

impl Module {
    /// The kernel's own module is left out, as no symbol is ever bound to it.
    fn new(loaded: &Loaded) -> Option<Self> {
        // SAFETY: the module's invariant.
        let (path, segments) = unsafe {
            (CStr::from_ptr(loaded.path).to_bytes(), core::slice::from_raw_parts(loaded.segments, loaded.count.into()))
        };
        let (bias, file_name) = (loaded.bias, path.rsplit(|&byte| byte == b'/').next()?);
        let mut module = Self { file_name, bias, segments, ..Self::default() };
        let start = module.segments_of(PT_LOAD).next()?.1.start;
        module.range = start..module.segments_of(PT_LOAD).last()?.1.end;
        let dynamic = module.segments_of(PT_DYNAMIC).next()?.1.start;
        for [tag, value] in (0..).map(|index| read::<[u64; 2]>(dynamic, index)).take_while(|&[tag, _]| tag != 0) {
            let (value, [(data, in_data), (calls, in_calls)]) = (value as usize, &mut module.relocations);
            // The dynamic linker has added the bias to some of them.
            let address = if value < bias { value + bias } else { value };
            match tag {
                DT_STRTAB => module.strings = address,
                DT_SYMTAB => module.symbols = address,
                DT_HASH => module.hash = address,
                DT_GNU_HASH => module.gnu_hash = address,
                DT_VERSYM => module.versions = address,
                DT_VERDEF => module.versions_defined = address,
                DT_VERNEED => module.versions_needed = address,
                DT_RELA => *data = address,
                DT_RELACOUNT => in_data.start = value,
                DT_RELASZ => in_data.end = value / size_of::<Relocation>(),
                DT_JMPREL => *calls = address,
                DT_PLTRELSZ => in_calls.end = value / size_of::<Relocation>(),
                _ => {}
            }
        }
        (!file_name.starts_with(b"linux-vdso")).then_some(module)
    }

    /// The flags and addresses of each.
    fn segments_of(&self, kind: u32) -> impl Iterator<Item = (u32, Range<usize>)> + use<> {
        let bias = self.bias;
        let segments = self.segments.iter().filter(move |segment| segment.kind == kind);
        segments.map(move |it| (it.flags, bias + it.address..bias + it.address + it.size))
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let entries = |(table, entries): (usize, Range<usize>)| entries.map(move |it| read::<Relocation>(table, it));
        self.relocations.clone().into_iter().flat_map(entries).filter_map(
            |Relocation { offset, kind, symbol, addend }| {
                let is_plain = matches!(kind, R_X86_64_64 | R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT) && addend == 0;
                is_plain.then_some(Slot {
                    address: self.bias + offset,
                    symbol,
                    is_for_calls: kind == R_X86_64_JUMP_SLOT,
                })
            },
        )
    }

    pub fn name_of(&self, slot: &Slot) -> &'static [u8] {
        self.name(slot.symbol)
    }

    pub fn defines_own(&self, slot: &Slot) -> bool {
        self.symbol(slot.symbol).section != 0
    }

    /// Whether an executable at a fixed address uses its own way to this slot as the function's address.
    pub fn stands_for_address(&self, slot: &Slot) -> bool {
        self.symbol(slot.symbol).value != 0
    }

    fn symbol(&self, index: u32) -> Symbol {
        read(self.symbols, index as usize)
    }

    fn name(&self, index: u32) -> &'static [u8] {
        // SAFETY: the module's invariant.
        unsafe { CStr::from_ptr((self.strings + self.symbol(index).name as usize) as *const c_char) }.to_bytes()
    }

    fn version(&self, symbol: u32) -> u16 {
        if self.versions == 0 { 0 } else { read(self.versions, symbol as usize) }
    }

    /// The hash of the version that a slot asks for.
    pub fn version_of(&self, slot: &Slot) -> Option<u32> {
        let version = self.version(slot.symbol) & !VERSION_HIDDEN;
        let files = linked(self.versions_needed, 3);
        let mut needed = files.flat_map(|file| linked(file + read::<u32>(file, 2) as usize, 3));
        needed.find(|&entry| read::<u16>(entry, 3) == version).map(|entry| read(entry, 0))
    }

    fn has_version(&self, symbol: u32, hash: u32) -> bool {
        let version = self.version(symbol) & !VERSION_HIDDEN;
        linked(self.versions_defined, 4).any(|entry| read::<u16>(entry, 2) == version && read::<u32>(entry, 2) == hash)
    }

    /// The symbols that define a name, one for each version.
    fn definitions(&self, name: &[u8]) -> impl Iterator<Item = u32> {
        let candidates = match (self.gnu_hash, self.hash) {
            (0, 0) => 0..0,
            (0, table) => 0..read(table, 1),
            (table, _) => gnu_bucket(table, name),
        };
        candidates.filter(move |&index| self.symbol(index).section != 0 && self.name(index) == name)
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.definitions(name).next().is_some()
    }

    /// The function that a name stands for, unless `version` asks for an older one, which may have another contract.
    pub fn function(&self, name: &[u8], version: Option<u32>) -> Option<usize> {
        let symbol = self.symbol(self.definitions(name).find(|&index| self.version(index) & VERSION_HIDDEN == 0)?);
        let is_older = |index: u32| {
            self.symbol(index).value != symbol.value && version.is_some_and(|hash| self.has_version(index, hash))
        };
        match symbol.information & 15 {
            _ if self.definitions(name).any(is_older) => None,
            STT_FUNC => Some(self.bias + symbol.value),
            STT_GNU_IFUNC => {
                // SAFETY: such a symbol is a function that chooses another, and its module has been relocated.
                let choose =
                    unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(self.bias + symbol.value) };
                Some(choose())
            }
            _ => None,
        }
    }

    /// Makes each later lookup of a name here give another function, which must be able to stand for the old one.
    pub fn redefine(&self, name: &[u8], function: usize) {
        const PF_X: u32 = 1;
        for index in self.definitions(name) {
            let at = self.symbols + index as usize * size_of::<Symbol>() + core::mem::offset_of!(Symbol, value);
            let flags = self.segments_of(PT_LOAD).find(|(_, within)| within.contains(&at)).map_or(0, |it| it.0);
            let usual = linux::PROT_READ | if flags & PF_X == 0 { 0 } else { linux::PROT_EXEC } | flags & PF_W;
            let page = at / PAGE * PAGE..at / PAGE * PAGE + PAGE;
            // SAFETY: it is an aligned word of the symbol, and the page ends up as the dynamic linker left it.
            unsafe {
                if memory::protect(page.clone(), usual | linux::PROT_WRITE).is_ok() {
                    (at as *mut usize).write_volatile(function.wrapping_sub(self.bias));
                    let _ = memory::protect(page, usual);
                }
            }
        }
    }

    /// Gives slots new values, which must be functions that can stand for the old ones.
    pub fn rewrite(&self, slots: &[(Slot, usize)]) {
        let sealed = self.segments_of(PT_GNU_RELRO).next().map_or(0..0, |(_, addresses)| addresses);
        let sealed = sealed.start / PAGE * PAGE..sealed.end / PAGE * PAGE;
        let needs_opening = slots.iter().any(|(slot, _)| sealed.contains(&slot.address));
        // SAFETY: the pages end up as the dynamic linker left them.
        let protect = |protection| !needs_opening || unsafe { memory::protect(sealed.clone(), protection) }.is_ok();
        let is_data = |at| self.segments_of(PT_LOAD).any(|(flags, within)| flags & PF_W != 0 && within.contains(&at));
        if protect(linux::PROT_READ | linux::PROT_WRITE) {
            for (slot, value) in slots.iter().filter(|(slot, _)| is_data(slot.address)) {
                // SAFETY: it is a writable word of the module.
                unsafe { (slot.address as *mut usize).write_unaligned(*value) };
            }
            protect(linux::PROT_READ);
        }
    }
}

/// A list whose entries hold the distance to the next in their 32-bit field number `link`.
fn linked(first: usize, link: usize) -> impl Iterator<Item = usize> {
    let next = move |&entry: &usize| Some(read::<u32>(entry, link) as usize).filter(|&it| it != 0).map(|it| entry + it);
    core::iter::successors(Some(first).filter(|&first| first != 0), next)
}

/// The symbols among which a name must be.
fn gnu_bucket(table: usize, name: &[u8]) -> Range<u32> {
    let hash = name.iter().fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
    let [bucket_count, first_hashed, filter_words, _]: [u32; 4] = read(table, 0);
    let (filter, buckets) = (table + 16, table + 16 + 8 * filter_words as usize);
    if bucket_count == 0 || read::<u64>(filter, (hash / 64 % filter_words.max(1)) as usize) >> (hash % 64) & 1 == 0 {
        return 0..0;
    }
    let ends_bucket = |index: &u32| read::<u32>(buckets, (bucket_count + index - first_hashed) as usize) & 1 == 1;
    match read::<u32>(buckets, (hash % bucket_count) as usize) {
        0 => 0..0,
        first => first..(first..).find(ends_bucket).map_or(first, |last| last + 1),
    }
}
