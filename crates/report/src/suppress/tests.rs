use memtether_finding::raw::{Access, LeakClass, Use};
use memtether_finding::{Block, Call, Finding, Frame, Kind, Leak};

use super::{Suppressions, generate};

const DEPTH: usize = 12;

fn stack() -> Vec<Frame> {
    let frame =
        |function: &str, file: &str, module: &str| Frame { module: module.into(), ..Frame::at(function, file, 12, 1) };
    vec![
        frame("inflate", "", "/usr/lib/libz.so.1.3"),
        Frame { symbol: "_ZN3zip4loadEv".into(), ..frame("zip::load", "/src/third party/zip.cc", "/src/app") },
        frame("main", "/src/main.c", "/src/app"),
    ]
}

fn read() -> Finding {
    Finding { access: Some(Access::Read), size: Some(4), ..Finding::new(Kind::OutOfBounds, "", stack()) }
}

fn leak(allocator: &str, class: LeakClass) -> Finding {
    Finding {
        leak: Some(Leak { class, blocks: 1, bytes: 8, indirect_blocks: 0, indirect_bytes: 0, how: None }),
        block: Some(Block { allocator: allocator.into(), ..Block::default() }),
        ..Finding::new(Kind::Leak, "", stack())
    }
}

fn parse(text: &str) -> Result<Suppressions, (usize, String)> {
    let mut suppressions = Suppressions::default();
    suppressions.parse(text, "file").map(|()| suppressions)
}

fn hides(text: &str, finding: &Finding) -> bool {
    parse(text).unwrap().matching(finding, DEPTH).is_some()
}

/// A block of Valgrind's, from its lines with spaces between them.
fn block(lines: &str) -> String {
    format!("{{\n  a name\n  {}\n}}\n", lines.replace(' ', "\n  "))
}

#[test]
fn our_lines() {
    for (line, expected) in [
        ("kind=out-of-bounds", true),
        ("kind=leak,use-after-free", false),
        ("function=zip::*", true),
        ("function=_ZN3zip4loadEv function=main", true),
        ("function=load", false),
        ("at=zip::load # it's the library's fault", true),
        ("at=main", false),
        ("file='third party/'", true),
        ("file=zip.cc:12", true),
        ("file=zip.cc:13", false),
        ("file=ip.cc", false),
        ("library=libz", true),
        ("library=libz.so.1", true),
        ("library=lib", false),
        ("kind=leak library=libz", false),
        ("\u{feff}# saved on Windows\r\n\r\n  Kind=Out_Of_Bounds\tFunction=main  \r\n", true),
    ] {
        assert_eq!(hides(line, &read()), expected, "{line}");
    }
}

#[test]
fn the_sanitizers_lines() {
    let definite = leak("malloc", LeakClass::Definite);
    for (line, expected) in
        [("leak:libz.so", true), ("leak:^zip::load$", true), ("leak:^load", false), ("race:zip", false)]
    {
        assert_eq!(hides(line, &definite), expected, "{line}");
    }
    assert!(!hides("leak:zip", &read()));
}

#[test]
fn valgrinds_blocks() {
    let unwritten = |usage| Finding { usage: Some(usage), ..Finding::new(Kind::Uninitialized, "", stack()) };
    let call = Some(Call { function: "write".into(), ..Call::default() });
    let written_out = Finding { call, ..unwritten(Use::Buffer { offset: 0 }) };
    let definite = |allocator| leak(allocator, LeakClass::Definite);
    for (lines, finding, expected) in [
        ("Memcheck:Addr4 fun:inflate fun:_ZN3zip4loadEv", read(), true),
        ("Memcheck:Addr8 fun:inflate", read(), false),
        ("Memcheck:Addr4 fun:_ZN3zip4loadEv", read(), false),
        ("Memcheck:Addr4 obj:*/libz.so* ... fun:main", read(), true),
        ("Memcheck:Addr4 ... src:zip.cc:12 ... ... fun:main ...", read(), true),
        ("Memcheck:Addr4 ... fun:main fun:inflate", read(), false),
        ("Helgrind:Race ...", read(), false),
        ("Memcheck:Cond fun:inflate", unwritten(Use::Branch), true),
        ("Memcheck:Value8 fun:inflate", unwritten(Use::Branch), false),
        ("Memcheck:Param write(buf) fun:write fun:inflate", written_out.clone(), true),
        ("Memcheck:Param read(buf) ...", written_out, false),
        ("Memcheck:Leak fun:malloc fun:inflate", definite("malloc"), true),
        ("Memcheck:Leak fun:malloc fun:inflate", definite("calloc"), false),
        ("Memcheck:Leak fun:malloc fun:strdup fun:inflate", definite("strdup"), true),
        ("Memcheck:Leak fun:_Znam ... fun:main", definite("new[]"), true),
        ("Memcheck:Leak match-leak-kinds:possible,reachable ...", definite("malloc"), false),
        ("Memcheck:Leak match-leak-kinds:possible,reachable ...", leak("malloc", LeakClass::Reachable), true),
    ] {
        assert_eq!(hides(&block(lines), &finding), expected, "{lines}");
    }
}

