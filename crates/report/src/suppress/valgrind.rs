//! Valgrind's suppressions: a name, a tool and kind, and the innermost frames of a stack.

use memtether_finding::raw::{Access, LeakClass, Use};
use memtether_finding::{Finding, Frame, Kind};

use super::{Mistake, glob};
use crate::frames::base_name;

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
const LEAK_KINDS: &[(&str, &[LeakClass])] = &[
    ("definite", &[LeakClass::Definite, LeakClass::Cycle]),
    // Blocks lost with another are counted under it.
    ("indirect", &[]),
    ("possible", &[LeakClass::Possible]),
    ("reachable", &[LeakClass::Reachable]),
    ("none", &[]),
    ("all", &[LeakClass::Definite, LeakClass::Cycle, LeakClass::Possible, LeakClass::Reachable]),
];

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
    Leak(Option<Vec<LeakClass>>),
    Kinds(&'static [Kind]),
}

enum Pattern {
    Function(String),
    Object(String),
    Source(String, Option<u32>),
    AnyFrames,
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

    pub fn matches(&self, finding: &Finding) -> bool {
        if !self.error.matches(finding) {
            return false;
        }
        let replaced = replaced_frames(finding);
        let stack: Vec<_> = replaced.iter().chain(&finding.stack).collect();
        // `reached[n]`: the patterns so far can account for exactly `n` frames.
        let mut reached = vec![false; stack.len() + 1];
        reached[0] = true;
        for pattern in &self.frames {
            // Whether a frame is inlined, or is there at all, depends on the build, so such a frame may be passed over.
            for (index, frame) in stack.iter().enumerate() {
                reached[index + 1] |= reached[index] && (frame.inlined || matches!(pattern, Pattern::AnyFrames));
            }
            if !matches!(pattern, Pattern::AnyFrames) {
                for (index, frame) in stack.iter().enumerate().rev() {
                    reached[index + 1] = reached[index] && pattern.matches(frame);
                }
                reached[0] = false;
            }
        }
        reached.contains(&true)
    }
}

/// The frames that Valgrind has above ours: the allocator, or the library function whose call was checked.
fn replaced_frames(finding: &Finding) -> Vec<Frame> {
    let frame = |function: &str, inlined| Frame {
        function: function.into(),
        module: PRELOAD.into(),
        inlined,
        ..Frame::default()
    };
    if finding.kind != Kind::Leak {
        return finding.call.iter().map(|call| frame(&call.function, false)).collect();
    }
    match finding.block.as_ref().map_or("", |block| block.allocator.trim_start_matches("operator ")) {
        "" => ALLOCATORS.iter().map(|name| frame(name, true)).collect(),
        name if ALLOCATORS.contains(&name) => vec![frame(name, false)],
        name => vec![frame("malloc", true), frame("memalign", true), frame(name, false)],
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
            "leak" => return Ok((Self::Leak(extra.map(leak_classes).transpose()?), true)),
            "param" => {
                let call = extra.ok_or((number, "`Param` needs a line such as `write(buf)` after it".into()))?.1;
                return Ok((Self::Parameter(call.split(['(', '.']).next().unwrap_or(call).into()), true));
            }
            "fishyvalue" => return Ok((Self::Kinds(&[Kind::BadArgument]), true)),
            "jump" => Self::Jump,
            "cond" | "value0" => Self::Condition,
            "free" | "sizemismatch" => Self::Kinds(&[Kind::DoubleFree, Kind::InvalidFree, Kind::MismatchedFree]),
            "overlap" | "realloczero" | "badalign" | "badalignment" | "badsize" => Self::Kinds(&[Kind::BadArgument]),
            "user" | "coremem" | "mempool" => Self::Kinds(&[]),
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
            Self::Leak(classes) => {
                let class = finding.leak.as_ref().map_or(LeakClass::Definite, |leak| leak.class);
                finding.kind == Kind::Leak && classes.as_ref().is_none_or(|classes| classes.contains(&class))
            }
            Self::Kinds(kinds) => kinds.contains(&finding.kind),
        }
    }
}

fn leak_classes((number, line): (usize, &str)) -> Result<Vec<LeakClass>, Mistake> {
    let (_, names) = line
        .split_once(':')
        .filter(|(key, _)| key.trim().eq_ignore_ascii_case("match-leak-kinds"))
        .ok_or((number, format!("expected `match-leak-kinds:`, `fun:`, `obj:`, `src:` or `...`, not `{line}`")))?;
    let classes = names.split(',').map(str::trim).map(|name| {
        let row = LEAK_KINDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        row.map(|row| row.1).ok_or((number, format!("unknown leak kind `{name}`")))
    });
    Ok(classes.collect::<Result<Vec<_>, _>>()?.concat())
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

    fn matches(&self, frame: &Frame) -> bool {
        match self {
            Self::AnyFrames => true,
            Self::Function(pattern) if pattern == "(below main)" => frame.function.starts_with("__libc_start_"),
            Self::Function(pattern) => {
                let function = frame.function.trim_start_matches("operator ");
                let mangled = MANGLED.iter().filter(|row| row.0 == function).flat_map(|row| row.1).copied();
                // DWARF has the C library's inner names, such as `__GI___strdup`, where Valgrind shows `strdup`.
                let public = ["__GI_", "__libc_", "_IO_new_", "_IO_", "__"]
                    .iter()
                    .fold(function, |name, prefix| name.trim_start_matches(prefix));
                let mut names = [function, public, &frame.symbol].into_iter().chain(mangled);
                pattern == "*" || names.any(|name| !name.is_empty() && glob::matches(pattern, name))
            }
            // The loader has a library's name as it was asked for, and Valgrind has it with links resolved.
            Self::Object(pattern) => {
                glob::matches(pattern, &frame.module)
                    || std::fs::canonicalize(&frame.module)
                        .is_ok_and(|real| glob::matches(pattern, &real.to_string_lossy()))
            }
            Self::Source(pattern, line) => {
                glob::matches(pattern, base_name(&frame.file)) && line.is_none_or(|line| line == frame.line)
            }
        }
    }
}
