//! Real servers for tests and benchmarks, each on a free loopback port with temporary data.
//!
//! Every call blocks, and panics when it fails. A server stops and its folder goes when it is
//! dropped, and also when the process that started it exits or is killed.
//!
//! `shared()` gives one server for the whole process. A test that disturbs its server should
//! `start()` its own.

mod cluster;
mod mariadb;
mod memcached;
mod port;
mod postgres;
mod program;
mod proxy;
mod redis;
mod resp;
mod sandbox;
mod sentinel;
mod server;
mod tls;
mod varnish;
mod wait;

pub use cluster::Cluster;
pub use mariadb::MariaDb;
pub use memcached::Memcached;
pub use postgres::Postgres;
pub use proxy::Proxy;
pub use redis::Redis;
pub use sentinel::Sentinel;
pub use varnish::Varnish;
