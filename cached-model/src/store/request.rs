//! What a store is asked, and what it answers.
#![cfg_attr(not(feature = "redis"), allow(dead_code))]

use std::time::Duration;

use crate::tag::Tag;

/// The longest read window, and so the longest commit wait.
pub(crate) const MAX_WINDOW: Duration = Duration::from_millis(10);
/// The shortest window of a catch-up that finds the ledger calm.
pub(crate) const CALM_WINDOW: Duration = Duration::from_millis(4);

/// A point in the ledger's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Mark {
    pub epoch: u64,
    pub position: u64,
}

#[derive(Default)]
pub(crate) struct Request<'a> {
    pub catch_up: Option<CatchUp<'a>>,
    /// Those for one entry are done in order.
    pub commands: &'a [Command<'a>],
}

/// Makes a change to the ledger, if any, and then reads it.
#[derive(Clone, Copy)]
pub(crate) struct CatchUp<'a> {
    /// A ledger that is behind this mark in the same epoch has lost history, and must start a new epoch.
    pub known: Mark,
    /// Only the bumps after this position are wanted, and only the newest `limit` of them.
    pub after: u64,
    pub limit: usize,
    pub change: Option<&'a Change<'a>>,
}

/// Applied atomically, in the order of the fields. Any change first replaces a missing or damaged ledger.
#[derive(Default)]
pub(crate) struct Change<'a> {
    pub new_epoch: bool,
    /// Turns expired intents into bumps, and trims the ledger to its size.
    pub sweep: bool,
    /// Registers this process as a reader with a window this long, for at least a second.
    pub window: Option<Duration>,
    /// Tags that this process will serve within its window.
    pub announce: &'a [Tag],
    /// An intent's id and tags.
    pub open: Option<(u64, &'a [Tag])>,
    pub close: &'a [(u64, &'a [Tag])],
    pub bump: &'a [Tag],
}

pub(crate) enum Command<'a> {
    Get(&'a str),
    Put(&'a str, &'a [u8], Duration),
    /// Takes the right to compute an entry for this long. If another holds it, answers with that one's token.
    Claim(&'a str, u64, Duration),
    Extend(&'a str, Duration),
    Release(&'a str),
}

impl<'a> Command<'a> {
    /// The entry that it is about.
    pub fn key(&self) -> &'a str {
        match *self {
            Self::Get(key) | Self::Put(key, ..) | Self::Claim(key, ..) | Self::Extend(key, _) | Self::Release(key) => {
                key
            }
        }
    }
}

/// `None` is also the answer to a command that the server refused, as when it is full.
pub(crate) type Answer = Option<Vec<u8>>;

#[derive(Default)]
pub(crate) struct Reply {
    /// Changes when the ledger's server restarts or is replaced.
    pub server: u64,
    pub outcome: Option<Outcome>,
    /// `None` if the ledger is missing or ends before the position asked for.
    pub view: Option<View>,
    /// One for each command.
    pub answers: Vec<Answer>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome {
    /// How long other processes may still serve what the change invalidated.
    /// Zero for a bump that only closes its own intent, which has been waited for.
    pub wait: Duration,
    /// The server's clock, in milliseconds.
    pub time: u64,
    /// The round that announcements went into.
    pub round: u64,
    /// How long ago the ledger moved to this server from another.
    pub since_move: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct View {
    /// Every change to a view moves its position.
    pub head: Mark,
    /// Bumps up to this position may be missing from `bumps`.
    pub floor: u64,
    /// Oldest first.
    pub bumps: Vec<(Tag, u64)>,
    /// The tags of all open intents.
    pub blocked: Vec<Tag>,
    /// Announcements last for one round.
    pub round: u64,
    /// Too much was announced this round, so writers wait whatever their tags.
    pub is_saturated: bool,
    /// No writer has waited for a second. The next one will wait out a [`CALM_WINDOW`].
    pub is_calm: bool,
}
