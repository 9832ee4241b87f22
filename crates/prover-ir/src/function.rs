//! Reads one function's head and instructions.

use crate::code::*;
use crate::cursor::Cursor;
use crate::debug::attached;
use crate::flow::arrange;
use crate::layout::starts_type;
use crate::module::{ParseError, Reader, keywords};
use crate::operand::skip_to_type;
use crate::promote::{likely_signs, promote_locals};
use crate::scopes::Scopes;
use crate::types::Type;
use memtether_prover_domains::{Comparison, Operation, Sign};
use rustc_hash::FxHashMap;

/// Instructions that neither touch memory nor change control, whatever their operands.
const PURE: &str = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor trunc zext sext fadd fsub fmul fdiv frem \
    fneg fptrunc fpext fptoui fptosi uitofp sitofp bitcast icmp fcmp select extractelement insertelement shufflevector \
    insertvalue extractvalue ptrtoint inttoptr";

struct Body<'r, 'a> {
    reader: &'r mut Reader<'a>,
    registers: FxHashMap<&'a str, Register>,
    register_count: Register,
    labels: FxHashMap<&'a str, Label>,
    blocks: Vec<Vec<Instruction>>,
    /// The tag, stride and whether it is an element, of each address that `getelementptr` computes.
    shapes: FxHashMap<Register, (Option<Tag>, u64, bool)>,
    /// What each phi needs done at the end of a block before it.
    moves: Vec<(Label, Instruction)>,
    variables: Vec<Variable>,
    variable_at: FxHashMap<Register, usize>,
    /// Registers that an instruction marks as signed.
    signed: Vec<Register>,
    scopes: Scopes<'a>,
}

pub(crate) fn read_function<'a>(
    reader: &mut Reader<'a>,
    head: &'a str,
    lines: &[&'a str],
) -> Result<Function, ParseError> {
    let mut body = Body {
        reader,
        registers: FxHashMap::default(),
        register_count: 0,
        labels: FxHashMap::default(),
        blocks: vec![Vec::new()],
        shapes: FxHashMap::default(),
        moves: Vec::new(),
        variables: Vec::new(),
        variable_at: FxHashMap::default(),
        signed: Vec::new(),
        scopes: Scopes::default(),
    };
    let mut function = body.head(head).ok_or_else(|| ParseError(head.into()))?;
    body.scopes.returns_value = function.result.size() != 0;
    body.read(lines)?;
    let Body { reader, mut blocks, moves, variables, variable_at, signed, scopes, register_count, .. } = body;
    scopes.mark(&mut blocks, &mut reader.debug);
    for (label, copy) in moves {
        let end = blocks[label].len().saturating_sub(1);
        blocks[label].insert(end, copy);
    }
    for instruction in blocks.iter_mut().flatten() {
        if let (Op::Allocate { variable, .. }, Some(result)) = (&mut instruction.op, instruction.result) {
            *variable = variable_at.get(&result).copied();
        }
    }
    for parameter in &mut function.parameters {
        let home = home_of(parameter.register, &blocks[0]);
        let found = [parameter.register, home].iter().find_map(|register| variable_at.get(register));
        parameter.variable = found.map(|&index| variables[index].clone()).unwrap_or_default();
    }
    promote_locals(&mut blocks, register_count);
    (function.code, function.blocks) = arrange(blocks, register_count);
    let declared =
        variable_at.iter().filter_map(|(&at, &index)| Some((at, reader.debug.types.sign(variables[index].ty)?)));
    let known = signed.into_iter().map(|register| (register, Sign::Signed)).chain(declared);
    function.likely_signs = likely_signs(&function.code, register_count, known);
    function.pointees = variable_at
        .iter()
        .filter_map(|(&at, &index)| Some((at, reader.debug.types.pointee(variables[index].ty)?)))
        .collect();
    function.pointees.sort_unstable();
    function.variables = variables;
    Ok(function)
}

/// The local to which the entry block first stores a parameter.
fn home_of(mut register: Register, entry: &[Instruction]) -> Register {
    for instruction in entry {
        match &instruction.op {
            Op::Resize { value, .. } if *value == Operand::Register(register) => {
                register = instruction.result.unwrap_or(0)
            }
            Op::Store(Access { address: Operand::Register(home), .. }, value)
                if *value == Operand::Register(register) =>
            {
                return *home;
            }
            _ => {}
        }
    }
    register
}

