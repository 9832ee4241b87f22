//! A file in Massif's format, as a timeline and a flame graph for each snapshot that has stacks.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail, ensure};

use super::{Input, figure, fraction, number};
use crate::formats::escape;
use crate::words::{bytes, grouped};

/// The timeline's plot, in the units of its picture, and the room for labels on each side.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 200.0;
const MARGIN: f64 = 80.0;
const TICKS: u64 = 4;

#[derive(Default)]
struct Snapshot<'a> {
    time: u64,
    bytes: u64,
    is_peak: bool,
    /// Each is followed by its callers.
    nodes: Vec<Node<'a>>,
    /// For each node whose callers are being read: how many are to come, and where the next one starts.
    open: Vec<(u64, u64)>,
}

struct Node<'a> {
    label: &'a str,
    depth: usize,
    start: u64,
    bytes: u64,
}

impl<'a> Snapshot<'a> {
    /// `2: 400 0x1234: grow (list.c:7)` has two callers.
    fn add_node(&mut self, line: &'a str) -> Result<()> {
        let (callers, rest) = line.split_once(": ").context("expected a node of a tree")?;
        let (held, label) = rest.split_once(' ').unwrap_or((rest, ""));
        let (bytes, depth) = (number(held)?, self.open.len());
        let start = match self.open.last_mut() {
            Some((left, next)) => {
                *left -= 1;
                std::mem::replace(next, next.saturating_add(bytes))
            }
            None if self.nodes.is_empty() => 0,
            None => bail!("the tree has more nodes than it declares"),
        };
        let label = match label.split_once(": ") {
            _ if depth == 0 => "all",
            Some((address, place)) if address.starts_with("0x") => place,
            _ => label.strip_prefix("in ").and_then(|rest| rest.split(',').next()).unwrap_or(label),
        };
        self.nodes.push(Node { label, depth, start, bytes });
        self.open.push((number(callers)?, start));
        while self.open.pop_if(|(left, _)| *left == 0).is_some() {}
        Ok(())
    }
}

fn read<'a>(input: &Input<'a>) -> Result<Vec<Snapshot<'a>>> {
    let mut snapshots = Vec::<Snapshot>::new();
    let mut is_whole = false;
    input.each_line(|line| {
        match (line.split_once('=').unwrap_or((line, "")), snapshots.last_mut()) {
            (("snapshot", _), last) => {
                ensure!(last.is_none() || is_whole, "the snapshot before this one is cut short");
                snapshots.push(Snapshot::default());
                is_whole = false;
            }
            (_, None) | (("mem_heap_extra_B" | "mem_stacks_B", _), _) => {}
            (("time", value), Some(snapshot)) => snapshot.time = number(value)?,
            (("mem_heap_B", value), Some(snapshot)) => snapshot.bytes = number(value)?,
            (("heap_tree", sort), Some(snapshot)) => (snapshot.is_peak, is_whole) = (sort == "peak", sort == "empty"),
            (_, Some(snapshot)) => {
                snapshot.add_node(line.strip_prefix('n').context("this is no line of a heap profile")?)?;
                is_whole = snapshot.open.is_empty();
            }
        }
        Ok(())
    })?;
    ensure!(is_whole, "{} is cut short", input.path.display());
    Ok(snapshots)
}

