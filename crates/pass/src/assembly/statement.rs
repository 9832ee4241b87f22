//! One statement of inline assembly: its text and operands, and how it calls the runtime. It may use `r11`.

use super::{Copies, has_feature};
use crate::unit::Unit;
use core::fmt::{Arguments, Write};
use memtether_abi::SITE_DISTANCE_AT;
use memtether_llvm::{Opcode, Place, Type, TypeKind, Value};

const RED_ZONE: usize = 128;
/// Claiming the stack pointer makes the compiler set up the frame first, by which the runtime finds its caller.
const CLOBBERS: &str = "~{r11},~{rsp},~{flags},~{memory}";
const MOST_REGISTERS: usize = 9;
const HELPER: &str = "HELPER";

/// Where a call of the runtime stands, which says how the runtime finds the place to blame.
#[derive(Clone, Copy)]
pub enum Stub {
    InFunction,
    /// Outside its function, on behalf of the instruction before this label.
    Aside(usize),
    InHelper,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Constraint {
    Register,
    /// These cost the fast path no instruction.
    Address,
    Symbol,
    Vector,
}

pub struct Statement<'a> {
    pub unit: &'a Unit,
    function: Value,
    text: String,
    operands: Vec<(Value, Constraint)>,
    has_result: bool,
    /// The address that a test has left in `r11`.
    pub in_scratch: Option<String>,
    guard: Option<(&'a mut Copies, Value)>,
}

pub fn fits_a_register(ty: Type) -> bool {
    ty.is_pointer() || matches!(ty.integer_bits(), Some(1 | 8 | 16 | 32 | 64))
}

/// The `float` or `double` whose bits a value is.
pub fn float_behind(value: Value) -> Option<Value> {
    let source = (value.opcode() == Opcode::BitCast && fits_a_register(value.ty())).then(|| value.operand(0))?;
    matches!(source.ty().kind(), TypeKind::Float | TypeKind::Double).then_some(source)
}

/// A word as a value, if it needs one, and a constant to add to that.
pub fn split(unit: &Unit, word: Value) -> (Option<Value>, i64) {
    let with = |(value, sum): (Option<Value>, i64), more: i64| (value, sum.wrapping_add(more));
    if let Some(number) = word.integer().or(word.is_zero().then_some(0)) {
        return (None, number);
    }
    let is_word = |it: Value| it.ty() == unit.word || it.ty() == unit.pointer;
    match word.opcode() {
        Opcode::PtrToInt | Opcode::IntToPtr if is_word(word) && is_word(word.operand(0)) => {
            split(unit, word.operand(0))
        }
        Opcode::Add
            if is_word(word)
                && let Some(addend) = word.operand(1).integer() =>
        {
            with(split(unit, word.operand(0)), addend)
        }
        Opcode::Gep => {
            let (base, offset) = unit.strip_constants(word);
            (Some(base), offset)
        }
        _ => (Some(word), 0),
    }
}

/// Builds an instruction that does nothing but have the builder's place in the source.
pub fn place_label(unit: &Unit, label: usize) {
    let ty = unit.module.void().function(&[]);
    let call = unit.call_as(ty, ty.assembly(&format!("nop\n{label}:"), "~{rsp}", true), &[]);
    call.add(Place::Function, unit.attributes.no_unwind, 0);
}

impl<'a> Statement<'a> {
    pub fn new(unit: &'a Unit, function: Value, has_result: bool) -> Self {
        Self { unit, function, text: String::new(), operands: Vec::new(), has_result, in_scratch: None, guard: None }
    }

    /// For a statement that will stand on the fast path, after this instruction.
    pub fn use_copies(&mut self, copies: &'a mut Copies, at: Value) {
        self.guard = Some((copies, at));
    }

    pub fn has_avx(&self) -> bool {
        has_feature(self.function, b"+avx")
    }

    pub fn line(&mut self, line: Arguments) {
        let _ = writeln!(self.text, "{line}");
    }

    fn operand(&mut self, value: Value, constraint: Constraint) -> usize {
        let index = self.operands.iter().position(|&it| it == (value, constraint)).unwrap_or(self.operands.len());
        self.operands.extend((index == self.operands.len()).then_some((value, constraint)));
        index + usize::from(self.has_result)
    }

    /// `width` is one of the compiler's modifiers, `b`, `w`, `k` and `q`.
    pub fn register(&mut self, value: Value, width: char) -> String {
        format!("${{{}:{width}}}", self.operand(value, Constraint::Register))
    }

    pub fn has_registers_enough(&self) -> bool {
        let needed = self.operands.iter().map(|&(value, constraint)| match constraint {
            Constraint::Register => 1,
            Constraint::Address if value.opcode() == Opcode::Gep => 2,
            _ => 0,
        });
        needed.sum::<usize>() <= MOST_REGISTERS
    }

