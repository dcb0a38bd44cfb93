//! Database triggers, for writers that do not go through a [`CachedDb`](crate::CachedDb).
//!
//! They are generated from the entities' attributes. In the writer's own transaction they keep touches and counter
//! caches, and note what changed in the table `cached_model_outbox`. Attached handles carry the notes to the cache.
//!
//! ```no_run
//! # async fn start(cache: cached_model::Cache, plain: sea_orm::DatabaseConnection) -> Result<(), cached_model::Error> {
//! // After the migrations. It does nothing if the triggers are current.
//! cached_model::triggers::install(&plain).await?;
//! let db = cache.attach(plain.clone()).await?;
//! # Ok(()) }
//! ```

mod cascades;
mod claims;
mod mysql;
mod payment;
mod plan;
mod postgres;
mod rows;
mod sqlite;

use sea_orm::{
    ConnectionTrait, DbBackend, SqliteTransactionMode, TransactionOptions, TransactionSession, TransactionTrait,
};

pub(crate) use self::plan::Coverage;
use self::plan::Goal;
use crate::entity::REGISTRY;
use crate::error::Error;
use crate::schema::{Catalog, Schema};

/// Creates the outbox and the triggers, or brings them up to date with the entities and the schema.
///
/// Call it after migrations, or as the last step of one. It changes only objects whose names begin with
/// `cached_model_` or `_cached_model_`. If other processes have handles attached already, call
/// [`schema_changed`](crate::CachedDb::schema_changed) next, so that they leave the counting to the triggers.
///
/// # Errors
/// If a declaration is wrong, a watched table cannot have triggers, or the database fails.
pub async fn install(db: &(impl ConnectionTrait + TransactionTrait)) -> Result<(), Error> {
    reach(db, Goal::Installed).await
}

/// Drops the triggers and the outbox, if there are any.
///
/// If processes have handles attached, call [`schema_changed`](crate::CachedDb::schema_changed) next.
///
/// # Errors
/// If the database fails.
pub async fn remove(db: &(impl ConnectionTrait + TransactionTrait)) -> Result<(), Error> {
    reach(db, Goal::Removed).await
}

/// What [`install`] would run, as a script for the database's own client. It is empty if there is nothing to do.
///
/// # Errors
/// As [`install`].
pub async fn install_sql(db: &impl ConnectionTrait) -> Result<String, Error> {
    Ok(script(db.get_database_backend(), &statements(db, Goal::Installed).await?))
}

/// What [`remove`] would run, as a script for the database's own client. It is empty if there is nothing to do.
///
/// # Errors
/// If the database fails.
pub async fn remove_sql(db: &impl ConnectionTrait) -> Result<String, Error> {
    Ok(script(db.get_database_backend(), &statements(db, Goal::Removed).await?))
}

async fn reach(db: &(impl ConnectionTrait + TransactionTrait), goal: Goal) -> Result<(), Error> {
    if statements(db, goal).await?.is_empty() {
        return Ok(());
    }
    // Another process may be doing the same, so the plan is made again under a lock.
    let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
    let transaction =
        db.begin_with_options(TransactionOptions { sqlite_transaction_mode, ..Default::default() }).await?;
    if db.get_database_backend() == DbBackend::Postgres {
        transaction.execute_unprepared(postgres::TAKE_TURN).await?;
    }
    for statement in statements(&transaction, goal).await? {
        transaction.execute_unprepared(&statement).await?;
    }
    Ok(transaction.commit().await?)
}

async fn statements(db: &impl ConnectionTrait, goal: Goal) -> Result<Vec<String>, Error> {
    if let Some(mistake) = REGISTRY.mistakes.first().filter(|_| goal == Goal::Installed) {
        return Err(Error::Invalid(mistake.clone()));
    }
    plan::statements(&Schema::build(&Catalog::read(db).await?, &REGISTRY), goal).map_err(Error::Invalid)
}

fn script(backend: DbBackend, statements: &[String]) -> String {
    match backend {
        _ if statements.is_empty() => String::new(),
        DbBackend::MySql => format!("DELIMITER //\n\n{}//\n\nDELIMITER ;\n", statements.join("//\n\n")),
        _ => format!("BEGIN;\n\n{};\n\nCOMMIT;\n", statements.join(";\n\n")),
    }
}
