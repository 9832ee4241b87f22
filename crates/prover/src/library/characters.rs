//! The functions of `<ctype.h>`.

use crate::engine::{Engine, Fork, Next};

use memtether_prover_domains::{Interval, Linear, Origin, Sign};
use memtether_prover_memory::{BlockId, Library, Pointer, State, Value};

/// Each function, the ASCII characters that it picks out, and how far it moves them if it is a conversion.
const CLASSES: &[(&str, &[[u8; 2]], i128)] = &[
    ("isalnum", &[*b"09", *b"AZ", *b"az"], 0),
    ("isalpha", &[*b"AZ", *b"az"], 0),
    ("isblank", &[*b"\t\t", *b"  "], 0),
    ("iscntrl", &[*b"\0\x1f", *b"\x7f\x7f"], 0),
    ("isdigit", &[*b"09"], 0),
    ("isgraph", &[*b"!~"], 0),
    ("islower", &[*b"az"], 0),
    ("isprint", &[*b" ~"], 0),
    ("ispunct", &[*b"!/", *b":@", *b"[`", *b"{~"], 0),
    ("isspace", &[*b"\t\r", *b"  "], 0),
    ("isupper", &[*b"AZ"], 0),
    ("isxdigit", &[*b"09", *b"AF", *b"af"], 0),
    ("tolower", &[*b"AZ"], 32),
    ("toupper", &[*b"az"], -32),
];
const EVERYTHING: Interval = Interval::of_type(32, Sign::Signed);

pub(super) fn is_classifier(name: &str) -> bool {
    CLASSES.iter().any(|class| class.0 == name)
}

impl Engine<'_> {
    pub(super) fn classify(&mut self, state: &mut State, name: &str, character: &Value) -> Result<Next, Fork> {
        let Some(&(_, members, shift)) = CLASSES.iter().find(|class| class.0 == name) else { return Ok(Next::Stop) };
        let number = self.number(state, character, 32, Sign::Signed)?;
        // A test looks its argument up in a table.
        let entry = Pointer::to_block(BlockId::Library(Library::CharacterTable(2))).plus(&((&number + 128) * 2));
        if shift == 0 && !self.check_read(state, &entry, &2.into()) {
            return Ok(Next::Stop);
        }
        self.pass();
        let is_plain = name.ends_with("digit") || self.world.at_start && !self.context.overview.has_locale;
        if !is_plain && shift != 0 {
            let range = state.facts.range(&number).hull(Interval::new(0, 255));
            return Ok(Next::Value(Value::integer(state.facts.any_in(range, Origin::Derived), 32)));
        }
        let (mut ranges, mut next) = (Vec::new(), EVERYTHING.low);
        for range in members.iter().map(|&[first, last]| Interval::new(first.into(), last.into())) {
            ranges.extend([(Interval::new(next, range.low - 1), false), (range, true)]);
            next = range.high + 1;
        }
        ranges.push((Interval::new(next, EVERYTHING.high), false));
        // Another locale may add any character beyond ASCII to a class.
        ranges.extend(
            [Interval::new(-128, -2), Interval::new(128, 255)]
                .into_iter()
                .filter(|_| !is_plain)
                .map(|range| (range, true)),
        );
        let mut cases = Vec::new();
        for (range, is_member) in ranges {
            let mut case = state.clone();
            if case.facts.assume(&(&number - range.low)) && case.facts.assume(&(-&number + range.high)) {
                let result: Linear = match (shift, is_member) {
                    (0, true) => case.facts.any_in(Interval::new(1, u16::MAX.into()), Origin::Derived),
                    (0, false) => 0.into(),
                    // The tables give the same for a negative `char` as for its byte, but `EOF` stays as it is.
                    (_, false) if case.facts.minimum(&number) < -1 => {
                        let bounds = case.facts.range(&number).hull(Interval::new(128, 255));
                        case.facts.any_in(bounds, Origin::Derived)
                    }
                    _ => &number + if is_member { shift } else { 0 },
                };
                cases.push((case, Value::integer(result, 32)));
            }
        }
        if cases.len() > 1 {
            let is_exact = is_plain && number.has_only(Origin::Free);
            cases.iter_mut().for_each(|case| self.note_choice(&mut case.0, is_exact, "this character is classified"));
        }
        Ok(Next::Cases(cases))
    }
}
