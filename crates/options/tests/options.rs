use memtether_options::{Color, Options, reference};

fn error(text: &str) -> String {
    Options::parse(text).unwrap_err().to_string()
}

#[test]
fn words_set_fields_and_later_ones_win() {
    let options = Options::parse(" json=a\r\njson=b\thalt-on-error error-exitcode=0 suppressions=x suppressions=y ");
    let expected = Options {
        json: Some("b".into()),
        halt_on_error: true,
        error_exitcode: Some(0),
        suppressions: vec!["x".into(), "y".into()],
        ..Options::default()
    };
    assert_eq!(options, Ok(expected));
    assert_eq!(Options::parse(""), Ok(Options::default()));
}

#[test]
fn names_and_choices_may_be_typed_loosely() {
    let options = Options::parse("HALT_ON_ERROR=1 --color=Never").unwrap();
    assert!(options.halt_on_error);
    assert_eq!(options.color, Color::Never);
}

#[test]
fn a_flag_is_taken_literally() {
    let mut options = Options::default();
    options.apply_flag("--json=it's a=b").unwrap();
    assert_eq!(options.json.as_deref(), Some("it's a=b"));
}

#[test]
fn options_survive_being_written_back() {
    for path in ["plain", "a b", "it's", "\"both' kinds\"", "line\nbreak", "back\\slash", "é:1,2"] {
        let options = Options {
            json: Some(path.into()),
            suppressions: vec![path.into(), "other".into()],
            color: Color::Always,
            stack_depth: 3,
            ..Options::default()
        };
        assert_eq!(Options::parse(&options.to_words()), Ok(options));
    }
    assert_eq!(Options::default().to_words(), "");
}

#[test]
fn errors_name_the_word() {
    assert_eq!(error("halt-on-eror=yes"), "unknown option `halt-on-eror`; did you mean `halt-on-error`?");
    assert_eq!(error("exitcode=3"), "unknown option `exitcode`; did you mean `error-exitcode`?");
    assert_eq!(error("zzzzzz"), "unknown option `zzzzzz`; `memtether help options` lists them");
    assert_eq!(error("json"), "`json` needs a value: `json=PATH`");
    assert_eq!(error("error-exitcode=256"), "`error-exitcode=256`: expected a number from 0 to 255");
    assert_eq!(error("color=red"), "`color=red`: expected one of auto, always, never");
    assert_eq!(error("json='a b"), "the quote in `json=a b` is never closed");
    assert_eq!(error("json=a:color=no"), "`json=a:color=no` holds several options; separate them with spaces");
}

#[test]
fn the_reference_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md");
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(path, reference()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference(), "run `BLESS=1 cargo test -p memtether-options`");
}
