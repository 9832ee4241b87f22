//! The ways to check a case.

use anyhow::{Context, Result};

pub struct Mode {
    pub name: &'static str,
    /// Whether this build of memtether has the engine.
    pub is_built: bool,
    /// The memtether command that starts a plain build. With none, `memtether cc` builds the program.
    pub launcher: Option<&'static [&'static str]>,
}

const MODES: &[Mode] = &[
    Mode { name: "cc", is_built: cfg!(feature = "cc"), launcher: None },
    Mode { name: "prove", is_built: cfg!(feature = "prove"), launcher: None },
    Mode { name: "run", is_built: cfg!(feature = "run"), launcher: Some(&["run"]) },
    Mode { name: "threads", is_built: cfg!(feature = "run"), launcher: Some(&["run", "--tool=threads"]) },
    Mode { name: "light", is_built: cfg!(feature = "light"), launcher: Some(&["run", "--light"]) },
];

pub fn named(name: &str) -> Result<&'static Mode> {
    MODES.iter().find(|mode| mode.name == name).with_context(|| format!("unknown mode `{name}`"))
}

/// The runs that something applies to: a list of modes and optimisation levels, such as `run light -O2`.
/// With no mode it covers every mode, and with no level every level.
#[derive(Default)]
pub struct Scope {
    modes: Vec<&'static str>,
    levels: Vec<String>,
}

impl Scope {
    pub fn parse(text: &str) -> Result<Self> {
        let mut scope = Self::default();
        for word in text.split([' ', ',']).filter(|word| !word.is_empty()) {
            if word.starts_with("-O") {
                scope.levels.push(word.into());
            } else {
                scope.modes.push(named(word)?.name);
            }
        }
        Ok(scope)
    }

    pub fn covers(&self, mode: &Mode, level: &str) -> bool {
        (self.modes.is_empty() || self.modes.contains(&mode.name))
            && (self.levels.is_empty() || self.levels.iter().any(|listed| listed == level))
    }
}
