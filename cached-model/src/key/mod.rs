//! The bytes that tell one call from another. Different inputs never give the same bytes.

mod argument;
mod buffer;
mod field;

use std::any::Any;
use std::fmt::{Debug, Write};

use sea_orm::{EntityTrait, Iterable, ModelTrait, Value};
use serde::Serialize;

use buffer::Buffer;
pub use field::{Field, Probe, ReturnProbe, fallbacks};

/// A type that can be an argument of a cached method: any that implements `Serialize` and `Debug`.
///
/// Both go into the key, because serde can skip a field or an enum's variant without a trace.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a cache key",
    label = "this argument cannot be cached",
    note = "derive `Debug` and `serde::Serialize` for it, or leave it out of the key with `#[cached(skip(argument))]`"
)]
pub trait Argument: Serialize + Debug {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + Debug + ?Sized> Argument for T {}

#[doc(hidden)]
#[derive(Clone, Default)]
pub struct KeyWriter {
    bytes: Buffer,
    /// The type of something that could not be written, which makes the call uncacheable.
    unwritten: Option<&'static str>,
}

impl KeyWriter {
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.bytes.as_slice()
    }

    #[inline]
    pub(crate) fn unwritten(&self) -> Option<&'static str> {
        self.unwritten
    }

    fn give_up<T: ?Sized>(&mut self) {
        self.unwritten = Some(std::any::type_name::<T>());
    }

    #[inline(always)]
    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        self.bytes.push(bytes);
    }

    #[inline]
    fn mark(&mut self, kind: u8) {
        self.raw(&[kind]);
    }

    #[inline]
    fn number(&mut self, kind: u8, number: u64) {
        self.mark(kind);
        self.raw(&number.to_le_bytes());
    }

    #[inline]
    pub(crate) fn text(&mut self, kind: u8, text: &[u8]) {
        self.number(kind, text.len() as u64);
        self.raw(text);
    }

    pub(crate) fn debug(&mut self, value: &dyn Debug) {
        self.mark(b'?');
        if write!(self.bytes, "{value:?}").is_err() {
            self.give_up::<dyn Debug>();
        }
        // No UTF-8 text holds this byte.
        self.mark(0xff);
    }

    /// `is_plain` says that serde is known to show all of the type.
    #[inline]
    pub(crate) fn argument<T: Argument + ?Sized>(&mut self, value: &T, is_plain: bool) {
        match argument::write(self, value) {
            Err(_) => self.give_up::<T>(),
            Ok(()) if is_plain => {}
            Ok(()) => self.debug(&value),
        }
    }

    #[inline]
    pub fn column<T: Clone + Into<Value> + 'static>(&mut self, field: &T) {
        // The checks fold away at compile time, and spare the commonest types a clone and a `Value`.
        let any: &dyn Any = field;
        #[cfg(feature = "with-chrono")]
        if let Some(time) = any.downcast_ref::<sea_orm::prelude::DateTimeUtc>() {
            return self.moment(b'z', time.timestamp(), time.timestamp_subsec_nanos(), 0);
        }
        if let Some(number) = any.downcast_ref::<i32>() {
            self.number(b'i', i64::from(*number).cast_unsigned());
        } else if let Some(number) = any.downcast_ref::<i64>() {
            self.number(b'l', number.cast_unsigned());
        } else if let Some(text) = any.downcast_ref::<String>() {
            self.text(b's', text.as_bytes());
        } else if let Some(Some(text)) = any.downcast_ref::<Option<String>>() {
            self.text(b's', text.as_bytes());
        } else {
            self.value(&field.clone().into());
        }
    }

    pub fn columns_of<M: ModelTrait>(&mut self, model: &M) {
        <M::Entity as EntityTrait>::Column::iter().for_each(|column| self.value(&model.get(column)));
    }

    /// `Value`'s own `Hash` would not do: it drops offsets and scales that a method can read.
    pub(crate) fn value(&mut self, value: &Value) {
        match value {
            Value::Bool(Some(value)) => self.number(b'b', (*value).into()),
            Value::SmallInt(Some(value)) => self.number(b'h', i64::from(*value).cast_unsigned()),
            Value::Int(Some(value)) => self.number(b'i', i64::from(*value).cast_unsigned()),
            Value::BigInt(Some(value)) => self.number(b'l', value.cast_unsigned()),
            Value::Unsigned(Some(value)) => self.number(b'I', (*value).into()),
            Value::BigUnsigned(Some(value)) => self.number(b'L', *value),
            Value::Double(Some(value)) => self.number(b'd', value.to_bits()),
            Value::String(Some(text)) => self.text(b's', text.as_bytes()),
            Value::Bytes(Some(bytes)) => self.text(b'y', bytes),
            Value::Uuid(Some(uuid)) => self.text(b'U', uuid.as_bytes()),
            #[cfg(feature = "with-chrono")]
            Value::ChronoDateTimeUtc(Some(time)) => {
                self.moment(b'z', time.timestamp(), time.timestamp_subsec_nanos(), 0)
            }
            #[cfg(feature = "with-chrono")]
            Value::ChronoDateTime(Some(time)) => {
                self.moment(b'n', time.and_utc().timestamp(), time.and_utc().timestamp_subsec_nanos(), 0);
            }
            #[cfg(feature = "with-chrono")]
            Value::ChronoDateTimeWithTimeZone(Some(time)) => {
                self.moment(b'o', time.timestamp(), time.timestamp_subsec_nanos(), time.offset().local_minus_utc());
            }
            #[cfg(feature = "with-time")]
            Value::TimeDateTime(Some(time)) => {
                self.moment(b'N', time.assume_utc().unix_timestamp(), time.nanosecond(), 0)
            }
            #[cfg(feature = "with-time")]
            Value::TimeDateTimeWithTimeZone(Some(time)) => {
                self.moment(b'O', time.unix_timestamp(), time.nanosecond(), time.offset().whole_seconds());
            }
            other => self.debug(other),
        }
    }

    #[cfg(any(feature = "with-chrono", feature = "with-time"))]
    #[inline]
    fn moment(&mut self, kind: u8, seconds: i64, nanos: u32, offset: i32) {
        self.number(kind, seconds.cast_unsigned());
        self.raw(&(u64::from(nanos) << 32 | u64::from(offset.cast_unsigned())).to_le_bytes());
    }
}
