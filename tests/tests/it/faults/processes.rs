//! Faults of the application's processes, and of the database.

use std::time::Duration;

use cached_model_servers::{Memcached, Postgres, Proxy, Redis};
use sea_orm::{
    ConnectionTrait, Database, DatabaseConnection, DatabaseTransaction, DbBackend, Statement, TransactionTrait,
};

use crate::stores::load::Load;
use crate::stores::meter;
use crate::stores::site::{Site, until};
use crate::stores::worker::{Order, Setup, slowly};
use crate::support::{Backend, Result};

const ROW: i32 = 20;
const INTENT_TTL: Duration = Duration::from_secs(3);

async fn has_rows(db: &DatabaseConnection, query: &str) -> Result<bool> {
    Ok(db.query_one_raw(Statement::from_string(DbBackend::Postgres, query)).await?.is_some())
}

/// Holds up the COMMIT of [`meter::write_through_gate`].
pub struct Gate<'a>(&'a Site, DatabaseTransaction);

impl<'a> Gate<'a> {
    pub async fn shut(site: &'a Site) -> Result<Self> {
        let transaction = site.plain.begin().await?;
        transaction.execute_unprepared("INSERT INTO meters VALUES (-1, 0, 1)").await?;
        Ok(Self(site, transaction))
    }

    pub async fn until_met(&self) -> Result {
        let waiting =
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'";
        until("the COMMIT", async || has_rows(&self.0.plain, waiting).await).await
    }

    pub async fn open(self) -> Result {
        Ok(self.1.rollback().await?)
    }
}

/// Holds up the COMMIT that `start` begins, and lets it land only once `lose` has taken its writer away.
async fn commit_lands_unseen<Writer>(
    fault: &str,
    site: &Site,
    start: impl AsyncFnOnce() -> Result<Writer>,
    lose: impl AsyncFnOnce(Writer) -> Result,
) -> Result {
    let load = Load::start(site).await?;
    let reader = &load.processes[0];
    assert_eq!(reader.warm(ROW).await?, 0);
    let gate = Gate::shut(site).await?;
    let writer = start().await?;
    gate.until_met().await?;
    lose(writer).await?;

    load.run_for(4).await?;
    assert_eq!((reader.read(ROW).await?, reader.read(ROW).await?), (0, 0));
    gate.open().await?;
    until("the COMMIT to land", async || Ok(meter::uncached(&site.plain, ROW).await? == 1)).await?;
    assert_eq!(reader.read(ROW).await?, 1);
    assert_eq!(reader.warm(ROW).await?, 1);
    load.finish(fault).await
}

async fn writer_is_killed(fault: &str, url: String) -> Result {
    let site = Site::on(Backend::Postgres, &url).await?;
    let mut worker = Setup { intent_ttl: INTENT_TTL, ..Setup::new(&site, &url) }.start().await?;
    let start = async move || worker.order(Order::WriteThroughGate(ROW, 1)).await.map(|()| worker);
    commit_lands_unseen(fault, &site, start, async |worker| worker.kill().await).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_writer_is_killed_while_it_commits() -> Result {
    writer_is_killed("A writer killed before it closes its intent", Redis::shared().url()).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Memcached and PostgreSQL"]
async fn a_writer_is_killed_while_it_commits_on_memcached() -> Result {
    writer_is_killed("The same on Memcached", Memcached::shared().url()).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_writer_is_cancelled_while_it_commits() -> Result {
    let site = Site::on(Backend::Postgres, Redis::shared().url()).await?;
    let db = site.start(site.patient().intent_ttl(INTENT_TTL)).await?.db;
    let start = async move || Ok(tokio::spawn(async move { meter::write_through_gate(&db, ROW, 1).await }));
    commit_lands_unseen("A writer cancelled before it closes its intent", &site, start, async |task| {
        task.abort();
        assert!(task.await.is_err());
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis and PostgreSQL"]
async fn the_outcome_of_a_commit_is_unknown() -> Result {
    let site = Site::on(Backend::Postgres, Redis::shared().url()).await?;
    let (port, cache) = (Postgres::shared().port(), site.start(site.patient().intent_ttl(INTENT_TTL)).await?.cache);
    let network = Proxy::start(port);
    let url = site.database.url.replace(&format!(":{port}/"), &format!(":{}/", network.port()));
    let db = cache.attach(Database::connect(url).await?).await?;
    let start = async move || Ok(tokio::spawn(async move { meter::write_through_gate(&db, ROW, 1).await }));
    commit_lands_unseen("A COMMIT that lands after its connection broke", &site, start, async |task| {
        network.cut();
        assert!(task.await?.is_err());
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_reader_is_paused_for_seconds() -> Result {
    let url = Redis::shared().url();
    let site = Site::new(&url).await?;
    let load = Load::start(&site).await?;
    let (writer, mut reader) = (&load.processes[0], Setup::new(&site, &url).start().await?);
    // It stops with a window open, and with a value that it has read and not yet stored.
    assert_eq!(reader.ask(Order::KeepReading(ROW)).await?, [0]);
    assert_eq!(reader.ask(Order::ReadSlowly(ROW, Duration::from_secs(1))).await?, [0]);
    reader.signal("STOP").await?;
    writer.write(ROW, 1).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    reader.order(Order::Read(ROW)).await?;
    reader.signal("CONT").await?;

    assert_eq!(reader.answer().await?, [0], "this call began before the write");
    assert_eq!(reader.answer().await?[0], 1);
    assert_eq!(slowly(&writer.db, ROW, Duration::ZERO, false).await?, 1);
    assert_eq!(reader.ask(Order::Stampede(ROW, 1)).await?[1], 1);
    reader.kill().await?;
    load.finish("A reader paused for 2 s").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis and PostgreSQL"]
async fn the_database_restarts_and_its_replica_lags() -> Result {
    let postgres = Postgres::start();
    let mut site = Site::new(Redis::shared().url()).await?;
    site.move_to(Backend::Postgres, postgres.create_database()).await?;
    let load = Load::start_with(&site, site.defaults().intent_ttl(Duration::from_secs(1))).await?;
    postgres.restart();
    load.run_for(20).await?;
    load.excuse_failures();
    load.write_cold_rows().await;
    load.finish("The database restarted").await?;

    let replica = postgres.start_replica();
    let standby = Database::connect(replica.url_of(&site.database.url)).await?;
    let (writer, mut lagging) = (site.process().await?, site.process().await?);
    lagging.db = lagging.cache.attach(standby.clone()).await?;
    standby.execute_unprepared("SELECT pg_wal_replay_pause()").await?;
    let paused = "SELECT 1 WHERE pg_get_wal_replay_pause_state() = 'paused'";
    until("the replica to pause", async || has_rows(&standby, paused).await).await?;
    writer.write(ROW, 1).await?;
    assert_eq!((lagging.read(ROW).await?, lagging.misses()), (0, 0), "it reads the replica, and keeps nothing");
    assert_eq!(meter::read_cache(&lagging.db, ROW).force().await?, 0);
    assert_eq!(writer.read(ROW).await?, 1);
    standby.execute_unprepared("SELECT pg_wal_replay_resume()").await?;
    until("the replica to catch up", async || Ok(lagging.read(ROW).await? == 1)).await
}
