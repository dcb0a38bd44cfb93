//! The way to Redis and PostgreSQL, straight or through proxies that delay it.
//!
//! The `cached` crate keeps one address for a whole process, so each distance is a run of its own.

use std::env;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use cached_model_servers::{Postgres, Proxy, Redis};

use crate::Result;

const VARIABLE: &str = "BENCH_ROUND_TRIP_MICROS";
const DISTANCES: [u64; 2] = [500, 2000];

/// The delay that this run adds, if any.
pub fn round_trip() -> Option<Duration> {
    env::var(VARIABLE).ok()?.parse().ok().map(Duration::from_micros)
}

/// What that adds to the name of a row.
pub fn label() -> String {
    round_trip().map(|delay| format!(", servers {} ms away", delay.as_secs_f64() * 1000.0)).unwrap_or_default()
}

/// Runs this program again with these filters.
pub fn rerun_at_each_distance(filters: &[String]) -> Result {
    for micros in DISTANCES {
        if !Command::new(env::current_exe()?).args(filters).env(VARIABLE, micros.to_string()).status()?.success() {
            return Err("the run at a distance failed".into());
        }
    }
    Ok(())
}

/// The shared Redis.
pub fn redis_url() -> String {
    static PROXY: OnceLock<Proxy> = OnceLock::new();
    through(&PROXY, Redis::shared().port(), Redis::shared().url())
}

/// A new database.
pub fn postgres_url() -> String {
    static PROXY: OnceLock<Proxy> = OnceLock::new();
    through(&PROXY, Postgres::shared().port(), Postgres::shared().create_database())
}

fn through(proxy: &OnceLock<Proxy>, port: u16, url: String) -> String {
    let Some(delay) = round_trip() else { return url };
    let proxy = proxy.get_or_init(|| Proxy::start(port));
    proxy.set_delay(delay);
    url.replace(&format!(":{port}"), &format!(":{}", proxy.port()))
}
