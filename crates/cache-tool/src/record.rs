//! The code that fills a thread's lists.
//!
//! An address is recorded as early as its registers allow, so that the accesses of a block share few borrowings.
//! Accesses that follow each other and are near each other, as pushes are, get one entry in the list.

use crate::geometry::has_one_set;
use crate::profile::{Cause, Ending, PROFILE, Profile, Site, Use};
use crate::replay::{self, Access, Local, Tag};
use alloc::{collections::VecDeque, vec, vec::Vec};
use core::mem::offset_of;
use memtether_sys::process;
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
static PLAN: Mutex<Plan> = Mutex::new(Plan { first_site: 0, batches: VecDeque::new(), touched: 0, widest: 0, turn: 0 });

struct Plan {
    first_site: usize,
    batches: VecDeque<Batch>,
    /// The registers that its instructions use.
    touched: u16,
    /// How many bytes the accesses of one entry may span.
    widest: usize,
    /// Batches borrow different registers in turn, or each would wait for the one before to give them back.
    turn: usize,
}

/// Accesses that are recorded before one instruction.
struct Batch {
    index: usize,
    entries: Vec<Entry>,
    /// The registers in their addresses, and those that have been written since that instruction.
    used: u16,
    changed: u16,
    /// How far pushes and pops have moved the stack pointer since then.
    stack_moved: i32,
}

impl Batch {
    fn new(index: usize) -> Self {
        Self { index, entries: Vec::new(), used: 0, changed: 0, stack_moved: 0 }
    }
}

/// Accesses that are recorded as one.
struct Entry {
    /// The lowest of theirs.
    address: Address,
    size: usize,
    causes: Vec<Cause>,
}

