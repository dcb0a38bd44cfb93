//! SeaORM's many ways to begin a transaction, for the handle and its transactions alike.

use std::fmt::{Debug, Display};
use std::pin::Pin;

use async_trait::async_trait;
use sea_orm::{AccessMode, DbErr, IsolationLevel, TransactionError, TransactionOptions, TransactionTrait};

use super::{CachedDb, CachedTransaction};

async fn end<T, E>(transaction: CachedTransaction, result: Result<T, E>) -> Result<T, TransactionError<E>>
where
    E: Display + Debug,
{
    if result.is_ok() {
        transaction.commit().await?;
    } else {
        transaction.rollback().await?;
    }
    result.map_err(TransactionError::Transaction)
}

macro_rules! begins_transactions {
    ($($connection:ty),*) => {$(
        impl $connection {
            /// Runs `callback` in a new transaction, which commits if it returns `Ok`.
            ///
            /// # Errors
            /// The callback's, or the database's.
            pub async fn transaction_async<F, T, E>(&self, callback: F) -> Result<T, TransactionError<E>>
            where
                F: for<'c> AsyncFnOnce(&'c CachedTransaction) -> Result<T, E> + Send,
                T: Send,
                E: Display + Debug + Send,
            {
                self.transaction_with_config_async(callback, None, None).await
            }

            /// As [`Self::transaction_async`], with an isolation level and an access mode.
            ///
            /// # Errors
            /// The callback's, or the database's.
            pub async fn transaction_with_config_async<F, T, E>(
                &self,
                callback: F,
                isolation_level: Option<IsolationLevel>,
                access_mode: Option<AccessMode>,
            ) -> Result<T, TransactionError<E>>
            where
                F: for<'c> AsyncFnOnce(&'c CachedTransaction) -> Result<T, E> + Send,
                T: Send,
                E: Display + Debug + Send,
            {
                let transaction = self.begin_with_config(isolation_level, access_mode).await?;
                let result = callback(&transaction).await;
                end(transaction, result).await
            }
        }

        #[async_trait]
        impl TransactionTrait for $connection {
            type Transaction = CachedTransaction;

            async fn begin(&self) -> Result<CachedTransaction, DbErr> {
                self.start(TransactionOptions::default()).await
            }

            async fn begin_with_config(
                &self,
                isolation_level: Option<IsolationLevel>,
                access_mode: Option<AccessMode>,
            ) -> Result<CachedTransaction, DbErr> {
                self.start(TransactionOptions { isolation_level, access_mode, sqlite_transaction_mode: None }).await
            }

            async fn begin_with_options(&self, options: TransactionOptions) -> Result<CachedTransaction, DbErr> {
                self.start(options).await
            }

            async fn transaction<F, T, E>(&self, callback: F) -> Result<T, TransactionError<E>>
            where
                F: for<'c> FnOnce(&'c CachedTransaction) -> Pin<Box<dyn Future<Output = Result<T, E>> + Send + 'c>>
                    + Send,
                T: Send,
                E: Display + Debug + Send,
            {
                self.transaction_with_config(callback, None, None).await
            }

            async fn transaction_with_config<F, T, E>(
                &self,
                callback: F,
                isolation_level: Option<IsolationLevel>,
                access_mode: Option<AccessMode>,
            ) -> Result<T, TransactionError<E>>
            where
                F: for<'c> FnOnce(&'c CachedTransaction) -> Pin<Box<dyn Future<Output = Result<T, E>> + Send + 'c>>
                    + Send,
                T: Send,
                E: Display + Debug + Send,
            {
                let transaction = self.begin_with_config(isolation_level, access_mode).await?;
                let result = callback(&transaction).await;
                end(transaction, result).await
            }
        }
    )*};
}

begins_transactions!(CachedDb, CachedTransaction);
