//! Finds what the sources state and clang's IR leaves out: contracts in comments, and GCC's `access` attribute.

use anyhow::{Result, anyhow};
use memtether_prover::Contracts;
use memtether_prover_ir::{FunctionId, Kind, Program};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;

const MARKER: &str = "memtether:";

/// `access(mode, pointer, count)`, with parameters counted from 0.
struct Access<'a> {
    mode: &'a str,
    pointer: usize,
    count: Option<usize>,
}

pub fn read(program: &Program, contracts: &mut Contracts) -> Result<()> {
    let functions: HashMap<_, _> = program.functions().map(|id| (program.function(id).name.as_str(), id)).collect();
    let files: BTreeSet<_> =
        program.modules.iter().flat_map(|module| module.files.iter().chain(&module.includes)).collect();
    let files: BTreeSet<_> = files
        .into_iter()
        .filter(|file| !super::is_system_header(file))
        .filter_map(|file| fs::canonicalize(file).ok())
        .collect();
    let mut rows = BTreeMap::new();
    for file in files {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).into_owned();
        if !text.contains(MARKER) && !text.contains("access") {
            continue;
        }
        let (code, comments) = scan(&text);
        contracts.add(&stated_in(&text, &comments)).map_err(|error| anyhow!("{}:{error}", file.display()))?;
        for declaration in code.split(|token| matches!(*token, ";" | "{" | "}")) {
            let name =
                declaration.windows(2).find_map(|pair| functions.get_key_value(pair[0]).filter(|_| pair[1] == "("));
            rows.extend(name.and_then(|(&name, &id)| Some((name, row(program, id, &accesses(declaration))?))));
        }
    }
    for (name, row) in rows {
        if contracts.names().all(|stated| stated != name) {
            contracts.add(&row).map_err(|error| anyhow!("the `access` attribute of `{name}`: {}", error.message))?;
        }
    }
    Ok(())
}

/// The tokens of C source, and where the inside of each comment is.
fn scan(text: &str) -> (Vec<&str>, Vec<std::ops::Range<usize>>) {
    let (mut code, mut comments, mut at) = (Vec::new(), Vec::new(), 0);
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let close = [("//", "\n"), ("/*", "*/")].into_iter().find(|pair| rest.starts_with(pair.0)).map(|pair| pair.1);
        at += if let Some(close) = close {
            let inside = rest[2..].find(close).unwrap_or(rest.len() - 2);
            comments.push(at + 2..at + 2 + inside);
            (2 + inside + close.len()).min(rest.len())
        } else if first == '"' || first == '\'' {
            let mut is_escaped = true;
            let end = rest.find(|letter| {
                let ends = !is_escaped && (letter == first || letter == '\n');
                is_escaped = !is_escaped && letter == '\\';
                ends
            });
            end.map_or(rest.len(), |end| end + 1)
        } else {
            let length = if is_word(first) {
                rest.find(|letter| !is_word(letter)).unwrap_or(rest.len())
            } else {
                first.len_utf8()
            };
            code.extend((!first.is_whitespace()).then(|| &rest[..length]));
            length
        };
    }
    (code, comments)
}

/// The text with all but its contracts blanked out, so that an error in one has the source's line and column.
fn stated_in(text: &str, comments: &[std::ops::Range<usize>]) -> String {
    let blank = |part: &str| part.chars().map(|letter| if letter == '\n' { '\n' } else { ' ' }).collect::<String>();
    let (mut stated, mut done) = (String::new(), 0);
    for comment in comments {
        let Some(rows) = text[comment.clone()]
            .trim_start_matches(|one: char| one.is_whitespace() || one == '*')
            .strip_prefix(MARKER)
        else {
            continue;
        };
        stated += &blank(&text[done..comment.end - rows.len()]);
        for line in rows.split_inclusive('\n') {
            let row = line.trim_start_matches([' ', '\t', '*']);
            stated += &(blank(&line[..line.len() - row.len()]) + row);
        }
        done = comment.end;
    }
    stated
}

fn accesses<'a>(declaration: &[&'a str]) -> Vec<Access<'a>> {
    let index = |token: &str| token.parse::<usize>().ok()?.checked_sub(1);
    let found = (0..declaration.len()).filter_map(|start| match declaration[start..] {
        ["access" | "__access__", "(", mode, ",", pointer, ref rest @ ..] => {
            let count = if let [",", count, ..] = rest { Some(index(count)?) } else { None };
            Some(Access { mode: mode.trim_matches('_'), pointer: index(pointer)?, count })
        }
        _ => None,
    });
    found.collect()
}

/// The contract that says what the attributes do.
fn row(program: &Program, id: FunctionId, accesses: &[Access]) -> Option<String> {
    let (function, types) = (program.function(id), &program.module(id.module).types);
    let name =
        |index: usize| function.parameters.get(index).map(|one| &one.variable.name).filter(|name| !name.is_empty());
    let describe = |(index, parameter): (usize, &memtether_prover_ir::Parameter)| {
        let is_signed = types.sign(parameter.variable.ty) == Some(memtether_prover_ir::Sign::Signed);
        let words = match (&parameter.kind, accesses.iter().find(|access| access.pointer == index)) {
            (Kind::Pointer, Some(access)) => {
                let verbs =
                    [("read_only", "reads"), ("write_only", "writes"), ("read_write", "updates"), ("none", "peeks")];
                let verb = verbs.iter().find(|verb| verb.0 == access.mode)?.1;
                let size = types.size(types.pointee(parameter.variable.ty)).unwrap_or(1);
                match access.count {
                    Some(count) => format!("{verb} {} * {size}", name(count)?),
                    None => format!("optional {verb} {size}"),
                }
            }
            (Kind::Pointer, None) => "pointer".into(),
            (Kind::Integer(64), _) => if is_signed { "long" } else { "size" }.into(),
            (Kind::Integer(_), _) => if is_signed { "int" } else { "unsigned" }.into(),
            _ => "double".into(),
        };
        Some(format!("{}: {words}", name(index)?))
    };
    let parameters: Vec<_> = function.parameters.iter().enumerate().map(describe).collect::<Option<_>>()?;
    (!accesses.is_empty()).then(|| format!("{}({})", function.name, parameters.join(", ")))
}

#[test]
fn any_source_is_scanned_and_its_contracts_keep_their_lines() {
    let pieces: Vec<_> = "/*|*/|//|\n|\r| |*|\"|'|\\|é|memtether:|access(|none,|1|0|,|)".split('|').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50_000 {
        let text: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let (code, comments) = scan(&text);
        accesses(&code);
        let stated = stated_in(&text, &comments);
        assert!(
            stated.chars().zip(text.chars()).all(|(kept, own)| kept == own || kept == ' ' && own != '\n'),
            "{text}"
        );
    }
}
