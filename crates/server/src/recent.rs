//! A small cache of results that take long to make.

use std::sync::{Arc, Mutex, PoisonError};

pub struct Recent<Key, Value> {
    /// The latest last.
    entries: Mutex<Vec<(Key, Arc<Value>)>>,
    most: usize,
}

impl<Key: PartialEq, Value> Recent<Key, Value> {
    pub fn new(most: usize) -> Self {
        Self { entries: Mutex::default(), most }
    }

    pub fn find(&self, is_wanted: impl Fn(&Key) -> bool) -> Option<Arc<Value>> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let at = entries.iter().position(|(key, _)| is_wanted(key))?;
        entries[at..].rotate_left(1);
        entries.last().map(|(_, value)| value.clone())
    }

    /// Those who ask meanwhile wait, so nothing is made twice.
    pub fn get(&self, key: Key, make: impl FnOnce() -> Value) -> Arc<Value> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let known = entries.iter().position(|(known, _)| *known == key);
        let value = known.map_or_else(|| Arc::new(make()), |at| entries.remove(at).1);
        if entries.len() == self.most {
            entries.remove(0);
        }
        entries.push((key, value.clone()));
        value
    }
}
