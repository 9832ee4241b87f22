//! Signal frames on the program's stack, in the kernel's layout.

use super::{Action, Signal};
use crate::memory::{self, Plain};
use crate::switch::{DIRECTION_FLAG, USUAL_FLAGS};
use crate::tool::tool;
use crate::vectors::{XsaveArea, xsave};
use crate::{Reg, Thread, Variant};
use core::arch::x86_64::{__cpuid_count, _xgetbv};
use core::mem::{MaybeUninit, offset_of};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use memtether_sys::linux::{SA_ONSTACK, SS_AUTODISARM, SS_DISABLE, SS_ONSTACK};
use memtether_sys::{Errno, errno};

pub const RESUME_FLAG: usize = 1 << 16;
/// The flags that a handler may change in its context.
const RESTORED_FLAGS: usize = 0x4_0cd5;
const RED_ZONE: usize = 128;
const XSAVE_MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
/// Components of the `xsave` area.
const PROTECTION_KEYS: u32 = 1 << 9;
const TILE_DATA: u32 = 1 << 18;

/// The kernel's `ucontext`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Context {
    features: usize,
    link: usize,
    stack: [usize; 3],
    registers: [usize; 16],
    pub pc: usize,
    pub flags: usize,
    segments: usize,
    pub trap: [usize; 4],
    xsave_area: usize,
    /// The kernel leaves these alone. The first two say which variant to go on in, and at which `pc` that holds.
    reserved: [usize; 8],
    pub mask: u64,
}

