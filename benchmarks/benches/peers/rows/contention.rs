//! Writes that are not alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use cached_model::CachedDb;
use sea_orm::ActiveValue::{NotSet, Set};
use sea_orm::{ActiveModelTrait, DbErr, EntityTrait, TransactionTrait};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::writes::Write;
use crate::Result;
use crate::bench::{Bench, Row};
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::bare_user::touch_and_commit;
use crate::tables::schema::{BODY, SPARE_USER};
use crate::tables::{bare_article, comment, user};
use crate::timing::Contender;

/// What a write may wait for a reader on loopback.
const READ_WINDOW: Duration = Duration::from_micros(500);
/// Short enough to keep a window open, without taking a whole core from the writer.
const READER_PAUSE: Duration = Duration::from_micros(20);
const WRITERS: usize = 16;

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    for backend in Backend::ALL {
        let name = format!("Update with `#[touch]`, value held by another process, {backend}");
        if let Some(row) = bench.row(name) {
            held_elsewhere(row, Fixture::new(bench, backend).await?).await?;
        }
    }
    under_one_parent(bench).await
}

/// Runs the group's last row.
pub async fn under_one_parent(bench: &Bench) -> Result {
    if let Some(row) = bench.row("16 writers under one parent, derive only") {
        one_parent(row, Fixture::new(bench, Backend::Postgres).await?).await;
    }
    Ok(())
}

/// The other process stays busy during both contenders' rounds, so both share the machine with it.
async fn held_elsewhere(row: Row, fixture: &'static Fixture) -> Result {
    let reader = fixture.other_process().await?;
    let busy = BusyReader::start(fixture, reader);

    let ours = Contender::latency(move |call| async move {
        hold(reader).await;
        Write::Update.ours(fixture, call).await
    });
    let by_hand = Contender::latency(move |call| async move {
        hold(reader).await;
        Write::Update.by_hand(fixture, call).await
    });
    let target = Target::WithinPlus(1.25, READ_WINDOW);
    row.compare(ours, [("hand-written touch", target, by_hand)]).await;

    busy.stop().await
}

/// Caches the value that the next update makes stale.
async fn hold(reader: &CachedDb) {
    let found = user::Entity::find_by_id(1).one(reader).await;
    let user = found.expect("load user 1").expect("user 1 exists");
    user.articles(reader).await.expect("read the articles");
}

/// Keeps another process's window open, by reading user 2.
pub struct BusyReader {
    is_done: Arc<AtomicBool>,
    task: JoinHandle<std::result::Result<(), DbErr>>,
}

impl BusyReader {
    /// Starts reading.
    pub fn start(fixture: &'static Fixture, reader: &'static CachedDb) -> Self {
        let is_done = Arc::new(AtomicBool::new(false));
        let seen = Arc::clone(&is_done);
        let task = tokio::task::spawn_blocking(move || {
            while !seen.load(Ordering::Relaxed) {
                Handle::current().block_on(fixture.user(2).articles_count(reader))?;
                thread::sleep(READER_PAUSE);
            }
            Ok(())
        });
        Self { is_done, task }
    }

    /// Fails if a read did.
    pub async fn stop(mut self) -> Result {
        self.is_done.store(true, Ordering::Relaxed);
        Ok((&mut self.task).await??)
    }
}

/// On a panic too, or the runtime would wait for the reader for ever.
impl Drop for BusyReader {
    fn drop(&mut self) {
        self.is_done.store(true, Ordering::Relaxed);
    }
}

/// A touch makes the inserts queue for their parent's row. The derive alone does not.
async fn one_parent(row: Row, fixture: &'static Fixture) {
    let ours = Contender::throughput(WRITERS, move |_| {
        let comment = comment::ActiveModel {
            id: NotSet,
            user_id: Set(SPARE_USER),
            title: Set("Title".to_owned()),
            body: Set(BODY.to_owned()),
            views: Set(0),
        };
        comment.insert(&fixture.db)
    });
    let by_hand = |touches| {
        Contender::throughput(WRITERS, move |_| async move {
            let article = bare_article::ActiveModel {
                id: NotSet,
                user_id: Set(SPARE_USER),
                title: Set("Title".to_owned()),
                body: Set(BODY.to_owned()),
                views: Set(0),
            };
            let transaction = fixture.bare.begin().await?;
            article.insert(&transaction).await?;
            if touches { touch_and_commit(transaction, &[SPARE_USER]).await } else { transaction.commit().await }
        })
    };
    let peers = [
        ("hand-written touch", Target::Faster(4.0), by_hand(true)),
        ("the transaction alone", Target::None, by_hand(false)),
    ];
    row.compare(ours, peers).await;
}
