use crate::model::{Model, int, long, pointer};

#[test]
fn a_copy_needs_room_on_both_sides_and_moves_the_marks() {
    let m = &mut Model::default();
    let (to, from, unwritten) = (m.fresh(4), m.bytes("abcdef"), m.fresh(2));
    assert_eq!(m.before("memcpy", &[to, from, long(3)]), "");
    assert_eq!(m.before("memcpy", &[to, unwritten, long(1)]), "");
    assert_eq!(m.written(to), ".ww.");
    assert_eq!(m.before("memcpy", &[to, from, long(5)]), "0: Write 5");
    assert_eq!(m.before("memcpy", &[from, to, long(5)]), "1: Read 5");
    assert_eq!(m.before("memset", &[to, int(0), long(!0)]), "0: Write 18446744073709551615");
}

#[test]
fn nothing_is_needed_for_no_bytes() {
    let m = &mut Model::default();
    for name in ["memcpy", "memcmp", "strncmp", "strncpy", "wmemcpy"] {
        assert_eq!(m.before(name, &[pointer(0), pointer(0), long(0)]), "", "{name}");
    }
    assert_eq!(m.before("memset", &[pointer(0), int(0), long(1)]), "0: Write 1");
}

#[test]
fn overlap_is_an_error_but_for_a_copy_onto_itself() {
    let m = &mut Model::default();
    let block = m.string("abcdefgh");
    let further = pointer(block.value + 3);
    assert_eq!(m.before("memcpy", &[block, block, long(8)]), "");
    assert_eq!(m.before("memcpy", &[block, further, long(3)]), "");
    assert_eq!(m.before("memmove", &[block, further, long(4)]), "");
    assert_eq!(m.before("memcpy", &[block, further, long(4)]), "0: `dst` and `src` of `memcpy` overlap by 1 byte");
    assert_eq!(m.before("strcpy", &[block, further]), "0: `dst` and `src` of `strcpy` overlap by 3 bytes");
}

#[test]
fn input_needs_all_its_room_first_and_fills_what_came() {
    let m = &mut Model::default();
    let (buffer, stream) = (m.fresh(4), m.fresh(8));
    assert_eq!(m.before("read", &[int(0), buffer, long(5)]), "1: Write 5");
    let arguments = [int(0), buffer, long(4)];
    assert_eq!(m.before("read", &arguments) + &m.after("read", &arguments, -1), "");
    assert_eq!(m.written(buffer), "....");
    m.after("read", &arguments, 1);
    assert_eq!(m.written(buffer), "w...");
    assert_eq!(m.before("write", &[int(1), buffer, long(2)]), "1: unwritten");
    m.poke(buffer, b"ab\0");
    m.after("fgets", &[buffer, int(4), stream], buffer.value as i64);
    assert_eq!(m.written(buffer), "www.");
    assert_eq!(m.before("fgets", &[buffer, int(-1), stream]), "");
}

#[test]
fn a_vector_is_filled_in_order() {
    let m = &mut Model::default();
    let (first, second) = (m.fresh(2), m.fresh(3));
    let (good, bad) = (m.words(&[first.value, 2, 0, 0, second.value, 3]), m.words(&[first.value, 3]));
    assert_eq!(m.before("readv", &[int(0), bad, int(1)]), "1: Write 3");
    assert_eq!(m.before("readv", &[int(0), good, int(4)]), "1: Read 64");
    assert_eq!(m.before("readv", &[int(0), good, int(3)]) + &m.after("readv", &[int(0), good, int(3)], 3), "");
    assert_eq!([m.written(first), m.written(second)], ["ww", "w.."]);
}

#[test]
fn a_handle_is_closed_once_by_its_own_function() {
    let m = &mut Model::default();
    let (text, stream) = (m.string("r"), m.fresh(200));
    m.after("popen", &[text, text], stream.value as i64);
    assert_eq!(m.before("fgetc", &[stream]), "");
    assert_eq!(m.before("fclose", &[stream]), "0: `fclose` closes a `FILE`, but `stream` was opened as a `pipe`");
    m.free(stream);
    assert_eq!(m.before("fgetc", &[stream]), "0: Read 1");
    assert_eq!(m.before("fflush", &[pointer(0)]), "");
}
