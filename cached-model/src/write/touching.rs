//! The scope in which touches leave their columns alone.

tokio::task_local!(static SUSPENDED: ());

/// Runs `future` with column touches suspended, as for an import.
///
/// Its writes leave the `updated_at` or version columns of their parents as they are. Cached methods still see
/// them, and counter caches stay exact. The scope does not reach into tasks that `future` spawns, nor into
/// the database: installed [`triggers`](crate::triggers) go on touching.
///
/// ```no_run
/// # async fn import(db: &cached_model::CachedDb) -> Result<(), sea_orm::DbErr> {
/// use sea_orm::ConnectionTrait;
///
/// cached_model::without_touching(db.execute_unprepared("UPDATE posts SET body = trim(body)")).await?;
/// # Ok(()) }
/// ```
pub async fn without_touching<F: Future>(future: F) -> F::Output {
    SUSPENDED.scope((), future).await
}

/// How far a touch goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Touching {
    LedgerOnly,
    /// Triggers have moved the columns, and the ledger has yet to hear of it.
    ByTriggers,
    Columns,
}

impl Touching {
    pub fn current() -> Self {
        SUSPENDED.try_with(|()| Self::LedgerOnly).unwrap_or(Self::Columns)
    }
}
