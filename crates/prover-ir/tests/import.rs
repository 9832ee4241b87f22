//! Reads small pieces of IR and checks the form that they take.

use memtether_prover_ir::*;

fn function(body: &str) -> Function {
    let text =
        format!("%struct.s = type {{ i8, [3 x i32], ptr }}\ndefine i32 @f(ptr noundef %p, i1 %c) {{\n{body}\n}}\n");
    Module::parse(&text).unwrap().functions.remove(0)
}

#[test]
fn a_local_is_a_register_unless_its_address_is_taken() {
    let body = "  %a = alloca i32\n  %b = alloca i32\n  store i32 1, ptr %a\n  store ptr %b, ptr %p\n  \
                %v = load i32, ptr %a\n  ret i32 %v";
    let ops: Vec<_> = function(body).code.into_iter().map(|instruction| instruction.op).collect();
    assert!(matches!(
        ops[..],
        [Op::Allocate { size: 4, .. }, Op::Copy(..), Op::Store(..), Op::Copy(..), Op::Return(_)]
    ));
}

#[test]
fn an_array_member_has_its_own_bounds() {
    let body = "  %m = getelementptr inbounds nuw %struct.s, ptr %p, i32 0, i32 1\n  ret i32 0";
    let expected = Some(ArrayMember { offset: 4, size: 12 });
    assert!(matches!(function(body).code[0].op, Op::Offset { constant: 4, member, .. } if member == expected));
}

#[test]
fn nested_loops_are_nested_ranges() {
    let body = "  br label %outer\nend:\n  ret i32 0\nouter:\n  br i1 %c, label %inner, label %end\n\
                inner:\n  br i1 %c, label %inner, label %outer";
    let blocks = function(body).blocks;
    assert_eq!(blocks.iter().map(|block| block.loop_end).collect::<Vec<_>>(), [None, Some(3), Some(3), None]);
    assert_eq!(blocks.iter().map(|block| block.live.len()).collect::<Vec<_>>(), [1, 1, 1, 0]);
}

#[test]
fn what_is_not_understood_is_marked() {
    for line in
        ["call void asm sideeffect \"nop\", \"\"()", "%v = atomicrmw add ptr %p, i32 1 seq_cst", "%v = novel i32 1"]
    {
        assert!(matches!(function(&format!("  {line}\n  ret i32 0")).code[0].op, Op::Unmodelled { .. }), "{line}");
    }
    assert!(Module::parse("define void @f() {\n  %v = add i32 1, 1\n}\n").is_err());
    assert!(Module::parse("target triple = \"i386-pc-linux-gnu\"\n").is_err());
}

#[test]
fn names_link_across_modules() {
    let first = "@t = external global [0 x i8]\ndefine void @f() {\n  call void @g(ptr @t)\n  ret void\n}\n";
    let second = "@t = global { i16, ptr, [2 x i8] } { i16 258, ptr @t, [2 x i8] c\"\\5C\\00\" }\n";
    let program = Program::link([first, second].map(|text| Module::parse(text).unwrap()).into());
    let Definition::Global(id) = program.definition(0, 0) else { panic!() };
    let (global, contents) = (program.global(id), program.global(id).initializer.as_ref().unwrap());
    assert_eq!(
        (global.size, &contents.bytes[..2], contents.bytes[16], contents.patches[0].0),
        (24, &[2, 1][..], b'\\', 8)
    );
    assert_eq!(program.externals, ["g"]);
}
