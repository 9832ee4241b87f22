//! The requests that describe an allocator: `MALLOCLIKE_BLOCK`, the `MEMPOOL` family and their kin.

use crate::pools::pieces::{self, Maker, Past, Piece, Pieces, Pool, keys};
use crate::pools::{Annotation, piece_at, span};
use crate::{block::Block, heap, reporter};
use alloc::{format, vec::Vec};
use core::ops::Range;
use memtether_finding::{
    Kind,
    raw::{Call, Event},
};

const MALLOCLIKE_BLOCK: usize = 0x1301;
const FREELIKE_BLOCK: usize = 0x1302;
const CREATE_MEMPOOL: usize = 0x1303;
const DESTROY_MEMPOOL: usize = 0x1304;
const MEMPOOL_ALLOC: usize = 0x1305;
const MEMPOOL_FREE: usize = 0x1306;
const MEMPOOL_TRIM: usize = 0x1307;
const MOVE_MEMPOOL: usize = 0x1308;
const MEMPOOL_CHANGE: usize = 0x1309;
const MEMPOOL_EXISTS: usize = 0x130a;
const RESIZEINPLACE_BLOCK: usize = 0x130b;
const AUTO_FREE: usize = 1;

impl Annotation<'_> {
    pub(super) fn allocator_request(&self, [request, first, second, third, fourth, _]: [usize; 6]) -> Option<usize> {
        match request {
            MALLOCLIKE_BLOCK | FREELIKE_BLOCK | RESIZEINPLACE_BLOCK if first == 0 => {}
            MALLOCLIKE_BLOCK => self.begin(span(first, second), Maker::MallocLike, third, fourth != 0),
            FREELIKE_BLOCK => {
                let is_heap_block = || heap::slot_at(first).is_some_and(|it| it.is_live() && it.start() == first);
                match self.edit(|pieces| pieces.live.remove(&(first, Maker::MallocLike)))? {
                    Some(piece) => self.end(piece),
                    None if is_heap_block() && piece_at(first).is_none() => {
                        self.report_as(Kind::MismatchedFree, "VALGRIND_FREELIKE_BLOCK", first);
                        heap::slot_at(first)?.add_flag(heap::Flags::IGNORED);
                    }
                    None => self.report_release("VALGRIND_FREELIKE_BLOCK", first),
                }
            }
            RESIZEINPLACE_BLOCK => self.resize(span(first, second), third, fourth)?,
            CREATE_MEMPOOL => self.edit(|pieces| {
                pieces.pools_made += 1;
                let (is_zeroed, frees_contents) = (third != 0, fourth & AUTO_FREE != 0);
                let (serial, starts) = (pieces.pools_made, Default::default());
                pieces.pools.insert(first, Pool { serial, red_zone: second, is_zeroed, frees_contents, starts });
            })?,
            MEMPOOL_EXISTS => return self.edit(|pieces| pieces.pools.contains_key(&first).into()),
            DESTROY_MEMPOOL..=MEMPOOL_CHANGE => {
                if self.edit(|pieces| pieces.pools.contains_key(&first))? {
                    self.pool_request(request, first, [second, third, fourth])?;
                } else {
                    let message = format!("a `MEMPOOL` request names {first:#x}, where no pool has been created");
                    reporter::report(self.thread, self.caller, Kind::BadArgument, |it| {
                        it.event = Event::Rule { message };
                        it.call = Some(Call { function: "VALGRIND_MEMPOOL".into(), argument: None });
                    });
                }
            }
            _ => return None,
        }
        Some(0)
    }

    fn pool_request(&self, request: usize, anchor: usize, [first, second, third]: [usize; 3]) -> Option<()> {
        match request {
            MEMPOOL_ALLOC => {
                let (maker, red_zone, is_zeroed) = self.edit(|pieces| {
                    let pool = pieces.pools.get_mut(&anchor)?;
                    pool.starts.insert(first);
                    Some((Maker::Pool(pool.serial), pool.red_zone, pool.is_zeroed))
                })??;
                self.begin(span(first, second), maker, red_zone, is_zeroed);
            }
            MEMPOOL_FREE => match self.edit(|pieces| pieces.take_with_contents(anchor, first))? {
                freed if freed.is_empty() => self.report_release("VALGRIND_MEMPOOL_FREE", first),
                freed => freed.into_iter().for_each(|piece| self.end(piece)),
            },
            DESTROY_MEMPOOL => {
                let starts = self.edit(|pieces| Some(pieces.pools.get(&anchor)?.starts.clone()))??;
                for start in starts {
                    self.edit(|pieces| pieces.take_with_contents(anchor, start))?
                        .into_iter()
                        .for_each(|it| self.end(it));
                }
                self.edit(|pieces| pieces.pools.remove(&anchor))?;
            }
            MEMPOOL_TRIM => self.trim(anchor, span(first, second))?,
            MOVE_MEMPOOL => self.edit(|pieces| {
                let pool = pieces.pools.remove(&anchor);
                pieces.pools.extend(pool.map(|pool| (first, pool)));
            })?,
            _ => match self.edit(|pieces| pieces.take(anchor, first))? {
                Some(piece) => {
                    let is_orphan = self.claim(span(second, third.max(1))).is_none();
                    self.edit(|pieces| pieces.put(anchor, Piece { bytes: span(second, third), is_orphan, ..piece }))?;
                }
                None => self.report_release("VALGRIND_MEMPOOL_CHANGE", first),
            },
        }
        Some(())
    }

    fn edit<R>(&self, change: impl FnOnce(&mut Pieces) -> R) -> Option<R> {
        pieces::edit(self.thread, change)
    }

    fn begin(&self, bytes: Range<usize>, maker: Maker, red_zone: usize, is_zeroed: bool) {
        let (host, allocated) = (self.claim(span(bytes.start, bytes.len().max(1))).map(|it| it.1), self.stack());
        if let Some(host) = &host {
            self.forbid(bytes.start.saturating_sub(red_zone).max(host.bytes.start)..bytes.start);
            self.forbid(bytes.end..bytes.end.saturating_add(red_zone).min(host.bytes.end));
        }
        self.allow(bytes.clone());
        self.set_unwritten(bytes.clone(), if is_zeroed { 0 } else { u8::MAX });
        let (can_leak, is_orphan) = (host.as_ref().is_some_and(|host| !host.is_local), host.is_none());
        self.edit(|pieces| pieces.insert(Piece { bytes, allocated, maker, can_leak, was_leaked: false, is_orphan }));
    }

    fn end(&self, piece: Piece) {
        if !piece.is_orphan {
            self.forbid(piece.bytes.clone());
        }
        let stack = self.stack();
        self.edit(|pieces| {
            pieces.end_implied(piece.bytes.clone(), stack);
            pieces.remember(Past::Freed(piece, stack));
        });
    }

    fn resize(&self, old: Range<usize>, size: usize, red_zone: usize) -> Option<()> {
        let new = span(old.start, size);
        let is_piece = self.edit(|pieces| {
            let piece = pieces.live.get_mut(&(old.start, Maker::MallocLike));
            piece.filter(|piece| piece.bytes == old && size != 0).map(|piece| piece.bytes = new.clone()).is_some()
        })?;
        let is_heap_block = || heap::slot_at(old.start).is_some_and(|it| it.is_live() && it.start() == old.start);
        if !is_piece && (size == 0 || !is_heap_block() || piece_at(old.start).is_some()) {
            self.report_release("VALGRIND_RESIZEINPLACE_BLOCK", old.start);
            return Some(());
        }
        self.allow(new.clone());
        self.set_unwritten(old.end..new.end, u8::MAX);
        self.forbid(new.end..old.end.max(new.end.saturating_add(red_zone)));
        Some(())
    }

    /// Frees the pool's pieces outside a range, and cuts those that reach out of it.
    fn trim(&self, anchor: usize, kept: Range<usize>) -> Option<()> {
        for start in self.edit(|pieces| Some(pieces.pools.get(&anchor)?.starts.clone()))?? {
            let Some(piece) = self.edit(|pieces| pieces.take(anchor, start))? else { continue };
            let bytes = piece.bytes.start.max(kept.start)..piece.bytes.end.min(kept.end);
            if bytes.is_empty() && !kept.contains(&start) {
                self.end(piece);
                continue;
            }
            self.forbid(piece.bytes.start..bytes.start);
            self.forbid(bytes.end..piece.bytes.end);
            self.edit(|pieces| pieces.put(anchor, Piece { bytes, ..piece }))?;
        }
        Some(())
    }

    fn report_release(&self, function: &str, address: usize) {
        let was_freed = piece_at(address).is_some_and(|block| block.end.is_some() && block.start == address as u64);
        self.report_as(if was_freed { Kind::DoubleFree } else { Kind::InvalidFree }, function, address);
    }

    fn report_as(&self, kind: Kind, function: &str, address: usize) {
        reporter::report(self.thread, self.caller, kind, |finding| {
            finding.event = Event::Release { function: function.into(), address: address as u64, sized: None };
            let host = || Block::at(address).filter(|it| it.was_ever_used() && heap::slot_at(address).is_some());
            finding.block = piece_at(address).or_else(|| host().map(|host| host.describe()));
        });
    }
}

impl Pieces {
    fn take(&mut self, anchor: usize, start: usize) -> Option<Piece> {
        let pool = self.pools.get_mut(&anchor)?;
        pool.starts.remove(&start);
        self.live.remove(&(start, Maker::Pool(pool.serial)))
    }

    fn put(&mut self, anchor: usize, piece: Piece) {
        self.pools.entry(anchor).and_modify(|pool| _ = pool.starts.insert(piece.bytes.start));
        self.insert(piece);
    }

    /// The piece comes first.
    fn take_with_contents(&mut self, anchor: usize, start: usize) -> Vec<Piece> {
        let Some(piece) = self.take(anchor, start) else { return Vec::new() };
        let inside = if self.pools[&anchor].frees_contents { piece.bytes.clone() } else { 0..0 };
        let contents = self.live.extract_if(keys(inside), |key, _| key.1 == Maker::MallocLike);
        [piece].into_iter().chain(contents.map(|it| it.1)).collect()
    }
}
