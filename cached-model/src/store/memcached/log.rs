//! The ledger as bytes: a header, then the records that writers have appended.
//!
//! A position counts the bytes of all records since the epoch began.

use crate::random::random;
use crate::store::{Change, Mark};
use crate::tag::Tag;

const FORMAT: u64 = 1;
const OPEN: u64 = 1;
const CLOSE: u64 = 2;
const BUMP: u64 = 3;

/// How many pages the header lists.
const MAX_PAGES: usize = 64;

/// An item that holds earlier records, and never changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Page {
    pub id: u64,
    pub start: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Intent<'a> {
    pub id: u64,
    /// In the store's milliseconds.
    pub expires: u64,
    pub tags: &'a [u8],
}

enum Record<'a> {
    Open(Intent<'a>),
    Close(u64),
    Bump(&'a [u8]),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Log<'a> {
    pub epoch: u64,
    /// The position at which `records` begin.
    pub start: u64,
    /// Oldest first. Each ends where the next starts.
    pub pages: Vec<Page>,
    /// Those that are open after the last record.
    pub intents: Vec<Intent<'a>>,
    pub records: &'a [u8],
}

impl<'a> Log<'a> {
    pub fn new_epoch() -> Self {
        Self { epoch: random(), start: 1, pages: Vec::new(), intents: Vec::new(), records: &[] }
    }

    /// `None` if it is damaged.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut input = Input(bytes);
        input.number().filter(|format| *format == FORMAT)?;
        let (epoch, start) = (input.number()?, input.number().filter(|start| *start < 1 << 62)?);
        let page = |input: &mut Input| Some(Page { id: input.number()?, start: input.number()? });
        let pages: Vec<_> = (0..input.number()?).map(|_| page(&mut input)).collect::<Option<_>>()?;
        let mut intents: Vec<_> = (0..input.number()?).map(|_| input.intent()).collect::<Option<_>>()?;
        let records = input.0;
        while !input.0.is_empty() {
            match input.record()? {
                Record::Open(intent) => intents.push(intent),
                Record::Close(id) => intents.retain(|intent| intent.id != id),
                Record::Bump(_) => {}
            }
        }
        Some(Self { epoch, start, pages, intents, records })
    }

    pub fn head(&self) -> Mark {
        Mark { epoch: self.epoch, position: self.start + self.records.len() as u64 }
    }

    /// Moves the records to a page with this id. Returns the page that it no longer has room to list.
    pub fn turn_page(&mut self, id: u64) -> Option<Page> {
        self.pages.push(Page { id, start: self.start });
        (self.start, self.records) = (self.head().position, &[]);
        (self.pages.len() > MAX_PAGES).then(|| self.pages.remove(0))
    }

    /// The bytes of a log that has no records.
    pub fn header(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put(&mut bytes, &[FORMAT, self.epoch, self.start, self.pages.len() as u64], &[]);
        self.pages.iter().for_each(|page| put(&mut bytes, &[page.id, page.start], &[]));
        put(&mut bytes, &[self.intents.len() as u64], &[]);
        for Intent { id, expires, tags } in &self.intents {
            put(&mut bytes, &[*id, *expires, tags.len() as u64], tags);
        }
        bytes
    }

    /// The records that turn expired intents into bumps.
    pub fn sweep(&self, now: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        for Intent { id, tags, .. } in self.intents.iter().filter(|intent| intent.expires <= now) {
            put(&mut bytes, &[CLOSE, *id, BUMP, tags.len() as u64], tags);
        }
        bytes
    }
}

/// The records of a change whose intent, if it opens one, expires at this time.
pub(super) fn records(change: &Change, expires: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some((id, tags)) = change.open {
        put(&mut bytes, &[OPEN, id, expires, (tags.len() * Tag::BYTES) as u64], &Tag::encode(tags));
    }
    change.close.iter().for_each(|(id, _)| put(&mut bytes, &[CLOSE, *id], &[]));
    if !change.bump.is_empty() {
        put(&mut bytes, &[BUMP, (change.bump.len() * Tag::BYTES) as u64], &Tag::encode(change.bump));
    }
    bytes
}

/// The bumps after a position, in records that begin at `start`. `None` if they are damaged.
pub(super) fn bumps(records: &[u8], start: u64, after: u64) -> Option<Vec<(Tag, u64)>> {
    let (mut input, mut bumps) = (Input(records), Vec::new());
    while !input.0.is_empty() {
        let record = input.record()?;
        let position = start + (records.len() - input.0.len()) as u64;
        if let (Record::Bump(tags), true) = (record, position > after) {
            bumps.extend(Tag::decode(tags).map(|tag| (tag, position)));
        }
    }
    Some(bumps)
}

fn put(bytes: &mut Vec<u8>, numbers: &[u64], tags: &[u8]) {
    numbers.iter().for_each(|number| bytes.extend(number.to_be_bytes()));
    bytes.extend_from_slice(tags);
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn number(&mut self) -> Option<u64> {
        Some(u64::from_be_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    fn tags(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }

    fn intent(&mut self) -> Option<Intent<'a>> {
        Some(Intent { id: self.number()?, expires: self.number()?, tags: self.tags()? })
    }

    fn record(&mut self) -> Option<Record<'a>> {
        match self.number()? {
            OPEN => self.intent().map(Record::Open),
            CLOSE => self.number().map(Record::Close),
            BUMP => self.tags().map(Record::Bump),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_with_an_open_intent(tags: &[Tag]) -> Vec<u8> {
        let open = |id| records(&Change { open: Some((id, tags)), ..Change::default() }, 50);
        let close = records(&Change { close: &[(1, tags)], bump: tags, ..Change::default() }, 0);
        [Log { epoch: 7, ..Log::new_epoch() }.header(), open(1), open(2), close].concat()
    }

    #[test]
    fn turning_a_page_keeps_the_position_and_the_open_intents() {
        let tags = [Tag::named(b"board")];
        let bytes = log_with_an_open_intent(&tags);
        let mut log = Log::parse(&bytes).unwrap();
        let head = log.head();
        assert_eq!(bumps(log.records, log.start, 0), Some(vec![(tags[0], head.position)]));
        assert_eq!(bumps(log.records, log.start, head.position), Some(vec![]));

        log.turn_page(9);
        let turned = log.header();
        let log = Log::parse(&turned).unwrap();
        assert_eq!((log.head(), log.intents.len(), log.intents[0].id), (head, 1, 2));

        assert!(log.sweep(49).is_empty());
        let swept = [log.header(), log.sweep(50)].concat();
        let log = Log::parse(&swept).unwrap();
        assert!(log.intents.is_empty());
        assert_eq!(bumps(log.records, log.start, head.position), Some(vec![(tags[0], log.head().position)]));
    }

    #[test]
    fn any_bytes_are_parsed_or_refused() {
        crate::fuzz::run("logs", |random| {
            let numbers = [0, OPEN, CLOSE, BUMP, 15, (1 << 62) - 1, u64::MAX].map(u64::to_be_bytes);
            let mut words = log_with_an_open_intent(&[Tag::named(b"board")]).as_chunks().0.to_vec();
            crate::fuzz::mutate(random, &mut words, &numbers.each_ref().map(std::slice::from_ref));
            let mut bytes = words.concat();
            if random.u32(..4) == 0 {
                crate::fuzz::mutate(random, &mut bytes, &[&[0], &[0xff]]);
            }
            let Some(mut log) = Log::parse(&bytes) else { return false };
            assert!(bumps(log.records, log.start, random.u64(..100)).is_some());
            log.turn_page(9);
            let swept = [log.header(), log.sweep(u64::MAX)].concat();
            assert!(Log::parse(&swept).is_none_or(|log| log.intents.is_empty()));
            true
        });
    }

    /// Releases that run side by side share the log only while this holds.
    #[test]
    fn the_format_does_not_drift() {
        let bytes = log_with_an_open_intent(&[Tag { scope: 8, columns: crate::tag::Columns(9) }]);
        let numbers: Vec<_> = bytes.as_chunks().0.iter().map(|number| u64::from_be_bytes(*number)).collect();
        let header = [1, 7, 1, 0, 0];
        assert_eq!(numbers, [&header[..], &[1, 1, 50, 16, 8, 9], &[1, 2, 50, 16, 8, 9], &[2, 1, 3, 16, 8, 9]].concat());
    }
}
