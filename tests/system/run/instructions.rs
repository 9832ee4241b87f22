//! Generated instructions: they must give the processor's own results, and no unwritten bit may be lost in them.

use std::collections::BTreeMap;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::generate::{self, CODE, Functions, MEMORY, Random, STATE};
use crate::shell::Shell;

/// `MEMTETHER_SEED` tries others.
fn random() -> Random {
    Random(std::env::var("MEMTETHER_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

fn build(shell: &Shell, functions: &Functions, list: &str) {
    shell.write("generated.bin", &functions.bytes);
    shell.write("list", list.as_bytes());
    shell.succeeds(&format!(
        "gcc -O1 -mno-red-zone -no-pie -o driver \"$CHECKOUT/tests/system/run/driver.c\" \
         -Wl,--section-start=.generated={CODE:#x},--section-start=.state={STATE:#x}"
    ));
}

fn shown(instruction: &Instruction) -> String {
    let operands = (0..instruction.op_count()).map(|index| match instruction.op_kind(index) {
        OpKind::Register => format!("{:?}", instruction.op_register(index)),
        kind => format!("{kind:?}"),
    });
    format!("{:?} {}", instruction.code(), operands.collect::<Vec<_>>().join(", "))
}

#[test]
fn sequences_leave_the_same_state_natively_and_translated() {
    let (mut random, mut functions, mut texts) = (random(), Functions::default(), BTreeMap::new());
    let forms = generate::forms(&mut random, 300_000, 1);
    assert!(forms.len() > 4000, "only {} forms", forms.len());
    let integer: Vec<_> = forms.iter().filter(|it| generate::registers_of(it).iter().all(|it| it.is_gpr())).collect();
    for &form in &forms {
        let mut steps = vec![(None, form)];
        let around: Vec<_> = (0..4).map(|_| **random.pick(&integer)).collect();
        for instruction in around {
            let condition = random.next().is_multiple_of(4).then(|| random.next() as u8 % 16);
            steps.insert(random.next() as usize % (steps.len() + 1), (condition, instruction));
        }
        texts.insert(functions.function(&steps, true), steps.iter().map(|(_, it)| shown(it)).collect::<Vec<_>>());
    }
    let shell = Shell::new();
    build(&shell, &functions, &texts.keys().map(|address| format!("{address:x} 0 0\n")).collect::<String>());
    let native = shell.succeeds("./driver states <list");
    for tool in ["none", "memory"] {
        let translated = shell.succeeds(&format!("memtether run --tool={tool} ./driver states <list"));
        assert_eq!(translated.lines().count(), texts.len() + 1, "{tool}");
        let pairs = native.lines().zip(translated.lines()).zip(texts.values());
        let differing: Vec<_> = pairs.filter(|((native, translated), _)| native != translated).take(10).collect();
        assert!(differing.is_empty(), "{tool}: {differing:#?}");
    }
}

/// The parts of the state that an instruction's unwritten bits are followed from.
fn inputs(instruction: &Instruction) -> Vec<(u64, usize)> {
    let registers =
        (0..instruction.op_count()).map(|index| instruction.op_register(index)).chain([instruction.op_mask()]);
    let implied = generate::registers_of(instruction).into_iter().filter(|register| register.is_gpr());
    // Scalar arithmetic counts the upper lanes as written.
    let is_scalar = ["ss", "sd", "sh"].iter().any(|end| format!("{:?}", instruction.mnemonic()).ends_with(end));
    let low_lane = |register: Register| {
        generate::place(register).map(|(offset, size)| (offset, if is_scalar && register.is_xmm() { 2 } else { size }))
    };
    let mut inputs: Vec<_> = registers.chain(implied).filter_map(low_lane).collect();
    if generate::has_memory(instruction) && instruction.mnemonic() != Mnemonic::Lea {
        inputs.push((MEMORY, instruction.memory_size().size().max(1)));
    }
    inputs.sort_unstable();
    inputs.dedup();
    inputs
}

#[test]
fn no_result_that_depends_on_an_unwritten_bit_is_called_written() {
    let (mut random, mut functions, mut texts, mut list) =
        (random(), Functions::default(), BTreeMap::new(), String::new());
    for form in generate::forms(&mut random, 300_000, 1) {
        // A rotation that comes full circle leaves the overflow flag undefined.
        if matches!(form.mnemonic(), Mnemonic::Rcl | Mnemonic::Rcr) && form.rflags_modified() == 0 {
            continue;
        }
        // Inline code differs according to whether the flags are needed.
        let address = functions.function(&[(None, form)], true);
        let is_integer = generate::registers_of(&form).iter().all(|register| register.is_gpr());
        let without_flags = is_integer.then(|| functions.function(&[(None, form)], false));
        for address in without_flags.into_iter().chain([address]) {
            texts.insert(format!("{address:x}"), shown(&form));
            list.extend(inputs(&form).iter().map(|(offset, size)| format!("{address:x} {offset} {size}\n")));
        }
    }
    let shell = Shell::new();
    build(&shell, &functions, &list);
    let output = shell.succeeds(&format!("memtether run ./driver bits {} <list", memtether_translator::layout::SHADOW));
    let (losses, last) = output.trim_end().rsplit_once('\n').unwrap_or(("", output.trim_end()));
    let name =
        |line: &str| format!("{} at {line}", line.split_once(':').and_then(|it| texts.get(it.0)).map_or("", |it| it));
    assert!(losses.is_empty(), "{}", losses.lines().map(name).collect::<Vec<_>>().join("\n"));
    assert!(last.trim_end_matches(" deciding").parse::<u32>().unwrap() > 3000, "{last}");
}