fn operation(opcode: &str) -> Option<Operation> {
    let sign = if matches!(opcode, "sdiv" | "srem" | "ashr") { Sign::Signed } else { Sign::Unsigned };
    Some(match opcode {
        "add" => Operation::Add,
        "sub" => Operation::Subtract,
        "mul" => Operation::Multiply,
        "sdiv" | "udiv" => Operation::Divide(sign),
        "srem" | "urem" => Operation::Remainder(sign),
        "shl" => Operation::ShiftLeft,
        "ashr" | "lshr" => Operation::ShiftRight(sign),
        "and" => Operation::And,
        "or" => Operation::Or,
        "xor" => Operation::Xor,
        _ => return None,
    })
}

impl<'a> Body<'_, 'a> {
    fn new_register(&mut self) -> Register {
        self.register_count += 1;
        self.register_count - 1
    }

    fn register(&mut self, token: &'a str) -> Register {
        self.registers.get(token).copied().unwrap_or_else(|| {
            let register = self.new_register();
            self.registers.insert(token, register);
            register
        })
    }

    /// The entry block has no label of its own, so a name that is never defined is its name.
    fn label(&self, token: &str) -> Option<Label> {
        Some(self.labels.get(token.strip_prefix('%')?).copied().unwrap_or(0))
    }

    fn labels_in(&self, line: &str) -> Vec<Label> {
        let tokens: Vec<_> = Cursor::new(line).tokens().collect();
        tokens.windows(2).filter(|pair| pair[0] == "label").filter_map(|pair| self.label(pair[1])).collect()
    }

    fn kind(&mut self, cursor: &mut Cursor<'a>) -> Option<Kind> {
        skip_to_type(cursor, "");
        Some(self.reader.layouts.parse(cursor)?.kind())
    }

    fn operand(&mut self, cursor: &mut Cursor<'a>, kind: &Kind) -> Option<Operand> {
        let operand = match cursor.peek().starts_with('%') {
            true => Operand::Register(self.register(cursor.next())),
            false => self.reader.constant(cursor, kind)?,
        };
        cursor.eat(",");
        Some(operand)
    }

    fn typed(&mut self, cursor: &mut Cursor<'a>) -> Option<(Operand, Kind)> {
        let kind = self.kind(cursor)?;
        Some((self.operand(cursor, &kind)?, kind))
    }

    fn head(&mut self, line: &'a str) -> Option<Function> {
        let mut cursor = Cursor::new(line);
        let (_, linkage) = keywords(&mut cursor);
        let result = self.kind(&mut cursor)?;
        let symbol = self.reader.name(Some(cursor.next()).filter(|name| name.starts_with('@'))?);
        cursor.expect("(")?;
        let parameters = cursor.list(")", |cursor| {
            if cursor.eat("...") {
                return Some(None);
            }
            let kind = self.kind(cursor)?;
            let found = self.reader.attributes(cursor)?;
            let (register, variable) = (self.register(cursor.next()), Variable::default());
            let (copied, is_result, promised) = (found.copied, found.is_result, found.promised);
            Some(Some(Parameter { register, kind, variable, copied, is_result, promised }))
        })?;
        let Variable { name, ty, at } = self.reader.debug.variable(attached(line));
        Some(Function {
            name: if name.is_empty() { self.reader.names[symbol as usize].clone() } else { name },
            variadic: parameters.last().is_some_and(Option::is_none),
            parameters: parameters.into_iter().flatten().collect(),
            returns_scalar: matches!(
                self.reader.debug.types.resolve(ty),
                Some((_, Type::Scalar { .. } | Type::Pointer(_)))
            ),
            symbol,
            linkage,
            at,
            result,
            variables: Vec::new(),
            code: Vec::new(),
            blocks: Vec::new(),
            likely_signs: Vec::new(),
            pointees: Vec::new(),
        })
    }

    fn read(&mut self, lines: &[&'a str]) -> Result<(), ParseError> {
        let is_label = |line: &str| !line.is_empty() && !line.starts_with([' ', ';']);
        let lines = if lines.first().is_some_and(|line| is_label(line)) { &lines[1..] } else { lines };
        for line in lines.iter().filter(|line| is_label(line)) {
            self.labels.insert(Cursor::new(line).next(), self.labels.len() + 1);
            self.scopes.note_block(self.labels.len(), line);
        }
        // A block may use a value that a later line defines.
        for name in lines.iter().filter(|line| line.starts_with("  %")).map(|line| Cursor::new(line).next()) {
            self.register(name);
        }
        let mut at = Location::default();
        for (index, &line) in lines.iter().enumerate() {
            if is_label(line) {
                self.blocks.push(Vec::new());
            } else if let Some(record) = line.trim_start().strip_prefix("#dbg_declare(ptr ") {
                self.declare(Cursor::new(record));
            } else if line.starts_with("  ") && !line.starts_with("   ") && !line.starts_with("  ]") {
                // A switch's cases, and an invoke's labels, are on further lines.
                let continues =
                    |line: &&&str| (line.starts_with("   ") || line.starts_with("  ]")) && !line.contains("#dbg_");
                let rest: Vec<_> = lines[index + 1..].iter().take_while(continues).copied().collect();
                let node = attached(rest.last().unwrap_or(&line));
                self.scopes.note_instruction(self.position(), line, node);
                let place = self.reader.debug.location(node);
                at = if place.line == 0 { at } else { place };
                self.instruction(line, &rest, at).ok_or_else(|| ParseError(line.into()))?;
            }
        }
        let ends = |block: &Vec<Instruction>| {
            matches!(block.last().map(|last| &last.op), Some(Op::Jump(_) | Op::Switch { .. } | Op::Return(_)))
        };
        self.blocks.iter().all(ends).then_some(()).ok_or_else(|| ParseError("(a block with no end)".into()))
    }

    /// The block and the index of the next instruction.
    fn position(&self) -> (Label, usize) {
        (self.blocks.len() - 1, self.blocks.last().map_or(0, Vec::len))
    }

    fn declare(&mut self, mut cursor: Cursor<'a>) {
        if let Some(Operand::Register(home)) = self.operand(&mut cursor, &Kind::Pointer) {
            self.variable_at.insert(home, self.variables.len());
            let (node, debug) = (cursor.next(), &mut self.reader.debug);
            let place = cursor.tokens().filter(|token| token.starts_with('!')).last();
            self.variables.push(Variable { at: debug.location(place), ..debug.variable(Some(node)) });
            if let Some(place) = place {
                let (scope, (label, index)) = (debug.inner_scope(node, place), self.position());
                self.scopes.note_declaration(home, scope, place, index.checked_sub(1).map(|index| (label, index)));
            }
        }
    }

    fn instruction(&mut self, line: &'a str, rest: &[&'a str], at: Location) -> Option<()> {
        let mut cursor = Cursor::new(line);
        let result = cursor.peek().starts_with('%').then(|| self.register(cursor.next()));
        cursor.eat("=");
        let mut opcode = cursor.next();
        if matches!(opcode, "tail" | "musttail" | "notail") {
            opcode = cursor.next();
        }
        let (mut ops, start) = (Vec::new(), cursor);
        match opcode {
            "br" | "switch" | "ret" => ops.push(self.terminator(opcode, cursor, rest)?),
            "unreachable" | "indirectbr" | "resume" => {}
            _ => ops.push(self.op(opcode, cursor, result).unwrap_or_else(|| self.approximation(opcode, start))),
        }
        if matches!(opcode, "unreachable" | "indirectbr" | "resume" | "invoke" | "callbr") {
            ops.push(Op::Jump(rest.iter().chain([&line]).flat_map(|line| self.labels_in(line)).collect()));
        }
        if let Some(local) = result.filter(|_| opcode == "alloca") {
            self.scopes.note_allocation(local, Cursor::new(line).next());
        }
        if line.contains(" nsw ") {
            self.signed.extend(result);
        }
        let mut results = result.into_iter();
        self.blocks.last_mut()?.extend(ops.into_iter().map(|op| Instruction::new(op, results.next(), at)));
        Some(())
    }

    /// Stands for an instruction, or a form of one, that has no exact model.
    fn approximation(&mut self, opcode: &str, cursor: Cursor<'a>) -> Op {
        let registers = cursor.tokens().filter(|token| token.starts_with('%'));
        let operands =
            registers.filter_map(|token| self.registers.get(token)).map(|&one| Operand::Register(one)).collect();
        let mut typed = cursor;
        if cursor.tokens().any(|token| token == "to") {
            while typed.next() != "to" {}
        }
        let kind = match self.kind(&mut typed) {
            Some(Kind::Integer(_) | Kind::Pointer | Kind::Other(..=16)) if opcode.ends_with("cmp") => Kind::Integer(1),
            Some(kind) if !matches!(opcode, "select" | "extractvalue" | "atomicrmw" | "cmpxchg" | "va_arg") => kind,
            _ => Kind::Other(0),
        };
        // The index comes last, but for the debug location.
        let last = cursor.tokens().take_while(|token| !token.starts_with('!')).filter(|&token| token != ",").last();
        let is_subscript = opcode.ends_with("element") && last.is_some_and(|index| index.starts_with('%'));
        if PURE.split(' ').any(|pure| pure == opcode) && !is_subscript {
            return Op::Compute { operands, kind };
        }
        let what = match opcode {
            _ if cursor.tokens().any(|token| token == "asm") => "inline assembly".into(),
            "load" | "store" | "atomicrmw" | "cmpxchg" | "fence" => "an atomic operation".into(),
            _ if is_subscript => "a vector's subscript that is no constant".into(),
            "landingpad" => "a C++ exception".into(),
            _ => format!("the instruction `{opcode}`"),
        };
        Op::Unmodelled { what, operands, kind }
    }

    fn terminator(&mut self, opcode: &str, mut cursor: Cursor<'a>, rest: &[&'a str]) -> Option<Op> {
        if cursor.eat("void") {
            return Some(Op::Return(None));
        }
        if cursor.eat("label") {
            return Some(Op::Jump(vec![self.label(cursor.next())?]));
        }
        let (value, kind) = self.typed(&mut cursor)?;
        if opcode == "ret" {
            return Some(Op::Return(Some((value, kind))));
        }
        let mut labels = cursor.tokens().filter_map(|token| self.label(token));
        let default = labels.next()?;
        let mut cases: Vec<_> = labels.map(|otherwise| (0, otherwise)).collect();
        for line in rest.iter().filter(|line| line.contains("label")) {
            cases.push((Cursor::new(line).tokens().nth(1)?.parse().ok()?, *self.labels_in(line).first()?));
        }
        Some(match kind {
            Kind::Integer(bits) => Op::Switch { value, bits, cases, default },
            _ => Op::Jump(cases.iter().map(|case| case.1).chain([default]).collect()),
        })
    }

    fn op(&mut self, opcode: &str, mut cursor: Cursor<'a>, result: Option<Register>) -> Option<Op> {
        let cursor = &mut cursor;
        Some(match opcode {
            "alloca" => {
                let size = self.reader.layouts.parse(cursor)?.size;
                let counted = cursor.eat(",") && starts_type(cursor.peek());
                let (count, kind) =
                    if counted { self.typed(cursor)? } else { (Operand::Integer(1), Kind::Integer(64)) };
                let lifetime = if counted { Lifetime::Dynamic } else { Lifetime::Fixed };
                (kind == Kind::Integer(64)).then_some(Op::Allocate { size, count, lifetime, variable: None })?
            }
            "load" | "store" if cursor.peek() == "atomic" => return None,
            "load" => {
                let (volatile, kind) = (cursor.eat("volatile"), self.kind(cursor)?);
                cursor.expect(",")?;
                Op::Load(self.access(cursor, kind, volatile)?)
            }
            "store" => {
                let (volatile, (value, kind)) = (cursor.eat("volatile"), self.typed(cursor)?);
                Op::Store(self.access(cursor, kind, volatile)?, value)
            }
            "getelementptr" => self.offset(cursor, result?)?,
            "icmp" => self.comparison(cursor)?,
            "trunc" | "zext" | "sext" | "ptrtoint" | "inttoptr" => {
                let (value, from) = self.typed(cursor)?;
                let bits = |kind| match kind {
                    Kind::Integer(bits) => Some(bits),
                    other => (other == Kind::Pointer).then_some(64),
                };
                let (from, to) = (bits(from)?, bits(self.kind(cursor)?)?);
                let sign = if opcode == "sext" { Sign::Signed } else { Sign::Unsigned };
                if from == to { Op::Copy(value, Kind::Integer(to)) } else { Op::Resize { value, from, to, sign } }
            }
            "freeze" => self.typed(cursor).map(|(value, kind)| Op::Copy(value, kind))?,
            "select" => {
                let (condition, Kind::Integer(1)) = self.typed(cursor)? else { return None };
                let ((first, kind), (second, _)) = (self.typed(cursor)?, self.typed(cursor)?);
                Op::Select { condition, kind, operands: [first, second] }
            }
            "extractvalue" => {
                let mut part = (0, self.reader.layouts.parse(cursor)?);
                let aggregate = self.operand(cursor, &part.1.kind())?;
                while let Some(index) = cursor.number() {
                    part = part.1.part(index).map(|(offset, layout)| (part.0 + offset, layout))?;
                    cursor.eat(",");
                }
                Op::Extract { aggregate, offset: part.0, kind: part.1.kind() }
            }
            "phi" => {
                let (kind, carrier) = (self.kind(cursor)?, self.new_register());
                while cursor.eat("[") {
                    let copy = Op::Copy(self.operand(cursor, &kind)?, kind.clone());
                    let from = self.label(cursor.next())?;
                    self.moves.push((from, Instruction::new(copy, Some(carrier), Location::default())));
                    cursor.expect("]")?;
                    cursor.eat(",");
                }
                Op::Copy(Operand::Register(carrier), kind)
            }
            "call" | "invoke" => self.call(cursor)?,
            _ => {
                let operation = operation(opcode)?;
                let (first, Kind::Integer(bits)) = self.typed(cursor)? else { return None };
                Op::Binary { operation, bits, operands: [first, self.operand(cursor, &Kind::Integer(bits))?] }
            }
        })
    }

    fn access(&mut self, cursor: &mut Cursor<'a>, kind: Kind, volatile: bool) -> Option<Access> {
        cursor.expect("ptr")?;
        (cursor.peek() != "addrspace").then_some(())?;
        let address = self.operand(cursor, &Kind::Pointer)?;
        let shape = if let Operand::Register(register) = address { self.shapes.get(&register).copied() } else { None };
        let (tag, stride, is_indexed) = shape.unwrap_or_default();
        let tag = tag.unwrap_or(Tag::Plain(kind.size() as u32));
        Some(Access { address, stride: stride.max(kind.size()).max(1), tag, kind, is_indexed, volatile })
    }

    fn offset(&mut self, cursor: &mut Cursor<'a>, result: Register) -> Option<Op> {
        skip_to_type(cursor, "");
        let registers = &self.registers;
        let (base, path) = self.reader.path(cursor, |reader, cursor, kind| match cursor.peek().starts_with('%') {
            true => registers.get(cursor.next()).map(|&register| Operand::Register(register)),
            false => reader.constant(cursor, kind),
        })?;
        let outer = if let Operand::Register(base) = base { self.shapes.get(&base).copied() } else { None };
        let (outer_tag, outer_stride, in_element) = outer.unwrap_or_default();
        // A constant step inside an element keeps the element's stride, so that each of its parts forms one lane.
        let inherits =
            outer.is_some() && (!path.selects_element || in_element && path.indices.is_empty() && outer_tag.is_some());
        let stride = if inherits { outer_stride.max(path.stride) } else { path.stride };
        self.shapes.insert(result, (path.tag.or(outer_tag), stride, in_element || !path.indices.is_empty()));
        Some(Op::Offset { base, constant: path.constant, indices: path.indices, member: path.member })
    }

    fn comparison(&mut self, cursor: &mut Cursor<'a>) -> Option<Op> {
        cursor.eat("samesign");
        let predicate = cursor.next();
        let (first, kind @ (Kind::Integer(_) | Kind::Pointer)) = self.typed(cursor)? else { return None };
        let second = self.operand(cursor, &kind)?;
        let less = Comparison::Less(if predicate.starts_with('s') { Sign::Signed } else { Sign::Unsigned });
        let (comparison, negated, operands) = match predicate.trim_start_matches(['s', 'u']) {
            "eq" => (Comparison::Equal, false, [first, second]),
            "ne" => (Comparison::Equal, true, [first, second]),
            "lt" => (less, false, [first, second]),
            "ge" => (less, true, [first, second]),
            "gt" => (less, false, [second, first]),
            "le" => (less, true, [second, first]),
            _ => return None,
        };
        Some(Op::Compare { comparison, negated, kind, operands })
    }

    fn call(&mut self, cursor: &mut Cursor<'a>) -> Option<Op> {
        let kind = self.kind(cursor)?;
        if cursor.peek() == "(" {
            cursor.skip();
        }
        let name = cursor.peek();
        (name != "asm").then_some(())?;
        let callee = self.operand(cursor, &Kind::Pointer)?;
        cursor.expect("(")?;
        let mut arguments = cursor.list(")", |cursor| {
            let kind = self.kind(cursor)?;
            let scalar = self.reader.attributes(cursor)?.scalar;
            Some(Argument { value: self.operand(cursor, &kind)?, kind, scalar })
        })?;
        Some(match name.strip_suffix(".p0").unwrap_or(name) {
            "@llvm.lifetime.start" => Op::StartScope(arguments.pop()?.value),
            "@llvm.lifetime.end" => Op::EndScope(arguments.pop()?.value),
            "@llvm.stacksave" => Op::SaveStack,
            "@llvm.stackrestore" => Op::RestoreStack(arguments.pop()?.value),
            "@llvm.threadlocal.address" => Op::Copy(arguments.pop()?.value, kind),
            _ if name.starts_with("@llvm.expect.") => Op::Copy(arguments.into_iter().next()?.value, kind),
            _ => Op::Call { callee, arguments, kind },
        })
    }
}
