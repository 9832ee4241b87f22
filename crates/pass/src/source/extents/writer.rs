//! Builds the extents and the checks that a plan asks for.

use super::plan::{Origin, Plan, Use};
use crate::guards::Guards;
use crate::pointers::Transfer;
use crate::runtime::Entry;
use crate::source::arrays::Subscript;
use crate::source::index_check::{Extent, IndexCheck};
use crate::unit::{Unit, after_allocas};
use memtether_llvm::{Opcode, Place, TypeKind, Value};
use rustc_hash::FxHashMap;

pub struct Writer<'a> {
    unit: &'a Unit,
    plan: &'a Plan,
    extents: FxHashMap<Value, Extent>,
    companions: FxHashMap<Value, [Value; 3]>,
    /// Variables whose companions are not yet stored to, and phis whose own have no inputs.
    unfinished: Vec<Value>,
}

impl<'a> Writer<'a> {
    pub fn new(unit: &'a Unit, plan: &'a Plan) -> Self {
        Self { unit, plan, extents: FxHashMap::default(), companions: FxHashMap::default(), unfinished: Vec::new() }
    }

    pub fn write(mut self) {
        let (unit, plan) = (self.unit, self.plan);
        let (mut guards, mut redirected) = (Guards::new(unit, plan.function), Vec::new());
        for (at, usage) in &plan.uses {
            unit.before(*at);
            match usage {
                &Use::Access { pointer, size, writes } => {
                    IndexCheck::build(
                        unit,
                        &mut guards,
                        self.extent(pointer),
                        size,
                        writes,
                        plan.tracked[&pointer].is_provisional,
                    );
                }
                Use::Subscript(subscript) => check_subscript(unit, &mut guards, *at, *subscript),
                Use::Library(contract, indices) => {
                    let (list, place) = (
                        unit.argument_list(plan.function, at.arguments().len()),
                        unit.frame_slot(plan.function, unit.word.array(4)),
                    );
                    unit.list_arguments(list, *at, &[]);
                    for &index in indices {
                        for (part, offset) in self
                            .extent(at.operand(index))
                            .parts()
                            .into_iter()
                            .chain([unit.number(index)])
                            .zip((0..).step_by(8))
                        {
                            unit.write(part, unit.at_offset(place, offset));
                        }
                        unit.ask(
                            Entry::CheckMemberArgument,
                            &[unit.contract_constant(*contract), list, unit.number(at.arguments().len()), place],
                        );
                    }
                }
                Use::Call(copy, indices) => {
                    let extras: Vec<_> =
                        indices.iter().flat_map(|&index| self.extent(at.operand(index)).parts()).collect();
                    redirected.push((*at, *copy, extras));
                }
            }
        }
        while let Some(holder) = self.unfinished.pop() {
            self.finish(holder);
        }
        guards.finish();
        // One call's result may be in another's extent, so none is erased until all are built.
        let calls: Vec<_> =
            redirected.into_iter().map(|(call, copy, extras)| (call, call_copy(unit, call, copy, extras))).collect();
        for (old, new) in calls {
            old.replace_with(new);
            unit.erase(old);
        }
    }

    fn extent(&mut self, pointer: Value) -> Extent {
        let unit = self.unit;
        if !self.plan.tracked.contains_key(&pointer) {
            return Extent::unlimited(unit);
        }
        if let Some(&extent) = self.extents.get(&pointer) {
            return extent;
        }
        let extent = unit.elsewhere(|| self.build(pointer));
        self.extents.insert(pointer, extent);
        extent
    }

