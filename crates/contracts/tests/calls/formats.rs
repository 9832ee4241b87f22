use crate::model::{DOUBLE, Model, int, long, pointer};
use memtether_contracts::{Argument, Class};

fn printf(m: &mut Model, format: &str, rest: &[Argument]) -> String {
    let format = m.string(format);
    m.before("printf", &[&[format], rest].concat())
}

/// A `va_list` with one integer register left, which holds the first of `words`. The rest are on the stack.
fn va_list(m: &mut Model, words: &[u64]) -> Argument {
    let (registers, stack) = (m.words(&[&[0; 5], &words[..1], &[0; 16]].concat()), m.words(&words[1..]));
    m.words(&[48 << 32 | 40, stack.value, registers.value])
}

#[test]
fn conversions_are_held_to_the_arguments_types() {
    let m = &mut Model::default();
    let text = m.string("text");
    let arguments = [int(3), int(2), DOUBLE, long(1), text, pointer(0), long(5), int(65)];
    assert_eq!(printf(m, "%-*.*f %% %zu %s %s %p %m %c %", &arguments), "");
    assert_eq!(printf(m, "%2$s %1$d", &[int(1), text]), "");
    assert_eq!(printf(m, "%x", &[DOUBLE]), "1: `%x` needs a 32-bit integer, but argument 2 of `printf` is a `double`");
    assert_eq!(printf(m, "%d %5s", &[int(1)]), "2: `%5s` needs a pointer, but argument 3 of `printf` is missing");
    assert_eq!(printf(m, "%s", &[long(20000)]), "1: Read 1");
    assert_eq!(printf(m, "%W %s", &[int(1), text]), "");
}

#[test]
fn a_precision_bounds_a_string() {
    let m = &mut Model::default();
    let text = m.bytes("abc");
    assert_eq!(printf(m, "%.3s %.*s %.s", &[text, int(3), text, text]), "");
    assert_eq!(printf(m, "%.4s", &[text]), "1: Read 4");
    assert_eq!(printf(m, "%.*s", &[int(-1), text]), "2: Read 4");
}

#[test]
fn a_va_list_is_followed_from_registers_to_the_stack() {
    let m = &mut Model::default();
    let (good, bad) = (m.string("abc").value, m.bytes("abc").value);
    for format in ["%d %f %s %s", "%4$s %3$s %2$f %1$d"] {
        let (format, kept, broken) = (m.string(format), va_list(m, &[1, good, good]), va_list(m, &[1, good, bad]));
        assert_eq!(m.before("vprintf", &[format, kept]), "");
        assert_eq!(m.before("vprintf", &[format, broken]), "1: Read 4");
        assert_eq!(m.before("printf", &[format, Argument { class: Class::Rest, ..broken }]), "4: Read 4");
    }
}

#[test]
fn sprintf_is_stopped_before_it_overflows() {
    let m = &mut Model::default();
    let (buffer, text, format, float) = (m.fresh(12), m.string("abc"), m.string("%s:%d:%2x"), m.string("%f"));
    assert_eq!(m.before("sprintf", &[buffer, format, text, int(-100), int(1)]), "");
    assert_eq!(m.before("sprintf", &[buffer, format, text, int(-1000), int(1)]), "0: Write 13");
    assert_eq!(m.before("snprintf", &[buffer, long(13), float, DOUBLE]), "0: Write 13");
    assert_eq!(m.before("snprintf", &[buffer, long(!0), float, DOUBLE]), "");
    assert_eq!(m.after("snprintf", &[buffer, long(4), float, DOUBLE], 8), "");
    assert_eq!(m.written(buffer), "wwww........");
    assert_eq!(m.after("sprintf", &[buffer, float, DOUBLE], 12), "0: Write 13");
}

#[test]
fn scanf_needs_room_and_fills_what_it_assigned() {
    let m = &mut Model::default();
    let (input, format, too_wide) = (m.string(""), m.string("%*d %3[]%] %hd%n %d"), m.string("%4s %ld"));
    let [word, small, count, number] = [4, 2, 4, 4].map(|size| m.fresh(size));
    assert_eq!(m.before("sscanf", &[input, too_wide, word, number]), "2: Write 5; 3: Write 8");
    let arguments = [input, format, word, small, count, number];
    assert_eq!(m.before("sscanf", &arguments), "");
    m.poke(word, b"]\0");
    m.after("sscanf", &arguments, 2);
    assert_eq!([word, small, count, number].map(|block| m.written(block)), ["ww..", "ww", "wwww", "...."]);
}

#[test]
fn any_format_is_followed_without_a_panic() {
    let pieces: Vec<_> =
        "% % % % * . $ 0 1 2 99999999999999999999 - l h z L m d s S c n f [ ^ ] é".split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..5000 {
        let m = &mut Model::default();
        let format: String = (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let (text, format) = (m.string("text"), m.string(&format));
        for function in ["sprintf", "sscanf"] {
            let arguments = [text, format, text, int(-1), DOUBLE];
            refused += usize::from(!m.before(function, &arguments).is_empty());
            m.after(function, &arguments, 2);
        }
    }
    assert!(refused > 0);
}
