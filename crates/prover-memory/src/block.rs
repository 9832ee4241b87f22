//! One block of memory, or a summary of several.

use crate::contents::{Background, Contents};
use crate::value::Value;
use crate::world::InputId;
use memtether_prover_domains::Linear;
use memtether_prover_ir::{FunctionId, GlobalId};
use std::rc::Rc;

/// An instruction of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub function: FunctionId,
    pub index: u32,
}

/// Memory of the C library's own that programs reach directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Library {
    /// `stdin`, `stdout` or `stderr`, by descriptor.
    Stream(u8),
    Errno,
    /// Where `strtok` goes on.
    Tokens,
    /// A table of `<ctype.h>` whose entries have this size, and the variable that points into it.
    CharacterTable(u8),
    CharacterTablePointer(u8),
}

/// All but local blocks exist from the start, and a state holds one only once it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BlockId {
    Global(GlobalId),
    Library(Library),
    /// What an input of the function being proved points to.
    Input(InputId),
    /// Made while that function runs. Joins renumber these.
    Local(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segment {
    Global,
    /// `depth` counts the frames that there were when it was made.
    Stack {
        site: Site,
        depth: usize,
    },
    Heap(Site),
    /// A `FILE` or the like, from an allocator other than `malloc`. The number tells the allocators apart.
    Handle(Site, u64),
    /// The caller's, in any segment.
    Input,
    /// A node of a list or a tree that this input leads to.
    Node(InputId),
    Library,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Live,
    /// Freed, or out of scope.
    Ended,
    MaybeEnded,
}

/// How many blocks one [`Block`] stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Count {
    One,
    /// Any number, with no knowledge of which one a pointer means.
    Many,
    /// A list or a tree of one node or more, with no sharing and no cycle. Pointers to it point to its root.
    /// Each link of each node is null or owns another node, except that exactly one holds `hole` if there is one.
    /// In a list with a hole, no link is null.
    Linked {
        links: Rc<[u64]>,
        hole: Option<Value>,
    },
    /// One node or more, each linked both ways with the next. `ends` are the two links that lead out of it.
    Chain {
        links: [u64; 2],
        ends: Box<[Value; 2]>,
    },
    /// Any number, each of which exactly one slot of some layer points to. Nothing else points to them: reading such
    /// a slot makes its block one of its own.
    Owned(Family),
}

/// What all the blocks of a [`Count::Owned`] have in common, beyond their contents.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Family {
    /// Each holds a string at its start.
    pub is_text: bool,
    /// Each has been written whole. Such blocks are kept apart from the others, so that filling them in turn shows.
    pub is_filled: bool,
}

impl Count {
    /// Whether a node has to be taken out of it before it can be accessed.
    pub fn is_folded(&self) -> bool {
        matches!(self, Self::Linked { .. } | Self::Chain { .. })
    }

    pub(crate) fn exits_mut(&mut self) -> &mut [Value] {
        match self {
            Self::Linked { hole, .. } => hole.as_mut_slice(),
            Self::Chain { ends, .. } => &mut ends[..],
            _ => &mut [],
        }
    }

    pub(crate) fn is_summary(&self) -> bool {
        matches!(self, Self::Many | Self::Owned(_))
    }
}
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub segment: Segment,
    pub life: Life,
    pub count: Count,
    /// How many nodes a list has, if they are counted.
    pub nodes: Option<Linear>,
    pub size: Linear,
    /// Whether the block may be larger than `size`.
    pub open_ended: bool,
    pub read_only: bool,
    /// Whether pointers to it may be in places that are not tracked.
    pub escaped: bool,
    pub contents: Contents,
}

impl Block {
    pub fn new(segment: Segment, size: Linear, background: Background) -> Self {
        let contents = Contents::new(background, &size);
        Self {
            segment,
            life: Life::Live,
            count: Count::One,
            nodes: None,
            size,
            open_ended: false,
            read_only: false,
            escaped: false,
            contents,
        }
    }

    pub fn end_life(&mut self, certainly: bool) {
        if certainly && self.count == Count::One {
            (self.life, self.contents) = (Life::Ended, Contents::new(Background::Written, &self.size));
        } else if self.life == Life::Live {
            self.life = Life::MaybeEnded;
        }
    }

    /// The links that lead out of a list or a tree.
    pub(crate) fn exits(&self) -> &[Value] {
        match &self.count {
            Count::Linked { hole, .. } => hole.as_slice(),
            Count::Chain { ends, .. } => &ends[..],
            _ => &[],
        }
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        let cells = self.contents.recent.iter().map(|cell| &cell.value);
        self.contents.fields.iter().map(|field| &field.value).chain(cells).chain(self.exits())
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let cells = self.contents.recent.iter_mut().map(|cell| &mut cell.value);
        self.contents.fields.iter_mut().map(|field| &mut field.value).chain(cells).chain(self.count.exits_mut())
    }
    /// Visits each block that this one may point to, and says whether a layer holds the pointer.
    pub fn each_reference(&self, visit: &mut impl FnMut(BlockId, bool)) {
        self.values()
            .for_each(|value| value.each_pointer(&mut |pointer| pointer.blocks().for_each(|id| visit(id, false))));
        let targets = self.contents.layers.iter().flat_map(|layer| &layer.element.targets);
        targets.filter_map(|target| target.block()).for_each(|id| visit(id, true));
    }

    pub(crate) fn each_number(&self, visit: &mut impl FnMut(&Linear)) {
        let Contents { layers, texts, recent, homes, spans, .. } = &self.contents;
        spans
            .iter()
            .flat_map(|span| span.run.iter().chain(span.element.iter().flat_map(|element| &element.ceilings)))
            .for_each(&mut *visit);
        homes.iter().flat_map(|home| &home.slots).chain(&self.nodes).for_each(&mut *visit);
        visit(&self.size);
        self.values().for_each(|value| value.each_number(visit));
        layers.iter().flat_map(|layer| layer.run.iter().flatten().chain(&layer.element.ceilings)).for_each(&mut *visit);
        texts
            .iter()
            .flat_map(|text| [&text.start, &text.end])
            .chain(recent.iter().map(|cell| &cell.offset))
            .for_each(visit);
    }

    pub(crate) fn change_numbers(&mut self, change: &mut impl FnMut(&mut Linear)) {
        change(&mut self.size);
        self.values_mut().for_each(|value| value.change_numbers(change));
        let Contents { layers, texts, recent, homes, spans, .. } = &mut self.contents;
        spans
            .iter_mut()
            .flat_map(|span| {
                span.run.iter_mut().chain(span.element.iter_mut().flat_map(|element| &mut element.ceilings))
            })
            .for_each(&mut *change);
        homes.iter_mut().flat_map(|home| &mut home.slots).chain(&mut self.nodes).for_each(&mut *change);
        let of_layers =
            layers.iter_mut().flat_map(|layer| layer.run.iter_mut().flatten().chain(&mut layer.element.ceilings));
        let of_texts = texts.iter_mut().flat_map(|text| [&mut text.start, &mut text.end]);
        of_layers.chain(of_texts).chain(recent.iter_mut().map(|cell| &mut cell.offset)).for_each(change);
    }
}
