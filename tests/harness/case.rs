//! A case, as its `//@` directives and `//~` comments describe it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::expectation::Expectation;
use crate::modes::{self, Mode, Scope};

#[derive(Default)]
pub struct Case {
    pub path: PathBuf,
    pub variant: Option<String>,
    pub modes: Vec<&'static Mode>,
    pub levels: Vec<String>,
    /// Empty for the clang that the driver finds.
    pub clangs: Vec<String>,
    pub plain_is_gcc: bool,
    pub main_is_unchecked: bool,
    pub flags: Vec<String>,
    pub checks: Option<String>,
    pub contracts: String,
    pub units: Vec<Unit>,
    pub options: Vec<String>,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub expectations: Vec<Expectation>,
    pub stderr: Vec<String>,
    pub status: Option<i32>,
    pub known_misses: Vec<Scope>,
    pub has_snapshot: bool,
    cpu_flags: Vec<String>,
    mentions_bad: bool,
}

/// The same file, compiled once more with `name` defined.
pub struct Unit {
    pub name: String,
    pub form: Form,
    pub by_gcc: bool,
    pub flags: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Object,
    Shared,
    Plugin,
}

fn variant_in(line: &str) -> Option<&str> {
    line.strip_prefix("//@ variant:").map(str::trim)
}

impl Case {
    /// A file is one case, or one for each variant that it names.
    pub fn read(path: &Path) -> Result<Vec<Self>> {
        let text = fs::read_to_string(path)?;
        let mut names: Vec<_> = text.lines().filter_map(variant_in).map(Some).collect();
        names.extend(names.is_empty().then_some(None));
        names.into_iter().map(|name| Self::parse(path, &text, name)).collect()
    }

    fn parse(path: &Path, text: &str, variant: Option<&str>) -> Result<Self> {
        let mut case = Self {
            path: path.into(),
            variant: variant.map(String::from),
            modes: vec![modes::named("cc")?],
            levels: vec!["-O0".into(), "-O2".into()],
            mentions_bad: text
                .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .any(|word| word == "BAD"),
            ..Self::default()
        };
        // A variant's lines go on to the next variant or blank line.
        let mut owner = None;
        for (number, line) in (1..).zip(text.lines()) {
            owner = variant_in(line).or(owner).filter(|_| !line.is_empty());
            if variant_in(line).is_none() && (owner.is_none() || owner == variant) {
                case.read_line(number, line).with_context(|| format!("{}:{number}", path.display()))?;
            }
        }
        ensure!(!case.modes.is_empty() && !case.levels.is_empty(), "the case would never run");
        ensure!(case.expects_something() || !case.mentions_bad, "the case uses BAD but expects nothing of it");
        Ok(case)
    }

    fn read_line(&mut self, number: u64, line: &str) -> Result<()> {
        if let Some(directive) = line.trim_start().strip_prefix("//@") {
            let (name, value) = directive.split_once(':').unwrap_or((directive, ""));
            return self.apply(name.trim(), value.trim());
        }
        for comment in line.split("//~").skip(1) {
            self.expectations.push(Expectation::parse(number, comment)?);
        }
        Ok(())
    }

    fn apply(&mut self, directive: &str, value: &str) -> Result<()> {
        let words = || memtether_options::split(value);
        match (directive, value) {
            ("modes", _) => self.modes = words()?.iter().map(|name| modes::named(name)).collect::<Result<_>>()?,
            ("opt", _) => self.levels = words()?,
            ("clang", _) => self.clangs = words()?.iter().map(|version| format!("clang-{version}")).collect(),
            ("plain", "gcc") => self.plain_is_gcc = true,
            ("main", "unchecked") => self.main_is_unchecked = true,
            ("flags", _) => self.flags.extend(words()?),
            ("checks", _) => self.checks = Some(value.into()),
            ("contracts", _) => self.contracts += &format!("{value}\n"),
            ("unit", _) => self.units.push(Unit::parse(words()?)?),
            ("options", _) => self.options.extend(words()?),
            ("args", _) => self.arguments.extend(words()?),
            ("env", _) => {
                let (name, value) = value.split_once('=').context("expected NAME=VALUE")?;
                self.environment.push((name.into(), value.into()));
            }
            ("stderr", _) => self.stderr.push(value.into()),
            ("status", _) => self.status = Some(value.parse()?),
            ("known-miss", _) => self.known_misses.push(Scope::parse(value)?),
            ("snapshot", "") => self.has_snapshot = true,
            ("cpu", _) => self.cpu_flags = words()?,
            _ => bail!("unknown directive `{directive}: {value}`"),
        }
        Ok(())
    }

    /// Whether there is a run with `BAD=1`.
    pub fn expects_something(&self) -> bool {
        !self.expectations.is_empty() || !self.stderr.is_empty() || self.status.is_some() || self.has_snapshot
    }

    /// Whether there is a run with `BAD=0`.
    pub fn has_correct_twin(&self) -> bool {
        self.mentions_bad || !self.expects_something()
    }

    pub fn is_cxx(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "cpp")
    }

    pub fn machine_suffices(&self) -> bool {
        let has = |flag: &String| {
            fs::read_to_string("/proc/cpuinfo").is_ok_and(|info| info.split_whitespace().any(|word| word == flag))
        };
        self.cpu_flags.iter().all(has) && self.clangs.iter().all(|clang| crate::support::is_installed(clang))
    }
}

impl Unit {
    fn parse(words: Vec<String>) -> Result<Self> {
        let mut words = words.into_iter();
        let name = words.next().context("a unit needs a name")?;
        let mut unit = Self { name, form: Form::Object, by_gcc: false, flags: Vec::new() };
        for word in words {
            match word.as_str() {
                "gcc" => unit.by_gcc = true,
                "shared" => unit.form = Form::Shared,
                "plugin" => unit.form = Form::Plugin,
                flag if flag.starts_with('-') => unit.flags.push(word),
                _ => bail!("unknown word `{word}` in a unit"),
            }
        }
        Ok(unit)
    }
}
