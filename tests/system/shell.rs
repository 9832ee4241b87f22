//! A scratch directory, and a shell in it that has memtether on its `PATH`.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use crate::support;

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Shell {
    directory: PathBuf,
}

impl Shell {
    /// The directory is named after the running test, and kept if that fails.
    pub fn new() -> Self {
        let test = thread::current().name().unwrap().replace("::", "-");
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("system").join(test);
        fs::remove_dir_all(&directory).ok();
        fs::create_dir_all(&directory).unwrap();
        let shell = Self { directory };
        assert!(support::memtether().arg("version").output().unwrap().status.success());
        shell
    }

    /// Returns the exit status, and standard output and error together.
    /// `$CHECKOUT` is the repository, and `$CLANG` the plain compiler.
    pub fn run(&self, script: &str) -> (i32, String) {
        let programs = Path::new(env!("CARGO_BIN_EXE_memtether")).parent().unwrap();
        let mut bash = support::command("bash");
        bash.args(["-ec", &format!("exec 2>&1\n{script}")]).current_dir(&self.directory);
        bash.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()));
        let output = bash.env("CHECKOUT", CHECKOUT).env("CLANG", support::default_clang()).output().unwrap();
        (output.status.code().unwrap_or(-1), String::from_utf8_lossy(&output.stdout).into())
    }

    pub fn write(&self, name: &str, contents: &[u8]) {
        fs::write(self.directory.join(name), contents).unwrap();
    }

    #[track_caller]
    pub fn succeeds(&self, script: &str) -> String {
        let (status, output) = self.run(script);
        assert!(status == 0, "`{script}` ended with {status}:\n{output}");
        output
    }

    /// The script must fail, saying each of `texts`.
    #[track_caller]
    pub fn fails(&self, script: &str, texts: &[&str]) -> String {
        let (status, output) = self.run(script);
        assert!(status != 0, "`{script}` succeeded:\n{output}");
        says(&output, texts);
        output
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        if !thread::panicking() {
            fs::remove_dir_all(&self.directory).unwrap();
        }
    }
}

#[track_caller]
pub fn says(output: &str, texts: &[&str]) {
    for text in texts {
        assert!(output.contains(text), "`{text}` is not in:\n{output}");
    }
}
