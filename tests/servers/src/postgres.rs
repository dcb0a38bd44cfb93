//! PostgreSQL, and its streaming replicas.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::sandbox::Sandbox;
use crate::server::{Recipe, Server};
use crate::{program, wait};

/// `synchronous_commit` stays on, so that a restart loses no acknowledged write.
const SETTINGS: &[&str] = &[
    "listen_addresses=127.0.0.1",
    "fsync=off",
    "full_page_writes=off",
    "max_connections=500",
    // Shared memory in the data folder goes with it, and needs no room in /dev/shm.
    "dynamic_shared_memory_type=mmap",
    "wal_keep_size=256MB",
];

/// A PostgreSQL server that trusts the superuser `postgres` without a password.
#[derive(Debug)]
pub struct Postgres {
    server: Server<Postmaster>,
    databases: AtomicU32,
}

impl Postgres {
    /// The server that this process shares.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Postgres> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    /// Starts a server of the caller's own.
    pub fn start() -> Self {
        Self::start_from(tool("initdb").args(["--pgdata=data", "--username=postgres", "--auth=trust"]).args([
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]))
    }

    /// Starts a hot standby that streams from this server.
    ///
    /// `SELECT pg_wal_replay_pause()` on the standby makes it lag.
    pub fn start_replica(&self) -> Self {
        Self::start_from(
            client("pg_basebackup", self.port())
                .args(["--pgdata=data", "--write-recovery-conf"])
                .args(["--checkpoint=fast", "--no-sync"]),
        )
    }

    fn start_from(make_data: &mut Command) -> Self {
        // Only SIGQUIT also stops the backends, which leave the postmaster's process group.
        let mut sandbox = Sandbox::new("postgres", "QUIT").unprivileged();
        sandbox.run(make_data);
        Self { server: Server::start(sandbox, Postmaster), databases: AtomicU32::new(0) }
    }

    /// Its loopback port.
    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// Creates an empty database and returns its URL.
    pub fn create_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.execute("postgres", &format!("CREATE DATABASE {name}")).unwrap_or_else(|failure| panic!("{failure}"));
        self.url(&name)
    }

    /// On a replica, the URL of the database that `primary_url` names. Waits until it exists here.
    pub fn url_of(&self, primary_url: &str) -> String {
        let (_, name) = primary_url.rsplit_once('/').expect("a database URL");
        wait::until("the database to reach the replica", || self.execute(name, "SELECT 1").is_ok());
        self.url(name)
    }

    /// Stops it as a crash would.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills it if it runs, and starts it on the same port with every committed write.
    pub fn restart(&self) {
        self.server.restart();
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port())
    }

    fn execute(&self, database: &str, sql: &str) -> Result<(), String> {
        program::run(client("psql", self.port()).args(["-X", "-d", database, "-c", sql]))
    }
}

#[derive(Debug)]
struct Postmaster;

impl Recipe for Postmaster {
    fn command(&self, folder: &Path, port: u16) -> Command {
        let mut command = tool("postgres");
        command.args(["-D", "data", "-p", &port.to_string()]);
        command.arg("-k").arg(folder);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command
    }

    /// Reads the status as `pg_ctl` does. The id tells it from a file left by a crash.
    fn is_ready(&self, folder: &Path, _port: u16, pid: u32) -> bool {
        let file = fs::read_to_string(folder.join("data/postmaster.pid")).unwrap_or_default();
        let mut lines = file.lines();
        lines.next() == Some(&pid.to_string()) && lines.any(|line| line.trim() == "ready")
    }
}

fn client(name: &str, port: u16) -> Command {
    let mut command = tool(name);
    command.args(["-h", "127.0.0.1", "-U", "postgres", "-p", &port.to_string()]);
    command
}

/// A program of the installation that `initdb` belongs to, so that versions match.
fn tool(name: &str) -> Command {
    static INITDB: OnceLock<PathBuf> = OnceLock::new();
    let initdb = INITDB.get_or_init(|| program::find(&["initdb"], "postgresql"));
    let path = program::beside(initdb, name).unwrap_or_else(|| program::find(&[name], "postgresql"));
    let mut command = Command::new(path);
    // The developer's PGHOSTADDR or PGSERVICE must not send us to another server.
    for (variable, _) in std::env::vars_os() {
        if variable.to_string_lossy().starts_with("PG") {
            command.env_remove(variable);
        }
    }
    command
}
