use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use memtether_finding::Kind;
use memtether_finding::raw::{Event, Frame, Module, RawFinding, Request, Stack};
use tempfile::TempDir;

/// `sample.c`, built and run in a directory of its own.
pub struct Sample {
    pub directory: TempDir,
    /// Through `outer` and `inner`, through `inner` alone, and through a function of the checker's.
    pub stacks: Vec<Stack>,
}

impl Sample {
    pub fn build(flags: &str) -> Self {
        let mut sample = Self { directory: TempDir::with_prefix("a sample ").unwrap(), stacks: Vec::new() };
        std::fs::write(sample.path("sample.c"), include_str!("sample.c")).unwrap();
        let printed = sample.shell(&format!("cc -fPIE -pie {flags} sample.c -o sample && ./sample"));
        let frame = |address: &str| Frame { module: Some(0), address: address.parse().unwrap() };
        sample.stacks = printed.lines().map(|line| line.split_whitespace().map(frame).collect()).collect();
        sample
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn shell(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-c", script]).current_dir(&self.directory).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn modules(&self) -> Vec<Module> {
        vec![Module { path: self.path("sample").as_os_str().as_bytes().into(), is_checker: false }]
    }

    pub fn finding(&self, kind: Kind, stack: usize) -> RawFinding {
        let (event, stack) = (Event::Rule { message: "a rule is broken".into() }, self.stacks[stack].clone());
        RawFinding { kind, event, stack, block: None, landing: None, call: None, blame: None }
    }

    /// A request that writes to the files `log` and `json`.
    pub fn request(&self, options: &str, findings: Vec<RawFinding>) -> Request {
        Request {
            pid: 7,
            options: format!("log-file=log json=json {options}"),
            directory: self.directory.path().as_os_str().as_bytes().into(),
            modules: self.modules(),
            findings,
            ..Request::default()
        }
    }
}
