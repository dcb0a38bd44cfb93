//! Cases that other caches got wrong, and every shape of read.

mod contention;
mod counters;
mod methods;
mod races;
mod reads;
mod relations;
mod transactions;
mod versions;

use std::fmt::Debug;
use std::time::Duration;

use sea_orm::ActiveValue::Set;
use sea_orm::DbErr;

use crate::support::blog::post;
use crate::support::{Result, Sql, World, cached_rows};

/// Long enough for a busy machine. Only a hang takes longer.
const PATIENCE: Duration = Duration::from_secs(25);

impl World {
    /// The value of a call that is right twice over: once however it is answered, then from the cache.
    async fn cached<T, F>(&self, call: impl Fn() -> F) -> Result<T>
    where
        T: PartialEq + Debug,
        F: Future<Output = std::result::Result<T, DbErr>>,
    {
        let (first, hits) = (call().await?, self.hits());
        assert_eq!(call().await?, first);
        assert_eq!(self.hits(), hits + 1, "the second call is a hit");
        Ok(first)
    }

    /// The rows of a query, cached, and equal to the database's.
    async fn rows(&self, text: &str) -> Result<Vec<String>> {
        let query = Sql::new(text);
        let rows = self.cached(|| cached_rows(&self.db, &query)).await?;
        assert_eq!(rows, query.rows(&self.bare).await?, "{text}");
        Ok(rows)
    }
}

fn post_by(user: i32) -> post::ActiveModel {
    post::ActiveModel { user_id: Set(Some(user)), title: Set("new".into()), ..Default::default() }
}

fn post_numbered(id: i32, user: i32) -> post::ActiveModel {
    post::ActiveModel { id: Set(id), ..post_by(user) }
}
