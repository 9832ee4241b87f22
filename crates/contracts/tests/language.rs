//! The parser: its messages, and files as people type them.

use memtether_contracts::{Contract, Effect, File, SOURCES, Table, TableView};

fn compiled(text: &str) -> Vec<u8> {
    Table::parse(text).unwrap().to_bytes()
}

#[test]
fn a_mistake_gets_its_line_and_column() {
    let deep = format!("f(p: reads {}1{})", "(".repeat(9999), ")".repeat(9999));
    let long = format!("f(p: reads 1{})", " + 1".repeat(9999));
    let cases = [
        ("f(p: reeds 4)", "1:6: expected a type such as `int`, or a rule such as `string`, `reads` or `writes`, found"),
        ("\n\nf(p: reads n)", "3:12: `n` is not a parameter"),
        ("f(p: reads result) -> int", "1:12: `result` is not known before the call"),
        ("f(p: string\ng(int)", "1:2: this `(` is never closed"),
        ("f(int)\ng, f(long)", "2:4: `f` already has a contract, on line 1"),
        ("f(p: string, p: int)", "1:14: the name `p` is taken"),
        ("f(p: printf)", "1:1: a format needs `...`"),
        ("f(p: copies 1 to n, n: int)", "1:1: `n` must be a pointer"),
        ("f(n: int string)", "1:10: a number cannot have this rule"),
        ("f(p: string) ->", "1:16: expected the result's type, but the line ends"),
        ("f(p: reads 99999999999999999999)", "1:12: expected a number that fits"),
        ("f(é)", "1:3: unexpected character 'é'"),
        ("// f(int)", "1:1: a comment starts with `#`"),
        ("type t = 1, t = 2", "1:13: `t` is already declared"),
        (&deep, "1:45: an expression may nest at most 32 deep"),
        (&long, "1:2746: this contract is too long"),
    ];
    for (text, message) in cases {
        let error = File::parse(text).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn layout_makes_no_difference() {
    let plain = compiled("f(p: reads n, n: size) -> int; frees\ng()\n");
    let untidy = "\u{feff}# é\r\n\r\n\tf ( p :reads n,  # why\r\n  n: size )\r\n -> int\r\n ; frees;\r\n  g(void);";
    assert_eq!(compiled(untidy), plain);
}

#[test]
fn an_expression_reads_back_as_it_was_written() {
    let text = "n - (n - 1) * u32(p + 8) < min(strnlen(p, n), 70000) and (n & 1 == 0 or n > -1)";
    let table = Table::parse(&format!("f(p: pointer, n: int); requires {text}")).unwrap();
    let Effect::Requires(condition) = table.lookup("f").unwrap().rules().next().unwrap().effect else { panic!() };
    assert_eq!(condition.to_string(), text);
}

#[test]
fn a_contract_survives_being_moved() {
    let bytes = compiled("b(p: kept string) -> int\na, c(f: callback, p: pointer)");
    let view = TableView::from_bytes(&bytes);
    assert!(view.contracts().map(Contract::name).eq(["a", "b", "c"]) && view.lookup("bb").is_none());
    let copy = [view.lookup("b").unwrap().as_bytes(), b"more"].concat();
    let (b, c) = (Contract::from_bytes(&copy).unwrap(), view.lookup("c").unwrap());
    assert!(b.keeps_a_pointer() && b.is_complete() && !b.may_free() && b.parameter_name(0) == "p");
    assert!(c.may_call_back() && !c.is_complete() && !c.checks_anything());
}

#[test]
fn no_damaged_row_makes_the_parser_panic() {
    let rows = SOURCES.iter().flat_map(|source| source.lines()).step_by(9);
    let mut accepted = 0;
    for (row, cut) in rows.flat_map(|row| (0..row.len()).step_by(3).map(move |cut| (row, cut))) {
        for damaged in [row[..cut].to_owned(), format!("{}{}", &row[..cut], &row[(cut + 4).min(row.len())..])] {
            let contracts = File::parse(&damaged).map_or(0, |file| file.contracts().flat_map(Contract::rules).count());
            accepted += contracts;
        }
    }
    assert!(accepted > 0);
}

#[test]
fn every_built_in_row_is_found_by_its_name_alone() {
    for contract in memtether_contracts::BUILT_IN.contracts() {
        assert_eq!(memtether_contracts::lookup(contract.name()), Some(contract));
        assert_eq!(memtether_contracts::lookup(format!("{}!", contract.name())), None);
    }
}
