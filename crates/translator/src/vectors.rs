//! The registers that stay in the CPU while our code runs, reached through `xsave`.

use crate::{Thread, memory};
use core::arch::{asm, x86_64::__cpuid_count};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Offsets in an `xsave` area of the standard form.
pub(crate) mod xsave {
    pub const MXCSR: usize = 24;
    pub const XMM: usize = 160;
    pub const SOFTWARE: usize = 464;
    pub const HEADER: usize = 512;
    pub const LARGEST: usize = 12 << 10;
    pub const SSE: u8 = 2;
}

#[repr(C, align(64))]
pub(crate) struct XsaveArea(pub [u8; xsave::LARGEST]);

impl XsaveArea {
    /// Saves the components in `mask`, as the program has them.
    pub fn save<'a>(room: &'a mut MaybeUninit<Self>, thread: &Thread, mask: u32, length: usize) -> &'a mut [u8] {
        // SAFETY: the area is aligned and large enough for any mask, and the part that is returned has been zeroed.
        let area = unsafe {
            let start = room.as_mut_ptr().cast::<u8>();
            start.write_bytes(0, length.min(xsave::LARGEST));
            asm!("xsave64 [{}]", in(reg) start, in("eax") mask, in("edx") 0, options(nostack));
            core::slice::from_raw_parts_mut(start, length.min(xsave::LARGEST))
        };
        area[xsave::XMM..][..256].copy_from_slice(thread.xmm.as_flattened());
        area[xsave::HEADER] |= xsave::SSE;
        area
    }
}

/// Components of the area.
const YMM: usize = 2;
const MASKS: usize = 5;
const ZMM: usize = 6;
const HIGH_ZMM: usize = 7;

/// A copy of the program's 32 vector registers and 8 mask registers. Those that the CPU lacks are zero.
pub struct Vectors<'a>(&'a [u8]);

impl Vectors<'_> {
    /// `work` may change any of those registers, and `mxcsr`, since they are put back after it.
    pub fn preserved<R>(thread: &Thread, work: impl FnOnce(&Vectors) -> R) -> R {
        const COMPONENTS: u32 = 0xe6;
        const LENGTH: usize = 2688;
        let mut room = MaybeUninit::uninit();
        let area = XsaveArea::save(&mut room, thread, COMPONENTS, LENGTH);
        let result = work(&Vectors(area));
        // SAFETY: the area is as it was saved.
        unsafe { memory::memtether_xrstor(area.as_ptr(), COMPONENTS) };
        result
    }

    fn part(&self, component: usize, index: usize, size: usize) -> &[u8] {
        static OFFSETS: [AtomicU32; 8] = [const { AtomicU32::new(0) }; 8];
        if self.0[xsave::HEADER] >> component & 1 == 0 {
            return &[0; 64][..size];
        }
        if OFFSETS[component].load(Relaxed) == 0 {
            OFFSETS[component].store(__cpuid_count(0xd, component as u32).ebx, Relaxed);
        }
        &self.0[OFFSETS[component].load(Relaxed) as usize + index * size..][..size]
    }

    pub fn vector(&self, index: usize) -> [u8; 64] {
        let mut bytes = [0; 64];
        if index < 16 {
            bytes[..16].copy_from_slice(&self.0[xsave::XMM + 16 * index..][..16]);
            bytes[16..32].copy_from_slice(self.part(YMM, index, 16));
            bytes[32..].copy_from_slice(self.part(ZMM, index, 32));
        } else {
            bytes.copy_from_slice(self.part(HIGH_ZMM, index - 16, 64));
        }
        bytes
    }

    pub fn mask(&self, index: usize) -> u64 {
        u64::from_le_bytes(self.part(MASKS, index, 8).as_chunks().0[0])
    }
}
