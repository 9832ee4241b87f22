//! ELF files: reading them, and mapping them as the kernel does.

use super::program::{Problem, status};
use crate::regions::{Backing, Region};
use crate::{code, layout, memory};
use alloc::{ffi::CString, sync::Arc};
use core::ffi::CStr;
use core::ops::Range;
use memtether_sys::linux::{self, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use memtether_sys::{Errno, PAGE, errno, syscall::syscall};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Executable,
    StaticExecutable,
    Linker,
    Library,
}

/// An executable or a library that has just been mapped.
pub struct Image<'a> {
    pub path: &'a [u8],
    pub role: Role,
    /// What was added to the addresses in its file.
    pub bias: usize,
    pub range: Range<usize>,
    elf: &'a Arc<Elf>,
}

/// An image's whole file, which stays mapped for as long as this is kept.
pub struct ImageFile(Arc<Elf>);

impl ImageFile {
    /// Everything that it defines, unless it has been stripped.
    pub fn symbols(&self, bias: usize) -> impl Iterator<Item = Symbol<'_>> {
        self.0.symbols(false, bias)
    }

    /// A section's addresses, as the file numbers them, and its bytes. There is none if it is compressed.
    pub fn section(&self, name: &str) -> Option<(Range<usize>, &[u8])> {
        let bytes = self.0.bytes();
        let (_, section) = self.0.header().sections(LE, bytes).ok()?.section_by_name(LE, name.as_bytes())?;
        section.compression(LE, bytes).ok()?.is_none().then_some(())?;
        let start = section.sh_addr(LE) as usize;
        Some((start..start.saturating_add(section.sh_size(LE) as usize), section.data(LE, bytes).ok()?))
    }
}

pub struct Symbol<'a> {
    /// The name starts here, and ends at a zero byte.
    strings: &'a [u8],
    pub kind: SymbolKind,
    pub range: Range<usize>,
    pub is_exported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    /// A function that returns the address of the real one.
    Resolver,
    Variable,
}

impl<'a> Symbol<'a> {
    pub fn name(&self) -> &'a [u8] {
        CStr::from_bytes_until_nul(self.strings).map_or(&[], CStr::to_bytes)
    }

    #[inline]
    pub fn starts_with(&self, prefix: &str) -> bool {
        self.strings.first() == prefix.as_bytes().first() && self.strings.starts_with(prefix.as_bytes())
    }

    #[inline]
    pub fn is_named(&self, name: &str) -> bool {
        self.starts_with(name) && self.strings.get(name.len()) == Some(&0)
    }
}

impl Image<'_> {
    pub fn file(&self) -> ImageFile {
        ImageFile(self.elf.clone())
    }

    /// The names of what it needs from others. Each goes on past its terminator.
    pub fn imports(&self) -> impl Iterator<Item = &[u8]> {
        let (symbols, strings) = self.elf.table(true).unwrap_or_default();
        symbols.iter().filter(|it| it.is_undefined(LE)).filter_map(|it| strings.get(it.st_name(LE) as usize..))
    }

    /// What it exports.
    pub fn dynamic_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.elf.symbols(true, self.bias)
    }

    /// Everything that it defines, unless it has been stripped.
    pub fn all_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.elf.symbols(false, self.bias)
    }
}

/// A read-only view of a whole file, whose descriptor belongs to someone else.
pub(super) struct Elf {
    descriptor: usize,
    view: Range<usize>,
    pub path: CString,
}

impl Drop for Elf {
    fn drop(&mut self) {
        // SAFETY: every borrow of the view has ended.
        let _ = unsafe { memtether_sys::memory::unmap(self.view.clone()) };
    }
}

fn map(
    address: usize,
    length: usize,
    protection: u32,
    flags: u32,
    file: Option<(usize, usize)>,
) -> Result<usize, Errno> {
    let (descriptor, offset) = file.unwrap_or((usize::MAX, 0));
    let flags = flags | MAP_PRIVATE | if file.is_none() { MAP_ANONYMOUS } else { 0 };
    // SAFETY: callers pass `MAP_FIXED` only within what they have reserved.
    unsafe { syscall(linux::__NR_mmap, [address, length, protection as usize, flags as usize, descriptor, offset]) }
}

