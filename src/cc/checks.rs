//! Which checks a compilation gets, from `--checks=` or from the sanitizers' flags.

use std::fmt;

use anyhow::{Result, anyhow, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Address,
    Uninit,
    Leak,
    Undefined,
    Thread,
    PointerRange,
    PointerPair,
    Type,
}

const NAMES: [(&str, Check); 8] = [
    ("address", Check::Address),
    ("uninit", Check::Uninit),
    ("leak", Check::Leak),
    ("undefined", Check::Undefined),
    ("thread", Check::Thread),
    ("pointer-range", Check::PointerRange),
    ("pointer-pair", Check::PointerPair),
    ("type", Check::Type),
];

const DEFAULT: &[Check] = &[Check::Address, Check::Uninit, Check::Leak, Check::Undefined];

/// The sanitizers that a set of our checks stands in for whole.
const SANITIZERS: &[(&str, &[Check])] = &[
    ("address", &[Check::Address, Check::Leak]),
    ("hwaddress", &[Check::Address]),
    ("memory", &[Check::Uninit]),
    ("leak", &[Check::Leak]),
    ("undefined", &[Check::Undefined]),
    ("pointer-compare", &[Check::PointerPair]),
    ("pointer-subtract", &[Check::PointerPair]),
    ("thread", &[Check::Thread]),
];

/// Beginnings of the names of UBSan's checks that `-fsanitize=undefined` leaves out.
const EXTRA_PARTS: &[&str] = &["unsigned-", "implicit-", "integer", "nullability", "float-divide-by-zero"];

/// Sanitizers that harden or drive a program, and which clang therefore keeps. `cfi` begins several names.
const CLANGS_OWN: &[&str] = &["fuzzer", "cfi", "kcfi", "safe-stack", "shadow-call-stack"];

/// Sanitizers with a runtime of their own, which cannot share a process with ours.
const UNSUPPORTED: &[&str] = &["dataflow", "type", "realtime", "numerical", "scudo", "kernel-address", "kernel-memory"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u16);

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
    /// Flags that add or remove single checks of UBSan's, in order.
    pub parts: Vec<String>,
    /// Clang is to link the runtime of a sanitizer of its own.
    pub keeps_clangs_runtime: bool,
    pub links_libfuzzer: bool,
}

impl Selection {
    /// `--checks=LIST`, which outranks `-fsanitize=`. The last one wins.
    pub fn list(&mut self, list: &str) -> Result<()> {
        let (default, others): (Vec<_>, Vec<_>) =
            list.split(',').map(str::trim).partition(|name| name.eq_ignore_ascii_case("default"));
        let mut checks = others.into_iter().map(named).collect::<Result<Vec<_>>>()?;
        checks.extend(default.iter().flat_map(|_| DEFAULT));
        // It finds the source's accesses by clang's checks of them.
        checks.extend(checks.contains(&Check::Type).then_some(Check::Undefined));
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
            self.parts.extend(EXTRA_PARTS.iter().any(|it| name.starts_with(it)).then(|| format!("-fsanitize={name}")));
        }
        self.keeps_clangs_runtime |= kept.iter().any(|name| ["fuzzer-no-link", "safe-stack"].contains(name));
        self.links_libfuzzer |= kept.contains(&"fuzzer");
        Ok(kept)
    }

    /// `-fno-sanitize=LIST`.
    pub fn unsanitize(&mut self, list: &str) {
        for name in list.split(',') {
            self.links_libfuzzer &= !["fuzzer", "all"].contains(&name);
            self.removed.0 |= if name == "all" { Checks::ALL } else { standing_in_for(name).unwrap_or_default() }.0;
            self.parts
                .extend((name != "all" && standing_in_for(name).is_none()).then(|| format!("-fno-sanitize={name}")));
        }
    }

    pub fn checks(&self) -> Checks {
        Checks(self.listed.or(self.sanitized).unwrap_or(Checks::of(DEFAULT)).0 & !self.removed.0)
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
