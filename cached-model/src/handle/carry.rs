//! Carries the outbox into the ledger. A note is let go only once its bump is recorded.

use std::sync::Arc;
use std::time::Duration;

use sea_orm::{ConnAcquireErr, ConnectionTrait, DbBackend, DbErr, Statement};

use super::schemas::Snapshot;
use super::session::Session;
use super::shared::Shared;
use crate::clock::{Nanos, within};
use crate::error::Error;
use crate::outbox::{BACKLOG, Entry, OUTBOX, Sources};
use crate::random::random;
use crate::sql::Sql;
use crate::store::Command;
use crate::triggers::Coverage;
use crate::write::{Connection, Invalidated, Scope, Touching, failure};

/// The most notes that one query reads. Triggers keep the table below this, unless one statement leaves more.
const PAGE: usize = 2 * BACKLOG;
const MAX_ROUNDS: usize = 20;
const IDS_PER_STATEMENT: usize = 500;
const POSITION_TTL: Duration = Duration::from_hours(24 * 30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errand {
    Read,
    /// Nobody is waiting, so an outbox that another cache carries is left to it.
    Idle,
}

#[derive(Default)]
pub(super) struct Carrier {
    /// On SQLite, the last note that is known to be in the ledger.
    position: Option<i64>,
    /// While carrying fails, when the schema was last given up on.
    pub retried: Option<Nanos>,
    takeovers: u32,
}

/// One attempt, under one picture of the schema.
struct Trip<'a> {
    shared: &'a Arc<Shared>,
    snapshot: &'a Arc<Snapshot>,
    sources: &'a Sources,
}

impl Carrier {
    /// Returns whether every write that committed before the call is now in the ledger.
    pub async fn carry(&mut self, shared: &Arc<Shared>, errand: Errand) -> Result<bool, Error> {
        let snapshot = &shared.snapshot().await?;
        let trip = match &*snapshot.coverage {
            Coverage::None => return Ok(true),
            Coverage::Outdated(why) => return Err(Error::Invalid(why.clone())),
            Coverage::Current(sources) => Trip { shared, snapshot, sources },
        };
        match shared.backend {
            DbBackend::Sqlite if shared.cache.is_off() => Ok(false),
            DbBackend::Sqlite => self.follow(&trip).await.map(|()| true),
            _ => self.drain(&trip, errand).await,
        }
    }

    /// Transactions commit out of order, so each note is deleted by its own id.
    async fn drain(&mut self, trip: &Trip<'_>, errand: Errand) -> Result<bool, Error> {
        let Trip { shared, snapshot, .. } = trip;
        let is_replica = snapshot.schema().server.is_unreliable;
        let mut has_paid = is_replica;
        for _ in 0..MAX_ROUNDS {
            let entries = trip.read(0).await?;
            let is_all = entries.len() < PAGE;
            let (owner, notes) = entries.split_first().filter(|(owner, _)| owner.id == 0).ok_or_else(|| {
                Error::Invalid(format!("`{OUTBOX}` was emptied by hand: run `triggers::remove` and `install`"))
            })?;
            let (debts, notes): (Vec<_>, Vec<_>) = notes.iter().partition(|entry| entry.is_debt());
            // Paying leaves notes too. Later debts are of later writes, and can wait.
            if !debts.is_empty() && !has_paid {
                has_paid = trip.pay(&debts).await? && is_all;
                continue;
            }
            let (ledger, owner) = (ledger_name(shared), owner.row_keys.as_deref().unwrap_or_default());
            if shared.cache.is_off() || (owner != ledger && (is_replica || errand == Errand::Idle)) {
                return Ok(false);
            } else if owner != ledger {
                self.take_over(trip, &ledger, owner).await?;
                continue;
            }
            trip.bump(notes.iter().copied()).await?;
            let deleted = if is_replica { Ok(0) } else { delete(&shared.connection, &notes).await };
            // Notes that stay are bumped again, which costs misses and nothing else.
            if is_all {
                drop(deleted.inspect_err(|error| tracing::debug!(%error, "carried notes stay in the outbox")));
                return Ok(true);
            }
            deleted?;
        }
        Err(Error::Invalid(format!("`{OUTBOX}` fills faster than it is carried")))
    }

    /// Row 0 names the ledger that the notes go to. Another one has missed some, so it starts afresh.
    async fn take_over(&mut self, trip: &Trip<'_>, ledger: &str, owner: &str) -> Result<(), Error> {
        self.takeovers += 1;
        if self.takeovers == 10 {
            tracing::warn!("another cache keeps carrying this outbox, so few calls hit: share one store and namespace");
        }
        let rename = async |from: Option<&str>, to: &str| {
            let mut update = Sql::new(trip.shared.backend, format!("UPDATE {OUTBOX} SET row_keys = "));
            update.bind(to).push(" WHERE id = 0");
            from.map(|from| update.push(" AND row_keys = ").bind(from));
            trip.shared.connection.execute_raw(update.finish()).await
        };
        // The other stops first, and this ledger's processes trust the row only after the bump.
        let mut pending = owner.to_owned();
        if !owner.starts_with(ledger) {
            pending = format!("{ledger} pending {:x}", random());
            rename(None, &pending).await?;
        }
        trip.shared.cache.ledger().bump_surely(vec![trip.shared.tags.everything()]).await?;
        Ok(rename(Some(&pending), ledger).await.map(drop)?)
    }

