//! Chooses the slots to point at stubs: in each module at start-up, and in each one that is loaded later.

use super::elf::{Module, Slot, with_modules};
use super::stubs;
use crate::{caller, host, libc};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::calls;
use memtether_contracts::{self as contracts, Contract, Table};
use memtether_sys::once::Once;

/// Every module that `memtether cc` built imports this.
const MARK_OF_CHECKED_CODE: &[u8] = b"__memtether_register";

static USERS: Once<Table> = Once::new();
/// How many modules were there at start-up. They come first in the list and in every search, and never leave.
static INITIAL: AtomicUsize = AtomicUsize::new(0);

pub fn start() {
    USERS.get_or_init(|| calls::users_table(libc::variable(contracts::VARIABLE).unwrap_or_default()));
    with_modules(|modules| {
        INITIAL.store(modules.len(), Relaxed);
        modules.iter().for_each(|module| patch(module, modules));
    });
}

/// The C library's start files make each module call this name, if anything defines it, before its constructors.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __gmon_start__() {
    let address = caller().address;
    if libc::environment().next().is_some() {
        crate::start::start();
    }
    crate::guest::adopt(address);
    if let initial @ 1.. = INITIAL.load(Relaxed) {
        with_modules(|modules| {
            let late = modules.iter().skip(initial);
            late.filter(|module| module.range.contains(&address)).for_each(|module| {
                bind_to_us(module, modules);
                patch(module, modules);
            });
        });
    }
}

/// `None` if there is nothing to do at its calls.
pub fn contract_named(name: &[u8]) -> Option<Contract<'static>> {
    let built_in = || if name.starts_with(b"_Z") { None } else { contracts::lookup(name) };
    let is_needed = |it: &Contract| it.checks_anything() || calls::reports_failure_of(*it) || stubs::hides_stubs(*it);
    USERS.get()?.lookup(name).or_else(built_in).filter(is_needed)
}

pub fn is_checked(module: &Module) -> bool {
    module.slots().any(|it| module.name_of(&it) == MARK_OF_CHECKED_CODE)
}

pub fn is_executable_checked() -> bool {
    symbol!("__memtether_register", ".weak") != 0
        && with_modules(|all| all.first().is_some_and(is_checked)) == Some(true)
}

fn is_ours(module: &Module) -> bool {
    module.range.contains(&(start as fn() as usize))
}

fn patch(module: &Module, modules: &[Module]) {
    if is_ours(module) || [&b"libc.so"[..], b"ld-linux"].iter().any(|name| module.file_name.starts_with(name)) {
        return;
    }
    let checks_own_calls = !host().checks_only_calls() && is_checked(module);
    let stub_for = |slot: &Slot| {
        // A library's calls of its own functions need not keep to their public contracts.
        if slot.is_for_calls && module.defines_own(slot) {
            return None;
        }
        let name = module.name_of(slot);
        let is_checked_already = checks_own_calls && slot.is_for_calls && !module.stands_for_address(slot);
        let contract = contract_named(name).filter(|&it| !is_checked_already || stubs::hides_stubs(it))?;
        let (position, library) = modules.iter().enumerate().find(|(_, module)| module.defines(name))?;
        if !contract.belongs_to(library.file_name) {
            return None;
        }
        let function = library.function(name, module.version_of(slot))?;
        // Libraries that were loaded late may not see each other, so an unbound slot must have only one choice.
        let has_rival = || modules.iter().skip(INITIAL.load(Relaxed).max(position + 1)).any(|it| it.defines(name));
        let is_unbound = slot.is_for_calls && module.range.contains(&slot.value());
        let leads_there = slot.value() == function || is_unbound && !has_rival();
        leads_there.then(|| stubs::stub(contract, function, library))?
    };
    module.rewrite(&module.slots().filter_map(|slot| stub_for(&slot).map(|stub| (slot, stub))).collect::<Vec<_>>());
}