fn addresses(segment: &ProgramHeader64<LE>) -> Range<usize> {
    segment.p_vaddr(LE) as usize..segment.p_vaddr(LE).saturating_add(segment.p_memsz(LE)) as usize
}

impl Elf {
    pub fn view(descriptor: usize) -> Result<Arc<Self>, Problem> {
        let length = (status(descriptor)?.st_size as usize).max(1);
        let start = map(0, length, PROT_READ, 0, Some((descriptor, 0)))?;
        let elf =
            Self { descriptor, view: start..start + length, path: super::path_of(descriptor).unwrap_or_default() };
        if length < size_of::<FileHeader64<LE>>() || !elf.bytes().starts_with(&elf::ELFMAG) {
            return Err(Problem::Unsupported("it is neither an ELF executable nor a script that starts with `#!`"));
        }
        match FileHeader64::<LE>::parse(elf.bytes()) {
            Err(_) if elf.bytes()[4] == 1 => {
                Err(Problem::Unsupported("it is a 32-bit program, and only x86-64 is supported"))
            }
            Ok(header) if header.e_machine(LE) == elf::EM_X86_64 => {
                let is_runnable = [elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(LE)) && elf.loaded().count() > 0;
                if is_runnable {
                    Ok(Arc::new(elf))
                } else {
                    Err(Problem::Unsupported("it is an ELF file, but not an executable"))
                }
            }
            _ => Err(Problem::Unsupported("it is for another processor, and only x86-64 is supported")),
        }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the view is mapped until it is dropped, and a file that is being loaded does not change.
        unsafe { core::slice::from_raw_parts(self.view.start as *const u8, self.view.len()) }
    }

    fn header(&self) -> &FileHeader64<LE> {
        FileHeader64::parse(self.bytes()).expect("it has been parsed before")
    }

    pub fn segments(&self) -> &[ProgramHeader64<LE>] {
        self.header().program_headers(LE, self.bytes()).unwrap_or_default()
    }

