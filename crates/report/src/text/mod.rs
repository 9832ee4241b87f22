//! A finding as text for a terminal or a log. It needs nothing but the finding.

mod snippet;
mod style;
mod trace;

use memtether_finding::raw::Dropped;
use memtether_finding::{Block, Finding, Frame, Kind};

use crate::expression::{self, Role};
use crate::frames;
use crate::words::{access_noun, block_in_full, printable};
use snippet::Mark;
pub(crate) use style::Ink;
pub use style::Style;
pub(crate) use trace::entry;
use trace::{Trace, short_name};

/// The report of one finding. It ends with a newline.
pub fn render_text(finding: &Finding, style: &Style) -> String {
    let (severity, ink) =
        if finding.certain == Some(false) { ("warning", Ink::WARNING) } else { ("error", Ink::ERROR) };
    let mut sections = sections(finding, ink);
    let last_line = sections.iter().flat_map(|section| &section.marks).map(|mark| mark.frame.line).max();
    let width = last_line.unwrap_or(0).to_string().len();

    let tag = style.paint(ink, &format!("{severity}[{}]", finding.kind));
    let mut text = format!("{tag}{}\n", style.paint(Ink::STRONG, &format!(": {}", finding.message)));
    for section in &mut sections {
        if !section.title.is_empty() {
            text += &format!("{}: {}\n", style.paint(Ink::NOTE, "note"), printable(&section.title));
        }
        text += &section.trace.draw(width, style);
        if !section.marks.is_empty() {
            text += &snippet::draw(&mut section.marks, width, style);
        }
    }
    let help = Some(&finding.help).filter(|help| !help.is_empty());
    let remarks = finding.notes.iter().map(|note| ("note", note)).chain(help.map(|help| ("help", help)));
    for (tag, remark) in remarks {
        let (sign, tag) = (style.paint(Ink::MARGIN, "="), style.paint(Ink::STRONG, tag));
        text += &format!("{:width$} {sign} {tag}: {}\n", "", printable(remark));
    }
    text
}

/// One place in a report.
struct Section<'a> {
    title: String,
    trace: Trace<'a>,
    marks: Vec<Mark<'a>>,
}

impl<'a> Section<'a> {
    /// The place where a stack leaves the program's own code.
    fn of_stack(title: String, stack: &'a [Frame], role: Role) -> Option<Self> {
        let anchor = frames::anchor(stack);
        let frame = stack.get(anchor)?;
        let exact = expression::span(frame, role);
        let column = exact.as_ref().map_or(frame.column, |span| span.start as u32 + 1);
        let span = exact.or_else(|| expression::statement(&frame.source));
        let marks = span.map(|span| Mark { frame, span, label: String::new(), fault: None }).into_iter().collect();
        Some(Self {
            title,
            trace: Trace { inside: &stack[..anchor], frame, column, callers: &stack[anchor + 1..] },
            marks,
        })
    }

    /// A place in a block's history, where it is enough to know which library function the program called.
    fn of_history(title: String, stack: &'a [Frame]) -> Option<Self> {
        let mut section = Self::of_stack(title, stack, Role::Operation)?;
        let inside = section.trace.inside;
        let own = inside.iter().position(frames::is_own);
        section.trace.inside = &inside[own.unwrap_or(inside.len().saturating_sub(1))..];
        Some(section)
    }

    fn of_declaration(title: String, block: &'a Block) -> Option<Self> {
        let frame = block.declared.as_ref()?;
        let marks: Vec<_> = declaration(block, "declared here".into()).into_iter().collect();
        let column = expression::declaration(&frame.source, &block.name).map_or(0, |span| span.start as u32 + 1);
        Some(Self { title, trace: Trace { inside: &[], frame, column, callers: &[] }, marks })
    }

    /// Where a block came from, by declaration or by allocation.
    fn of_origin(lead: &str, block: &'a Block) -> Option<Self> {
        let title = format!("{lead} {}", block_in_full(block));
        Self::of_declaration(title.clone(), block)
            .or_else(|| Self::of_history(format!("{title}, allocated here"), &block.allocated))
    }
}

