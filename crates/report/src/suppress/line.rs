//! Suppressions of one line: ours, `kind=leak function=parse_*`, and the sanitizers', `leak:parse_`.

use memtether_finding::undefined::Check;
use memtether_finding::{Finding, Frame, Kind};

use super::glob;
use crate::frames::{self, base_name};

const KEYS: [&str; 6] = ["kind", "check", "at", "function", "file", "library"];

/// The sanitizers' words: the kinds that each hides, and whether only at a library call.
const SANITIZER_WORDS: &[(&str, &[Kind], bool)] = &[
    ("leak", &[Kind::Leak], false),
    ("race", &[Kind::DataRace], false),
    ("race_top", &[Kind::DataRace], false),
    ("called_from_lib", &[Kind::DataRace, Kind::LockOrder, Kind::ThreadMisuse], false),
    ("thread", &[Kind::ThreadMisuse], false),
    ("signal", &[], false),
    ("odr_violation", &[], false),
    ("alloc_dealloc_mismatch", &[Kind::MismatchedFree], false),
    ("undefined", &[Kind::UndefinedBehavior], false),
    ("deadlock", &[Kind::LockOrder], false),
    ("mutex", &[Kind::ThreadMisuse], false),
    ("interceptor_name", &[], true),
    ("interceptor_via_fun", &[], true),
    ("interceptor_via_lib", &[], true),
];

/// It matches if every condition holds.
pub struct Rule(Vec<Condition>);

enum Condition {
    Kinds(Vec<Kind>),
    Check(&'static str),
    /// The function that the report points at.
    At(String),
    Function(String),
    File(String, Option<u32>),
    Library(String),
    /// A function, file or library.
    Anywhere(String),
    LibraryCall,
}

impl Rule {
    pub fn parse(line: &str) -> Result<Self, String> {
        if let Some((word, pattern)) = line.split_once(':').filter(|(word, _)| !word.contains('=')) {
            return Self::of_sanitizer(word.trim(), pattern.trim());
        }
        let code = line.split(" #").next().and_then(|code| code.split("\t#").next()).unwrap_or(line);
        // Apostrophes in a comment are no quotes, but a ` #` between quotes is no comment.
        let words = memtether_options::split(code).or_else(|_| memtether_options::split(line));
        let words = words.map_err(|error| error.to_string())?;
        if words.is_empty() {
            return Err("this line has no condition, and would hide every finding".into());
        }
        words.iter().map(|word| Condition::parse(word)).collect::<Result<_, _>>().map(Self)
    }

    fn of_sanitizer(word: &str, pattern: &str) -> Result<Self, String> {
        let known = SANITIZER_WORDS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(word));
        let scope = |&(_, kinds, at_call): &(_, &[Kind], bool)| {
            if at_call { Condition::LibraryCall } else { Condition::Kinds(kinds.into()) }
        };
        let scope = known.map(scope).or_else(|| Check::own_name(word).map(Condition::Check)).ok_or_else(|| {
            format!("unknown suppression `{word}:`; write a line such as `kind=undefined-behavior function=hash_*`")
        })?;
        if pattern.is_empty() {
            return Err(format!("`{word}:` needs a function, file or library after it"));
        }
        let start = pattern.strip_prefix('^').map_or_else(|| format!("*{pattern}"), String::from);
        let pattern = start.strip_suffix('$').map_or_else(|| format!("{start}*"), String::from);
        Ok(Self(vec![scope, Condition::Anywhere(pattern)]))
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        self.0.iter().all(|condition| condition.holds(finding))
    }
}

fn unknown<'a>(what: &str, typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match memtether_options::nearest(typed, known.clone()) {
        Some(near) => format!("unknown {what} `{typed}`; did you mean `{near}`?"),
        None => format!("unknown {what} `{typed}`; expected one of {}", known.collect::<Vec<_>>().join(", ")),
    }
}