    fn push_value(&mut self, value: Value) {
        let is_in_a_register = self.operands.contains(&(value, Constraint::Register));
        let to_scratch = if value.is_global() && !value.is_thread_local() {
            format!("movq ${{{}:p}}@GOTPCREL(%rip)", self.operand(value, Constraint::Symbol))
        } else if !is_in_a_register
            && value.opcode() != Opcode::Alloca
            && let Some(slot) = self.guard.as_mut().and_then(|(copies, at)| copies.slot(self.unit, value, *at))
        {
            let index = self.operand(slot, Constraint::Address);
            return self.line(format_args!("pushq ${index}"));
        } else if matches!(value.opcode(), Opcode::Alloca | Opcode::Gep) && !is_in_a_register {
            format!("leaq ${}", self.operand(value, Constraint::Address))
        } else if let Some(float) = float_behind(value).filter(|_| has_feature(self.function, b"+sse2")) {
            format!("movq ${{{}:x}}", self.operand(float, Constraint::Vector))
        } else {
            let register = self.register(value, 'q');
            return self.line(format_args!("pushq {register}"));
        };
        self.line(format_args!("{to_scratch}, %r11\npushq %r11"));
    }

    fn push(&mut self, word: Value) {
        let (value, addend) = split(self.unit, word);
        let low = addend as i32;
        match value {
            None => self.line(format_args!("pushq $${low}")),
            Some(value) => self.push_value(value),
        }
        if value.is_some() && low != 0 {
            self.line(format_args!("addq $${low}, (%rsp)"));
        }
        let high = addend.wrapping_sub(low.into()) >> 32;
        if high != 0 {
            self.line(format_args!("addl $${high}, 4(%rsp)"));
        }
    }

    /// Pushes the arguments and then `first`, in whose place a result is left.
    fn call(&mut self, arguments: &[Value], first: &str, target: &str, site: Option<usize>) {
        self.line(format_args!("addq $$-{RED_ZONE}, %rsp"));
        arguments.iter().rev().for_each(|&argument| self.push(argument));
        self.line(format_args!("pushq {first}\ncallq {target}"));
        // A `nopl`, whose displacement says how far back the site is.
        site.inspect(|site| self.line(format_args!(".byte 15, 31, 128\n.long .-{SITE_DISTANCE_AT}-{site}b")));
        if self.has_result {
            self.line(format_args!("popq ${{0:q}}"));
        }
        let pushed = RED_ZONE + 8 * (arguments.len() + usize::from(!self.has_result));
        self.line(format_args!("addq $${pushed}, %rsp"));
    }

    pub fn call_runtime(&mut self, call: Value, stub: Stub) {
        let (stub, site) = match stub {
            Stub::InFunction => ("stub", None),
            Stub::Aside(site) => ("stub_aside", Some(site)),
            Stub::InHelper => ("stub_in_helper", None),
        };
        let entry = format!("{}@GOTPCREL(%rip)", String::from_utf8_lossy(call.called_value().name()));
        let target = format!("*__memtether_{stub}{}@GOTPCREL(%rip)", if self.has_avx() { "" } else { "_narrow" });
        self.call(&call.arguments().collect::<Vec<_>>(), &entry, &target, site);
    }

    /// The helper is named last, by [`Self::name_helper`], as it is made only if the statement can be.
    pub fn call_helper(&mut self, arguments: &[Value], site: usize) {
        self.call(arguments, "%r11", HELPER, Some(site));
    }

    pub fn name_helper(&mut self, helper: Value) {
        let index = self.operand(helper, Constraint::Symbol);
        self.text = self.text.replace(HELPER, &format!("${{{index}:p}}"));
    }

    /// Its result is a word, which is `usual` unless the text changes it.
    pub fn build(self, usual: Option<Value>) -> Value {
        let unit = self.unit;
        let spelt = self.operands.iter().map(|it| match it.1 {
            Constraint::Register => "r,",
            Constraint::Address => "*m,",
            Constraint::Symbol => "^Ws,",
            Constraint::Vector => "x,",
        });
        let constraints = self.has_result.then_some("=r,").into_iter().chain(spelt).chain(usual.map(|_| "0,"));
        let operands: Vec<_> = self.operands.iter().map(|it| it.0).chain(usual).collect();
        let result = if self.has_result { unit.word } else { unit.module.void() };
        let ty = result.function(&operands.iter().map(|it| it.ty()).collect::<Vec<_>>());
        let assembly = ty.assembly(&self.text, &constraints.chain([CLOBBERS]).collect::<String>(), true);
        let call = unit.call_as(ty, assembly, &operands);
        call.add(Place::Function, unit.attributes.no_unwind, 0);
        for (index, _) in self.operands.iter().enumerate().filter(|it| it.1.1 == Constraint::Address) {
            call.add_type(Place::Parameter(index), unit.attributes.element_type, unit.byte);
        }
        call
    }
}
