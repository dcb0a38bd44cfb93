//! One call of a cached method, as generated code describes it.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::method::{Method, Ttl};
use super::recorder::{Recorder, Recorders};
use super::source::Source;
use crate::cache::Cache;
use crate::entity::Record;
use crate::key::{Argument, KeyWriter};
use crate::stats::Tally;
use crate::tag::{Columns, Tag};
use crate::tier::NearKey;

/// The method's fingerprint and the database's identity, which separate values and not tags.
const RELEASE_BYTES: usize = 16;

/// The parts of an entry's own tag. `stale` may outlast a force, and never a forget.
pub(super) const FORCED: Columns = Columns::ROWS;
pub(super) const FORGOTTEN: Columns = Columns::VERSION;

/// What only some calls have, kept out of the way of those that are moved on every hit.
#[derive(Default)]
struct Extras {
    tags: Vec<String>,
    ttl: Option<Ttl>,
    stale: Option<Duration>,
    was_uncacheable: Option<Arc<AtomicBool>>,
}

#[doc(hidden)]
pub struct Call<'a> {
    pub(super) method: &'static Method,
    pub(super) source: Source<'a>,
    pub(super) record: Option<&'a dyn Record>,
    pub(super) owner: &'static str,
    /// The release, the primary key and arguments, then the versions.
    pub(super) key: KeyWriter,
    pub(super) arguments_end: usize,
    extras: Option<Box<Extras>>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(crate) fn new(owner: &'static str, method: &'static Method, source: Source<'a>) -> Self {
        let mut key = KeyWriter::default();
        key.raw(&(u128::from(method.fingerprint) << 64 | u128::from(source.identity)).to_le_bytes());
        Self { method, source, record: None, owner, key, arguments_end: 0, extras: None }
    }

    #[inline(always)]
    pub fn on_record<R: Record>(record: &'a R, method: &'static Method, source: Source<'a>) -> Self {
        let mut call = Self::new(type_name::<R>(), method, source);
        call.record = Some(record);
        record.__write_primary_key(&mut call.key);
        call
    }

    /// The name of a closure's type holds the path of the function that it is written in.
    #[inline]
    pub fn in_function<Closure>(_: Closure, method: &'static Method, source: Source<'a>) -> Self {
        Self::new(owner_of(type_name::<Closure>()), method, source)
    }

    #[inline]
    pub fn argument<T: Argument + ?Sized>(&mut self, value: &T, is_plain: bool) {
        self.key.argument(value, is_plain);
    }

    /// For an `impl Trait` argument, whose type has no name to write.
    #[inline]
    pub fn type_of<T>(&mut self, _: &T) {
        self.type_argument::<T>();
    }

    #[inline]
    pub fn type_argument<T: ?Sized>(&mut self) {
        self.key.text(b'T', type_name::<T>().as_bytes());
    }

    #[inline]
    pub fn end_arguments(&mut self) {
        self.arguments_end = self.key.bytes().len();
    }

    /// Comes after the arguments.
    pub fn tag(&mut self, name: fmt::Arguments) {
        let name = name.to_string();
        self.key.text(b'#', name.as_bytes());
        self.extras.get_or_insert_default().tags.push(name);
    }

    #[inline]
    pub fn key(&mut self) -> &mut KeyWriter {
        &mut self.key
    }

    pub fn all_fields(&mut self) {
        self.record.inspect(|record| record.__write_fields(&mut self.key));
    }

    /// It joins the key, so that no caller takes an entry that is older than it asked for.
    pub(crate) fn set_ttl(&mut self, ttl: Duration) {
        self.key.text(b'@', &ttl.as_nanos().to_le_bytes());
        self.extras.get_or_insert_default().ttl = Some(Ttl::After(ttl));
    }

    pub(crate) fn set_stale(&mut self, stale: Duration) {
        self.extras.get_or_insert_default().stale = Some(stale);
    }

    /// Lets it do no more than `mode` allows.
    #[cfg(feature = "http")]
    pub(crate) fn restrict(&mut self, mode: super::Mode) {
        self.source.mode = self.source.mode.max(mode);
    }

    /// For a method whose entries have little in common, so that one's fate says nothing of another's.
    #[cfg(feature = "http")]
    pub(crate) fn keep_uncacheable_in(&mut self, flag: Arc<AtomicBool>) {
        self.extras.get_or_insert_default().was_uncacheable = Some(flag);
    }

    pub(super) fn was_uncacheable<'s>(&'s self, tally: &'s Tally) -> &'s AtomicBool {
        self.extras.as_ref().and_then(|extras| extras.was_uncacheable.as_deref()).unwrap_or(&tally.was_uncacheable)
    }

    /// `None` for never.
    pub(super) fn ttl(&self) -> Option<Duration> {
        match self.extras.as_ref().and_then(|extras| extras.ttl).unwrap_or(self.method.ttl) {
            Ttl::Default => Some(self.cache().settings().default_ttl),
            Ttl::Never => None,
            Ttl::After(ttl) => Some(ttl),
        }
    }

    #[inline]
    pub(super) fn stale(&self) -> Duration {
        self.extras.as_ref().and_then(|extras| extras.stale).unwrap_or(self.method.stale)
    }

    pub(super) fn tag_names(&self) -> &[String] {
        self.extras.as_ref().map_or(&[], |extras| &extras.tags)
    }

    pub(super) fn named_tags(&self) -> Vec<Tag> {
        self.tag_names().iter().map(|name| Tag::named(name.as_bytes())).collect()
    }

    /// The same in every release, and for every version of the record.
    pub(super) fn own_tag(&self, columns: Columns) -> Tag {
        let mut identity = KeyWriter::default();
        identity.raw(&self.source.origin.everything().scope.to_le_bytes());
        identity.text(b'/', self.table_or_owner().as_bytes());
        identity.text(b'/', self.method.name.as_bytes());
        identity.raw(&self.key.bytes()[RELEASE_BYTES..self.arguments_end]);
        Tag { columns, ..Tag::entry(identity.bytes()) }
    }

    pub(super) fn table_or_owner(&self) -> &'static str {
        self.record.map_or(self.owner, |record| record.__table().name)
    }

    #[inline]
    pub(super) fn cache(&self) -> &'a Cache {
        self.source.cache
    }

    #[inline]
    pub(super) fn near_key(&self) -> NearKey<'_> {
        self.cache().near_key(self.owner, self.key.bytes())
    }

    pub(super) fn callers(&self) -> Recorders {
        Recorder::around(self.source.origin.captured_recorder())
    }

    pub(super) fn tally(&self) -> Arc<Tally> {
        let separator = if self.record.is_some() { "/" } else { "::" };
        let name = || [self.table_or_owner(), separator, self.method.name].concat();
        self.cache().tallies().of(self.owner, self.method.name, name)
    }
}

/// Turns `app::Board::top<app::Db>::{{closure}}` into `app::Board`.
fn owner_of(closure: &'static str) -> &'static str {
    let function = closure.trim_end_matches("::{{closure}}");
    let bytes = function.as_bytes();
    let mut depth = 0;
    for (at, byte) in bytes.iter().enumerate().rev() {
        match byte {
            b'>' if bytes[..at].last() != Some(&b'-') => depth += 1,
            b'<' => depth -= 1,
            b':' if depth == 0 => return function[..at].trim_end_matches(':'),
            _ => {}
        }
    }
    function
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_function_and_its_sibling_have_one_owner() {
        for closure in [
            "app::Board<u8>::top::{{closure}}::{{closure}}",
            "app::Board<u8>::top_cache<'_, app::Db>::{{closure}}",
            "app::Board<u8>::top<fn() -> a::B<c::D>>::{{closure}}",
        ] {
            assert_eq!(super::owner_of(closure), "app::Board<u8>");
        }
    }
}
