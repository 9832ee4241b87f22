//! Makes small changes to the prover's test cases, whose proofs are tight, so that many mutants are just wrong.

use std::fs;
use std::path::Path;

use fastrand::Rng;

use crate::Program;

/// Tokens that can stand in for each other.
const KIN: &[&[&str]] = &[
    &["<", "<=", ">", ">=", "==", "!="],
    &["+", "-"],
    &["++", "--"],
    &["+=", "-=", "="],
    &["&&", "||"],
    &["/", "%", "*"],
    &["break", "continue"],
    &["int", "unsigned", "size_t", "short", "char"],
    &["next", "previous", "left", "right"],
];

pub fn cases(directory: &Path) -> Vec<String> {
    let mut paths: Vec<_> = directory
        .read_dir()
        .unwrap()
        .flat_map(|group| group.unwrap().path().read_dir().unwrap())
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    // A mutant of a recursive function may run out of stack, which the prover does not look for.
    paths.retain(|path| !path.parent().unwrap().ends_with("recursion"));
    let texts = paths.iter().map(|path| fs::read_to_string(path).unwrap());

    let is_usable = |text: &String| {
        text.contains("int main(void)")
            && text.matches("//@").count() == 1
            && !text.contains("fopen")
            && !text.contains("#if")
    };
    let code =
        |line: &str| format!("{}\n", line.split("//").next().filter(|code| !code.starts_with('#')).unwrap_or_default());
    texts.filter(is_usable).map(|text| text.lines().map(code).collect()).collect()
}

fn is_word(token: &str) -> bool {
    token.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

/// White space counts as tokens, so that joining them gives the text again.
fn tokens(text: &str) -> Vec<&str> {
    let (mut all, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let run = |belongs: fn(char) -> bool| rest.find(|letter| !belongs(letter)).unwrap_or(rest.len());
        let length = match first {
            '"' | '\'' => {
                let is_end = |&(at, _): &(usize, &str)| {
                    at > 0 && (rest[..at].len() - rest[..at].trim_end_matches('\\').len()) % 2 == 0
                };
                rest.match_indices(first).find(is_end).map_or(1, |end| end.0 + 1)
            }
            _ if first.is_alphanumeric() || first == '_' => run(|letter| letter.is_alphanumeric() || letter == '_'),
            _ if "<= >= == != ++ -- += -= && || -> << >> *= /= %= |= ^="
                .split(' ')
                .any(|pair| rest.starts_with(pair)) =>
            {
                2
            }
            _ => first.len_utf8(),
        };
        all.push(&rest[..length]);
        rest = &rest[length..];
    }
    all
}

/// The characters that a program is likely to look for.
pub fn letters(source: &str) -> Vec<u8> {
    let quoted = tokens(source).into_iter().filter(|token| token.starts_with(['\'', '"']) && token.len() < 10);
    quoted.flat_map(|token| token[1..token.len() - 1].bytes()).chain(*b"a1 \n").collect()
}

/// The names that are declared at file scope, and whether one of them is a variable that can change.
fn own_names<'a>(tokens: &[&'a str]) -> (Vec<&'a str>, bool) {
    let code: Vec<_> = tokens.iter().copied().filter(|token| !token.trim().is_empty()).collect();
    let (mut names, mut depth, mut has_state) = (Vec::new(), 0, false);
    for three in code.windows(3) {
        depth += i32::from(matches!(three[0], "{" | "(" | "[")) - i32::from(matches!(three[0], "}" | ")" | "]"));
        let is_declared = depth == 0 && is_word(three[1]) && matches!(three[2], "(" | "[" | "=" | ";" | "," | "{");
        names.extend(is_declared.then_some(three[1]).filter(|&name| name != "struct"));
        has_state |= is_declared && !matches!(three[2], "(" | "{") || depth > 0 && three[1] == "static";
    }
    (names, has_state)
}

pub fn mutant(case: &str, seed: u64) -> Option<Program> {
    let rng = &mut Rng::with_seed(!seed);
    let original = tokens(case);
    let (names, has_state) = own_names(&original);
    let rename = |token: &&str| match *token {
        "BAD" => "0".into(),
        name if names.contains(&name) => format!("{name}_{seed}"),
        other => other.into(),
    };
    let mut tokens: Vec<String> = original.iter().map(rename).collect();
    let changes = rng.usize(1..=2);
    let changed = (0..1000).filter(|_| change(&mut tokens, rng).is_some()).take(changes).count();
    (changed > 0).then(|| Program { seed, source: tokens.concat(), has_state })
}

/// Tries one change at one place.
fn change(tokens: &mut [String], rng: &mut Rng) -> Option<()> {
    let at = rng.usize(3..tokens.len() - 2);
    let token = tokens[at].as_str();
    let is_variable = |at: usize| {
        is_word(&tokens[at])
            && tokens[at].len() <= 6
            && !matches!(&*tokens[at + 1], "(" | " ")
            && !is_word(&tokens[at - 2])
    };
    tokens[at] = if let Some(kin) = KIN.iter().find(|kin| kin.contains(&token)) {
        rng.choice(*kin).filter(|&&other| other != token)?.to_string()
    } else if let Ok(number) = token.parse::<i64>() {
        rng.choice([number + 1, number - 1, 2 * number + 2])?.max(0).to_string()
    } else if token == "!" {
        String::new()
    } else if token == "(" && matches!(&*tokens[at - 2], "if") {
        rng.choice(["(0 && ", "(1 || "])?.into()
    } else if token == "free" {
        "(void)".into()
    } else if is_variable(at) && rng.u8(..3) == 0 {
        let other = rng.usize(at.saturating_sub(80).max(2)..(at + 80).min(tokens.len() - 1));
        match rng.bool() {
            true => Some(other)
                .filter(|&other| is_variable(other) && tokens[other] != token)
                .map(|other| tokens[other].clone())?,
            false => format!("({token} {} 1)", rng.choice(["+", "-"])?),
        }
    } else {
        return None;
    };
    Some(())
}
