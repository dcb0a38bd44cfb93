//! MariaDB, or MySQL in its place.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::program;
use crate::sandbox::Sandbox;
use crate::server::{Recipe, Server};

const PACKAGE: &str = "mariadb-server";

/// Settings that both MariaDB and MySQL know.
const STORAGE: &[&str] = &[
    // Commits are written but not synced, so a restart loses none of them.
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=0",
    "--innodb-use-native-aio=0",
    "--loose-innodb-log-file-size=16M",
    "--skip-log-bin",
];

const SERVING: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--max-connections=500",
    "--character-set-server=utf8mb4",
    "--performance-schema=0",
    "--loose-mysqlx=0",
    // MariaDB's switch for the syncs outside InnoDB, which dominate CREATE TABLE.
    "--loose-debug-no-sync",
];

/// A MariaDB server whose `root` has no password.
///
/// `CACHED_MODEL_MYSQLD` may name a MySQL `mysqld` to run instead.
#[derive(Debug)]
pub struct MariaDb {
    server: Server<Daemon>,
    databases: AtomicU32,
}

impl MariaDb {
    /// The server that this process shares.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<MariaDb> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    /// Starts a server of the caller's own.
    pub fn start() -> Self {
        let mut sandbox = Sandbox::new("mariadb", "KILL");
        let daemon = Daemon::find(sandbox.is_root());
        fs::create_dir(sandbox.folder().join("tmp")).expect("create a folder");
        sandbox.run(&mut daemon.install(sandbox.folder()));
        Self { server: Server::start(sandbox, daemon), databases: AtomicU32::new(0) }
    }

    /// Whether MySQL runs in its place.
    pub fn is_mysql(&self) -> bool {
        self.server.recipe.is_mysql
    }

    /// Its loopback port.
    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// Creates an empty database and returns its URL.
    pub fn create_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        let daemon = &self.server.recipe;
        daemon
            .execute(self.server.folder(), &format!("CREATE DATABASE {name}"))
            .unwrap_or_else(|failure| panic!("{failure}"));
        format!("mysql://root@127.0.0.1:{}/{name}", self.port())
    }

    /// Stops it as a crash would.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills it if it runs, and starts it on the same port with every committed write.
    pub fn restart(&self) {
        self.server.restart();
    }
}

#[derive(Debug)]
struct Daemon {
    server: PathBuf,
    client: PathBuf,
    is_mysql: bool,
    as_root: bool,
}

impl Daemon {
    fn find(as_root: bool) -> Self {
        let mysqld = program::named_by("CACHED_MODEL_MYSQLD");
        let is_mysql = mysqld.is_some();
        let server = mysqld.unwrap_or_else(|| program::find(&["mariadbd"], PACKAGE));
        let client = program::beside(&server, if is_mysql { "mysql" } else { "mariadb" })
            .unwrap_or_else(|| program::find(&["mariadb", "mysql"], PACKAGE));
        Self { server, client, is_mysql, as_root }
    }

    /// The command that fills a new data folder.
    fn install(&self, folder: &Path) -> Command {
        if self.is_mysql {
            let mut command = self.on_data(&self.server, folder);
            command.arg("--initialize-insecure");
            return command;
        }
        let installer = program::find(&["mariadb-install-db"], PACKAGE);
        let mut command = self.on_data(&installer, folder);
        command.args(["--auth-root-authentication-method=normal", "--skip-test-db"]);
        command.args(["--skip-name-resolve", "--loose-debug-no-sync"]);
        command
    }

    fn on_data(&self, program: &Path, folder: &Path) -> Command {
        let mut command = Command::new(program);
        command.arg("--no-defaults");
        command.arg(path_option("datadir", folder, "data"));
        // A starting server deletes the temporary tables it finds, even another server's.
        command.arg(path_option("tmpdir", folder, "tmp"));
        command.args(STORAGE);
        command.args(self.as_root.then_some("--user=root"));
        command
    }

    fn execute(&self, folder: &Path, sql: &str) -> Result<(), String> {
        program::run(
            Command::new(&self.client)
                .args(["--no-defaults", "--protocol=socket", "--host=localhost"])
                .arg(path_option("socket", folder, "socket"))
                .args(["--user=root", "--password=", "--execute", sql]),
        )
    }
}

impl Recipe for Daemon {
    fn command(&self, folder: &Path, port: u16) -> Command {
        let mut command = self.on_data(&self.server, folder);
        command.args(SERVING).arg(format!("--port={port}"));
        command.arg(path_option("socket", folder, "socket"));
        command.arg(path_option("pid-file", folder, "pid"));
        command
    }

    fn is_ready(&self, folder: &Path, _port: u16, _pid: u32) -> bool {
        folder.join("socket").exists() && self.execute(folder, "SELECT 1").is_ok()
    }
}

fn path_option(option: &str, folder: &Path, name: &str) -> String {
    format!("--{option}={}", folder.join(name).display())
}
