//! Words for data races, cycles of locks and misuse of the thread library.

use memtether_finding::threads::{Event, Held, Object, Side, Step, Thread};
use memtether_finding::{Address, Block, Finding, Related, Segment, raw};

use super::{Words, symbolize_block};
use crate::symbols::Symbolizer;
use crate::words::{access_noun, block_in_full, block_sort, bytes};

/// A longer cycle is given in full only by its stacks.
const LONGEST_NAMED_CYCLE: usize = 5;

struct Writer<'a, 'b> {
    finding: &'a mut Finding,
    symbols: &'a mut Symbolizer<'b>,
}

/// Names need symbols, so the words are made with the stacks.
pub(super) fn symbolize(finding: &mut Finding, event: &Event, symbols: &mut Symbolizer<'_>) {
    let mut writer = Writer { finding, symbols };
    let words = match event {
        Event::Race { object, sides } => writer.race(object, sides),
        Event::Cycle { steps, is_deadlock } => writer.cycle(steps, *is_deadlock),
        Event::Misuse { problem, object, locked } => {
            writer.finding.block = writer.block(object);
            writer.relate("it was locked here".into(), locked);
            Words::new(problem.replace("{}", &writer.name(object, "the object")))
        }
    };
    (finding.message, finding.label, finding.notes, finding.help) =
        (words.message, words.label, words.notes, words.help);
}

pub(super) fn describe(finding: &Finding) -> Words {
    Words::new(finding.message.clone()).label(&finding.label).help(&finding.help)
}

fn thread_name(number: u32) -> String {
    if number == 0 { "the main thread".into() } else { format!("thread {number}") }
}

fn deed(side: &Side) -> String {
    if side.is_free {
        return "release".into();
    }
    let size = side.size.map(|size| format!(" of {}", bytes(size))).unwrap_or_default();
    format!("{}{}{size}", if side.is_atomic { "atomic " } else { "" }, access_noun(Some(side.access)))
}

impl Writer<'_, '_> {
    fn relate(&mut self, message: String, stack: &raw::Stack) {
        let stack = self.symbols.stack(stack);
        self.finding.related.extend((!stack.is_empty()).then_some(Related { message, stack }));
    }

    fn block(&mut self, object: &Object) -> Option<Block> {
        let known = object.block.as_ref().map(|block| symbolize_block(block, self.symbols));
        known.or_else(|| {
            let (name, offset, size) = self.symbols.variable(object.in_module?)?;
            let address = Some(Address(object.address - offset));
            Some(Block { segment: Some(Segment::Global), name, size: Some(size), address, ..Block::default() })
        })
    }

    fn name(&mut self, object: &Object, noun: &str) -> String {
        let Some(block) = self.block(object) else {
            let stack = object.stack_of.map(|owner| format!(" on the stack of {}", thread_name(owner)));
            return format!("{noun} at {}{}", Address(object.address), stack.unwrap_or_default());
        };
        match (block.name.as_str(), object.address.saturating_sub(block.address.map_or(object.address, |it| it.0))) {
            ("", _) => format!("{noun} at {} in {}", Address(object.address), block_sort(&block)),
            (name, 0) => format!("`{name}`"),
            (name, offset) => format!("`{name}`+{offset}"),
        }
    }

    fn lock_name(&mut self, held: &Held) -> String {
        held.lock.as_ref().map_or_else(|| "a lock".into(), |lock| self.name(lock, "the lock"))
    }

    fn creation(&mut self, thread: &Thread) {
        self.relate(format!("{} was created here", thread_name(thread.number)), &thread.created);
    }

    fn race(&mut self, object: &Object, sides @ [now, earlier]: &[Side; 2]) -> Words {
        let block = self.block(object);
        let place = match &block {
            Some(block) if block.name.is_empty() => block_sort(block),
            Some(block) => format!("`{}`", block.name),
            None => self.name(object, "the memory"),
        };
        let [thread, other] = sides.each_ref().map(|side| thread_name(side.thread.number));
        let [holding, other_holding] = sides.each_ref().map(|side| {
            let names: Vec<_> = side.locks.iter().map(|held| self.lock_name(held)).collect();
            if names.is_empty() { "no lock".into() } else { names.join(", ") }
        });
        let (preposition, other_deed) = (if now.is_free { "of" } else { "in" }, deed(earlier));
        let article = if earlier.is_atomic { "an" } else { "a" };
        let message =
            format!("{} {preposition} {place} by {thread} races with {article} {other_deed} by {other}", deed(now));
        self.relate(format!("the earlier {other_deed} by {other}, which held {other_holding}"), &earlier.stack);
        for (side, name) in sides.iter().zip([&thread, &other]) {
            for held in &side.locks {
                let message = format!("{name} took {} here", self.lock_name(held));
                self.relate(message, &held.locked);
            }
        }
        sides.iter().for_each(|side| self.creation(&side.thread));
        let mut words = Words::new(message).label(format!("{thread} holds {holding}"));
        if let Some((block, start)) = block.as_ref().and_then(|block| Some((block, block.address?.0))) {
            let offset = object.address.saturating_sub(start);
            words = words.note(format!("both reach byte {offset} of {}", block_in_full(block)));
        }
        let finding = &mut *self.finding;
        (finding.block, finding.access, finding.size) = (block, Some(now.access), now.size);
        finding.address = Some(Address(object.address));
        words.help("hold one lock for both accesses, make both atomic, or have one thread wait for the other")
    }

    fn cycle(&mut self, steps: &[Step], is_deadlock: bool) -> Words {
        let name = |step: &Step| match &step.holds {
            Some(held) => self.lock_name(held),
            None => format!("the end of {}", thread_name(step.thread.number)),
        };
        let names: Vec<_> = steps.iter().map(name).collect();
        let mut clauses = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let (thread, wanted) = (thread_name(step.thread.number), &names[(index + 1) % steps.len()]);
            let holding = step.holds.as_ref().map(|_| format!(" while holding {}", names[index])).unwrap_or_default();
            let verb = match (is_deadlock, index) {
                (true, _) => "waits for",
                (false, 0) => "takes",
                (false, _) => "took",
            };
            clauses.push(format!("{thread} {verb} {wanted}{holding}"));
            if index > 0 {
                self.relate(clauses[index].clone(), &step.stack);
            }
            step.holds
                .as_ref()
                .inspect(|held| self.relate(format!("{thread} took {} here", names[index]), &held.locked));
        }
        let rest = match steps.len() {
            ..=LONGEST_NAMED_CYCLE => clauses[1..].join(", and "),
            length => format!("{} more steps close the circle", length - 1),
        };
        if is_deadlock {
            let words = Words::new(format!("deadlock: {}, and {rest}", clauses[0])).label("waits for ever");
            return words.note("the program would hang, so it ends here");
        }
        Words::new(format!("{}, but {rest}", clauses[0]))
            .label(format!("closes a cycle of {} locks", steps.len()))
            .note("threads that take these steps at the same time will deadlock")
            .help("take these locks in one order everywhere")
    }
}
