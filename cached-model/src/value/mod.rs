//! Cached values: what they must implement, and how they become bytes.

mod envelope;
mod nesting;
mod shape;

use std::any::{Any, TypeId, type_name};
use std::cell::RefCell;

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use envelope::Envelope;
pub(crate) use nesting::is_shallow;
use shape::Shape;

/// A type that a cached method can return: any that is `Clone + PartialEq + Serialize + Deserialize`.
///
/// `PartialEq` is how the cache checks that a value survives serialization. One that does not is kept
/// in the process and never sent to the store. Return an `Arc<T>` to make a hit free of copying.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached",
    label = "this value cannot be cached",
    note = "add `#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]` to it"
)]
pub trait Cacheable: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> Cacheable for T {}

pub(crate) type AnyValue = dyn Any + Send + Sync;

/// One type's operations, so that the code around them is compiled once.
pub(crate) struct Codec {
    id: fn() -> TypeId,
    name: fn() -> &'static str,
    shape: fn() -> Shape,
    encode: fn(&AnyValue, &mut Vec<u8>) -> Option<()>,
    decode: fn(&[u8]) -> Option<Box<AnyValue>>,
    same: fn(&AnyValue, &AnyValue) -> bool,
}

impl Codec {
    pub const fn of<T: Cacheable>() -> &'static Self {
        &const {
            Self {
                id: TypeId::of::<T>,
                name: type_name::<T>,
                shape: shape::of::<T>,
                encode: |value, bytes| rmp_serde::encode::write_named(bytes, value.downcast_ref::<T>()?).ok(),
                decode: |bytes| {
                    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
                    decoder.set_max_depth(nesting::MAX_DEPTH + 1);
                    Some(Box::new(T::deserialize(&mut decoder).ok()?))
                },
                same: |a, b| a.downcast_ref::<T>() == b.downcast_ref::<T>(),
            }
        }
    }

    pub fn name(&self) -> &'static str {
        (self.name)()
    }

    /// Changes when the type gains, loses or renames a field.
    pub fn fingerprint(&self) -> u64 {
        self.shape().fingerprint
    }

    pub fn encode(&self, value: &AnyValue) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(128);
        (self.encode)(value, &mut bytes)?;
        Some(bytes)
    }

    pub fn decode(&self, bytes: &[u8]) -> Option<Box<AnyValue>> {
        let shape = self.shape();
        let value = self.read(shape, bytes)?;
        // Where the fingerprint cannot see the whole type, serde may have filled in a new field.
        (shape.is_complete || checksum(&self.encode(&*value)?) == checksum(bytes)).then_some(value)
    }

    pub fn survives(&self, value: &AnyValue, bytes: &[u8]) -> bool {
        self.read(self.shape(), bytes).is_some_and(|decoded| self.same(&*decoded, value))
    }

    fn read(&self, shape: Shape, bytes: &[u8]) -> Option<Box<AnyValue>> {
        let may_recurse = shape.is_recursive || !shape.is_complete;
        (!may_recurse || is_shallow(bytes)).then(|| (self.decode)(bytes))?
    }

    pub fn same(&self, a: &AnyValue, b: &AnyValue) -> bool {
        (self.same)(a, b)
    }

    fn shape(&self) -> Shape {
        // For each thread, so that a hit in the store takes no lock.
        thread_local!(static SHAPES: RefCell<HashMap<TypeId, Shape>> = RefCell::default());
        let known = SHAPES.try_with(|shapes| shapes.borrow().get(&(self.id)()).copied());
        known.ok().flatten().unwrap_or_else(|| {
            let shape = (self.shape)();
            SHAPES.try_with(|shapes| shapes.borrow_mut().insert((self.id)(), shape)).ok();
            shape
        })
    }
}

/// Blind to order, because a hash map's entries come in any.
fn checksum(bytes: &[u8]) -> (usize, u64) {
    (bytes.len(), bytes.iter().map(|&byte| u64::from(byte).pow(3)).sum())
}
