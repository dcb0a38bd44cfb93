//! Readers against writers: in one process on each database, and between two caches on Redis.

use cached_model::{Cache, CachedDb};
use cached_model_servers::Redis;
use sea_orm::{ActiveModelTrait, TransactionTrait};
use tokio::time::timeout;

use super::methods::Gate;
use super::{PATIENCE, post_by};
use crate::support::blog::user;
use crate::support::{Backend, Result, World, hits};

struct Race {
    /// The reader's.
    world: World,
    other_cache: Cache,
    other: CachedDb,
    ann: user::Model,
}

impl Race {
    async fn of(world: World) -> Result<Self> {
        let (other_cache, other) = world.elsewhere().await?;
        Ok(Self { ann: world.user(1).await?, world, other_cache, other })
    }

    async fn total(&self) -> Result<u64> {
        Ok(timeout(PATIENCE, self.ann.gated_total(&self.world.db, None)).await??)
    }

    async fn assert_all_read(&self, expected: u64) -> Result {
        assert_eq!(self.ann.gated_total(&self.other, None).await?, expected);
        assert_eq!(self.world.cached(|| self.ann.gated_total(&self.world.db, None)).await?, expected);
        Ok(())
    }

    /// Adds a post while a body that has counted the old ones waits at the gate.
    async fn write_behind(&self, gate: &Gate) -> Result {
        gate.reached().await;
        post_by(1).insert(&self.other).await?;
        Ok(())
    }
}

macro_rules! races {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use super::{Backend, Race, Result, World};

            on_each_database!(in_memory);

            async fn in_memory(backend: Backend) -> Result {
                super::$name(Race::of(World::new(backend).await?).await?).await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs Redis, PostgreSQL and MariaDB"]
            async fn on_redis() -> Result {
                for backend in [Backend::Sqlite, Backend::Postgres, Backend::MariaDb] {
                    super::$name(Race::of(World::on_redis(backend).await?).await?).await?;
                }
                Ok(())
            }
        }
    )*};
}

races!(
    a_value_computed_before_a_commit_is_not_kept,
    a_value_forced_before_a_commit_is_not_kept,
    a_caller_after_the_commit_does_not_join_the_old_computation,
    a_fill_during_a_transaction_ends_with_it,
    a_cancelled_computation_frees_its_waiters,
    force_and_forget_reach_every_cache,
);

async fn a_value_computed_before_a_commit_is_not_kept(race: Race) -> Result {
    let gate = Gate::default();
    let writer = async { race.write_behind(&gate).await.inspect(|()| gate.open()) };
    let (old, written) = tokio::join!(race.ann.gated_total(&race.world.db, Some(&gate)), writer);
    assert_eq!((old?, written?), (1, ()));
    race.assert_all_read(2).await
}

async fn a_value_forced_before_a_commit_is_not_kept(race: Race) -> Result {
    let gate = Gate::default();
    let writer = async { race.write_behind(&gate).await.inspect(|()| gate.open()) };
    let (old, written) = tokio::join!(race.ann.gated_total_cache(&race.world.db, Some(&gate)).force(), writer);
    assert_eq!((old?, written?), (1, ()));
    race.assert_all_read(2).await
}

async fn a_caller_after_the_commit_does_not_join_the_old_computation(race: Race) -> Result {
    let gate = Gate::default();
    let late = async {
        race.write_behind(&gate).await?;
        // The gate opens only once the late caller has begun.
        tokio::join!(biased; race.total(), async { gate.open() }).0
    };
    let (old, late) = tokio::join!(race.ann.gated_total(&race.world.db, Some(&gate)), late);
    assert_eq!((old?, late?), (1, 2));
    race.assert_all_read(2).await
}

async fn a_fill_during_a_transaction_ends_with_it(race: Race) -> Result {
    let transaction = race.other.begin().await?;
    post_by(1).insert(&transaction).await?;
    race.assert_all_read(1).await?;
    transaction.commit().await?;
    race.assert_all_read(2).await
}

async fn a_cancelled_computation_frees_its_waiters(race: Race) -> Result {
    let gate = Gate::default();
    let mut computing = Box::pin(race.ann.gated_total(&race.world.db, Some(&gate)));
    tokio::select! {
        _ = &mut computing => unreachable!("the gate is shut"),
        () = gate.reached() => {}
    }
    let elsewhere = timeout(PATIENCE, race.ann.gated_total(&race.other, None));
    let (here, elsewhere, ()) = tokio::join!(biased; race.total(), elsewhere, async { drop(computing) });
    assert_eq!((here?, elsewhere??), (1, 1));
    race.assert_all_read(1).await
}

async fn force_and_forget_reach_every_cache(race: Race) -> Result {
    let entry = |db| race.ann.gated_total_cache(db, None);
    let (here, there) = (&race.world.db, &race.other);
    assert_eq!(entry(here).key(), entry(there).key());
    assert_eq!(entry(here).peek().await, None);
    race.assert_all_read(1).await?;

    post_by(1).insert(&race.world.bare).await?;
    assert_eq!(race.total().await?, 1, "the cache cannot have seen that write");
    assert_eq!(entry(there).force().await?, 2);
    assert_eq!(entry(here).peek().await, Some(2));

    post_by(1).insert(&race.world.bare).await?;
    entry(here).forget().await?;
    assert_eq!(entry(there).peek().await, None);
    race.assert_all_read(3).await?;
    assert_eq!(entry(there).fetch().await?, 3);
    assert!(hits(&race.other_cache) > 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn evicting_only_the_bookkeeping_leaves_nothing_stale() -> Result {
    let race = Race::of(World::on_redis(Backend::Sqlite).await?).await?;
    let namespace = race.world.namespace.as_deref().ok_or("no namespace")?;
    let mut redis = redis::Client::open(Redis::shared().url())?.get_multiplexed_async_connection().await?;
    let entry = race.ann.gated_total_cache(&race.other, None).key();
    let list = redis::cmd("KEYS").arg(format!("*{namespace}*")).clone();
    post_by(1).insert(&race.other).await?;
    let mut keys: Vec<String> = list.query_async(&mut redis).await?;
    keys.retain(|key| *key != entry);
    assert!(!keys.is_empty());

    let mut total = 2;
    for evicted in keys.chunks(1).chain([&keys[..]]) {
        for is_before_the_write in [true, false] {
            race.ann.gated_total_cache(&race.world.db, None).force().await?;
            if !is_before_the_write {
                post_by(1).insert(&race.other).await?;
            }
            redis::cmd("DEL").arg(evicted).exec_async(&mut redis).await?;
            if is_before_the_write {
                post_by(1).insert(&race.other).await?;
            }
            total += 1;
            assert_eq!(race.total().await?, total, "without {evicted:?}");
        }
    }
    Ok(())
}
