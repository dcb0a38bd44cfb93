//! Touching a record by hand.

use sea_orm::DbErr;

use crate::entity::Record;
use crate::read::CachedConnection;

/// Adds [`touch`](Self::touch) to every watched model.
pub trait Touch: Record + Sized {
    /// Moves this row's version, and those of the parents that it touches, as a write to one of its children would.
    ///
    /// That sets `updated_at`, or failing that the columns that `#[touch(column = "..")]` keeps, and invalidates
    /// the row's cached methods. `self` keeps its old values. In a transaction it happens at the commit.
    ///
    /// ```no_run
    /// # async fn publish(post: impl cached_model::Record, db: &cached_model::CachedDb) -> Result<(), sea_orm::DbErr> {
    /// use cached_model::Touch;
    ///
    /// post.touch(db).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the database fails. A row that is gone is no error.
    fn touch<C: CachedConnection>(&self, db: &C) -> impl Future<Output = Result<(), DbErr>> + Send {
        async move { db.__source().origin.touch(self.__table(), self.__primary_key()).await }
    }
}

impl<M: Record> Touch for M {}
