//! The leak scan of the pieces that programs' own allocators have handed out.
//!
//! Every heap block counts as a root here. One that is lost itself gets a finding of its own.

use super::{Amount, Running, Summary, threads};
use crate::pools::{self, Piece};
use crate::roots::Scanner;
use crate::stacks::StackId;
use crate::{engine, heap};
use alloc::{collections::BTreeMap, vec, vec::Vec};
use core::ops::Range;
use memtether_finding::Kind;
use memtether_finding::raw::{Event, LeakClass, RawFinding};
use memtether_options::Leaks;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unreached,
    Reachable,
    /// It is lost, with these others.
    Leads(Amount),
    Held,
}

#[derive(Default)]
pub struct Pieces {
    /// None lies inside another.
    pieces: Vec<Piece>,
    states: Vec<State>,
}

impl Pieces {
    /// `pieces` is from [`pools::leak_candidates`].
    pub fn trace(mut pieces: Vec<Piece>, running: &[(Running, Range<usize>)]) -> Self {
        // A piece that has been carved up in turn stands for its parts.
        pieces.sort_by_key(|piece| (piece.bytes.start, !piece.bytes.end));
        pieces
            .dedup_by(|next, kept| (next.bytes.start < kept.bytes.end).then(|| core::mem::swap(next, kept)).is_some());
        let mut this = Self { states: vec![State::Unreached; pieces.len()], pieces };
        if !this.pieces.is_empty() {
            this.sort(running);
        }
        this
    }

    fn index_of(&self, address: usize) -> Option<usize> {
        let index = self.pieces.partition_point(|piece| piece.bytes.start <= address).checked_sub(1)?;
        let bytes = &self.pieces[index].bytes;
        (address < bytes.end || address == bytes.start).then_some(index)
    }

    fn sort(&mut self, running: &[(Running, Range<usize>)]) {
        let (mut pending, mut held) = (Vec::new(), vec![Vec::new(); self.pieces.len()]);
        let registers = running.iter().flat_map(|(thread, _)| thread.registers.iter().copied());
        pending.extend(registers.chain(threads::held()).filter_map(|value| self.index_of(value)));
        pending.extend((0..self.pieces.len()).filter(|&index| super::is_parents(self.pieces[index].allocated)));
        let found = |at: usize, value: usize| {
            let counts = |_: &usize| !engine().is_unwritten(at) && pools::first_poisoned(at..at + 1).is_none();
            if let Some(target) = self.index_of(value).filter(counts) {
                self.index_of(at).map_or(&mut pending, |holder| &mut held[holder]).push(target);
            }
        };
        let mut scanner = Scanner::exact(found, true);
        scanner.roots(&threads::dead_stack(running, true));
        heap::live_blocks().for_each(|slot| scanner.block(slot));
        drop(scanner);
        while let Some(index) = pending.pop() {
            if core::mem::replace(&mut self.states[index], State::Reachable) == State::Unreached {
                pending.extend(&held[index]);
            }
        }
        for leader in 0..self.pieces.len() {
            if self.states[leader] == State::Unreached {
                self.states[leader] = State::Held;
                self.states[leader] = State::Leads(self.gather(held[leader].clone(), &held));
            }
        }
    }

    /// Takes over the lost pieces that these lead to, with all that they have led so far.
    fn gather(&mut self, mut pending: Vec<usize>, held: &[Vec<usize>]) -> Amount {
        let mut sum = Amount::default();
        while let Some(index) = pending.pop() {
            match self.states[index] {
                State::Unreached => pending.extend(&held[index]),
                State::Leads(more) => sum.add(more),
                State::Reachable | State::Held => continue,
            }
            self.states[index] = State::Held;
            sum.add(amount(&self.pieces[index]));
        }
        sum
    }

    /// Adds to the summary, and gives the findings that are wanted.
    pub fn report(self, wanted: Leaks, summary: &mut Summary) -> Vec<RawFinding> {
        let mut groups = BTreeMap::<(LeakClass, StackId), (&Piece, Amount, Amount)>::new();
        let new = || self.pieces.iter().zip(&self.states).filter(|it| !it.0.was_leaked);
        for (piece, state) in new() {
            let (class, total, holds, shown_from) = match *state {
                State::Leads(holds) => (LeakClass::Definite, &mut summary.definite, holds, Leaks::Definite),
                State::Reachable => (LeakClass::Reachable, &mut summary.reachable, Amount::default(), Leaks::Reachable),
                State::Held => (LeakClass::Indirect, &mut Amount::default(), Amount::default(), Leaks::All),
                State::Unreached => continue,
            };
            total.add(amount(piece));
            summary.indirect.add(holds);
            if wanted >= shown_from {
                let group =
                    groups.entry((class, piece.allocated)).or_insert((piece, Amount::default(), Amount::default()));
                group.1.add(amount(piece));
                group.2.add(holds);
            }
        }
        if wanted != Leaks::No && !groups.is_empty() {
            pools::note_leaked(new().filter(|it| *it.1 != State::Reachable).map(|it| it.0));
        }
        let finding = |((class, stack), (piece, direct, indirect)): ((_, StackId), (&Piece, Amount, Amount))| {
            let (Amount { blocks, bytes }, Amount { blocks: indirect_blocks, bytes: indirect_bytes }) =
                (direct, indirect);
            let event = Event::Leak { class, blocks, bytes, indirect_blocks, indirect_bytes, lost: None };
            let (stack, block) = (stack.frames(), Some(piece.describe(None)));
            RawFinding { kind: Kind::Leak, event, stack, block, landing: None, call: None, blame: None }
        };
        groups.into_iter().map(finding).collect()
    }
}

pub fn amount(piece: &Piece) -> Amount {
    Amount { blocks: 1, bytes: piece.bytes.len() as u64 }
}
