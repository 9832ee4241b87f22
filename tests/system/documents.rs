//! The documents name only what exists, and leave nothing out of their maps.

use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::CHECKOUT;

const TOP_DIRECTORIES: &[&str] = &[".ci/", "bench/", "crates/", "docs/", "examples/", "scripts/", "src/", "tests/"];

fn entries(directory: &str) -> Vec<PathBuf> {
    Path::new(CHECKOUT).join(directory).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(name)).unwrap()
}

#[test]
fn paths_in_the_architecture_exist() {
    let text = read("ARCHITECTURE.md");
    let quoted = text.split('`').skip(1).step_by(2);
    for path in quoted.filter(|quoted| TOP_DIRECTORIES.iter().any(|top| quoted.starts_with(top))) {
        assert!(Path::new(CHECKOUT).join(path).exists(), "ARCHITECTURE.md names {path}");
    }
}

#[test]
fn links_between_pages_lead_somewhere() {
    for page in [entries("."), entries("docs")].concat().iter().filter(|page| page.extension() == Some("md".as_ref())) {
        let text = fs::read_to_string(page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| target.ends_with(".md") && !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}

/// Cargo passes over a file that no `mod` names, and its tests with it.
#[test]
fn every_file_of_system_tests_is_a_module() {
    for (directory, root) in [("tests/system", "main.rs"), ("tests/system/run", "mod.rs")] {
        let modules = read(&format!("{directory}/{root}"));
        for file in entries(directory).iter().filter(|it| it.extension() == Some("rs".as_ref()) && !it.ends_with(root))
        {
            assert!(modules.contains(&format!("mod {};", file.file_stem().unwrap().display())), "{}", file.display());
        }
    }
}

#[test]
fn every_crate_and_page_is_on_a_map() {
    for (directory, map) in [("crates", "ARCHITECTURE.md"), ("docs", "README.md")] {
        let text = read(map);
        let names =
            entries(directory).into_iter().map(|path| format!("{directory}/{}", path.file_name().unwrap().display()));
        let missing: Vec<_> = names.filter(|name| !text.contains(name)).collect();
        assert!(missing.is_empty(), "{map} does not mention {missing:?}");
    }
}
