//! Valgrind's suppressions: a name, a tool and kind, and the innermost frames of a stack.

use std::cell::OnceCell;
use std::fmt;

use memtether_finding::raw::{Access, Use};
use memtether_finding::{Finding, Frame, Kind, Segment};

use super::error::{is_requested, names_no_pool, system_call_parameter};
use super::leaks::{LEAK_KINDS, LeakKind, LeakKinds};
use crate::frames::base_name;
use crate::suppress::{Mistake, glob};

/// Valgrind shows the functions that it replaces as frames in this library.
const PRELOAD: &str = "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so";
/// What it calls the functions that we know by their source names.
const MANGLED: &[(&str, &[&str])] = &[
    ("new", &["_Znwm", "_ZnwmRKSt9nothrow_t", "_ZnwmSt11align_val_t"]),
    ("new[]", &["_Znam", "_ZnamRKSt9nothrow_t", "_ZnamSt11align_val_t"]),
    ("delete", &["_ZdlPv", "_ZdlPvm", "_ZdlPvSt11align_val_t", "_ZdlPvmSt11align_val_t"]),
    ("delete[]", &["_ZdaPv", "_ZdaPvm", "_ZdaPvSt11align_val_t", "_ZdaPvmSt11align_val_t"]),
];
const ALLOCATORS: &[&str] = &["malloc", "calloc", "realloc", "memalign", "new", "new[]"];

pub struct Rule {
    error: Error,
    frames: Vec<Pattern>,
}

enum Error {
    /// A bad access of so many bytes.
    Address(u64),
    Jump,
    Condition,
    Value,
    /// A bad argument of this system call.
    Parameter(String),
    Leak(LeakKinds),
    /// A check that the program asked for, or one that Memcheck has no name for.
    User,
    Pool,
    Kinds(&'static [Kind]),
}

enum Pattern {
    Function(String),
    Object(String),
    Source(String, Option<u32>),
    AnyFrames,
}

/// A finding as Valgrind would see it, which is worked out once for all the rules.
pub struct Subject<'a> {
    finding: &'a Finding,
    replaced: Vec<Frame>,
    /// A leak's stack is cut at the recorded depth. As in Valgrind, the frames named beyond that are not asked for.
    is_cut: bool,
    /// For each frame, once it is needed, its module's path with links resolved.
    real_modules: Vec<OnceCell<Option<String>>>,
}

impl<'a> Subject<'a> {
    pub fn new(finding: &'a Finding, recorded_depth: usize) -> Self {
        let replaced = replaced_frames(finding);
        let depth = finding.stack.iter().filter(|frame| !frame.inlined).count();
        let real_modules = vec![OnceCell::new(); replaced.len() + finding.stack.len()];
        Self { finding, replaced, is_cut: finding.kind == Kind::Leak && depth >= recorded_depth, real_modules }
    }
}

impl Rule {
    /// Reads what follows the `{` on line `opened`, and returns it with its name.
    pub fn parse<'a>(
        opened: usize,
        lines: &mut impl Iterator<Item = (usize, &'a str)>,
    ) -> Result<(&'a str, Self), Mistake> {
        let mut body = Vec::new();
        loop {
            match lines.next() {
                Some((_, "}")) => break,
                None | Some((_, "{")) => return Err((opened, "this `{` has no `}` on a line of its own".into())),
                Some(line) => body.push(line),
            }
        }
        let incomplete =
            || (opened, "a suppression needs a name, a line such as `Memcheck:Leak`, and a frame".to_string());
        let [(_, name), (number, header), ref rest @ ..] = body[..] else { return Err(incomplete()) };
        let extra = rest.first().copied().filter(|(_, line)| Pattern::parse(line).is_none() && rest.len() > 1);
        let (error, takes_extra) = Error::parse((number, header), extra)?;
        let frames = rest[usize::from(takes_extra && extra.is_some())..].iter().map(|&(number, line)| {
            Pattern::parse(line).ok_or((number, format!("expected `fun:`, `obj:`, `src:` or `...`, not `{line}`")))
        });
        let frames = frames.collect::<Result<Vec<_>, _>>()?;
        if frames.is_empty() { Err(incomplete()) } else { Ok((name, Self { error, frames })) }
    }

