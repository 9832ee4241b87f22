//! Globals and locals, as far as symbols and debug information tell of them. Nothing is read until it is needed.

mod dwarf;
mod globals;
mod locals;

pub use locals::Recent;

use crate::state::Local;
use alloc::{sync::Arc, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::stacks::{self, Caller};
use memtether_finding::{Segment, raw};
use memtether_sys::once::Once;
use memtether_translator::{Image, ImageFile, Mutex, Thread};

/// An executable or library that has not been stripped.
struct Module {
    range: Range<usize>,
    bias: usize,
    file: ImageFile,
    globals: Once<Vec<globals::Global>>,
    index: Mutex<dwarf::Index>,
}

static MODULES: Mutex<Vec<Arc<Module>>> = Mutex::new(Vec::new());
/// No module reaches this address.
static END: AtomicUsize = AtomicUsize::new(0);

pub fn add(image: &Image) {
    if image.all_symbols().next().is_some() {
        let (range, bias, file) = (image.range.clone(), image.bias, image.file());
        END.fetch_max(range.end, Relaxed);
        MODULES.lock().push(Arc::new(Module {
            range,
            bias,
            file,
            globals: Once::new(),
            index: Mutex::new(Default::default()),
        }));
    }
}

pub fn remove(image: &Range<usize>) {
    MODULES.lock().retain(|module| module.range != *image);
    locals::forget(image);
}

fn module_at(address: usize) -> Option<Arc<Module>> {
    (address < END.load(Relaxed)).then(|| MODULES.lock().iter().find(|it| it.range.contains(&address)).cloned())?
}

/// The frame that has an address, counted from `place`, and the stack pointer of its caller.
#[inline]
fn frame_at(thread: &Thread, place: Caller, address: usize) -> Option<(Caller, usize)> {
    const DEEPEST: usize = 24;
    let local = &Local::of(thread).checker;
    (place.stack_pointer.saturating_sub(crate::step::RED_ZONE)..local.stack().end).contains(&address).then_some(())?;
    local.stack().contains(&place.stack_pointer).then_some(())?;
    let mut frame = place;
    stacks::callers(local, place).take(DEEPEST).find_map(|caller| {
        let inner = core::mem::replace(&mut frame, caller);
        (address < caller.stack_pointer).then_some((inner, caller.stack_pointer))
    })
}

/// How far a call at `place` may reach from an address, if it is in a variable.
#[inline]
pub fn room(thread: &Thread, place: Caller, address: usize) -> Option<usize> {
    if END.load(Relaxed) == 0 {
        return None;
    }
    let end = match frame_at(thread, place, address) {
        Some((frame, end)) => locals::limit(thread, frame, end, address)?,
        None => globals::limit(thread, address)?,
    };
    Some(end - address)
}

fn block(segment: Segment, bytes: Range<usize>, variable: Option<raw::Variable>) -> raw::Block {
    let (start, size) = (bytes.start as u64, bytes.len() as u64);
    raw::Block { segment, start, size, variable, allocator: Default::default(), allocated: Vec::new(), end: None }
}

pub fn describe(thread: &Thread, place: Caller, address: usize) -> Option<raw::Block> {
    let (segment, (bytes, variable)) = match frame_at(thread, place, address) {
        Some((frame, end)) => (Segment::Stack, locals::describe(thread, frame, end, address)?),
        None => (Segment::Global, globals::describe(address)?),
    };
    Some(block(segment, bytes, Some(variable)))
}

/// The stack frame that has an address in it. Of one that has been left, only its segment is known.
pub fn frame(thread: &Thread, place: Caller, address: usize) -> Option<raw::Block> {
    let local = &Local::of(thread).checker;
    let (bytes, allocated) = match frame_at(thread, place, address) {
        Some((frame, end)) => (address..end, stacks::frames(&stacks::addresses(local, frame, stacks::DEEPEST))),
        None => local.stack().contains(&address).then(|| (address..address, Vec::new()))?,
    };
    Some(raw::Block { allocated, allocator: raw::WHOLE_FRAME.into(), ..block(Segment::Stack, bytes, None) })
}
