//! A raw finding to a stored one: its stacks symbolised, and its facts put into words.

mod access;
mod damage;
mod leak;
mod release;
mod threads;
mod undefined;
mod unwritten;

use memtether_finding::raw::{self, End, Event, RawFinding};
use memtether_finding::{Address, Blame, Block, Call, Finding, Frame, Kind, Leak, Related, Segment};

use crate::expression::{self, Role};
use crate::frames;
use crate::source::Sources;
use crate::symbols::{Symbolizer, readable, tidy_path};
use crate::words::bytes;

/// The facts of a finding, which are enough to suppress it or to know it for a repeat.
pub fn symbolize(raw: &RawFinding, symbols: &mut Symbolizer<'_>) -> Finding {
    let mut finding = Finding {
        block: raw.block.as_ref().map(|block| symbolize_block(block, symbols)),
        landing: raw.landing.as_ref().map(|block| symbolize_block(block, symbols)),
        blame: raw.blame,
        call: raw.call.as_ref().map(|call| {
            let (argument, parameter) = call.argument.clone().unwrap_or_default();
            Call { function: call.function.clone(), argument, parameter }
        }),
        ..Finding::new(raw.kind, "", symbols.stack(&raw.stack))
    };
    match &raw.event {
        &Event::Access { access, address, size } => {
            (finding.access, finding.address, finding.size) = (access, address.map(Address), size);
        }
        Event::Poisoned { access, address, size, poisoned } => {
            (finding.access, finding.address, finding.size) = (Some(*access), Some(Address(*address)), Some(*size));
            let (message, stack) = ("it was poisoned here".into(), symbols.stack(poisoned));
            finding.related.extend((!stack.is_empty()).then_some(Related { message, stack }));
        }
        Event::Index { access, size, array, .. } => {
            (finding.access, finding.size) = (Some(*access), Some(*size));
            finding.block = Some(Block { segment: array.segment, size: Some(array.size), ..declared(&array.variable) });
        }
        Event::Release { function, address, .. } => {
            finding.address = Some(Address(*address));
            finding.call.get_or_insert_with(|| Call { function: function.clone(), ..Call::default() });
        }
        Event::Damage { address, last_whole, .. } => {
            (finding.access, finding.address) = (Some(raw::Access::Write), address.map(Address));
            let (message, stack) = ("the block's fences were last seen whole here".into(), symbols.stack(last_whole));
            finding.related.extend((!stack.is_empty()).then_some(Related { message, stack }));
        }
        Event::Threads(event) => threads::symbolize(&mut finding, event, symbols),
        Event::Undefined { operation, .. } => finding.check = operation.check.name().into(),
        Event::Unwritten(usage) => finding.usage = Some(*usage),
        &Event::Leak { class, blocks, bytes, indirect_blocks, indirect_bytes, ref lost } => {
            let how = lost.as_ref().map(|loss| loss.how);
            finding.leak = Some(Leak { class, blocks, bytes, indirect_blocks, indirect_bytes, how });
            finding.lost = lost.as_ref().map(|loss| symbols.stack(&loss.stack)).unwrap_or_default();
        }
        Event::Subscript { .. } | Event::StackOverflow { .. } | Event::Rule { .. } => {}
    }
    finding
}

fn declared(variable: &raw::Variable) -> Block {
    let parent = readable_name(&variable.parent);
    let place = || Frame::at(parent.clone(), tidy_path(&variable.file), variable.line, 0);
    Block {
        name: readable_name(&variable.name),
        type_name: variable.type_name.clone(),
        declared: (!variable.file.is_empty() && variable.line != 0).then(place),
        parent,
        ..Block::default()
    }
}

fn readable_name(name: &str) -> String {
    if name.starts_with("_Z") { readable(name) } else { name.into() }
}

pub fn symbolize_block(block: &raw::Block, symbols: &mut Symbolizer<'_>) -> Block {
    let (releaser, freed) = match &block.end {
        Some(End::Released { function, stack }) => (function.clone(), symbols.stack(stack)),
        _ => Default::default(),
    };
    Block {
        segment: Some(block.segment),
        // The origin of a value may be a variable-length array whose size is no longer known.
        size: Some(block.size).filter(|&size| size != 0 || block.start != 0 || block.variable.is_none()),
        address: (block.start != 0).then_some(Address(block.start)),
        allocator: block.allocator.clone(),
        allocated: symbols.stack(&block.allocated),
        releaser,
        freed,
        ..block.variable.as_ref().map(declared).unwrap_or_default()
    }
}

