//! Builds the shadows of values, as late and as seldom as it can.
//!
//! A value's shadow is mostly worked out in the slow path of the instruction that needs it, from the loads that it came
//! from. A value that is needed far away is *held*: its shadow is kept in a register, and is zero on the fast path.

use super::flow::{Flow, Point};
use super::recipe::{Leaf, Recipe};
use super::rules;
use super::window::Window;
use crate::cfg::Cfg;
use crate::guards::{Conditions, Guards};
use crate::locals::Locals;
use crate::runtime::Entry;
use crate::unit::{Unit, after, after_allocas};
use memtether_llvm::{Opcode, Value};
use rustc_hash::FxHashMap;

/// How many instructions one slow path works through.
const MOST_STEPS: usize = 12;

#[derive(Clone, Copy)]
pub struct Held {
    pub shadow: Value,
    /// A slot of the frame, which has an [`Origin`] whenever the shadow is not zero.
    pub origin: Value,
}

pub struct Tracker<'a> {
    pub(super) unit: &'a Unit,
    pub(super) function: Value,
    pub(super) flow: Flow<'a>,
    held: FxHashMap<Value, Held>,
    /// For each simple local, the slots of its shadow and its origin.
    companions: FxHashMap<Value, Held>,
    /// Phis that lead to one another share one slot for their origin.
    phi_origins: FxHashMap<Value, Value>,
    unfilled: Vec<Value>,
    /// Slots that one slow path after another may use: for an origin, and by their words for shadows and values.
    last_origin: Option<Value>,
    scratch: FxHashMap<u64, Value>,
    pub(super) returns_suspect: core::cell::OnceCell<bool>,
}

impl<'a> Tracker<'a> {
    pub fn new(unit: &'a Unit, function: Value, cfg: &'a Cfg, locals: &'a Locals) -> Self {
        let (flow, (held, companions, phi_origins)) = (Flow::new(unit, function, cfg, locals), Default::default());
        Self {
            unit,
            function,
            flow,
            held,
            companions,
            phi_origins,
            unfilled: Vec::new(),
            last_origin: None,
            scratch: FxHashMap::default(),
            returns_suspect: Default::default(),
        }
    }

    pub(super) fn origin_slot(&self) -> Value {
        self.unit.frame_slot(self.function, self.unit.word)
    }

    pub(super) fn scratch(&mut self, bytes: u64) -> Value {
        let (unit, function, words) = (self.unit, self.function, bytes.div_ceil(16).next_power_of_two() * 2);
        *self.scratch.entry(words).or_insert_with(|| unit.frame_slot(function, unit.word.array(words)))
    }

    pub(super) fn window(&self, pointer: Value, size: u64, alignment: u64, at: Value) -> Window {
        Window {
            pointer,
            size,
            alignment,
            phase: self.flow.phase(pointer, alignment, at),
            is_private: self.flow.is_private(pointer),
        }
    }

    /// Builds `slow` before an instruction, for when the value may be unwritten. It is given the shadow and the origin.
    pub(super) fn if_doubtful(
        &mut self,
        guards: &mut Guards,
        value: Value,
        at: Value,
        slow: impl FnOnce(Value, Value),
    ) {
        let recipe = self.recipe(guards, value, self.flow.point(at));
        self.follow(guards, &recipe, value, at, slow);
    }

    pub(super) fn follow(
        &mut self,
        guards: &mut Guards,
        recipe: &Recipe,
        value: Value,
        at: Value,
        slow: impl FnOnce(Value, Value),
    ) {
        if recipe.is_empty() {
            return;
        }
        let (unit, function) = (self.unit, self.function);
        let origin = *self.last_origin.get_or_insert_with(|| unit.frame_slot(function, unit.word));
        unit.before_on_its_line(at);
        guards.add_nested(self.doubts(recipe), |guards| {
            let is_real = self.exact_doubt(recipe);
            let finish = || {
                let shadow = self.cook(recipe, value, Some(origin));
                slow(shadow, unit.read(unit.word, origin));
            };
            match is_real {
                Some(is_real) => guards.add(Conditions::of(unit, is_real), finish),
                None => finish(),
            }
        });
    }

    /// Builds a value's shadow before an instruction, and has its origin put in a slot.
    pub(super) fn settle(
        &mut self,
        guards: &mut Guards,
        value: Value,
        at: Value,
        point: Point,
        origin: Value,
    ) -> Value {
        let recipe = self.recipe(guards, value, point);
        self.settle_recipe(guards, &recipe, value, at, origin)
    }

    fn settle_recipe(&mut self, guards: &mut Guards, recipe: &Recipe, value: Value, at: Value, origin: Value) -> Value {
        let unit = self.unit;
        let zero = unit.shadow_type(value.ty()).expect("it is followed").zero();
        unit.before_on_its_line(at);
        match recipe.leaves[..] {
            [] => zero,
            [(leaf, Leaf::Held(held))] if leaf == value && held.origin == origin => held.shadow,
            _ if recipe.is_certain() => self.cook(recipe, value, Some(origin)),
            _ => guards.choose_nested(self.doubts(recipe), zero, |guards| match self.exact_doubt(recipe) {
                Some(is_real) => guards.choose(is_real, zero, || self.cook(recipe, value, Some(origin))),
                None => self.cook(recipe, value, Some(origin)),
            }),
        }
    }

    pub(super) fn recipe(&mut self, guards: &mut Guards, value: Value, at: Point) -> Recipe {
        let mut recipe = Recipe::default();
        self.gather(guards, &mut recipe, value, at);
        recipe
    }

