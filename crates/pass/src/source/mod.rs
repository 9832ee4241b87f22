//! The first stage: records what the source says before the optimiser can fold it away, in forms that still let it
//! inline and keep plainly safe locals in registers.

mod arrays;
mod extents;
mod index_check;
mod pins;

pub use index_check::IndexCheck;

use crate::pointers::Transfer;
use crate::unit::Unit;
use memtether_abi::Checks;
use memtether_llvm::{Opcode, Place, Value};

/// What LLVM knows of these lets it delete a block that is freed twice, leaked or read before it is written.
const ALLOCATION: [&[u8]; 7] = [b"malloc", b"calloc", b"realloc", b"free", b"aligned_alloc", b"strdup", b"strndup"];
const OPERATORS: [&[u8]; 4] = [b"_Znwm", b"_Znam", b"_ZdlPv", b"_ZdaPv"];

pub fn run(unit: &Unit) {
    crate::undefined::rewrite_checks(unit);
    if unit.checks == Checks::UNDEFINED {
        return;
    }
    crate::annotations::rewrite_requests(unit);
    crate::annotations::drop_unasked(unit);
    hide_allocation(unit);
    // Clang adds it where UBSan and ASan meet.
    let needless = unit.module.function(c"__asan_handle_no_return").into_iter().flat_map(Value::users);
    needless
        .filter(|it| it.opcode() == Opcode::Call && it.arguments().len() == 0)
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|it| unit.erase(it));
    let functions = unit.functions();
    for &function in &functions {
        function.instructions().for_each(|instruction| note(unit, instruction));
    }
    let checked: Vec<_> = functions.into_iter().filter(|&function| unit.checks_accesses_in(function)).collect();
    if unit.optimizes {
        checked.iter().for_each(|&function| pins::pin_locals_that_may_be_outlived(unit, function));
    }
    extents::check(unit, &checked);
    let too_early = crate::optimized::runs_before_the_runtime(unit);
    let functions: Vec<_> = unit.functions().into_iter().filter(|it| !too_early.contains(it)).collect();
    if unit.checks.has(Checks::LEAK) {
        crate::leaks::follow_variables(unit, &functions);
    }
    if unit.checks.has(Checks::UNINIT) {
        functions.iter().for_each(|&function| crate::uninit::mark_locals(unit, function));
    }
}

fn hide_allocation(unit: &Unit) {
    let is_allocation = |name: &[u8]| ALLOCATION.contains(&name) || OPERATORS.iter().any(|it| name.starts_with(it));
    for function in unit.module.functions().filter(|it| it.is_declaration() && is_allocation(it.name())) {
        function.add(Place::Function, unit.attributes.no_builtin, 0);
        function
            .users()
            .filter(|user| user.is_call())
            .for_each(|call| call.remove(Place::Function, unit.attributes.builtin));
    }
}

fn note(unit: &Unit, instruction: Value) {
    if instruction.opcode() == Opcode::Alloca {
        instruction.debug_variable().inspect(|&variable| instruction.attach_debug_node(unit.marks.variable, variable));
    } else if let Some(transfer) = Transfer::of(instruction) {
        // Clang also uses these to assign and to initialise, where it knows the size and, mostly, an alignment.
        let is_unaligned =
            |index| instruction.number_of(Place::Parameter(index), unit.attributes.alignment).is_none_or(|it| it == 1);
        let is_unaligned = is_unaligned(0) || transfer.from.is_some() && is_unaligned(1);
        if !transfer.size.is_constant() || is_unaligned && instruction.metadata(unit.marks.struct_layout).is_none() {
            unit.mark(instruction, unit.marks.written_call);
        }
    }
}
