//! The program's own instruction: copied as it is, unless it branches or depends on where it runs.

use super::assembler::{Mem, Reg, Size};
use super::branches::JMP;
use super::cache::Mark;
use super::emitter::{Builder, Emitter, restore_all, segment_base};
use super::{Arrival, Exit, Reason};
use core::arch::x86_64::_mm_crc32_u8;
use core::ops::Range;
use iced_x86::{Code, Encoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

const UD2: &[u8] = &[0x0f, 0x0b];

impl Emitter<'_, '_, '_> {
    /// Emits the instruction, so that more code can follow it. That code is not reached after a branch is taken.
    pub fn execute(&mut self) {
        self.restore();
        self.has_run = true;
        let (instruction, window) = (self.instruction(), self.block.window);
        let (pc, next, length) = (self.pc(), instruction.next_ip() as usize, instruction.len() as u8);
        let bytes = window.bytes(pc..next);
        let mut falls_through = false;
        match instruction.code() {
            Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => self.direct_branch(JMP, Arrival::Plain),
            Code::Jmp_rm64 => self.indirect_jump(),
            Code::Call_rel32_64 | Code::Call_rm64 => return self.make_call(),
            Code::Retnq => self.ret(),
            Code::Retnq_imm16 => self.return_and_drop(instruction.immediate16().into()),
            Code::Syscall => self.exit(pc, self.next_variant, Reason::SystemCall { length }),
            Code::Cpuid => self.exit(next, self.next_variant, Reason::Cpuid),
            Code::Int3 | Code::Int1 => self.exit(pc, self.next_variant, Reason::Breakpoint { length }),
            Code::Int_imm8 if instruction.immediate8() == 3 => {
                self.exit(pc, self.next_variant, Reason::Breakpoint { length });
            }
            // Any transaction may abort at once.
            Code::Xbegin_rel32 | Code::Xbegin_rel16 => {
                self.load_constant(Reg::Rax, 0);
                self.direct_branch(JMP, Arrival::Plain);
            }
            _ if is_refused(instruction) => self.raw(UD2),
            _ => falls_through = true,
        }
        self.has_left = !falls_through;
        if !falls_through {
            return;
        }
        if instruction.is_jcc_short_or_near() {
            self.direct_branch(&[0x0f, 0x80 | (instruction.condition_code() as u8 - 1)], Arrival::Plain);
        } else if instruction.flow_control() == FlowControl::ConditionalBranch {
            self.short_branch(bytes);
        } else {
            self.ordinary(instruction, bytes);
        }
    }

    fn ordinary(&mut self, instruction: &Instruction, bytes: &[u8]) {
        let register = Reg::containing(instruction.op0_register());
        let base = |segment| segment_base(segment).expect("it is fs or gs");
        let size = if instruction.op0_register().is_gpr64() { Size::Qword } else { Size::Dword };
        let has_segment = segment_base(instruction.segment_prefix()).is_some();
        match (instruction.mnemonic(), register) {
            (Mnemonic::Nop | Mnemonic::Endbr64, _) => {}
            (Mnemonic::Rdfsbase, Some(to)) => self.load(size, to, base(Register::FS)),
            (Mnemonic::Rdgsbase, Some(to)) => self.load(size, to, base(Register::GS)),
            (Mnemonic::Wrfsbase, Some(from)) => self.set_base(base(Register::FS), size, from),
            (Mnemonic::Wrgsbase, Some(from)) => self.set_base(base(Register::GS), size, from),
            (Mnemonic::Mov, _) if segment_base(instruction.op0_register()).is_some() => {
                self.store_constant(Size::Qword, base(instruction.op0_register()), 0);
            }
            (Mnemonic::Lea, Some(to)) if instruction.is_ip_rel_memory_operand() && size == Size::Qword => {
                self.load_constant(to, instruction.ip_rel_memory_address() as usize);
            }
            (Mnemonic::Lea, _) if !instruction.is_ip_rel_memory_operand() => self.raw(bytes),
            _ if instruction.is_ip_rel_memory_operand() || has_segment && has_memory_operand(instruction) => {
                self.relocated(instruction);
            }
            _ if instruction.is_string_instruction() => {
                // A signal must not have to wait for every repetition.
                self.mark(Mark::SAFE);
                self.raw(bytes);
            }
            _ => self.raw(bytes),
        }
        self.has_left = instruction.flow_control() == FlowControl::Exception;
    }

    fn set_base(&mut self, base: Mem, size: Size, from: Reg) {
        self.store_constant(Size::Qword, base, 0);
        self.store(size, base, from);
    }

    /// Encodes the instruction anew, with an operand that depends on neither `rip` nor a segment.
    fn relocated(&mut self, instruction: &Instruction) {
        let is_near = i32::try_from(instruction.memory_displacement64()).is_ok_and(|address| address < 0x7fff_0000);
        let needs_scratch = !is_near || segment_base(instruction.segment_prefix()).is_some();
        let address = self.address(if needs_scratch { unused_register(instruction) } else { Reg::Rax });
        let mut changed = *instruction;
        changed.set_code(with_modrm(instruction.code()));
        changed.set_segment_prefix(Register::None);
        changed.set_memory_base(address.base.map_or(Register::None, |base| Register::RAX + base as u32));
        changed.set_memory_index(Register::None);
        changed.set_memory_index_scale(1);
        changed.set_memory_displacement64(i64::from(address.displacement) as u64);
        changed.set_memory_displ_size(8);
        let mut encoder = Encoder::new(64);
        encoder.set_buffer(core::mem::take(&mut self.bytes));
        let encoded = encoder.encode(&changed, 0);
        self.bytes = encoder.take_buffer();
        if let Err(error) = encoded {
            panic!("the instruction at {:#x} cannot be moved: {error}", self.pc());
        }
        self.restore();
    }

    /// Leaves the cache if the program has changed these bytes. `crc32` is the one way to sum them without flags.
    pub(super) fn check_unchanged(&mut self, code: Range<usize>) {
        // SAFETY: the engine does not start without SSE4.2.
        let step = |sum, &byte| unsafe { _mm_crc32_u8(sum, byte) };
        let sum = self.block.window.bytes(code.clone()).iter().fold(1, step);
        self.borrow(Reg::Rax);
        self.borrow(Reg::Rcx);
        self.load_constant(Reg::Rax, code.start);
        self.load_constant(Reg::Rcx, 1);
        for (offset, size) in aligned_pieces(code.clone()) {
            self.raw(if size == Size::Word { &[0x66, 0xf2] } else { &[0xf2] });
            let (opcode, width) =
                (0xf0 + u8::from(size != Size::Byte), if size == Size::Qword { size } else { Size::Dword });
            self.encode(width, &[0x0f, 0x38, opcode], Reg::Rcx as u8, Mem::at(Reg::Rax, offset).into());
        }
        self.encode(Size::Dword, &[0x8d], Reg::Rcx as u8, Mem::at(Reg::Rcx, sum.wrapping_neg() as i32).into());
        let is_same = self.skip_if_rcx_is_zero();
        let builder = &mut *self.builder;
        builder.hot.relative(JMP, builder.cold.here());
        restore_all(&mut builder.cold, self.borrowed);
        let reason = Reason::Changed { length: code.len() as u16 };
        Builder::exit(&mut builder.cold, builder.cache, Exit { pc: code.start, variant: builder.variant, reason });
        self.bind(is_same);
        self.restore();
    }
}

