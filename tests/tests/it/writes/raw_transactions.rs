//! Transactions that raw SQL, an error or a cancellation takes out of SeaORM's hands.

use std::pin::pin;
use std::time::Duration;

use sea_orm::{ConnectionTrait, TransactionTrait};

use super::shop::{Shop, numbers};
use crate::support::{Backend, Result};

on_each_database!(
    raw_begin_and_commit_work_on_one_connection,
    raw_savepoints_restore_what_is_owed,
    a_raw_commit_publishes_what_came_before,
    a_failed_statement_leaves_the_rest_as_on_a_bare_connection,
    a_failed_touch_undoes_the_write,
    a_write_dropped_at_any_point_is_whole_or_absent,
    a_cancelled_statement_does_not_spoil_its_transaction,
);

const ADD: &str = "INSERT INTO shop_items (shop_id, sku) VALUES (1, 'e')";
const SWAP: &str = "UPDATE shop_items SET shop_id = 3 - shop_id WHERE id = 1";
const MOVE: &str = "UPDATE shop_items SET shop_id = 3 WHERE id = 3";

async fn raw_begin_and_commit_work_on_one_connection(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    for (end, touched) in [("ROLLBACK", &[][..]), ("COMMIT", &[1])] {
        shop.check("nothing").await?;
        for sql in ["BEGIN", ADD, end] {
            shop.db.execute_unprepared(sql).await?;
        }
        assert_eq!(shop.touched().await?, touched);
        shop.check(end).await?;
    }
    assert!(shop.still_caches_third_shop().await?);
    Ok(())
}

async fn raw_savepoints_restore_what_is_owed(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    shop.check("nothing").await?;
    let transaction = shop.db.begin().await?;
    // The query pays the first counter inside the savepoint, so the rollback must make it owed again.
    for sql in [ADD, "SAVEPOINT a", MOVE, "SELECT * FROM shops", "ROLLBACK TO SAVEPOINT a", "RELEASE SAVEPOINT a"] {
        transaction.execute_unprepared(sql).await?;
    }
    transaction.commit().await?;
    assert_eq!(shop.touched().await?, [1]);
    shop.check("a rollback to a savepoint").await
}

async fn a_raw_commit_publishes_what_came_before(backend: Backend) -> Result {
    let shop = Shop::open(backend, 2).await?;
    shop.check("nothing").await?;
    let transaction = shop.db.begin().await?;
    let commit = if backend == Backend::MariaDb { "CREATE TABLE implicit (id INTEGER)" } else { "COMMIT" };
    transaction.execute_unprepared(ADD).await?;
    transaction.execute_unprepared(commit).await?;
    shop.check(commit).await?;
    transaction.execute_unprepared(MOVE).await?;
    shop.check("a write after the transaction ended").await?;
    assert_eq!(shop.touched().await?, [1, 2, 3]);
    Ok(())
}

async fn a_failed_statement_leaves_the_rest_as_on_a_bare_connection(backend: Backend) -> Result {
    let duplicate = "INSERT INTO shop_items (shop_id, sku) VALUES (2, 'a')";
    let rolls_back = "INSERT OR ROLLBACK INTO shop_items (shop_id, sku) VALUES (2, 'a')";
    for failing in [duplicate].into_iter().chain((backend == Backend::Sqlite).then_some(rolls_back)) {
        let (shop, twin) = (Shop::open(backend, 2).await?, Shop::open(backend, 2).await?);
        shop.check("nothing").await?;
        let (ours, theirs) = (shop.db.begin().await?, twin.bare.begin().await?);
        for sql in [ADD, failing, MOVE] {
            assert_eq!(ours.execute_unprepared(sql).await.is_ok(), theirs.execute_unprepared(sql).await.is_ok());
        }
        assert_eq!(ours.commit().await.is_ok(), theirs.commit().await.is_ok());
        assert_eq!(shop.contents().await?, twin.contents().await?);
        shop.check(failing).await?;
    }
    Ok(())
}

async fn a_failed_touch_undoes_the_write(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    let forbid = match backend {
        Backend::Sqlite => "CREATE TRIGGER frozen BEFORE UPDATE ON shops BEGIN SELECT RAISE(ABORT, 'frozen'); END",
        _ => "ALTER TABLE shops ADD CONSTRAINT frozen CHECK (version = 0)",
    };
    shop.db.execute_unprepared(forbid).await?;
    let before = shop.contents().await?;
    assert!(shop.db.execute_unprepared(ADD).await.is_err_and(|error| error.to_string().contains("frozen")));
    let transaction = shop.db.begin().await?;
    transaction.execute_unprepared(ADD).await?;
    assert!(transaction.commit().await.is_err());
    assert_eq!(shop.contents().await?, before);
    shop.check("two failed writes").await?;
    assert!(shop.still_caches_third_shop().await?);
    Ok(())
}

/// Polls `future` at most `polls` times, and returns whether it finished.
async fn poll_and_drop(future: impl Future, polls: usize) -> bool {
    let mut future = pin!(future);
    for _ in 0..polls {
        if futures_util::FutureExt::now_or_never(future.as_mut()).is_some() {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    false
}

async fn a_write_dropped_at_any_point_is_whole_or_absent(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    for polls in 1.. {
        shop.check("nothing").await?;
        let write = shop.db.execute_unprepared(SWAP);
        let is_finished = poll_and_drop(write, polls).await;
        // The only connection is free again when the write has ended, and its intent is open by then.
        numbers(&shop.db, "SELECT 1").await?;
        shop.check(&format!("{polls} polls")).await?;
        if is_finished {
            break;
        }
    }
    assert!(shop.still_caches_third_shop().await?);
    Ok(())
}

async fn a_cancelled_statement_does_not_spoil_its_transaction(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    // The MySQL driver loses its place if it is cancelled while it prepares, so everything is prepared first.
    for _ in 0..2 {
        shop.db.execute_unprepared(SWAP).await?;
    }
    for polls in 1.. {
        shop.check("nothing").await?;
        let transaction = shop.db.begin().await?;
        let write = transaction.execute_unprepared(SWAP);
        let is_finished = poll_and_drop(write, polls).await;
        // The driver itself may not survive a cancellation, and then nothing commits.
        let is_committed = transaction.commit().await.is_ok();
        shop.check(&format!("{polls} polls")).await?;
        if is_finished && is_committed {
            break;
        }
    }
    Ok(())
}
