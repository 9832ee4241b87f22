//! Undefined behaviour. Clang's front end makes the checks, since only it knows the types and the `no_sanitize`
//! attributes. Here they are made cheap: those that a later check repeats are taken out before the optimiser sees them,
//! and the rest call the runtime in a way that does not hinder it.

mod alignment;
mod handlers;
mod pointers;
mod strict;

pub use alignment::check_alignment;

use crate::pointers::root;
use crate::runtime::Entry;
use crate::unit::Unit;
use handlers::Handler;
use memtether_abi::Checks;
use memtether_finding::undefined::{Check, Operation};
use memtether_llvm::{Opcode, Value, ValueKind};
use rustc_hash::FxHashMap;

/// A call of one of clang's handlers.
#[derive(Clone, Copy)]
struct Site {
    call: Value,
    handler: &'static Handler,
}

struct Rewriter<'a> {
    unit: &'a Unit,
    constants: FxHashMap<Operation, Value>,
    variables: pointers::Variables,
}

pub fn rewrite_checks(unit: &Unit) {
    let mut rewriter = Rewriter { unit, constants: FxHashMap::default(), variables: Default::default() };
    let handlers: FxHashMap<_, _> =
        unit.module.functions().filter_map(|it| Some((it, Handler::named(it.name())?))).collect();
    for function in unit.module.functions().filter(|it| it.has_body()).collect::<Vec<_>>() {
        let site = |call: Value| Some(Site { call, handler: handlers.get(&call.callee()?)? });
        let sites: Vec<_> = function.instructions().filter_map(site).collect();
        if unit.checks.has(Checks::UNDEFINED) && !sites.iter().any(|&site| site.checks_alignment()) {
            alignment::forget_alignment(unit, function);
        }
        sites.into_iter().for_each(|site| rewriter.rewrite(site));
        if unit.checks.has(Checks::TYPE) {
            strict::declare_types(unit, function);
        }
        if unit.checks.has(Checks::POINTER_RANGE) || unit.checks.has(Checks::POINTER_PAIR) {
            strict::check_pointers(unit, function);
        }
    }
    if unit.checks.has(Checks::TYPE) {
        strict::declare_globals(unit);
    }
}

/// The optimiser gives no value to a read that is out of bounds or unwritten, which is another check's finding.
pub fn prune(unit: &Unit) {
    let is_valueless = |it: Value| matches!(it.kind(), ValueKind::Undefined | ValueKind::Poison);
    let calls = [Entry::Undefined, Entry::UndefinedWide, Entry::BadPointer].into_iter().flat_map(|it| it.calls(unit));
    calls.filter(|call| call.arguments().any(is_valueless)).for_each(|call| unit.erase(call));
}

