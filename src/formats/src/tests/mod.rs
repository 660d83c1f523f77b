//! Tests of the whole crate, from the bytes of some files to their rows.

mod containers;
mod delimited;
mod encodings;
mod json;
mod limits;
mod parts;
mod property;
mod reader;
mod tables;
mod writers;
mod xml;