    /// SQLite commits in order, so a position will do. A write of ours could fail the user's open transaction.
    async fn follow(&mut self, trip: &Trip<'_>) -> Result<(), Error> {
        let mut entries = trip.read(self.position.unwrap_or(0)).await?;
        if entries.is_empty() {
            entries = trip.read(0).await?;
        }
        let last = entries.last().map_or(0, |entry| entry.id);
        if self.position == Some(last) {
            return Ok(());
        }
        let (ledger, stamp) = (trip.shared.cache.ledger(), ledger_name(trip.shared));
        let key = format!("{}:v1:outbox/{:016x}", trip.shared.cache.settings().namespace, trip.shared.identity);
        let mut stored = None;
        if let Some(remote) = ledger.remote() {
            let bytes = remote.read(&[Command::Get(&key)], &[]).await.and_then(|mut answers| answers.pop()?);
            stored = bytes.and_then(|bytes| str::from_utf8(&bytes).ok()?.strip_prefix(&stamp)?.parse().ok());
        }
        match entries.iter().rposition(|entry| [self.position, stored].contains(&Some(entry.id))) {
            Some(at) if entries.len() < PAGE => trip.bump(&entries[at + 1..]).await?,
            _ => ledger.bump_surely(vec![trip.shared.tags.everything()]).await?,
        }
        self.position = Some(last);
        if let Some(remote) = ledger.remote().filter(|_| stored != Some(last)) {
            remote.write(&[Command::Put(&key, format!("{stamp}{last}").as_bytes(), POSITION_TTL)]).await;
        }
        Ok(())
    }
}

impl Trip<'_> {
    async fn read(&self, from: i64) -> Result<Vec<Entry>, DbErr> {
        let mut query = Sql::new(self.shared.backend, format!("SELECT {} FROM {OUTBOX} WHERE id >= ", Entry::COLUMNS));
        query.bind(from).push(&format!(" ORDER BY id LIMIT {PAGE}"));
        // A query that hangs would keep every later one from being tried.
        let patience = self.shared.cache.settings().connect_timeout();
        let rows = within(patience, self.shared.connection.query_all_raw(query.finish())).await;
        rows.ok_or(DbErr::ConnectionAcquire(ConnAcquireErr::Timeout))??.iter().map(Entry::read).collect()
    }

    async fn bump(&self, entries: impl IntoIterator<Item = &Entry>) -> Result<(), Error> {
        let (schema, cache) = (self.snapshot.schema(), &self.shared.cache);
        let mut invalidated = Invalidated::new(cache.settings().row_limit);
        entries.into_iter().for_each(|entry| invalidated.note(schema, self.sources.note(schema, entry).as_ref()));
        if let Some(announced) = invalidated.counts.announce(cache, self.shared.identity).await {
            invalidated.extend(announced.settle(Some(&Ok(()))).await);
        }
        cache.ledger().bump_surely(invalidated.tags()).await
    }

    /// Returns false if another process was paying some of them, or a writer was in the way.
    async fn pay(&self, debts: &[&Entry]) -> Result<bool, DbErr> {
        let transaction = self.shared.begin().await?;
        let mut session = Session::new(self.shared, Arc::clone(self.snapshot), Scope::Own);
        // These are the touches of other writers, whatever scope the caller is in.
        session.touching = Touching::Columns;
        let paid = async {
            if delete(&transaction, debts).await? < debts.len() as u64 {
                return transaction.rollback().await.map(|()| false);
            }
            let mut work = session.work(Connection::Transaction(&transaction));
            for debt in debts {
                work.assume(self.sources.note(self.snapshot.schema(), debt).as_ref()).await?;
            }
            session.commit(transaction).await.map(|()| true)
        };
        paid.await.or_else(|error| if failure::is_conflict(&error) { Ok(false) } else { Err(error) })
    }
}

/// A new epoch has forgotten everything, so it may as well be another ledger.
fn ledger_name(shared: &Shared) -> String {
    let ledger = shared.cache.ledger();
    format!("{:016x}:", ledger.remote().map_or(shared.cache.id(), |_| ledger.mark().epoch))
}

async fn delete(db: &impl ConnectionTrait, entries: &[&Entry]) -> Result<u64, DbErr> {
    let (backend, mut deleted) = (db.get_database_backend(), 0);
    for entries in entries.chunks(IDS_PER_STATEMENT) {
        let ids: Vec<_> = entries.iter().map(|entry| entry.id).collect();
        let done = if backend == DbBackend::Postgres {
            let free = format!("SELECT id FROM {OUTBOX} WHERE id = ANY($1) FOR UPDATE SKIP LOCKED");
            let sql = format!("DELETE FROM {OUTBOX} WHERE id IN ({free})");
            db.execute_raw(Statement::from_sql_and_values(backend, sql, [ids.into()])).await
        } else {
            // A scan would wait for the notes of open transactions, and lock the gaps that writers insert into.
            let ids: Vec<_> = ids.iter().map(|id| format!("SELECT {id} AS id")).collect();
            let notes = format!("{OUTBOX} AS note FORCE INDEX (PRIMARY) ON note.id = ids.id");
            let sql = format!("DELETE note FROM ({}) AS ids STRAIGHT_JOIN {notes}", ids.join(" UNION ALL "));
            db.execute_unprepared(&sql).await
        };
        deleted += done?.rows_affected();
    }
    Ok(deleted)
}
