//! The rule for nearly every instruction: ask the processor.
//!
//! The instruction is run on copies of its operands, with their unwritten bits set in several ways. An output bit that
//! differs between the runs depends on them, so this never calls a bit unwritten wrongly. The ways include each operand's
//! least and greatest values and the one nearest the other operand, which makes it exact for sums and comparisons, and
//! for any instruction with one unwritten bit.

use super::Step;
use super::access::Operand;
use crate::effects::{self, STATUS_FLAGS};
use crate::state::{FIRST_MASK, FIRST_VECTOR, FLAGS, FlagShadow, GENERAL, Location, Part, Shadows, Value, locations};
use alloc::vec::Vec;
use core::mem::offset_of;
use core::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Release};
use memtether_sys::linux::{PROT_EXEC, PROT_READ, PROT_WRITE};
use memtether_translator::iced_x86::{
    Code, Encoder, IcedError, Instruction, InstructionInfoOptions, MemoryOperand, Mnemonic, OpKind, Register,
};
use memtether_translator::{Mutex, Reg, Thread, Vectors, memory};

/// The memory operand takes the place of the flags among the locations.
const MEMORY: Location = FLAGS;
const FLAG_BITS: u16 = FlagShadow::UNWRITTEN.flags;
const RUNS: usize = 14;
/// An instruction has at most four operands and a mask, and a few more registers by implication.
const MOST_OPERANDS: usize = 8;

type Words = [u64; 8];

/// What a routine loads before the instruction, and stores after it. Its operands are in the order of their locations.
#[repr(C, align(64))]
struct State {
    operands: [Words; MOST_OPERANDS],
    flags: u64,
    mxcsr: u32,
}

/// The address of the machine code that runs one instruction on a `State`, made on first use.
#[derive(Default)]
pub struct Routine(AtomicUsize);

impl Routine {
    const IMPOSSIBLE: usize = 1;

    fn get(&self, step: &Step) -> Option<usize> {
        if self.0.load(Acquire) == 0 {
            let code = is_suitable(step).then(|| assemble(step).ok()).flatten();
            self.0.store(code.and_then(|code| install(&code)).unwrap_or(Self::IMPOSSIBLE), Release);
        }
        Some(self.0.load(Acquire)).filter(|&address| address != Self::IMPOSSIBLE)
    }
}

/// The size of the widest vector register that the instruction names, or zero.
pub fn vector_width(instruction: &Instruction) -> usize {
    let registers = (0..instruction.op_count()).map(|index| instruction.op_register(index));
    registers.filter(|register| register.is_vector_register()).map(Register::size).max().unwrap_or(0)
}

