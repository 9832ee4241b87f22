//! The identity of a finding across processes, machines, rebuilds and edits elsewhere in the file.
//!
//! It is computed when findings are read and never stored, so an old baseline keeps working if this changes. Code
//! scanning services do store it, under [`VERSION`].

use std::fmt;

use memtether_finding::{Finding, Frame, Kind};

use crate::expression;
use crate::frames::{self, base_name};

pub const VERSION: &str = "memtether/v1";
/// How many callers tell apart the leaks of one allocating wrapper.
const LEAK_CALLERS: usize = 3;

/// A 64-bit FNV-1a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(finding: &Finding) -> Self {
        let mut print = Self(0xcbf2_9ce4_8422_2325);
        print.add(finding.kind.name().bytes());
        for stack in [&finding.stack, &finding.lost] {
            stack.get(frames::anchor(stack)).into_iter().for_each(|frame| print.add_place(frame));
        }
        if finding.kind == Kind::Leak && finding.lost.is_empty() {
            let callers = finding.stack.iter().skip(frames::anchor(&finding.stack) + 1);
            for caller in callers.filter(|frame| frames::is_own(frame)).take(LEAK_CALLERS) {
                print.add(caller.function.bytes());
            }
        } else if frames::leading_frame(finding).is_none_or(|frame| frame.source.is_empty()) {
            // The words stand in for the line, without the sizes and addresses that differ from run to run.
            let words = finding.message.split(' ').filter(|word| !word.bytes().any(|byte| byte.is_ascii_digit()));
            words.for_each(|word| print.add(word.trim_end_matches([',', 's']).bytes()));
        }
        print
    }

    fn add_place(&mut self, frame: &Frame) {
        self.add(frame.function.bytes());
        self.add(base_name(if frame.file.is_empty() { &frame.module } else { &frame.file }).bytes());
        self.add(expression::tokens(&frame.source).flat_map(|token| frame.source[token].bytes()));
        if frame.function.is_empty() && frame.source.is_empty() {
            let position =
                if frame.line == 0 { frame.address.map_or(0, |address| address.0) } else { frame.line.into() };
            self.add(position.to_le_bytes().into_iter());
        }
    }

    fn add(&mut self, field: impl Iterator<Item = u8>) {
        for byte in field.chain([0]) {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}
