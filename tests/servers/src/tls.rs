//! A throwaway certificate authority and a server certificate for loopback.

use std::fs;
use std::process::Command;

use crate::program;
use crate::sandbox::Sandbox;

pub(crate) const AUTHORITY: &str = "ca.crt";
pub(crate) const CERTIFICATE: &str = "server.crt";
pub(crate) const KEY: &str = "server.key";

/// Our own configuration, because the system's may mark every certificate as an authority.
const CONFIG: &str = "\
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
[server]
basicConstraints = critical, CA:FALSE
extendedKeyUsage = serverAuth, clientAuth
subjectAltName = DNS:localhost, IP:127.0.0.1
";

/// Writes [`AUTHORITY`], [`CERTIFICATE`] and [`KEY`] into the sandbox.
pub(crate) fn issue(sandbox: &mut Sandbox) {
    fs::write(sandbox.folder().join("openssl.cnf"), CONFIG).expect("write openssl.cnf");
    let openssl = program::find(&["openssl"], "openssl");
    let request = "req -config openssl.cnf -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
    for step in [
        format!(
            "{request} -x509 -days 2 -extensions authority -subj /CN=throwaway-authority \
             -keyout ca.key -out {AUTHORITY}"
        ),
        format!("{request} -subj /CN=localhost -keyout {KEY} -out server.csr"),
        format!(
            "x509 -req -in server.csr -days 2 -CA {AUTHORITY} -CAkey ca.key -set_serial 1 \
             -extfile openssl.cnf -extensions server -out {CERTIFICATE}"
        ),
    ] {
        sandbox.run(Command::new(&openssl).args(step.split_whitespace()));
    }
}
