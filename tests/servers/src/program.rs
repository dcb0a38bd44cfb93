//! Finding and running installed programs.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// The first of `names` that is installed, or a panic that names the Debian `package`.
pub(crate) fn find(names: &[&str], package: &str) -> PathBuf {
    let folders = folders();
    names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("`{}` is not installed: run scripts/test, or install `{package}`", names[0]))
}

/// The program that the environment variable names, by its path or by its name alone.
pub(crate) fn named_by(variable: &str) -> Option<PathBuf> {
    let name = env::var_os(variable).filter(|name| !name.is_empty())?;
    let found =
        folders().into_iter().chain(env::current_dir()).map(|folder| folder.join(&name)).find(|path| path.is_file());
    assert!(found.is_some(), "{variable}={name:?} names no program");
    found
}

/// The program `name` from the same installation as `program`.
pub(crate) fn beside(program: &Path, name: &str) -> Option<PathBuf> {
    let sibling = program.canonicalize().ok()?.with_file_name(name);
    sibling.is_file().then_some(sibling)
}

/// Runs a short command to its end. The error is what it printed.
pub(crate) fn run(command: &mut Command) -> Result<(), String> {
    match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!("{command:?} did not start: {error}")),
    }
}

/// `PATH`, then the places where Debian keeps servers out of it, newest PostgreSQL first.
fn folders() -> Vec<PathBuf> {
    let mut versions: Vec<_> = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().collect();
    versions.sort_by_key(|entry| Reverse(entry.file_name().to_string_lossy().parse::<u32>().ok()));
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(versions.iter().map(|entry| entry.path().join("bin")))
        .chain([PathBuf::from("/usr/sbin")])
        .collect()
}
