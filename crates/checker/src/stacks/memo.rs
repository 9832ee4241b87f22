//! Recognises a stack that this thread has recorded before, without walking it again.
//!
//! A walk depends only on its registers and on the words that it reads. If those are as they were, so is its result, and
//! comparing them takes no chain of dependent loads.
//!
//! Invariant: a key includes the stack pointer, and an entry's words lie between that and the top of the thread's stack.

use super::StackId;
use super::rules::{self, Rule};
use super::walk::{self, Caller, mix};
use crate::Thread;
use alloc::{vec, vec::Vec};
use memtether_sys::program;

const PLACES: usize = 1 << 12;
const MOST_ENTRIES: usize = PLACES / 4;
/// Stacks with the same registers are told apart by where they first differ, up to this many times.
const MOST_FORKS: usize = 8;

#[derive(Default)]
pub struct Memo {
    /// The number of an entry, plus one.
    places: Vec<u16>,
    entries: Vec<Entry>,
    /// Each is an address on the stack, and what was there.
    words: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    /// Zero if the walk did not use that register.
    frame_pointer: usize,
    first_word: u32,
    word_count: u32,
    stack: StackId,
}

/// Why a stack was not recognised.
pub enum Unknown {
    /// It can be remembered under this key.
    New(u64),
    TooAlike,
}

impl Memo {
    pub fn clear(&mut self) {
        self.places.fill(0);
        self.entries.clear();
        self.words.clear();
    }

    /// The entry with a key, or else the place for it.
    #[inline(always)]
    fn entry(&self, key: u64) -> Result<&Entry, usize> {
        let mut place = (key >> (64 - PLACES.ilog2())) as usize;
        loop {
            let number = usize::from(self.places.get(place).copied().unwrap_or(0));
            match self.entries.get(number.wrapping_sub(1)).ok_or(place)? {
                entry if entry.key == key => return Ok(entry),
                _ => place = (place + 1) % PLACES,
            }
        }
    }

    /// `at` must be on the thread's own stack. `salt` stands for all else that a stack's id depends on.
    #[inline(always)]
    pub fn recognise(&self, at: Caller, salt: usize) -> Result<StackId, Unknown> {
        let mut key = mix(mix(salt as u64, at.stack_pointer), at.address);
        for _ in 0..MOST_FORKS {
            let entry = self.entry(key).map_err(|_| Unknown::New(key))?;
            let words = &self.words[entry.first_word as usize..][..entry.word_count as usize];
            // SAFETY: the module's invariant.
            let changed =
                |&(address, was): &(usize, usize)| Some(unsafe { program::word(address) }).filter(|&it| it != was);
            let difference = match entry.frame_pointer {
                needed if needed != 0 && needed != at.frame_pointer => Some(at.frame_pointer),
                _ => words.iter().find_map(changed),
            };
            let Some(difference) = difference else { return Ok(entry.stack) };
            key = mix(key, difference);
        }
        Err(Unknown::TooAlike)
    }

    /// Stores the stack that has just been walked from `at`.
    pub fn remember(&mut self, key: u64, thread: &Thread, mut at: Caller, stack: StackId) {
        if self.entries.len() == MOST_ENTRIES {
            return self.clear();
        }
        if self.places.is_empty() {
            self.places = vec![0; PLACES];
        }
        let (first_word, mut callers) = (self.words.len(), walk::callers(thread, at));
        let mut entry = Entry { key, frame_pointer: 0, first_word: first_word as u32, word_count: 0, stack };
        // Where the frame pointer in `at` was read from, unless it is still the register.
        let mut saved_frame_pointer = None;
        for _ in 1..stack.addresses().len() {
            let (from_rbp, saved_at) = match rules::rule_at(at.address) {
                Rule::FramePointer => (true, 2),
                Rule::Offset { from_rbp, saved_at, .. } => (from_rbp, saved_at as usize),
                Rule::Signal | Rule::Outermost => return self.words.truncate(first_word),
            };
            let Some(caller) = callers.next() else { return self.words.truncate(first_word) };
            match saved_frame_pointer {
                Some(address) if from_rbp => self.words.push((address, at.frame_pointer)),
                None if from_rbp => entry.frame_pointer = at.frame_pointer,
                _ => {}
            }
            self.words.push((caller.stack_pointer - 8, caller.address + 1));
            if saved_at != 0 {
                saved_frame_pointer = Some(caller.stack_pointer - saved_at * 8);
            }
            at = caller;
        }
        if let Err(place) = self.entry(key) {
            entry.word_count = (self.words.len() - first_word) as u32;
            self.entries.push(entry);
            self.places[place] = self.entries.len() as u16;
        }
    }
}