pub fn draw(input: &Input, unit: &str) -> Result<String> {
    let snapshots = read(input)?;
    let unit = match unit {
        "B" => "bytes allocated and freed",
        "i" => "instructions",
        _ => "milliseconds",
    };
    let detailed = || snapshots.iter().enumerate().filter(|(_, snapshot)| !snapshot.nodes.is_empty());
    let first = detailed().max_by_key(|(_, snapshot)| (snapshot.is_peak, snapshot.bytes)).map(|(index, _)| index);
    let peak = snapshots.iter().map(|snapshot| snapshot.bytes).max().unwrap_or(0);
    let mut page = format!(
        "<p class=\"details\">The peak is {}, and {} are in use at the end. Choose a point to see what it holds.</p>\n",
        bytes(peak),
        bytes(snapshots.last().map_or(0, |last| last.bytes))
    );
    timeline(&mut page, &snapshots, peak, first, unit)?;
    for (index, snapshot) in detailed() {
        let hidden = if first == Some(index) { "" } else { " hidden" };
        let (held, time) = (bytes(snapshot.bytes), grouped(snapshot.time));
        let title = if snapshot.is_peak { "The peak".into() } else { format!("Snapshot {index}") };
        writeln!(page, r#"<section id="s{index}"{hidden}><h2>{title}: {held}, after {time} {unit}</h2>"#)?;
        flame_graph(&mut page, &snapshot.nodes)?;
        page += "<table><thead><tr><th>bytes<th>allocated in</thead>\n";
        for node in snapshot.nodes.iter().filter(|node| node.depth == 1 && node.bytes != 0) {
            writeln!(page, "<tr>{}<th>{}", figure(node.bytes, snapshot.bytes), escape(node.label))?;
        }
        page += "</table></section>\n";
    }
    Ok(page)
}

/// `1.5 M`.
fn brief(value: u64) -> String {
    let thousands = value.max(1).ilog(1000);
    let digits = format!("{:.1}", fraction(value, 1000u64.pow(thousands)));
    format!("{}{}", digits.trim_end_matches(".0"), ["", " k", " M", " G", " T", " P", " E"][thousands as usize])
}

/// Round numbers from zero up to `most`.
fn ticks(most: u64) -> impl Iterator<Item = u64> {
    let power = 10u64.pow((most / TICKS).max(1).ilog10());
    let step = [5, 2].map(|it| it * power).into_iter().find(|&step| step <= most / TICKS).unwrap_or(power);
    (0..=most / step).map(move |index| index * step)
}

fn timeline(page: &mut String, snapshots: &[Snapshot], peak: u64, chosen: Option<usize>, unit: &str) -> Result<()> {
    let end = snapshots.iter().map(|snapshot| snapshot.time).max().unwrap_or(0);
    let (x, y) = (|time| WIDTH * fraction(time, end), |held| HEIGHT * (1.0 - fraction(held, peak)));
    let frame = format!("-{MARGIN} -14 {} {}", WIDTH + 1.5 * MARGIN, HEIGHT + 58.0);
    writeln!(page, r#"<svg id="timeline" viewBox="{frame}" aria-label="Heap use over time">"#)?;
    for held in ticks(peak) {
        let (y, label) = (y(held), brief(held) + if held < 1000 { " B" } else { "B" });
        writeln!(
            page,
            r#"<path class="rule" d="M0 {y:.1}h{WIDTH}"/><text class="side" x="-10" y="{y:.1}">{label}</text>"#
        )?;
    }
    for time in ticks(end) {
        writeln!(page, r#"<text x="{:.1}" y="{HEIGHT}" dy="20">{}</text>"#, x(time), brief(time))?;
    }
    let points: String = snapshots.iter().map(|it| format!("{:.1},{:.1} ", x(it.time), y(it.bytes))).collect();
    writeln!(page, r#"<text x="{}" y="{HEIGHT}" dy="40">{unit}</text>"#, WIDTH / 2.0)?;
    writeln!(page, r#"<polygon points="0,{HEIGHT} {points}{WIDTH},{HEIGHT}"/><polyline points="{points}"/>"#)?;
    for (index, snapshot) in snapshots.iter().enumerate().filter(|(_, snapshot)| !snapshot.nodes.is_empty()) {
        let (x, y, held) = (x(snapshot.time), y(snapshot.bytes), bytes(snapshot.bytes));
        let class = if chosen == Some(index) { "chosen" } else { "" };
        let mark = format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="5"/>"#);
        writeln!(page, r##"<a href="#s{index}" class="{class}"><title>{held}</title>{mark}</a>"##)?;
    }
    Ok(writeln!(page, "</svg>")?)
}

fn flame_graph(page: &mut String, nodes: &[Node]) -> Result<()> {
    let (all, rows) = (nodes[0].bytes, nodes.iter().map(|node| node.depth + 1).max().unwrap_or(0));
    *page += "<p class=\"details\">Under each function are its callers. Choose one to enlarge it.</p>\n";
    writeln!(page, r#"<div class="flames" style="--rows:{rows}">"#)?;
    for &Node { label, depth, start, bytes: held } in nodes.iter().filter(|node| node.bytes != 0) {
        // A function keeps its colour from one snapshot to the next.
        let mut hasher = DefaultHasher::new();
        label.rsplit_once(" (").map(|(function, _)| function).hash(&mut hasher);
        let (label, left, width) = (escape(label), fraction(start, all), fraction(held, all));
        let style = format!("--row:{depth};--left:{left:.6};--width:{width:.6};--hue:{}", hasher.finish() % 56);
        let title = format!("{label}\n{}, {:.1}%", bytes(held), 100.0 * width);
        writeln!(page, r#"<button style="{style}" title="{title}">{label}</button>"#)?;
    }
    Ok(writeln!(page, "</div>")?)
}
