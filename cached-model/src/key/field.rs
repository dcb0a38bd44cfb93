//! Lets generated code use the best trait that a type has. Method lookup tries these in order.

use std::marker::PhantomData;

/// A field of `self`, called as `(&&&Field(..)).write_key(key)`.
#[doc(hidden)]
pub struct Field<'a, T>(pub &'a T);

#[doc(hidden)]
pub struct Probe<'a, T>(pub &'a T);

impl<T: Plain> Probe<'_, T> {
    #[inline]
    pub fn is_plain(&self) -> bool {
        true
    }
}

/// A type whose serde form tells all its values apart, which spares a hit the cost of `Debug`.
pub trait Plain {}

macro_rules! plain {
    ($([$($generics:tt)*] $($ty:ty),*;)*) => {$(plain!(@each [$($generics)*] $($ty),*);)*};
    (@each $generics:tt $($ty:ty),*) => {$(plain!(@one $generics $ty);)*};
    (@one [$($generics:tt)*] $ty:ty) => { impl<$($generics)*> Plain for $ty {} };
}

plain! {
    [] i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32, f64;
    [] (), bool, char, str, String, uuid::Uuid;
    [T: Plain + ?Sized] &T;
    [T: Plain] Option<T>, Vec<T>, [T];
    [T: Plain, const N: usize] [T; N];
    [A: Plain, B: Plain] (A, B);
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

    pub trait CachedNotPlain {
        #[inline]
        fn is_plain(&self) -> bool {
            false
        }
    }

    impl<T> CachedNotPlain for Probe<'_, T> {}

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
            key.argument(self.0, false);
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
