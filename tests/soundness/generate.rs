//! Puts small programs together from the pieces in `pieces.txt`, and gets some of them slightly wrong.

use fastrand::Rng;

use crate::Program;

const PIECES: &str = include_str!("pieces.txt");
/// One in so many of the places that can be wrong is.
const RARITY: u32 = 7;

/// The lines under a heading.
fn section(name: &str) -> Vec<&'static str> {
    let lines = PIECES.lines().skip_while(|line| line.strip_prefix("# ") != Some(name)).skip(1);
    lines.take_while(|line| !line.is_empty()).collect()
}

struct Generator {
    rng: Rng,
    seed: u64,
    names: u32,
    functions: String,
}

impl Generator {
    fn piece(&mut self, heading: &str, depth: u32) -> String {
        let piece = self.rng.choice(section(heading)).unwrap();
        self.expand(piece, depth + 1)
    }

    fn expand(&mut self, piece: &str, depth: u32) -> String {
        let choose = |(index, part): (usize, &str)| {
            let forms: Vec<_> = part.trim_start_matches('?').split('~').collect();
            match index % 2 == 1 && (part.starts_with('?') || self.rng.u32(..RARITY) == 0) {
                _ if index % 2 == 0 => part.to_string(),
                true => self.rng.choice(forms).unwrap().into(),
                false => forms[0].into(),
            }
        };
        let chosen: String = piece.split('`').enumerate().map(choose).collect();
        self.names += 1;
        let (name, swap) = (self.names, usize::from(self.rng.bool() && depth > 0));
        let mut parts = chosen.split('$');
        let mut text = parts.next().unwrap().to_string();
        for part in parts {
            text += &match part.as_bytes()[0] {
                letter @ (b'A' | b'B') => ["a", "b"][usize::from(letter == b'B') ^ swap].into(),
                letter @ (b'N' | b'M') => ["na", "nb"][usize::from(letter == b'M') ^ swap].into(),
                b'x' => ["x", "y", "z"][name as usize % 3].into(),
                letter @ (b'i' | b'j' | b'p') => format!("{}{name}", letter as char),
                b'f' => format!("f{name}_{}", self.seed),
                b'T' => format!("element_{}", self.seed),
                b'G' => format!("node_{}", self.seed),
                b'I' => self.piece("integers", depth),
                b'E' => self.piece(if depth > 2 { "values" } else { "expressions" }, depth),
                b'C' => self.piece("conditions", depth),
                b'S' => self.piece(if depth > 1 { "simple statements" } else { "statements" }, depth),
                b'D' => self.piece("arrays", depth).replace('@', "a"),
                b'F' => self.piece("arrays", depth).replace('@', "b"),
                other => panic!("`${}` means nothing", other as char),
            };
            text += &part[1..];
        }
        // What comes before ` ::: ` is a function that the rest calls.
        let Some((function, rest)) = text.split_once(" ::: ") else { return text };
        self.functions += &format!("{function}\n");
        rest.into()
    }
}

pub fn program(seed: u64) -> Program {
    let mut generator = Generator { rng: Rng::with_seed(seed), seed, names: 0, functions: String::new() };
    let [types, body] = ["types", "body"].map(|heading| generator.expand(&section(heading).join("\n"), 0));
    Program {
        seed,
        source: format!("{types}\n{}int main_{seed}(void) {{\n{body}\n}}", generator.functions),
        has_state: false,
    }
}
