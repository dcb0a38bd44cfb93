//! Bytes on the stack until there are too many.
//!
//! It appends a number with one store. `SmallVec` calls `memmove` for that, which a warm hit cannot afford.

use std::{fmt, mem};

const INLINE: usize = 128;

#[derive(Clone)]
pub(super) struct Buffer {
    len: usize,
    inline: [u8; INLINE],
    /// All the bytes, once they do not fit inline.
    spilled: Vec<u8>,
}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Self { len: 0, inline: [0; INLINE], spilled: Vec::new() }
    }
}

impl Buffer {
    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        self.inline.get(..self.len).unwrap_or(&self.spilled)
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        let end = self.len + bytes.len();
        let start = mem::replace(&mut self.len, end);
        match self.inline.get_mut(start..end) {
            Some(place) => place.copy_from_slice(bytes),
            None => self.spill(start, bytes),
        }
    }

    #[inline(never)]
    fn spill(&mut self, start: usize, bytes: &[u8]) {
        if let Some(inline) = self.inline.get(..start) {
            self.spilled.reserve(8 * INLINE);
            self.spilled.extend_from_slice(inline);
        }
        self.spilled.extend_from_slice(bytes);
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn holds_what_was_pushed_on_both_sides_of_the_limit() {
        for step in [1, 7, 64, 128, 129] {
            let (mut buffer, mut expected) = (super::Buffer::default(), Vec::new());
            for byte in 0..200 {
                for bytes in [vec![byte; step], Vec::new()] {
                    buffer.push(&bytes);
                    expected.extend(bytes);
                    assert_eq!(buffer.as_slice(), expected);
                }
            }
        }
    }
}
