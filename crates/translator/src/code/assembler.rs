//! The few x86-64 instructions that instrumentation is made of.

use alloc::vec::Vec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Reg { Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15 }

impl Reg {
    #[rustfmt::skip]
    pub const ALL: [Self; 16] = {
        use Reg::*;
        [Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15]
    };

    /// The general register that this is, or is a part of.
    pub fn containing(register: iced_x86::Register) -> Option<Self> {
        register.is_gpr().then(|| Self::ALL[register.full_register().number()])
    }

    pub const fn bit(self) -> u16 {
        1 << self as u16
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Byte = 1,
    Word = 2,
    Dword = 4,
    Qword = 8,
}

impl Size {
    /// Cuts `length` bytes into the fewest pieces, and gives each one's offset.
    pub fn pieces(length: usize) -> impl Iterator<Item = (i32, Self)> {
        let mut offset = 0;
        core::iter::from_fn(move || {
            let sizes = [Self::Qword, Self::Dword, Self::Word, Self::Byte];
            let size = sizes.into_iter().find(|&size| size as usize <= length - offset)?;
            offset += size as usize;
            Some(((offset - size as usize) as i32, size))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

/// The low bits of a conditional jump's opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub(crate) u8);

impl Condition {
    pub const BELOW: Self = Self(2);
    pub const NOT_BELOW: Self = Self(3);
    pub const ZERO: Self = Self(4);
    pub const NOT_ZERO: Self = Self(5);
    pub const ABOVE: Self = Self(7);
}

const FS: u8 = 0x64;
const GS: u8 = 0x65;

/// A memory operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mem {
    pub base: Option<Reg>,
    /// With the logarithm of its scale.
    pub index: Option<(Reg, u8)>,
    pub displacement: i32,
    /// The address is cut to 32 bits.
    pub is_short: bool,
    segment: Option<u8>,
}

impl Mem {
    pub const fn at(base: Reg, displacement: i32) -> Self {
        Self { base: Some(base), index: None, displacement, is_short: false, segment: None }
    }

    pub const fn sum(base: Reg, index: Reg) -> Self {
        Self { index: Some((index, 0)), ..Self::at(base, 0) }
    }

    pub(crate) const fn in_thread(offset: usize) -> Self {
        Self { base: None, index: None, displacement: offset as i32, is_short: false, segment: Some(FS) }
    }

    /// The shadow of the bytes at this operand.
    pub const fn shadow(self) -> Self {
        Self { segment: Some(GS), ..self }
    }

    pub const fn plus(self, offset: i32) -> Self {
        Self { displacement: self.displacement.wrapping_add(offset), ..self }
    }
}

/// A register or a memory operand.
#[derive(Clone, Copy)]
pub enum Place {
    Reg(Reg),
    Mem(Mem),
}

impl From<Reg> for Place {
    fn from(register: Reg) -> Self {
        Self::Reg(register)
    }
}

impl From<Mem> for Place {
    fn from(memory: Mem) -> Self {
        Self::Mem(memory)
    }
}

/// A short forward jump that has no target yet.
#[must_use]
pub struct Label(usize);

/// Machine code that is to be placed at a known address.
#[derive(Default)]
pub struct Assembler {
    origin: u32,
    pub(crate) bytes: Vec<u8>,
}

impl Assembler {
    pub(crate) const fn new() -> Self {
        Self { origin: 0, bytes: Vec::new() }
    }

    pub(crate) fn restart(&mut self, origin: u32) {
        self.origin = origin;
        self.bytes.clear();
    }

    /// The address of the next byte.
    pub fn here(&self) -> u32 {
        self.origin + self.bytes.len() as u32
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Any instruction with a ModRM byte. `field` is a register's number or the rest of the opcode.
    pub(crate) fn encode(&mut self, size: Size, opcode: &[u8], field: u8, place: Place) {
        let number = |register: Option<Reg>| register.map_or(0, |register| register as u8);
        let (base, index) = match place {
            Place::Reg(register) => (register as u8, 0),
            Place::Mem(memory) => {
                self.bytes.extend(memory.segment);
                self.bytes.extend(memory.is_short.then_some(0x67));
                (number(memory.base), number(memory.index.map(|(index, _)| index)))
            }
        };
        self.bytes.extend((size == Size::Word).then_some(0x66));
        let rex = u8::from(size == Size::Qword) << 3 | (field >> 3) << 2 | (index >> 3) << 1 | base >> 3;
        let has_no_register = matches!(opcode, [0x80 | 0xc0 | 0xc6 | 0xf6]);
        // Without the prefix, these numbers would mean `ah` and its like.
        let names_low_byte =
            size == Size::Byte && (field >= 4 && !has_no_register || matches!(place, Place::Reg(_)) && base >= 4);
        self.bytes.extend((rex != 0 || names_low_byte).then_some(0x40 | rex));
        self.raw(opcode);
        match place {
            Place::Reg(_) => self.bytes.push(0xc0 | (field & 7) << 3 | base & 7),
            Place::Mem(memory) => self.memory_operand((field & 7) << 3, memory),
        }
    }

    fn memory_operand(&mut self, field: u8, Mem { base, index, displacement, .. }: Mem) {
        const NO_INDEX: u8 = 4 << 3;
        const NO_BASE: u8 = 5;
        const HAS_SIB: u8 = 4;
        let scaled = index.map_or(NO_INDEX, |(index, scale)| scale << 6 | (index as u8 & 7) << 3);
        let low = base.map_or(NO_BASE, |base| base as u8 & 7);
        let (mode, width) = match displacement {
            _ if base.is_none() => (0, 4),
            0 if low != NO_BASE => (0, 0),
            -128..128 => (0x40, 1),
            _ => (0x80, 4),
        };
        if base.is_none() || index.is_some() || low == HAS_SIB {
            self.raw(&[mode | field | HAS_SIB, scaled | low]);
        } else {
            self.bytes.push(mode | field | low);
        }
        self.raw(&displacement.to_le_bytes()[..width]);
    }

    /// An instruction whose opcode is one more when its operands are not bytes.
    fn sized(&mut self, size: Size, opcode: u8, field: u8, place: impl Into<Place>) {
        self.encode(size, &[opcode + u8::from(size != Size::Byte)], field, place.into());
    }

    fn immediate(&mut self, size: Size, value: i32) {
        self.raw(&value.to_le_bytes()[..(size as usize).min(4)]);
    }

    /// Fills the whole register, with zeros above the value.
    pub fn load(&mut self, size: Size, to: Reg, from: impl Into<Place>) {
        match size {
            Size::Byte => self.encode(Size::Qword, &[0x0f, 0xb6], to as u8, from.into()),
            Size::Word => self.encode(Size::Dword, &[0x0f, 0xb7], to as u8, from.into()),
            _ => self.sized(size, 0x8a, to as u8, from),
        }
    }

    /// Fills the whole register, with copies of the top bit above the value.
    pub fn load_signed(&mut self, size: Size, to: Reg, from: impl Into<Place>) {
        let opcode: &[u8] = match size {
            Size::Byte => &[0x0f, 0xbe],
            Size::Word => &[0x0f, 0xbf],
            Size::Dword => &[0x63],
            Size::Qword => &[0x8b],
        };
        self.encode(Size::Qword, opcode, to as u8, from.into());
    }

    pub fn store(&mut self, size: Size, to: Mem, from: Reg) {
        self.sized(size, 0x88, from as u8, to);
    }

    pub fn store_constant(&mut self, size: Size, to: Mem, value: i32) {
        self.sized(size, 0xc6, 0, to);
        self.immediate(size, value);
    }

    /// Leaves the flags alone.
    pub fn load_constant(&mut self, to: Reg, value: usize) {
        let is_wide = u32::try_from(value).is_err();
        let rex = u8::from(is_wide) << 3 | to as u8 >> 3;
        self.bytes.extend((rex != 0).then_some(0x40 | rex));
        self.bytes.push(0xb8 | to as u8 & 7);
        self.raw(&value.to_le_bytes()[..if is_wide { 8 } else { 4 }]);
    }

    pub fn lea(&mut self, to: Reg, address: Mem) {
        self.encode(Size::Qword, &[0x8d], to as u8, address.into());
    }

    pub fn alu(&mut self, operation: Alu, size: Size, to: Reg, from: impl Into<Place>) {
        self.sized(size, (operation as u8) << 3 | 2, to as u8, from);
    }

    pub fn alu_constant(&mut self, operation: Alu, size: Size, to: impl Into<Place>, value: i32) {
        if size != Size::Byte && i8::try_from(value).is_ok() {
            self.encode(size, &[0x83], operation as u8, to.into());
            self.immediate(Size::Byte, value);
        } else {
            self.sized(size, 0x80, operation as u8, to);
            self.immediate(size, value);
        }
    }

    pub fn test(&mut self, size: Size, place: impl Into<Place>, bits: i32) {
        self.sized(size, 0xf6, 0, place);
        self.immediate(size, bits);
    }

    pub fn shift(&mut self, shift: Shift, size: Size, register: Reg, count: u8) {
        self.sized(size, 0xc0, shift as u8, register);
        self.raw(&[count]);
    }

    pub fn not(&mut self, register: Reg) {
        self.sized(Size::Qword, 0xf6, 2, register);
    }

    pub fn move_if(&mut self, condition: Condition, to: Reg, from: impl Into<Place>) {
        self.encode(Size::Qword, &[0x0f, 0x40 | condition.0], to as u8, from.into());
    }

    /// Copies the status flags to `ax`.
    pub fn flags_to_ax(&mut self) {
        self.raw(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
    }

    /// The reverse, which spoils `ax`.
    pub fn flags_from_ax(&mut self) {
        self.raw(&[0x04, 0x7f, 0x9e]); // add al, 127; sahf
    }

    pub(crate) fn short_jump(&mut self, opcode: u8) -> Label {
        self.raw(&[opcode, 0]);
        Label(self.bytes.len())
    }

    pub fn skip_if(&mut self, condition: Condition) -> Label {
        self.short_jump(0x70 | condition.0)
    }

    /// The one test that needs no flags.
    pub fn skip_if_rcx_is_zero(&mut self) -> Label {
        self.short_jump(0xe3)
    }

    pub fn bind(&mut self, Label(from): Label) {
        self.bytes[from - 1] = i8::try_from(self.bytes.len() - from).expect("a short jump reaches") as u8;
    }

    /// Jumps back to an address that [`Self::here`] gave.
    pub fn repeat_if(&mut self, condition: Condition, start: u32) {
        self.relative(&[0x0f, 0x80 | condition.0], start);
    }

    /// An instruction that ends in a 32-bit distance. Returns the distance's address.
    pub(crate) fn relative(&mut self, opcode: &[u8], target: u32) -> u32 {
        self.raw(opcode);
        let site = self.here();
        self.raw(&target.wrapping_sub(site + 4).to_le_bytes());
        site
    }

    /// As `relative`, with the distance within one cache line, so that running threads see a change to it whole.
    pub(crate) fn patchable(&mut self, opcode: &[u8], target: u32) -> u32 {
        const NOPS: [&[u8]; 3] = [&[0x0f, 0x1f, 0x00], &[0x66, 0x90], &[0x90]];
        if let Some(excess) = ((self.here() as usize + opcode.len()) % 64).checked_sub(61) {
            self.raw(NOPS[excess]);
        }
        self.relative(opcode, target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::{Decoder, Mnemonic, Register};

    #[test]
    fn every_operand_decodes_to_itself() {
        let registers = || Reg::ALL.into_iter().map(Some).chain([None]);
        for (base, index) in registers().flat_map(|base| registers().map(move |index| (base, index))) {
            for displacement in [0, -128, 128].into_iter().filter(|_| index != Some(Reg::Rsp)) {
                let memory = Mem { base, index: index.map(|index| (index, 2)), displacement, ..Mem::default() };
                let mut code = Assembler::new();
                code.store(Size::Byte, memory.shadow(), Reg::Rsi);
                let decoded = Decoder::new(64, &code.bytes, 0).decode();
                assert_eq!((decoded.mnemonic(), decoded.len()), (Mnemonic::Mov, code.bytes.len()));
                assert_eq!((decoded.segment_prefix(), decoded.op1_register()), (Register::GS, Register::SIL));
                assert_eq!([decoded.memory_base(), decoded.memory_index()].map(Reg::containing), [base, index]);
                assert_eq!(decoded.memory_displacement64() as i32, displacement);
            }
        }
    }
}
