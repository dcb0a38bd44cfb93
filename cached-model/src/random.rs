//! Identifiers that no other process will choose.

use std::hash::{BuildHasher, RandomState};

/// Not `fastrand`, which an application may have seeded alike in every process.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
