//! A map whose values expire.

use std::time::Duration;

use foldhash::HashMap;

use crate::clock::{Nanos, nanos, now};

pub(super) struct Expiring<V> {
    values: HashMap<String, (V, Nanos)>,
    /// The size at which expired values are next removed.
    sweep_at: usize,
}

pub(super) fn expiry(life: Option<Duration>) -> Nanos {
    life.map_or(Nanos::MAX, |life| now().saturating_add(nanos(life)))
}

impl<V> Default for Expiring<V> {
    fn default() -> Self {
        Self { values: HashMap::default(), sweep_at: 0 }
    }
}

impl<V> Expiring<V> {
    pub fn get(&mut self, key: &str) -> Option<&mut V> {
        self.values.get_mut(key).filter(|(_, expires)| now() < *expires).map(|(value, _)| value)
    }

    /// `life` counts only if the value is new.
    pub fn get_or_default(&mut self, key: &str, life: Option<Duration>) -> &mut V
    where
        V: Default,
    {
        if self.get(key).is_none() {
            self.insert(key, V::default(), life);
        }
        &mut self.values.get_mut(key).expect("it was just found or inserted").0
    }

    pub fn insert(&mut self, key: &str, value: V, life: Option<Duration>) {
        if self.values.len() >= self.sweep_at {
            let now = now();
            self.values.retain(|_, (_, expires)| now < *expires);
            self.sweep_at = 2 * self.values.len() + 64;
        }
        self.values.insert(key.to_owned(), (value, expiry(life)));
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        self.values.remove(key).filter(|(_, expires)| now() < *expires).map(|(value, _)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &V)> {
        let now = now();
        self.values.iter().filter(move |(_, (_, expires))| now < *expires).map(|(key, (value, _))| (key, value))
    }
}
