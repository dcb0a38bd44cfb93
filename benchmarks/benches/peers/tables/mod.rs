//! The entities. A table is watched throughout a program, so the peers have twins of ours.

pub mod article;
pub mod bare_article;
pub mod bare_user;
pub mod comment;
pub mod dated;
pub mod like;
pub mod schema;
pub mod user;
pub mod wide;
