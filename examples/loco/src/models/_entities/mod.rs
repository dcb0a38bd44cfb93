//! In the form that `cargo loco db entities` writes. Nothing here mentions the cache.

pub mod articles;
pub mod users;
