#[allow(unused_imports, reason = "the generated prelude")]
pub mod _entities;
mod articles;
mod users;
