//! `memtether report`.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memtether_options::{Options, nearest};

use super::fingerprint::Fingerprint;
use super::read::Reader;
use super::{Group, Merger};
use crate::formats::{FORMATS, Format};
use crate::pages;
use crate::text::Style;

const HELP: &str = "\
Merges the findings that `json=PATH` wrote, from any number of processes, and shows each fault once.
Given a heap or cache profile instead, draws it as a page of HTML.

Usage: memtether report [OPTIONS] FILE-OR-DIR...
       memtether report --output=PAGE PROFILE

  --format=text|html|sarif|junit|json
      What to write (default: text). `json` is the merged findings, fit for a baseline.
  --output=PATH
      Write to this file instead of standard output.
  --baseline=PATH
      Findings from an earlier run, in a file or directory. Only the others fail.
  --suppressions=PATH
      Hide the findings that this suppression file matches.
  --source-root=PATH
      Show source files by their paths from here (default: the current directory).
  --color=auto|always|never
      Colour the text.

A file named `-` is standard input.
The exit status is 0 with no new finding, 1 with one, and 2 if some input could not be read.
";
const FLAGS: [&str; 6] = ["--format", "--output", "--baseline", "--suppressions", "--source-root", "--color"];

#[derive(Default)]
struct Arguments {
    inputs: Vec<PathBuf>,
    baselines: Vec<PathBuf>,
    suppressions: Vec<PathBuf>,
    format: Option<(&'static str, Format)>,
    output: Option<PathBuf>,
    source_root: Option<PathBuf>,
    options: Options,
}

impl Arguments {
    /// `None` asks for the help.
    fn parse(words: Vec<OsString>) -> Result<Option<Self>> {
        let mut arguments = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            match &*halves.next().unwrap_or_default().to_string_lossy() {
                "--help" | "-h" => return Ok(None),
                "--" => arguments.inputs.extend(words.by_ref().map(PathBuf::from)),
                flag if flag.starts_with('-') && flag != "-" => {
                    let value = halves.next().map(OsString::from).or_else(|| words.next());
                    arguments.set(flag, value.filter(|value| !value.is_empty()))?;
                }
                _ => arguments.inputs.push(word.into()),
            }
        }
        ensure!(!arguments.inputs.is_empty(), "name a file or directory of findings; see `memtether report --help`");
        ensure!(!arguments.would_lose_an_input(), "`--output` names an input, which the report would replace");
        Ok(Some(arguments))
    }

    /// Merged findings may take the place of findings, as when a baseline is renewed.
    fn would_lose_an_input(&self) -> bool {
        let Some(Ok(output)) = self.output.as_ref().map(fs::canonicalize) else { return false };
        let is_json = self.format.is_some_and(|(name, _)| name == "json");
        let findings = self.inputs.iter().chain(&self.baselines).filter(|_| !is_json);
        output.is_file() && findings.chain(&self.suppressions).flat_map(fs::canonicalize).any(|input| input == output)
    }

    fn set(&mut self, flag: &str, value: Option<OsString>) -> Result<()> {
        let value = value.ok_or_else(|| anyhow!("`{flag}` needs a value"));
        match flag {
            "--output" | "-o" => self.output = Some(value?.into()),
            "--baseline" => self.baselines.push(value?.into()),
            "--suppressions" => self.suppressions.push(value?.into()),
            "--source-root" => self.source_root = Some(std::path::absolute(value?)?),
            "--color" => self.options.apply_flag(&format!("color={}", value?.display()))?,
            "--format" => {
                let name = value?;
                let format = FORMATS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
                let names = || FORMATS.map(|(name, _)| name).join(", ");
                let unknown = || format!("unknown format `{}`; expected one of {}", name.display(), names());
                self.format = Some(*format.with_context(unknown)?);
            }
            _ => match nearest(flag, FLAGS) {
                Some(near) => bail!("unknown option `{flag}`; did you mean `{near}`?"),
                None => bail!("unknown option `{flag}`; `memtether report --help` lists them"),
            },
        }
        Ok(())
    }
}

pub fn report_main(words: Vec<OsString>) -> Result<ExitCode> {
    let Some(arguments) = Arguments::parse(words)? else {
        return write_to(None, |out| out.write_all(HELP.as_bytes())).map(|()| ExitCode::SUCCESS);
    };
    let is_for_terminal = arguments.output.is_none() && io::stdout().is_terminal();
    let mut style = Style::new(arguments.options.color, is_for_terminal);
    style.directory = arguments.source_root.unwrap_or(style.directory);
    if let Some(profile) = arguments.inputs.iter().find(|path| pages::is_profile(path)) {
        let (name, is_html) = (profile.display(), arguments.format.map(|(name, _)| name == "html"));
        ensure!(arguments.inputs.len() == 1, "{name} is a profile, and a page shows one profile and nothing else");
        ensure!(is_html.unwrap_or(!is_for_terminal), "{name} is a profile; draw it with `--format=html -o PAGE`");
        let page = pages::draw(profile, &style)?;
        return write_to(arguments.output, |out| out.write_all(page.as_bytes())).map(|()| ExitCode::SUCCESS);
    }
    let mut reader = Reader::default();
    let mut merger = Merger::default();
    arguments.suppressions.iter().try_for_each(|path| merger.suppressions.load(path))?;
    let mut baseline = HashSet::new();
    for path in &arguments.baselines {
        reader.read(path, &mut |finding| _ = baseline.insert(Fingerprint::of(&finding)))?;
    }
    for path in &arguments.inputs {
        reader.read(path, &mut |finding| merger.add(finding))?;
    }
    let mut merged = merger.finish((!arguments.baselines.is_empty()).then_some(baseline));

    let (_, format) = arguments.format.unwrap_or(FORMATS[0]);
    if format.quotes_source {
        merged.attach_sources();
    }
    write_to(arguments.output, |out| (format.write)(&merged, &style, out))?;
    ensure!(
        reader.malformed == 0,
        "the report leaves out {}",
        crate::words::count(reader.malformed as u64, "unreadable line")
    );
    Ok(ExitCode::from(u8::from(merged.groups.iter().any(Group::fails))))
}

/// A reader that stops early, such as `head`, is no error.
fn write_to(path: Option<PathBuf>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let context =
        || format!("cannot write {}", path.as_ref().map_or("the report".into(), |path| path.to_string_lossy()));
    let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match &path {
        Some(path) => Box::new(File::create(path).with_context(context)?),
        None => Box::new(io::stdout().lock()),
    });
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.with_context(context),
    }
}
