//! Builds the shadows of values, as late and as seldom as it can.
//!
//! A value's shadow is mostly worked out in the slow path of the instruction that needs it, from the loads that it came
//! from. A value that is needed far away is *held*: its shadow is kept in a register, and is zero on the fast path.

use super::flow::{Flow, Point};
use super::window::Window;
use super::{markers, rules};
use crate::cfg::Cfg;
use crate::guards::{Conditions, Guards};
use crate::locals::Locals;
use crate::runtime::Entry;
use crate::unit::{Unit, after, after_allocas};
use memtether_abi::{Origin, layout};
use memtether_llvm::{Opcode, Predicate, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many instructions one slow path works through.
const MOST_STEPS: usize = 12;
/// Through how many phis a marker is looked for.
const MARKER_DEPTH: u32 = 3;

#[derive(Clone, Copy)]
pub struct Held {
    pub shadow: Value,
    /// A slot of the frame, which has an [`Origin`] whenever the shadow is not zero.
    pub origin: Value,
}

#[derive(Clone, Copy)]
enum Leaf {
    /// A load whose memory has not been written since.
    Memory(Window),
    Held(Held),
    Pointer,
    /// The marker of the local with this record.
    Marker(Value),
}

/// What a shadow is made from. Each step comes after those that it needs.
#[derive(Default)]
pub struct Recipe {
    leaves: Vec<(Value, Leaf)>,
    steps: Vec<Value>,
    seen: FxHashSet<Value>,
}

impl Recipe {
    pub fn is_empty(&self) -> bool {
        self.leaves.is_empty()
    }

    /// Whether nothing is left to find out at run time.
    pub fn is_certain(&self) -> bool {
        self.leaves.iter().all(|(_, leaf)| matches!(leaf, Leaf::Marker(_)))
    }

    /// Those that may be a variable's first value stay, since only this check can name the variable.
    pub fn forget_loaded_pointers(&mut self) {
        self.leaves
            .retain(|&(value, leaf)| !matches!(leaf, Leaf::Pointer) || marker_behind(value, MARKER_DEPTH).is_some());
    }

    pub fn reads(&self, pointer: Value, size: u64) -> bool {
        self.leaves.iter().any(|(_, it)| matches!(it, Leaf::Memory(it) if it.pointer == pointer && it.size == size))
    }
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

    fn is_pattern(&self, pointer: Value) -> Value {
        let unit = self.unit;
        unit.compare(unit.to_word(pointer), Predicate::Equal, unit.runtime_variable(unit.word, layout::PATTERN))
    }

    fn doubt(&self, value: Value, leaf: Leaf) -> Value {
        let unit = self.unit;
        match leaf {
            Leaf::Memory(window) => window.doubt(unit, window.all()),
            Leaf::Held(held) => unit.is_any_set(held.shadow),
            Leaf::Pointer => self.is_pattern(value),
            Leaf::Marker(_) => unit.bit.all_ones(),
        }
    }

    fn doubts(&self, recipe: &Recipe) -> Conditions {
        let mut conditions = Conditions::default();
        for &(value, leaf) in &recipe.leaves {
            let doubt = match leaf {
                Leaf::Memory(window) => self.doubt(value, Leaf::Memory(self.flow.with_likely_phase(window))),
                _ => self.doubt(value, leaf),
            };
            conditions.or(self.unit, doubt);
        }
        conditions
    }

    /// Builds a second test, if the first also holds for padding next to a value.
    fn exact_doubt(&self, recipe: &Recipe) -> Option<Value> {
        let unit = self.unit;
        let is_rough = |leaf: Leaf| matches!(leaf, Leaf::Memory(it) if self.flow.with_likely_phase(it).phase.is_none());
        let exact = |&(value, leaf): &(Value, Leaf)| match leaf {
            Leaf::Memory(window) => unit.is_any_set(window.unwritten(unit)),
            _ => self.doubt(value, leaf),
        };
        let is_needed = recipe.leaves.iter().any(|it| is_rough(it.1));
        is_needed.then(|| recipe.leaves.iter().map(exact).reduce(|all, it| unit.or(all, it)))?
    }

    /// Builds the shadow itself, and puts the origin of some unwritten leaf in a slot.
    pub(super) fn cook(&mut self, recipe: &Recipe, value: Value, origin: Option<Value>) -> Value {
        let (unit, mut shadows) = (self.unit, FxHashMap::default());
        for &(leaf_value, leaf) in &recipe.leaves {
            let (shadow, source) = match leaf {
                Leaf::Memory(window) => (self.examine(leaf_value, window, origin.expect("it is asked for")), None),
                Leaf::Held(held) => (held.shadow, Some(unit.read(unit.word, held.origin))),
                Leaf::Pointer => {
                    (unit.resize_signed(self.is_pattern(leaf_value), unit.word), Some(self.pointer_origin(leaf_value)))
                }
                Leaf::Marker(record) => (unit.word.all_ones(), Some(self.variable_origin(record))),
            };
            if let Some((source, origin)) = source.zip(origin) {
                let kept = (!shadows.is_empty()).then(|| unit.read(unit.word, origin));
                unit.write(kept.map_or(source, |kept| unit.select(unit.is_any_set(shadow), source, kept)), origin);
            }
            shadows.insert(leaf_value, shadow);
        }
        for &step in &recipe.steps {
            if rules::inputs(unit, step).any(|input| shadows.contains_key(&input)) {
                let shadow = rules::shadow(unit, step, |input| shadows.get(&input).copied());
                shadows.insert(step, shadow);
            }
        }
        shadows.get(&value).copied().unwrap_or_else(|| unit.shadow_type(value.ty()).expect("it is followed").zero())
    }

    /// Asks the runtime for a load's shadow. It goes by the loaded value too, since foreign code leaves the bits as they were.
    fn examine(&mut self, load: Value, window: Window, origin: Value) -> Value {
        let (unit, scratch) = (self.unit, self.scratch(window.size));
        let ty = unit.shadow_type(load.ty()).expect("it is a suspect");
        let is_bool = ty == unit.byte && load.users().any(|it| it.opcode() == Opcode::Trunc && it.ty() == unit.bit);
        unit.ask(
            Entry::ExamineLoad,
            &[window.pointer, unit.number(window.size), unit.number(is_bool), scratch, origin],
        );
        unit.read(ty, scratch).aligned(8)
    }

    fn variable_origin(&self, record: Value) -> Value {
        self.unit.plus(self.unit.to_word(record), Origin::VARIABLE as i64)
    }

    /// Where an unwritten pointer was loaded from, or the local that it plainly is.
    pub(super) fn pointer_origin(&mut self, pointer: Value) -> Value {
        let unit = self.unit;
        match pointer.opcode() {
            Opcode::Load if self.flow.simple.contains(&pointer.operand(0)) => {
                unit.read(unit.word, self.companion(pointer.operand(0)).origin)
            }
            Opcode::Load if pointer.operand(0).ty().is_pointer() => unit.disguise(pointer.operand(0)),
            _ => marker_behind(pointer, MARKER_DEPTH).map_or(unit.number(0), |record| self.variable_origin(record)),
        }
    }
}

fn marker_behind(pointer: Value, depth: u32) -> Option<Value> {
    match pointer.opcode() {
        Opcode::Phi => pointer.operands().take(8).find_map(|input| marker_behind(input, depth.checked_sub(1)?)),
        _ => markers::marked_local(pointer),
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
