//! One executable or library: its symbols, and its debug information wherever that is kept.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use memtether_finding::Frame;
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, Object, ReadCache, elf};

use super::{readable, tidy_path};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

type Header = elf::FileHeader64<LE>;
type Elf<'a> = object::read::elf::ElfFile<'a, Header, &'a ReadCache<File>>;

pub struct Module {
    path: PathBuf,
    /// The file with the module's DWARF, which may be the module itself.
    debug_file: Option<DebugFile>,
    dwarf: OnceCell<Option<Loader>>,
    symbols: OnceCell<Symbols>,
    /// A function and a file, as they are stored and as they are shown.
    last_names: [[String; 2]; 2],
}

struct DebugFile {
    path: PathBuf,
    /// What `dwz` moved to a file that several modules share.
    supplement: Option<PathBuf>,
}

impl Module {
    pub fn open(path: &Path) -> Self {
        Self {
            path: path.into(),
            debug_file: find_debug_file(path),
            dwarf: OnceCell::new(),
            symbols: OnceCell::new(),
            last_names: Default::default(),
        }
    }

    /// The frames at an address, innermost first. There is always one.
    pub fn frames(&self, address: u64, with_dwarf: bool) -> Vec<Frame> {
        let mut frames = with_dwarf.then(|| self.dwarf_frames(address)).flatten().unwrap_or_default();
        let mut outer = frames.pop().unwrap_or_default();
        // With line tables only, DWARF has no name for a function, or one without its class. For the C library, it has
        // the name of an internal alias.
        if !outer.symbol.starts_with("_Z")
            && let Some(symbol) = self.symbols().at(address)
            && (outer.symbol.is_empty()
                || outer.symbol.starts_with("__GI_")
                || (symbol.starts_with("_Z") && symbol.contains(&outer.symbol)))
        {
            outer.symbol = symbol;
        }
        frames.push(Frame { inlined: false, ..outer });
        for frame in &mut frames {
            frame.function = readable(&frame.symbol);
            if frame.symbol == frame.function {
                frame.symbol.clear();
            }
        }
        frames
    }

    /// It reads no tree of inlined calls, and remembers the last names, since a profile asks about every instruction.
    pub fn line(&mut self, address: u64) -> Frame {
        let symbol = self.symbols().at(address).unwrap_or_default();
        let location = self.loader().and_then(|loader| loader.find_location(address).ok().flatten());
        let (file, line) = location.map_or_else(Default::default, |at| (at.file.unwrap_or("").to_owned(), at.line));
        let tidy = |[raw, known]: &mut [String; 2], new: String, tidy: fn(&str) -> String| {
            if *raw != new {
                (*known, *raw) = (tidy(&new), new);
            }
            known.clone()
        };
        Frame::at(
            tidy(&mut self.last_names[0], symbol, readable),
            tidy(&mut self.last_names[1], file, tidy_path),
            line.unwrap_or(0),
            0,
        )
    }

    fn loader(&self) -> Option<&Loader> {
        let file = self.debug_file.as_ref()?;
        self.dwarf.get_or_init(|| Loader::new_with_sup(&file.path, file.supplement.as_ref()).ok()).as_ref()
    }

    pub fn variable(&self, address: u64) -> Option<(String, u64, u64)> {
        let (name, start, size) = self.symbols().around(address)?;
        // Compilers tell the static variables of C functions apart as `function.name` or `name.1`.
        let name = name.split('@').next()?.rsplit('.').find(|part| part.parse::<u32>().is_err())?;
        Some((readable(name), address - start, size))
    }

    fn dwarf_frames(&self, address: u64) -> Option<Vec<Frame>> {
        let mut found = self.loader()?.find_frames(address).ok()?;
        let mut frames = Vec::new();
        while let Ok(Some(frame)) = found.next() {
            let name = frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned()));
            let (file, line, column) = frame.location.map_or((None, None, None), |at| (at.file, at.line, at.column));
            frames.push(Frame {
                symbol: name.unwrap_or_default(),
                file: file.map(tidy_path).unwrap_or_default(),
                line: line.unwrap_or(0),
                column: line.and(column).unwrap_or(0),
                inlined: true,
                ..Frame::default()
            });
        }
        Some(frames)
    }

    fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| {
            Symbols::read(&self.path, elf::SHT_SYMTAB)
                .or_else(|| Symbols::read(&self.debug_file.as_ref()?.path, elf::SHT_SYMTAB))
                .or_else(|| Symbols::read(&self.path, elf::SHT_DYNSYM))
                .unwrap_or_default()
        })
    }
}

