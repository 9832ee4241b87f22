//! `memtether completions` and `memtether manual`. Both are made from the commands' own `--help`, so they stay true.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use crate::help::print;
use crate::{Command, listed_commands};

const COMPLETIONS_HELP: &str = "\
Print a script that completes memtether's commands and flags.

Usage: memtether completions bash|zsh|fish

  source <(memtether completions bash)
";

const MANUAL_HELP: &str = "\
Print the manual page, in roff.

Usage: memtether manual

  memtether manual | man -l -
";

const BASH: &str = r#"_memtether() {
    local words word=${COMP_WORDS[COMP_CWORD]}
    if [ "$COMP_CWORD" = 1 ] || [ "${COMP_WORDS[1]}" = help ]; then
        words='{commands}'
    elif [[ $word == -* ]]; then
        case ${COMP_WORDS[1]} in
{flags}        esac
    fi
    COMPREPLY=($(compgen -W "$words" -- "$word"))
    [[ ${COMPREPLY[0]} != *= ]] || compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _memtether memtether
"#;

pub fn completions(arguments: Vec<OsString>) -> Result<ExitCode> {
    print(&match arguments.iter().map(|argument| argument.to_str()).collect::<Vec<_>>()[..] {
        [Some("bash")] => bash()?,
        [Some("zsh")] => format!("autoload -U +X bashcompinit && bashcompinit\n{}", bash()?),
        [Some("fish")] => fish()?,
        [Some("--help")] => COMPLETIONS_HELP.into(),
        _ => bail!("name a shell: `memtether completions bash`, `zsh` or `fish`"),
    })
}

fn bash() -> Result<String> {
    let mut arms = String::new();
    for command in listed_commands() {
        let flags = Vec::from_iter(flags_of(command)?).join(" ");
        arms += &format!("        {}) words='{flags}' ;;\n", command.name);
    }
    let names: Vec<_> = listed_commands().map(|command| command.name).collect();
    Ok(BASH.replace("{commands}", &names.join(" ")).replace("{flags}", &arms))
}

fn fish() -> Result<String> {
    let mut script = String::new();
    for command @ Command { name, summary, .. } in listed_commands() {
        let summary = summary.replace('\'', "\\'");
        script += &format!("complete -c memtether -f -n __fish_use_subcommand -a '{name}' -d '{summary}'\n");
        for flag in flags_of(command)? {
            let (bare, takes_value) = (flag.trim_matches(['-', '=']), if flag.ends_with('=') { " -r" } else { "" });
            script +=
                &format!("complete -c memtether -n '__fish_seen_subcommand_from {name}' -l {bare}{takes_value}\n");
        }
    }
    Ok(script)
}

/// The `--flag` and `--flag=` that begin a line of the command's help.
fn flags_of(command: &Command) -> Result<BTreeSet<String>> {
    let help = help_of(command.name)?;
    let flags = help.lines().filter_map(|line| {
        let word = line.split_whitespace().find(|word| !(word.starts_with('-') && word.ends_with(',')))?;
        let name = word.split_inclusive('=').next()?.strip_prefix("--").filter(|name| !name.is_empty())?;
        name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-=".contains(letter)).then(|| format!("--{name}"))
    });
    Ok(flags.chain(["--help".into()]).collect())
}

fn help_of(topic: &str) -> Result<String> {
    let output = crate::own_command()?.args(["help", topic]).output()?;
    ensure!(output.status.success(), "`memtether help {topic}` failed");
    Ok(String::from_utf8(output.stdout)?)
}

pub fn manual(arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments == ["--help"] {
        return print(MANUAL_HELP);
    }
    let (version, description) = (env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_DESCRIPTION"));
    let mut page = format!(
        ".TH MEMTETHER 1 \"\" \"memtether {version}\"\n.SH NAME\nmemtether \\- {description}\n\
         .SH SYNOPSIS\n.B memtether\n.I COMMAND\n.RI [ ARGUMENTS ]\n.SH COMMANDS\n"
    );
    for Command { name, .. } in listed_commands() {
        page += &format!(".SS memtether {name}\n{}", verbatim(&help_of(name)?));
    }
    print(&format!("{page}.SH RUN-TIME OPTIONS\n{}", verbatim(&help_of("options")?)))
}

/// Roff that shows `text` as it is.
fn verbatim(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\\' => "\\e".into(),
        '-' => "\\-".into(),
        '\'' => "\\(aq".into(),
        '`' => "\\(ga".into(),
        _ if letter.is_ascii() => letter.to_string(),
        _ => format!("\\[u{:04X}]", u32::from(letter)),
    };
    let lines: String =
        text.lines().map(|line| format!("\\&{}\n", line.chars().map(escape).collect::<String>())).collect();
    format!(".nf\n{lines}.fi\n")
}
