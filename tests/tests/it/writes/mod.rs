//! The write paths that are hard to get right, beside a bare connection.

mod concurrency;
mod deferred;
mod keys;
mod raw_transactions;
mod returning;
mod schema_changes;
mod shop;
mod stamps;
mod statements;
