//! The errors of the cache itself. Cached calls and statements keep their own error types.

use sea_orm::DbErr;

/// Why the cache could not be set up, or could not do something it was asked for directly.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A URL, a password, a certificate, a setting or an entity's declaration is wrong.
    #[error("cached-model: {0}")]
    Invalid(String),
    /// The store did not answer in time, or refused.
    #[error("cached-model: the store failed: {0}")]
    Store(String),
    /// The database failed.
    #[error(transparent)]
    Database(#[from] DbErr),
}

impl From<Error> for DbErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Database(error) => error,
            other => Self::Custom(other.to_string()),
        }
    }
}
