//! Tells a body's value from its error.

/// What a cached body can return for a value of type `T`: the value itself, or a `Result` of it.
pub trait Outcome<T>: Sized {
    /// Many of them together: `Vec<T>`, or a `Result` of that.
    type All: FromIterator<Self>;

    #[doc(hidden)]
    fn from_value(value: T) -> Self;
    #[doc(hidden)]
    fn value(&self) -> Option<&T>;
    #[doc(hidden)]
    fn into_value(self) -> Result<T, Self>;
    /// Whether it has no value to keep, though nothing went wrong.
    #[doc(hidden)]
    fn is_withheld(&self) -> bool {
        false
    }
}

impl<T> Outcome<T> for T {
    type All = Vec<T>;

    #[inline]
    fn from_value(value: T) -> Self {
        value
    }

    fn value(&self) -> Option<&T> {
        Some(self)
    }

    fn into_value(self) -> Result<T, Self> {
        Ok(self)
    }
}

impl<T, E> Outcome<T> for Result<T, E> {
    type All = Result<Vec<T>, E>;

    #[inline]
    fn from_value(value: T) -> Self {
        Ok(value)
    }

    fn value(&self) -> Option<&T> {
        self.as_ref().ok()
    }

    fn into_value(self) -> Result<T, Self> {
        self.map_err(Err)
    }
}

/// Finds the value's type behind an alias.
#[doc(hidden)]
pub trait Returns<const IS_RESULT: bool> {
    type Value;
}

impl<T> Returns<false> for T {
    type Value = T;
}

impl<T, E> Returns<true> for Result<T, E> {
    type Value = T;
}
