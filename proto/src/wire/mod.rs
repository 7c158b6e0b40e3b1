//! Conversions between this crate's types and the generated protobuf messages. A conversion from a
//! message validates it, because messages come from other programs.

mod devices;
mod fields;
mod profile;
mod store;