impl Condition {
    fn parse(word: &str) -> Result<Self, String> {
        let (key, value) =
            word.split_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty()).ok_or_else(|| {
                format!(
                    "expected KEY=VALUE with no spaces around `=`, such as `kind=leak` or `function=f`, not `{word}`"
                )
            })?;
        let kind = |name: &str| {
            Kind::from_name(&name.replace('_', "-"))
                .ok_or_else(|| unknown("kind", name, Kind::TABLE.iter().map(|row| row.1)))
        };
        Ok(match key.to_ascii_lowercase().as_str() {
            "kind" => Self::Kinds(value.split(',').map(kind).collect::<Result<_, _>>()?),
            "check" => Self::Check(Check::own_name(value).ok_or_else(|| unknown("check", value, Check::names()))?),
            "at" => Self::At(value.into()),
            "function" => Self::Function(value.into()),
            "library" => Self::Library(value.into()),
            "file" => {
                let with_line = value.rsplit_once(':').and_then(|(path, line)| Some((path, Some(line.parse().ok()?))));
                let (path, line) = with_line.unwrap_or((value, None));
                let under = if path.ends_with('/') { "*" } else { "" };
                Self::File(format!("{}{under}", path.trim_start_matches("./")), line)
            }
            _ => return Err(unknown("key", key, KEYS.into_iter())),
        })
    }

    fn holds(&self, finding: &Finding) -> bool {
        let mut stack = finding.stack.iter().chain(&finding.lost);
        let called = |pattern: &str| finding.call.as_ref().is_some_and(|call| glob::matches(pattern, &call.function));
        match self {
            Self::Kinds(kinds) => kinds.contains(&finding.kind),
            Self::Check(name) => finding.check == *name,
            Self::At(pattern) => frames::leading_frame(finding).is_some_and(|frame| is_function(pattern, frame)),
            Self::Function(pattern) => called(pattern) || stack.any(|frame| is_function(pattern, frame)),
            Self::File(pattern, line) => stack
                .any(|frame| glob::matches_path(pattern, &frame.file) && line.is_none_or(|line| line == frame.line)),
            Self::Library(pattern) => stack.any(|frame| is_library(pattern, &frame.module)),
            Self::Anywhere(pattern) => {
                let names = |frame: &Frame| {
                    [&frame.function, &frame.file, &frame.module].iter().any(|name| glob::matches(pattern, name))
                };
                called(pattern) || finding.stack.iter().any(names)
            }
            Self::LibraryCall => finding.call.is_some(),
        }
    }
}

fn is_function(pattern: &str, frame: &Frame) -> bool {
    [&frame.function, &frame.symbol].iter().any(|name| !name.is_empty() && glob::matches(pattern, name))
}

/// `libz` and `libz.so` both name `/usr/lib/libz.so.1.3`.
fn is_library(pattern: &str, module: &str) -> bool {
    let name_start = module.len() - base_name(module).len();
    let ends = module.match_indices('.').map(|(dot, _)| dot).filter(|&dot| dot > name_start);
    ends.chain([module.len()]).any(|end| glob::matches_path(pattern, &module[..end]))
}

/// A line that hides this finding and little else, and that outlasts edits to the file.
pub fn generate(finding: &Finding) -> String {
    let mut line = format!("kind={}", finding.kind);
    if !finding.check.is_empty() {
        line += &format!(" check={}", finding.check);
    }
    let Some(frame) = frames::leading_frame(finding) else { return line };
    let place = if frame.file.is_empty() { ("library", &frame.module) } else { ("file", &frame.file) };
    for (key, value) in [("at", frame.function.as_str()), (place.0, base_name(place.1))] {
        let value = value.replace(|character: char| character.is_ascii_control() || "'\"#".contains(character), "?");
        match value.contains(char::is_whitespace) {
            _ if value.is_empty() => {}
            true => line += &format!(" {key}='{value}'"),
            false => line += &format!(" {key}={value}"),
        }
    }
    line
}
