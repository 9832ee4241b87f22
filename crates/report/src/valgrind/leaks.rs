//! Valgrind's four kinds of leak.

use memtether_finding::Finding;
use memtether_finding::raw::LeakClass;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeakKind {
    Definite,
    Indirect,
    Possible,
    Reachable,
}

/// Each kind with its name in flags and suppressions, in text, and in XML.
pub const LEAK_KINDS: [(LeakKind, &str, &str, &str); 4] = [
    (LeakKind::Definite, "definite", "definitely lost", "Leak_DefinitelyLost"),
    (LeakKind::Indirect, "indirect", "indirectly lost", "Leak_IndirectlyLost"),
    (LeakKind::Possible, "possible", "possibly lost", "Leak_PossiblyLost"),
    (LeakKind::Reachable, "reachable", "still reachable", "Leak_StillReachable"),
];

impl LeakKind {
    pub fn of(leak: &Finding) -> Self {
        match leak.leak.as_ref().map(|leak| leak.class) {
            Some(LeakClass::Indirect) => Self::Indirect,
            Some(LeakClass::Possible) => Self::Possible,
            Some(LeakClass::Reachable) => Self::Reachable,
            Some(LeakClass::Definite | LeakClass::Cycle) | None => Self::Definite,
        }
    }
}

#[derive(Clone, Copy)]
pub struct LeakKinds([bool; 4]);

impl LeakKinds {
    pub const NONE: Self = Self([false; 4]);
    pub const ALL: Self = Self([true; 4]);

    /// `definite,possible`, `all` or `none`.
    pub fn parse(list: &str) -> Result<Self, String> {
        list.to_ascii_lowercase().split(',').map(str::trim).try_fold(Self::NONE, |kinds, name| {
            match (name, LEAK_KINDS.iter().find(|row| row.1 == name)) {
                (_, Some(row)) => Ok(kinds.with(row.0, true)),
                ("all", _) => Ok(Self::ALL),
                ("none", _) => Ok(kinds),
                _ => Err(format!(
                    "unknown leak kind `{name}`; expected definite, indirect, possible, reachable, all or none"
                )),
            }
        })
    }

    pub fn with(mut self, kind: LeakKind, included: bool) -> Self {
        self.0[kind as usize] = included;
        self
    }

    pub fn has(self, kind: LeakKind) -> bool {
        self.0[kind as usize]
    }
}
