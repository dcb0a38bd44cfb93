//! The ledger in items: one log that writers append to and every read fetches, and pages of its older records.

use async_memcached::{Client, MetaProtocol};

use super::log::{self, Log};
use super::server::{MAX_TTL, refusable};
use crate::error::Error;
use crate::random::random;
use crate::settings::Settings;
use crate::store::{CatchUp, Change, View};
use crate::tag::Tag;

/// Records move to a page once they take this much. Larger pages remember more, and make every read slower.
const PAGE_BYTES: usize = 8 << 10;
/// What a bump takes in the log, with its share of an intent.
const BYTES_PER_BUMP: u64 = 48;
const MAX_ATTEMPTS: usize = 8;

pub(super) struct Ledger {
    key: String,
    intent_ttl: u64,
}

impl Ledger {
    pub fn new(settings: &Settings) -> Self {
        Self { key: format!("{}:v1:log", settings.namespace), intent_ttl: settings.intent_ttl.as_millis() as u64 }
    }

    /// It keeps to one connection, because a CAS value means nothing to a server that has restarted.
    pub async fn catch_up(&self, client: &mut Client, catch_up: &CatchUp<'_>, now: u64) -> Result<View, Error> {
        let no_change = Change::default();
        let change = catch_up.change.unwrap_or(&no_change);
        let records = log::records(change, now + self.intent_ttl);
        let is_recorded = !change.new_epoch && (records.is_empty() || self.store(client, &records, "MA").await?);
        // A new epoch stands for every bump, so it needs only the intent.
        let new_epoch = || {
            let open = log::records(&Change { open: change.open, ..Change::default() }, now + self.intent_ttl);
            [Log::new_epoch().header(), open].concat()
        };
        if !is_recorded && !self.store(client, &new_epoch(), "MS").await? {
            return Err(Error::Store("Memcached has no room for the ledger".into()));
        }

        for attempt in 1..=MAX_ATTEMPTS {
            let Some(item) = client.meta_get(&self.key, false, None, Some(&["v", "c"])).await? else {
                self.store(client, &new_epoch(), "ME").await?;
                continue;
            };
            let Some(cas) = item.cas.filter(|cas| *cas != 0).map(|cas| format!("C{cas}")) else {
                return Err(Error::Invalid("Memcached must run with CAS: remove its `-C` option".into()));
            };
            let (bytes, known) = (item.data.unwrap_or_default(), catch_up.known);
            let is_whole = |log: &Log| log.epoch != known.epoch || log.head().position >= known.position;
            let Some(log) = Log::parse(&bytes).filter(is_whole) else {
                self.store(client, &new_epoch(), &cas).await?;
                continue;
            };
            if catch_up.change.is_some() && attempt < MAX_ATTEMPTS {
                let expired = if change.sweep { log.sweep(now) } else { Vec::new() };
                if !expired.is_empty() {
                    self.store(client, &expired, "MA").await?;
                    continue;
                }
                // Writers stay here until the page has turned, so that their appends cannot starve it.
                if log.records.len() >= PAGE_BYTES && !self.turn_page(client, log.clone(), &cas).await? {
                    continue;
                }
            }
            return self.view(client, &log, catch_up).await;
        }
        Err(Error::Store("the ledger keeps disappearing: the server may be short of memory".into()))
    }

    /// False if the server refused.
    async fn store(&self, client: &mut Client, bytes: &[u8], how: &str) -> Result<bool, Error> {
        Ok(refusable(client.meta_set(&self.key, bytes, false, None, Some(&[how])).await)?.is_some())
    }

    fn page_key(&self, id: u64) -> String {
        format!("{}:{id:016x}", self.key)
    }

    async fn turn_page(&self, client: &mut Client, mut log: Log<'_>, cas: &str) -> Result<bool, Error> {
        let (id, ttl) = (random(), format!("T{MAX_TTL}"));
        // A page that is refused is as one that was evicted.
        refusable(client.meta_set(self.page_key(id), log.records, false, None, Some(&[&ttl])).await)?;
        let forgotten = log.turn_page(id).map(|page| page.id);
        let has_turned = self.store(client, &log.header(), cas).await?;
        if let Some(unlisted) = if has_turned { forgotten } else { Some(id) } {
            refusable(client.meta_delete(self.page_key(unlisted), false, None, None).await)?;
        }
        Ok(has_turned)
    }

    async fn view(&self, client: &mut Client, log: &Log<'_>, catch_up: &CatchUp<'_>) -> Result<View, Error> {
        let after = if log.epoch == catch_up.known.epoch { catch_up.after } else { 0 };
        let wanted_from = after.max(log.start.saturating_sub(catch_up.limit as u64 * BYTES_PER_BUMP));
        let first = log.pages.partition_point(|page| page.start <= wanted_from).saturating_sub(1);
        let pages = if wanted_from < log.start { &log.pages[first..] } else { &[] };
        let keys: Vec<_> = pages.iter().map(|page| self.page_key(page.id)).collect();
        let items = if keys.is_empty() { Vec::new() } else { client.meta_get_multi(&keys, Some(&["v"])).await? };

        // From the newest back to the first that is missing.
        let (mut floor, mut bumps) = (log.start, vec![log::bumps(log.records, log.start, after).unwrap_or_default()]);
        for (page, key) in pages.iter().zip(&keys).rev() {
            let item = items.iter().find(|item| item.key.as_deref() == Some(key.as_bytes()));
            let records = item.and_then(|item| item.data.as_deref());
            let whole = records.filter(|records| page.start.checked_add(records.len() as u64) == Some(floor));
            let Some(older) = whole.and_then(|records| log::bumps(records, page.start, after)) else { break };
            bumps.push(older);
            floor = page.start;
        }
        Ok(View {
            head: log.head(),
            floor,
            bumps: bumps.into_iter().rev().flatten().collect(),
            blocked: log.intents.iter().flat_map(|intent| Tag::decode(intent.tags)).collect(),
            ..View::default()
        })
    }
}
