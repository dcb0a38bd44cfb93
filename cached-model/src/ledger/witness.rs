//! What an entry shows the ledger to prove that it is current.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::store::Mark;
use crate::tag::Tag;

pub(crate) struct Witness {
    pub tags: Box<[Tag]>,
    epoch: u64,
    /// Moves forward with each check, so that an entry in use outlives the ledger's trimming.
    pub(super) position: AtomicU64,
    /// The mirror's version when the entry was last found current and announced.
    pub(super) trusted_in: AtomicU64,
    /// The round in which all its tags were found announced.
    pub(super) announced_in: AtomicU64,
}

impl Witness {
    /// `mark` was taken before the first read behind `tags`.
    pub fn new(mark: Mark, tags: impl Into<Box<[Tag]>>) -> Self {
        let (trusted_in, announced_in) = Default::default();
        Self { tags: tags.into(), epoch: mark.epoch, position: mark.position.into(), trusted_in, announced_in }
    }

    pub fn mark(&self) -> Mark {
        Mark { epoch: self.epoch, position: self.position.load(Relaxed) }
    }
}
