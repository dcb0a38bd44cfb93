//! A step of a run, as data, so that two databases can take the same one.

use sea_orm::{ConnectionTrait, DbErr, TransactionSession, TransactionTrait};

use super::dice::Dice;
use super::{builders, statements};
use crate::support::{Backend, Sql};

#[derive(Debug)]
pub enum Step {
    Builder {
        path: usize,
        seed: u64,
    },
    Execute(Sql),
    Query(Sql),
    Unprepared(Sql),
    /// It counts no rows: SQLite repeats the count of whatever its connection ran before.
    Definition(Sql),
    /// A savepoint, if it is inside another.
    Transaction(Vec<Step>, Ending),
}

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Commit,
    Rollback,
    Drop,
}

impl Step {
    pub fn random(dice: &Dice, depth: usize) -> Self {
        let unprepared = |text: String| Self::Unprepared(dice.sql(&text, false));
        match dice.below(40) {
            0..=13 => Self::Builder { path: dice.below(builders::PATHS), seed: dice.seed() },
            14..=16 => Self::Query(dice.sql(&statements::returning(dice), true)),
            17..=19 => unprepared(statements::write(dice)),
            20 | 21 => {
                unprepared([(); 2].map(|()| statements::write(dice).replace("; */", " */").replace(';', "")).join(";"))
            }
            22 if depth == 0 => Self::Definition(dice.sql(&statements::outside_transactions(dice), false)),
            23..=29 if depth < 2 => {
                let steps = (0..1 + dice.below(4)).map(|_| Self::random(dice, depth + 1)).collect();
                let ending =
                    dice.pick(&[Ending::Commit, Ending::Commit, Ending::Commit, Ending::Rollback, Ending::Drop]);
                Self::Transaction(steps, ending)
            }
            _ => Self::Execute(dice.sql(&statements::write(dice), true)),
        }
    }

    /// For an `INSERT .. SELECT` that supplies its ids, MySQL reports the last, or 0 if the table has any trigger.
    fn has_fickle_id(&self, backend: Backend) -> bool {
        backend.is_mysql()
            && matches!(self, Self::Execute(sql) | Self::Unprepared(sql) if sql.text.contains(") SELECT id"))
    }

    /// Returns what the caller saw. `meanwhile` runs before each transaction ends.
    pub async fn take<C>(&self, db: &C, backend: Backend, meanwhile: &impl AsyncFn()) -> Vec<String>
    where
        C: ConnectionTrait + TransactionTrait<Transaction: TransactionTrait<Transaction = C::Transaction>>,
    {
        let dialect = db.get_database_backend();
        let result = |result: sea_orm::ExecResult| match backend {
            Backend::MariaDb if !self.has_fickle_id(backend) => {
                format!("{} rows, id {}", result.rows_affected(), result.last_insert_id())
            }
            _ => format!("{} rows", result.rows_affected()),
        };
        let seen = match self {
            Self::Builder { path, seed } => Box::pin(builders::write(db, *path, Dice::new(backend, *seed))).await,
            Self::Execute(sql) => db.execute_raw(sql.statement(dialect)).await.map(result),
            Self::Query(sql) => sql.rows(db).await.map(|rows| format!("{rows:?}")),
            Self::Unprepared(sql) => db.execute_unprepared(&sql.statement(dialect).sql).await.map(result),
            Self::Definition(sql) => db.execute_unprepared(&sql.text).await.map(|_| String::new()),
            Self::Transaction(steps, ending) => {
                let transaction = match db.begin().await {
                    Ok(transaction) => transaction,
                    Err(error) => return vec![described(&error)],
                };
                let mut seen = Vec::new();
                for step in steps {
                    seen.extend(Box::pin(step.take(&transaction, backend, meanwhile)).await);
                    // PostgreSQL refuses the rest, and a savepoint that fails to begin makes sqlx lose the transaction.
                    let has_failed = seen.last().is_some_and(|last| last.starts_with("failed"));
                    if has_failed && backend == Backend::Postgres && !matches!(step, Self::Transaction(..)) {
                        break;
                    }
                }
                meanwhile().await;
                let ended = match ending {
                    Ending::Commit => transaction.commit().await,
                    Ending::Rollback => transaction.rollback().await,
                    Ending::Drop => Ok(()),
                };
                seen.extend(ended.err().as_ref().map(described));
                return seen;
            }
        };
        vec![seen.unwrap_or_else(|error| described(&error))]
    }
}

/// The variant and the message, up to where MariaDB names the database.
fn described(error: &DbErr) -> String {
    format!("failed: {}", error.to_string().split("(`").next().unwrap_or_default())
}
