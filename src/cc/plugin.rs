//! Builds the pass plugin for one clang, once.
//!
//! The pass is Rust and the same for every clang. Its C++ bridge depends on LLVM's headers, so it is compiled here.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::clang::{Clang, output_of};
use crate::data::create_once;

pub fn path(clang: &Clang, data: &Path) -> Result<PathBuf> {
    // Beside the directories of single builds, which can share a plugin, and more often its slow-to-compile bridge.
    let plugins = data.with_file_name("plugins");
    let clang_digest = clang.digest()?;
    let plugin = plugins.join(format!("pass-{}-{clang_digest:016x}.so", env!("PASS_DIGEST")));
    create_once(&plugin, |output| {
        let bridge = plugins.join(format!("bridge-{}-{clang_digest:016x}.o", env!("BRIDGE_DIGEST")));
        create_once(&bridge, |output| compile_bridge(clang, &data.join("pass/bridge"), output))?;
        link(clang, &bridge, &data.join("pass"), output)
    })?;
    Ok(plugin)
}

fn compile_bridge(clang: &Clang, sources: &Path, output: &Path) -> Result<()> {
    let mut command = clang.command();
    command.args(["-std=c++17", "-fno-rtti", "-fno-exceptions", "-O1", "-fPIC", "-DNDEBUG", "-c", "-o"]).arg(output);
    command.arg("-isystem").arg(clang.llvm_headers()?);
    // As one unit, so that LLVM's headers are parsed once.
    let mut files = fs::read_dir(sources)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    for file in files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "cpp")) {
        command.arg("-include").arg(file);
    }
    output_of(command.args(["-x", "c++", "/dev/null"])).context("cannot compile the bridge to LLVM")?;
    Ok(())
}

/// LLVM's symbols stay undefined: the clang that loads the plugin has them.
fn link(clang: &Clang, bridge: &Path, pass: &Path, output: &Path) -> Result<()> {
    let exports = output.with_extension("exports");
    fs::write(&exports, "{ global: llvmGetPassPluginInfo; local: *; };")?;
    let mut command = clang.command();
    command.args(["--driver-mode=g++", "-shared", "-Wl,--gc-sections,--strip-debug", "-o"]).arg(output);
    command.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(&exports).arg(bridge).arg(pass.join("libpass.a"));
    output_of(&mut command).context("cannot link the pass")?;
    Ok(fs::remove_file(exports)?)
}
