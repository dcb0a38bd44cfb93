//! One Varnish process.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;

use crate::program;
use crate::sandbox::Sandbox;
use crate::server::{Recipe, Server};

/// A Varnish proxy in front of one server.
#[derive(Debug)]
pub struct Varnish {
    server: Server<Launch>,
}

impl Varnish {
    /// Starts it in front of a loopback port. `rules` is VCL to run before the built-in rules, and may be empty.
    pub fn start(backend_port: u16, rules: &str) -> Self {
        let sandbox = Sandbox::new("varnish", "KILL").unprivileged();
        let backend = format!(r#"backend app {{ .host = "127.0.0.1"; .port = "{backend_port}"; }}"#);
        fs::write(sandbox.folder().join("site.vcl"), format!("vcl 4.1;\n{backend}\n{rules}")).expect("write the VCL");
        Self { server: Server::start(sandbox, Launch) }
    }

    /// Its loopback port.
    pub fn port(&self) -> u16 {
        self.server.port()
    }
}

#[derive(Debug)]
struct Launch;

impl Recipe for Launch {
    fn command(&self, folder: &Path, port: u16) -> Command {
        let mut command = Command::new(program::find(&["varnishd"], "varnish"));
        command.args(["-F", "-j", "none", "-T", "none", "-s", "malloc,64m", "-a", &format!("127.0.0.1:{port}")]);
        command.arg("-n").arg(folder.join("work")).arg("-f").arg(folder.join("site.vcl"));
        command
    }

    fn is_ready(&self, folder: &Path, port: u16, _pid: u32) -> bool {
        let has_started = fs::read_to_string(folder.join("log")).is_ok_and(|log| log.contains("Child starts"));
        has_started && TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
    }
}
