//! What `#[cached]` says about a method.

use std::time::Duration;

use crate::entity::TableName;

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ttl {
    Default,
    Never,
    After(Duration),
}

#[doc(hidden)]
pub struct Method {
    pub(crate) name: &'static str,
    /// Of its tokens and options.
    pub(crate) fingerprint: u64,
    pub(crate) ttl: Ttl,
    pub(crate) stale: Duration,
    pub(crate) manual: bool,
    pub(crate) reads: &'static [fn() -> TableName],
}

impl Method {
    /// For entries that the library describes itself. The fingerprint only has to tell the names apart.
    pub(crate) const fn named(name: &'static str) -> Self {
        Self::new(name, xxhash_rust::const_xxh3::xxh3_64(name.as_bytes()), Ttl::Default, Duration::ZERO, false, &[])
    }

    pub const fn new(
        name: &'static str,
        fingerprint: u64,
        ttl: Ttl,
        stale: Duration,
        manual: bool,
        reads: &'static [fn() -> TableName],
    ) -> Self {
        Self { name, fingerprint, ttl, stale, manual, reads }
    }
}
