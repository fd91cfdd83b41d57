//! A Chrome trace goes in, and the model's tables are compared with what they should be.

mod containers;
mod damage;
mod dialects;
mod limits;
mod phases;
mod properties;
