//! Says alarms in the program's own names.

use super::Reason;
use crate::event::{Alarm, Problem, Subject, Usage};
use crate::schedule::Context;
use memtether_finding::{Block, Finding, Frame, Kind, Related};
use memtether_prover_domains::Interval;
use memtether_prover_ir::{FunctionId, Location, Op, Variable};
use memtether_prover_memory::{BlockId, LARGEST_BLOCK, Library, Segment, Site};

pub(super) fn frame(context: &Context, function: FunctionId, at: Location) -> Frame {
    let file = context.program.module(function.module).files.get(at.file as usize);
    Frame::at(
        &context.program.function(function).name,
        file.map(|file| file.to_string_lossy()).unwrap_or_default(),
        at.line,
        at.column,
    )
}

fn frame_of(context: &Context, site: Site) -> Frame {
    let function = context.program.function(site.function);
    let at = function.code[site.index as usize].at;
    frame(context, site.function, if at.line == 0 { function.at } else { at })
}

pub(super) fn reason(context: &Context, alarm: &Alarm) -> Reason {
    let message = match &alarm.problem {
        Problem::Callee(id) => format!("it calls `{}`, which is not proved", context.program.function(*id).name),
        Problem::Unmodelled(what) => format!("the prover does not model {what}"),
        _ => String::new(),
    };
    let Frame { file, line, .. } = frame_of(context, alarm.stack[0]);
    Reason { message, file, line }
}

/// Such as `4`, `0 to 52` or `8 or more`.
fn span(range: Interval) -> String {
    match (range.low < -LARGEST_BLOCK / 2, range.high > LARGEST_BLOCK / 2) {
        _ if range.low == range.high => range.low.to_string(),
        (true, true) => "any".into(),
        (true, false) => format!("{} or less", range.high),
        (false, true) => format!("{} or more", range.low),
        (false, false) => format!("{} to {}", range.low, range.high),
    }
}

/// What to call a block in a sentence, and its description.
fn name_block(context: &Context, root: FunctionId, subject: &Subject) -> (String, Block) {
    use memtether_finding::Segment as Shown;
    let size = subject.size.and_then(Interval::as_point).map(|size| size as u64);
    let declared = |function: FunctionId, variable: &Variable, segment, unnamed: &str| {
        let types = &context.program.module(function.module).types;
        let block = Block {
            segment: Some(segment),
            name: variable.name.clone(),
            type_name: variable
                .ty
                .map(|ty| types.name(Some(ty)))
                .filter(|name| !name.ends_with("[0]"))
                .unwrap_or_default(),
            declared: Some(frame(context, function, variable.at)).filter(|frame| frame.line != 0),
            size,
            ..Block::default()
        };
        (if variable.name.is_empty() { unnamed.into() } else { format!("`{}`", variable.name) }, block)
    };
    let input_name = |input| &context.analysis(root).summary.inputs[input as usize].name;
    let phrase = match (subject.id, subject.segment) {
        (BlockId::Global(id), _) => {
            let any_function = FunctionId { module: id.module, index: 0 };
            let variable = &context.program.global(id).variable;
            if context.program.module(id.module).functions.is_empty() {
                return (
                    format!("`{}`", variable.name),
                    Block { segment: Some(Shown::Global), size, name: variable.name.clone(), ..Block::default() },
                );
            }
            let (phrase, mut block) = declared(any_function, variable, Shown::Global, "a constant");
            block.declared.iter_mut().for_each(|frame| frame.function.clear());
            return (phrase, block);
        }
        (_, Segment::Stack { site, .. }) => {
            let function = context.program.function(site.function);
            let variable = match function.code[site.index as usize].op {
                Op::Allocate { variable: Some(index), .. } => function.variables[index].clone(),
                _ => Variable { at: function.code[site.index as usize].at, ..Variable::default() },
            };
            let (phrase, block) = declared(site.function, &variable, Shown::Stack, "a block on the stack");
            return (phrase, Block { parent: function.name.clone(), ..block });
        }
        (_, Segment::Heap(site) | Segment::Handle(site, _)) => {
            let allocated = frame_of(context, site);
            let phrase = format!("the block allocated at line {}", allocated.line);
            return (
                phrase,
                Block { segment: Some(Shown::Heap), size, allocated: vec![allocated], ..Block::default() },
            );
        }
        (BlockId::Input(input), _) => format!("what `{}` points to", input_name(input)),
        (_, Segment::Node(input)) => format!("a node that `{}` leads to", input_name(input)),
        (BlockId::Library(Library::CharacterTable(_)), _) => "a table of <ctype.h>".into(),
        (BlockId::Library(Library::Stream(_)), _) => "a standard stream".into(),
        _ => "a block of the C library's".into(),
    };
    (phrase, Block::default())
}

