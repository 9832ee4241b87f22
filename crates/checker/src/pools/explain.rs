//! What an access to poison is called, and which piece it is told against.

use super::pieces::{self, Maker, Past, Piece, Pieces, keys};
use crate::block::{BadAccess, Block};
use crate::stacks::StackId;
use core::ops::Range;
use memtether_finding::Kind;
use memtether_finding::raw::{self, Event, RawFinding};

/// Poison that is further than this from a piece has nothing to do with it.
const NEAR: usize = 4096;
/// How many pieces that start before an address are asked whether they reach it.
const NESTED: usize = 8;

pub(crate) enum Trespass {
    Freed(Piece, StackId),
    Beside(Piece),
    /// With where it was poisoned, if that is still known.
    Poisoned(Option<StackId>),
}

impl Trespass {
    /// If poison is all that is wrong with the access.
    pub fn of(bad: &BadAccess) -> Option<Self> {
        let first = super::first_poisoned(super::span(bad.address, bad.size))?;
        let is_in_owner = |owner: &Block| owner.descriptor.admits(bad.address, first - bad.address + 1);
        let explain = || pieces::visit(|pieces| pieces.explain(bad.address..first + 1)).unwrap_or(Self::Poisoned(None));
        bad.owner.as_ref().is_none_or(is_in_owner).then(explain)
    }

    pub fn kind(&self) -> Kind {
        if matches!(self, Self::Freed(..)) { Kind::UseAfterFree } else { Kind::OutOfBounds }
    }

    pub fn fill(&self, bad: &BadAccess, finding: &mut RawFinding) {
        finding.landing = None;
        finding.block = match self {
            Self::Freed(piece, stack) => Some(piece.describe(Some(*stack))),
            Self::Beside(piece) => Some(piece.describe(None)),
            Self::Poisoned(stack) => {
                let (address, size, access) = (bad.address as u64, bad.size as u64, bad.access);
                let poisoned = stack.map(StackId::frames).unwrap_or_default();
                finding.event = Event::Poisoned { access, address, size, poisoned };
                Block::at(bad.address).map(|host| host.describe())
            }
        };
    }
}

/// The piece, live or freed, that has this address.
pub fn piece_at(address: usize) -> Option<raw::Block> {
    let find = |pieces: &mut Pieces| {
        let freed = super::first_poisoned(address..address + 1).and_then(|_| pieces.freed_at(address));
        let live = || Some((pieces.before(address + 1).find(|piece| piece.bytes.contains(&address))?.clone(), None));
        freed.map(|(piece, stack)| (piece, Some(stack))).or_else(live)
    };
    let (piece, freed) = (super::is_used() && address < usize::MAX).then(|| pieces::visit(find))???;
    Some(piece.describe(freed))
}

impl Pieces {
    /// The nearest first.
    fn before(&self, address: usize) -> impl Iterator<Item = &Piece> {
        self.live.range(keys(0..address)).rev().take(NESTED).map(|it| it.1).filter(|piece| !piece.is_orphan)
    }

    /// A pool that unpoisons a freed piece's links for a moment implies pieces that say less than the real one.
    pub(super) fn freed_at(&self, address: usize) -> Option<(Piece, StackId)> {
        let freed = || {
            self.past.iter().rev().filter_map(move |past| match past {
                Past::Freed(piece, stack) if piece.bytes.contains(&address) => Some((piece, *stack)),
                _ => None,
            })
        };
        let (piece, stack) = freed().find(|it| it.0.maker != Maker::Implied).or_else(|| freed().next())?;
        let is_successor = |other: &Piece| other.bytes.end > piece.bytes.start && !other.bytes.contains(&address);
        (!self.before(piece.bytes.end).any(is_successor)).then(|| (piece.clone(), stack))
    }

    /// The last byte of `reach` is the first that has poison.
    fn explain(&self, reach: Range<usize>) -> Trespass {
        let bad = reach.end - 1;
        let after = self.live.range(keys(reach.end..reach.end + NEAR)).take(2).map(|it| it.1);
        let distance = |piece: &Piece| match bad.checked_sub(piece.bytes.end) {
            Some(past) => past,
            None => 2 * (piece.bytes.start - bad),
        };
        let neighbours = self.before(bad + 1).chain(after).filter(|it| !it.bytes.contains(&bad) && !it.is_orphan);
        let nearest = neighbours.min_by_key(|it| (distance(it), it.maker == Maker::Implied));
        match (nearest.filter(|piece| distance(piece) < NEAR), self.freed_at(bad)) {
            (Some(piece), _) if piece.bytes.contains(&reach.start) => Trespass::Beside(piece.clone()),
            (_, Some((piece, stack))) => Trespass::Freed(piece, stack),
            (Some(piece), None) => Trespass::Beside(piece.clone()),
            (None, None) => Trespass::Poisoned(self.past.iter().rev().find_map(|past| match past {
                Past::Poisoned(range, stack) if range.contains(&bad) => Some(*stack),
                _ => None,
            })),
        }
    }
}
