//! Which checks a compilation gets, from `--checks=` or from the sanitizers' flags.

use std::fmt;

use anyhow::{Result, anyhow, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Address,
    Uninit,
    Leak,
    Undefined,
}

const NAMES: [(&str, Check); 4] =
    [("address", Check::Address), ("uninit", Check::Uninit), ("leak", Check::Leak), ("undefined", Check::Undefined)];

/// The sanitizers that a set of our checks stands in for whole.
const SANITIZERS: &[(&str, &[Check])] = &[
    ("address", &[Check::Address, Check::Leak]),
    ("hwaddress", &[Check::Address]),
    ("memory", &[Check::Uninit]),
    ("leak", &[Check::Leak]),
    ("undefined", &[Check::Undefined]),
];

/// Sanitizers that harden or drive a program, and which clang therefore keeps. `cfi` begins several names.
const CLANGS_OWN: &[&str] = &["fuzzer", "cfi", "kcfi", "safe-stack", "shadow-call-stack"];

/// Sanitizers with a runtime of their own, which cannot share a process with ours.
const UNSUPPORTED: &[&str] =
    &["thread", "dataflow", "type", "realtime", "numerical", "scudo", "kernel-address", "kernel-memory"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u8);

impl Checks {
    const ALL: Self = Self((1 << NAMES.len()) - 1);

    fn of(checks: &[Check]) -> Self {
        Self(checks.iter().fold(0, |bits, &check| bits | 1 << check as u8))
    }

    pub fn contains(self, check: Check) -> bool {
        self.0 & Self::of(&[check]).0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl fmt::Display for Checks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = NAMES.iter().filter(|(_, check)| self.contains(*check)).map(|(name, _)| *name).collect();
        out.write_str(&names.join(","))
    }
}

/// What the flags seen so far ask for.
#[derive(Default)]
pub struct Selection {
    listed: Option<Checks>,
    sanitized: Option<Checks>,
    removed: Checks,
}

impl Selection {
    /// `--checks=LIST`, which outranks `-fsanitize=`. The last one wins.
    pub fn list(&mut self, list: &str) -> Result<()> {
        let checks = list.split(',').map(|name| named(name.trim())).collect::<Result<Vec<_>>>()?;
        self.listed = Some(Checks::of(&checks));
        Ok(())
    }

    /// `-fsanitize=LIST`. Returns the names that clang must still see.
    pub fn sanitize<'a>(&mut self, list: &'a str) -> Result<Vec<&'a str>> {
        let (kept, ours): (Vec<_>, Vec<_>) =
            list.split(',').partition(|name| CLANGS_OWN.iter().any(|own| name.starts_with(own)));
        for name in ours {
            if UNSUPPORTED.contains(&name) {
                bail!("`-fsanitize={name}` is not supported: memtether has no such check");
            }
            // Every other name is a part of UBSan, such as `shift`.
            let checks = standing_in_for(name).unwrap_or(Checks::of(&[Check::Undefined]));
            self.sanitized.get_or_insert_default().0 |= checks.0;
            self.removed.0 &= !checks.0;
        }
        Ok(kept)
    }

    /// `-fno-sanitize=LIST`.
    pub fn unsanitize(&mut self, list: &str) {
        for name in list.split(',') {
            self.removed.0 |= if name == "all" { Checks::ALL } else { standing_in_for(name).unwrap_or_default() }.0;
        }
    }

    pub fn checks(&self) -> Checks {
        Checks(self.listed.or(self.sanitized).unwrap_or(Checks::ALL).0 & !self.removed.0)
    }
}

fn standing_in_for(sanitizer: &str) -> Option<Checks> {
    SANITIZERS.iter().find(|(name, _)| *name == sanitizer).map(|(_, checks)| Checks::of(checks))
}

fn named(name: &str) -> Result<Check> {
    let known = NAMES.map(|(name, _)| name);
    NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, check)| *check).ok_or_else(|| {
        match memtether_options::nearest(name, known) {
            Some(near) => anyhow!("--checks: there is no check `{name}`; did you mean `{near}`?"),
            None => anyhow!("--checks: there is no check `{name}`; choose from {}", known.join(", ")),
        }
    })
}
