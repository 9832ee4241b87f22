//! Finding the hooks in each executable and library, by its symbols.

use super::calls::Callee;
use super::{AT_RETURN, HOOKS, Hook, Resolver, answer_with_stub, by_design, heap};
use alloc::{boxed::Box, collections::BTreeMap, format, string::String, vec::Vec};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use memtether_checker::{modules, reporter};
use memtether_contracts::{BUILT_IN, Contract};
use memtether_translator::{Image, Mutex, Role, Symbol, SymbolKind};

/// How far the vector loads in an image can be believed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strings {
    /// It has no string functions, or they have all been found.
    None,
    /// It is the C library, which may reach a few of them by names that it keeps to itself.
    Hooked,
    /// It has string functions that cannot be found, so its vector loads are not checked. Generated code, such as a
    /// compiled regular expression, counts as this too.
    Hidden,
}

struct Loaded {
    range: Range<usize>,
    role: Role,
    strings: Strings,
    has_own_operators: bool,
}

static IMAGES: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());

fn at<R>(pc: usize, fact: impl FnOnce(&Loaded) -> R) -> Option<R> {
    IMAGES.lock().iter().find(|image| image.range.contains(&pc)).map(fact)
}

pub fn strings_at(pc: usize) -> Strings {
    at(pc, |image| image.strings).unwrap_or(Strings::Hidden)
}

pub fn is_generated(pc: usize) -> bool {
    at(pc, |_| ()).is_none()
}

pub fn is_in_dynamic_executable(pc: usize) -> bool {
    at(pc, |image| image.role) == Some(Role::Executable)
}

pub fn has_own_operators(pc: usize) -> bool {
    at(pc, |image| image.has_own_operators) == Some(true)
}

/// As one that has the C++ library linked in and hidden: it has exception tables, and yet imports neither operator.
fn hides_operators(image: &Image) -> bool {
    let is_operator = |name: &[u8]| [b"_Znw", b"_Zna", b"_Zdl", b"_Zda"].iter().any(|it| name.starts_with(*it));
    image.file().section(".gcc_except_table").is_some() && !image.imports().any(is_operator)
}

pub fn add(image: &Image) {
    let name = image.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let is_named = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
    let strings = match image.role {
        Role::StaticExecutable => add_static(image),
        _ if is_named(&["libc.so", "libc-2.", "ld-musl-"]) => {
            heap::add_allocator(image.dynamic_symbols());
            add_string_functions(image, image.dynamic_symbols());
            add_contracts(image, b"libc.so");
            let errno = image.dynamic_symbols().find(|symbol| symbol.is_named("__errno_location"));
            super::calls::ERRNO_LOCATION.store(errno.map_or(0, |symbol| symbol.range.start), Relaxed);
            Strings::Hooked
        }
        Role::Linker => Strings::Hidden,
        _ if is_named(&["libstdc++.so", "libc++.so", "libc++abi.so"]) => {
            heap::add_operators(image.dynamic_symbols());
            Strings::None
        }
        role => {
            look_for_replacements(image, name);
            if role == Role::Library {
                add_contracts(image, name);
            }
            Strings::None
        }
    };
    by_design::add(image);
    crate::variables::add(image);
    let has_own_operators = strings == Strings::None && hides_operators(image);
    IMAGES.lock().push(Loaded { range: image.range.clone(), role: image.role, strings, has_own_operators });
}

pub fn remove(range: Range<usize>) {
    let is_gone = |image: &mut Loaded| range.contains(&image.range.start);
    let gone: Vec<_> = IMAGES.lock().extract_if(.., is_gone).collect();
    for Loaded { range: image, .. } in &gone {
        HOOKS.lock().extract_if(image.clone(), |_, _| true).for_each(drop);
        AT_RETURN.lock().extract_if(image.clone(), |_, _| true).for_each(drop);
        by_design::remove(image);
        crate::variables::remove(image);
    }
    if !gone.is_empty() {
        modules::open().refresh();
    }
}

