//! A slow path that computes something becomes a function, a *helper*, which all those of the same shape share.
//!
//! It keeps every register. On the stack it finds a word for its result, and then one for each input.

use super::statement::{Statement, Stub, fits_a_register, float_behind};
use super::{is_slow_call, lower_call};
use crate::guards::Guard;
use crate::runtime::PRESERVE_ALL;
use crate::unit::Unit;
use core::cell::RefCell;
use memtether_llvm::{Block, Linkage, Opcode, Place, Type, TypeKind, Value};
use rustc_hash::FxHashMap;

/// By their shapes, and by whether their callers have AVX.
#[derive(Default)]
pub struct Helpers(RefCell<FxHashMap<(Vec<Token>, bool), Value>>);

/// A part of a helper's shape.
#[derive(PartialEq, Eq, Hash)]
enum Token {
    Instruction(u32, Type),
    Predicate(u32),
    Block(usize),
    Earlier(usize),
    Input(usize, Type),
    Constant(Value),
}

/// The blocks of a slow path.
pub struct Region {
    blocks: Vec<Block>,
    instructions: Vec<Value>,
}

/// Whether a constant may differ from one site to the next in no way that the code generator could use.
fn names_a_global(constant: Value) -> bool {
    match constant.opcode() {
        Opcode::Other => constant.is_global(),
        _ => constant.operands().any(names_a_global),
    }
}

/// The operands that are data.
fn operand_count(instruction: Value) -> usize {
    match instruction.opcode() {
        Opcode::Call => instruction.arguments().len(),
        Opcode::Branch => instruction.successors().len() - 1,
        _ => instruction.operand_count(),
    }
}

impl Region {
    pub fn of(unit: &Unit, guard: &Guard) -> Self {
        let mut region = Self { blocks: vec![guard.slow], instructions: Vec::new() };
        let mut visited = 0;
        while let Some(&block) = region.blocks.get(visited) {
            visited += 1;
            region.instructions.extend(block.instructions());
            for next in block.terminator().successors() {
                region.blocks.extend((!region.blocks.contains(&next)).then_some(next));
            }
        }
        region.instructions.clone().into_iter().for_each(|user| region.compare_again(unit, user));
        region
    }

    /// A comparison that came from outside would have to be made into a number on the fast path.
    fn compare_again(&mut self, unit: &Unit, user: Value) {
        for index in (0..operand_count(user)).filter(|_| user.opcode() != Opcode::Phi) {
            let given = user.operand(index);
            if given.is_instruction() && given.opcode() == Opcode::ICmp && !self.defines(given) {
                unit.before(user);
                let again = unit.compare(given.operand(0), given.predicate(), given.operand(1));
                self.instructions.extend(again.is_instruction().then_some(again));
                user.set_operand(index, again);
            }
        }
    }

    pub fn defines(&self, value: Value) -> bool {
        value.is_instruction() && self.blocks.contains(&value.block())
    }

    pub fn calls(&self) -> impl Iterator<Item = Value> {
        self.instructions.iter().copied().filter(|it| it.is_call() && it.intrinsic().is_none())
    }

    fn is_input(&self, value: Value) -> bool {
        if value.is_constant() { names_a_global(value) } else { !self.defines(value) }
    }

    /// Its shape and inputs, if it needs only the registers that are cheap to keep.
    fn shape(&self, unit: &Unit, result: Option<Value>) -> Option<(Vec<Token>, Vec<Value>)> {
        let (mut shape, mut inputs) = (Vec::new(), Vec::new());
        let position = |value: Value| self.instructions.iter().position(|&it| it == value);
        let block_token = |block: Block| self.blocks.iter().position(|&it| it == block).map(Token::Block);
        let is_scalar =
            |ty: Type| ty == unit.module.void() || ty.integer_bits().is_some() || ty.kind() == TypeKind::Pointer;
        for &instruction in &self.instructions {
            let opcode = instruction.opcode();
            let is_known_call = || is_slow_call(instruction) || instruction.intrinsic().is_some();
            (is_scalar(instruction.ty()) && opcode != Opcode::Other && (opcode != Opcode::Call || is_known_call()))
                .then_some(())?;
            shape.push(Token::Instruction(opcode as u32, instruction.ty()));
            for operand in instruction.operands().take(operand_count(instruction)) {
                is_scalar(operand.ty()).then_some(())?;
                shape.push(if self.is_input(operand) {
                    fits_a_register(operand.ty()).then_some(())?;
                    inputs.extend((!inputs.contains(&operand)).then_some(operand));
                    Token::Input(inputs.iter().position(|&it| it == operand)?, operand.ty())
                } else {
                    position(operand).map_or(Token::Constant(operand), Token::Earlier)
                });
            }
            match opcode {
                Opcode::ICmp => shape.push(Token::Predicate(instruction.predicate() as u32)),
                Opcode::Call => shape.push(Token::Constant(instruction.called_value())),
                Opcode::Branch => shape.extend(instruction.successors().filter_map(block_token)),
                Opcode::Phi => shape.extend(instruction.incoming().filter_map(|it| block_token(it.1))),
                _ => {}
            }
        }
        shape.extend(result.and_then(position).map(Token::Earlier));
        Some((shape, inputs))
    }

