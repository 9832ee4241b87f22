use memtether_report::Symbolizer;

use crate::fixture::Sample;

fn names(sample: &Sample, stack: usize) -> String {
    let frames = Symbolizer::new(&sample.modules()).stack(&sample.stacks[stack]);
    frames.iter().map(|frame| format!("{}:{}", frame.function, frame.line)).collect::<Vec<_>>().join(" ")
}

const WITH_LINES: &str = "inner:18 outer:22 main:30";
const SPLIT_OFF: &str = "objcopy --only-keep-debug sample sample.debug && strip sample && \
                         objcopy --add-gnu-debuglink=sample.debug sample";

#[test]
fn every_form_of_debug_information_gives_inlined_frames() {
    for flags in ["-gdwarf-4", "-gdwarf-5 -O2", "-g -gz", "-g -gsplit-dwarf"] {
        assert_eq!(names(&Sample::build(flags), 0), WITH_LINES, "{flags}");
    }
}

#[test]
fn a_separate_debug_file_is_used_unless_it_is_from_another_build() {
    let sample = Sample::build("-g -Wl,--build-id");
    sample.shell(SPLIT_OFF);
    assert_eq!(names(&sample, 0), WITH_LINES);
    sample.shell("cc -g -O1 -Wl,--build-id sample.c -o sample.debug");
    assert_eq!(names(&sample, 0), ":0 :0 :0");
}

#[test]
fn without_debug_information_there_are_symbols_and_then_offsets() {
    let sample = Sample::build("");
    assert_eq!(names(&sample, 0), "outer:0 main:0");
    sample.shell("rm sample");
    let frames = Symbolizer::new(&sample.modules()).stack(&sample.stacks[0]);
    assert!(frames[0].module.ends_with("/sample"));
    assert_eq!(frames[0].address.unwrap().0, sample.stacks[0][0].address);
}

#[test]
fn the_checkers_frames_are_left_out() {
    let sample = Sample::build("-g");
    assert_eq!(names(&sample, 2), "main:32");
    let mut modules = sample.modules();
    modules[0].is_checker = true;
    assert_eq!(Symbolizer::new(&modules).stack(&sample.stacks[0]), []);
}

#[test]
fn a_damaged_file_still_gives_frames() {
    let sample = Sample::build("-g");
    let whole = std::fs::read(sample.path("sample")).unwrap();
    let mut generator = fastrand::Rng::with_seed(1);
    let mut random = |below: usize| generator.usize(..below);
    for round in 0..400 {
        let mut damaged = whole.clone();
        for _ in 0..=round % 40 {
            // The header, or the last third: debug information, symbols and the table of sections.
            let at = if random(30) == 0 { random(64) } else { whole.len() - 1 - random(whole.len() / 3) };
            damaged[at] = [0, 0xff, random(256) as u8][random(3)];
        }
        damaged.truncate(if round % 25 == 0 { random(whole.len()) } else { whole.len() });
        std::fs::write(sample.path("sample"), damaged).unwrap();
        assert!(!Symbolizer::new(&sample.modules()).stack(&sample.stacks[0]).is_empty(), "round {round}");
    }
}