    fn gather(&mut self, guards: &mut Guards, recipe: &mut Recipe, value: Value, at: Point) {
        if !self.flow.is_suspect(value, at) || !recipe.seen.insert(value) {
            return;
        }
        let is_derived = value.is_instruction() && value.opcode() != Opcode::Phi && rules::propagates(self.unit, value);
        let leaf = match value.opcode() {
            _ if let Some(&held) = self.held.get(&value) => Leaf::Held(held),
            _ if Entry::Unwritten.is_called_by(value) => Leaf::Marker(value.operand(0)),
            _ if value.ty().is_pointer() && (!is_derived || value.opcode() == Opcode::ExtractElement) => Leaf::Pointer,
            Opcode::Load
                if self.flow.point(value).version == at.version && value.operand(0).opcode() != Opcode::Alloca =>
            {
                self.memory_leaf(value)
            }
            // The steps of an address, and those with one input, are free to carry.
            opcode
                if is_derived
                    && recipe.seen.len() <= MOST_STEPS
                    && (self.flow.is_in_block_of(value, at) || opcode == Opcode::Gep || is_unary(value)) =>
            {
                return self.gather_step(guards, recipe, value, at);
            }
            _ => Leaf::Held(self.hold(guards, value)),
        };
        if !matches!(leaf, Leaf::Held(held) if held.shadow.is_zero()) {
            recipe.leaves.push((value, leaf));
        }
    }

    fn gather_step(&mut self, guards: &mut Guards, recipe: &mut Recipe, value: Value, at: Point) {
        rules::inputs(self.unit, value).for_each(|input| self.gather(guards, recipe, input, at));
        recipe.steps.push(value);
    }

    fn memory_leaf(&self, load: Value) -> Leaf {
        Leaf::Memory(self.window(load.operand(0), self.unit.module.stored_size_of(load.ty()), load.alignment(), load))
    }

    fn hold(&mut self, guards: &mut Guards, value: Value) -> Held {
        let (unit, next) = (self.unit, after(value, self.function));
        let ty = unit.shadow_type(value.ty()).expect("it is a suspect");
        let held = match value.opcode() {
            Opcode::Phi => {
                self.unfilled.push(value);
                let origin = self.phi_origin(value);
                unit.before(value);
                Held { shadow: unit.phi(ty), origin }
            }
            Opcode::Load if value.operand(0).opcode() == Opcode::Alloca => {
                let companion = self.companion(value.operand(0));
                unit.before(next);
                Held { shadow: unit.read(ty, companion.shadow), ..companion }
            }
            _ if !value.is_instruction() || super::flow::is_programs_call(value) => self.receive(guards, value, next),
            opcode => {
                let (mut recipe, origin) = (Recipe::default(), self.origin_slot());
                if opcode == Opcode::Load {
                    recipe.leaves.push((value, self.memory_leaf(value)));
                } else {
                    self.gather_step(guards, &mut recipe, value, self.flow.point(value));
                }
                Held { shadow: self.settle_recipe(guards, &recipe, value, next, origin), origin }
            }
        };
        self.held.insert(value, held);
        held
    }

    pub(super) fn companion(&mut self, local: Value) -> Held {
        let (unit, function) = (self.unit, self.function);
        *self.companions.entry(local).or_insert_with(|| {
            let ty = unit.shadow_type(local.allocated_type()).expect("it is followed");
            // A pointer has only an origin.
            let origin = unit.frame_slot(function, unit.word);
            let shadow = if local.allocated_type().is_pointer() { origin } else { unit.frame_slot(function, ty) };
            unit.elsewhere(|| {
                unit.before(after_allocas(function));
                unit.locate(None);
                unit.write(ty.zero(), shadow);
            });
            Held { shadow, origin }
        })
    }

    fn phi_origin(&mut self, phi: Value) -> Value {
        if let Some(&origin) = self.phi_origins.get(&phi) {
            return origin;
        }
        let (origin, mut pending) = (self.origin_slot(), vec![phi]);
        while let Some(phi) = pending.pop() {
            if self.phi_origins.insert(phi, origin).is_none() {
                pending.extend(phi.operands().chain(phi.users()).filter(|it| it.opcode() == Opcode::Phi));
            }
        }
        origin
    }

    pub(super) fn fill_phis(&mut self, guards: &mut Guards) {
        while let Some(phi) = self.unfilled.pop() {
            let (Held { shadow, origin }, mut by_predecessor) = (self.held[&phi], FxHashMap::default());
            for (input, from) in phi.incoming().collect::<Vec<_>>() {
                let arriving = *by_predecessor.entry(from).or_insert_with(|| match self.flow.end_of(from) {
                    Some(end) => self.settle(guards, input, from.terminator(), end, origin),
                    None => shadow.ty().zero(),
                });
                shadow.add_incoming(arriving, from);
            }
        }
    }
}

/// Whether its rule needs nothing but the shadow of one operand.
fn is_unary(value: Value) -> bool {
    let has_constant = || value.operand(1).is_constant();
    match value.opcode() {
        Opcode::Trunc | Opcode::ZExt | Opcode::SExt | Opcode::BitCast | Opcode::ExtractValue => true,
        Opcode::Add | Opcode::Xor | Opcode::And | Opcode::Or | Opcode::Mul => has_constant(),
        Opcode::Shl | Opcode::LShr | Opcode::AShr => has_constant(),
        _ => false,
    }
}
