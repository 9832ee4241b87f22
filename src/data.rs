//! The data directory, where the embedded payloads are unpacked. It is no cache: checked programs load from it.
//!
//! Each build of memtether has a subdirectory of its own, so an upgrade never changes what an older program loads.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};

const VARIABLE: &str = "MEMTETHER_DATA_DIR";
const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "-", env!("BUILD_DIGEST"));
const PAYLOADS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/payloads.rs"));

/// The copy of this executable that checked processes start to report their findings.
pub const REPORTER: &str = "memtether-reporter";

/// The absolute path of the directory that holds this build's payloads, which are unpacked on first use.
pub fn directory() -> Result<PathBuf> {
    let advice = || format!("cannot unpack the runtime; set {VARIABLE} to a writable directory");
    let directory = root().with_context(advice)?.join(BUILD);
    create_once(&directory, unpack).with_context(advice)?;
    Ok(directory)
}

fn root() -> Result<PathBuf> {
    let named = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(root) = named(VARIABLE) {
        return Ok(std::path::absolute(root)?);
    }
    let home = named("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")));
    match home.filter(|home| home.is_absolute()).map(|home| home.join("memtether")) {
        Some(root) if root.is_dir() || fs::create_dir_all(&root).is_ok() => Ok(root),
        _ => homeless_root(),
    }
}

/// Package builds and containers often run with no writable home.
fn homeless_root() -> Result<PathBuf> {
    let user = fs::metadata("/proc/self")?.uid();
    let root = PathBuf::from(format!("/var/tmp/memtether-{user}"));
    DirBuilder::new().recursive(true).mode(0o755).create(&root)?;
    let found = fs::symlink_metadata(&root)?;
    ensure!(found.uid() == user && found.mode() & 0o022 == 0, "other users can change {}", root.display());
    Ok(root)
}

fn unpack(directory: &Path) -> Result<()> {
    for (name, bytes) in PAYLOADS {
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap_or(directory))?;
        fs::write(&path, bytes)?;
        if bytes.starts_with(b"\x7fELF") {
            fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        }
    }
    fs::copy("/proc/self/exe", directory.join(REPORTER))?;
    Ok(())
}

/// Has `create` make the file or directory `path`, unless it exists. Of many parallel jobs one does the work while the
/// rest wait, and none ever sees it half made.
pub fn create_once(path: &Path, create: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let lock_path = path.with_added_extension("lock");
    let _lock = lock(&lock_path).with_context(|| format!("cannot create {}", path.display()))?;
    if !path.exists() {
        let partial = path.with_added_extension("partial");
        create(&partial)?;
        fs::rename(&partial, path)?;
    }
    // Now that `path` exists nobody needs the lock, and another waiter may have removed it already.
    fs::remove_file(lock_path).ok();
    Ok(())
}

fn lock(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = File::create(path)?;
    file.lock()?;
    Ok(file)
}
