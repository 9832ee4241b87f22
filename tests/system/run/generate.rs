//! Seeded random instructions, wrapped in functions that load their state from `STATE` and store it back.

use std::collections::BTreeMap;

use iced_x86::{
    Code, CpuidFeature, Decoder, Encoder, FlowControl, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic,
    OpKind, Register,
};

pub const CODE: u64 = 0x100_0000;
/// The layout is `struct state` in driver.c.
pub const STATE: u64 = 0x200_0000;
const VECTORS: u64 = 128;
const MASKS: u64 = VECTORS + 32 * 64;
pub const MEMORY: u64 = MASKS + 64;
const CONDITIONS: u64 = MEMORY + 128;
const FLAGS: u64 = CONDITIONS + 16;

pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.next() as usize % choices.len()]
    }

    /// Random bytes behind a plausible start. Few of them decode.
    fn bytes(&mut self) -> Vec<u8> {
        let [a, b, c, d, ..] = self.next().to_le_bytes();
        let prefix = *self.pick::<&[u8]>(&[&[], &[], &[0x66], &[0xf2], &[0xf3]]);
        let rex = &[0x40 | a & 15][..self.next() as usize % 2];
        let map = *self.pick::<&[u8]>(&[&[], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]]);
        let no_second = if d & 1 == 0 { 0x78 } else { 0 };
        let mut bytes = match self.next() % 4 {
            0 => vec![0xc4, a & 0xe0 | (1 + d % 3), b | no_second],
            1 => vec![0x62, a & 0xf0 | (1 + d % 3), b | 4 | no_second, c & !0x10 | no_second & 8],
            _ => [prefix, rex, map].concat(),
        };
        bytes.extend([self.next(), self.next()].map(u64::to_le_bytes).as_flattened());
        bytes
    }
}

pub fn registers_of(instruction: &Instruction) -> Vec<Register> {
    InstructionInfoFactory::new().info(instruction).used_registers().iter().map(|used| used.register()).collect()
}

