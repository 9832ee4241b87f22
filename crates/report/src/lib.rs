//! Turns what the engines found into what people and their tools read.
//!
//! A checked process sends raw findings to `reporter`, which runs them through `symbols`, `prose` and `suppress`, and
//! writes JSON Lines and `text`. `merge` reads those lines back, from many processes, for the `formats`.
#![forbid(unsafe_code)]

mod answers;
mod atomics;
mod blame;
mod cache_profile;
mod events;
mod expression;
mod formats;
mod frames;
mod heap_profile;
mod merge;
mod output;
mod pages;
mod pattern;
mod prose;
mod reporter;
mod source;
mod suppress;
mod symbols;
mod tally;
mod text;
mod valgrind;
mod words;

pub use merge::report_main;
pub use pattern::literal as literal_pattern;
pub use reporter::{reporter_main, serve};
pub use source::attach_source;
pub use symbols::Symbolizer;
pub use text::{Style, render_text};
pub use valgrind::valgrind_main;

/// For tests: a function that gives the same run of numbers each time, each below its argument.
#[cfg(test)]
fn seeded() -> impl FnMut(usize) -> usize {
    let mut random = fastrand::Rng::with_seed(1);
    move |below| random.usize(..below)
}