/// Adds the source lines and the words to what [`symbolize`] made of `raw`.
pub fn describe(finding: &mut Finding, raw: &RawFinding, sources: &mut Sources) {
    frames::stacks_mut(finding).for_each(frames::trim_start_up);
    sources.attach(finding);
    let words = match &raw.event {
        Event::Access { .. } => access::by_address(finding, raw),
        Event::Poisoned { .. } => access::poisoned(finding),
        Event::Index { offset, array, .. } => access::by_index(finding, *offset, array),
        Event::Subscript { container, index, length } => access::subscript(container, *index, *length),
        Event::Release { function, address, sized } => release::describe(finding, function, *address, *sized),
        Event::StackOverflow { limit } => stack_overflow(finding, *limit),
        Event::Unwritten(usage) => unwritten::describe(finding, *usage),
        Event::Damage { noticed, .. } => damage::describe(finding, *noticed),
        Event::Threads(_) => threads::describe(finding),
        Event::Leak { .. } => leak::describe(finding),
        Event::Undefined { operation, values } => undefined::describe(finding, operation, *values),
        Event::Rule { message } => Words::new(message.clone()),
    };
    finding.notes.splice(..0, words.notes);
    finding.notes.extend([blame_note(finding, raw), edited_note(finding)].into_iter().flatten());
    (finding.message, finding.label, finding.help) = (words.message, words.label, words.help);
}

#[derive(Default)]
struct Words {
    message: String,
    label: String,
    notes: Vec<String>,
    help: String,
}

impl Words {
    fn new(message: String) -> Self {
        Self { message, ..Self::default() }
    }

    fn label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self { help: help.into(), ..self }
    }
}

/// The object that the guilty line itself accesses, as the source spells it.
fn accessed(finding: &Finding) -> Option<&str> {
    let frame = finding.stack.first().filter(|_| finding.call.is_none())?;
    expression::text(frame, Role::Object)
}

/// `` argument 1 (`dst`) of `memcpy` ``.
fn argument(call: &Call) -> String {
    match (call.argument, call.parameter.as_str()) {
        (0, _) => format!("an argument of `{}`", call.function),
        (position, "") => format!("argument {position} of `{}`", call.function),
        (position, name) => format!("argument {position} (`{name}`) of `{}`", call.function),
    }
}

fn blame_note(finding: &Finding, raw: &RawFinding) -> Option<String> {
    let is_access = finding.access.is_some() && finding.kind != Kind::NullDereference;
    match (raw.blame?, &finding.call) {
        (Blame::Library, Some(call))
            if !matches!(raw.event, Event::Damage { noticed: raw::Noticed::BeforeCall, .. }) =>
        {
            Some(format!("the call kept the contract of `{}`, so the fault is the library's", call.function))
        }
        (Blame::Library, _) => Some("the fault is inside a library, not in the call to it".into()),
        (Blame::Caller, Some(call)) if is_access && call.argument != 0 => {
            Some(format!("the pointer is {}", argument(call)))
        }
        (Blame::Caller, _) => None,
    }
}

fn edited_note(finding: &Finding) -> Option<String> {
    let frame = frames::leading_frame(finding).filter(|frame| !frame.source.is_empty())?;
    let modified = |path: &str| std::fs::metadata(path).and_then(|file| file.modified()).ok();
    let (file, module) = (frames::base_name(&frame.file), frames::base_name(&frame.module));
    (modified(&frame.file)? > modified(&frame.module)?)
        .then(|| format!("{file} is newer than {module}, so the quoted lines may be the wrong ones"))
}

fn stack_overflow(finding: &Finding, limit: Option<u64>) -> Words {
    let stack = &finding.stack;
    let repeats = |frame: &&Frame| stack.iter().filter(|other| other.function == frame.function).count() > 2;
    let size = limit.map(|limit| format!(" of {}", bytes(limit))).unwrap_or_default();
    match stack.iter().filter(|frame| !frame.function.is_empty()).find(repeats) {
        Some(frame) => Words::new(format!("the stack{size} ran out in the recursion of `{}`", frame.function))
            .help("check the condition that ends the recursion, or limit its depth"),
        None => Words::new(format!("the stack{size} ran out"))
            .help("move large arrays to the heap, or raise the limit with `ulimit -s` or `pthread_attr_setstacksize`"),
    }
}

fn is_heap(block: &Block) -> bool {
    matches!(block.segment, Some(Segment::Heap | Segment::Pool))
}
