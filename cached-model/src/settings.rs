//! The numbers that a [`CacheBuilder`](crate::CacheBuilder) sets.

use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub namespace: String,
    pub default_ttl: Duration,
    pub near_tier_bytes: u64,
    pub max_value_bytes: usize,
    pub max_tags_per_entry: usize,
    pub ledger_tags: usize,
    pub max_pending_invalidations: usize,
    pub row_limit: usize,
    pub max_sql_bytes: usize,
    pub max_sql_depth: usize,
    pub deadline: Duration,
    pub intent_ttl: Duration,
    pub refuse_unrecorded_writes: bool,
    pub start_while_down: bool,
    pub verify_hits: f64,
    pub outbox_lag: Duration,
    pub is_off: bool,
    #[cfg(feature = "redis-tls")]
    pub tls_authority: Option<Vec<u8>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: "cached-model".into(),
            default_ttl: Duration::from_secs(3600),
            near_tier_bytes: 256 << 20,
            max_value_bytes: 8 << 20,
            max_tags_per_entry: 1000,
            ledger_tags: 100_000,
            max_pending_invalidations: 10_000,
            row_limit: 1000,
            max_sql_bytes: 1 << 20,
            max_sql_depth: 50,
            deadline: Duration::from_millis(160),
            intent_ttl: Duration::from_secs(10),
            refuse_unrecorded_writes: false,
            start_while_down: false,
            verify_hits: 0.0,
            outbox_lag: Duration::ZERO,
            is_off: false,
            #[cfg(feature = "redis-tls")]
            tls_authority: None,
        }
    }
}

impl Settings {
    /// A handshake takes several round trips, and the first catch-up loads the whole ledger.
    pub fn connect_timeout(&self) -> Duration {
        self.deadline.saturating_mul(10)
    }
}
