//! What an instruction reads and writes.

pub use memtether_translator::accesses::{Access, MemoryUse, Spot, is_read, is_write, with_info};

use crate::state::{FLAGS, GENERAL, Part, X87};
use memtether_translator::iced_x86::{
    Code, EncodingKind, Instruction, InstructionInfoOptions, MemorySize, Mnemonic, OpAccess, OpKind, Register,
    RflagsBits, UsedRegister,
};
use memtether_translator::{Reg, Variant};

pub const STATUS_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;

pub fn is_x87(instruction: &Instruction) -> bool {
    use memtether_translator::iced_x86::CpuidFeature::{FPU, FPU287, FPU387};
    instruction.cpuid_features().iter().any(|feature| matches!(feature, FPU | FPU287 | FPU387))
        || instruction.mnemonic() == Mnemonic::Fisttp
}

/// Whether the result is the same whatever the registers hold, as when one is subtracted from itself.
pub fn ignores_operands(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let count = instruction.op_count();
    let is_register = |index| instruction.op_kind(index) == OpKind::Register;
    match instruction.mnemonic() {
        Pcmpeqb | Pcmpeqw | Pcmpeqd | Pcmpeqq | Vpcmpeqb | Vpcmpeqw | Vpcmpeqd | Vpcmpeqq | Kxorw | Kxnorw | Sbb => {
            is_register(count - 1)
                && instruction.op_register(count - 1) == instruction.op_register(count - 2)
                && instruction.op_mask() == Register::None
        }
        _ => false,
    }
}

/// Registers, as sets of variant bits.
#[derive(Clone, Copy, Default)]
pub struct RegisterUse {
    pub read: Variant,
    /// Their earlier values are lost.
    pub replaced: Variant,
    /// They are written, but may keep some of their bits.
    pub merged: Variant,
}

impl RegisterUse {
    pub fn of(instruction: &Instruction) -> Self {
        let mut usage = Self::default();
        match instruction.mnemonic() {
            Mnemonic::Vzeroupper | Mnemonic::Nop => return usage,
            Mnemonic::Xsave | Mnemonic::Xsave64 | Mnemonic::Xsavec | Mnemonic::Xsavec64 => return usage,
            _ => {}
        }
        with_info(instruction, InstructionInfoOptions::NO_MEMORY_USAGE, |info| {
            for used in info.used_registers() {
                let Some(part) = Part::of(used.register()) else { continue };
                if is_read(access_to(instruction, used)) && !ignores_operands(instruction) {
                    usage.read |= part.bit();
                }
                match access_to(instruction, used) {
                    OpAccess::Write | OpAccess::ReadWrite if part.replaces_all() => usage.replaced |= part.bit(),
                    access if is_write(access) => usage.merged |= part.bit(),
                    _ => {}
                }
            }
        });
        if instruction.rflags_read() & STATUS_FLAGS != 0 {
            usage.read |= 1 << FLAGS;
        }
        match instruction.rflags_modified() & STATUS_FLAGS {
            0 => {}
            STATUS_FLAGS => usage.replaced |= 1 << FLAGS,
            _ => usage.merged |= 1 << FLAGS,
        }
        if is_x87(instruction) {
            usage.read |= 1 << X87;
        }
        usage
    }
}

/// The registers that the explicit memory operand's address is made of.
pub fn address_registers(instruction: &Instruction) -> impl Iterator<Item = Part> + use<> {
    let parts = [instruction.memory_base(), instruction.memory_index()].map(Part::of);
    parts.into_iter().flatten().filter(|part| part.bit() & GENERAL != 0)
}

/// An instruction that copies bits and does nothing else with them. `None` stands for its memory.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub from: Option<Part>,
    pub to: Option<Part>,
    pub size: usize,
    pub extends_sign: bool,
}

