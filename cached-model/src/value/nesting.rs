//! How deep MessagePack nests. Decoding recurses once a level, and the decoder's own limit overlooks enums.

pub(super) const MAX_DEPTH: usize = 256;

/// False also if the bytes end early.
pub(crate) fn is_shallow(mut bytes: &[u8]) -> bool {
    // How many items each open array or map still lacks.
    let mut lacking = vec![1];
    while let Some(last) = lacking.last_mut() {
        if *last == 0 {
            lacking.pop();
            continue;
        }
        *last -= 1;
        match skip_head(&mut bytes) {
            Some(0) => {}
            Some(items) if lacking.len() <= MAX_DEPTH => lacking.push(items),
            _ => return false,
        }
    }
    true
}

/// Passes over one item, short of the items inside it. Returns their number.
fn skip_head(bytes: &mut &[u8]) -> Option<u64> {
    let marker = *bytes.split_off_first()?;
    let mut length =
        |width: usize| Some(bytes.split_off(..width)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)));
    let (items, data) = match marker {
        0x80..=0x8f => (2 * u64::from(marker & 0x0f), 0),
        0x90..=0x9f => (u64::from(marker & 0x0f), 0),
        0xa0..=0xbf => (0, u64::from(marker & 0x1f)),
        0xc4..=0xc6 => (0, length(1 << (marker - 0xc4))?),
        0xc7..=0xc9 => (0, length(1 << (marker - 0xc7))? + 1),
        0xca..=0xd3 => (0, 1 << (marker & 3)),
        0xd4..=0xd8 => (0, (1 << (marker - 0xd4)) + 1),
        0xd9..=0xdb => (0, length(1 << (marker - 0xd9))?),
        0xdc | 0xdd => (length(2 << (marker & 1))?, 0),
        0xde | 0xdf => (2 * length(2 << (marker & 1))?, 0),
        _ => (0, 0),
    };
    bytes.split_off(..usize::try_from(data).ok()?).map(|_| items)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn every_kind_of_item_is_passed_over_exactly() {
        let sized = [0, 20, 40, 300, 70_000].map(|size| {
            let map: Value = (0..size).map(|key| (key.to_string(), 0)).collect();
            json!(["x".repeat(size), vec![0; size], map])
        });
        let numbers = (1.5_f32, 1.5, [1, 200, 1 << 9, 1 << 17, u64::MAX], [-1, -100, -200, -(1 << 17), i64::MIN]);
        let bytes = rmp_serde::to_vec(&(sized, numbers, u128::MAX, (), true)).unwrap();
        assert!(is_shallow(&bytes));
        assert!(!is_shallow(&bytes[..bytes.len() - 1]));
    }
}
