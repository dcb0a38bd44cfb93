//! Lets generated code use the best trait that a type has. Method lookup tries these in order.

use std::fmt::Debug;
use std::marker::PhantomData;

/// A field of `self`, called as `(&&&Field(..)).write_key(key)`.
#[doc(hidden)]
pub struct Field<'a, T>(pub &'a T);

#[doc(hidden)]
pub struct Probe<'a, T>(&'a T);

impl<'a, T> Probe<'a, T> {
    #[inline]
    pub fn of(value: &'a T) -> Self {
        Self(value)
    }
}

impl<'a, T: Debug> Probe<'a, T> {
    #[inline]
    pub fn debug(self) -> Option<&'a dyn Debug> {
        Some(self.0)
    }
}

#[doc(hidden)]
pub struct ReturnProbe<T>(PhantomData<T>);

impl<T, E> ReturnProbe<Result<T, E>> {
    pub const IS_RESULT: bool = true;
}

#[doc(hidden)]
pub mod fallbacks {
    use std::fmt::Debug;

    use sea_orm::Value;
    use serde::Serialize;

    use super::{Field, Probe, ReturnProbe};
    use crate::key::KeyWriter;

    pub trait CachedNoDebug: Sized {
        #[inline]
        fn debug(self) -> Option<&'static dyn Debug> {
            None
        }
    }

    impl<T> CachedNoDebug for Probe<'_, T> {}

    pub trait CachedNoResult {
        const IS_RESULT: bool = false;
    }

    impl<T> CachedNoResult for ReturnProbe<T> {}

    pub trait CachedColumnField {
        fn write_key(self, key: &mut KeyWriter);
    }

    impl<T: Clone + Into<Value> + 'static> CachedColumnField for &&&Field<'_, T> {
        #[inline]
        fn write_key(self, key: &mut KeyWriter) {
            key.column(self.0);
        }
    }

    pub trait CachedSerdeField {
        fn write_key(self, key: &mut KeyWriter);
    }

    impl<T: Serialize + Debug> CachedSerdeField for &&Field<'_, T> {
        fn write_key(self, key: &mut KeyWriter) {
            key.argument(self.0, Some(self.0));
        }
    }

    pub trait CachedOpaqueField {
        fn write_key(self, key: &mut KeyWriter);
    }

    impl<T> CachedOpaqueField for &Field<'_, T> {
        fn write_key(self, key: &mut KeyWriter) {
            key.give_up::<T>();
        }
    }
}
