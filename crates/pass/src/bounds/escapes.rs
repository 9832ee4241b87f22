//! Tells the runtime when a pointer leaves the function's registers while it is outside its block, and, once such a
//! stray could be taken for a good pointer, whenever any pointer does.

use super::compare::Target;
use super::owners::{Form, Lookup, Owner, Point, Wanted};
use super::sites::Destination;
use super::{Checker, is_field};
use crate::guards::Conditions;
use crate::pointers::Transfer;
use crate::runtime::Entry;
use crate::unit::Unit;
use memtether_abi::{layout, place};
use memtether_llvm::{Place, Value};

pub fn doubt_strays(unit: &Unit, conditions: &mut Conditions) {
    conditions.or(unit, unit.is_flag_set(layout::STRAYS_ARE_AMBIGUOUS));
}

struct Escape {
    target: Target,
    to: Destination,
    may_stray: bool,
    lookup: Option<Lookup>,
}

impl Checker<'_, '_> {
    /// The gap after a block is the block's own, so a pointer into it still finds its owner.
    fn may_stray(&mut self, target: Target, point: Point) -> bool {
        let known = self.facts.inside(target.anchor, point.moment);
        !(target.is_constant() && target.offset == 0
            || self.is_plainly_inside(target, &(target.offset..target.offset))
            || known.is_some_and(|known| (known.start..known.end + layout::GRANULE as i64).contains(&target.offset)))
    }

    fn plan(&mut self, pointer: Value, to: Destination, point: Point) -> Option<Escape> {
        let target = self.target(pointer);
        let may_stray = self.may_stray(target, point);
        if target.owner == Owner::Nobody || to == Destination::Unknown && !may_stray {
            return None;
        }
        let lookup = match target.owner.base() {
            _ if may_stray => self.lookup(target, &(target.offset..target.offset), false, point),
            Some(base)
                if self.owners.must_resolve_early(base, point)
                    && self.owners.known(target.owner, point.moment.block).is_none() =>
            {
                Some(self.owners.id(self.guards, target.owner, point, Wanted::RESOLVED))
            }
            _ => self.owners.known(target.owner, point.moment.block),
        };
        Some(Escape { target, to, may_stray, lookup })
    }

    pub(super) fn follow(&mut self, pointers: &[(Value, Destination)], point: Point) {
        let unit = self.unit;
        let escapes: Vec<_> = pointers.iter().filter_map(|&(pointer, to)| self.plan(pointer, to, point)).collect();
        let mut conditions = Conditions::default();
        for escape in escapes.iter().filter(|escape| escape.may_stray) {
            self.doubt(
                &mut conditions,
                escape.target,
                &(escape.target.offset..escape.target.offset),
                escape.lookup,
                point,
            );
        }
        if escapes.iter().any(|escape| escape.to != Destination::Unknown) {
            doubt_strays(unit, &mut conditions);
        }
        self.guards.add(conditions, || {
            for Escape { target, to, lookup, .. } in &escapes {
                let to = match *to {
                    Destination::Slot(slot) => slot,
                    Destination::Argument(index) => unit.number(place::FIRST_ARGUMENT + index as u64),
                    Destination::Result => unit.number(place::RESULT),
                    Destination::Unknown => unit.number(place::NONE),
                };
                let base = target.owner.base();
                match base.filter(|_| {
                    lookup.is_none_or(|it| it.form == Form::Raw) && is_field(*target, &(target.offset..target.offset))
                }) {
                    Some(base) => unit.ask(
                        Entry::EscapeField,
                        &[base, self.owners.origin(base, point.moment), unit.number(target.offset), to],
                    ),
                    None => unit.ask(
                        Entry::Escape,
                        &[
                            lookup.map_or_else(
                                || unit.number(0),
                                |it| match base.filter(|_| it.form == Form::Raw) {
                                    Some(base) => {
                                        unit.ask(Entry::Resolve, &[base, self.owners.origin(base, point.moment)])
                                    }
                                    None => it.id,
                                },
                            ),
                            target.pointer,
                            base.unwrap_or(unit.number(0)),
                            to,
                        ],
                    ),
                };
            }
        });
    }

    /// A short copy may move pointers if it is of aligned words.
    pub(super) fn follow_copy(&mut self, call: Value, transfer: Transfer, from: Value) {
        let unit = self.unit;
        let is_aligned =
            |index| call.number_of(Place::Parameter(index), unit.attributes.alignment).is_some_and(|bytes| bytes >= 8);
        if transfer.size.integer().is_some_and(|size| size >= 8)
            && (is_aligned(0) || is_aligned(1))
            && !crate::pointers::root(from).is_constant()
        {
            let mut conditions = Conditions::default();
            doubt_strays(unit, &mut conditions);
            self.guards.add(conditions, || {
                unit.ask(Entry::Copied, &[transfer.to, from, transfer.size]);
            });
        }
    }
}
