//! Adds up blocks that were made and lost at the same places, and reports each sum.

use super::pieces::Pieces;
use super::{Amount, Summary};
use crate::block::Block;
use crate::heap::Slot;
use crate::stacks::{self, StackId};
use crate::{fences, reporter};
use alloc::{collections::BTreeMap, vec::Vec};
use memtether_abi::Stamp;
use memtether_finding::Kind;
use memtether_finding::raw::{Dropped, Event, LeakClass, Loss, RawFinding};
use memtether_options::Leaks;

struct Group {
    example: Slot,
    direct: Amount,
    indirect: Amount,
}

pub struct Groups(BTreeMap<(LeakClass, StackId, Option<Stamp>), Group>, Pieces);

impl Groups {
    pub fn new(pieces: Pieces) -> Self {
        Self(BTreeMap::new(), pieces)
    }

    pub fn add(&mut self, class: LeakClass, slot: Slot, indirect: Amount) {
        let detail = slot.descriptor().detail.get();
        let has_stamp = class <= LeakClass::Cycle && detail & fences::DETAIL_IS_OURS == 0;
        let key = (class, slot.allocated(), Stamp::unpack(detail).filter(|_| has_stamp));
        let empty = Group { example: slot, direct: Amount::default(), indirect: Amount::default() };
        let group = self.0.entry(key).or_insert(empty);
        group.direct.add(Amount::of(slot));
        group.indirect.add(indirect);
    }

    /// The worst come first.
    pub fn report(self, wanted: Leaks) -> Summary {
        let mut groups: Vec<_> = self.0.into_iter().collect();
        groups.sort_by_key(|((class, ..), it)| (*class.max(&LeakClass::Cycle), !(it.direct.bytes + it.indirect.bytes)));
        let (mut summary, mut findings) = (Summary::default(), Vec::new());
        for ((class, allocated, stamp), group) in groups {
            let (total, shown_from) = match class {
                LeakClass::Definite | LeakClass::Cycle => (&mut summary.definite, Leaks::Definite),
                LeakClass::Indirect => (&mut Amount::default(), Leaks::All),
                LeakClass::Possible => (&mut summary.possible, Leaks::Possible),
                LeakClass::Reachable => (&mut summary.reachable, Leaks::Reachable),
            };
            total.add(group.direct);
            summary.indirect.add(group.indirect);
            if wanted >= shown_from {
                findings.push(group.finding(class, allocated, stamp));
            }
        }
        findings.extend(self.1.report(wanted, &mut summary));
        if !findings.is_empty() {
            summary.reported = reporter::send(findings);
        }
        summary
    }
}

impl Group {
    fn finding(&self, class: LeakClass, allocated: StackId, stamp: Option<Stamp>) -> RawFinding {
        let event = Event::Leak {
            class,
            blocks: self.direct.blocks,
            bytes: self.direct.bytes,
            indirect_blocks: self.indirect.blocks,
            indirect_bytes: self.indirect.bytes,
            lost: stamp.map(|stamp| loss(stamp, allocated)),
        };
        let block = Block::at(self.example.start()).map(|block| block.describe());
        RawFinding { kind: Kind::Leak, event, stack: allocated.frames(), block, landing: None, call: None, blame: None }
    }
}

fn loss(stamp: Stamp, allocated: StackId) -> Loss {
    let stack = match stamp.how {
        Dropped::HolderFreed => StackId(stamp.place as u32).frames(),
        _ => stacks::frame_since(allocated, stamp.place - 1),
    };
    Loss { how: stamp.how, stack }
}