    pub fn matches(&self, subject: &Subject<'_>) -> bool {
        if !self.error.matches(subject.finding) {
            return false;
        }
        let stack: Vec<_> = subject.replaced.iter().chain(&subject.finding.stack).collect();
        // `reached[n]`: the patterns so far can account for exactly `n` frames.
        let mut reached = vec![false; stack.len() + 1];
        reached[0] = true;
        let mut is_cut = subject.is_cut;
        for pattern in &self.frames {
            if is_cut && reached[stack.len()] {
                return true;
            }
            is_cut &= !matches!(pattern, Pattern::AnyFrames);
            // Whether a frame is inlined, or is there at all, depends on the build, so such a frame may be passed over.
            for (index, frame) in stack.iter().enumerate() {
                reached[index + 1] |= reached[index] && (frame.inlined || matches!(pattern, Pattern::AnyFrames));
            }
            if !matches!(pattern, Pattern::AnyFrames) {
                for (index, frame) in stack.iter().enumerate().rev() {
                    reached[index + 1] = reached[index] && pattern.matches(frame, &subject.real_modules[index]);
                }
                reached[0] = false;
            }
        }
        reached.contains(&true)
    }
}

pub(super) fn replaced_frame(function: &str) -> Frame {
    Frame { function: function.into(), module: PRELOAD.into(), ..Frame::default() }
}

/// The frames that Valgrind has above ours: the allocator, or the library function whose call was checked. Those that
/// it may or may not have count as inlined.
pub(super) fn replaced_frames(finding: &Finding) -> Vec<Frame> {
    let perhaps = |function: &str| Frame { inlined: true, ..replaced_frame(function) };
    if finding.kind != Kind::Leak {
        let is_in_stack = |function: &str| {
            // A client request is a macro.
            function.starts_with("VALGRIND_") || finding.stack.first().is_some_and(|frame| frame.function == function)
        };
        return finding
            .call
            .iter()
            .filter(|call| !is_in_stack(&call.function))
            .map(|call| replaced_frame(&call.function))
            .collect();
    }
    if finding.block.as_ref().is_some_and(|block| block.segment == Some(Segment::Pool)) {
        return Vec::new();
    }
    match finding.block.as_ref().map_or("", |block| block.allocator.trim_start_matches("operator ")) {
        "" => ALLOCATORS.iter().map(|name| perhaps(name)).collect(),
        name if ALLOCATORS.contains(&name) => vec![replaced_frame(name)],
        name => vec![perhaps("malloc"), perhaps("memalign"), replaced_frame(name)],
    }
}

fn mangled(function: &str) -> &'static [&'static str] {
    MANGLED.iter().find(|row| row.0 == function.trim_start_matches("operator ")).map_or(&[], |row| row.1)
}

