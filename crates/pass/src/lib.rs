//! The LLVM pass that compiles checks into a program.
//!
//! It runs three times. [`source`] records what the optimiser would destroy, [`simplified`] clears the way for the
//! vectoriser, and [`optimized`] adds the checks themselves to the code that is left.

mod annotations;
mod assembly;
mod bounds;
mod cfg;
mod globals;
mod guards;
mod leaks;
mod library;
mod locals;
mod optimized;
mod pointers;
mod races;
mod runtime;
mod simplified;
mod source;
mod undefined;
mod uninit;
mod unit;
mod variables;

use memtether_llvm::{Analyses, Module, Stage};
use unit::Unit;

/// Bitcode that is compiled again, as with `-save-temps`, must not be checked twice.
const FINISHED: &str = "memtether.finished";
const STARTED: &str = "memtether.started";

// SAFETY: the name is ours, and the bridge declares it with these types.
#[unsafe(no_mangle)]
extern "C" fn memtether_run(stage: Stage, module: Module, analyses: Analyses, optimizes: bool) {
    if module.is_marked(FINISHED) || !is_supported(module.target()) {
        return;
    }
    let unit = Unit::new(module, analyses, optimizes);
    match stage {
        Stage::Source if module.mark(STARTED) => source::run(&unit),
        Stage::Simplified if optimizes => simplified::run(&unit),
        Stage::Optimized if module.mark(FINISHED) => optimized::run(&unit),
        _ => {}
    }
}

/// One command may also compile for a device, such as a GPU.
fn is_supported(target: &[u8]) -> bool {
    target.starts_with(b"x86_64-") && !target.ends_with(b"x32")
}