impl Entry {
    /// Gives the access back if it is too far away.
    fn take(&mut self, address: Address, mut cause: Cause, widest: usize) -> Result<(), Cause> {
        let Some(distance) = address.distance_from(self.address) else { return Err(cause) };
        let (below, above) = (distance.min(0).unsigned_abs(), distance.max(0).unsigned_abs());
        let size = (below + self.size).max(above + usize::from(cause.size));
        if size > widest {
            return Err(cause);
        }
        self.causes.iter_mut().for_each(|it| (it.offset, it.has_next) = (it.offset + below as u8, true));
        cause.offset = above as u8;
        self.causes.push(cause);
        (self.address, self.size) = (if distance < 0 { address } else { self.address }, size);
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Address {
    Constant(usize),
    Computed(Mem),
    /// That of the batch's own instruction, which has a segment.
    Operand,
}

impl Address {
    fn distance_from(self, other: Self) -> Option<isize> {
        match (self, other) {
            (Self::Constant(this), Self::Constant(other)) => {
                i32::try_from(this.wrapping_sub(other) as isize).ok().map(|it| it as isize)
            }
            (Self::Computed(this), Self::Computed(other))
                if (this.base, this.index) == (other.base, other.index) && !this.is_short && !other.is_short =>
            {
                Some(this.displacement as isize - other.displacement as isize)
            }
            _ => None,
        }
    }
}

fn bit(register: Register) -> u16 {
    Reg::containing(register).map_or(0, Reg::bit)
}

fn is_repeated_move(instruction: &Instruction) -> bool {
    instruction.is_string_instruction() && instruction.has_rep_prefix() && instruction.op0_kind() == OpKind::MemoryESRDI
}

impl Plan {
    fn add(&mut self, index: usize, memory: &UsedMemory, cause: Cause) {
        let (registers, has_segment) =
            (bit(memory.base()) | bit(memory.index()), matches!(memory.segment(), Register::FS | Register::GS));
        let can_take = |batch: &Batch| {
            batch.index == index
                || !has_segment
                    && batch.changed & registers == 0
                    && (batch.used | registers).count_ones() <= MOST_REGISTERS
        };
        if !self.batches.back().is_some_and(can_take) {
            self.batches.push_back(Batch::new(index));
        }
        let Some(batch) = self.batches.back_mut() else { return };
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
        let left = match batch.entries.last_mut() {
            Some(entry) => entry.take(address, cause, self.widest).err(),
            None => Some(cause),
        };
        batch.entries.extend(left.map(|cause| Entry { address, size: cause.size.into(), causes: vec![cause] }));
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
                let (purpose, size) = (if writes { Use::Write } else { Use::Read }, memory.memory_size().size());
                self.add(index, memory, Cause::new(self.first_site + index, purpose, size.clamp(1, Tag::LONGEST)));
            }
            self.touched |= info.used_registers().iter().fold(0, |bits, it| bits | bit(it.register()));
            if let Some(batch) = self.batches.back_mut() {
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

    /// Two registers for a batch to borrow, which the block leaves alone if there are such. `rax` may hold the flags.
    fn lend(&mut self, used: u16) -> [Reg; 2] {
        self.turn += 2;
        let taken = used | Reg::Rax.bit() | Reg::Rcx.bit() | Reg::Rsp.bit();
        let avoided = if (taken | self.touched).count_zeros() >= 2 { taken | self.touched } else { taken };
        let free: Vec<_> = Reg::ALL.into_iter().filter(|it| avoided & it.bit() == 0).collect();
        [0, 1].map(|step| free[(self.turn + step) % free.len()])
    }

    /// Gives the block's number.
    fn begin(&mut self, first: &Instruction, rest: &[Instruction]) -> usize {
        let mut profile = PROFILE.lock();
        self.first_site = profile.sites.len();
        self.batches.clear();
        self.batches.push_back(Batch::new(0));
        // The order in which an entry's two lines are used is lost, which matters only if they are in one set.
        let data = profile.geometry[1];
        (self.touched, self.widest) = (0, if has_one_set(data) { 0 } else { data.line.min(Tag::LONGEST) });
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
    if let Some(batch) = plan.batches.pop_front_if(|batch| batch.index == earlier.len()) {
        let [next, scratch] = plan.lend(batch.used);
        record_accesses(code, batch.entries, next, scratch);
        block.inspect(|&number| record_block(code, number, next));
    }
    if is_repeated_move(instruction) {
        let (site, size) = (plan.first_site + earlier.len(), instruction.memory_size().size());
        let tag = tag(&mut PROFILE.lock(), [Use::Read, Use::Write].map(|it| Cause::new(site, it, size)).into(), size);
        let reads = if instruction.op1_kind() == OpKind::MemorySegRSI { replay::READS } else { 0 };
        code.call(replay::repeat, tag.0 as usize | reads);
    }
}

fn tag(profile: &mut Profile, causes: Vec<Cause>, size: usize) -> Tag {
    let first = profile.causes.len();
    profile.causes.extend(causes);
    if profile.causes.len() > Tag::CAUSES {
        process::fail(format_args!("cannot profile more than {} million accesses in the code", Tag::CAUSES >> 20));
    }
    Tag::new(first, size)
}

fn record_accesses(code: &mut Emitter, entries: Vec<Entry>, next: Reg, scratch: Reg) {
    let length = (entries.len() * size_of::<Access>()) as i32;
    if entries.is_empty() {
        return;
    }
    code.borrow(next);
    code.load(Size::Qword, next, NEXT_ACCESS);
    for (Entry { address, size, causes }, at) in entries.into_iter().zip((0..).step_by(size_of::<Access>())) {
        let tag = tag(&mut PROFILE.lock(), causes, size);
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
    code.lea(next, Mem::at(next, length));
    code.store(Size::Qword, NEXT_ACCESS, next);
}

fn record_block(code: &mut Emitter, number: usize, room: Reg) {
    code.borrow_flags();
    let mut entry = BLOCKS;
    entry.index = Some((room, 2));
    code.borrow(room);
    code.load(Size::Qword, room, ROOM);
    code.alu_constant(Alu::Sub, Size::Dword, room, 1);
    code.store_constant(Size::Dword, entry, number as i32);
    code.store(Size::Qword, ROOM, room);
    code.call_if(Condition::ZERO, |_, _| {}, replay::when_full, 0);
}