/// A suppression that matches one finding.
pub(super) struct Generated {
    pub kind: String,
    pub extra: Option<String>,
    /// `fun` or `obj`, and a name.
    pub frames: Vec<(&'static str, String)>,
}

impl Generated {
    pub fn of(finding: &Finding, stack: &[Frame]) -> Self {
        let parameter = system_call_parameter(finding);
        let (kind, extra) = match (finding.kind, finding.usage) {
            (Kind::Leak, _) => {
                ("Leak".into(), Some(format!("match-leak-kinds: {}", LEAK_KINDS[LeakKind::of(finding) as usize].1)))
            }
            (Kind::DataRace, _) => ("Race".into(), None),
            (Kind::LockOrder, _) => ("LockOrder".into(), None),
            (Kind::ThreadMisuse, _) => ("Misc".into(), None),
            _ if is_requested(finding) => ("User".into(), None),
            _ if names_no_pool(finding) => ("Mempool".into(), None),
            _ if parameter.is_some() => ("Param".into(), parameter),
            (_, Some(Use::Address)) => ("Value8".into(), None),
            (Kind::Uninitialized, _) => ("Cond".into(), None),
            (Kind::DoubleFree | Kind::InvalidFree | Kind::MismatchedFree, _) => ("Free".into(), None),
            (Kind::BadArgument, _) => ("Overlap".into(), None),
            _ if finding.access == Some(Access::Execute) => ("Jump".into(), None),
            (kind, _) if kind.is_bad_access() => {
                (format!("Addr{}", finding.size.filter(|_| finding.call.is_none()).unwrap_or(1)), None)
            }
            _ => ("User".into(), None),
        };
        let frames = stack.iter().map(|frame| {
            let mut names = mangled(&frame.function).iter().copied().chain([&*frame.symbol, &frame.function]);
            match names.find(|name| !name.is_empty()) {
                Some(name) => ("fun", name.into()),
                None => ("obj", if frame.module.is_empty() { "*".into() } else { frame.module.clone() }),
            }
        });
        let is_of_threads = matches!(finding.kind, Kind::DataRace | Kind::LockOrder | Kind::ThreadMisuse);
        let tool = if is_of_threads { "Helgrind" } else { "Memcheck" };
        Self { kind: format!("{tool}:{kind}"), extra, frames: frames.collect() }
    }
}

impl fmt::Display for Generated {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{{\n   <insert_a_suppression_name_here>\n   {}", self.kind)?;
        self.extra.iter().try_for_each(|extra| writeln!(out, "   {extra}"))?;
        self.frames.iter().try_for_each(|(key, name)| writeln!(out, "   {key}:{name}"))?;
        writeln!(out, "}}")
    }
}

impl Error {
    /// Also tells whether this kind has a line of its own before the frames.
    fn parse((number, header): (usize, &str), extra: Option<(usize, &str)>) -> Result<(Self, bool), Mistake> {
        let (tools, kind) = header
            .split_once(':')
            .filter(|_| Pattern::parse(header).is_none())
            .ok_or((number, format!("expected a tool and a kind, such as `Memcheck:Leak`, not `{header}`")))?;
        let has_tool = |name: &str| tools.split(',').any(|tool| tool.trim().eq_ignore_ascii_case(name));
        let lowercase = kind.trim().to_ascii_lowercase();
        let size = |prefix: &str| lowercase.strip_prefix(prefix).and_then(|size| size.parse::<u64>().ok());
        let error = match lowercase.as_str() {
            "race" | "conflictingaccess" => Self::Kinds(&[Kind::DataRace]),
            "lockorder" => Self::Kinds(&[Kind::LockOrder]),
            _ if has_tool("helgrind") || has_tool("drd") => Self::Kinds(&[Kind::ThreadMisuse]),
            _ if ["exp-sgcheck", "exp-ptrcheck", "core"].into_iter().any(has_tool) => {
                return Ok((Self::Kinds(&[]), true));
            }
            _ if !has_tool("memcheck") => return Err((number, format!("unknown tool `{tools}`"))),
            "leak" => return Ok((Self::Leak(extra.map_or(Ok(LeakKinds::ALL), leak_kinds)?), true)),
            "param" => {
                let call = extra.ok_or((number, "`Param` needs a line such as `write(buf)` after it".into()))?.1;
                return Ok((Self::Parameter(call.split(['(', '.']).next().unwrap_or(call).into()), true));
            }
            "fishyvalue" => return Ok((Self::Kinds(&[Kind::BadArgument]), true)),
            "jump" => Self::Jump,
            "cond" | "value0" => Self::Condition,
            "free" | "sizemismatch" => Self::Kinds(&[Kind::DoubleFree, Kind::InvalidFree, Kind::MismatchedFree]),
            "overlap" | "realloczero" | "badalign" | "badalignment" | "badsize" => Self::Kinds(&[Kind::BadArgument]),
            "user" => Self::User,
            "mempool" => Self::Pool,
            "coremem" => Self::Kinds(&[]),
            _ if size("value").is_some() => Self::Value,
            _ => Self::Address(size("addr").ok_or((number, format!("unknown Memcheck kind `{kind}`")))?),
        };
        Ok((error, false))
    }

