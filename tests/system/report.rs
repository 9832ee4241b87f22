//! `memtether report`.

use serde_json::{Value, json};

use crate::shell::Shell;

const MARKUP: &str = "<img src=x onerror=alert(1)>&\"'</script>";

/// A command that appends a finding to a file.
fn append(file: &str, function: &str, line: u32, source: &str) -> String {
    let frame = json!({"function": function, "file": format!("/src/{function}.c"), "line": line, "column": 1, "source": source});
    let rest = json!({"message": format!("write of {line} bytes to `{function}`"), "stack": [frame]}).to_string();
    format!("mkdir -p $(dirname {file}); cat >> {file} <<'END'\n{{\"kind\":\"out-of-bounds\",{}\nEND\n", &rest[1..])
}

#[test]
fn findings_merge_across_files_and_moved_lines() {
    let shell = Shell::new();
    shell.succeeds(&(append("out/1.json", "f", 4, "p[i] = 1;") + &append("out/more/2", "f", 9, "p[i]=1; // moved")));
    shell.succeeds(&(append("out/1.json", "f", 5, "q[i] = 1;") + "echo notes > out/README"));
    shell.fails("memtether report out", &["seen 2 times, also at line 9", "memtether: 2 findings (2 out-of-bounds)"]);
    shell
        .fails("memtether report --format json out > all.json || memtether report - out < all.json", &["seen 4 times"]);
    assert_eq!(shell.succeeds("mkdir clean; memtether report clean"), "memtether: no findings\n");
    assert_eq!(shell.run("memtether report missing").0, 2);
}

#[test]
fn a_baseline_fails_only_on_new_findings() {
    let shell = Shell::new();
    shell.succeeds(&(append("old", "f", 4, "p[i] = 1;") + &append("old", "mended", 1, "*p = 0;")));
    shell.succeeds(&append("new", "f", 40, "  p[i] = 1;"));
    assert!(shell.succeeds("memtether report --baseline=old new").contains("1 more known from the baseline; 1 of"));
    shell.succeeds(&append("new", "g", 4, "p[i] = 1;"));
    assert!(!shell.fails("memtether report --baseline=old new", &["`g`"]).contains("`f`"));
    shell.succeeds("echo at=g > hide; memtether report --baseline=old --suppressions=hide new");
}

#[test]
fn a_line_cut_anywhere_loses_no_other() {
    let shell = Shell::new();
    shell.succeeds(&(append("one", "f", 4, "p[é] = \"\\\";") + &append("two", "g", 4, "p[i] = 1;")));
    let cuts = "for n in $(seq $(($(wc -c < one) - 2))); do head -c $n one; cat two; done > cut; head -c 50 one >> cut";
    let (status, output) = shell.run(&format!("{cuts}; memtether report cut"));
    let copies: usize = shell.succeeds("wc -c < one").trim().parse().unwrap();
    assert!(status == 1 && output.contains(&format!("seen {} times", copies - 2)), "{output}");
    assert!(output.contains("cut:1: skipped a finding that was cut short"), "{output}");
}

#[test]
fn a_bad_line_is_named_and_the_rest_are_reported() {
    let shell = Shell::new();
    shell.succeeds(&(format!("echo; echo '{}' > in\n", r#"{"kind": "leek"}"#) + &append("in", "f", 4, "")));
    let (status, output) = shell.run("memtether report in");
    assert!(status == 2 && output.contains("in:1: not a finding: unknown variant `leek`"), "{output}");
    assert!(output.contains("1 finding"), "{output}");
}

#[test]
fn files_as_people_and_the_prover_save_them_are_read() {
    let shell = Shell::new();
    shell.succeeds(&(append("plain", "f", 4, "p[i] = 1;") + &append("plain", "g", 4, "p[i] = 1;")));
    let expected = shell.run("memtether report plain");
    for saved in [
        r"printf '\xef\xbb\xbf'; sed 's/$/\r\n/' plain",
        "sed 's/^/  /' plain",
        "python3 -m json.tool --json-lines plain",
    ] {
        assert_eq!(shell.run(&format!("({saved}) | memtether report -")), expected, "{saved}");
    }
    let verdict = json!({"function": "f", "findings": [{"kind": "leak", "certain": false, "message": "perhaps"}]});
    assert!(shell.succeeds(&format!("echo '{verdict}' | memtether report -")).starts_with("warning[leak]: perhaps"));
}

#[test]
fn markup_in_names_stays_text() {
    let shell = Shell::new();
    shell.succeeds(&append("in", MARKUP, 4, &format!("é{MARKUP}\u{1b}[31m")));
    let report = |format: &str| shell.run(&format!("memtether report --source-root=/src --format={format} in")).1;
    let message = format!("write of 4 bytes to `{MARKUP}`");

    assert!(!report("text").contains('\u{1b}'));
    let page = report("html");
    assert!(!page.contains("<img") && page.matches("</script>").count() == 1, "{page}");

    let read_junit =
        "import sys, xml.etree.ElementTree as E; print(E.parse(sys.stdin).find('.//failure').get('message'))";
    assert_eq!(
        shell.succeeds(&format!("memtether report --format=junit in | python3 -c \"{read_junit}\"")).trim(),
        message
    );

    let sarif: Value = serde_json::from_str(&report("sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(result["message"]["text"], message);
    let place = &result["locations"][0]["physicalLocation"];
    assert!(place["artifactLocation"]["uri"].as_str().unwrap().starts_with("%3Cimg%20src"));
    assert_eq!(place["region"], json!({"startLine": 4, "startColumn": 1, "endColumn": 2}));
}
