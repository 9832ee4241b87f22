//! The options. A row's comment is its help text, and its field name, with dashes, is its word and its flag.

pub use crate::value::Signal;
use alloc::{string::String, vec::Vec};

use crate::Geometry;

options! {
    /// Append each finding to this file as one line of JSON. `%p` stands for the process id.
    json: Option<String> = None,
    /// Write reports to this file instead of standard error. `%p` stands for the process id.
    log_file: Option<String> = None,
    /// For a front end such as `memtether valgrind`: send it what would be reported, through this existing file.
    events: Option<String> = None,
    /// End the program at the first finding.
    halt_on_error: bool = false,
    /// End it there with `SIGABRT`, for a core dump or for a fuzzer such as AFL++.
    abort_on_error: bool = false,
    /// Stop in gdb at each finding, in the frame that has it. There, `describe ADDRESS` tells of any address.
    gdb: bool = false,
    /// The exit status after a finding, 1 unless set. 0 keeps the program's own status.
    error_exitcode: Option<u8> = None,
    /// Colour the reports. `auto` does so on a terminal.
    color: Color = Color::Auto,
    /// Hide the findings that this suppression file matches. Repeat the option for more files.
    suppressions: Vec<String> = Vec::new(),
    /// Hide the findings that this text matches, as if a suppression file held it.
    suppress as "TEXT": Vec<String> = Vec::new(),
    /// After each finding, print a suppression that matches it.
    gen_suppressions: bool = false,
    /// How many frames to record for each allocation and release.
    stack_depth: usize = 12,
    /// Which blocks to report at exit. `possible` adds those that only pointers into their middle reach, and `reachable`
    /// all that were not freed. `all` also lists by themselves the blocks that were lost with another.
    leaks: Leaks = Leaks::Definite,
    /// Also report each library call whose result says that it failed.
    failed_calls: bool = false,
    /// Report the new leaks whenever the process gets this signal, such as `USR2`.
    leak_signal: Option<Signal> = None,
    /// Report the new leaks each time that this many seconds have passed.
    leak_interval: Option<u32> = None,
    /// At exit, report the descriptors that were opened and not closed.
    open_descriptors: bool = false,
    /// What `run` does with the program. `threads` looks for races, `cache` and `heap` profile it, and `none` only
    /// translates it. On the command line, a path names a tool of your own.
    tool: ToolName = ToolName::Memory,
    /// Where a profiler writes its file. `%p` stands for the process id.
    out_file: Option<String> = None,
    /// The first-level instruction cache that `--tool=cache` models, in place of the host's.
    i1: Option<Geometry> = None,
    /// Its first-level data cache.
    d1: Option<Geometry> = None,
    /// Its last-level cache.
    ll: Option<Geometry> = None,
    /// Under `run`, also check the programs that the program starts.
    trace_children: bool = true,
    /// Set by `run`: the first process, and a file by which the others tell it that they had findings.
    family as "PID:PATH": Option<String> = None,
    /// Set by `run` for a tool of your own: the program that renders findings.
    reporter: Option<String> = None,
}

choice! {
    /// When reports are coloured.
    Color { Auto = "auto", Always = "always" | "yes", Never = "never" | "no" }
}

choice! {
    /// A tool of `memtether run`.
    ToolName { Memory = "memory" | "memcheck", Threads = "threads" | "helgrind" | "drd", Cache = "cache" | "cachegrind", Heap = "heap" | "massif", None = "none" }
}

choice! {
    /// Which blocks a leak check reports. Each choice includes those before it.
    Leaks { No = "no" | "off" | "0", Definite = "definite" | "yes" | "1", Possible = "possible", Reachable = "reachable", All = "all" }
}
