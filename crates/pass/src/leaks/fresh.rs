//! Which calls may hand their caller a block to own, and which variables get one. It reads unoptimised code.

use crate::pointers::{lifetime_marker, root};
use crate::unit::Unit;
use core::cell::RefCell;
use memtether_contracts::Returns;
use memtether_llvm::{Opcode, Place, Value, ValueKind};
use rustc_hash::FxHashMap;

/// A longer chain of calls is taken to allocate.
const DEEPEST: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    None,
    /// It was loaded from memory, which may then have been overwritten.
    Loaded,
    /// It is computed from one that is owned.
    Derived,
    Owned,
}

/// The strongest claim that each local pointer variable of a function ever has.
pub struct Claims(FxHashMap<Value, Claim>);

pub struct Freshness<'a> {
    unit: &'a Unit,
    by_function: RefCell<FxHashMap<Value, bool>>,
    depth: core::cell::Cell<usize>,
}

/// Whether a variable is only ever read and assigned by name.
pub fn is_private(variable: Value) -> bool {
    variable.users().all(|user| match user.opcode() {
        Opcode::Load => user.ty().is_pointer(),
        Opcode::Store => user.operand(0) != variable && user.operand(0).ty().is_pointer(),
        _ => lifetime_marker(user).is_some(),
    })
}

impl<'a> Freshness<'a> {
    /// Reads every function now, before any is changed.
    pub fn new(unit: &'a Unit, functions: &[Value]) -> Self {
        let freshness = Self { unit, by_function: RefCell::default(), depth: 0.into() };
        for &function in functions.iter().filter(|it| it.value_type().result().is_pointer()) {
            freshness.of_function(function);
        }
        freshness
    }

    pub fn of_call(&self, call: Value) -> bool {
        let (unit, has) = (self.unit, |attribute| call.has(Place::Result, attribute));
        if !call.ty().is_pointer() || call.intrinsic().is_some() || call.called_value().kind() == ValueKind::Assembly {
            return false;
        }
        if has(unit.attributes.no_alias) {
            return true;
        }
        // A reference, or the result of a function that changes nothing.
        if has(unit.attributes.dereferenceable) || call.only_reads_memory() {
            return false;
        }
        match (unit.contract_of(call).map(|contract| contract.returns()), call.callee()) {
            (Some(returns), _) => matches!(returns, Returns::Value | Returns::Allocates { .. } | Returns::Opens { .. }),
            (_, Some(callee)) if callee.has_body() => self.of_function(callee),
            (_, callee) => !callee.is_some_and(|it| it.name().starts_with(b"__cxa_") || it.name() == b"__dynamic_cast"),
        }
    }

    fn of_function(&self, function: Value) -> bool {
        if let Some(&known) = self.by_function.borrow().get(&function) {
            return known;
        }
        if self.depth.get() == DEEPEST {
            return true;
        }
        self.by_function.borrow_mut().insert(function, true);
        self.depth.update(|depth| depth + 1);
        let claims = self.claims(function);
        let results = function.blocks().map(|block| block.terminator()).filter(|it| it.opcode() == Opcode::Return);
        let takes_out = |it: Value| {
            it.opcode() == Opcode::Store
                && it.operand(0).ty().is_pointer()
                && root(it.operand(1)).opcode() != Opcode::Alloca
        };
        let is_fresh = match results.flat_map(Value::operands).map(|it| self.claim(&claims, it)).max() {
            None | Some(Claim::None) => false,
            Some(Claim::Loaded) => function.instructions().any(takes_out),
            Some(_) => true,
        };
        self.depth.update(|depth| depth - 1);
        self.by_function.borrow_mut().insert(function, is_fresh);
        is_fresh
    }

    /// One whose address is taken may be given a block through it.
    pub fn claims(&self, function: Value) -> Claims {
        let is_pointer_variable = |it: &Value| it.opcode() == Opcode::Alloca && it.allocated_type().is_pointer();
        let variables = function.entry().instructions().filter(is_pointer_variable);
        let mut claims =
            Claims(variables.map(|it| (it, if is_private(it) { Claim::None } else { Claim::Owned })).collect());
        let is_assignment = |it: &Value| it.opcode() == Opcode::Store && claims.0.contains_key(&it.operand(1));
        let assignments: Vec<_> = function.instructions().filter(is_assignment).collect();
        while assignments.iter().fold(false, |has_changed, store| {
            let (claim, variable) = (self.claim(&claims, store.operand(0)), store.operand(1));
            has_changed | (claim > claims.of(variable) && claims.0.insert(variable, claim).is_some())
        }) {}
        claims
    }

    pub fn claim(&self, claims: &Claims, value: Value) -> Claim {
        self.claim_within(claims, value, 4)
    }

    /// Loops over arrays make cycles of phis even in unoptimised code.
    fn claim_within(&self, claims: &Claims, value: Value, merges: usize) -> Claim {
        match value.opcode() {
            Opcode::Call | Opcode::Invoke if self.of_call(value) => Claim::Owned,
            Opcode::Call | Opcode::Invoke if value.intrinsic().is_none() => Claim::Loaded,
            Opcode::Load if value.ty().is_pointer() => {
                claims.0.get(&value.operand(0)).copied().unwrap_or(Claim::Loaded)
            }
            Opcode::Gep if root(value).is_call() => self.claim_within(claims, root(value), merges),
            Opcode::Gep => self.claim_within(claims, root(value), merges).min(Claim::Derived),
            Opcode::Phi | Opcode::Select if merges > 0 => {
                value.operands().map(|it| self.claim_within(claims, it, merges - 1)).max().unwrap_or(Claim::None)
            }
            _ => Claim::None,
        }
    }
}

impl Claims {
    pub fn of(&self, variable: Value) -> Claim {
        self.0.get(&variable).copied().unwrap_or(Claim::None)
    }
}