/// `root` is the function whose analysis raised the alarm.
pub(super) fn describe(context: &Context, root: FunctionId, alarm: &Alarm, certain: bool) -> Finding {
    let actor = alarm.callee.as_ref().map_or(String::new(), |callee| format!("`{callee}` "));
    let verb = |usage| {
        let forms = [("reads", "read"), ("writes", "write"), ("frees", "free"), ("calls", "call"), ("uses", "use")]
            [usage as usize];
        if certain { format!("{actor}{}", forms.0) } else { format!("{actor}may {}", forms.1) }
    };
    let mut block = None;
    let mut name = |subject| {
        let (phrase, described) = name_block(context, root, subject);
        block = Some(described).filter(|described| described.segment.is_some());
        phrase
    };
    let (kind, message) = match &alarm.problem {
        Problem::Bounds { usage, subject, offsets, length, member } => {
            let bytes = format!("{} byte{}", span(*length), if length.high == 1 { "" } else { "s" });
            let offset =
                if span(*offsets) == "any" { "any offset".into() } else { format!("offset {}", span(*offsets)) };
            let (part, size) = match member {
                Some(size) => ("an array member of ", Some(Interval::point((*size).into()))),
                None => ("", subject.size),
            };
            let bounds = size.map_or("whose size is not known".into(), |size| {
                format!(
                    "which {} {}",
                    if subject.is_open && member.is_none() { "is only known to have" } else { "has" },
                    span(size)
                )
            });
            (Kind::OutOfBounds, format!("{} {bytes} at {offset} of {part}{}, {bounds}", verb(*usage), name(subject)))
        }
        Problem::Null(usage) => {
            let through = if matches!(usage, Usage::Read | Usage::Write) { " through" } else { "" };
            (Kind::NullDereference, format!("{}{through} a null pointer", verb(*usage)))
        }
        Problem::Untracked(usage) => {
            let through = if matches!(usage, Usage::Read | Usage::Write | Usage::Call) { " through" } else { "" };
            (Kind::WildAccess, format!("{}{through} a pointer whose target is not known", verb(*usage)))
        }
        Problem::Ended(usage, subject) => {
            let (kind, end) = match subject.segment {
                Segment::Stack { .. } => (Kind::UseAfterScope, "its scope has ended"),
                _ if *usage == Usage::Release => (Kind::DoubleFree, "it has been freed"),
                _ => (Kind::UseAfterFree, "it has been freed"),
            };
            (kind, format!("{} {} after {end}", verb(*usage), name(subject)))
        }
        Problem::ReadOnly(subject) => {
            (Kind::WildAccess, format!("{} to {}, which is read-only", verb(Usage::Write), name(subject)))
        }
        Problem::Unterminated(subject) => (
            Kind::OutOfBounds,
            format!(
                "{} past the end of {}, which is not known to hold a terminated string",
                verb(Usage::Read),
                name(subject)
            ),
        ),
        Problem::BadRelease(subject, offsets) if offsets.as_point() == Some(0) => (
            Kind::InvalidFree,
            format!("{} {}, which does not come from its allocator", verb(Usage::Release), name(subject)),
        ),
        Problem::BadRelease(subject, offsets) => (
            Kind::InvalidFree,
            format!("{} a pointer at offset {} of {}", verb(Usage::Release), span(*offsets), name(subject)),
        ),
        Problem::Unwritten(usage) => {
            let usage = alarm
                .callee
                .as_ref()
                .map_or(usage.to_string(), |callee| usage.replace("the call", &format!("`{callee}`")));
            (
                Kind::Uninitialized,
                format!(
                    "a value that {} {usage}",
                    if certain { "was never written" } else { "may not have been written" }
                ),
            )
        }
        Problem::Breach(what) => (Kind::BadArgument, format!("{actor}requires {what}, which could not be shown")),
        Problem::Unmodelled(_) | Problem::Callee(_) => (Kind::BadArgument, reason(context, alarm).message),
    };
    let steps = alarm.path.iter().flatten().filter(|_| certain);
    let related = steps
        .map(|&(site, what)| Related { message: format!("on the way, {what}"), stack: vec![frame_of(context, site)] })
        .collect();
    let stack = alarm.stack.iter().map(|&site| frame_of(context, site)).collect();
    Finding { certain: Some(certain), block, related, ..Finding::new(kind, message, stack) }
}
