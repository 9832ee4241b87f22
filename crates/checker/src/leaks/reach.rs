//! Follows pointers from the roots, and then among the blocks that were not reached.

use super::{Amount, Running, threads};
use crate::allocation::Family;
use crate::descriptor;
use crate::heap::{self, Flags, Slot};
use crate::roots::Scanner;
use crate::{engine, modules};
use alloc::{collections::BTreeMap, vec, vec::Vec};
use core::cell::{Cell, RefCell};
use core::ops::Range;
use memtether_abi::layout::{ADDRESS_BITS, GRANULE};
use memtether_options::Leaks;
use memtether_sys::program;

const LOADER: &[u8] = b"ld-linux";
/// What these keep for themselves, such as the buffers of the standard streams, is nothing for the program to free.
const SYSTEM_LIBRARIES: [&[u8]; 3] = [LOADER, b"libc.so", b"libstdc++.so"];

/// A block only ever moves down this list, until the lost ones are sorted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Unreached,
    /// Every path to it goes through the middle of a block.
    Possible,
    Reachable,
    /// It is never reported.
    Quiet,
    /// An earlier check found it lost.
    Reported,
}

pub struct Graph {
    states: Vec<Cell<State>>,
    /// Blocks whose contents are yet to be followed.
    pending: RefCell<Vec<Slot>>,
    /// The blocks of pointers that have left them, by the pointers' values.
    strays: BTreeMap<usize, Vec<Slot>>,
    tells_possible: bool,
}

/// A lost block that no other points to, unless it points back.
pub struct Leader {
    pub slot: Slot,
    pub is_in_cycle: bool,
    /// The blocks that were lost with it.
    pub holds: Amount,
}

impl Graph {
    /// `is_complete` says that these are all the threads, so that any other has ended.
    pub fn trace(running: &[(Running, Range<usize>)], wanted: Leaks, is_complete: bool) -> Self {
        let states = vec![Cell::new(State::Unreached); descriptor::heap_count()];
        let tells_possible = wanted >= Leaks::Possible;
        let mut graph = Self { states, pending: RefCell::default(), strays: BTreeMap::new(), tells_possible };
        for slot in heap::live_blocks() {
            if slot.flags().has(Flags::REPORTED) {
                graph.raise(slot, State::Reported);
            } else if slot.flags().has(Flags::IGNORED) || super::is_parents(slot.allocated()) {
                graph.raise(slot, State::Quiet);
            }
        }
        graph.pending.get_mut().retain(|slot| !slot.flags().has(Flags::REPORTED));
        // The pieces of a pool answer for its host.
        let hosts = crate::pools::leak_candidates().into_iter().filter_map(|piece| heap::slot_at(piece.bytes.start));
        hosts.for_each(|host| _ = graph.raise(host, State::Quiet));
        if tells_possible {
            graph.hush_system_blocks();
        }
        let dead = threads::dead_stack(running, is_complete);
        graph.follow_roots(running, &dead, false);
        if graph.unreached().next().is_some() {
            engine().strays(&mut |value, owner| graph.strays.entry(value).or_default().push(owner));
            let is_reached = |state| (State::Possible..=State::Quiet).contains(&state);
            let reached = graph.blocks().filter(|it| is_reached(it.1)).map(|it| it.0).collect();
            graph.pending.replace(reached);
            graph.follow_roots(running, &dead, true);
        }
        graph
    }

    /// A block that was made after the scan began has no state.
    #[inline]
    fn state(&self, slot: Slot) -> Option<&Cell<State>> {
        self.states.get(descriptor::heap_index(slot.descriptor()))
    }

    pub fn blocks(&self) -> impl Iterator<Item = (Slot, State)> {
        heap::live_blocks().filter_map(|slot| Some((slot, self.state(slot)?.get())))
    }

    pub fn unreached(&self) -> impl Iterator<Item = Slot> {
        self.blocks().filter(|it| it.1 == State::Unreached).map(|it| it.0)
    }

    #[inline]
    fn raise(&self, slot: Slot, to: State) -> bool {
        let Some(state) = self.state(slot).filter(|state| state.get() < to) else { return false };
        state.set(to);
        self.pending.borrow_mut().push(slot);
        true
    }

    /// Visits the live blocks that a pointer keeps alive.
    #[inline]
    fn targets(&self, value: usize, mut visit: impl FnMut(Slot)) {
        if let Some(slot) = heap::slot_at(value).filter(|slot| slot.is_live() && value <= slot.bytes().end) {
            visit(slot);
        } else if let Some(next) = heap::slot_at(value + GRANULE).filter(|it| it.is_live() && it.start() > value) {
            // An array that is indexed from 1.
            visit(next);
        }
        if !self.strays.is_empty() {
            self.strays.get(&value).into_iter().flatten().copied().filter(|slot| slot.is_live()).for_each(visit);
        }
    }

