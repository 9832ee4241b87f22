//! The memory that an instruction reads and writes.

use crate::Mutex;
use iced_x86::{
    Instruction, InstructionInfo, InstructionInfoFactory, InstructionInfoOptions, MemorySize, Mnemonic, OpAccess,
    OpKind, Register,
};

static FACTORY: Mutex<Option<InstructionInfoFactory>> = Mutex::new(None);

pub fn with_info<R>(instruction: &Instruction, options: u32, work: impl FnOnce(&InstructionInfo) -> R) -> R {
    work(FACTORY.lock().get_or_insert_with(InstructionInfoFactory::new).info_options(instruction, options))
}

pub fn is_read(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

pub fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spot {
    /// The explicit memory operand.
    Operand,
    /// The word that is pushed or popped, at this distance from the stack pointer.
    Stack(i32),
}

/// An access of at most 64 neighbouring bytes.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub spot: Spot,
    pub size: usize,
    pub reads: bool,
    pub writes: bool,
    /// A mask decides which of the bytes are accessed.
    pub is_masked: bool,
}

/// How an instruction uses memory.
#[derive(Clone, Copy, Debug)]
pub enum MemoryUse {
    None,
    Plain(Access),
    /// The addresses are not those of one operand, or the operand is larger than any register.
    Irregular,
}

impl MemoryUse {
    pub fn of(instruction: &Instruction) -> Self {
        use Mnemonic::*;
        let on_stack = |distance: i32, size: i32| {
            let (spot, writes) = (Spot::Stack(distance), distance < 0);
            Self::Plain(Access { spot, size: size as usize, reads: !writes, writes, is_masked: false })
        };
        let Some(operand) = instruction.op_kinds().position(|kind| kind == OpKind::Memory) else {
            let moved = instruction.stack_pointer_increment();
            return match instruction.mnemonic() {
                Push | Pushf | Pushfq => on_stack(moved, -moved),
                Pop => on_stack(0, moved),
                Enter => on_stack(-8, 8),
                Maskmovq | Maskmovdqu | Vmaskmovdqu => Self::Irregular,
                _ if instruction.is_string_instruction() => Self::Irregular,
                _ => Self::None,
            };
        };
        let options = InstructionInfoOptions::NO_MEMORY_USAGE | InstructionInfoOptions::NO_REGISTER_USAGE;
        let access = with_info(instruction, options, |info| info.op_access(operand as u32));
        let (size, reads, writes) = (instruction.memory_size().size(), is_read(access), is_write(access));
        match instruction.mnemonic() {
            _ if !reads && !writes => Self::None,
            Clflush | Clflushopt | Clwb | Xlatb | Tileloadd | Tileloaddt1 | Tilestored => Self::None,
            Bt | Bts | Btr | Btc if instruction.op1_kind() == OpKind::Register => Self::Irregular,
            _ if instruction.is_vsib() => Self::Irregular,
            _ if size == 0 || size > 64 || instruction.memory_size() == MemorySize::FpuEnv28 => {
                if writes {
                    Self::Irregular
                } else {
                    Self::None
                }
            }
            mnemonic => {
                let has_vector_mask = matches!(mnemonic, Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq);
                let is_masked = has_vector_mask || instruction.op_mask() != Register::None;
                Self::Plain(Access { spot: Spot::Operand, size, reads, writes, is_masked })
            }
        }
    }
}
