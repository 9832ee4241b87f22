use crate::model::{Model, int, long};

/// Each check must hold whether the block's end is known or is only the start of an unmapped page.
fn both(test: impl Fn(&mut Model)) {
    for blind in [false, true] {
        let mut model = Model::default();
        model.blind = blind;
        test(&mut model);
    }
}

#[test]
fn a_string_of_any_length_needs_its_terminator() {
    both(|m| {
        for length in (0..70).chain(4090..4120) {
            let text = "x".repeat(length);
            let (good, bad, other) = (m.string(&text), m.bytes(&text), m.string(&(text.clone() + "y")));
            assert_eq!(m.before("strlen", &[good]) + &m.before("strcmp", &[good, other]), "");
            assert_eq!(m.before("strlen", &[bad]), format!("0: Read {}", length + 1));
            assert_eq!(m.before("strcmp", &[other, bad]), format!("1: Read {}", length + 1));
            let (good, bad) = (m.wide(&(text.clone() + "\u{100}\0")), m.wide(&text));
            assert_eq!(m.before("wcslen", &[good]), "");
            assert_eq!(m.before("wcslen", &[bad]), format!("0: Read {}", 4 * length + 4));
        }
    });
}

#[test]
fn a_search_needs_only_what_it_reaches() {
    both(|m| {
        let text = m.bytes("12 abc");
        let [digits, all, ab, bcd, upper, other] = ["21", "12 abc", "ab", "bcd", "12 AX", "13"].map(|s| m.string(s));
        let cases = [
            ("strnlen", vec![text, long(6)], vec![text, long(7)]),
            ("strchr", vec![text, int('c' as i32)], vec![text, int('d' as i32)]),
            ("memchr", vec![text, int(0x100 + 'c' as i32), long(99)], vec![text, int(0), long(7)]),
            ("strcmp", vec![text, other], vec![text, all]),
            ("strncmp", vec![text, all, long(6)], vec![text, all, long(7)]),
            ("strcasecmp", vec![text, upper], vec![text, all]),
            ("strspn", vec![text, digits], vec![text, all]),
            ("strstr", vec![text, ab], vec![text, bcd]),
        ];
        for (name, good, bad) in cases {
            assert_eq!(m.before(name, &good), "", "{name}");
            assert_eq!(m.before(name, &bad), "0: Read 7", "{name}");
        }
    });
}

#[test]
fn a_string_copy_needs_room_for_its_result() {
    let m = &mut Model::default();
    let (to, three, four, unterminated) = (m.fresh(4), m.string("abc"), m.string("abcd"), m.bytes("abcd"));
    assert_eq!(m.before("strcpy", &[to, four]), "0: Write 5");
    assert_eq!(m.before("strcpy", &[to, unterminated]), "1: Read 5");
    assert_eq!(m.before("strcpy", &[to, three]) + &m.before("strncpy", &[to, unterminated, long(4)]), "");
    m.poke(to, b"a\0");
    assert_eq!(m.before("strncat", &[to, unterminated, long(2)]), "");
    assert_eq!(m.before("strcat", &[to, three]), "0: Write 5");
}

#[test]
fn only_the_bytes_reached_must_be_written() {
    let m = &mut Model::default();
    let (text, other, source) = (m.fresh(4), m.bytes("abcd"), m.bytes("ax"));
    m.before("memcpy", &[text, source, long(2)]);
    m.poke(text, b"ax");
    assert_eq!(m.before("memcmp", &[text, other, long(4)]), "");
    m.poke(text, b"ab");
    assert_eq!(m.before("memcmp", &[text, other, long(4)]), "0: unwritten");
    assert_eq!(m.before("memcmp", &[source, other, long(4)]), "0: Read 4");
}
