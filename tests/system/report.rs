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
    shell.fails("memtether report --format=html -o ./all.json all.json", &["names an input"]);
    shell.fails("memtether report --format=json -o all.json all.json out || memtether report all.json", &["4 times"]);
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
        "echo [$(paste -sd, plain)] | python3 -m json.tool",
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

/// A use after free with its history, a leak, and a finding with no place, under names full of markup.
fn with_varied_findings() -> Shell {
    let shell = Shell::new();
    let file = format!("{}.c", MARKUP.replace('/', ""));
    shell.write(&file, format!("int before;\n*p = 1; // {MARKUP}\n").as_bytes());
    let stack = json!([{"function": MARKUP, "file": file, "line": 2, "column": 1}, {"module": "/lib/libc.so.6"}]);
    let block = json!({"segment": "heap", "size": 8, "allocated": stack, "freed": stack});
    let findings = [
        json!({"kind": "use-after-free", "message": format!("write to `{MARKUP}`"), "stack": stack, "block": block}),
        json!({"kind": "leak", "message": "8 bytes", "stack": stack, "lost": stack}),
        json!({"kind": "wild-access", "certain": false}),
    ];
    shell.write("in", findings.each_ref().map(Value::to_string).join("\n").as_bytes());
    shell.write("old", findings[1].to_string().as_bytes());
    shell
}

#[test]
fn the_sarif_follows_its_schema() {
    let shell = with_varied_findings();
    shell.succeeds("touch none; memtether report --format=sarif -o empty.sarif none");
    shell.fails("memtether report --format=sarif --baseline=old -o full.sarif in", &[]);
    let validate = r#"/usr/bin/python3 -m jsonschema "$("$CHECKOUT"/scripts/test-input sarif-schema)""#;
    shell.succeeds(&format!("{validate} -i empty.sarif -i full.sarif"));
    shell.fails(&format!("sed s/warning/wrong/ full.sarif > bad.sarif; {validate} -i bad.sarif"), &["is not one of"]);
}

/// Uses the page as a reader would, and leaves what it saw in place of the body.
const READER: &str = r#"<script>
const seen = [document.querySelectorAll("img").length, document.querySelector("mark").textContent];
const look = () => seen.push([...document.querySelectorAll(".kind")].filter((it) => it.checkVisibility()).map((it) => it.textContent).sort().join());
look();
document.getElementById("known").click(), look();
document.querySelector("[value=use-after-free]").click(), look();
document.getElementById("search").focus(), document.execCommand("insertText", false, "ONERROR bytes"), look();
seen.push(document.getElementById("shown").value, document.querySelector("[data-kind=use-after-free] code").textContent);
document.body.textContent = `seen:${btoa(JSON.stringify(seen))}:`;
</script>"#;

#[test]
fn the_page_filters_in_a_browser_and_shows_markup_as_text() {
    let shell = with_varied_findings();
    shell.write("reader", READER.as_bytes());
    shell.fails("memtether report --format=html --baseline=old -o page.html in", &[]);
    let browser = "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                   --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' \
                   --user-data-dir=profile $([ $(id -u) != 0 ] || echo --no-sandbox)";
    let seen = shell.succeeds(&format!(
        "cat reader >> page.html; timeout 200 {browser} --dump-dom page.html 2> log | grep -oP 'seen:\\K[^:$]*' | base64 -d"
    ));
    let (source, all) = (format!("*p = 1; // {MARKUP}"), "leak,use-after-free,wild-access");
    let expected =
        json!([0, source, "use-after-free,wild-access", all, "leak,wild-access", "leak", "1 of 3 shown", MARKUP]);
    assert_eq!(serde_json::from_str::<Value>(&seen).ok(), Some(expected), "{seen}");
}
