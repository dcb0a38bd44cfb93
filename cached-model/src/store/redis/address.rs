//! From URLs to clients. No error repeats any part of a URL, since a mistyped password can end up in any.

use redis::cluster::ClusterClient;
use redis::io::tcp::TcpSettings;
use redis::{Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo};

use crate::error::Error;
use crate::settings::Settings;

/// `scheme://credentials@host,host/path?query`, with each part still percent-encoded.
#[derive(Clone)]
pub(super) struct ManyHosts {
    scheme: String,
    pub credentials: String,
    pub hosts: Vec<String>,
    pub path: Vec<String>,
    pub query: Vec<(String, String)>,
}

impl ManyHosts {
    pub fn parse(scheme: &str, rest: &str) -> Self {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let pairs = query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Self {
            scheme: scheme.to_owned(),
            credentials: credentials.to_owned(),
            hosts: hosts.split(',').map(str::to_owned).collect(),
            path: path.split_terminator('/').map(str::to_owned).collect(),
            query: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        }
    }

    pub fn url(&self, credentials: &str, host: &str, database: &str) -> String {
        format!("{}://{credentials}@{host}/{database}", self.scheme)
    }
}

pub(super) fn wrong(why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the Redis URL is wrong: {why}"))
}

pub(super) fn client(url: &str, settings: &Settings) -> Result<Client, Error> {
    let address = tuned(url.into_connection_info().map_err(wrong)?);
    #[cfg(feature = "redis-tls")]
    if let Some(certificates) = certificates(settings, &address)? {
        return Client::build_with_tls(address, certificates).map_err(wrong_authority);
    }
    let _ = settings;
    Client::open(address).map_err(wrong)
}

pub(super) fn cluster_client(url: &ManyHosts, settings: &Settings) -> Result<ClusterClient, Error> {
    if !url.path.is_empty() || !url.query.is_empty() {
        return Err(wrong("a cluster's has only credentials and hosts, as in `redis+cluster://host1:6379,host2:6379`"));
    }
    let address = |host: &String| url.url(&url.credentials, host, "").into_connection_info().map(tuned).map_err(wrong);
    let seeds = url.hosts.iter().map(address).collect::<Result<Vec<_>, _>>()?;
    // The client waits for every seed, even one that hangs. Its pauses between retries start at over a second.
    let builder = ClusterClient::builder(seeds.clone())
        .connection_timeout(settings.deadline)
        .tcp_settings(TcpSettings::default().set_nodelay(true))
        .retries(4)
        .min_retry_wait(1)
        .max_retry_wait(10);
    #[cfg(feature = "redis-tls")]
    if let Some(certificates) = certificates(settings, &seeds[0])? {
        return builder.certs(certificates).build().map_err(wrong_authority);
    }
    builder.build().map_err(wrong)
}

/// Readies an address for short requests, and the process for TLS if the address needs it.
pub(super) fn tuned(address: ConnectionInfo) -> ConnectionInfo {
    if is_tls(&address) {
        choose_crypto();
    }
    let tcp = address.tcp_settings().clone().set_nodelay(true);
    address.set_tcp_settings(tcp)
}

fn is_tls(address: &ConnectionInfo) -> bool {
    matches!(address.addr(), ConnectionAddr::TcpTls { .. })
}

/// rustls panics without a provider. The application's own, if it has installed one, stays.
pub(super) fn choose_crypto() {
    #[cfg(feature = "redis-tls")]
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
}

#[cfg(feature = "redis-tls")]
fn certificates(settings: &Settings, address: &ConnectionInfo) -> Result<Option<redis::TlsCertificates>, Error> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    match &settings.tls_authority {
        None => Ok(None),
        Some(_) if !is_tls(address) => Err(wrong("with `tls_authority` it must start with `rediss`")),
        Some(pem) => {
            CertificateDer::from_pem_slice(pem).map_err(wrong_authority)?;
            Ok(Some(redis::TlsCertificates { client_tls: None, root_cert: Some(pem.clone()) }))
        }
    }
}

#[cfg(feature = "redis-tls")]
fn wrong_authority(why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("`tls_authority` is not a certificate in PEM form: {why}"))
}
