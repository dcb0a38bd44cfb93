//! The connection and transaction that users hold. Every statement passes through here.

mod autocommit;
mod callbacks;
mod carry;
mod db;
mod family;
mod finish;
mod outbox;
mod report;
mod schemas;
mod script;
mod session;
mod shared;
mod touch;
mod transaction;

pub use db::CachedDb;
pub use touch::Touch;
pub use transaction::CachedTransaction;