/// Puts functions of ours in the place of the C library's, for every module. It first stores those in `originals`, and
/// calls `prepare`. It gives false, and changes no module, unless the process uses the C library's own.
pub fn divert(ours: &[(&[u8], usize)], originals: &[AtomicUsize], prepare: impl FnOnce()) -> bool {
    let divert = |modules: &[Module]| {
        let libc = modules.iter().find(|it| it.defines(ours[0].0)).filter(|it| it.file_name.starts_with(b"libc.so"))?;
        for ((name, _), original) in ours.iter().zip(originals) {
            original.store(libc.function(name, None)?, Relaxed);
        }
        prepare();
        // Modules that are loaded later, slots that are bound later and `dlsym` all find the new definitions.
        ours.iter().for_each(|&(name, function)| libc.redefine(name, function));
        let replacement = |slot: Slot| {
            originals.iter().position(|it| it.load(Relaxed) == slot.value()).map(|index| (slot, ours[index].1))
        };
        for module in modules.iter().filter(|module| !is_ours(module)) {
            module.rewrite(&module.slots().filter_map(replacement).collect::<Vec<_>>());
        }
        Some(())
    };
    with_modules(divert).flatten().is_some()
}

/// A library loaded with `RTLD_DEEPBIND` would find the C library's `malloc` before ours, and mix blocks of the two.
fn bind_to_us(module: &Module, modules: &[Module]) {
    let Some(ours) = modules.iter().position(is_ours) else { return };
    let replacement = |slot: &Slot| {
        let name = module.name_of(slot);
        let function = modules[ours].function(name, None).filter(|&function| function != slot.value())?;
        let is_overridden = modules[..ours].iter().any(|module| module.defines(name));
        // The C++ library's operators are replaced everywhere, its own calls included.
        (!is_overridden && (!module.defines(name) || module.file_name.starts_with(b"libstdc++"))).then_some(function)
    };
    module.rewrite(&module.slots().filter_map(|slot| replacement(&slot).map(|it| (slot, it))).collect::<Vec<_>>());
}

/// Whether the code at an address is in a module with a private `operator new`, as one that has the C++ library linked
/// in: it has C++ in it, and yet imports neither operator.
#[cold]
pub fn has_own_operators(address: usize) -> bool {
    const SIGNS_OF_CXX: &[&[u8]] =
        &[b"_Unwind_Resume", b"__gxx_personality_v0", b"_dl_find_object", b"dl_iterate_phdr"];
    static CLEARED: [AtomicUsize; 61] = [const { AtomicUsize::new(0) }; _];
    let has_them = |module: &Module| {
        let names = || module.slots().map(|slot| module.name_of(&slot));
        let is_operator = |name: &[u8]| [b"_Znw", b"_Zna", b"_Zdl", b"_Zda"].iter().any(|it| name.starts_with(*it));
        let has_cxx = module.defines(b"_Znwm") || names().any(|name| SIGNS_OF_CXX.contains(&name));
        has_cxx && !names().any(is_operator) && !module.file_name.starts_with(b"libc.so")
    };
    let cleared = &CLEARED[address % CLEARED.len()];
    let is_so = cleared.load(Relaxed) != address
        && with_modules(|all| all.iter().any(|module| module.range.contains(&address) && has_them(module)))
            == Some(true);
    if !is_so {
        cleared.store(address, Relaxed);
    }
    is_so
}

/// The stub for a function that the program has looked up by name.
pub fn stub_at(contract: Contract<'static>, function: usize) -> Option<usize> {
    with_modules(|modules| {
        let library = modules.iter().find(|module| module.range.contains(&function))?;
        let is_it = library.function(contract.name().as_bytes(), None) == Some(function);
        (is_it && contract.belongs_to(library.file_name)).then(|| stubs::stub(contract, function, library))?
    })?
}

/// Whether a name that compiled code calls is the function that the contract describes, and not the program's own.
#[cold]
pub fn is_the_librarys(contract: Contract<'static>) -> bool {
    static OWN: [AtomicUsize; 61] = [const { AtomicUsize::new(0) }; _];
    let key = contract.as_bytes().as_ptr() as usize;
    let known = &OWN[key % OWN.len()];
    let is_defined_there = |modules: &[Module]| {
        let library = modules.iter().find(|module| !is_ours(module) && module.defines(contract.name().as_bytes()));
        library.is_some_and(|library| contract.belongs_to(library.file_name))
    };
    let is_so =
        contract.library().is_empty() || known.load(Relaxed) != key && with_modules(is_defined_there) == Some(true);
    if !is_so {
        known.store(key, Relaxed);
    }
    is_so
}
