//! Entities in a crate of their own. The tests compile `shop` a second time, in edition 2024.

pub mod shop;
