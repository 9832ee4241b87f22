//! Asks the system's C compiler what headers declare.

use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::thread;

/// Stands for the file name in messages about the expressions that [`Compiler::evaluate`] compiles.
const EXPRESSIONS: &str = "<expression>";

pub struct Compiler {
    /// The words that start it, such as `ccache gcc`. With none, it is `cc`.
    pub command: Vec<OsString>,
    /// Such as `-I` and `-D`.
    pub arguments: Vec<OsString>,
}

impl Compiler {
    pub(crate) fn preprocess(&self, source: &str) -> Result<String> {
        let output = self.run("-E", source)?;
        if !output.status.success() {
            bail!("the C compiler cannot read the headers:\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// The value of each constant expression after `source`, or `None` for one that does not compile.
    pub(crate) fn evaluate(&self, source: &str, expressions: &[String]) -> Result<Vec<Option<i64>>> {
        let mut valid = vec![true; expressions.len()];
        loop {
            let mut text = format!("{source}\n#line 1 \"{EXPRESSIONS}\"\n");
            for (index, expression) in expressions.iter().enumerate() {
                if valid[index] {
                    // Never zero, so that the compiler writes the number out.
                    text += &format!("long long memtether_{index} = 2 * (long long)({expression}) + 1;");
                }
                text.push('\n');
            }
            let output = self.run("-S", &text)?;
            if output.status.success() {
                let assembly = String::from_utf8_lossy(&output.stdout);
                return Ok((0..expressions.len()).map(|index| quad_after(&assembly, index)).collect());
            }
            let errors = String::from_utf8_lossy(&output.stderr);
            let lines =
                errors.lines().filter_map(|line| line.strip_prefix(EXPRESSIONS)?.split(':').nth(1)?.parse().ok());
            let dropped = lines.filter_map(|line: usize| Some(std::mem::take(valid.get_mut(line.checked_sub(1)?)?)));
            if dropped.filter(|&was_valid| was_valid).count() == 0 {
                bail!("the C compiler cannot compile the headers:\n{}", errors.trim_end());
            }
        }
    }

    fn run(&self, stage: &str, source: &str) -> Result<Output> {
        let program = self.command.first().map_or("cc".as_ref(), OsString::as_os_str);
        let mut command = Command::new(program);
        command.args(self.command.iter().skip(1));
        command.args([stage, "-D_GNU_SOURCE", "-o", "-"]).args(&self.arguments).args(["-x", "c", "-"]);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot run the C compiler `{}`", program.display()))?;
        let mut input = child.stdin.take().context("the C compiler has no input")?;
        thread::scope(|scope| {
            // If the compiler stops reading, its own message says why.
            scope.spawn(move || input.write_all(source.as_bytes()).ok());
            Ok(child.wait_with_output()?)
        })
    }
}

fn quad_after(assembly: &str, index: usize) -> Option<i64> {
    let rest = assembly.split_once(&format!("\nmemtether_{index}:"))?.1;
    Some(rest.split_once(".quad")?.1.split_whitespace().next()?.parse::<i64>().ok()? >> 1)
}

pub(crate) fn includes<'a>(headers: impl IntoIterator<Item = &'a str>) -> String {
    headers.into_iter().map(|header| format!("#include \"{header}\"\n")).collect()
}
