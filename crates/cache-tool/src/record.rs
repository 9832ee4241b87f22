//! The code that fills a thread's lists.
//!
//! An address is recorded as early as its registers allow, so that the accesses of a block share few borrowings.

use crate::profile::{Ending, PROFILE, Site};
use crate::replay::{self, Access, Local, Tag};
use alloc::vec::Vec;
use core::mem::offset_of;
use memtether_translator::accesses::{is_read, is_write, with_info};
use memtether_translator::iced_x86::{
    FlowControl, Instruction, InstructionInfoOptions, Mnemonic, OpKind, Register, UsedMemory,
};
use memtether_translator::{Alu, Condition, Emitter, Mem, Mutex, Reg, Size, Thread};

const ROOM: Mem = Thread::local_operand(offset_of!(Local, room));
const NEXT_ACCESS: Mem = Thread::local_operand(offset_of!(Local, next_access));
const BLOCKS: Mem = Thread::local_operand(offset_of!(Local, blocks));
/// With more than this in its addresses, a batch would leave none to borrow.
const MOST_REGISTERS: u32 = 10;

/// The block that is being translated. The translator makes one at a time.
static PLAN: Mutex<Plan> = Mutex::new(Plan { first_site: 0, batches: Vec::new() });

struct Plan {
    first_site: usize,
    batches: Vec<Batch>,
}

/// Accesses that are recorded before one instruction.
struct Batch {
    index: usize,
    accesses: Vec<(Address, Tag)>,
    /// The registers in their addresses, and those that have been written since that instruction.
    used: u16,
    changed: u16,
    /// How far pushes and pops have moved the stack pointer since then.
    stack_moved: i32,
}

#[derive(Clone, Copy)]
enum Address {
    Constant(usize),
    Computed(Mem),
    /// That of the batch's own instruction, which has a segment.
    Operand,
}

fn bit(register: Register) -> u16 {
    Reg::containing(register).map_or(0, Reg::bit)
}

fn is_repeated_move(instruction: &Instruction) -> bool {
    instruction.is_string_instruction() && instruction.has_rep_prefix() && instruction.op0_kind() == OpKind::MemoryESRDI
}

impl Plan {
    fn add(&mut self, index: usize, memory: &UsedMemory, tag: Tag) {
        let (registers, has_segment) =
            (bit(memory.base()) | bit(memory.index()), matches!(memory.segment(), Register::FS | Register::GS));
        let can_take = |batch: &Batch| {
            batch.index == index
                || !has_segment
                    && batch.changed & registers == 0
                    && (batch.used | registers).count_ones() <= MOST_REGISTERS
        };
        if !self.batches.last().is_some_and(can_take) {
            self.batches.push(Batch { index, accesses: Vec::new(), used: 0, changed: 0, stack_moved: 0 });
        }
        let Some(batch) = self.batches.last_mut() else { return };
        let address = match registers {
            _ if has_segment => Address::Operand,
            0 => Address::Constant(memory.displacement() as usize),
            _ => {
                let moved = if memory.base() == Register::RSP { batch.stack_moved } else { 0 };
                let mut operand = Mem::default().plus(memory.displacement() as i32).plus(moved);
                (operand.base, operand.is_short) =
                    (Reg::containing(memory.base()), memory.base().is_gpr32() || memory.index().is_gpr32());
                operand.index =
                    Reg::containing(memory.index()).map(|index| (index, memory.scale().trailing_zeros() as u8));
                Address::Computed(operand)
            }
        };
        batch.used |= registers;
        batch.accesses.push((address, tag));
    }