fn open_cached(path: &Path) -> Option<ReadCache<File>> {
    File::open(path).ok().map(ReadCache::new)
}

/// Looks where gdb does: in the module, then by its build id, then by its debug link.
fn find_debug_file(path: &Path) -> Option<DebugFile> {
    let data = open_cached(path)?;
    let module = Elf::parse(&data).ok()?;
    if let Some(own) = as_debug_file(path, &module) {
        return Some(own);
    }
    let build_id = module.build_id().ok().flatten();
    let by_id = build_id.and_then(<[u8]>::split_first).map(|(first, rest)| {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        PathBuf::from(format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{rest}.debug"))
    });
    let directory = path.parent()?;
    let mirrored = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").unwrap_or(directory));
    let by_link = module.gnu_debuglink().ok().flatten().into_iter().flat_map(|(name, _)| {
        [directory, &directory.join(".debug"), &mirrored].map(|place| place.join(OsStr::from_bytes(name)))
    });
    by_id.into_iter().chain(by_link).find_map(|candidate| {
        let data = open_cached(&candidate)?;
        let file = Elf::parse(&data).ok()?;
        // A file left from another build would give wrong lines.
        as_debug_file(&candidate, &file).filter(|_| file.build_id().ok().flatten() == build_id)
    })
}

fn as_debug_file(path: &Path, file: &Elf<'_>) -> Option<DebugFile> {
    let link = file.gnu_debugaltlink().ok().flatten();
    let supplement = link.map(|(name, _)| path.with_file_name("").join(OsStr::from_bytes(name)));
    file.has_debug_symbols()
        .then(|| DebugFile { path: path.into(), supplement: supplement.filter(|file| file.exists()) })
}

/// The functions and variables of a symbol table, sorted by address.
#[derive(Default)]
struct Symbols {
    functions: Vec<Function>,
    names: Vec<u8>,
}

struct Function {
    start: u64,
    size: u64,
    name: usize,
    is_local: bool,
}

impl Symbols {
    fn read(path: &Path, section_type: elf::SectionType) -> Option<Self> {
        let data = &open_cached(path)?;
        let sections: SectionTable<'_, Header, _> = Header::parse(data).ok()?.sections(LE, data).ok()?;
        let table = sections.iter().find(|section| section.sh_type(LE) == section_type)?;
        let names = sections.section(table.link(LE)).ok()?.data(LE, data).ok()?.to_vec();
        let entries: &[elf::Sym64<LE>] = table.data_as_array(LE, data).ok()?;
        let code = entries
            .iter()
            .filter(|entry| [elf::STT_FUNC, elf::STT_GNU_IFUNC, elf::STT_OBJECT].contains(&entry.st_type()));
        let functions = code.filter(|entry| entry.st_size(LE) != 0).map(|entry| Function {
            start: entry.st_value(LE),
            size: entry.st_size(LE),
            name: entry.st_name(LE) as usize,
            is_local: entry.is_local(),
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_unstable_by_key(|function| function.start);
        Some(Self { functions, names })
    }

    fn at(&self, address: u64) -> Option<String> {
        self.around(address).map(|(name, ..)| name)
    }

    /// Of several names for one thing, the one that programs call it by, with its start and size.
    fn around(&self, address: u64) -> Option<(String, u64, u64)> {
        let earlier = &self.functions[..self.functions.partition_point(|function| function.start <= address)];
        let start = earlier.last()?.start;
        let aliases = earlier.iter().rev().take_while(|function| function.start == start);
        let named = aliases.filter(|function| address - start < function.size).filter_map(|function| {
            let name = self.names.get(function.name..)?.split(|&byte| byte == 0).next()?;
            Some((function.is_local, name.starts_with(b"_"), name.len(), name, function.size))
        });
        named.min().map(|(.., name, size)| (String::from_utf8_lossy(name).into_owned(), start, size))
    }
}
