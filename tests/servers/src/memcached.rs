//! One Memcached process.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use crate::program;
use crate::sandbox::Sandbox;
use crate::server::{Recipe, Server};
use crate::wait::PATIENCE;

/// A Memcached server.
#[derive(Debug)]
pub struct Memcached {
    server: Server<Launch>,
}

impl Memcached {
    /// The server that this process shares.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Memcached> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    /// Starts a server of the caller's own.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a server with more arguments, such as `["-m", "8"]`.
    pub fn start_with(args: &[&str]) -> Self {
        let sandbox = Sandbox::new("memcached", "KILL").unprivileged();
        let args = args.iter().map(ToString::to_string).collect();
        Self { server: Server::start(sandbox, Launch { args }) }
    }

    /// `memcached://127.0.0.1:port`.
    pub fn url(&self) -> String {
        format!("memcached://127.0.0.1:{}", self.port())
    }

    /// Its loopback port.
    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// Runs a command on a new connection, and returns the reply without its last line break.
    ///
    /// A value follows its command after `\r\n`, as in `"set k 0 0 1\r\nv"`.
    pub fn command(&self, line: &str) -> String {
        send(self.port(), line).unwrap_or_else(|error| panic!("Memcached did not answer {line:?}: {error}"))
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

    /// Kills it if it runs, and starts it empty on the same port.
    pub fn restart(&self) {
        self.server.restart();
    }
}

#[derive(Debug)]
struct Launch {
    args: Vec<String>,
}

impl Recipe for Launch {
    fn command(&self, _folder: &Path, port: u16) -> Command {
        let mut command = Command::new(program::find(&["memcached"], "memcached"));
        command.args(["-l", "127.0.0.1", "-U", "0", "-p", &port.to_string()]);
        command.args(&self.args);
        command
    }

    fn is_ready(&self, _folder: &Path, port: u16, pid: u32) -> bool {
        send(port, "stats").is_ok_and(|stats| stats.contains(&format!("STAT pid {pid}\r\n")))
    }
}

fn send(port: u16, line: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("{line}\r\n").as_bytes())?;
    // The server hangs up once it has answered, so we need not know how each reply ends.
    stream.shutdown(Shutdown::Write)?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply)?;
    Ok(String::from_utf8_lossy(&reply).trim_end().to_owned())
}
