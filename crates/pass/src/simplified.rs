//! The middle stage: takes the index checks of the first stage out of the vectoriser's way.

use crate::cfg::{BlockId, Cfg};
use crate::guards::{Conditions, Guards};
use crate::pointers::{self, Transfer};
use crate::runtime::{self, Entry};
use crate::source::IndexCheck;
use crate::unit::Unit;
use memtether_llvm::{Opcode, Place, Predicate, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// With more iterations than this, the last offset might wrap around.
const MOST_REPEATS: u64 = 1 << 40;
const LONGEST_STEP: u64 = 1 << 20;

pub fn run(unit: &Unit) {
    crate::leaks::prune(unit);
    let mut by_function = FxHashMap::<Value, Vec<IndexCheck>>::default();
    for call in Entry::CheckIndex.calls(unit) {
        by_function.entry(call.block().function()).or_default().push(IndexCheck(call));
    }
    // In the module's order, so that the output is the same each time.
    for (function, mut checks) in unit.module.functions().filter_map(|it| Some((it, by_function.remove(&it)?))) {
        let cfg = Cfg::new(unit, function);
        let surviving = surviving_accesses(unit, function);
        let is_repeated_later = |check: &mut IndexCheck| {
            check.is_provisional()
                && !check.offset().is_constant()
                && check.0.location().is_some_and(|it| surviving.contains(&it))
        };
        let mut needless: Vec<_> = checks.extract_if(.., is_repeated_later).collect();
        let mut guards = Guards::new(unit, function);
        let mut countable = FxHashMap::default();
        needless.extend(
            checks.into_iter().filter(|&check| hoist(unit, &cfg, &mut guards, &mut countable, check).is_some()),
        );
        guards.finish();
        needless.into_iter().for_each(|check| remove(unit, check));
    }
}

/// The places of accesses at a variable offset, which the last stage will check against their blocks.
fn surviving_accesses(unit: &Unit, function: Value) -> FxHashSet<memtether_llvm::Location> {
    let is_checked = |pointer: Value| {
        let base = pointers::root(pointer);
        unit.strip_constants(pointer).0 != base || base.opcode() != Opcode::Alloca && !base.is_constant()
    };
    let survives = |&it: &Value| {
        unit.plain_access(it).is_some_and(|access| is_checked(access.pointer)) || Transfer::of(it).is_some()
    };
    function.instructions().filter(survives).filter_map(Value::location).collect()
}

/// The branch that leads to a check's call, if the call is alone in a block that is no more than a detour.
fn branch_to(check: IndexCheck) -> Option<(Value, memtether_llvm::Block)> {
    let detour = check.0.block();
    let branch =
        detour.only_way_in().filter(|branch| branch.opcode() == Opcode::Branch && branch.successors().len() == 2)?;
    let way_on = branch.successors().find(|&successor| successor != detour)?;
    let is_idle = |it: Value| it == check.0 || !it.is_call() && it.opcode() != Opcode::Store;
    (detour.terminator().successors().eq([way_on]) && detour.instructions().all(is_idle)).then_some((branch, way_on))
}

fn remove(unit: &Unit, check: IndexCheck) {
    if let Some((branch, way_on)) = branch_to(check) {
        let detour = check.0.block();
        unit.before(branch);
        unit.jump(way_on);
        unit.erase(branch);
        return unit.erase_unreachable(detour);
    }
    unit.erase(check.0);
}

/// Replaces a check that every iteration of a loop makes by one of the first and last iterations' offsets.
fn hoist(
    unit: &Unit,
    cfg: &Cfg,
    guards: &mut Guards,
    countable: &mut FxHashMap<BlockId, Option<BlockId>>,
    check: IndexCheck,
) -> Option<()> {
    let block = cfg.id(branch_to(check)?.0.block())?;
    let header = cfg.nodes[block].header?;
    let latch = (*countable.entry(header).or_insert_with(|| only_exit(unit, cfg, header)))?;
    let fixed = [check.record(), check.array_size(), check.access_size(), check.flags()];
    if !cfg.dominates(block, latch) || !fixed.iter().all(|&it| cfg.is_defined_before_loop(it, header)) {
        return None;
    }
    let before_loop = cfg.terminator(cfg.before_loop(header));
    let offsets = unit.analyses.recurrence(check.offset(), cfg.nodes[header].block, before_loop)?;
    if offsets.step.unsigned_abs() > LONGEST_STEP {
        return None;
    }
    unit.before(before_loop);
    unit.locate(check.0.location());
    let repeats = unit.to_word(offsets.repeats);
    let last = unit.add(offsets.first, unit.scaled(repeats, offsets.step));
    let [first_fails, last_fails] =
        [offsets.first, last].map(|it| IndexCheck::fails(unit, it, check.array_size(), check.access_size()));
    let fails =
        unit.or(unit.or(first_fails, last_fails), unit.compare(repeats, Predicate::Above, unit.number(MOST_REPEATS)));
    guards.add(Conditions::of(unit, fails), || {
        let bytes =
            unit.add(unit.scaled(check.access_size(), 2), unit.and(unit.to_word(check.flags()), unit.number(1)));
        unit.ask(
            Entry::CheckIndices,
            &[check.record(), offsets.first, check.array_size(), bytes, unit.number(offsets.step), repeats],
        );
    });
    Some(())
}

/// The latch of a loop that has a preheader and can be left only there.
fn only_exit(unit: &Unit, cfg: &Cfg, header: BlockId) -> Option<BlockId> {
    let [a, b] = cfg.nodes[header].predecessors[..] else { return None };
    let (latch, before) = (a.max(b), a.min(b));
    let is_inside = |block: BlockId| cfg.loops_around(block).any(|it| it == header);
    let returns = |call: Value| {
        call.callee().is_some_and(runtime::is_ours)
            || [unit.attributes.will_return, unit.attributes.no_unwind].iter().all(|&it| call.has(Place::Function, it))
    };
    let stays = |block: BlockId| {
        (block == latch || cfg.nodes[block].successors.iter().all(|&it| is_inside(it)))
            && cfg.nodes[block].block.instructions().filter(|it| it.is_call()).all(returns)
    };
    (cfg.nodes[before].successors == [header] && (header..=latch).filter(|&it| is_inside(it)).all(stays))
        .then_some(latch)
}
