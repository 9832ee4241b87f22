//! Where locals end. Clang sends every `return` and `break` through shared clean-up code, which has the closing
//! brace's line, so each such jump is followed to find the locals that it ends.

use crate::pointers::{lifetime_marker, root};
use memtether_llvm::{Block, Opcode, Value};

/// No chain of clean-ups is longer.
const LONGEST_CHAIN: usize = 64;

/// A jump out of one or more scopes.
pub struct Leave {
    pub jump: Value,
    pub ended: Vec<Value>,
    /// It goes on to leave the function.
    pub returns: bool,
}

/// The variable that a `return` statement puts the result in, if the function has several.
pub fn result_variable(function: Value) -> Option<Value> {
    let result =
        function.blocks().map(Block::terminator).find(|it| it.opcode() == Opcode::Return)?.operands().next()?;
    let is_only_returned = |variable: &Value| variable.users().filter(|it| it.opcode() == Opcode::Load).count() == 1;
    let is_nameless = |variable: &Value| variable.debug_variable().is_none();
    let variable = (result.opcode() == Opcode::Load).then(|| result.operand(0));
    variable.filter(|it| it.opcode() == Opcode::Alloca).filter(is_only_returned).filter(is_nameless)
}

/// The variable whose value the code around an instruction returns.
pub fn returned_near(instruction: Value, result: Option<Value>) -> Option<Value> {
    const REACH: usize = 32;
    let is_result = |it: &Value| it.opcode() == Opcode::Store && Some(it.operand(1)) == result;
    let stored = core::iter::successors(Some(instruction), |it| it.previous()).take(REACH).find(is_result);
    let end = Some(instruction.block().terminator()).filter(|it| it.opcode() == Opcode::Return);
    let value = root(stored.or(end)?.operands().next()?);
    (value.opcode() == Opcode::Load).then(|| value.operand(0))
}

pub fn leaves(function: Value, result: Option<Value>) -> Vec<Leave> {
    function.blocks().filter_map(|block| follow(block.terminator(), result)).collect()
}

/// The number that says where to go after the clean-ups, and its variable. Zero is for the end of a scope itself.
fn destination(store: Value) -> Option<(i64, Value)> {
    let (number, variable) = (store.operand(0).integer()?, store.operand(1));
    let is_dispatch =
        |user: Value| user.opcode() != Opcode::Load || user.users().all(|it| it.opcode() == Opcode::Switch);
    let is_clangs = variable.opcode() == Opcode::Alloca && variable.debug_variable().is_none();
    (is_clangs && variable.users().take(LONGEST_CHAIN).all(is_dispatch)).then_some((number, variable))
}

fn follow(jump: Value, result: Option<Value>) -> Option<Leave> {
    let store = jump.previous().filter(|it| it.opcode() == Opcode::Store && jump.location().is_some())?;
    let destination = destination(store).filter(|it| it.0 != 0);
    if jump.opcode() != Opcode::Branch || destination.is_none() && Some(store.operand(1)) != result {
        return None;
    }
    let (mut leave, mut last) = (Leave { jump, ended: Vec::new(), returns: false }, jump);
    for _ in 0..LONGEST_CHAIN {
        let block = match (last.opcode(), destination) {
            (Opcode::Branch, _) if last.successors().len() == 1 => last.successors().next()?,
            (Opcode::Switch, Some((number, _))) => last.case_for(number),
            _ => break,
        };
        for instruction in block.instructions() {
            let is_read = |it: Value| Some(it) == result || Some(it) == destination.map(|it| it.1);
            match (instruction.opcode(), lifetime_marker(instruction)) {
                (_, Some((variable, false))) => leave.ended.push(variable),
                (Opcode::Load, _) if is_read(instruction.operand(0)) => {}
                (Opcode::Call, _) if instruction.callee().is_some_and(|it| is_destructor(it.name())) => {}
                (Opcode::Switch, _) if instruction.previous() != Some(instruction.operand(0)) => return Some(leave),
                (Opcode::Branch | Opcode::Switch, _) => {}
                (opcode, _) => return Some(Leave { returns: opcode == Opcode::Return, ..leave }),
            }
        }
        last = block.terminator();
    }
    Some(leave)
}

fn is_destructor(name: &[u8]) -> bool {
    name.ends_with(b"D1Ev") || name.ends_with(b"D2Ev")
}