fn has_memory(step: &Step) -> bool {
    step.instruction.mnemonic() != Mnemonic::Lea && step.instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

fn operands(step: &Step) -> impl Iterator<Item = Location> + use<> {
    locations(step.registers | u64::from(has_memory(step)) << MEMORY)
}

/// Whether it does nothing but compute, and cannot trap.
fn is_suitable(step: &Step) -> bool {
    use Mnemonic::*;
    let instruction = &step.instruction;
    let is_followed = |register: Register| Part::of(register).is_some() || register.is_segment_register();
    let has_effects = matches!(
        instruction.mnemonic(),
        Div | Idiv
            | Cpuid
            | Ldmxcsr
            | Vldmxcsr
            | Xgetbv
            | Rdpkru
            | Wrpkru
            | Rdpmc
            | Wrfsbase
            | Wrgsbase
            | Umonitor
            | Umwait
            | Tpause
            | Movdir64b
            | Enqcmd
            | Xlatb
            | Ldtilecfg
            | Xrstor
            | Xrstor64
            | Fxrstor
            | Fxrstor64
            | Lar
            | Lsl
            | Mov
    );
    // Few of the values that would be tried are near any threshold, and no program counts on a part of a float.
    let is_float = effects::is_scalar_arithmetic(instruction) && instruction.op_mask() == Register::None;
    !has_effects
        && !is_float
        && !instruction.is_privileged()
        && !instruction.is_stack_instruction()
        && operands(step).count() <= MOST_OPERANDS
        && effects::with_info(instruction, InstructionInfoOptions::NO_MEMORY_USAGE, |info| {
            info.used_registers().iter().all(|used| is_followed(used.register()))
        })
}

fn assemble(step: &Step) -> Result<Vec<u8>, IcedError> {
    // The first two need no REX prefix, which an instruction that names `ah` cannot have.
    let candidates = [Reg::Rdi, Reg::Rsi, Reg::Rbp, Reg::Rbx, Reg::R8, Reg::R9, Reg::R10, Reg::R11];
    let mut spare = candidates.into_iter().filter(|it| step.registers & u64::from(it.bit()) == 0).map(|it| it as u32);
    let [base, for_rsp] = [(); 2].map(|()| spare.next().unwrap_or(0));
    let field = |offset: usize| MemoryOperand::with_base_displ(Register::RAX + base, offset as i64);
    let rename = |register: Register| match register {
        Register::RSP => Register::RAX + for_rsp,
        Register::ESP => Register::EAX + for_rsp,
        register => register,
    };
    let (width, is_legacy) = (vector_width(&step.instruction), effects::is_legacy(&step.instruction));
    let transfers = operands(step).enumerate().filter(|&(_, location)| location != MEMORY).map(|(index, location)| {
        let number = |first: Location| (location - first) as u32;
        let (register, load, store) = match location {
            FIRST_MASK.. => (Register::K0 + number(FIRST_MASK), Code::VEX_Kmovq_kr_km64, Code::VEX_Kmovq_m64_kr),
            FIRST_VECTOR.. if is_legacy => {
                (Register::XMM0 + number(FIRST_VECTOR), Code::Movups_xmm_xmmm128, Code::Movups_xmmm128_xmm)
            }
            FIRST_VECTOR.. if width <= 32 && number(FIRST_VECTOR) < 16 => {
                (Register::YMM0 + number(FIRST_VECTOR), Code::VEX_Vmovups_ymm_ymmm256, Code::VEX_Vmovups_ymmm256_ymm)
            }
            FIRST_VECTOR.. => (
                Register::ZMM0 + number(FIRST_VECTOR),
                Code::EVEX_Vmovups_zmm_k1z_zmmm512,
                Code::EVEX_Vmovups_zmmm512_k1z_zmm,
            ),
            _ => (rename(Register::RAX + number(0)), Code::Mov_r64_rm64, Code::Mov_rm64_r64),
        };
        let place = field(index * size_of::<Words>());
        Ok((Instruction::with2(load, register, place)?, Instruction::with2(store, place, register)?))
    });
    let (loads, stores): (Vec<_>, Vec<_>) = transfers.collect::<Result<_, IcedError>>()?;

    let mut subject = step.instruction;
    subject.set_has_lock_prefix(false);
    for index in (0..subject.op_count()).filter(|&index| step.instruction.op_kind(index) == OpKind::Register) {
        subject.set_op_register(index, rename(subject.op_register(index)));
    }
    subject.set_memory_base(rename(subject.memory_base()));
    if has_memory(step) {
        subject.set_segment_prefix(Register::None);
        subject.set_memory_base(Register::RAX + base);
        subject.set_memory_index(Register::None);
        subject.set_memory_index_scale(1);
        subject.set_memory_displacement64(((operands(step).count() - 1) * size_of::<Words>()) as u64);
        subject.set_memory_displ_size(8);
    }

    let (flags, mxcsr) = (field(offset_of!(State, flags)), offset_of!(State, mxcsr));
    let (mut before, mut after) = (loads, stores);
    if (subject.rflags_read() | subject.rflags_modified()) & STATUS_FLAGS != 0 {
        before.extend([Instruction::with1(Code::Push_rm64, flags)?, Instruction::with(Code::Popfq)]);
        after.extend([Instruction::with(Code::Pushfq), Instruction::with1(Code::Pop_rm64, flags)?]);
    }
    if width != 0 {
        before.insert(0, Instruction::with1(Code::Ldmxcsr_m32, field(mxcsr))?);
        after.extend((!is_legacy).then(|| Instruction::with(Code::VEX_Vzeroupper)));
    }
    before.insert(0, Instruction::with2(Code::Mov_r64_rm64, Register::RAX + base, Register::RDI)?);
    let mut encoder = Encoder::new(64);
    for instruction in before.iter().chain([&subject]).chain(&after).chain([&Instruction::with(Code::Retnq)]) {
        encoder.encode(instruction, 0)?;
    }
    Ok(encoder.take_buffer())
}

fn install(code: &[u8]) -> Option<usize> {
    const CHUNK: usize = 256 << 10;
    static ROOM: Mutex<&mut [u8]> = Mutex::new(&mut []);
    let mut room = ROOM.lock();
    if room.len() < code.len() {
        // A block of this size is whole pages.
        let chunk = alloc::vec![0; CHUNK].leak();
        let start = chunk.as_ptr() as usize;
        // SAFETY: this only allows more.
        unsafe { memtether_sys::memory::protect(start..start + CHUNK, PROT_READ | PROT_WRITE | PROT_EXEC) }.ok()?;
        *room = chunk;
    }
    let place = room.split_off_mut(..code.len())?;
    place.copy_from_slice(code);
    Some(place.as_ptr() as usize)
}

fn words(bytes: &Value) -> Words {
    core::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
}

/// The outcome of each pair of condition codes.
fn conditions(flags: u64) -> u8 {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| (flags >> bit & 1) as u8);
    let less = sign ^ overflow;
    overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 | less << 6 | (less | zero) << 7
}

