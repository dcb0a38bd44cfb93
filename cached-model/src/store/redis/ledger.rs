//! The ledger as Redis commands and replies.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Cmd, RedisResult, Script, Value, cmd};

use crate::random::random;
use crate::settings::Settings;
use crate::store::request::{CALM_WINDOW, CatchUp, Change, MAX_WINDOW, Mark, Outcome, View};
use crate::tag::Tag;

const SOURCE: &str = include_str!("ledger.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

pub(super) struct LedgerKeys {
    /// The hash tag keeps both on one node of a cluster.
    keys: [String; 2],
    process: u64,
    intent_ttl: Duration,
    max_tags: usize,
}

impl LedgerKeys {
    pub fn new(settings: &Settings) -> Self {
        Self {
            keys: ["log", "book"].map(|name| format!("{}:v1:{{{0}}}:{name}", settings.namespace)),
            process: random(),
            intent_ttl: settings.intent_ttl,
            max_tags: settings.ledger_tags,
        }
    }

    /// A key on the ledger's node.
    pub fn key(&self) -> &str {
        &self.keys[0]
    }

    /// Changes nothing, and is redirected as the ledger's other commands are.
    pub fn locate(&self) -> Cmd {
        let mut command = cmd("ZSCORE");
        command.arg(self.key()).arg("");
        command
    }

    /// Loads the script, and starts a new epoch if another server wrote the ledger.
    pub fn greet(&self, server: u64) -> Cmd {
        self.script("EVAL", SOURCE, server, Mark::default(), &Change::default())
    }

    pub fn change(&self, server: u64, known: Mark, change: &Change) -> Cmd {
        self.script("EVALSHA", SCRIPT.get_hash(), server, known, change)
    }

    fn script(&self, command: &str, script: &str, server: u64, known: Mark, change: &Change) -> Cmd {
        let ids = [self.process, server, known.epoch, random()];
        let numbers = [
            known.position as f64,
            f64::from(change.new_epoch),
            f64::from(change.sweep),
            change.window.unwrap_or_default().as_micros() as f64,
            CALM_WINDOW.as_micros() as f64,
            MAX_WINDOW.as_micros() as f64,
            self.intent_ttl.as_millis() as f64,
            self.max_tags as f64,
        ];
        let fixed: Vec<u8> = ids.into_iter().chain(numbers.map(f64::to_bits)).flat_map(u64::to_be_bytes).collect();
        let mut command = cmd(command);
        command.arg(script).arg(2).arg(&self.keys).arg(fixed).arg(Tag::encode(change.announce));
        command.arg(change.open.map(intent).unwrap_or_default().as_slice()).arg(Tag::encode(change.bump).as_slice());
        for closed in change.close {
            command.arg(intent(*closed));
        }
        command
    }

    /// Newest first: intents, then the header, then bumps.
    pub fn read(&self, catch_up: &CatchUp) -> Cmd {
        let mut command = Cmd::with_capacity(9, 128);
        command.arg("ZREVRANGEBYSCORE").arg(&self.keys[0]).arg("+inf").arg(format!("({}", catch_up.after));
        command.arg("WITHSCORES").arg("LIMIT").arg(0).arg(catch_up.limit);
        command
    }
}

fn intent((id, tags): (u64, &[Tag])) -> Vec<u8> {
    [b"i".as_slice(), &id.to_be_bytes(), &Tag::encode(tags)].concat()
}

pub(super) fn outcome(reply: Value) -> RedisResult<Outcome> {
    let (wait, time, round, moved) = redis::from_redis_value(reply.extract_error()?)?;
    Ok(Outcome { wait: Duration::from_micros(wait), time, round, since_move: Some(Duration::from_millis(moved)) })
}

pub(super) fn view(reply: Value, catch_up: &CatchUp) -> RedisResult<Option<View>> {
    if matches!(&reply, Value::ServerError(error) if error.code() == "WRONGTYPE") {
        return Ok(None);
    }
    let members: Vec<(Vec<u8>, f64)> = redis::from_redis_value(reply.extract_error()?)?;
    let mut view = View { floor: catch_up.after, ..View::default() };
    let mut has_header = false;
    for (member, score) in members.iter().rev() {
        let position = *score as u64;
        match member.split_first() {
            Some((b'b', tag)) => view.bumps.extend(Tag::decode(tag).map(|tag| (tag, position))),
            Some((b'i', intent)) => view.blocked.extend(Tag::decode(intent.get(8..).unwrap_or_default())),
            Some((b'h', header)) => {
                let [epoch, floor, round, calm] = *header.as_chunks().0 else { continue };
                let round = f64::from_be_bytes(round) as u64;
                view.head = Mark { epoch: u64::from_be_bytes(epoch), position };
                view.floor = view.floor.max(f64::from_be_bytes(floor) as u64);
                (view.round, view.is_saturated, has_header) = (round / 2, round % 2 == 1, true);
                view.is_calm = f64::from_be_bytes(calm) > 0.0;
            }
            _ => {}
        }
    }
    if let Some((_, oldest)) = members.get(catch_up.limit - 1) {
        view.floor = view.floor.max(*oldest as u64);
    }
    Ok(has_header.then_some(view))
}