impl Move {
    pub fn of(instruction: &Instruction, memory: MemoryUse) -> Option<Self> {
        use Mnemonic::*;
        let operand = |index| match instruction.op_kind(index) {
            OpKind::Memory => Some(None),
            OpKind::Register => {
                Part::of(instruction.op_register(index)).filter(|it| it.location != Reg::Rsp as usize).map(Some)
            }
            _ => None,
        };
        let (to, from) = match instruction.mnemonic() {
            _ if matches!(memory, MemoryUse::Irregular) || instruction.op_mask() != Register::None => return None,
            Push => (None, Some(operand(0)??)),
            Pop => (Some(operand(0)??), None),
            // Between registers, these keep the upper lanes.
            Movsd | Movss | Vmovsd | Vmovss if matches!(memory, MemoryUse::None) => return None,
            Mov | Movzx | Movsx | Movsxd | Movnti | Movd | Movq | Vmovd | Vmovq | Movsd | Movss | Vmovsd | Vmovss
            | Movups | Movupd | Movaps | Movapd | Movdqa | Movdqu | Lddqu | Movntps | Movntpd | Movntdq | Movntdqa
            | Vmovups | Vmovupd | Vmovaps | Vmovapd | Vmovdqa | Vmovdqu | Vlddqu | Vmovntps | Vmovntpd | Vmovntdq
            | Vmovdqa32 | Vmovdqa64 | Vmovdqu8 | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 => (operand(0)?, operand(1)?),
            _ => return None,
        };
        let size = match (memory, instruction.memory_size().size()) {
            (MemoryUse::Plain(access), _) => access.size,
            // Forms that cannot name memory.
            (_, 0) => from?.size.min(to?.size),
            (_, size) => size,
        };
        Some(Self { from, to, size, extends_sign: matches!(instruction.mnemonic(), Movsx | Movsxd) })
    }
}

/// Whether only the low lane of a vector register is computed, and the rest is whatever a register happened to hold.
pub fn is_scalar_arithmetic(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let is_scalar =
        matches!(instruction.memory_size(), MemorySize::Float16 | MemorySize::Float32 | MemorySize::Float64);
    let moves_lanes = matches!(
        instruction.mnemonic(),
        Movss
            | Movsd
            | Vmovss
            | Vmovsd
            | Vmovsh
            | Movlpd
            | Movhpd
            | Vmovlpd
            | Vmovhpd
            | Movddup
            | Vmovddup
            | Insertps
            | Vinsertps
            | Vbroadcastss
            | Vbroadcastsd
    );
    let converts_integer =
        matches!(instruction.mnemonic(), Cvtsi2ss | Cvtsi2sd | Vcvtsi2ss | Vcvtsi2sd | Vcvtusi2ss | Vcvtusi2sd);
    instruction.op0_register().is_xmm() && !instruction.is_vsib() && (is_scalar && !moves_lanes || converts_integer)
}

pub fn is_vector(instruction: &Instruction) -> bool {
    (0..instruction.op_count())
        .map(|index| instruction.op_register(index))
        .any(|it| it.is_vector_register() || it.is_k())
}

pub fn is_legacy(instruction: &Instruction) -> bool {
    instruction.encoding() == EncodingKind::Legacy
}

pub fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.code(), Code::Call_rel32_64 | Code::Call_rm64)
}

/// Whether it loads from below the red zone. Probes of the stack are stores, or leave no value.
pub fn reads_below_stack(instruction: &Instruction) -> bool {
    (instruction.mnemonic(), instruction.op1_kind()) == (Mnemonic::Mov, OpKind::Memory)
        && (instruction.memory_base(), instruction.memory_index()) == (Register::RSP, Register::None)
        && (instruction.memory_displacement64() as isize) < -(crate::step::RED_ZONE as isize)
}

/// The decoder's tables overlook that `insertq` keeps most of its destination.
pub fn access_to(instruction: &Instruction, used: &UsedRegister) -> OpAccess {
    if instruction.mnemonic() == Mnemonic::Insertq && used.access() == OpAccess::Write {
        OpAccess::ReadWrite
    } else {
        used.access()
    }
}