impl Context {
    pub fn register(&mut self, register: Reg) -> &mut usize {
        const PLACES: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];
        &mut self.registers[PLACES[register as usize]]
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Frame {
    restorer: usize,
    context: Context,
    info: [usize; 16],
}

// SAFETY: it is nothing but words.
unsafe impl Plain for Context {}
// SAFETY: it is nothing but words.
unsafe impl Plain for Frame {}

/// The size of the `xsave` area in the kernel's latest frame, above the mask of its components.
static LAYOUT: AtomicU64 = AtomicU64::new(0);

/// The area grows when the program gets leave to use AMX.
pub fn note_layout(context: &Context) {
    // SAFETY: the kernel has just written the area, on our own stack.
    let [magic, _, mask, _, size] = unsafe { ((context.xsave_area + xsave::SOFTWARE) as *const [u32; 5]).read() };
    if magic == XSAVE_MAGIC[0] {
        LAYOUT.fetch_max(u64::from(size) << 32 | u64::from(mask), Relaxed);
    }
}

fn layout() -> (usize, u32) {
    if LAYOUT.load(Relaxed) == 0 {
        // SAFETY: the engine does not start without `xsave`.
        let mask = unsafe { _xgetbv(0) } as u32 & !TILE_DATA;
        let components = (2..32).filter(|component| mask >> component & 1 == 1).map(|it| __cpuid_count(0xd, it));
        let size = components.map(|it| it.ebx + it.eax).max().unwrap_or(xsave::HEADER as u32 + 64);
        LAYOUT.fetch_max(u64::from(size) << 32 | u64::from(mask), Relaxed);
    }
    let layout = LAYOUT.load(Relaxed);
    ((layout >> 32) as usize, layout as u32)
}

pub fn is_on_alternate_stack(thread: &Thread) -> bool {
    let [start, flags, size] = thread.signals.alternate_stack;
    flags as u32 & SS_AUTODISARM == 0 && thread[Reg::Rsp].wrapping_sub(start + 1) < size
}

/// The `stack_t` that the program is told of.
pub fn alternate_stack(thread: &Thread) -> [usize; 3] {
    let [start, flags, size] = thread.signals.alternate_stack;
    let state = match size {
        0 => SS_DISABLE,
        _ if is_on_alternate_stack(thread) => SS_ONSTACK,
        _ => 0,
    };
    [start, flags | state as usize, size]
}

/// Saves the thread's state on its stack, and starts the handler.
pub fn push(
    thread: &mut Thread,
    signal: &Signal,
    [function, flags, restorer, _]: Action,
    mask: u64,
) -> Result<(), Errno> {
    const HAS_XSAVE_AND_STRICT_SS: usize = 7;
    const USER_SEGMENTS: usize = 0x2b << 48 | 0x33;
    let stack @ [start, state, size] = alternate_stack(thread);
    let switches = flags as u32 & SA_ONSTACK != 0 && state as u32 & (SS_DISABLE | SS_ONSTACK) == 0;
    let top = if switches { start + size } else { thread[Reg::Rsp].wrapping_sub(RED_ZONE) };
    let (length, components) = layout();
    let xsave_area = top.wrapping_sub(length + 4) & !63;
    let address = (xsave_area.wrapping_sub(size_of::<Frame>()) & !15).wrapping_sub(8);
    if (switches || is_on_alternate_stack(thread)) && address <= start {
        return Err(Errno(errno::ENOMEM));
    }
    let mut room = MaybeUninit::uninit();
    let area = XsaveArea::save(&mut room, thread, components, length + 4);
    let software = [XSAVE_MAGIC[0], length as u32 + 4, components, 0, length as u32].map(u32::to_le_bytes);
    area[xsave::SOFTWARE..][..20].copy_from_slice(software.as_flattened());
    area[length..].copy_from_slice(&XSAVE_MAGIC[1].to_le_bytes());
    memory::write_bytes(xsave_area, area)?;

    let mut context = Context {
        features: HAS_XSAVE_AND_STRICT_SS,
        link: 0,
        stack,
        registers: [0; 16],
        pc: thread.pc,
        flags: thread.flags | if signal.is_fault() { RESUME_FLAG } else { 0 },
        segments: USER_SEGMENTS,
        trap: [signal.trap[0], signal.trap[1], mask as usize, signal.trap[3]],
        xsave_area,
        reserved: [0; 8],
        mask,
    };
    Reg::ALL.into_iter().for_each(|register| *context.register(register) = thread[register]);
    memory::write(address, &Frame { restorer, context, info: signal.info })?;
    let variant = tool().signal_delivered(thread, address..top);
    let context = address + offset_of!(Frame, context);
    memory::write(context + offset_of!(Context, reserved), &[variant as usize, thread.pc])?;

    if state as u32 & SS_AUTODISARM != 0 {
        thread.signals.alternate_stack = [0; 3];
    }
    (thread[Reg::Rdi], thread[Reg::Rsi]) = (signal.number() as usize, address + offset_of!(Frame, info));
    (thread[Reg::Rdx], thread[Reg::Rax], thread[Reg::Rsp]) = (context, 0, address);
    (thread.pc, thread.variant, thread.flags) = (function, 0, thread.flags & !DIRECTION_FLAG);
    reset_floating_point(thread, area, components)
}

fn reset_floating_point(thread: &mut Thread, area: &mut [u8], components: u32) -> Result<(), Errno> {
    const DEFAULT_MXCSR: u32 = 0x1f80;
    area[xsave::HEADER..][..64].fill(0);
    area[xsave::MXCSR..][..4].copy_from_slice(&DEFAULT_MXCSR.to_le_bytes());
    restore_floating_point(thread, area, components & !PROTECTION_KEYS)
}

fn restore_floating_point(thread: &mut Thread, area: &[u8], components: u32) -> Result<(), Errno> {
    let has_xmm = area[xsave::HEADER] & xsave::SSE != 0;
    thread.xmm.as_flattened_mut().copy_from_slice(if has_xmm { &area[xsave::XMM..][..256] } else { &[0; 256] });
    // SAFETY: callers pass an aligned area of the full size. Our own code depends on none of what is loaded.
    unsafe { memory::memtether_xrstor(area.as_ptr(), components) }.then_some(()).ok_or(Errno(errno::EINVAL))
}

/// Takes the thread's state from the frame that a handler has returned to. Gives the mask and the stack to restore.
pub fn pop(thread: &mut Thread) -> Result<(u64, [usize; 3]), Errno> {
    let mut context: Context = memory::read(thread[Reg::Rsp])?;
    let (length, components) = layout();
    let mut room = MaybeUninit::uninit();
    let area = XsaveArea::save(&mut room, thread, 0, length);
    if context.xsave_area == 0 {
        reset_floating_point(thread, area, components)?;
    } else {
        let [magic, _, saved, _, size]: [u32; 5] = memory::read(context.xsave_area + xsave::SOFTWARE)?;
        let is_extended = magic == XSAVE_MAGIC[0];
        let length = if is_extended { length.min(size as usize) } else { xsave::HEADER };
        memory::read_bytes(context.xsave_area, &mut area[..length])?;
        area[xsave::HEADER] |= if is_extended { 0 } else { 3 };
        restore_floating_point(thread, area, if is_extended { components & saved } else { 3 })?;
    }
    Reg::ALL.into_iter().for_each(|register| thread[register] = *context.register(register));
    thread.flags = thread.flags & !RESTORED_FLAGS | context.flags & RESTORED_FLAGS | USUAL_FLAGS;
    let [variant, at, ..] = context.reserved;
    (thread.pc, thread.variant) = (context.pc, if at == context.pc { variant as Variant } else { 0 });
    Ok((context.mask, context.stack))
}