    /// Plans an instruction's accesses, and gives the numbers of its reads and writes. An update counts as a read.
    fn add_instruction(&mut self, index: usize, instruction: &Instruction) -> [u8; 2] {
        with_info(instruction, InstructionInfoOptions::NONE, |info| {
            let mut counts = [0; 2];
            let is_listed = !is_repeated_move(instruction) && !instruction.is_vsib();
            for memory in
                info.used_memory().iter().filter(|it| is_listed && (is_read(it.access()) || is_write(it.access())))
            {
                let writes = !is_read(memory.access());
                counts[usize::from(writes)] += 1;
                self.add(index, memory, Tag::new(self.first_site + index, memory.memory_size().size(), writes));
            }
            if let Some(batch) = self.batches.last_mut() {
                let written = info
                    .used_registers()
                    .iter()
                    .filter(|it| is_write(it.access()))
                    .fold(0, |bits, it| bits | bit(it.register()));
                let is_step = matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Pop);
                batch.changed |= if is_step { written & !Reg::Rsp.bit() } else { written };
                batch.stack_moved += if is_step { instruction.stack_pointer_increment() } else { 0 };
            }
            counts
        })
    }

    /// Gives the block's number.
    fn begin(&mut self, first: &Instruction, rest: &[Instruction]) -> usize {
        let mut profile = PROFILE.lock();
        self.first_site = profile.sites.len();
        self.batches.clear();
        self.batches.push(Batch { index: 0, accesses: Vec::new(), used: 0, changed: 0, stack_moved: 0 });
        let mut last = first;
        for (index, instruction) in [first].into_iter().chain(rest).enumerate() {
            let ([reads, writes], place) =
                (self.add_instruction(index, instruction), profile.place(instruction.ip() as usize));
            profile.sites.push(Site {
                place,
                end: instruction.next_ip() as usize,
                reads,
                writes,
                counts: Default::default(),
            });
            last = instruction;
            // The translator answers it outside the cache, and goes on with a new block.
            if instruction.mnemonic() == Mnemonic::Cpuid {
                break;
            }
        }
        let ending = match last.flow_control() {
            FlowControl::ConditionalBranch => Ending::Conditional,
            FlowControl::IndirectBranch | FlowControl::IndirectCall => Ending::Indirect,
            _ => Ending::Predictable,
        };
        profile.add_block(first.ip() as usize..last.next_ip() as usize, self.first_site, last.len(), ending)
    }
}

pub fn instrument(code: &mut Emitter) {
    let (mut plan, instruction, (earlier, later)) = (PLAN.lock(), code.instruction(), code.neighbours());
    let block = earlier.is_empty().then(|| plan.begin(instruction, later));
    if let Some(batch) = plan.batches.iter().find(|batch| batch.index == earlier.len() && !batch.accesses.is_empty()) {
        record_accesses(code, batch);
    }
    block.inspect(|&number| record_block(code, number));
    if is_repeated_move(instruction) {
        let tag = Tag::new(plan.first_site + earlier.len(), instruction.memory_size().size(), true);
        let reads = if instruction.op1_kind() == OpKind::MemorySegRSI { replay::READS } else { 0 };
        code.call(replay::repeat, tag.0 as usize | reads);
    }
}

fn record_accesses(code: &mut Emitter, batch: &Batch) {
    let mut free = [Reg::Rcx]
        .into_iter()
        .chain(Reg::ALL[2..].iter().copied())
        .filter(|it| (batch.used | Reg::Rsp.bit()) & it.bit() == 0);
    let (Some(next), Some(scratch)) = (free.next(), free.next()) else { return };
    code.borrow(next);
    code.load(Size::Qword, next, NEXT_ACCESS);
    for (&(address, tag), at) in batch.accesses.iter().zip((0..).step_by(size_of::<Access>())) {
        let place = Mem::at(next, at);
        let operand = match address {
            Address::Operand => Ok(code.address(scratch)),
            Address::Computed(operand) => Ok(operand),
            Address::Constant(address) => Err(address),
        };
        match operand {
            Ok(operand) if let Some(base) = operand.base.filter(|&base| operand == Mem::at(base, 0)) => {
                code.store(Size::Qword, place, base)
            }
            Err(address) if let Ok(near) = i32::try_from(address) => code.store_constant(Size::Qword, place, near),
            _ => {
                code.borrow(scratch);
                match operand {
                    Ok(operand) => code.lea(scratch, operand),
                    Err(address) => code.load_constant(scratch, address),
                }
                code.store(Size::Qword, place, scratch);
            }
        }
        code.store_constant(Size::Dword, place.plus(offset_of!(Access, tag) as i32), tag.0 as i32);
    }
    code.lea(next, Mem::at(next, (batch.accesses.len() * size_of::<Access>()) as i32));
    code.store(Size::Qword, NEXT_ACCESS, next);
}

fn record_block(code: &mut Emitter, number: usize) {
    code.borrow_flags();
    let mut entry = BLOCKS;
    entry.index = Some((Reg::Rcx, 2));
    code.borrow(Reg::Rcx);
    code.load(Size::Qword, Reg::Rcx, ROOM);
    code.alu_constant(Alu::Sub, Size::Dword, Reg::Rcx, 1);
    code.store_constant(Size::Dword, entry, number as i32);
    code.store(Size::Qword, ROOM, Reg::Rcx);
    code.call_if(Condition::ZERO, |_, _| {}, replay::when_full, 0);
}
