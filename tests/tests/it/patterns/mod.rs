//! Batches, queries, plain fetches, tags, stable keys and tolerated staleness, on each store.

/// Makes a test on each store of each `async fn name(World) -> Result`.
macro_rules! on_each_store {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::support::{Backend, Result, World};

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn memory() -> Result {
                super::$name(World::new(Backend::Sqlite).await?).await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs Redis"]
            async fn redis() -> Result {
                super::$name(World::on_redis(Backend::Sqlite).await?).await
            }
        }
    )*};
}

mod batches;
mod explain;
mod queries;
mod stale;
mod tags;
