//! The format of an entry in the store.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::tag::Tag;

const FORMAT: u8 = 1;
/// Below this, compression costs more time than the network saves.
const COMPRESS_FROM: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub(crate) struct Envelope<'a> {
    pub epoch: u64,
    pub position: u64,
    /// Milliseconds on the ledger's clock.
    pub computed_at: u64,
    pub expires_at: u64,
    pub tags: Vec<Tag>,
    pub payload: Cow<'a, [u8]>,
}

impl<'a> Envelope<'a> {
    /// The checksum is seeded with `key`, so an entry cannot be read under another.
    pub fn seal(&self, key: u64) -> Vec<u8> {
        let compressed = (self.payload.len() >= COMPRESS_FROM)
            .then(|| lz4_flex::block::compress(&self.payload))
            .filter(|compressed| compressed.len() < self.payload.len());
        let payload = compressed.as_deref().unwrap_or(&self.payload);
        let sizes = [self.tags.len(), self.payload.len()].map(|size| size as u64);
        let mut bytes = Vec::with_capacity(64 + self.tags.len() * Tag::BYTES + payload.len());
        bytes.push(FORMAT);
        for number in [self.epoch, self.position, self.computed_at, self.expires_at, sizes[0], sizes[1]] {
            bytes.extend(number.to_be_bytes());
        }
        bytes.extend(Tag::encode(&self.tags));
        bytes.extend_from_slice(payload);
        bytes.extend(xxh3_64_with_seed(&bytes, key).to_be_bytes());
        bytes
    }

    /// `None` for anything corrupt, foreign, in another format or over `max_bytes`.
    pub fn open(bytes: &'a [u8], key: u64, max_bytes: usize) -> Option<Self> {
        let (bytes, checksum) = bytes.split_last_chunk()?;
        if bytes.first() != Some(&FORMAT) || xxh3_64_with_seed(bytes, key) != u64::from_be_bytes(*checksum) {
            return None;
        }
        let (header, rest) = bytes[1..].split_first_chunk::<48>()?;
        let [epoch, position, computed_at, expires_at, tags, size] =
            std::array::from_fn(|index| u64::from_be_bytes(header.as_chunks().0[index]));
        let (tags, payload) = rest.split_at_checked(usize::try_from(tags).ok()?.checked_mul(Tag::BYTES)?)?;
        let size = usize::try_from(size).ok().filter(|size| *size <= max_bytes)?;
        let payload = if payload.len() == size {
            Cow::Borrowed(payload)
        } else {
            Cow::Owned(lz4_flex::block::decompress(payload, size).ok()?)
        };
        Some(Self { epoch, position, computed_at, expires_at, tags: Tag::decode(tags).collect(), payload })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn envelope(payload: &[u8]) -> Envelope<'_> {
        let tags = vec![Tag::named(b"board")];
        Envelope { epoch: 1, position: 2, computed_at: 3, expires_at: 4, tags, payload: payload.into() }
    }

    #[test]
    fn the_format_does_not_drift() {
        assert_eq!(xxh3_64_with_seed(&envelope(b"value").seal(7), 0), 11_616_995_256_612_047_555);
    }

    #[test]
    fn large_values_are_compressed() {
        let payload = vec![b'x'; 100_000];
        let sealed = envelope(&payload).seal(7);
        assert!(sealed.len() < 1000);
        assert_eq!(Envelope::open(&sealed, 7, 100_000), Some(envelope(&payload)));
        assert_eq!(Envelope::open(&sealed, 7, 99_999), None);
    }

    #[test]
    fn any_damage_or_another_key_is_a_miss() {
        let sealed = envelope(b"value").seal(7);
        assert_eq!(Envelope::open(&sealed, 8, 100), None);
        for at in 0..sealed.len() {
            let mut damaged = sealed.clone();
            damaged[at] ^= 1;
            assert_eq!(Envelope::open(&damaged, 7, 100), None);
            assert_eq!(Envelope::open(&sealed[..at], 7, 100), None);
        }
    }
}
