//! The linker flags that bring in the runtime. They go first, so that its `malloc` comes before any other.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use memtether_abi::races;

use super::checks::{Check, Checks};
use super::clang::{Clang, output_of};
use crate::data::{REPORTER, create_once};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Dynamic,
    Static,
}

pub fn flags(linkage: Linkage, checks: Checks, clang: &Clang, data: &Path) -> Result<Vec<OsString>> {
    let flags = match linkage {
        Linkage::Dynamic => dynamic(data, checks.contains(Check::Thread).then(|| jumps(clang, data)).transpose()?)?,
        Linkage::Static if checks.contains(Check::Thread) => {
            bail!("the thread checks cannot be linked with -static: they step into the calls of the shared C library")
        }
        Linkage::Static => fully_static(clang, data)?,
    };
    // `-Wl,` would split a path at its commas.
    Ok(flags.into_iter().flat_map(|flag| ["-Xlinker".into(), flag]).collect())
}

/// Clang would add UBSan's runtime to libFuzzer, which would then call that one's hooks and not ours.
pub fn libfuzzer(clang: &Clang) -> Result<Vec<OsString>> {
    let builtins = output_of(clang.command().args(["--rtlib=compiler-rt", "-print-libgcc-file-name"]))?;
    let (before, after) = builtins.trim_end().rsplit_once("builtins").context("clang names no runtime library")?;
    let [fuzzer, interceptors] = ["fuzzer", "fuzzer_interceptors"].map(|name| format!("{before}{name}{after}"));
    let linked = ["--whole-archive", &fuzzer, &interceptors, "--no-whole-archive", "-lstdc++", "-lm"];
    let linked = linked.into_iter().flat_map(|flag| ["-Xlinker", flag]);
    Ok(["-fno-sanitize-link-runtime"].into_iter().chain(linked).map(OsString::from).collect())
}

fn dynamic(data: &Path, first: Option<PathBuf>) -> Result<Vec<OsString>> {
    ensure!(
        !data.as_os_str().as_bytes().contains(&b':'),
        "a run path cannot hold the colon in {}; set MEMTETHER_DATA_DIR to another directory",
        data.display()
    );
    let libraries = first.into_iter().chain([data.join("libmemtether.so")]).map(OsString::from);
    let after = ["--pop-state".into(), "-rpath".into(), data.into()];
    Ok(["--push-state".into(), "--no-as-needed".into()].into_iter().chain(libraries).chain(after).collect())
}

/// The library that leads the calls of the thread library, and ThreadSanitizer's annotations, to the runtime.
fn jumps(clang: &Clang, data: &Path) -> Result<PathBuf> {
    const NAME: &str = "libmemtether-threads.so";
    let library = data.join(NAME);
    create_once(&library, |output| {
        let jump = |name: &str, first: &str, target: &str| {
            format!(
                ".globl {name}\n.type {name}, @function\n{name}: {first}\njmp *__memtether_{target}@GOTPCREL(%rip)\n"
            )
        };
        let functions = races::FUNCTIONS.iter().enumerate();
        let functions = functions.map(|(index, (name, _))| jump(name, &format!("mov ${index}, %r11d"), "intercept"));
        let aliases = races::ALIASES.iter().flat_map(|(target, names)| names.split(' ').map(|it| jump(it, "", target)));
        let source = library.with_extension("s");
        fs::write(&source, functions.chain(aliases).collect::<String>())?;
        let flags = ["-shared", "-nostdlib", "-Wa,--noexecstack", &format!("-Wl,-soname,{NAME}"), "-o"];
        output_of(clang.command().args(flags).arg(output).arg(source)).map(drop)
    })?;
    Ok(library)
}

fn fully_static(clang: &Clang, data: &Path) -> Result<Vec<OsString>> {
    let wrapped = fs::read_to_string(data.join("wrapped.txt"))
        .context("this memtether cannot link statically: it was built without the feature `cc-static`")?;
    let names = wrapped.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut flags = vec![reporter_path_object(clang, data)?.into(), data.join("memtether.o").into()];
    flags.extend(names.map(|name| format!("--wrap={name}").into()));
    Ok(flags)
}

/// An object that tells a static runtime, which has no directory of its own to look in, where the reporter is.
fn reporter_path_object(clang: &Clang, data: &Path) -> Result<PathBuf> {
    let object = data.join("reporter-path.o");
    create_once(&object, |output| {
        let source = object.with_extension("c");
        let bytes: String = data.join(REPORTER).as_os_str().as_bytes().iter().map(|byte| format!("{byte},")).collect();
        fs::write(&source, format!("const unsigned char __memtether_reporter[] = {{{bytes}0}};\n"))?;
        output_of(clang.command().args(["-c", "-fPIC", "-o"]).arg(output).arg(source)).map(drop)
    })?;
    Ok(object)
}
