//! Compiles a case.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::case::{Case, Form};
use crate::support::memtether;

pub const PROGRAM: &str = "./program";
pub const CONTRACTS: &str = "./case.contracts";

/// One way to build a case.
#[derive(Clone, Copy)]
pub struct Build<'a> {
    pub case: &'a Case,
    pub clang: &'a str,
    pub level: &'a str,
    pub is_bad: bool,
    /// Built by `memtether cc`.
    pub is_checked: bool,
}

impl Build<'_> {
    /// Leaves `PROGRAM` and its libraries in `directory`.
    pub fn make(&self, directory: &Path) -> Result<()> {
        fs::create_dir_all(directory)?;
        fs::write(directory.join(CONTRACTS), &self.case.contracts)?;
        let mut main = self.compiler(self.is_checked && !self.case.main_is_unchecked, self.case.plain_is_gcc);
        for unit in &self.case.units {
            let (flags, output): (&[&str], _) = match unit.form {
                Form::Object => (&["-c"], format!("./{}.o", unit.name)),
                Form::Shared | Form::Plugin => (&["-shared", "-fPIC"], format!("./{}.so", unit.name)),
            };
            let mut compiler = self.compiler(self.is_checked && !unit.by_gcc, unit.by_gcc || self.case.plain_is_gcc);
            compiler.arg(format!("-D{}", unit.name)).args(flags).args(&unit.flags).args(["-o", &output]);
            succeed(compiler, directory)?;
            if unit.form != Form::Plugin {
                main.arg(output);
            }
        }
        main.args(&self.case.flags).args(["-o", PROGRAM]);
        succeed(main, directory)
    }

    fn compiler(&self, checked: bool, gcc: bool) -> Command {
        let cxx = self.case.is_cxx();
        let mut command;
        if checked {
            command = memtether();
            command.arg(if cxx { "c++" } else { "cc" }).env("MEMTETHER_CLANG", self.clang);
            command.arg("-fverify-intermediate-code");
            command.args(self.case.checks.iter().map(|checks| format!("--checks={checks}")));
        } else if gcc {
            command = Command::new(if cxx { "g++" } else { "gcc" });
        } else {
            command = Command::new(self.clang);
            command.args(cxx.then_some("--driver-mode=g++"));
        }
        command.env(memtether_contracts::VARIABLE, CONTRACTS);
        if !checked {
            command.arg("-idirafter").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("include"));
        }
        command.args(["-g", "-w", "-pthread", self.level, &format!("-DBAD={}", u8::from(self.is_bad))]);
        command.arg(&self.case.path);
        command
    }
}

fn succeed(mut command: Command, directory: &Path) -> Result<()> {
    let output = command.current_dir(directory).output()?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