    fn matches(&self, finding: &Finding) -> bool {
        let is_access = finding.kind.is_bad_access();
        match self {
            // Valgrind's own string functions go a byte or a word at a time.
            Self::Address(size) => is_access && (finding.call.is_some() || finding.size.is_none_or(|own| own == *size)),
            Self::Jump => finding.access == Some(Access::Execute),
            // It reports an unwritten argument later than we do, as whichever use the callee makes of it.
            Self::Condition => finding.usage.is_some_and(|usage| usage != Use::Address),
            Self::Value => finding.usage.is_some_and(|usage| usage != Use::Branch),
            Self::Parameter(name) => {
                finding.call.as_ref().is_some_and(|call| call.function == *name || name == "socketcall")
            }
            Self::Leak(kinds) => finding.kind == Kind::Leak && kinds.has(LeakKind::of(finding)),
            Self::User => {
                is_requested(finding) || matches!(finding.kind, Kind::UndefinedBehavior | Kind::StackOverflow)
            }
            Self::Pool => names_no_pool(finding),
            Self::Kinds(kinds) => kinds.contains(&finding.kind),
        }
    }
}

fn leak_kinds((number, line): (usize, &str)) -> Result<LeakKinds, Mistake> {
    let (_, list) = line
        .split_once(':')
        .filter(|(key, _)| key.trim().eq_ignore_ascii_case("match-leak-kinds"))
        .ok_or((number, format!("expected `match-leak-kinds:`, `fun:`, `obj:`, `src:` or `...`, not `{line}`")))?;
    LeakKinds::parse(list).map_err(|problem| (number, problem))
}

impl Pattern {
    fn parse(line: &str) -> Option<Self> {
        if line == "..." {
            return Some(Self::AnyFrames);
        }
        let (key, value) = line.split_once(':')?;
        let value = value.trim();
        match key.trim().to_ascii_lowercase().as_str() {
            "fun" => Some(Self::Function(value.split('@').next().unwrap_or(value).into())),
            "obj" => Some(Self::Object(value.into())),
            "src" => Some(match value.rsplit_once(':') {
                Some((file, line)) => Self::Source(file.into(), Some(line.parse().ok()?)),
                None => Self::Source(value.into(), None),
            }),
            _ => None,
        }
    }

    fn matches(&self, frame: &Frame, real_module: &OnceCell<Option<String>>) -> bool {
        match self {
            Self::AnyFrames => true,
            Self::Function(pattern) if pattern == "(below main)" => frame.function.starts_with("__libc_start_"),
            Self::Function(pattern) => {
                let function = frame.function.trim_start_matches("operator ");
                // DWARF has the C library's inner names, such as `__GI___strdup`, where Valgrind shows `strdup`.
                let public = ["__GI_", "__libc_", "_IO_new_", "_IO_", "__"]
                    .iter()
                    .fold(function, |name, prefix| name.trim_start_matches(prefix));
                let mut names = [function, public, &frame.symbol].into_iter().chain(mangled(function).iter().copied());
                pattern == "*" || names.any(|name| !name.is_empty() && glob::matches(pattern, name))
            }
            // The loader has a library's name as it was asked for, and Valgrind has it with links resolved.
            Self::Object(pattern) => {
                let resolve = || Some(std::fs::canonicalize(&frame.module).ok()?.to_string_lossy().into_owned());
                glob::matches(pattern, &frame.module)
                    || real_module.get_or_init(resolve).as_ref().is_some_and(|real| glob::matches(pattern, real))
            }
            Self::Source(pattern, line) => {
                glob::matches(pattern, base_name(&frame.file)) && line.is_none_or(|line| line == frame.line)
            }
        }
    }
}
