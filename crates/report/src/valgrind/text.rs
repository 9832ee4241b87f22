//! Valgrind's text, without the `==PID==` that begins each line.

use memtether_finding::Frame;

use super::error::Error;
use super::flags::Settings;
use crate::frames::base_name;
use crate::words::printable;

pub fn preamble(settings: &Settings) -> [String; 2] {
    let command: Vec<_> = settings.command.iter().map(|word| printable(&word.to_string_lossy())).collect();
    let version = env!("CARGO_PKG_VERSION");
    [format!("memtether {version}, standing in for {}", settings.tool.name), format!("Command: {}", command.join(" "))]
}

pub fn error(error: &Error, settings: &Settings) -> String {
    let (begin, end) = &settings.markers;
    let mut lines = Vec::from_iter((!begin.is_empty()).then(|| begin.clone()));
    let auxiliary = error.auxiliary.iter().map(|(what, stack)| (format!(" {what}"), stack));
    for (what, stack) in [(error.what.clone(), &error.stack)].into_iter().chain(auxiliary) {
        lines.push(what);
        for (index, frame) in stack.iter().take(settings.num_callers).enumerate() {
            let word = if index == 0 { "at" } else { "by" };
            let function = function(frame, settings).unwrap_or("???");
            lines.push(format!("   {word} {}: {function}{}", address(frame), place(frame, settings)));
        }
    }
    lines.push(String::new());
    lines.extend((!end.is_empty()).then(|| end.clone()));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

pub fn time(elapsed: std::time::Duration) -> String {
    let seconds = elapsed.as_secs();
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    format!("{days:02}:{hours:02}:{minutes:02}:{:02}.{:03} ", seconds % 60, elapsed.subsec_millis())
}

pub fn address(frame: &Frame) -> String {
    format!("0x{:X}", frame.address.map_or(0, |address| address.0))
}

pub fn function<'a>(frame: &'a Frame, settings: &Settings) -> Option<&'a str> {
    let name = if settings.demangle || frame.symbol.is_empty() { &frame.function } else { &frame.symbol };
    (!name.is_empty()).then_some(name)
}

fn place(frame: &Frame, settings: &Settings) -> String {
    let cut = settings.fullpath_after.iter().find_map(|after| Some(frame.file.split_once(after)?.1));
    let file = if settings.fullpath_after.is_empty() { base_name(&frame.file) } else { cut.unwrap_or(&frame.file) };
    match frame.line {
        0 if frame.module.is_empty() => String::new(),
        0 => format!(" (in {})", frame.module),
        line => format!(" ({file}:{line})"),
    }
}
