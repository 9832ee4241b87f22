//! A heap profile as a file in Massif's format, and as a table for the terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use memtether_finding::Frame;
use memtether_finding::heap::{HeapProfile, Snapshot};

use crate::frames::{self, base_name};
use crate::symbols::Symbolizer;
use crate::words::{bytes, count, grouped, printable};

const ROOT: &str = "(heap allocation functions) malloc/new/new[], --alloc-fns, etc.";
const ROWS: usize = 5;
/// Allocating wrappers are common, so a row of the table tells stacks apart by this many calls.
const FRAMES_OF_A_ROW: usize = 3;

pub struct Profile<'a> {
    raw: &'a HeapProfile,
    /// Of each site.
    stacks: Vec<Vec<Frame>>,
}

impl<'a> Profile<'a> {
    pub fn new(raw: &'a HeapProfile, symbols: &mut Symbolizer) -> Self {
        let mut stacks: Vec<_> = raw.sites.iter().map(|site| symbols.stack(&site.stack)).collect();
        stacks.iter_mut().for_each(frames::trim_start_up);
        Self { raw, stacks }
    }

    pub fn in_massif_format(&self) -> String {
        let command = String::from_utf8_lossy(&self.raw.command).replace('\0', " ");
        let mut text = format!("desc: --time-unit=B\ncmd: {}\ntime_unit: B\n", printable(command.trim_end()));
        for (number, Snapshot { time, bytes, parts, is_peak }) in self.raw.snapshots.iter().enumerate() {
            let tree = if *is_peak { "peak" } else { parts.as_ref().map_or("empty", |_| "detailed") };
            let _ = write!(
                text,
                "#-----------\nsnapshot={number}\n#-----------\ntime={time}\nmem_heap_B={bytes}\nmem_heap_extra_B=0\n\
                 mem_stacks_B=0\nheap_tree={tree}\n"
            );
            if let Some(parts) = parts {
                let parts: Vec<_> = parts.iter().map(|&(site, held)| (&self.stacks[site as usize][..], held)).collect();
                write_tree(&mut text, ROOT, &parts, 0, bytes.div_ceil(100));
            }
        }
        text
    }

    pub fn table(&self) -> String {
        let peak = self.raw.snapshots.iter().find(|snapshot| snapshot.is_peak).cloned().unwrap_or_default();
        let mut held = vec![0; self.stacks.len()];
        peak.parts.iter().flatten().for_each(|&(site, bytes)| held[site as usize] = bytes);
        let (mut rows, mut total) = (BTreeMap::<String, Row>::new(), Row::default());
        for ((site, stack), held) in self.raw.sites.iter().zip(&self.stacks).zip(held) {
            for row in [rows.entry(row_name(stack)).or_default(), &mut total] {
                row.at_peak += held;
                row.allocations += site.allocations;
                row.bytes += site.bytes;
                row.short_lived += site.short_lived;
            }
        }
        let mut text = format!(
            "memtether: the heap's peak was {}; {} took {} in all, and {} were short-lived\n",
            bytes(peak.bytes),
            count(total.allocations, "allocation"),
            bytes(total.bytes),
            grouped(total.short_lived)
        );
        let mut rows: Vec<_> = rows.into_iter().filter(|(_, row)| row.allocations != 0).collect();
        rows.sort_by_key(|(_, row)| Reverse(row.at_peak));
        let mut others = rows.split_off(rows.len().min(ROWS));
        others.sort_by_key(|(_, row)| Reverse(row.allocations));
        if !rows.is_empty() {
            text += "  bytes at peak  allocations  short-lived  place\n";
        }
        for (name, Row { at_peak, allocations, short_lived, .. }) in rows.iter().chain(others.iter().take(ROWS)) {
            let _ = writeln!(text, "{at_peak:>15}{allocations:>13}{short_lived:>13}  {name}");
        }
        text
    }
}

#[derive(Default)]
struct Row {
    at_peak: u64,
    allocations: u64,
    bytes: u64,
    short_lived: u64,
}

fn row_name(stack: &[Frame]) -> String {
    /// Templates' names would fill the screen.
    const LONGEST_NAME: usize = 40;
    let place = |frame: &Frame| {
        let kept = frame.function.floor_char_boundary(LONGEST_NAME);
        match (&frame.function[..kept], frame.address) {
            ("", Some(address)) => format!("{}+{:#x}", printable(base_name(&frame.module)), address.0),
            (name, _) if kept < frame.function.len() => describe(&format!("{name}…"), frame),
            (name, _) => describe(name, frame),
        }
    };
    stack.iter().skip(frames::anchor(stack)).take(FRAMES_OF_A_ROW).map(place).collect::<Vec<_>>().join(" < ")
}

fn describe(function: &str, frame: &Frame) -> String {
    let function = if function.is_empty() { "???" } else { function };
    let text = match frame.line {
        0 => format!("{function} (in {})", base_name(&frame.module)),
        line => format!("{function} ({}:{line})", base_name(&frame.file)),
    };
    printable(&text).to_string()
}

/// A node's children are its callers. Those that hold less than `least` are shown as one.
fn write_tree(text: &mut String, label: &str, parts: &[(&[Frame], u64)], depth: usize, least: u64) {
    let sum = |parts: &[(&[Frame], u64)]| parts.iter().map(|&(_, bytes)| bytes).sum::<u64>();
    let mut callers = BTreeMap::<_, Vec<_>>::new();
    for &(stack, bytes) in parts {
        if let Some(frame) = stack.get(depth) {
            let address = frame.address.map_or(0, |address| address.0);
            callers.entry((address, &frame.module, &frame.function)).or_default().push((stack, bytes));
        }
    }
    let (mut large, small): (Vec<_>, Vec<_>) = callers.into_iter().partition(|(_, parts)| sum(parts) >= least);
    large.sort_by_key(|(_, parts)| Reverse(sum(parts)));
    let _ = writeln!(text, "{:depth$}n{}: {} {label}", "", large.len() + usize::from(!small.is_empty()), sum(parts));
    for ((address, _, function), parts) in &large {
        let label = format!("0x{address:X}: {}", describe(function, &parts[0].0[depth]));
        write_tree(text, &label, parts, depth + 1, least);
    }
    if !small.is_empty() {
        let places = if small.len() == 1 { "1 place,".into() } else { format!("{} places, all", small.len()) };
        let bytes: u64 = small.iter().map(|(_, parts)| sum(parts)).sum();
        let _ = writeln!(text, "{:depth$} n0: {bytes} in {places} below massif's threshold (1.00%)", "");
    }
}
