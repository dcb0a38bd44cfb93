//! One Redis process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{fs, io};

use crate::resp::Connection;
use crate::sandbox::Sandbox;
use crate::server::{Recipe, Server};
use crate::{program, tls, wait};

const SOCKET: &str = "redis.sock";

/// A Redis server that saves a snapshot only when told to.
///
/// `CACHED_MODEL_REDIS_SERVER` may name another `redis-server` or a `valkey-server` to run.
#[derive(Debug)]
pub struct Redis {
    server: Server<Launch>,
}

impl Redis {
    /// The server that this process shares.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Redis> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    /// Starts a server of the caller's own.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a server with more arguments, such as `["--maxmemory", "8mb"]`.
    pub fn start_with(args: &[&str]) -> Self {
        Self::launch(Sandbox::new("redis", "KILL"), Mode::Node, None, args)
    }

    /// Starts a server whose port speaks only TLS, certified by [`ca_path`](Self::ca_path).
    pub fn start_tls() -> Self {
        Self::start_tls_with(&[])
    }

    pub(crate) fn start_tls_with(args: &[&str]) -> Self {
        let mut sandbox = Sandbox::new("redis", "KILL");
        tls::issue(&mut sandbox);
        let certificates = Some(sandbox.folder().to_owned());
        Self::launch(sandbox, Mode::Node, certificates, args)
    }

    /// Starts a server that has this one's certificate, if any.
    pub(crate) fn start_peer(&self, args: &[&str]) -> Self {
        Self::launch(Sandbox::new("redis", "KILL"), Mode::Node, self.server.recipe.certificates.clone(), args)
    }

    /// As [`Self::start_peer`].
    pub(crate) fn start_sentinel(&self, config: &str) -> Self {
        let sandbox = Sandbox::new("sentinel", "KILL");
        fs::write(sandbox.folder().join("sentinel.conf"), config).expect("write sentinel.conf");
        Self::launch(sandbox, Mode::Sentinel, self.server.recipe.certificates.clone(), &[])
    }

    fn launch(sandbox: Sandbox, mode: Mode, certificates: Option<PathBuf>, args: &[&str]) -> Self {
        let launch = Launch {
            program: program::named_by("CACHED_MODEL_REDIS_SERVER")
                .unwrap_or_else(|| program::find(&["redis-server", "valkey-server"], "redis-server")),
            mode,
            certificates,
            args: args.iter().map(ToString::to_string).collect(),
        };
        Self { server: Server::start(sandbox, launch) }
    }

    /// `redis://127.0.0.1:port`, or `rediss://` with TLS. It never holds a password.
    pub fn url(&self) -> String {
        let scheme = if self.server.recipe.certificates.is_some() { "rediss" } else { "redis" };
        format!("{scheme}://127.0.0.1:{}", self.port())
    }

    /// Its loopback port.
    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// Its Unix socket.
    pub fn socket_path(&self) -> PathBuf {
        self.server.folder().join(SOCKET)
    }

    /// The PEM certificate of the authority behind a server from [`start_tls`](Self::start_tls).
    pub fn ca_path(&self) -> PathBuf {
        self.server.recipe.certificates.as_ref().expect("a TLS server").join(tls::AUTHORITY)
    }

    /// Runs a command on a new connection, logged in with `--requirepass` if that was given.
    ///
    /// An array comes back as one item a line, nil as `""`, and an error as its message.
    pub fn command(&self, words: &[&str]) -> String {
        let launch = &self.server.recipe;
        launch
            .send(self.server.folder(), words)
            .unwrap_or_else(|error| panic!("Redis did not answer {words:?}: {error}"))
    }

    /// The value of one `INFO` field, such as `used_memory`.
    pub fn info(&self, field: &str) -> Option<String> {
        let prefix = format!("{field}:");
        let info = self.command(&["INFO", "everything"]);
        info.lines().find_map(|line| Some(line.strip_prefix(&prefix)?.to_owned()))
    }

    /// Stops it from running, with its connections left open.
    pub fn freeze(&self) {
        self.server.signal("STOP");
    }

    /// Lets it run again.
    pub fn thaw(&self) {
        self.server.signal("CONT");
    }

    /// Stops it as a crash would.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills it if it runs, and starts it on the same port: from the last `SAVE`, or else empty.
    pub fn restart(&self) {
        self.server.restart();
    }

    pub(crate) fn wait_for_replication(&self) {
        wait::until("a replica to catch up", || self.info("master_link_status").as_deref() == Some("up"));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Node,
    Sentinel,
}

#[derive(Debug)]
struct Launch {
    program: PathBuf,
    mode: Mode,
    /// Their folder, if it speaks TLS.
    certificates: Option<PathBuf>,
    args: Vec<String>,
}

impl Launch {
    /// Uses the Unix socket, which needs no TLS and can only be this server's.
    fn send(&self, folder: &Path, words: &[&str]) -> io::Result<String> {
        let mut connection = Connection::open(&folder.join(SOCKET))?;
        if let Some(pair) = self.args.windows(2).find(|pair| pair[0] == "--requirepass") {
            connection.send(&["AUTH", &pair[1]])?;
        }
        connection.send(words)
    }
}

impl Recipe for Launch {
    fn command(&self, folder: &Path, port: u16) -> Command {
        let port = port.to_string();
        let mut command = Command::new(&self.program);
        match self.mode {
            Mode::Node => command.args(["--save", ""]),
            Mode::Sentinel => command.args(["sentinel.conf", "--sentinel"]),
        };
        if let Some(certificates) = &self.certificates {
            command.args(["--port", "0", "--tls-port", &port, "--tls-auth-clients", "no"]);
            command.args(["--tls-cluster", "yes", "--tls-replication", "yes"]);
            for (option, file) in [("ca-cert", tls::AUTHORITY), ("cert", tls::CERTIFICATE), ("key", tls::KEY)] {
                command.arg(format!("--tls-{option}-file")).arg(certificates.join(file));
            }
        } else {
            command.args(["--port", &port]);
        }
        command.args(["--bind", "127.0.0.1", "--repl-diskless-sync-delay", "0"]);
        command.arg("--unixsocket").arg(folder.join(SOCKET));
        command.args(&self.args);
        command
    }

    fn is_ready(&self, folder: &Path, _port: u16, _pid: u32) -> bool {
        self.send(folder, &["PING"]).is_ok_and(|reply| !reply.starts_with("LOADING"))
    }
}