fn add_static(image: &Image) -> Strings {
    if !heap::add_allocator(image.all_symbols()) {
        let path = String::from_utf8_lossy(image.path);
        memtether_checker::leaks::note_unwatched_heap();
        reporter::notice(&format!(
            "THE HEAP IS NOT CHECKED: {path} is statically linked and has no symbol for `malloc`; \
             check a build that is not stripped, or is linked dynamically"
        ));
        return Strings::Hidden;
    }
    add_string_functions(image, image.all_symbols());
    Strings::None
}

/// The program may bring its own `operator new`, or its own allocator.
fn look_for_replacements(image: &Image, name: &[u8]) {
    memtether_tool_kit::heap::look_for_own_operators(image);
    let is_function = |symbol: &Symbol| symbol.kind == SymbolKind::Function;
    if image.dynamic_symbols().filter(is_function).any(|symbol| symbol.is_named("malloc")) {
        heap::note_other_allocator(String::from_utf8_lossy(name).into_owned());
    }
}

fn is_string_function(name: &str) -> bool {
    const PREFIXES: [&str; 11] =
        ["mem", "str", "stp", "wcs", "wcp", "wmem", "rawmem", "bcmp", "bzero", "index", "rindex"];
    PREFIXES.iter().any(|prefix| name.trim_start_matches('_').starts_with(prefix))
}

/// Of several names for one address, the contract of the one that programs most often use.
fn contracts_by_address<'a>(
    symbols: impl Iterator<Item = Symbol<'a>>,
    lookup: impl Fn(&[u8]) -> Option<Contract<'static>>,
) -> impl Iterator<Item = (Range<usize>, Contract<'static>)> {
    let rank = |name: &str| (name.starts_with('_'), ["index", "rindex", "bcmp"].contains(&name), name.len());
    let mut found: BTreeMap<usize, (Range<usize>, Contract)> = BTreeMap::new();
    for symbol in symbols {
        let Some(contract) = lookup(symbol.name()).filter(|contract| contract.checks_anything()) else { continue };
        let (_, best) = found.entry(symbol.range.start).or_insert((symbol.range, contract));
        if rank(contract.name()) < rank(best.name()) {
            *best = contract;
        }
    }
    found.into_values()
}

fn add_string_functions<'a>(image: &Image, symbols: impl Iterator<Item = Symbol<'a>>) {
    const RET: u8 = 0xc3;
    const STUB_SIZE: usize = 16;
    let resolvers = symbols.filter(|symbol| symbol.kind == SymbolKind::Resolver);
    let lookup = |name: &[u8]| BUILT_IN.lookup(name).filter(|contract| is_string_function(contract.name()));
    let found: Vec<_> = contracts_by_address(resolvers, lookup).collect();
    let Ok(stubs) = memtether_translator::add_code(&[RET].repeat(found.len() * STUB_SIZE)) else { return };
    for ((range, contract), stub) in found.into_iter().zip((stubs..).step_by(STUB_SIZE)) {
        let resolver = Resolver { callee: Callee::new(contract, image.range.clone()), stub };
        AT_RETURN.lock().insert(range.start, (range.end, answer_with_stub, Box::into_raw(Box::new(resolver)) as usize));
    }
}

fn add_contracts(image: &Image, name: &[u8]) {
    let is_its_own = |contract: &Contract| contract.belongs_to(name);
    let users = super::calls::users_contracts();
    if !BUILT_IN.contracts().chain(users.contracts()).any(|contract| is_its_own(&contract)) {
        return;
    }
    // The `memcpy` that glibc keeps for old programs allows overlap.
    let functions = image.dynamic_symbols().filter(|it| it.kind == SymbolKind::Function && !it.is_named("memcpy"));
    let lookup = |name: &[u8]| users.lookup(name).or_else(|| BUILT_IN.lookup(name)).filter(is_its_own);
    let mut hooks = HOOKS.lock();
    for (range, contract) in contracts_by_address(functions, lookup) {
        hooks.entry(range.start).or_insert_with(|| Hook::Checked(Callee::new(contract, image.range.clone())));
    }
}
