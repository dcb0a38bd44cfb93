//! The life cycle that all servers share: start on a free port, wait, signal, restart.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::port::Port;
use crate::sandbox::Sandbox;
use crate::wait;

const PORT_ATTEMPTS: usize = 5;

/// How to run one kind of server.
pub(crate) trait Recipe {
    /// The command that runs it in the foreground.
    fn command(&self, folder: &Path, port: u16) -> Command;

    /// Whether it serves requests. A stranger that took the port must not pass for it.
    fn is_ready(&self, folder: &Path, port: u16, pid: u32) -> bool;
}

#[derive(Debug)]
pub(crate) struct Server<R> {
    pub(crate) recipe: R,
    folder: PathBuf,
    sandbox: Mutex<Sandbox>,
    // Last, so that the port is released after the process has gone.
    port: Port,
}

impl<R: Recipe> Server<R> {
    pub(crate) fn start(sandbox: Sandbox, recipe: R) -> Self {
        let mut server =
            Self { recipe, folder: sandbox.folder().to_owned(), sandbox: Mutex::new(sandbox), port: Port::reserve() };
        let mut attempts = 1;
        while let Err(failure) = server.launch() {
            let lost_the_port = failure.contains("already in use");
            assert!(lost_the_port && attempts < PORT_ATTEMPTS, "{failure}");
            attempts += 1;
            server.port = Port::reserve();
        }
        server
    }

    pub(crate) fn port(&self) -> u16 {
        self.port.number
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn signal(&self, name: &str) {
        self.sandbox().signal(name);
    }

    pub(crate) fn kill(&self) {
        self.sandbox().stop();
    }

    pub(crate) fn restart(&self) {
        if let Err(failure) = self.launch() {
            panic!("{failure}");
        }
    }

    fn launch(&self) -> Result<(), String> {
        let mut sandbox = self.sandbox();
        let mut command = self.recipe.command(&self.folder, self.port());
        // Failures are recognised by their English text.
        let pid = sandbox.spawn(command.env("LC_ALL", "C"));
        let ready = wait::poll(|| match sandbox.exited() {
            Some(_) => Some(false),
            None => (self.recipe.is_ready(&self.folder, self.port(), pid)).then_some(true),
        });
        match ready {
            Some(true) => Ok(()),
            _ => Err(format!("{command:?} did not come up:\n{}", sandbox.log())),
        }
    }

    fn sandbox(&self) -> MutexGuard<'_, Sandbox> {
        // One failed test should not take a shared server from the others.
        self.sandbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