    fn build(&mut self, pointer: Value) -> Extent {
        let (unit, function) = (self.unit, self.plan.function);
        if pointer.is_instruction() {
            unit.before(pointer);
        }
        let moved = |from: Extent| {
            let distance = unit.distance(&unit.step(pointer));
            Extent { offset: if from.offset.is_zero() { distance } else { unit.add(from.offset, distance) }, ..from }
        };
        match (self.plan.origins.get(&pointer), pointer.opcode()) {
            (Some(Origin::Indexed(member)), _) => moved(member.extent(unit)),
            (Some(Origin::Named(member)), _) => member.extent(unit),
            (Some(Origin::Whole(whole)), _) => whole.extent(unit),
            (Some(Origin::Parameter(first)), _) => {
                Extent::from_parts([0, 1, 2].map(|part| function.parameter(first + part)))
            }
            (None, Opcode::Gep) => moved(self.extent(pointer.operand(0))),
            (None, Opcode::Load) => {
                Extent::from_parts(self.companions(pointer.operand(0)).map(|it| unit.read(it.allocated_type(), it)))
            }
            (None, Opcode::Select) => {
                let [yes, no] = [1, 2].map(|index| self.extent(pointer.operand(index)).parts());
                Extent::from_parts([0, 1, 2].map(|part| unit.select(pointer.operand(0), yes[part], no[part])))
            }
            (None, _) => {
                self.unfinished.push(pointer);
                Extent::from_parts(Extent::unlimited(unit).parts().map(|part| unit.phi(part.ty())))
            }
        }
    }

    fn companions(&mut self, variable: Value) -> [Value; 3] {
        let (unit, function) = (self.unit, self.plan.function);
        *self.companions.entry(variable).or_insert_with(|| {
            self.unfinished.push(variable);
            Extent::unlimited(unit).parts().map(|part| {
                let companion = unit.frame_slot(function, part.ty());
                unit.elsewhere(|| {
                    unit.before(after_allocas(function));
                    unit.locate(None);
                    unit.write(part, companion)
                });
                companion
            })
        })
    }

    fn finish(&mut self, holder: Value) {
        let unit = self.unit;
        if holder.opcode() == Opcode::Phi {
            for (input, from) in holder.incoming().collect::<Vec<_>>() {
                let parts = self.extent(input).parts();
                self.extents[&holder]
                    .parts()
                    .into_iter()
                    .zip(parts)
                    .for_each(|(phi, part)| phi.add_incoming(part, from));
            }
            return;
        }
        for store in holder.users().filter(|it| it.opcode() == Opcode::Store).collect::<Vec<_>>() {
            let parts = self.extent(store.operand(0)).parts();
            unit.before(store);
            for (part, companion) in parts.into_iter().zip(self.companions[&holder]) {
                unit.write(part, companion);
            }
        }
    }
}

/// `&v[v.size()]` and `&v[0]` of an empty vector are common, so one past the end is wrong only if it is accessed.
fn check_subscript(unit: &Unit, guards: &mut Guards, call: Value, subscript: Subscript) {
    fn access(unit: &Unit, pointer: Value, element_size: u64) -> Option<bool> {
        pointer.users().find_map(|user| match (unit.plain_access(user), Transfer::of(user)) {
            (Some(access), _) => (access.pointer == pointer).then_some(access.writes),
            (_, Some(transfer)) => {
                (transfer.size.integer() == Some(element_size as i64)).then_some(transfer.to == pointer)
            }
            _ if user.opcode() == Opcode::Gep
                && user.source_type().kind() == TypeKind::Struct
                && user.operand(1).is_zero() =>
            {
                access(unit, user, 0)
            }
            _ if user.is_call() => {
                let is_reference = |(index, argument)| {
                    argument == pointer && user.has(Place::Parameter(index), unit.attributes.dereferenceable)
                };
                (user.arguments().enumerate().any(is_reference) && !user.ty().is_pointer()).then_some(false)
            }
            _ => None,
        })
    }
    let writes = access(unit, call, subscript.element_size());
    let size = unit.number(if writes.is_some() { subscript.element_size() } else { 0 });
    IndexCheck::build(unit, guards, subscript.extent(unit), size, writes == Some(true), false);
}

fn call_copy(unit: &Unit, call: Value, copy: Value, extras: Vec<Value>) -> Value {
    let arguments: Vec<_> = call.arguments().chain(extras).collect();
    unit.before(call);
    let successors: Vec<_> = if call.opcode() == Opcode::Invoke { call.successors().collect() } else { Vec::new() };
    let new = if let [then, catch] = successors[..] {
        unit.invoke(copy, &arguments, then, catch)
    } else {
        unit.call(copy, &arguments)
    };
    new.copy_details_from(call);
    new
}
