//! The options of `#[cached]`, for entries that are described at run time.

use std::time::Duration;

use crate::read::Call;

/// How to cache a query or a closure. A `Duration` converts to options with that ttl.
///
/// The ttl and the tags are part of the key: callers that give different ones do not share an entry.
///
/// ```
/// use std::time::Duration;
///
/// let options = cached_model::Options::new().ttl(Duration::from_secs(300)).tag("login:7");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    ttl: Option<Duration>,
    stale: Duration,
    tags: Vec<String>,
}

impl Options {
    /// The cache's default ttl, no tags, and never stale.
    pub fn new() -> Self {
        Self::default()
    }

    /// The longest that the value is kept.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = Some(ttl);
        self
    }

    /// Lets callers take the previous value for this long after expiry or invalidation, while one recomputes it.
    pub fn stale(mut self, limit: Duration) -> Self {
        self.stale = limit;
        self
    }

    /// Puts the entry under a tag, for [`invalidate_tag`](crate::invalidate_tag).
    pub fn tag(mut self, name: impl Into<String>) -> Self {
        self.tags.push(name.into());
        self
    }

    /// Comes after the call's arguments.
    pub(crate) fn apply(&self, call: &mut Call) {
        self.ttl.inspect(|ttl| call.set_ttl(*ttl));
        if !self.stale.is_zero() {
            call.set_stale(self.stale);
        }
        self.tags.iter().for_each(|name| call.tag(format_args!("{name}")));
    }
}

impl From<Duration> for Options {
    fn from(ttl: Duration) -> Self {
        Self::new().ttl(ttl)
    }
}