#[test]
fn a_library_is_also_known_by_the_name_that_its_link_leads_to() {
    let directory = tempfile::tempdir().unwrap();
    let link = directory.path().join("libz.so.1");
    std::fs::write(link.with_added_extension("3"), "").unwrap();
    std::os::unix::fs::symlink("libz.so.1.3", &link).unwrap();
    let mut finding = read();
    finding.stack[0].module = link.to_str().unwrap().into();
    assert!(hides(&(block("Memcheck:Addr4 obj:*.so.2") + &block("Memcheck:Addr4 obj:*.so.1.3")), &finding));
    assert!(!hides(&block("Memcheck:Addr4 fun:inflate obj:*.so.1.3"), &finding));
}

#[test]
fn frames_beyond_a_cut_stack_are_forgiven_only_after_an_exact_match() {
    let finding = leak("malloc", LeakClass::Definite);
    let hides_at = |lines, depth| parse(&block(lines)).unwrap().matching(&finding, depth).is_some();
    let longer = "Memcheck:Leak fun:malloc fun:inflate fun:_ZN3zip4loadEv fun:main fun:beyond";
    assert!(hides_at(longer, 3));
    assert!(!hides_at(longer, DEPTH));
    assert!(!hides_at("Memcheck:Leak fun:malloc ... fun:beyond", 3));
}

#[test]
fn a_generated_line_hides_its_finding_and_not_the_callers() {
    let mut finding = read();
    finding.stack[1].function = "(anonymous namespace)::f::{lambda()#1}::operator\"\"_x".into();
    let line = generate(&finding);
    assert!(hides(&line, &finding), "{line}");
    finding.stack[0] = Frame::at("callee", "/src/third party/zip.cc", 3, 1);
    assert!(!hides(&line, &finding), "{line}");
}

#[test]
fn a_mistake_names_its_line() {
    for (text, line, words) in [
        ("\nfuntion=f".into(), 2, "did you mean `function`"),
        ("kind = leak".into(), 1, "no spaces around `=`"),
        ("file='a b".into(), 1, "never closed"),
        ("\"\"".into(), 1, "would hide every finding"),
        ("odr:Foo".into(), 1, "unknown suppression `odr:`"),
        ("leak:".into(), 1, "needs a function"),
        ("\n{\nname\nMemcheck:Leak\nfun:f\n".into(), 2, "has no `}`"),
        (block("Memcheck:Leek fun:f"), 3, "unknown Memcheck kind"),
        (block("Memcheck:Cond fun:f func:g"), 5, "not `func:g`"),
        (block("Memcheck:Leak match-leak-kinds:lost fun:f"), 4, "unknown leak kind"),
        ("{\nMemcheck:Leak\nfun:f\nfun:g\n}".to_string(), 3, "expected a tool and a kind"),
    ] {
        let (found, problem) = parse(&text).err().unwrap();
        assert!(found == line && problem.contains(words), "{text}: {found}: {problem}");
    }
}

#[test]
fn any_text_is_read_or_refused_at_one_of_its_lines() {
    let pieces: Vec<_> =
        "{\n|}\n|\n|\n|n\n|Memcheck:|Leak\n|Param\n|Addr|fun:|src:|...\n|kind=|file=|leak|:|*|?|'| #|é|9|,| "
            .split('|')
            .collect();
    let mut random = crate::seeded();
    for _ in 0..20_000 {
        let text: String = (0..random(14)).map(|_| pieces[random(pieces.len())]).collect();
        match parse(&text) {
            Ok(suppressions) => _ = suppressions.matching(&read(), DEPTH),
            Err((line, _)) => assert!((1..=text.lines().count()).contains(&line), "{text}"),
        }
    }
}