    /// Has the statement call it. It leaves its function.
    pub fn call_as_helper(mut self, unit: &Unit, guard: &Guard, statement: &mut Statement, site: usize) -> Option<()> {
        let is_given_float = |it: &mut Value| {
            float_behind(*it).is_some_and(|float| !float.is_instruction() || !self.blocks.contains(&float.block()))
        };
        self.instructions.extract_if(.., is_given_float).for_each(|bits| bits.move_before(guard.conditions[0]));
        let result = guard.result.map(|it| it.otherwise);
        let (shape, inputs) = self.shape(unit, result)?;
        statement.call_helper(&inputs, site);
        statement.has_registers_enough().then_some(())?;
        let mut helpers = unit.helpers.0.borrow_mut();
        let known = helpers.entry((shape, statement.has_avx())).and_modify(|_| self.erase(unit));
        statement.name_helper(*known.or_insert_with(|| self.make_helper(unit, &inputs, result, guard.end)));
        Some(())
    }

    pub fn erase(&self, unit: &Unit) {
        let bin = unit.module.add_function(c"", unit.module.void().function(&[]));
        self.blocks.iter().for_each(|block| block.move_to(bin));
        bin.erase_function();
    }

    fn make_helper(&self, unit: &Unit, inputs: &[Value], result: Option<Value>, end: Value) -> Value {
        let (attributes, void, function) = (&unit.attributes, unit.module.void(), self.blocks[0].function());
        let helper = unit.module.add_function(c"memtether.helper", void.function(&[unit.pointer]));
        helper.set_linkage(Linkage::Internal);
        helper.set_convention(PRESERVE_ALL);
        helper.add_type(Place::Parameter(0), attributes.by_value, unit.word.array(1 + inputs.len() as u64));
        for attribute in [
            attributes.no_unwind,
            attributes.no_own_vectors,
            attributes.no_coverage,
            attributes.refuses_instrumentation,
        ] {
            helper.add(Place::Function, attribute, 0);
        }
        let calls: Vec<_> = self.calls().collect();
        unit.at_end(helper.append_block());
        unit.locate(None);
        if !calls.is_empty() {
            const ASYNCHRONOUS: u64 = 2;
            helper.set("frame-pointer", "all");
            helper.add(Place::Function, attributes.unwind_table, ASYNCHRONOUS);
            let mut unwinding = Statement::new(unit, helper, false);
            unwinding.line(format_args!(memtether_abi::returns_to_site!()));
            unwinding.build(None);
        }
        let slot = |index: usize| unit.at_offset(helper.parameter(0), 8 * index as i64);
        let received = |(input, index): (&Value, usize)| match input.ty() {
            ty if ty.is_pointer() => unit.read(ty, slot(index)),
            ty => unit.resize(unit.read(unit.word, slot(index)), ty),
        };
        let received: Vec<_> = inputs.iter().zip(1..).map(received).collect();
        unit.jump(self.blocks[0]);
        for &instruction in &self.instructions {
            for index in 0..operand_count(instruction) {
                let position = inputs.iter().position(|&it| it == instruction.operand(index));
                position.inspect(|&position| instruction.set_operand(index, received[position]));
            }
        }
        self.blocks.iter().for_each(|block| block.move_to(helper));
        unit.before(end);
        result.inspect(|&result| _ = unit.write(unit.to_word(result), slot(0)).volatile());
        calls.into_iter().for_each(|call| lower_call(unit, call, function, Stub::InHelper));
        helper
    }
}