/// The operands, and how to choose values for their unwritten bits.
struct Inputs {
    values: [Words; MOST_OPERANDS],
    unwritten: [Words; MOST_OPERANDS],
    count: usize,
    /// How many words of each matter.
    length: usize,
    /// The two that are compared or combined, if they are among the operands.
    pair: [Option<usize>; 2],
    immediate: u64,
    /// The top bit of each element.
    signs: u64,
}

impl Inputs {
    fn choice(&self, run: usize, operand: usize, word: usize) -> u64 {
        let is_second = self.pair[1] == Some(operand) || self.pair[0] != Some(operand) && operand % 2 == 1;
        let opposite = if is_second { u64::MAX } else { 0 };
        let other = self.pair[usize::from(!is_second)].map_or(self.immediate, |other| self.values[other][word]);
        let other_unwritten = self.pair[usize::from(!is_second)].map_or(0, |other| self.unwritten[other][word]);
        match run {
            0 => 0,
            1 => u64::MAX,
            2 => opposite,
            3 => !opposite,
            4 => self.signs ^ opposite,
            5 => !self.signs ^ opposite,
            6 => other & !other_unwritten,
            7 => (other & !other_unwritten).wrapping_neg(),
            8 => self.signs,
            9 => !self.signs,
            // As floats of any size, these are vast and finite.
            10 => 0x7b7b_7b7b_7b7b_7b7b ^ opposite & self.signs,
            11 => 0xfbfb_fbfb_fbfb_fbfb ^ opposite & self.signs,
            _ => {
                let seed = (((run * MOST_OPERANDS + operand) * 8 + word) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                (seed ^ seed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(23)
            }
        }
    }
}

/// Returns false if the instruction cannot be tried.
pub fn apply(
    step: &Step,
    thread: &Thread,
    shadows: &mut Shadows,
    operand: &mut Option<Operand>,
    origin: usize,
) -> bool {
    let Some(routine) = step.trial.get(step).filter(|_| has_memory(step) == operand.is_some()) else { return false };
    let instruction = &step.instruction;
    let (flags, unwritten_flags) = (thread.flags as u64 & u64::from(FLAG_BITS), step.unwritten_flags(shadows));
    let attempt = |vectors: Option<&Vectors>| {
        let inputs = gather(step, thread, shadows, operand.as_ref(), vectors);
        run(routine, &inputs, flags, unwritten_flags)
    };
    let stays_in_xmm = step.registers & !GENERAL == 0 || effects::is_legacy(instruction);
    let outcome = if stays_in_xmm { attempt(None) } else { Vectors::preserved(thread, |it| attempt(Some(it))) };
    let Some((differences, flag_shadow)) = outcome else { return false };
    let lane = if effects::is_scalar_arithmetic(instruction) { 8 } else { vector_width(instruction).max(8) };
    for (location, difference) in operands(step).zip(differences) {
        let shadow: Value = *difference.map(u64::to_le_bytes).as_flattened().as_array().expect("eight words");
        if let Some(operand) = operand.as_mut().filter(|operand| location == MEMORY && operand.access.writes) {
            (operand.shadow, operand.origin) = (shadow, origin);
            operand.ignore_mask();
        } else if let Some(part) = step.outputs.iter().find(|part| part.location == location) {
            let whole = Part { location, offset: 0, size: part.register_size() };
            shadows.set(whole, &shadow[..lane], origin);
        }
    }
    if instruction.rflags_modified() & STATUS_FLAGS != 0 {
        shadows.set_flags(flag_shadow, origin);
    }
    true
}

fn gather(
    step: &Step,
    thread: &Thread,
    shadows: &Shadows,
    operand: Option<&Operand>,
    vectors: Option<&Vectors>,
) -> Inputs {
    let instruction = &step.instruction;
    let index_of = |position: u32| {
        let location = match instruction.op_kind(position) {
            OpKind::Memory => MEMORY,
            _ => Part::of(instruction.op_register(position))?.location,
        };
        operands(step).position(|other| other == location)
    };
    let first = u32::from(!effects::is_legacy(instruction) && instruction.op_count() >= 3);
    let element = match instruction.memory_size().element_size() {
        size @ (1 | 2 | 4 | 8) => size,
        _ => instruction.op0_register().size().clamp(1, 8),
    };
    let mut inputs = Inputs {
        values: [[0; 8]; MOST_OPERANDS],
        unwritten: [[0; 8]; MOST_OPERANDS],
        count: operands(step).count(),
        length: vector_width(instruction).max(operand.map_or(8, |operand| operand.access.size)).div_ceil(8),
        pair: [index_of(first), index_of(first + 1)],
        // `inc` and `dec` imply theirs.
        immediate: instruction.try_immediate(1).unwrap_or(1),
        signs: (u64::MAX / (u64::MAX >> (64 - 8 * element))) << (8 * element - 1),
    };
    if matches!(instruction.mnemonic(), Mnemonic::Cmpxchg | Mnemonic::Cmpxchg8b | Mnemonic::Cmpxchg16b) {
        inputs.pair[1] = Some(0);
    }
    for (index, location) in operands(step).enumerate() {
        let mut value = [0; 64];
        match (location, operand, vectors) {
            (MEMORY, Some(operand), _) => {
                // A mask may keep the instruction off a page that is not there.
                if memory::read_bytes(operand.address, &mut value[..operand.access.size]).is_err() {
                    for (offset, byte) in value[..operand.access.size].iter_mut().enumerate() {
                        *byte = memory::read(operand.address.wrapping_add(offset)).unwrap_or(0);
                    }
                }
            }
            (FIRST_MASK.., _, Some(vectors)) => {
                value[..8].copy_from_slice(&vectors.mask(location - FIRST_MASK).to_le_bytes())
            }
            (FIRST_VECTOR.., _, Some(vectors)) => value = vectors.vector(location - FIRST_VECTOR),
            (FIRST_VECTOR.., _, None) => value[..16].copy_from_slice(&thread.xmm()[location - FIRST_VECTOR]),
            _ => value[..8].copy_from_slice(&thread.registers()[location].to_le_bytes()),
        }
        inputs.values[index] = words(&value);
        inputs.unwritten[index] =
            words(operand.filter(|_| location == MEMORY).map_or_else(|| shadows.whole(location), |it| &it.shadow));
    }
    inputs
}

/// Returns the bits of each operand, and the flags, that differed between runs. The processor may refuse.
fn run(
    routine: usize,
    inputs: &Inputs,
    flags: u64,
    unwritten_flags: u16,
) -> Option<([Words; MOST_OPERANDS], FlagShadow)> {
    /// With every exception masked.
    const MXCSR: u32 = 0x1f80;
    /// Between them, these make each condition true and false.
    const FLAG_CHOICES: [u16; 6] = [0, FLAG_BITS, 0x080, 0x801, 0x044, 0x891];
    let mut state = State { operands: inputs.values, flags: 0, mxcsr: MXCSR };
    let (mut first, mut first_flags) = (inputs.values, 0);
    let (mut differences, mut flag_shadow) = ([[0; 8]; MOST_OPERANDS], FlagShadow::default());
    let each_word = || (0..inputs.count).flat_map(|operand| (0..inputs.length).map(move |word| (operand, word)));
    for run in 0..RUNS {
        each_word().for_each(|(operand, word)| {
            let (value, unwritten) = (inputs.values[operand][word], inputs.unwritten[operand][word]);
            state.operands[operand][word] =
                if unwritten == 0 { value } else { value & !unwritten | inputs.choice(run, operand, word) & unwritten };
        });
        state.flags =
            flags & !u64::from(unwritten_flags) | u64::from(FLAG_CHOICES[run % FLAG_CHOICES.len()] & unwritten_flags);
        // SAFETY: `assemble` makes a routine that touches only the state and registers.
        unsafe { memory::attempt(routine, &raw mut state as usize) }.then_some(())?;
        if run == 0 {
            (first, first_flags) = (state.operands, state.flags);
        }
        each_word().for_each(|(operand, word)| {
            differences[operand][word] |= state.operands[operand][word] ^ first[operand][word]
        });
        flag_shadow.flags |= (state.flags ^ first_flags) as u16 & FLAG_BITS;
        flag_shadow.conditions |= conditions(state.flags) ^ conditions(first_flags);
    }
    Some((differences, flag_shadow))
}
