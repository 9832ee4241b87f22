//! What a shadow is made from, the tests of whether it may be set, and the slow path that works it out.

use super::tracker::{Held, Tracker};
use super::window::Window;
use super::{markers, rules};
use crate::guards::Conditions;
use crate::runtime::Entry;
use memtether_abi::{Origin, layout};
use memtether_llvm::{Opcode, Predicate, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Through how many phis a marker is looked for.
const MARKER_DEPTH: u32 = 3;

#[derive(Clone, Copy)]
pub enum Leaf {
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
    pub leaves: Vec<(Value, Leaf)>,
    pub steps: Vec<Value>,
    pub seen: FxHashSet<Value>,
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

impl Tracker<'_> {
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

    pub(super) fn doubts(&self, recipe: &Recipe) -> Conditions {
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
    pub(super) fn exact_doubt(&self, recipe: &Recipe) -> Option<Value> {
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
