//! `#[derive(CachedModel)]` and `watch!`.

mod attributes;
mod derive;
mod expand;
mod watch;

pub use derive::derive;
pub use watch::watch;
