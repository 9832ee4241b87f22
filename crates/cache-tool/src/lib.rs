//! The cache and branch profiler of `memtether run`.
//!
//! Generated code only appends to two lists: the blocks that a thread runs, and the addresses that they access. When
//! the first is full, both are played through models of the caches and the branch predictors.
#![no_std]

extern crate alloc;

mod data;
mod geometry;
mod instructions;
mod last_level;
mod predictor;
mod profile;
mod record;
mod replay;

use core::ops::Range;
use memtether_checker::reporter;
use memtether_translator::{Emitter, Image, Launch, Signal, SystemCall, Thread, Tool};
use profile::PROFILE;
use replay::Local;

pub struct CacheTool;

impl Tool for CacheTool {
    /// It is not used, but its reservation makes the kernel map the program's memory at the same place in each run.
    fn wants_shadow(&self) -> bool {
        true
    }

    fn wants_whole_blocks(&self) -> bool {
        true
    }

    fn start(&'static self, launch: &'static Launch) {
        memtether_tool_kit::start_reporter(launch);
        PROFILE.lock().start(launch);
    }

    fn image_loaded(&self, image: &Image) {
        PROFILE.lock().add_image(image);
    }

    fn code_unmapped(&self, range: Range<usize>) {
        PROFILE.lock().remove_images(range);
    }

    fn thread_started(&self, thread: &mut Thread, _: Range<usize>) {
        Local::start(thread);
    }

    fn instrument(&self, code: &mut Emitter) {
        record::instrument(code);
    }

    fn before_system_call(&self, thread: &mut Thread, call: &SystemCall) {
        if call.number == memtether_sys::linux::__NR_exit {
            replay::drain(thread);
        }
    }

    fn forked(&self, thread: &mut Thread) {
        replay::drain(thread);
        PROFILE.lock().clear_counts();
    }

    fn crashed(&self, thread: &mut Thread, _: &Signal) {
        self.exiting(thread, &[], 0);
    }

    fn exiting(&self, thread: &mut Thread, others: &[&Thread], status: i32) -> i32 {
        others.iter().copied().chain([&*thread]).for_each(replay::drain);
        let profile = PROFILE.lock().finish();
        reporter::send_cache_profile(profile);
        status
    }
}
