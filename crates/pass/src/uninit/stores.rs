//! Keeps the bits of memory in step with stores and copies.

use super::markers;
use super::recipe::Recipe;
use super::tracker::Tracker;
use super::window::{WIDEST, Window};
use crate::guards::{Conditions, Guards};
use crate::pointers::{Transfer, lifetime_marker, root};
use crate::runtime::Entry;
use crate::unit::after;
use memtether_abi::layout::{self, copies};
use memtether_llvm::{Opcode, Place, Predicate, Value, ValueKind};

/// Stores that lie within this many bytes share one test.
const WIDEST_RUN: i64 = 56;

/// Stores near one pointer, between which no bits are read.
#[derive(Default)]
pub struct Run {
    base: Option<Value>,
    stores: Vec<Store>,
}

struct Store {
    at: Value,
    window: Window,
    /// From the run's base.
    offset: i64,
    /// The bytes that are certainly unwritten.
    unwritten: u128,
    /// What else may be.
    recipe: Recipe,
}

/// The bytes of a constant shadow that are set, unless it has one that is only partly so.
fn whole_bytes(shadow: Value, window: Window) -> Option<u128> {
    if shadow == shadow.ty().all_ones() {
        return Some(window.all());
    }
    let bytes = shadow.integer()?.to_le_bytes();
    let add = |bits: u128, &byte: &u8| [0, 0xff].contains(&byte).then_some(bits * 2 + u128::from(byte != 0));
    bytes[..window.size as usize].iter().rev().try_fold(0, add)
}

