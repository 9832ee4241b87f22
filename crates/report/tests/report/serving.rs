use memtether_finding::raw::{Event, LeakClass, RawFinding, Request};
use memtether_finding::{Finding, Kind};
use memtether_report::{Style, render_text, serve};

use crate::fixture::Sample;

#[test]
fn a_place_is_reported_once_and_counted_at_the_end() {
    let sample = Sample::build("-g");
    let first = serve(&sample.request("", vec![sample.finding(Kind::BadArgument, 0)])).unwrap();
    // The second stack is another inlined copy of the same line.
    let findings = vec![sample.finding(Kind::BadArgument, 1), sample.finding(Kind::UndefinedBehavior, 1)];
    let second = serve(&Request { memory: first.memory, closing: true, ..sample.request("", findings) }).unwrap();
    assert_eq!((first.reported, second.reported), (1, 1));
    assert_eq!(
        sample.read("log"),
        "\
error[bad-argument]: a rule is broken
  --> sample.c:18:12 in inner, called from outer (sample.c:22), main (sample.c:30)
   |
18 |     return trace() + 1;
   |            ^^^^^^^

error[undefined-behavior]: a rule is broken
  --> sample.c:18:12 in inner, called from main (sample.c:31)
   |
18 |     return trace() + 1;
   |            ^^^^^^^

memtether: 2 findings (1 bad-argument, 1 undefined-behavior)
"
    );

    let child = Request { pid: 8, memory: second.memory, closing: true, ..sample.request("log-file=%p", Vec::new()) };
    serve(&child).unwrap();
    assert!(!sample.path("8").exists(), "a forked child has nothing to sum up");
}

#[test]
fn the_json_alone_redraws_the_report() {
    let sample = Sample::build("-g");
    serve(&sample.request("json=new/%p.json", vec![sample.finding(Kind::BadArgument, 0)])).unwrap();
    sample.shell("rm sample sample.c");
    let finding: Finding = serde_json::from_str(&sample.read("new/7.json")).unwrap();
    let style = Style { color: false, directory: sample.directory.path().into() };
    assert_eq!(render_text(&finding, &style) + "\n", sample.read("log"));
}

#[test]
fn a_source_file_edited_since_the_build_is_pointed_out() {
    let sample = Sample::build("-g");
    sample.shell("touch -d yesterday sample");
    serve(&sample.request("", vec![sample.finding(Kind::BadArgument, 0)])).unwrap();
    assert!(sample.read("log").contains("= note: sample.c is newer than sample,"));
}

#[test]
fn leaks_of_one_stack_add_up_and_other_callers_stay_apart() {
    let sample = Sample::build("-g");
    let class = LeakClass::Definite;
    let event = Event::Leak { class, blocks: 1, bytes: 8, indirect_blocks: 0, indirect_bytes: 0, lost: None };
    let leak = |stack| RawFinding { event: event.clone(), ..sample.finding(Kind::Leak, stack) };
    assert_eq!(serve(&sample.request("", vec![leak(0), leak(1), leak(0)])).unwrap().reported, 2);
    assert!(sample.read("log").starts_with("error[leak]: 16 bytes in 2 blocks,"));
}

#[test]
fn a_suppressed_caller_does_not_hide_another() {
    let sample = Sample::build("-g");
    sample.shell("echo function=outer > hide");
    let findings = vec![sample.finding(Kind::BadArgument, 0), sample.finding(Kind::BadArgument, 1)];
    let reply = serve(&Request { closing: true, ..sample.request("suppressions=hide", findings) }).unwrap();
    assert_eq!(reply.reported, 1);
    assert!(sample.read("log").contains("memtether: 1 finding (1 bad-argument), 1 suppressed\n     1 by "));
}

#[test]
fn a_bad_suppression_file_stops_the_start_but_loses_no_later_finding() {
    let sample = Sample::build("-g");
    sample.shell("printf '# first\\nkind=leek\\n' > hide");
    let error = serve(&sample.request("suppressions=hide", Vec::new())).unwrap_err().to_string();
    assert!(error.ends_with("hide:2: unknown kind `leek`; did you mean `leak`?"), "{error}");
    let later = sample.request("suppressions=hide", vec![sample.finding(Kind::BadArgument, 0)]);
    assert_eq!(serve(&later).unwrap().reported, 1);
}

#[test]
fn an_unwritable_json_file_does_not_stop_the_report() {
    let sample = Sample::build("-g");
    let request = sample.request("json=sample.c/json", vec![sample.finding(Kind::BadArgument, 0)]);
    assert_eq!(serve(&request).unwrap().reported, 1);
    assert!(sample.read("log").starts_with("error[bad-argument]"));
}