    fn loaded(&self) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments().iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
    }

    fn extent(&self) -> Range<usize> {
        let start = self.loaded().map(|segment| addresses(segment).start).min().unwrap_or(0);
        let end = self.loaded().map(|segment| addresses(segment).end).max().unwrap_or(0);
        start / PAGE * PAGE..end.saturating_add(PAGE - 1) / PAGE * PAGE
    }

    pub fn entry(&self) -> usize {
        self.header().e_entry(LE) as usize
    }

    pub fn program_headers_address(&self) -> usize {
        let offset = self.header().e_phoff(LE);
        let holder = self.loaded().find(|it| offset.wrapping_sub(it.p_offset(LE)) < it.p_filesz(LE));
        holder.map_or(0, |it| (it.p_vaddr(LE) + offset - it.p_offset(LE)) as usize)
    }

    pub fn linker(&self) -> Option<&CStr> {
        let segment = self.segments().iter().find(|segment| segment.p_type(LE) == elf::PT_INTERP)?;
        CStr::from_bytes_until_nul(segment.data(LE, self.bytes()).ok()?).ok()
    }

    pub fn wants_executable_stack(&self) -> bool {
        self.segments().iter().any(|it| it.p_type(LE) == elf::PT_GNU_STACK && protection(it) & PROT_EXEC != 0)
    }

    /// If the file's first segment of code, or the whole file, has been mapped from `offset` at `address`.
    pub fn bias_of_code(&self, offset: usize, address: usize) -> Option<usize> {
        let code = self.loaded().find(|segment| protection(segment) & PROT_EXEC != 0)?;
        (code.p_offset(LE) as usize / PAGE * PAGE == offset)
            .then(|| address.wrapping_sub(addresses(code).start / PAGE * PAGE))
    }

    pub fn image(self: &Arc<Self>, bias: usize, role: Role) -> Image<'_> {
        let range = self.extent().start.wrapping_add(bias)..self.extent().end.wrapping_add(bias);
        Image { path: self.path.to_bytes(), role, bias, range, elf: self }
    }

    /// The symbols of one table, and its strings.
    fn table(&self, is_dynamic: bool) -> Option<(&[elf::Sym64<LE>], &[u8])> {
        let sections = self.header().sections(LE, self.bytes()).ok()?;
        let table =
            sections.symbols(LE, self.bytes(), if is_dynamic { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB }).ok()?;
        Some((table.symbols(), sections.section(table.string_section()).ok()?.data(LE, self.bytes()).ok()?))
    }

    fn symbols(&self, is_dynamic: bool, bias: usize) -> impl Iterator<Item = Symbol<'_>> {
        let (symbols, strings) = self.table(is_dynamic).unwrap_or_default();
        symbols.iter().filter(|symbol| !symbol.is_undefined(LE)).filter_map(move |symbol| {
            let kind = match symbol.st_type() {
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_GNU_IFUNC => SymbolKind::Resolver,
                elf::STT_OBJECT => SymbolKind::Variable,
                _ => return None,
            };
            let start = (symbol.st_value(LE) as usize).wrapping_add(bias);
            let (range, is_exported) = (start..start.wrapping_add(symbol.st_size(LE) as usize), !symbol.is_local());
            Some(Symbol { strings: strings.get(symbol.st_name(LE) as usize..)?, kind, range, is_exported })
        })
    }

    pub fn has_own_runtime(&self) -> bool {
        let is_dynamic = self.linker().is_some();
        let mut names = self.table(is_dynamic).unwrap_or_default().1.split(|&byte| byte == 0);
        names.any(|name| {
            if is_dynamic {
                name == b"libmemtether.so"
            } else {
                name.starts_with(b"__memtether_") || name == b"memtether_start"
            }
        })
    }

    /// Returns the bias.
    pub fn map(&self) -> Result<usize, Errno> {
        let (extent, mut cache) = (self.extent(), code::open());
        let bias = if self.header().e_type(LE) == elf::ET_EXEC {
            layout::claim(extent.clone(), linux::PROT_NONE, 0).map(|()| 0)?
        } else {
            let alignment = self.loaded().map(|it| it.p_align(LE) as usize).filter(|it| it.is_power_of_two()).max();
            let alignment = alignment.unwrap_or(PAGE).max(PAGE);
            let length = extent.len().saturating_add(alignment - PAGE);
            let start = map(cache.regions.near_place(length), length, linux::PROT_NONE, linux::MAP_NORESERVE, None)?;
            cache.remap(
                start..start + length,
                Some(Region { protection: linux::PROT_NONE, backing: Backing::Anonymous }),
            );
            start.next_multiple_of(alignment).wrapping_sub(extent.start)
        };
        for segment in self.loaded() {
            let (start, protection) = (addresses(segment).start.wrapping_add(bias), protection(segment));
            let pages = start / PAGE * PAGE..(start + addresses(segment).len()).next_multiple_of(PAGE);
            let data_end = start + (segment.p_filesz(LE) as usize).min(addresses(segment).len());
            let zeros = if data_end > start { data_end.next_multiple_of(PAGE) } else { pages.start }..pages.end;
            if data_end > start {
                let offset = (segment.p_offset(LE) as usize).checked_sub(start % PAGE).ok_or(Errno(errno::ENOEXEC))?;
                map(
                    pages.start,
                    zeros.start - pages.start,
                    protection | PROT_READ,
                    MAP_FIXED,
                    Some((self.descriptor, offset)),
                )?;
                if segment.p_memsz(LE) > segment.p_filesz(LE) && protection & PROT_WRITE != 0 {
                    memory::fill(data_end, 0, zeros.start - data_end)?;
                }
            }
            if !zeros.is_empty() {
                map(zeros.start, zeros.len(), protection, MAP_FIXED, None)?;
            }
            cache.remap(pages, Some(Region { protection, backing: Backing::File }));
        }
        Ok(bias)
    }
}

fn protection(segment: &ProgramHeader64<LE>) -> u32 {
    let flags = [(elf::PF_R, PROT_READ), (elf::PF_W, PROT_WRITE), (elf::PF_X, PROT_EXEC)];
    flags.into_iter().filter(|&(flag, _)| segment.p_flags(LE) & flag == flag).map(|(_, protection)| protection).sum()
}