impl Rewriter<'_> {
    fn rewrite(&mut self, site: Site) {
        let data = site.call.operand(0);
        if self.unit.checks.has(Checks::TYPE)
            && site.handler.check == Check::BadPointer
            && site.detail() <= pointers::WRITE
        {
            let is_access =
                |it: &Value| self.unit.plain_access(*it).is_some_and(|access| Some(access.pointer) == site.pointer());
            let way_on = site.branch().and_then(|branch| branch.successors().next());
            way_on
                .and_then(|it| it.instructions().find(is_access))
                .inspect(|&access| strict::check_type(self.unit, access));
        }
        let is_needed = match site.handler.check {
            Check::BadPointer => self.needs_pointer_check(site),
            Check::ClassType => self.needs_class_check(site),
            Check::PointerOverflow => self.needs_arithmetic_check(site),
            Check::NullArgument => self.needs_argument_check(site),
            // Without an access, it is a pointer that is formed, for which there is another check.
            Check::Index => site.branch().is_none_or(|it| is_strict(it.operand(0))),
            _ => true,
        };
        match site.branch().filter(|_| !is_needed) {
            Some(branch) => self.remove(site, branch),
            None => self.redirect(site),
        }
        // It may name the type information of a library that has none.
        data.erase_if_unused();
    }

    fn remove(&self, site: Site, branch: Value) {
        let (unit, condition) = (self.unit, branch.operand(0));
        let way_on = branch.successors().next().expect("it is a branch");
        let operands: Vec<_> =
            site.call.arguments().filter(|it| it.is_instruction() && it.block() != site.call.block()).collect();
        unit.before(branch);
        unit.jump(way_on);
        unit.erase(branch);
        // Each is kept alive until its turn, since one may be an operand of another.
        unit.before(way_on.insertion_point());
        let holders: Vec<_> = operands.into_iter().chain([condition]).map(|it| unit.freeze(it)).collect();
        unit.erase_unreachable(site.call.block());
        holders.into_iter().for_each(|holder| erase_check_code(unit, holder));
        way_on.merge_into_predecessor();
    }

    fn redirect(&mut self, site: Site) {
        let (unit, operation) = (self.unit, site.operation());
        let record = *self.constants.entry(operation).or_insert_with_key(|it| unit.operation_constant(it.clone()));
        let mut spills = Vec::new();
        unit.before(site.call);
        let values: Vec<_> = site.call.arguments().skip(1).map(|it| unspill(site.call, it, &mut spills)).collect();
        let value =
            |index: usize| values.get(index).copied().filter(|it| !it.ty().is_pointer()).unwrap_or(unit.number(0));
        match site.handler.check {
            Check::Unreachable | Check::MissingReturn => unit.ask(Entry::Abandon, &[record]),
            Check::BadPointer => unit.ask(Entry::BadPointer, &[record, value(0), unit.number(site.alignment())]),
            Check::ClassType => unit.ask(Entry::CheckClass, &[record, value(0), value(1)]),
            _ if spills.is_empty() && values.len() <= 2 => unit.ask(Entry::Undefined, &[record, value(0), value(1)]),
            _ => {
                let ([a, a_high], [b, b_high]) = (halves(unit, value(0)), halves(unit, value(1)));
                unit.ask(Entry::UndefinedWide, &[record, a, b, a_high, b_high, value(2)])
            }
        };
        unit.erase(site.call);
        for (address, store) in spills {
            unit.erase(store);
            unit.erase_if_unused(address);
        }
    }
}

fn is_strict(condition: Value) -> bool {
    condition.opcode() != Opcode::ICmp || condition.predicate() == memtether_llvm::Predicate::Below
}

/// Erases an unused value and what only it used, but nothing of the program's own.
fn erase_check_code(unit: &Unit, value: Value) {
    let mut operands: Vec<_> = value.operands().filter(|it| it.is_instruction() && unit.is_unchecked(*it)).collect();
    operands.dedup();
    operands.retain(|it| it.users().all(|user| user == value));
    unit.erase(value);
    operands.into_iter().for_each(|operand| erase_check_code(unit, operand));
}

/// Clang passes a value of more than 64 bits by the address of a copy.
fn unspill(call: Value, argument: Value, spills: &mut Vec<(Value, Value)>) -> Value {
    let is_spill = |store: &Value| store.opcode() == Opcode::Store && store.block() == call.block();
    let copy =
        (argument.opcode() == Opcode::PtrToInt).then(|| argument.operand(0)).filter(|it| it.opcode() == Opcode::Alloca);
    let Some(store) = copy.and_then(|copy| copy.users().find(is_spill)) else { return argument };
    spills.push((argument, store));
    store.operand(0)
}

fn halves(unit: &Unit, value: Value) -> [Value; 2] {
    let bits = unit.cast(Opcode::BitCast, value, unit.module.integer(unit.module.bits_of(value.ty())));
    let wide = unit.resize(bits, unit.module.integer(128));
    [wide, unit.lshr(wide, wide.ty().constant(64))].map(|half| unit.resize(half, unit.word))
}

impl Site {
    /// The branch that goes to the handler when its condition is false.
    fn branch(self) -> Option<Value> {
        let is_guard = |it: &Value| it.opcode() == Opcode::Branch && it.successors().nth(1) == Some(self.call.block());
        self.call.block().only_way_in().filter(is_guard)
    }

    /// The pointer that the handler's first value is.
    fn pointer(self) -> Option<Value> {
        let value = self.call.operand(1);
        (value.opcode() == Opcode::PtrToInt).then(|| value.operand(0)).filter(|it| !root(*it).is_zero())
    }

    fn checks_alignment(self) -> bool {
        let address = || Some(self.call.operand(1)).filter(|it| it.is_instruction());
        self.handler.check == Check::BadPointer
            && address().is_some_and(|it| it.users().any(|it| it.opcode() == Opcode::And))
    }
}

impl Unit {
    fn operation_constant(&self, operation: Operation) -> Value {
        self.module
            .add_constant(c"memtether.operation", self.module.bytes(&memtether_abi::operation::encode(operation)))
    }
}
