//! The value of a key column, and when the database holds two of them equal.

use sea_orm::sea_query::OptionEnum;
use sea_orm::{QueryResult, TryGetable, Value};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Cell {
    /// Not seen, or of a type that is not followed.
    Unknown,
    Null,
    Int(i128),
    Text(String),
    /// Also a UUID.
    Bytes(Vec<u8>),
}

impl Cell {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Bool(Some(value)) => Self::Int((*value).into()),
            Value::TinyInt(Some(value)) => Self::Int((*value).into()),
            Value::SmallInt(Some(value)) => Self::Int((*value).into()),
            Value::Int(Some(value)) => Self::Int((*value).into()),
            Value::BigInt(Some(value)) => Self::Int((*value).into()),
            Value::TinyUnsigned(Some(value)) => Self::Int((*value).into()),
            Value::SmallUnsigned(Some(value)) => Self::Int((*value).into()),
            Value::Unsigned(Some(value)) => Self::Int((*value).into()),
            Value::BigUnsigned(Some(value)) => Self::Int((*value).into()),
            Value::String(Some(value)) => Self::Text(value.clone()),
            Value::Char(Some(value)) => Self::Text(value.to_string()),
            Value::Enum(OptionEnum::Some(value)) => Self::Text(value.value.to_string()),
            Value::Bytes(Some(value)) => Self::Bytes(value.clone()),
            Value::Uuid(Some(value)) => Self::Bytes(value.as_bytes().into()),
            _ if *value == value.as_null() => Self::Null,
            _ => Self::Unknown,
        }
    }

    pub fn is_known(&self) -> bool {
        *self != Self::Unknown
    }
}

/// How a column compares its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Int,
    /// Byte for byte, though trailing spaces may not count.
    Text,
    /// Case and accents may not count either.
    LooseText,
    Bytes,
    Uuid,
    /// In a way that is not followed. Its cells hold the database's own text for the value.
    Other,
}

impl Kind {
    /// Whether different cells always mean different values.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Int | Self::Bytes | Self::Uuid)
    }

    /// The cell that a column of this kind holds when it is given `cell`.
    pub fn coerce(self, cell: Cell) -> Cell {
        match (self, cell) {
            (_, Cell::Null) => Cell::Null,
            (Self::Int, cell @ Cell::Int(_)) => cell,
            // MySQL may compare text and integers as floats, which are exact only this far.
            (Self::Int, Cell::Text(text)) if text.len() < 16 => text.parse().map_or(Cell::Unknown, Cell::Int),
            (Self::Text | Self::LooseText | Self::Bytes, cell @ (Cell::Text(_) | Cell::Bytes(_))) => cell,
            (Self::Uuid, Cell::Bytes(bytes)) if bytes.len() == 16 => Cell::Bytes(bytes),
            (Self::Uuid, Cell::Text(text)) => Uuid::try_parse(&text).map_or(Cell::Unknown, uuid_cell),
            _ => Cell::Unknown,
        }
    }

    /// Bytes that are the same for any two cells that may compare equal. They are a stored format.
    ///
    /// `None` for NULL, and where that cannot be promised.
    pub fn tag_bytes(self, cell: &Cell) -> Option<Vec<u8>> {
        let mut bytes = match self.coerce(cell.clone()) {
            Cell::Unknown | Cell::Null => return None,
            Cell::Int(number) => return Some(number.to_string().into_bytes()),
            Cell::Text(text) => text.into_bytes(),
            Cell::Bytes(bytes) => bytes,
        };
        if self == Self::LooseText {
            if !bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
                return None;
            }
            bytes.make_ascii_lowercase();
        }
        // CHAR pads with spaces and BINARY with zeros.
        while bytes.pop_if(|byte| matches!(byte, b' ' | 0)).is_some() {}
        Some(bytes)
    }

    /// Reads a column of this kind. SeaORM has typed getters only, so each likely type is tried.
    pub fn read(self, row: &QueryResult, index: usize) -> Cell {
        fn get<T: TryGetable>(row: &QueryResult, index: usize, cell: fn(T) -> Cell) -> Option<Cell> {
            row.try_get_by_index::<Option<T>>(index).ok().map(|value| value.map_or(Cell::Null, cell))
        }
        fn int<T: TryGetable + Into<i128>>(row: &QueryResult, index: usize) -> Option<Cell> {
            get::<T>(row, index, |number| Cell::Int(number.into()))
        }
        let text = || get(row, index, Cell::Text).or_else(|| get(row, index, Cell::Bytes));
        let cell = match self {
            Self::Int => int::<i64>(row, index)
                .or_else(|| int::<i32>(row, index))
                .or_else(|| int::<i16>(row, index))
                .or_else(|| int::<u64>(row, index)),
            Self::Uuid => get(row, index, uuid_cell).or_else(|| text().map(|cell| self.coerce(cell))),
            Self::Text | Self::LooseText | Self::Bytes | Self::Other => text(),
        };
        cell.unwrap_or(Cell::Unknown)
    }
}

fn uuid_cell(uuid: Uuid) -> Cell {
    Cell::Bytes(uuid.as_bytes().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(kind: Kind, value: impl Into<Value>) -> Option<Vec<u8>> {
        kind.tag_bytes(&Cell::of(&value.into()))
    }

    #[test]
    fn equal_values_have_equal_bytes() {
        assert_eq!(bytes(Kind::Int, 1_i32), Some(b"1".into()));
        assert_eq!(bytes(Kind::Int, 1_u64), bytes(Kind::Int, "01"));
        assert_eq!(bytes(Kind::LooseText, "A "), Some(b"a".into()));
        assert_ne!(bytes(Kind::Text, "A"), bytes(Kind::Text, "a"));
        assert_eq!(bytes(Kind::Uuid, Uuid::max()), bytes(Kind::Uuid, Uuid::max().to_string().to_uppercase()));
    }

    #[test]
    fn doubtful_values_have_none() {
        assert_eq!(bytes(Kind::Int, 1.0), None);
        assert_eq!(bytes(Kind::Int, "1x"), None);
        assert_eq!(bytes(Kind::Text, 1), None);
        assert_eq!(bytes(Kind::LooseText, "é"), None);
        assert_eq!(bytes(Kind::Other, "a"), None);
        assert_eq!(bytes(Kind::Int, None::<i32>), None);
    }
}
