//! What the tests share.

#[macro_use]
mod backend;
#[macro_use]
pub mod forum;

pub use backend::{Backend, TestDatabase};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
