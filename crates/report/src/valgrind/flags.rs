//! Valgrind's command line. A flag is honoured, ignored because it changes no result here, or refused by name.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memtether_options::nearest;

use super::leaks::{LeakKind, LeakKinds};

/// Valgrind's name for each tool, and ours.
const TOOLS: &[Tool] = &[
    Tool { name: "memcheck", ours: "memory" },
    Tool { name: "helgrind", ours: "threads" },
    Tool { name: "drd", ours: "threads" },
    Tool { name: "cachegrind", ours: "cache" },
    Tool { name: "massif", ours: "heap" },
    Tool { name: "none", ours: "none" },
];

pub struct Tool {
    pub name: &'static str,
    pub ours: &'static str,
}

impl Tool {
    pub fn is_profiler(&self) -> bool {
        matches!(self.ours, "cache" | "heap")
    }

    pub fn finds_errors(&self) -> bool {
        matches!(self.ours, "memory" | "threads")
    }
}

pub enum Destination {
    Descriptor(u32),
    File(String),
    Socket(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeakCheck {
    No,
    Summary,
    Full,
}

pub struct Settings {
    pub tool: &'static Tool,
    pub help: bool,
    pub version: bool,
    pub quiet: bool,
    pub list_suppressions: bool,
    pub log: Destination,
    pub xml: bool,
    pub xml_destination: Option<Destination>,
    pub xml_comment: Option<String>,
    pub error_exitcode: u8,
    pub exit_on_first_error: bool,
    pub markers: (String, String),
    pub num_callers: usize,
    pub time_stamps: bool,
    pub demangle: bool,
    /// What to cut from the front of a source file's path, if whole paths are wanted.
    pub fullpath_after: Vec<String>,
    pub suppressions: Vec<String>,
    pub gen_suppressions: bool,
    pub trace_children: bool,
    pub silent_children: bool,
    pub leak_check: LeakCheck,
    pub shown_leaks: LeakKinds,
    pub failing_leaks: LeakKinds,
    pub undefined_values: bool,
    pub mismatched_frees: bool,
    pub lock_orders: bool,
    pub out_file: Option<String>,
    /// Flags for `memtether run` that mean just what Valgrind's do.
    pub passed: Vec<String>,
    /// The flags as given, which the XML repeats.
    pub flags: Vec<String>,
    pub command: Vec<OsString>,
}

type Setter = fn(&mut Settings, &str) -> Result<()>;

fn set<T>(field: &mut T, value: T) -> Result<()> {
    *field = value;
    Ok(())
}

fn choose<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T> {
    let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join("|");
    Ok(choices.iter().find(|choice| choice.0 == value).with_context(|| format!("expected {}", names()))?.1)
}

fn yes(value: &str) -> Result<bool> {
    choose(value, &[("no", false), ("yes", true)])
}

fn number<T: std::str::FromStr>(value: &str) -> Result<T> {
    value.parse().ok().context("expected a number in range")
}

fn text(value: &str) -> Result<String> {
    ensure!(!value.is_empty(), "it needs a value");
    Ok(value.into())
}

fn pass(settings: &mut Settings, option: &str, value: impl std::fmt::Display) -> Result<()> {
    let flag = format!("--{option}={value}");
    memtether_options::Options::default().apply_flag(&flag)?;
    settings.passed.push(flag);
    Ok(())
}

/// A name, what stands for its value in the help, and its effect.
#[rustfmt::skip]
const HONOURED: &[(&str, &str, Setter)] = &[
    ("tool", "=NAME", |to, name| set(&mut to.tool, TOOLS.iter().find(|tool| tool.name == name).context("memtether has no such tool")?)),
    ("help", "", |to, _| set(&mut to.help, true)),
    ("version", "", |to, _| set(&mut to.version, true)),
    ("quiet", "", |to, _| set(&mut to.quiet, true)),
    ("verbose", "", |to, _| set(&mut to.list_suppressions, true)),
    ("show-error-list", "=no|yes", |to, value| set(&mut to.list_suppressions, value == "all" || yes(value)?)),
    ("log-fd", "=N", |to, value| set(&mut to.log, Destination::Descriptor(number(value)?))),
    ("log-file", "=PATH", |to, value| set(&mut to.log, Destination::File(text(value)?))),
    ("log-socket", "=ADDRESS:PORT", |to, value| set(&mut to.log, Destination::Socket(text(value)?))),
    ("xml", "=no|yes", |to, value| set(&mut to.xml, yes(value)?)),
    ("xml-fd", "=N", |to, value| set(&mut to.xml_destination, Some(Destination::Descriptor(number(value)?)))),
    ("xml-file", "=PATH", |to, value| set(&mut to.xml_destination, Some(Destination::File(text(value)?)))),
    ("xml-socket", "=ADDRESS:PORT", |to, value| set(&mut to.xml_destination, Some(Destination::Socket(text(value)?)))),
    ("xml-user-comment", "=XML", |to, value| set(&mut to.xml_comment, Some(value.into()))),
    ("error-exitcode", "=N", |to, value| set(&mut to.error_exitcode, number::<i32>(value)? as u8)),
    ("exit-on-first-error", "=no|yes", |to, value| set(&mut to.exit_on_first_error, yes(value)?)),
    ("error-markers", "=BEGIN,END", |to, value| {
        let (begin, end) = value.split_once(',').unwrap_or((value, ""));
        set(&mut to.markers, (begin.into(), end.into()))
    }),
    ("num-callers", "=N", |to, value| set(&mut to.num_callers, number::<std::num::NonZeroUsize>(value)?.get())),
    ("depth", "=N", |to, value| set(&mut to.num_callers, number::<std::num::NonZeroUsize>(value)?.get())),
    ("time-stamp", "=no|yes", |to, value| set(&mut to.time_stamps, yes(value)?)),
    ("demangle", "=no|yes", |to, value| set(&mut to.demangle, yes(value)?)),
    ("fullpath-after", "=TEXT", |to, value| { to.fullpath_after.push(value.into()); Ok(()) }),
    ("suppressions", "=PATH", |to, value| { to.suppressions.push(text(value)?); Ok(()) }),
    ("gen-suppressions", "=no|yes|all", |to, value| set(&mut to.gen_suppressions, value == "all" || yes(value)?)),
    ("trace-children", "=no|yes", |to, value| set(&mut to.trace_children, yes(value)?)),
    ("child-silent-after-fork", "=no|yes", |to, value| set(&mut to.silent_children, yes(value)?)),
    ("leak-check", "=no|summary|full", |to, value| {
        use LeakCheck::{Full, No, Summary};
        set(&mut to.leak_check, choose(value, &[("no", No), ("summary", Summary), ("yes", Full), ("full", Full)])?)
    }),
    ("show-leak-kinds", "=KINDS", |to, value| set(&mut to.shown_leaks, LeakKinds::parse(value).map_err(anyhow::Error::msg)?)),
    ("errors-for-leak-kinds", "=KINDS", |to, value| set(&mut to.failing_leaks, LeakKinds::parse(value).map_err(anyhow::Error::msg)?)),
    ("show-reachable", "=no|yes", |to, value| {
        let shown = if yes(value)? { LeakKinds::ALL } else { to.shown_leaks.with(LeakKind::Reachable, false) };
        set(&mut to.shown_leaks, shown)
    }),
    ("show-possibly-lost", "=no|yes", |to, value| {
        let shown = to.shown_leaks.with(LeakKind::Possible, yes(value)?);
        set(&mut to.shown_leaks, shown)
    }),
    ("undef-value-errors", "=no|yes", |to, value| set(&mut to.undefined_values, yes(value)?)),
    ("show-mismatched-frees", "=no|yes", |to, value| set(&mut to.mismatched_frees, yes(value)?)),
    ("track-fds", "=no|yes", |to, value| pass(to, "open-descriptors", value == "all" || yes(value)?)),
    ("track-lockorders", "=no|yes", |to, value| set(&mut to.lock_orders, yes(value)?)),
    ("massif-out-file", "=PATH", |to, value| set(&mut to.out_file, Some(text(value)?))),
    ("cachegrind-out-file", "=PATH", |to, value| set(&mut to.out_file, Some(text(value)?))),
    ("I1", "=SIZE,WAYS,LINE", |to, value| pass(to, "i1", value)),
    ("D1", "=SIZE,WAYS,LINE", |to, value| pass(to, "d1", value)),
    ("LL", "=SIZE,WAYS,LINE", |to, value| pass(to, "ll", value)),
];

/// They tune Valgrind's own machinery, or ask for what memtether does anyway. One with a value is ignored only so.
#[rustfmt::skip]
const IGNORED: &[&str] = &[
    "track-origins", "leak-resolution", "error-limit", "fair-sched", "smc-check", "read-inline-info", "read-var-info",
    "keep-debuginfo", "default-suppressions", "show-below-main", "dsymutil", "max-stackframe", "max-threads",
    "redzone-size", "freelist-vol", "freelist-big-blocks", "keep-stacktraces", "expensive-definedness-checks",
    "leak-check-heuristics=all", "run-libc-freeres", "run-cxx-freeres", "sim-hints", "kernel-variant", "input-fd",
    "merge-recursive-frames", "num-transtab-sectors", "avg-transtab-entry-size", "aspace-minaddr", "valgrind-stacksize",
    "show-emwarns", "sigill-diagnostics", "unw-stack-scan-thresh", "unw-stack-scan-frames", "resync-filter", "stats",
    "vex-iropt-register-updates", "vex-guest-max-insns", "px-default", "px-file-backed", "enable-debuginfod", "vgdb",
    "vgdb-poll", "vgdb-prefix", "command-line-only", "partial-loads-ok=yes", "scheduling-quantum", "realloc-zero-bytes-frees=yes",
    "xtree-memory=none", "xtree-leak=no", "workaround-gcc296-bugs=no", "alignment=8", "alignment=16",
    "history-level", "delta-stacktrace", "conflict-cache-size", "check-stack-refs=yes", "check-stack-var=yes",
    "free-is-write", "show-realloc-size-zero=no", "track-destroy=no", "instr-at-start=yes",
    "ignore-thread-creation=no", "cache-sim", "branch-sim", "heap=yes", "stacks=no", "pages-as-heap=no", "time-unit=B",
    "heap-admin=0", "peak-inaccuracy", "detailed-freq=10", "max-snapshots=100", "threshold=1", "threshold=1.0",
];

#[rustfmt::skip]
const REFUSED: &[&str] = &[
    "trace-children-skip", "trace-children-skip-by-arg", "vgdb-error", "vgdb-stop-at", "main-stacksize", "malloc-fill",
    "free-fill", "ignore-ranges", "ignore-range-below-sp", "soname-synonyms", "require-text-symbol",
    "extra-debuginfo-path", "debuginfo-server", "allow-mismatched-debuginfo", "xtree-memory-file", "xtree-leak-file",
    "alloc-fn", "ignore-fn",
];

const SHORT: &[(&str, &str)] =
    &[("-h", "--help"), ("-q", "--quiet"), ("-v", "--verbose"), ("-s", "--show-error-list=yes")];
const TOOL_PREFIXES: &[&str] = &["memcheck", "helgrind", "drd", "cachegrind", "callgrind", "massif", "dhat", "none"];

impl Settings {
    /// `presets` are the flags of the `.valgrindrc` files and `VALGRIND_OPTS`.
    pub fn parse(presets: Vec<String>, arguments: Vec<OsString>) -> Result<Self> {
        let is_flag = |word: &&OsString| word.as_encoded_bytes().starts_with(b"-") && *word != "--";
        let given: Vec<_> =
            arguments.iter().take_while(is_flag).map(|flag| flag.to_string_lossy().into_owned()).collect();
        let mut command = arguments[given.len()..].to_vec();
        if command.first().is_some_and(|word| word == "--") {
            command.remove(0);
        }
        let only_given = given.iter().any(|flag| flag == "--command-line-only=yes");
        let flags = if only_given { given } else { [presets, given].concat() };
        let usual_leaks = LeakKinds::NONE.with(LeakKind::Definite, true).with(LeakKind::Possible, true);
        let mut settings = Self {
            tool: &TOOLS[0],
            help: false,
            version: false,
            quiet: false,
            list_suppressions: false,
            log: Destination::Descriptor(2),
            xml: false,
            xml_destination: None,
            xml_comment: None,
            error_exitcode: 0,
            exit_on_first_error: false,
            markers: Default::default(),
            num_callers: 12,
            time_stamps: false,
            demangle: true,
            fullpath_after: Vec::new(),
            suppressions: Vec::new(),
            gen_suppressions: false,
            trace_children: false,
            silent_children: false,
            leak_check: LeakCheck::Summary,
            shown_leaks: usual_leaks,
            failing_leaks: usual_leaks,
            undefined_values: true,
            mismatched_frees: true,
            lock_orders: true,
            out_file: None,
            passed: Vec::new(),
            flags: flags.clone(),
            command,
        };
        // The tool comes first, since it decides which `--tool:flag` forms count.
        let (tools, others): (Vec<_>, Vec<_>) = flags.iter().partition(|flag| flag.starts_with("--tool="));
        for flag in tools.last().into_iter().chain(&others) {
            settings.apply(flag).with_context(|| format!("`{flag}`"))?;
        }
        if settings.xml {
            ensure!(settings.xml_destination.is_some(), "`--xml=yes` needs `--xml-file`, `--xml-fd` or `--xml-socket`");
            // Valgrind's XML has the leaks whatever the flag says.
            settings.leak_check = LeakCheck::Full;
        }
        let can_exit = !settings.exit_on_first_error || settings.error_exitcode != 0;
        ensure!(can_exit, "`--exit-on-first-error=yes` needs `--error-exitcode`");
        Ok(settings)
    }

    fn apply(&mut self, flag: &str) -> Result<()> {
        let flag = SHORT.iter().find(|(short, _)| *short == flag).map_or(flag, |(_, long)| long);
        let mut word = flag.trim_start_matches('-');
        if let Some((tool, rest)) = word.split_once(':').filter(|(tool, _)| TOOL_PREFIXES.contains(tool)) {
            if tool != self.tool.name {
                return Ok(());
            }
            word = rest;
        }
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let setting = IGNORED.iter().find(|entry| entry.split_once('=').is_some_and(|entry| entry.0 == name));
        let mut known = IGNORED.iter().chain(REFUSED).map(|entry| entry.split('=').next().unwrap_or(entry));
        if let Some((.., setter)) = HONOURED.iter().find(|row| row.0 == name) {
            setter(self, value)
        } else if IGNORED.contains(&name) || IGNORED.contains(&word) {
            Ok(())
        } else if let Some(setting) = setting {
            bail!("memtether cannot honour this flag; it works as `--{setting}` does")
        } else if REFUSED.contains(&name) {
            bail!("memtether cannot honour this flag")
        } else if let Some(near) = nearest(name, HONOURED.iter().map(|row| row.0).chain(&mut known)) {
            bail!("unknown flag; did you mean `--{near}`?")
        } else {
            bail!("unknown flag")
        }
    }
}

/// The flags in `~/.valgrindrc`, `VALGRIND_OPTS` and `./.valgrindrc`, in that order.
pub fn presets() -> Vec<String> {
    let home = std::env::home_dir().unwrap_or_default();
    let here = std::env::current_dir().ok().filter(|here| *here != home);
    let read = |directory: &Path| {
        let path = directory.join(".valgrindrc");
        // Anyone else's file could send the log over one of this user's files.
        let is_own =
            |file: &std::fs::Metadata| file.uid() == nix::unistd::geteuid().as_raw() && file.mode() & 0o002 == 0;
        if !is_own(&path.metadata().ok()?) {
            crate::output::to_stderr(&format!(
                "memtether: {} was not read, since others can change it\n",
                path.display()
            ));
            return None;
        }
        Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
    };
    let texts = [read(&home), std::env::var("VALGRIND_OPTS").ok(), here.and_then(|here| read(&here))];
    let lines = texts.iter().flatten().flat_map(|text| text.trim_start_matches('\u{feff}').lines());
    lines.flat_map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#'))).map(String::from).collect()
}

pub fn help() -> String {
    let flags: String = HONOURED.iter().map(|(name, value, _)| format!("  --{name}{value}\n")).collect();
    let tools: Vec<_> = TOOLS.iter().map(|tool| tool.name).collect();
    format!(
        "Stands in for Valgrind: it takes its flags, checks with `memtether run`, and writes its formats.\n\n\
         Usage: memtether valgrind [FLAGS] PROGRAM [ARGUMENTS]\n\n\
         The tools are {}. These flags mean what they do to Valgrind:\n\n{flags}\n\
         Flags that only tune Valgrind's own machinery are ignored. Any other is refused.\n",
        tools.join(", ")
    )
}