fn declaration(block: &Block, label: String) -> Option<Mark<'_>> {
    let frame = block.declared.as_ref()?;
    let span = expression::declaration(&frame.source, &block.name).or_else(|| expression::statement(&frame.source))?;
    Some(Mark { frame, span, label, fault: None })
}

/// What to underline in the line that a report leads with.
pub(crate) fn leading_role(finding: &Finding) -> Role {
    let overwritten = finding.leak.as_ref().is_some_and(|leak| leak.how == Some(Dropped::Overwritten));
    let on_object = overwritten || (finding.call.is_none() && finding.kind.is_bad_access());
    if on_object && frames::anchor(frames::leading_stack(finding)) == 0 { Role::Object } else { Role::Operation }
}

fn sections(finding: &Finding, ink: Ink) -> Vec<Section<'_>> {
    let mut lead = Section::of_stack(String::new(), frames::leading_stack(finding), leading_role(finding));
    for mark in lead.iter_mut().flat_map(|lead| &mut lead.marks) {
        (mark.label, mark.fault) = (finding.label.clone(), Some(ink));
    }
    let mut history = Vec::new();
    if finding.kind == Kind::Leak {
        let several = finding.leak.as_ref().is_some_and(|leak| leak.blocks > 1);
        let title = format!("the {} allocated here", if several { "blocks were" } else { "block was" });
        history.push(Section::of_history(title, &finding.stack).filter(|_| !finding.lost.is_empty()));
    } else if let Some(block) = &finding.block {
        history = block_history(finding, block, lead.as_mut());
    }
    let related = finding.related.iter().map(|related| Section::of_history(related.message.clone(), &related.stack));
    [lead].into_iter().chain(history).chain(related).flatten().collect()
}

fn block_history<'a>(
    finding: &'a Finding,
    block: &'a Block,
    lead: Option<&mut Section<'a>>,
) -> Vec<Option<Section<'a>>> {
    let release = match (block.releaser.as_str(), finding.kind) {
        ("realloc" | "reallocarray" | "mremap", _) => format!("the block was moved by `{}` here", block.releaser),
        ("munmap" | "shmdt", _) => "the block was unmapped here".into(),
        (_, Kind::DoubleFree) => "the block was first freed here".into(),
        _ => "the block was freed here".into(),
    };
    let freed = Section::of_history(release, &block.freed);
    let mut origin = match finding.kind {
        _ if freed.is_some() => Section::of_history("it was allocated here".into(), &block.allocated),
        Kind::Uninitialized => Section::of_origin("the value comes from", block),
        Kind::DataRace | Kind::ThreadMisuse => Section::of_origin("the memory is in", block),
        _ if block.segment.is_none() => Section::of_origin("the array is", block),
        _ => Section::of_origin("the pointer comes from", block),
    };
    let lands = format!("the {} lands in", access_noun(finding.access));
    let mut landing = finding.landing.as_ref();

    // A declaration's snippet also takes a neighbour that was hit, and the call that passed the pointer down.
    if let Some((origin, declared)) =
        origin.as_mut().filter(|origin| !origin.marks.is_empty()).zip(block.declared.as_ref())
    {
        let in_same_file = |other: &mut &Block| other.declared.as_ref().is_some_and(|at| at.file == declared.file);
        if let Some(other) = landing.take_if(in_same_file) {
            let noun = if other.type_name.ends_with(']') { "array" } else { "variable" };
            origin.marks.extend(declaration(other, format!("{lands} this unrelated {noun}")));
        }
        if let Some(index) = frames::owner_call(finding).filter(|_| finding.kind != Kind::UseAfterScope)
            && let Some(span) = expression::span(&finding.stack[index], Role::Operation)
        {
            let label = format!("`{}` was called here", short_name(&finding.stack[index - 1].function));
            origin.marks.push(Mark { frame: &finding.stack[index], span, label, fault: None });
            if let Some(lead) = lead.filter(|lead| lead.trace.callers.len() == 1) {
                lead.trace.callers = &[];
            }
        }
    }
    vec![freed, origin, landing.and_then(|other| Section::of_origin(&format!("{lands} another block:"), other))]
}
