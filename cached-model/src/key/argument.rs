//! A serde format that keeps every distinction. Common formats write `Some(None)` as `None`.

use serde::ser::{self, Serialize};

use super::KeyWriter;

pub(super) type Error = serde::de::value::Error;

#[inline]
pub(super) fn write<T: Serialize + ?Sized>(key: &mut KeyWriter, value: &T) -> Result<(), Error> {
    value.serialize(&mut Writer { key })
}

struct Writer<'a> {
    key: &'a mut KeyWriter,
}

impl Writer<'_> {
    fn open(&mut self, kind: u8, name: &str, variant: &str) -> Result<&mut Self, Error> {
        self.key.text(kind, name.as_bytes());
        self.key.text(kind, variant.as_bytes());
        Ok(self)
    }
}

macro_rules! numbers {
    ($($method:ident($ty:ty) = $kind:literal,)*) => {$(
        #[inline]
        fn $method(self, value: $ty) -> Result<(), Error> {
            self.key.mark($kind);
            self.key.raw(&value.to_le_bytes());
            Ok(())
        }
    )*};
}

impl ser::Serializer for &mut Writer<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_i8(i8) = 1, serialize_i16(i16) = 2, serialize_i32(i32) = 3, serialize_i64(i64) = 4,
        serialize_i128(i128) = 5, serialize_u8(u8) = 6, serialize_u16(u16) = 7, serialize_u32(u32) = 8,
        serialize_u64(u64) = 9, serialize_u128(u128) = 10, serialize_f32(f32) = 11, serialize_f64(f64) = 12,
    }

    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.key.mark(13 + u8::from(value));
        Ok(())
    }

    fn serialize_char(self, value: char) -> Result<(), Error> {
        self.key.number(15, value.into());
        Ok(())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<(), Error> {
        self.key.text(16, value.as_bytes());
        Ok(())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<(), Error> {
        self.key.text(17, value);
        Ok(())
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.key.mark(18);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        self.key.mark(19);
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.key.mark(20);
        Ok(())
    }

    fn serialize_unit_struct(self, name: &'static str) -> Result<(), Error> {
        self.open(21, name, "").map(drop)
    }

    fn serialize_unit_variant(self, name: &'static str, _: u32, variant: &'static str) -> Result<(), Error> {
        self.open(22, name, variant).map(drop)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<(), Error> {
        value.serialize(self.open(23, name, "")?)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self.open(24, name, variant)?)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        self.key.mark(25);
        Ok(self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        self.key.mark(26);
        Ok(self)
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Self, Error> {
        self.open(27, name, "")
    }

    fn serialize_tuple_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self, Error> {
        self.open(28, name, variant)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        self.open(29, "", "")
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Self, Error> {
        self.open(30, name, "")
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self, Error> {
        self.open(31, name, variant)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ident)?)),* })*) => {$(
        impl ser::$compound for &mut Writer<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), Error> {
                $($name.serialize(&mut **self)?;)?
                value.serialize(&mut **self)
            })*

            fn end(self) -> Result<(), Error> {
                self.key.mark(0);
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}
