//! The last stage: adds the checks to optimised code.

use crate::annotations::{self, Poisoners};
use crate::assembly;
use crate::bounds;
use crate::cfg::Cfg;
use crate::globals::Globals;
use crate::guards::Guards;
use crate::leaks::{self, Overwrites};
use crate::locals::{self, Reaches};
use crate::runtime::Entry;
use crate::undefined;
use crate::uninit::{self, Tracker};
use crate::unit::Unit;
use memtether_abi::Checks;
use memtether_llvm::{Opcode, Place, Value};

pub fn run(unit: &Unit) {
    Entry::Pin.calls(unit).into_iter().for_each(|it| unit.erase(it));
    if unit.optimizes {
        leaks::prune(unit);
        undefined::prune(unit);
    }
    let too_early = runs_before_the_runtime(unit);
    let functions: Vec<_> =
        unit.functions().into_iter().filter(|it| !it.is_declaration() && !too_early.contains(it)).collect();
    Reaches::learn_parameters(unit, &functions);
    let globals = Globals::pad(unit);
    unit.void_contracts_of(&functions);
    let poisoners = Poisoners::find(unit);
    functions.iter().for_each(|&function| instrument(unit, function, &globals, &poisoners));
    if unit.checks.has(Checks::UNINIT) {
        uninit::announce_functions(unit, &functions);
        uninit::remove_markers(unit, |function| !too_early.contains(&function));
    }
    // Only now, as what a callee promised before it was instrumented still holds for the program's own memory.
    for function in functions {
        function.remove(Place::Function, unit.attributes.memory);
        function.remove(Place::Function, unit.attributes.speculatable);
    }
    // The sanitizers' passes come next, and must find nothing to do.
    unit.module.functions().for_each(|function| function.remove(Place::Function, unit.attributes.sanitize_address));
    unit.module.functions().for_each(|function| function.remove(Place::Function, unit.attributes.sanitize_thread));
    globals.register(unit);
    leaks::lower(unit);
    assembly::lower_slow_calls(unit);
}

fn instrument(unit: &Unit, function: Value, globals: &Globals, poisoners: &Poisoners) {
    function.set("frame-pointer", "all");
    make_room_after_invokes(unit, function);
    locals::prepare(unit, function);
    let cfg = Cfg::new(unit, function);
    let mut guards = Guards::new(unit, function);
    for instruction in cfg.nodes.iter().flat_map(|node| node.block.instructions()) {
        globals.register_thread_local(unit, &mut guards, instruction);
    }
    let overwrites = unit.checks.has(Checks::LEAK).then(|| Overwrites::find(unit, &cfg));
    let alignment = unit.checks.has(Checks::UNDEFINED).then(|| undefined::check_alignment(unit, function, &cfg));
    let needs_blocks = unit.checks != Checks::UNDEFINED;
    let locals =
        if needs_blocks { locals::move_off_stack(unit, function, &cfg, &mut guards) } else { Default::default() };
    let mut tracker = unit.checks.has(Checks::UNINIT).then(|| Tracker::new(unit, function, &cfg, &locals));
    tracker.iter_mut().for_each(|tracker| tracker.check_uses(&mut guards));
    if unit.checks.has(Checks::ADDRESS) {
        let in_pools = poisoners.accesses(unit, function, &locals);
        bounds::check(unit, function, &cfg, &locals, globals, &mut guards);
        annotations::check(unit, in_pools, &mut guards);
    }
    tracker.into_iter().for_each(|tracker| tracker.follow_values(&mut guards));
    alignment.into_iter().for_each(|build| build(&mut guards));
    overwrites.into_iter().for_each(|overwrites| overwrites.stamp(unit));
    let mut copies = assembly::Copies::default();
    guards.finish_with(|guard| assembly::lower_guard(unit, &mut copies, guard));
    if unit.checks.has(Checks::THREAD) {
        crate::races::check(unit, function);
    }
}

/// Makes sure that code can be put after each call that may throw.
fn make_room_after_invokes(unit: &Unit, function: Value) {
    let mut has_changed = false;
    for block in function
        .blocks()
        .filter(|it| matches!(it.terminator().opcode(), Opcode::Invoke | Opcode::CallBranch))
        .collect::<Vec<_>>()
    {
        let next = block.terminator().successors().next().expect("it has a way on");
        if next.predecessor_count() > 1 || next.first().opcode() == Opcode::Phi {
            block.split_edge(next);
            has_changed = true;
        }
    }
    if has_changed {
        unit.analyses.forget(function);
    }
}

/// The dynamic linker calls the resolvers of indirect functions and the members of `.preinit_array` before any constructor.
pub fn runs_before_the_runtime(unit: &Unit) -> Vec<Value> {
    use memtether_llvm::ValueKind::{Array, Global, IndirectFunction};
    fn is_early_user(user: Value) -> bool {
        match user.kind() {
            IndirectFunction => true,
            Global => user.section() == b".preinit_array",
            Array => user.users().any(is_early_user),
            _ => false,
        }
    }
    let mut early: Vec<_> =
        unit.module.functions().filter(|it| it.has_body() && it.users().any(is_early_user)).collect();
    let mut visited = 0;
    while let Some(function) = early.get(visited).copied() {
        visited += 1;
        for callee in function.instructions().filter_map(Value::callee).filter(|callee| callee.has_body()) {
            if !early.contains(&callee) {
                early.push(callee);
            }
        }
    }
    early
}
