//! Calls of library functions that have a contract.

use crate::guards::{Conditions, Guards};
use crate::runtime::Entry;
use crate::unit::{Unit, after};
use core::cell::RefCell;
use memtether_abi::{Checks, layout};
use memtether_contracts::{Argument, Class, Contract, Effect, File, Returns, Shape, Table};
use memtether_llvm::{Linkage, Type, TypeKind, Value};
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString};

pub struct Contracts {
    users: &'static Table,
    constants: RefCell<FxHashMap<&'static [u8], Value>>,
}

impl Contracts {
    pub fn new() -> Self {
        static USERS: std::sync::OnceLock<Table> = std::sync::OnceLock::new();
        let users = USERS.get_or_init(|| {
            let mut table = Table::default();
            let paths = std::env::var_os(memtether_contracts::VARIABLE).unwrap_or_default();
            for path in std::env::split_paths(&paths).filter(|path| !path.as_os_str().is_empty()) {
                let text =
                    std::fs::read_to_string(&path).unwrap_or_else(|error| fail(format!("{}: {error}", path.display())));
                table.add(&File::parse(&text).unwrap_or_else(|error| fail(format!("{}:{error}", path.display()))));
            }
            table
        });
        Self { users, constants: RefCell::default() }
    }

    pub fn named(&self, name: &[u8]) -> Option<Contract<'static>> {
        self.users.lookup(name).or_else(|| memtether_contracts::lookup(name))
    }
}

/// Only a certain library's functions can be mistaken for the program's. The compiler makes calls of three by itself.
fn shared_name(contract: Contract) -> Option<CString> {
    let may_be_own = !contract.library().is_empty() && !["memcpy", "memmove", "memset"].contains(&contract.name());
    CString::new(format!("__memtether_contract_{}", contract.name())).ok().filter(|_| may_be_own)
}

fn fail(message: String) -> ! {
    eprintln!("memtether: {message}");
    std::process::exit(1)
}

fn shape(ty: Type) -> Option<Shape> {
    match ty.kind() {
        TypeKind::Void => Some(Shape::Void),
        TypeKind::Integer => Some(Shape::Integer),
        TypeKind::Pointer => ty.is_pointer().then_some(Shape::Pointer),
        TypeKind::Float | TypeKind::Double | TypeKind::LongDouble => Some(Shape::Float),
        _ => None,
    }
}

fn class(ty: Type) -> Class {
    match (ty.kind(), ty.integer_bits()) {
        (_, Some(..=32)) => Class::Int32,
        (_, Some(64)) => Class::Int64,
        (TypeKind::Pointer, _) if ty.is_pointer() => Class::Pointer,
        (TypeKind::Double, _) => Class::Double,
        (TypeKind::LongDouble, _) => Class::LongDouble,
        _ => Class::Other,
    }
}

impl Unit {
    /// The contract of a call, unless the callee is the program's own or has another shape.
    pub fn contract_of(&self, call: Value) -> Option<Contract<'static>> {
        let callee = call.callee().filter(|callee| callee.is_declaration())?;
        // An `asm` label begins with this byte.
        let contract = self.contracts.named(callee.name().strip_prefix(b"\x01").unwrap_or(callee.name()))?;
        let (given, wanted) = (call.arguments().len(), contract.parameter_count());
        let shapes_agree = call
            .arguments()
            .zip(contract.parameters())
            .all(|(it, parameter)| shape(it.ty()) == Some(parameter.ty.shape()));
        (shapes_agree && (given == wanted || given > wanted && contract.is_variadic())).then_some(contract)
    }

    /// The contract's bytes. An object file carries the contracts that it was compiled with.
    pub fn contract_constant(&self, contract: Contract<'static>) -> Value {
        let mut known = self.contracts.constants.borrow_mut();
        let bytes = contract.as_bytes();
        *known.entry(bytes).or_insert_with(|| match shared_name(contract) {
            Some(name) => self.module.global(&name).unwrap_or_else(|| self.add_shared(&name, bytes, Linkage::WeakAny)),
            None => self.module.add_constant(c"memtether.contract", self.module.bytes(bytes)),
        })
    }

    /// A function of the program's own must be left alone by every unit that is linked with this one. So this one
    /// overrides their weak copies of the contract with bytes that are none.
    pub fn void_contracts_of(&self, defined: &[Value]) {
        let exported = defined.iter().filter(|function| function.linkage() == Linkage::External);
        for name in exported.filter_map(|function| self.contracts.named(function.name()).and_then(shared_name)) {
            if self.module.global(&name).is_none() {
                self.add_shared(&name, &[0; 32], Linkage::External);
            }
        }
    }

    fn add_shared(&self, name: &CStr, bytes: &[u8], linkage: Linkage) -> Value {
        let global = self.module.add_constant(name, self.module.bytes(bytes));
        global.set_linkage(linkage);
        global.hide();
        global
    }

    /// Storage for the arguments of calls that have up to `count`.
    pub fn argument_list(&self, function: Value, count: usize) -> Value {
        self.frame_slot(function, self.word.array((count * size_of::<Argument>() / 8) as u64))
    }

    /// Fills a list with a call's arguments. `owners` has an id for each, or nothing.
    pub fn list_arguments(&self, list: Value, call: Value, owners: &[Option<Value>]) {
        for (index, argument) in call.arguments().enumerate() {
            let (at, class) = ((index * size_of::<Argument>()) as i64, class(argument.ty()));
            let value = match class {
                Class::Pointer => self.to_word(argument),
                Class::Int32 | Class::Int64 => self.resize_signed(argument, self.word),
                _ => self.number(0),
            };
            self.write(value, self.at_offset(list, at));
            let class = self.number((class as i64) << 32);
            let owner = owners.get(index).copied().flatten();
            self.write(owner.map_or(class, |owner| self.or(self.to_word(owner), class)), self.at_offset(list, at + 8));
        }
    }

    fn has_work_after(&self, contract: Contract) -> bool {
        let opens = || {
            matches!(contract.returns(), Returns::Opens { .. })
                || contract.rules().any(|it| matches!(it.effect, Effect::Opens { .. }))
        };
        let is_followed = || self.checks.has(Checks::UNINIT) || contract.checks_after() || opens();
        !contract.is_in_c_library() || contract.has_after() && is_followed()
    }

    pub fn check_call(
        &self,
        guards: &mut Guards,
        call: Value,
        contract: Contract<'static>,
        list: Value,
        owners: &[Option<Value>],
    ) {
        let (constant, count) = (self.contract_constant(contract), self.number(call.arguments().len()));
        let (has_work_before, has_work_after) = (contract.rules().len() > 0, self.has_work_after(contract));
        if has_work_before || has_work_after {
            self.list_arguments(list, call, owners);
        }
        if has_work_before {
            self.ask(Entry::BeforeCall, &[constant, list, count]);
        }
        if call.is_must_tail() || !has_work_after && contract.fails().is_none() {
            return;
        }
        self.before(after(call, call.block().function()));
        self.locate(call.location());
        let result =
            if matches!(shape(call.ty()), Some(Shape::Integer | Shape::Pointer)) { call } else { self.number(0) };
        if has_work_after {
            self.ask(Entry::AfterCall, &[constant, list, count, result]);
        } else {
            guards.add(Conditions::of(self, self.is_flag_set(layout::REPORTS_FAILURES)), || {
                if !has_work_before {
                    self.list_arguments(list, call, &[]);
                }
                self.ask(Entry::AfterCall, &[constant, list, count, result]);
            });
        }
    }
}
