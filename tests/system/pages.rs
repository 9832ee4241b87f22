//! `memtether report` on profiles.

use crate::shell::{Shell, says};

const HEAP: &str = "desc: (none)\ncmd: ./a <b>\ntime_unit: i\n#-----------\nsnapshot=0\ntime=0\nmem_heap_B=0\n\
    heap_tree=empty\nsnapshot=1\ntime=900\nmem_heap_B=4000\nmem_heap_extra_B=8\nmem_stacks_B=0\nheap_tree=peak\n\
    n2: 4000 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n \
    n2: 3000 0x10: grow<int>(char=1) (a.c:3)\n  n0: 2000 0x20: left (a.c:8)\n  n0: 1000 0x30: right (a.c:9)\n \
    n0: 1000 in 3 places, all below massif's threshold (1.00%)\n";

const CACHE: &str = "desc: D1 cache: small\ncmd: ./a\nevents: Ir Dr D1mr\nfl=a.c\nfn=hot<T>\n2 3000 200 50\n2 1000 . .\n\
    fn=cold\n9 1\nfl=gone.c\nfn=hot<T>\n7 999\nsummary: 5000 200 50\n";

/// The page is the same for the file as an editor may have saved it.
fn page(shell: &Shell, profile: &str) -> String {
    shell.write("saved", format!("\u{feff}\n{}", profile.replace('\n', " \r\n\r\n")).as_bytes());
    shell.write("clean", profile.as_bytes());
    shell.succeeds("memtether report --format=html -o page saved; memtether report clean | cmp page -; cat page")
}

#[test]
fn a_heap_profile_has_a_timeline_and_a_flame_graph() {
    let page = page(&Shell::new(), HEAP);
    let flames = ["--row:2;--left:0.500000;--width:0.250000", "--row:1;--left:0.750000;--width:0.250000"];
    says(&page, &flames);
    says(&page, &["./a &lt;b&gt;", "peak is 4,000 bytes", r#"<polyline points="0.0,200.0 1000.0,0.0 "/>"#]);
    says(&page, &[">grow&lt;int&gt;(char=1) (a.c:3)</button>", ">3 places</button>"]);
}

#[test]
fn a_cache_profile_has_annotated_source() {
    let shell = Shell::new();
    shell.succeeds(r"printf 'first\nif (a < b)\n3\n4\n5\nfar away\n' >a.c; touch -d '1 hour ago' a.c");
    let page = page(&shell, CACHE);
    says(&page, &["25.00% of data accesses", "1 of 2 have", ">hot&lt;T&gt;</a>", "gone.c (not found)"]);
    says(&page, &[r#""80.0%">4,000<td"#, r#">50<th data-line="2">if (a &lt; b)"#, r#""1">first"#]);
    assert!(!["far away", "mispredicted", "newer than"].iter().any(|text| page.contains(text)));
    says(&shell.succeeds("touch -d tomorrow a.c; memtether report clean"), &["a.c (newer than the profile)"]);
}

#[test]
fn a_damaged_profile_is_refused_and_the_old_page_is_kept() {
    let shell = Shell::new();
    shell.write("page", b"old");
    for (profile, complaint) in [
        (&HEAP[..HEAP.find("  n0: 1000").unwrap()], "cut short"),
        (&HEAP.replace("time=900", "time=soon"), "profile:10"),
        (&HEAP.replace("n2: 4000", "n1: 4000"), "more nodes"),
        (&CACHE.replace("summary: ", ""), "cut short"),
        (&CACHE.replace("9 1", "9 1 2 3 4"), "more counts than events"),
    ] {
        shell.write("profile", profile.as_bytes());
        shell.fails("memtether report -o page profile", &[complaint]);
    }
    assert_eq!(shell.succeeds("cat page"), "old");
    shell.fails("memtether report --format=sarif profile", &["is a profile", "--format=html"]);
    shell.fails("memtether report profile page", &["one profile"]);
}
