//! Analyses recursive calls by tabulation.
//!
//! A call is cut down to the memory that the callee can reach. Such entry states are widened as at a loop's head, and
//! each has the states in which it returns. Those relate to the entry through a frame of ghosts, which holds the
//! entry's symbols and a pointer to each block that the caller also points to.

use super::Engine;
use super::invariant::Invariant;
use crate::event::Event;
use memtether_prover_domains::{Linear, Origin, Substitution, Symbol};
use memtether_prover_ir::FunctionId;
use memtether_prover_memory::{BlockId, Frame, Pointer, Segment, Site, State, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem::{replace, take};
use std::rc::Rc;

const MAX_ENTRIES: usize = 32;
const MAX_EXITS: usize = 32;

struct Entry {
    function: FunctionId,
    /// The first call that led here.
    site: Site,
    /// Its frames are the shared blocks and the arguments.
    start: Invariant,
    /// Their frames are the shared blocks, the symbols of `start` and the result.
    exits: Vec<Invariant>,
    log: Vec<Event>,
    is_stale: bool,
}

#[derive(Default)]
pub(super) struct Table {
    entries: Vec<Entry>,
    is_solving: bool,
}

/// How a caller's state was cut.
struct Cut {
    /// The blocks that the callee was given, and those of them that the caller also points to.
    given: Vec<BlockId>,
    shared: Vec<BlockId>,
    caller: State,
}

impl Engine<'_> {
    pub(super) fn call_recursive(
        &mut self,
        site: Site,
        id: FunctionId,
        state: State,
        arguments: Vec<Value>,
    ) -> Vec<(State, Value)> {
        let (callee, cut) = self.cut(id, state, arguments);
        if self.recursions.is_solving {
            let found = self.look_up(site, id, callee);
            return found.map(|(entry, values)| self.resume(&cut, entry, &values)).unwrap_or_default();
        }
        self.recursions.is_solving = true;
        let mut returned = Vec::new();
        while !self.is_exhausted() {
            let found = self.look_up(site, id, callee.clone());
            match (self.recursions.entries.iter().rposition(|entry| entry.is_stale), found) {
                (Some(stale), _) => self.run_entry(stale),
                (None, Some((entry, values))) => {
                    returned = self.resume(&cut, entry, &values);
                    break;
                }
                (None, None) => self.give_up(),
            }
        }
        self.log.extend(take(&mut self.recursions).entries.into_iter().flat_map(|entry| entry.log));
        returned
    }

    fn cut(&self, id: FunctionId, mut caller: State, arguments: Vec<Value>) -> (State, Cut) {
        caller.frames.push(Rc::new(Frame::holding(arguments)));
        caller.tidy();
        let arguments = caller.frames.pop().unwrap_or_default();
        let (overview, named) = (&self.context.overview, self.context.overview.globals_named_by(id));
        let is_in_reach = |id: &BlockId| match id {
            BlockId::Global(global) => {
                named.as_ref().is_none_or(|named| named.contains(global)) || overview.in_initializers.contains(global)
            }
            other => !matches!(other, BlockId::Local(_)),
        };
        let roots =
            State::blocks_of(arguments.values()).into_iter().chain(caller.blocks.keys().copied().filter(is_in_reach));
        let given = caller.reachable(roots);
        let mut held: FxHashSet<_> = State::blocks_of(caller.register_values()).into_iter().collect();
        let kept = caller.blocks.iter().filter(|entry| !given.contains(entry.0));
        kept.for_each(|(_, block)| block.each_reference(&mut |id, _| _ = held.insert(id)));
        let is_local_variable = |id: &BlockId| matches!(caller.blocks[id].segment, Segment::Stack { .. });
        let shared: Vec<_> = given
            .iter()
            .copied()
            .filter(|id| matches!(id, BlockId::Local(_)) && (held.contains(id) || is_local_variable(id)))
            .collect();
        let mut callee = caller.clone();
        callee.frames = vec![Rc::new(Frame::holding(shared.iter().map(|&id| Pointer::to_block(id).into()))), arguments];
        callee.blocks.retain(|id, _| given.contains(id));
        for block in callee.blocks.values_mut().filter(|block| matches!(block.segment, Segment::Stack { .. })) {
            // No frame of the callee owns it.
            if let Segment::Stack { depth, .. } = &mut Rc::make_mut(block).segment {
                *depth = 0;
            }
        }
        callee.facts.forget_definitions();
        callee.canonicalize(&self.world);
        callee.facts.forget_unused(&callee.symbols());
        (callee, Cut { given, shared, caller })
    }

    /// The entry that covers a call, and the values of its symbols. If there is none yet, one is made or widened.
    fn look_up(&mut self, site: Site, function: FunctionId, state: State) -> Option<(usize, Substitution)> {
        let alike = |entry: &Entry| {
            entry.function == function
                && entry.start.state.frames[0].0.len() == state.frames[0].0.len()
                && entry.start.state.has_shape_of(&self.world, &state)
        };
        let Some(index) = self.recursions.entries.iter().position(alike) else {
            if self.recursions.entries.len() == MAX_ENTRIES {
                self.give_up();
            }
            self.recursions.entries.push(Entry {
                function,
                site,
                start: Invariant::new(state),
                exits: Vec::new(),
                log: Vec::new(),
                is_stale: true,
            });
            return None;
        };
        let mut start = replace(&mut self.recursions.entries[index].start, Invariant::new(State::default()));
        let values = self.absorb(&mut start, state);
        self.recursions.entries[index].start = start;
        if values.is_none() {
            self.recursions.entries[index].exits.clear();
            self.recursions.entries.iter_mut().for_each(|entry| entry.is_stale = true);
        }
        Some((index, values?))
    }

    fn run_entry(&mut self, index: usize) {
        let Entry { function, start, .. } = &self.recursions.entries[index];
        self.trace(Site { function: *function, index: 0 }, start);
        let entry = &mut self.recursions.entries[index];
        entry.is_stale = false;
        let (function, site, mut state) = (entry.function, entry.site, entry.start.state.clone());
        let symbols = state.symbols();
        let arguments = state.frames.pop().unwrap_or_default().values().cloned().collect();
        state.frames.push(Rc::new(Frame::holding(symbols.iter().map(|&symbol| Value::integer(symbol, 64)))));
        let (log_start, outer_hints) = (self.log.len(), take(&mut self.hints));
        self.site = site;
        let states = self.bind(function, state, arguments);
        self.calls.push(site);
        let returned = self.run_function(function, states);
        self.calls.pop();
        let (log, hints) = (self.log.split_off(log_start), replace(&mut self.hints, outer_hints));
        let entry = &mut self.recursions.entries[index];
        entry.log = log;
        entry.start.learn(hints.clone(), true);
        if entry.is_stale {
            // It may have been widened on the way, and then these returns belong to an entry that is no more.
            return;
        }
        let mut exits = take(&mut entry.exits);
        let mut grew = false;
        let finished = returned.into_iter().map(|(mut state, result)| {
            state.frames.push(Rc::new(Frame::holding([result])));
            state.facts.forget_definitions();
            state.canonicalize(&self.world);
            state.facts.forget_unused(&state.symbols());
            state
        });
        for state in self.join_by_shape(finished.collect()) {
            match exits.iter_mut().find(|exit| exit.state.has_shape_of(&self.world, &state)) {
                Some(exit) => grew |= self.absorb(exit, state).is_none(),
                None => (grew, ()) = (true, exits.push(Invariant::new(state))),
            }
        }
        for exit in &mut exits {
            self.trace(site, exit);
            exit.learn(hints.clone(), true);
        }
        if exits.len() > MAX_EXITS {
            self.give_up();
        }
        self.recursions.entries[index].exits = exits;
        self.recursions.entries.iter_mut().for_each(|entry| entry.is_stale |= grew);
    }

    /// The caller's states after a call that `entry` covers.
    fn resume(&mut self, cut: &Cut, entry: usize, values: &Substitution) -> Vec<(State, Value)> {
        let Entry { start, exits, .. } = &self.recursions.entries[entry];
        let value = |symbol: Symbol| {
            let constant = start.state.facts.bounds_of(symbol).as_point().map(Linear::from);
            (symbol, values.get(&symbol).cloned().or(constant).unwrap_or(symbol.into()))
        };
        let renaming: Substitution =
            start.state.symbols().into_iter().filter(|one| one.origin() != Origin::Input).map(value).collect();
        self.origin.charge(8 * exits.len());
        exits.iter().filter_map(|exit| self.graft(cut, exit.state.clone(), renaming.clone())).collect()
    }

    fn graft(&self, cut: &Cut, mut exit: State, mut renaming: Substitution) -> Option<(State, Value)> {
        let mut state = cut.caller.clone();
        state.facts.adopt(&exit.facts, &mut renaming, &exit.symbols()).then_some(())?;
        exit.substitute(&renaming);
        let locals = exit.blocks.keys().filter(|id| matches!(id, BlockId::Local(_)));
        let mut names: FxHashMap<_, _> = locals.map(|&id| (id, self.world.new_block_id())).collect();
        names.extend(State::blocks_of(exit.frames[0].values()).into_iter().zip(cut.shared.iter().copied()));
        exit.rename_blocks(&names);
        // What the callee did to memory that it was not given by name, it did through untracked pointers.
        if exit.clobbers != state.clobbers {
            state.clobber(&self.world, &exit.clobbers);
        }
        state.blocks.retain(|id, _| !cut.given.contains(id));
        for (id, mut block) in take(&mut exit.blocks) {
            if let Some(old) = cut.caller.blocks.get(&id).filter(|old| old.segment != block.segment) {
                Rc::make_mut(&mut block).segment = old.segment;
            }
            state.blocks.insert(id, block);
        }
        Some((state, exit.frame().get(0).cloned().unwrap_or(Value::NOTHING)))
    }
}
