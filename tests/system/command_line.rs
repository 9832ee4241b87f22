//! The commands that are about the tool itself.

use crate::shell::Shell;

#[test]
fn every_listed_command_explains_itself() {
    let shell = Shell::new();
    let overview = shell.succeeds("memtether");
    let names = overview.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    for name in names.filter(|name| *name != "version") {
        assert!(shell.succeeds(&format!("memtether help {name}")).to_lowercase().contains("usage"), "{name}");
        assert!(!shell.run(&format!("memtether help {name} > /dev/full")).1.contains("panicked"), "{name}");
    }
    assert!(shell.succeeds("memtether help options").contains("--halt-on-error=yes|no (default: no)"));
    assert_eq!(shell.succeeds("memtether --version"), concat!("memtether ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn a_mistyped_command_gets_a_suggestion() {
    let answer = Shell::new().run("memtether docter");
    assert_eq!(answer, (2, "memtether: unknown command `docter`; did you mean `doctor`?\n".into()));
}

#[test]
fn bash_completes_commands_and_flags() {
    let shell = Shell::new();
    let complete = |words: &str, index: u8| {
        let setup = format!("source <(memtether completions bash); COMP_WORDS=({words}); COMP_CWORD={index}");
        shell.succeeds(&format!("{setup}; set +e; _memtether; echo ${{COMPREPLY[*]}}"))
    };
    assert_eq!(complete("memtether doc", 1), "doctor\n");
    assert_eq!(complete("memtether doctor --h", 2), "--help\n");
    if cfg!(feature = "cc") {
        assert_eq!(complete("memtether cc --ch", 2), "--checks=\n");
    }
}

#[test]
fn zsh_and_fish_take_their_completions() {
    let shell = Shell::new();
    let fish = "HOME=$PWD fish -c 'memtether completions fish | source; complete -C \"memtether report --base\"'";
    assert!(shell.succeeds(fish).contains("--baseline"));
    let zsh = "HOME=$PWD zsh -fc 'autoload compinit; compinit -u; source <(memtether completions zsh); complete -p'";
    assert!(shell.succeeds(zsh).contains("_memtether memtether"));
}

#[test]
fn the_manual_page_covers_commands_and_options() {
    let shell = Shell::new();
    assert_eq!(shell.succeeds("memtether manual | groff -man -Tutf8 -ww -z"), "");
    let page = shell.succeeds("memtether manual");
    assert!(page.starts_with(".TH MEMTETHER 1") && page.contains(".SS memtether doctor\n"));
    assert!(page.contains("\\-\\-halt\\-on\\-error"));
}

#[test]
fn doctor_passes_here_and_names_what_is_wrong() {
    let shell = Shell::new();
    assert!(shell.succeeds("memtether doctor").lines().all(|line| line.starts_with("ok ")));
    shell.fails("MEMTETHER_CLANG=none MEMTETHER_OPTIONS=jsno=x memtether doctor", &["FAILED", "did you mean `json`?"]);
}