    fn follow_roots(&self, running: &[(Running, Range<usize>)], dead: &[Range<usize>], is_thorough: bool) {
        let holder = Cell::new(State::Reachable);
        let images = if self.tells_possible { modules::open().named(&[b""]) } else { Vec::new() };
        let found = |at: Option<usize>, value: usize| {
            self.targets(value, |slot| {
                let is_settled = || self.state(slot).is_none_or(|it| it.get() >= holder.get());
                let is_doubtful = self.tells_possible && !is_settled() && !is_usual_handle(value, slot, &images);
                let state = if is_doubtful { State::Possible } else { holder.get() };
                if self.state(slot).is_some_and(|it| it.get() < state) && at.is_none_or(is_written) {
                    self.raise(slot, state);
                }
            });
        };
        let mut outside_memory = |value: usize| found(None, value & ((1 << ADDRESS_BITS) - 1));
        running.iter().flat_map(|(thread, _)| &thread.registers).copied().for_each(&mut outside_memory);
        threads::held().into_iter().for_each(&mut outside_memory);
        engine().held_pointers(&mut outside_memory);
        let mut scanner = Scanner::exact(|at, value| found(Some(at), value), is_thorough);
        scanner.roots(dead);
        while let Some(slot) = self.next_pending() {
            holder.set(self.state(slot).map_or(State::Reachable, Cell::get).min(State::Reachable));
            scanner.block(slot);
        }
    }

    fn next_pending(&self) -> Option<Slot> {
        self.pending.borrow_mut().pop()
    }

    /// The loader's blocks, and those that a system library both made and holds.
    fn hush_system_blocks(&self) {
        let [loader, system] = [&[LOADER][..], &SYSTEM_LIBRARIES].map(|names| modules::open().named(names));
        let is_made_in = |slot: Slot, code: &[Range<usize>]| {
            slot.allocated().addresses().first().is_some_and(|maker| code.iter().any(|it| it.contains(maker)))
        };
        let first = self.pending.borrow().len();
        for slot in heap::live_blocks().filter(|&slot| is_made_in(slot, &loader)) {
            self.raise(slot, State::Quiet);
        }
        let hush =
            |_, value| self.targets(value, |slot| _ = is_made_in(slot, &system) && self.raise(slot, State::Quiet));
        let mut scanner = Scanner::exact(hush, false);
        scanner.writable_parts(&system);
        // They stay pending, since they may hold the program's blocks too.
        (first..).map_while(|index| self.pending.borrow().get(index).copied()).for_each(|slot| scanner.block(slot));
    }

    /// Each round lets a block lead all that it reaches and no earlier one did. A leader of the first round is reached
    /// only by later ones, so a second round in reverse leaves those that nothing else leads to.
    pub fn leaders(&mut self, lost: &[Slot]) -> Vec<Leader> {
        let mut candidates: Vec<_> = self.lead(lost.iter().copied()).into_iter().map(|it| it.slot).collect();
        lost.iter().filter_map(|&slot| self.state(slot)).for_each(|state| state.set(State::Unreached));
        candidates.reverse();
        self.lead(candidates.into_iter())
    }

    fn lead(&self, candidates: impl Iterator<Item = Slot>) -> Vec<Leader> {
        let (leader, holder, is_in_cycle) = (Cell::new(0), Cell::new(0), Cell::new(false));
        let found = |at: usize, value: usize| {
            self.targets(value, |slot| {
                if slot.start() == leader.get() {
                    is_in_cycle.set(is_in_cycle.get() || holder.get() != leader.get() && is_written(at));
                } else if self.state(slot).is_some_and(|it| it.get() == State::Unreached) && is_written(at) {
                    self.raise(slot, State::Reported);
                }
            });
        };
        let mut scanner = Scanner::exact(found, true);
        let lead = |slot: Slot| {
            leader.set(slot.start());
            let mut holds = Amount::default();
            while let Some(next) = self.next_pending() {
                holder.set(next.start());
                if next.start() != slot.start() {
                    holds.add(Amount::of(next));
                }
                scanner.block(next);
            }
            Leader { slot, is_in_cycle: is_in_cycle.take(), holds }
        };
        candidates.filter(|&slot| self.raise(slot, State::Reported)).map(lead).collect()
    }
}

/// Whether a pointer is to where such a block is usually held: its start, the elements after a count, the characters of
/// an old `std::string`, or a base class with a table of virtual functions, which is in one of the `images`.
fn is_usual_handle(pointer: usize, slot: Slot, images: &[Range<usize>]) -> bool {
    let word = |address: usize| program::read_word(address).unwrap_or(0);
    let is_object = |address: usize| {
        let table = word(address);
        images.iter().any(|image| image.contains(&table))
    };
    match pointer.checked_sub(slot.start()) {
        Some(0) => true,
        Some(8) if slot.size() == 8 && word(slot.start()) == 0 && !slot.flags().is_of(Family::Malloc) => true,
        Some(8) if slot.size().checked_sub(8).and_then(|it| it.checked_rem(word(slot.start()))) == Some(0) => true,
        Some(24) if slot.size().checked_sub(24 + 1) == Some(word(slot.start() + 8)) => true,
        Some(offset) => {
            offset.is_multiple_of(8) && offset < slot.size() && is_object(slot.start()) && is_object(pointer)
        }
        None => false,
    }
}

fn is_written(word: usize) -> bool {
    !engine().is_unwritten(word)
}