pub fn has_memory(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Whether its results depend on nothing but the state, and it touches nothing else.
fn is_pure(instruction: &Instruction) -> bool {
    use {CpuidFeature::*, Mnemonic::*};
    let is_ordinary = |register: &Register| {
        register.is_gpr() && register.full_register() != Register::RSP
            || register.is_vector_register()
            || register.is_k()
            || register.is_mm()
            || register.is_st()
    };
    let is_worldly = |feature: &CpuidFeature| {
        [
            TSC, RDTSCP, RDRAND, RDSEED, RDPID, RDPRU, CPUID, XSAVE, XSAVEC, XSAVEOPT, FXSR, FSGSBASE, PKU, CET_SS,
            MONITORX, CLZERO, WAITPKG, RTM, HLE_or_RTM, MOVDIR64B,
        ]
        .contains(feature)
    };
    instruction.flow_control() == FlowControl::Next
        && !instruction.is_privileged()
        && !instruction.is_string_instruction()
        && !instruction.is_vsib()
        && instruction.memory_size().size() <= 64
        && registers_of(instruction).iter().all(is_ordinary)
        && !instruction.cpuid_features().iter().any(is_worldly)
        && !matches!(
            instruction.mnemonic(),
            Sgdt | Sidt
                | Sldt
                | Str
                | Smsw
                | Lar
                | Lsl
                | Verr
                | Verw
                | Std
                | Xlatb
                | Fnstenv
                | Fldenv
                | Fldcw
                | Ldmxcsr
                | Vldmxcsr
                | Maskmovq
                | Maskmovdqu
                | Vmaskmovdqu
                | Rdpmc
        )
        && !(matches!(instruction.mnemonic(), Bt | Bts | Btr | Btc)
            && has_memory(instruction)
            && instruction.op1_kind() == OpKind::Register)
}

fn field(offset: u64) -> MemoryOperand {
    MemoryOperand::with_displ(STATE + offset, 8)
}

/// A few of each form of instruction that random bytes lead to, with any memory operand at the state's memory.
pub fn forms(random: &mut Random, attempts: usize, each: usize) -> Vec<Instruction> {
    let mut found: BTreeMap<(Code, bool), Vec<Instruction>> = BTreeMap::new();
    for _ in 0..attempts {
        let mut instruction = Decoder::new(64, &random.bytes(), 0).decode();
        if instruction.is_invalid()
            || found.get(&(instruction.code(), has_memory(&instruction))).is_some_and(|it| it.len() == each)
        {
            continue;
        }
        if has_memory(&instruction) && instruction.mnemonic() != Mnemonic::Lea {
            instruction.set_segment_prefix(Register::None);
            instruction.set_memory_base(*random.pick(&[Register::RIP, Register::None]));
            instruction.set_memory_index(Register::None);
            instruction.set_memory_index_scale(1);
            instruction.set_memory_displacement64(STATE + MEMORY);
            instruction.set_memory_displ_size(8);
        }
        if is_pure(&instruction) && Encoder::new(64).encode(&instruction, CODE).is_ok() {
            found.entry((instruction.code(), has_memory(&instruction))).or_default().push(instruction);
        }
    }
    found.into_values().flatten().collect()
}

/// Where a register is in the state, and how many bytes of it are loaded.
pub fn place(register: Register) -> Option<(u64, usize)> {
    let number = register.full_register().number() as u64;
    match register {
        _ if register.is_gpr() => Some((8 * number, 8)),
        _ if register.is_k() => Some((MASKS + 8 * number, 8)),
        _ if register.is_vector_register() => Some((VECTORS + 64 * number, register.size())),
        _ => None,
    }
}

/// The instructions that load a register from the state, and store it.
fn transfers(register: Register) -> Option<[Instruction; 2]> {
    let (offset, _) = place(register)?;
    let number = register.number() as u32;
    let (register, load, store) = match register {
        _ if register.is_gpr() => (register.full_register(), Code::Mov_r64_rm64, Code::Mov_rm64_r64),
        _ if register.is_k() => (register, Code::VEX_Kmovq_kr_km64, Code::VEX_Kmovq_m64_kr),
        _ if is_x86_feature_detected!("avx512bw") => {
            (Register::ZMM0 + number, Code::EVEX_Vmovups_zmm_k1z_zmmm512, Code::EVEX_Vmovups_zmmm512_k1z_zmm)
        }
        _ if number < 16 => (Register::YMM0 + number, Code::VEX_Vmovups_ymm_ymmm256, Code::VEX_Vmovups_ymmm256_ymm),
        _ => return None,
    };
    Some([
        Instruction::with2(load, register, field(offset)).ok()?,
        Instruction::with2(store, field(offset), register).ok()?,
    ])
}

/// Functions, one after another.
#[derive(Default)]
pub struct Functions {
    pub bytes: Vec<u8>,
}

impl Functions {
    fn encode(instructions: &[Instruction], start: u64) -> Vec<u8> {
        let (mut encoder, mut at) = (Encoder::new(64), start);
        instructions.iter().for_each(|instruction| at += encoder.encode(instruction, at).unwrap() as u64);
        encoder.take_buffer()
    }

    fn add(&mut self, instructions: &[Instruction]) {
        self.bytes.extend(Self::encode(instructions, CODE + self.bytes.len() as u64));
    }

    /// Returns its address. Where a step has a condition, its instruction is jumped over if that holds.
    pub fn function(&mut self, steps: &[(Option<u8>, Instruction)], keeps_flags: bool) -> u64 {
        const SETCC: [Code; 8] = [
            Code::Seto_rm8,
            Code::Setb_rm8,
            Code::Sete_rm8,
            Code::Setbe_rm8,
            Code::Sets_rm8,
            Code::Setp_rm8,
            Code::Setl_rm8,
            Code::Setle_rm8,
        ];
        let start = CODE + self.bytes.len() as u64;
        let general = (0..16).filter(|&number| number != 4).map(|number| Register::RAX + number as u32);
        let others = steps.iter().flat_map(|(_, it)| registers_of(it)).filter(|register| !register.is_gpr());
        let (loads, stores): (Vec<_>, Vec<_>) =
            general.chain(others).filter_map(transfers).map(|[a, b]| (a, b)).unzip();
        self.add(&[Instruction::with1(Code::Push_rm64, field(FLAGS)).unwrap(), Instruction::with(Code::Popfq)]);
        self.add(&loads);
        for &(condition, instruction) in steps {
            if let Some(condition) = condition {
                self.bytes.extend([0x70 | condition, Self::encode(&[instruction], CODE).len() as u8]);
            }
            self.add(&[instruction]);
        }
        if keeps_flags {
            self.add(&Vec::from_iter(
                (0..).zip(SETCC).map(|(index, code)| Instruction::with1(code, field(CONDITIONS + index)).unwrap()),
            ));
        }
        self.add(&stores);
        self.add(&[Instruction::with(Code::Retnq)]);
        start
    }
}
