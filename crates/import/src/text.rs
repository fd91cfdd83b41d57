//! Parses the names that files give to the variants of an enum.

use serde::de::{Deserialize, IntoDeserializer, value};

/// The variant of an enum that has this name.
pub(crate) fn variant_named<'a, T: Deserialize<'a>>(name: &'a str) -> Option<T> {
    T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(name)).ok()
}
