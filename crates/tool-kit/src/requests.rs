//! Valgrind's client requests, which are a run of instructions that does nothing natively.

use memtether_translator::iced_x86::{Mnemonic, Register};
use memtether_translator::{Emitter, Reg, Thread, memory};

/// Four rotations of `rdi` that add up to two whole turns.
const PREAMBLE: &[u8; 16] = b"\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33";

/// Whether the instruction is the `xchg rbx, rbx` that ends a request.
pub fn is_at(code: &Emitter) -> bool {
    let instruction = code.instruction();
    instruction.mnemonic() == Mnemonic::Xchg
        && [instruction.op0_register(), instruction.op1_register()] == [Register::RBX; 2]
        && memory::read::<[u8; 16]>(code.pc() - PREAMBLE.len()).is_ok_and(|bytes| bytes == *PREAMBLE)
}

/// At that instruction, gives `serve` the request and its five arguments, and the program any answer.
pub fn answer(thread: &mut Thread, serve: impl FnOnce(&Thread, [usize; 6]) -> Option<usize>) {
    if let Some(answer) = memory::read(thread[Reg::Rax]).ok().and_then(|words| serve(thread, words)) {
        thread[Reg::Rdx] = answer;
    }
}
