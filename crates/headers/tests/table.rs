//! Holds every built-in contract against the real header's prototype.

use memtether_contracts::{BUILT_IN, Effect, File, lookup};
use memtether_headers::{Compiler, verify};
use std::{fs, path::Path};

/// Newer C libraries have `__isoc23_` forms, which differ from the plain functions in behaviour alone.
fn is_later_form(problem: &str) -> bool {
    let Some(plain) = problem.strip_prefix("`__isoc23_").and_then(|rest| rest.split('`').next()) else { return false };
    let [later, plain] = [&format!("__isoc23_{plain}"), plain].map(|name| lookup(name).unwrap());
    problem.ends_with("do not declare it") && later.parameters().eq(plain.parameters())
}

#[test]
fn every_row_agrees_with_its_header() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let flags = ["-O1", "-D_FORTIFY_SOURCE=2", "-Werror=builtin-declaration-mismatch", "-include"].map(Into::into);
    let arguments = [&flags[..], &[root.join("tests/undeclared.h").into()]].concat();
    let compiler = Compiler { command: vec!["gcc".into()], arguments };
    let mut problems = Vec::new();
    for entry in fs::read_dir(root.join("../contracts/table")).unwrap() {
        let file = File::parse(&fs::read_to_string(entry.unwrap().path()).unwrap()).unwrap();
        problems.extend(verify(&file, &compiler).unwrap().into_iter().filter(|problem| !is_later_form(problem)));
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn the_table_is_large() {
    let checking = BUILT_IN.contracts().filter(|contract| contract.checks_anything()).count();
    let is_about_extent = |effect| !matches!(effect, Effect::NonNull | Effect::Requires(_) | Effect::Ensures(_));
    let about_extent =
        BUILT_IN.contracts().filter(|contract| contract.rules().any(|rule| is_about_extent(rule.effect)));
    let about_extent = about_extent.count();
    println!("{checking} rows check something, {about_extent} of them a size, a terminator or a lifetime");
    assert!(checking >= 2000 && about_extent >= 2000);
}