impl Tracker<'_> {
    pub(super) fn ends_run(&self, run: &Run, instruction: Value) -> bool {
        let reads_bits = instruction.opcode() == Opcode::Load && !instruction.ty().is_pointer();
        let is_harmless = || lifetime_marker(instruction).is_some() || Entry::Unwritten.is_called_by(instruction);
        let is_last = instruction.next().is_none();
        !run.stores.is_empty() && (reads_bits || is_last || instruction.is_call() && !is_harmless())
    }

    pub(super) fn add_store(&mut self, guards: &mut Guards, run: &mut Run, at: Value) {
        let unit = self.unit;
        let Some(access) = unit.plain_access(at).filter(|access| access.size > 0) else { return };
        let value = Some(at.operand(0)).filter(|it| at.opcode() == Opcode::Store && !it.ty().is_pointer());
        let value = value.filter(|it| unit.shadow_type(it.ty()).is_some());
        if root(access.pointer).opcode() == Opcode::Alloca {
            let is_simple = self.flow.simple.contains(&access.pointer);
            if let Some(value) = value.filter(|_| is_simple) {
                let companion = self.companion(access.pointer);
                let shadow = self.settle(guards, value, at, self.flow.point(at), companion.origin);
                unit.write(shadow, companion.shadow);
            } else if is_simple && at.operand(0).ty().is_pointer() {
                unit.before(at);
                unit.write(self.pointer_origin(at.operand(0)), self.companion(access.pointer).origin);
            }
            return;
        }
        if access.size > WIDEST {
            unit.before(after(at, self.function));
            unit.ask(Entry::MarkWritten, &[access.pointer, unit.number(access.size)]);
            return;
        }
        let window = self.window(access.pointer, access.size, at.alignment(), at);
        if value.is_some_and(|value| self.copies_words(guards, value, at, window)) {
            return self.finish_run(guards, core::mem::take(run));
        }
        let (base, offset) = unit.strip_constants(access.pointer);
        let mut store = Store { at, window, offset, unwritten: 0, recipe: Recipe::default() };
        if let Some(value) = value {
            store.recipe = self.recipe(guards, value, self.flow.point(at));
            self.fold_certain(&mut store, value);
        }
        let is_near = |it: &Store| it.offset.abs_diff(offset) + it.window.size.max(access.size) <= WIDEST_RUN as u64;
        let can_join = |it: &Store| is_near(it) && it.recipe.is_empty();
        if run.base != Some(base) || !run.stores.iter().all(can_join) {
            self.finish_run(guards, core::mem::take(run));
        }
        run.base = Some(base);
        run.stores.push(store);
    }

    /// What a marker leaves unwritten is known now.
    fn fold_certain(&mut self, store: &mut Store, value: Value) {
        if !store.recipe.is_empty() && store.recipe.is_certain() {
            self.unit.before(store.at);
            if let Some(bytes) = whole_bytes(self.cook(&store.recipe, value, None), store.window) {
                (store.unwritten, store.recipe) = (bytes, Recipe::default());
            }
        }
    }

    pub(super) fn finish_run(&mut self, guards: &mut Guards, run: Run) {
        let (unit, Some(last)) = (self.unit, run.stores.last()) else { return };
        // A store that changes what it has just loaded leaves the bits as they are, unless its slow path says otherwise.
        let plain =
            &run.stores[..run.stores.len() - usize::from(last.recipe.reads(last.window.pointer, last.window.size))];
        if let (Some(lowest), Some(latest)) = (plain.iter().min_by_key(|store| store.offset), plain.last()) {
            let (mut covered, mut unwritten) = (0, 0);
            for Store { window, offset, unwritten: own, .. } in plain {
                let shift = offset - lowest.offset;
                (covered, unwritten) =
                    (covered | window.all() << shift, unwritten & !(window.all() << shift) | own << shift);
            }
            let size = (u128::BITS - covered.leading_zeros()).into();
            // A pointer's zero bytes heal its word if the wrong bits are cleared, and threads seldom write pointers close together.
            let is_pointer = |it: &Store| {
                it.at.opcode() == Opcode::Store && it.at.operand(0).ty().is_pointer() && it.window.alignment >= 8
            };
            let is_private = lowest.window.is_private || plain.iter().all(is_pointer);
            self.update(guards, Window { size, is_private, ..lowest.window }, covered, unwritten, latest.at);
        }
        if !last.recipe.is_empty() {
            let (value, window, scratch) = (last.at.operand(0), last.window, self.scratch(2 * last.window.size));
            self.follow(guards, &last.recipe, value, last.at, |shadow, origin| {
                unit.write(shadow, scratch).aligned(8);
                unit.write(value, unit.at_offset(scratch, window.size as i64)).aligned(1);
                unit.ask(Entry::StoreShadow, &[window.pointer, unit.number(window.size), scratch, origin]);
            });
        }
    }

    fn update(&self, guards: &mut Guards, window: Window, covered: u128, unwritten: u128, before: Value) {
        let unit = self.unit;
        unit.before(before);
        if unwritten != 0 || window.is_private {
            return window.update(unit, covered, unwritten);
        }
        // Testing first keeps pages untouched, and lines that threads share unwritten.
        guards.add_frequent(Conditions::of(unit, window.doubt(unit, covered)), || window.update(unit, covered, 0));
    }

    /// Handles a store of whole words that have just been loaded, as a struct or a union is copied.
    fn copies_words(&mut self, guards: &mut Guards, value: Value, store: Value, to: Window) -> bool {
        let point = self.flow.point(store);
        let is_copy = value.opcode() == Opcode::Load
            && self.flow.is_suspect(value, point)
            && self.flow.point(value).version == point.version
            && root(value.operand(0)).opcode() != Opcode::Alloca;
        let from = is_copy.then(|| self.window(value.operand(0), to.size, value.alignment(), value));
        let Some(from) = from.filter(|from| from.phase.is_some() && from.phase == to.phase && to.size >= 8) else {
            return false;
        };
        self.copy(guards, to, from, after(store, self.function));
        true
    }

    /// Padding makes most copies of some structs carry unwritten bytes, so those that are frequent skip the runtime.
    fn copy(&self, guards: &mut Guards, to: Window, from: Window, before: Value) {
        let unit = self.unit;
        let ask = || {
            unit.ask(Entry::CopyShadow, &[to.pointer, from.pointer, unit.number(to.size)]);
        };
        unit.before(before);
        let mut conditions = Conditions::of(unit, from.doubt(unit, from.all()));
        conditions.or(unit, to.doubt(unit, to.all()));
        guards.add_nested(conditions, |guards| {
            let (bits, page) = (from.unwritten(unit), unit.lshr(unit.to_word(from.pointer), unit.number(12)));
            let mut needs_runtime = unit.is_any_set(bits);
            let is_aligned = from.phase.is_some() && from.phase == to.phase;
            if is_aligned {
                let mode = unit
                    .read(unit.byte, unit.in_table(layout::COPY_MODES, unit.and(page, unit.number(copies::PAGES - 1))));
                needs_runtime = unit.and(
                    needs_runtime,
                    unit.compare(mode, Predicate::NotEqual, unit.byte.constant(copies::INLINE.into())),
                );
            }
            // The ranges may overlap, so the runtime must find the bits as they were. Those of null are spare.
            let spare = unit.module.address(to.phase.unwrap_or(0) as usize);
            let to = Window { pointer: unit.select(needs_runtime, spare, to.pointer), ..to };
            to.update(unit, to.all(), 0);
            if is_aligned {
                to.add(unit, bits);
            }
            let mut afterwards = Conditions::default();
            afterwards.or_earlier(unit, needs_runtime);
            guards.add(afterwards, ask);
        });
    }

    pub(super) fn follow_transfer(&mut self, guards: &mut Guards, call: Value, transfer: Transfer) {
        let (unit, next) = (self.unit, after(call, self.function));
        if root(transfer.to).opcode() == Opcode::Alloca {
            return;
        }
        let is_followed = |from: &Value| {
            root(*from).opcode() != Opcode::Alloca
                && !(root(*from).kind() == ValueKind::Global && root(*from).is_constant_global())
        };
        let (from, size) = (transfer.from.filter(is_followed), transfer.size.integer().map(|size| size as u64));
        let window = |index: usize, size: u64| {
            let alignment = call.number_of(Place::Parameter(index), unit.attributes.alignment).unwrap_or(1);
            self.window(call.operand(index), size, alignment, call)
        };
        unit.before(next);
        match (from, size) {
            _ if transfer.from.is_none() && markers::marked_local(call.operand(1)).is_some() => {
                unit.ask(Entry::MakeUnwritten, &[transfer.to, transfer.size]);
                call.set_operand(2, transfer.size.ty().zero());
            }
            (Some(_), Some(size @ 1..=WIDEST)) => self.copy(guards, window(0, size), window(1, size), next),
            (None, Some(size @ 1..=WIDEST)) => self.update(guards, window(0, size), window(0, size).all(), 0, next),
            (Some(from), _) => _ = unit.ask(Entry::CopyWritten, &[transfer.to, from, transfer.size]),
            (None, _) => _ = unit.ask(Entry::MarkWritten, &[transfer.to, transfer.size]),
        }
    }
}
