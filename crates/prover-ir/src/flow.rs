//! Orders a function's blocks so that each loop is a range, and finds where each register is live.

use crate::code::{BasicBlock, Instruction, Label, Register};
use std::collections::BTreeSet;

/// Bourdoncle's weak topological order, which also copes with jumps into the middle of a loop.
struct Ordering {
    successors: Vec<Vec<Label>>,
    /// When the search reached each block: 0 if it has not, and `usize::MAX` once the block has its place.
    reached: Vec<usize>,
    clock: usize,
    stack: Vec<Label>,
    /// The blocks from last to first, each head with the number of blocks in its loop.
    reversed: Vec<(Label, Option<usize>)>,
}

impl Ordering {
    /// Returns the earliest block on the stack that `block` leads back to.
    fn visit(&mut self, block: Label) -> usize {
        self.stack.push(block);
        self.clock += 1;
        let own = self.clock;
        self.reached[block] = own;
        let earliest = self.visit_successors(block);
        if earliest < own {
            return earliest;
        }
        self.reached[block] = usize::MAX;
        while let Some(member) = self.stack.pop().filter(|&member| member != block) {
            self.reached[member] = 0;
        }
        let before = self.reversed.len();
        if earliest == own {
            self.visit_successors(block);
        }
        self.reversed.push((block, (earliest == own).then(|| self.reversed.len() - before + 1)));
        usize::MAX
    }

    fn visit_successors(&mut self, block: Label) -> usize {
        let successors = self.successors[block].clone();
        let reach = |next: Label| if self.reached[next] == 0 { self.visit(next) } else { self.reached[next] };
        successors.into_iter().map(reach).min().unwrap_or(usize::MAX)
    }
}

/// Leaves out the blocks that cannot be reached.
pub(crate) fn arrange(mut blocks: Vec<Vec<Instruction>>, registers: Register) -> (Vec<Instruction>, Vec<BasicBlock>) {
    let successors = blocks.iter().map(|block| block[block.len() - 1].op.successors()).collect();
    let mut ordering =
        Ordering { successors, reached: vec![0; blocks.len()], clock: 0, stack: vec![], reversed: vec![] };
    ordering.visit(0);
    let mut position = vec![0; blocks.len()];
    let (mut code, mut arranged) = (Vec::new(), Vec::new());
    for (index, &(old, length)) in ordering.reversed.iter().rev().enumerate() {
        position[old] = index;
        let start = code.len();
        code.append(&mut blocks[old]);
        arranged.push(BasicBlock {
            code: start..code.len(),
            live: Vec::new(),
            loop_end: length.map(|length| index + length),
        });
    }
    code.iter_mut().for_each(|instruction| instruction.op.retarget(|label| position[label]));
    find_liveness(&mut code, &mut arranged, registers);
    (code, arranged)
}

fn find_liveness(code: &mut [Instruction], blocks: &mut [BasicBlock], registers: Register) {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (label, block) in blocks.iter().enumerate() {
        code[block.code.end - 1].op.successors().into_iter().for_each(|next| predecessors[next].push(label));
    }
    let mut is_live = vec![false; registers as usize];
    let mut stale: BTreeSet<Label> = (0..blocks.len()).collect();
    while let Some(label) = stale.pop_last() {
        let range = blocks[label].code.clone();
        let mut live: Vec<_> =
            code[range.end - 1].op.successors().iter().flat_map(|&next| &blocks[next].live).copied().collect();
        live.iter().for_each(|&register| is_live[register as usize] = true);
        for Instruction { op, result, last_uses, .. } in code[range].iter_mut().rev() {
            last_uses.clear();
            let unused = result.filter(|&result| !std::mem::replace(&mut is_live[result as usize], false));
            op.registers(|register| {
                if !std::mem::replace(&mut is_live[register as usize], true) {
                    live.push(register);
                    last_uses.extend(Some(register).filter(|&register| Some(register) != *result));
                }
            });
            last_uses.extend(unused);
        }
        live.retain(|&register| std::mem::replace(&mut is_live[register as usize], false));
        live.sort_unstable();
        if live != blocks[label].live {
            blocks[label].live = live;
            stale.extend(&predecessors[label]);
        }
    }
}
