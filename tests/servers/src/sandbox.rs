//! A temporary folder and the process working in it, neither of which outlives us.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::{program, wait};

const NOBODY: u32 = 65534;

/// Destructors run neither for a `static` nor after a kill, but a pipe always closes. Each line
/// on it is the id of the process to stop then, or empty when there is none.
const WATCHDOG: &str = r#"
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then
    kill -s "$2" -- "-$pid"
    kill -s CONT -- "-$pid"
    for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 "$pid" && sleep 0.1; done
fi
rm -rf -- "$1"
"#;

/// A folder with at most one process running in it.
#[derive(Debug)]
pub(crate) struct Sandbox {
    folder: PathBuf,
    stop_signal: &'static str,
    user: Option<u32>,
    process: Option<Child>,
    watchdog: Child,
}

impl Sandbox {
    /// `stop_signal` must end the process at once, with all its children.
    pub(crate) fn new(name: &str, stop_signal: &'static str) -> Self {
        let folder = tempfile::Builder::new()
            .prefix(&format!("cached-model-{name}-"))
            .tempdir()
            .expect("create a temporary folder");
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "watchdog"])
            .arg(folder.path())
            .arg(stop_signal)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C goes to our whole group, and the watchdog has to survive it.
            .process_group(0)
            .spawn()
            .expect("start sh");
        Self { folder: folder.keep(), stop_signal, user: None, process: None, watchdog }
    }

    /// Hands the folder and its processes to `nobody` if we are root.
    pub(crate) fn unprivileged(mut self) -> Self {
        if self.is_root() {
            chown(&self.folder, Some(NOBODY), Some(NOBODY)).expect("give the folder to nobody");
            self.user = Some(NOBODY);
        }
        self
    }

    /// Whether processes here run as root.
    pub(crate) fn is_root(&self) -> bool {
        self.folder.metadata().is_ok_and(|folder| folder.uid() == 0)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// What the latest process has printed.
    pub(crate) fn log(&self) -> String {
        let bytes = fs::read(self.folder.join("log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Replaces the running process, if any, and returns the new one's id.
    pub(crate) fn spawn(&mut self, command: &mut Command) -> u32 {
        self.stop();
        let log = File::create(self.folder.join("log")).expect("create the log");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        let process = command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("share the log"))
            .stderr(log)
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
        let id = process.id();
        self.process = Some(process);
        self.tell_watchdog(&id.to_string());
        id
    }

    /// Runs a set-up step to its end.
    pub(crate) fn run(&mut self, command: &mut Command) {
        self.spawn(command);
        let succeeded = wait::poll(|| self.exited()).is_some_and(|status| status.success());
        assert!(succeeded, "{command:?} failed:\n{}", self.log());
    }

    /// The status of a process that has just ended by itself.
    pub(crate) fn exited(&mut self) -> Option<ExitStatus> {
        let status = self.process.as_mut()?.try_wait().ok()??;
        self.process = None;
        self.tell_watchdog("");
        Some(status)
    }

    /// Signals the process and its group, through the shell because `std` can only kill.
    pub(crate) fn signal(&self, name: &str) {
        if let Some(process) = &self.process {
            let line = format!("kill -s {name} -- -{}", process.id());
            // This fails only when the process has ended already.
            let _ = program::run(Command::new("sh").args(["-c", &line]));
        }
    }

    pub(crate) fn stop(&mut self) {
        self.signal(self.stop_signal);
        // A frozen process handles no signal until it runs again.
        self.signal("CONT");
        if let Some(mut process) = self.process.take() {
            let _ = process.wait();
            self.tell_watchdog("");
        }
    }

    fn tell_watchdog(&mut self, line: &str) {
        if let Some(pipe) = &mut self.watchdog.stdin {
            let _ = pipe.write_all(format!("{line}\n").as_bytes());
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.stop();
        // Waiting closes the pipe, and the watchdog then removes the folder.
        let _ = self.watchdog.wait();
    }
}
