//! Fingerprints a type by asking its `Deserialize` implementation what it expects.
//!
//! Each run follows one path into the type, notes what it finds at the end, and stops with an error.

use std::cell::RefCell;
use std::iter::{empty, once};

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAX_RUNS: usize = 2000;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub fingerprint: u64,
    /// False if part of the type stayed hidden, as in an untagged enum.
    pub is_complete: bool,
    pub is_recursive: bool,
}

pub(super) fn of<T: DeserializeOwned>() -> Shape {
    let mut shape = Shape { fingerprint: 0, is_complete: true, is_recursive: false };
    let mut paths = vec![Vec::new()];
    for _ in 0..MAX_RUNS {
        let Some(path) = paths.pop() else {
            return shape;
        };
        let run = RefCell::default();
        drop(T::deserialize(Probe { path: Some(&path), run: &run }));
        let Run { found: Some((description, children)), is_recursive, .. } = run.into_inner() else {
            shape.is_complete = false;
            continue;
        };
        shape.is_recursive |= is_recursive;
        shape.fingerprint = xxh3_64_with_seed(description.as_bytes(), shape.fingerprint);
        paths.extend((0..children).map(|child| [path.as_slice(), &[child]].concat()));
    }
    Shape { is_complete: false, ..shape }
}

#[derive(Default)]
struct Run {
    /// The types entered on the way, by their visitors, to notice recursion.
    entered: Vec<&'static str>,
    found: Option<(String, usize)>,
    is_recursive: bool,
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// `None` stands in for a value that must be got past, such as a map's key.
    path: Option<&'a [usize]>,
    run: &'a RefCell<Run>,
}

impl Probe<'_> {
    fn filler(self) -> Self {
        Self { path: None, ..self }
    }

    /// The child to go into and its probe, or `None` for a filler. The path's end stops the run.
    fn step<V>(self, description: impl FnOnce() -> String, children: usize) -> Result<Option<(usize, Self)>, Error> {
        let mut run = self.run.borrow_mut();
        let visitor = std::any::type_name::<V>();
        match self.path {
            None => Ok(None),
            Some([]) => {
                let repeats = run.entered.iter().filter(|entered| **entered == visitor).count();
                run.is_recursive = repeats > 1;
                run.found = Some((description(), if run.is_recursive { 0 } else { children }));
                Err(Error::custom("found"))
            }
            Some([child, rest @ ..]) => {
                run.entered.push(visitor);
                Ok(Some((*child, Self { path: Some(rest), ..self })))
            }
        }
    }

    fn pick<'de, V: Visitor<'de>>(
        self,
        name: &str,
        names: &'static [&'static str],
    ) -> Result<MapDeserializer<'de, impl Iterator<Item = (&'static str, Self)>, Error>, Error> {
        let step = self.step::<V>(|| format!("{name}{names:?}"), names.len())?;
        let (child, probe) = step.unwrap_or((0, self));
        Ok(MapDeserializer::new(names.get(child).map(|name| (*name, probe)).into_iter()))
    }
}

macro_rules! leaves {
    ($($method:ident => $visit:ident($($filler:expr)?),)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.step::<V>(|| stringify!($method).into(), 0)?;
            visitor.$visit($($filler)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    leaves! {
        deserialize_bool => visit_bool(false), deserialize_char => visit_char('a'),
        deserialize_i8 => visit_i8(1), deserialize_i16 => visit_i16(1), deserialize_i32 => visit_i32(1),
        deserialize_i64 => visit_i64(1), deserialize_i128 => visit_i128(1),
        deserialize_u8 => visit_u8(1), deserialize_u16 => visit_u16(1), deserialize_u32 => visit_u32(1),
        deserialize_u64 => visit_u64(1), deserialize_u128 => visit_u128(1),
        deserialize_f32 => visit_f32(0.0), deserialize_f64 => visit_f64(0.0),
        deserialize_str => visit_str(""), deserialize_string => visit_str(""),
        deserialize_bytes => visit_bytes(&[0; 16]), deserialize_byte_buf => visit_bytes(&[0; 16]),
        deserialize_unit => visit_unit(),
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("hidden"))
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.step::<V>(|| "option".into(), 1)? {
            Some((_, probe)) => visitor.visit_some(probe),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self.step::<V>(|| name.into(), 1)?.ok_or_else(|| Error::custom("hidden"))?.1)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let element = self.step::<V>(|| "seq".into(), 1)?.map(|(_, probe)| probe);
        visitor.visit_seq(SeqDeserializer::new(element.into_iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        let (child, probe) = self.step::<V>(|| format!("tuple{len}"), len)?.unwrap_or((0, self));
        visitor.visit_seq(SeqDeserializer::new((0..len).map(|at| if at == child { probe } else { self.filler() })))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.step::<V>(|| "map".into(), 2)? {
            Some((0, key)) => visitor.visit_map(MapDeserializer::new(once((key, self.filler())))),
            Some((_, value)) => visitor.visit_map(MapDeserializer::new(once((self.filler(), value)))),
            None => visitor.visit_map(MapDeserializer::new(empty::<(Self, Self)>())),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.path.ok_or_else(|| Error::custom("hidden"))?;
        visitor.visit_map(self.pick::<V>(name, fields)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.path.ok_or_else(|| Error::custom("hidden"))?;
        visitor.visit_enum(MapAccessDeserializer::new(self.pick::<V>(name, variants)?))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl IntoDeserializer<'_, Error> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "the types are only probed")]
mod tests {
    use std::collections::HashMap;

    use serde::Deserialize;

    use super::of;

    #[derive(Deserialize)]
    #[serde(rename = "Row")]
    struct Old {
        id: u32,
    }

    #[derive(Deserialize)]
    #[serde(rename = "Row")]
    struct New {
        id: u32,
        #[serde(default)]
        added: bool,
    }

    #[derive(Deserialize)]
    enum Tree<T> {
        Empty,
        Leaf(T),
        Pair(Box<Self>, u8),
    }

    #[test]
    fn a_new_field_shows_at_any_depth() {
        type Deep<T> = Option<Vec<(String, HashMap<u8, Tree<T>>)>>;
        assert_ne!(of::<Deep<Old>>().fingerprint, of::<Deep<New>>().fingerprint);
        assert!(of::<Vec<(String, HashMap<u8, Option<Old>>)>>().is_complete);
    }

    #[test]
    fn an_untagged_enum_is_known_to_be_hidden() {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Either {
            Row(Old),
        }
        assert!(!of::<Vec<Either>>().is_complete);
    }
}
