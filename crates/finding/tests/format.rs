//! The stored format is a promise: these lines must open whole in every release.

use memtether_finding::{Finding, Kind};
use serde_json::{Value, json};

#[test]
fn the_table_of_kinds_agrees_with_the_enum_and_its_json() {
    for (index, &(kind, name, _)) in Kind::TABLE.iter().enumerate() {
        assert_eq!(kind as usize, index);
        assert_eq!(serde_json::to_value(kind).unwrap(), name);
        assert_eq!(Kind::from_name(name), Some(kind));
    }
}

#[test]
fn every_field_survives_reading_and_writing() {
    let frame = json!({"function": "a::f", "file": "/src/a.cc", "line": 4, "column": 15, "source": "  p[i] = 1;",
        "symbol": "_ZN1a1fEv", "module": "/bin/a", "address": "0x1149", "inlined": true});
    let block = json!({"segment": "thread-local", "name": "table", "type": "int[10]", "size": 40,
        "address": "0xffffffffffff0001", "parent": "main", "declared": frame, "allocator": "malloc",
        "allocated": [frame], "releaser": "free", "freed": []});
    let stored = json!({"kind": "out-of-bounds", "certain": false, "message": "m", "stack": [frame], "lost": [frame],
        "block": block, "landing": block, "blame": "caller",
        "call": {"function": "memcpy", "argument": 1, "parameter": "dst"},
        "access": "write", "size": 4, "address": "0x10", "use": {"buffer": {"offset": 3}},
        "leak": {"class": "cycle", "blocks": 1, "bytes": 2, "indirect_blocks": 3, "indirect_bytes": 4,
            "how": "out-of-scope"},
        "label": "l", "related": [{"message": "r", "stack": [frame]}], "notes": ["n"], "help": "h", "pid": 7,
        "occurrences": 2});
    let finding: Finding = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(finding).unwrap(), stored);
}

#[test]
fn only_the_kind_is_required_and_unknown_fields_are_skipped() {
    let finding: Finding = serde_json::from_str(r#"{"kind": "leak", "from-a-later-release": [1]}"#).unwrap();
    let written: Value = serde_json::to_value(finding).unwrap();
    assert_eq!(written, json!({"kind": "leak", "message": "", "stack": []}));
}
