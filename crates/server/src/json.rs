//! Keeps the key order of responses stable.
//!
//! Most responses list their keys alphabetically, so their structs declare fields in that order.

use serde::ser::Error;
use serde::{Serialize, Serializer};

/// Serialises a whole response with [`sorted_keys`].
#[cfg(target_os = "linux")]
#[derive(Serialize)]
pub struct SortedKeys<T: Serialize>(#[serde(serialize_with = "sorted_keys")] pub T);

/// Serialises a type that declares its fields in another order with alphabetical keys.
pub fn sorted_keys<S: Serializer>(value: &impl Serialize, out: S) -> Result<S::Ok, S::Error> {
    serde_json::to_value(value).map_err(S::Error::custom)?.serialize(out)
}
