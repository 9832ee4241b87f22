//! Valgrind's XML, protocol 4, in the pieces in which it is sent while the program runs.

use std::time::Duration;

use memtether_finding::Frame;
use nix::sys::signal::Signal;

use super::error::Error;
use super::flags::Settings;
use super::text;
use crate::formats::escape;

fn leaf(name: &str, value: impl ToString) -> String {
    format!("<{name}>{}</{name}>\n", escape(&value.to_string()))
}

fn node(name: &str, children: impl IntoIterator<Item = String>) -> String {
    let children = String::from_iter(children);
    format!("<{name}>\n{}</{name}>\n", children.lines().map(|line| format!("  {line}\n")).collect::<String>())
}

pub fn opening(settings: &Settings, pid: u32, parent: u32) -> String {
    let command = |name, words: Vec<String>| {
        node(name, words.iter().enumerate().map(|(index, word)| leaf(if index == 0 { "exe" } else { "arg" }, word)))
    };
    let own = std::env::args_os().take(1).map(|name| name.to_string_lossy().into_owned()).chain(settings.flags.clone());
    let program = settings.command.iter().map(|word| word.to_string_lossy().into_owned());
    // Valgrind documents the comment as a fragment of XML.
    let comment = settings.xml_comment.iter().map(|comment| format!("<usercomment>{comment}</usercomment>\n"));
    [
        "<?xml version=\"1.0\"?>\n\n<valgrindoutput>\n".into(),
        leaf("protocolversion", 4) + &leaf("protocoltool", settings.tool.name),
        node("preamble", text::preamble(settings).map(|line| leaf("line", line))),
        leaf("pid", pid) + &leaf("ppid", parent) + &leaf("tool", settings.tool.name) + &String::from_iter(comment),
        node("args", [command("vargv", own.collect()), command("argv", program.collect())]),
        status("RUNNING", Duration::ZERO),
    ]
    .join("\n")
}

pub fn status(state: &str, elapsed: Duration) -> String {
    node("status", [leaf("state", state), leaf("time", text::time(elapsed))]) + "\n"
}

pub fn error(error: &Error, unique: usize, settings: &Settings) -> String {
    let mut children = vec![leaf("unique", format!("{unique:#x}")), leaf("tid", 1), leaf("kind", error.kind)];
    children.push(match error.leaked {
        Some((bytes, blocks)) => {
            node("xwhat", [leaf("text", &error.what), leaf("leakedbytes", bytes), leaf("leakedblocks", blocks)])
        }
        None => leaf("what", &error.what),
    });
    children.push(stack(&error.stack, settings));
    for (what, frames) in &error.auxiliary {
        children.push(leaf("auxwhat", what));
        children.extend((!frames.is_empty()).then(|| stack(frames, settings)));
    }
    if settings.gen_suppressions {
        let suppression = &error.suppression;
        let head = [leaf("sname", "insert_a_suppression_name_here"), leaf("skind", &suppression.kind)];
        let extra = suppression.extra.iter().map(|extra| leaf("skaux", extra));
        let frames = suppression.frames.iter().map(|(key, name)| node("sframe", [leaf(key, name)]));
        children.push(node(
            "suppression",
            head.into_iter().chain(extra).chain(frames).chain([leaf("rawtext", suppression)]),
        ));
    }
    node("error", children) + "\n"
}

fn stack(frames: &[Frame], settings: &Settings) -> String {
    let unknown = [Frame::default()];
    let frames = if frames.is_empty() { &unknown } else { frames };
    let frames = frames.iter().take(settings.num_callers).map(|frame| {
        let mut facts = vec![leaf("ip", text::address(frame))];
        facts.extend((!frame.module.is_empty()).then(|| leaf("obj", &frame.module)));
        facts.extend(text::function(frame, settings).map(|name| leaf("fn", name)));
        if frame.line != 0 {
            let (directory, file) = frame.file.rsplit_once('/').unwrap_or((".", &frame.file));
            facts.extend([leaf("dir", directory), leaf("file", file), leaf("line", frame.line)]);
        }
        node("frame", facts)
    });
    node("stack", frames)
}

pub fn fatal_signal(signal: Signal, last_stack: &[Frame], settings: &Settings) -> String {
    let facts = [leaf("tid", 1), leaf("signo", signal as i32), leaf("signame", signal), stack(last_stack, settings)];
    node("fatal_signal", facts) + "\n"
}

/// `counted` are the `unique` numbers of the errors that are not leaks.
pub fn closing<'a>(counted: &[usize], suppressions: impl Iterator<Item = (&'a String, &'a u64)>) -> String {
    let errors = counted.iter().map(|unique| node("pair", [leaf("count", 1), leaf("unique", format!("{unique:#x}"))]));
    let suppressions = suppressions.map(|(name, count)| node("pair", [leaf("count", count), leaf("name", name)]));
    format!("{}\n{}\n</valgrindoutput>\n", node("errorcounts", errors), node("suppcounts", suppressions))
}