/// As `Size::pieces`, for when the program may have turned alignment checks on, as Java does for a moment.
fn aligned_pieces(range: Range<usize>) -> impl Iterator<Item = (i32, Size)> {
    let mut at = range.start;
    core::iter::from_fn(move || {
        let (_, size) = Size::pieces((range.end - at).min(1 << at.trailing_zeros().min(3))).next()?;
        at += size as usize;
        Some(((at - size as usize - range.start) as i32, size))
    })
}

fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// What would escape the cache or take `fs` or `gs` from us. No compiler emits any of it.
fn is_refused(instruction: &Instruction) -> bool {
    let escapes = matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch
            | FlowControl::IndirectBranch
            | FlowControl::Call
            | FlowControl::IndirectCall
            | FlowControl::Return
    );
    let has_implicit_operand = instruction.is_string_instruction()
        || instruction.is_vsib()
        || matches!(
            instruction.mnemonic(),
            Mnemonic::Xlatb | Mnemonic::Maskmovq | Mnemonic::Maskmovdqu | Mnemonic::Vmaskmovdqu
        );
    let loads_segment = matches!(instruction.mnemonic(), Mnemonic::Lfs | Mnemonic::Lgs)
        || instruction.mnemonic() == Mnemonic::Pop && instruction.op0_register().is_segment_register();
    instruction.is_invalid()
        || escapes
        || loads_segment
        || has_implicit_operand && segment_base(instruction.segment_prefix()).is_some()
}

/// The forms of `mov` that hold a whole address can hold nothing else.
fn with_modrm(code: Code) -> Code {
    match code {
        Code::Mov_AL_moffs8 => Code::Mov_r8_rm8,
        Code::Mov_AX_moffs16 => Code::Mov_r16_rm16,
        Code::Mov_EAX_moffs32 => Code::Mov_r32_rm32,
        Code::Mov_RAX_moffs64 => Code::Mov_r64_rm64,
        Code::Mov_moffs8_AL => Code::Mov_rm8_r8,
        Code::Mov_moffs16_AX => Code::Mov_rm16_r16,
        Code::Mov_moffs32_EAX => Code::Mov_rm32_r32,
        Code::Mov_moffs64_RAX => Code::Mov_rm64_r64,
        code => code,
    }
}

/// Those that need no REX prefix come first, since an instruction that names `ah` can have none.
fn unused_register(instruction: &Instruction) -> Reg {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers();
    let is_unused = |&register: &Reg| used.iter().all(|used| Reg::containing(used.register()) != Some(register));
    [Reg::Rsi, Reg::Rdi, Reg::Rbp, Reg::Rbx, Reg::R12]
        .into_iter()
        .find(is_unused)
        .expect("no instruction uses them all")
}
