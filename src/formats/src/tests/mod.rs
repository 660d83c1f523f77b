//! Tests of the whole crate, from the bytes of some files to their rows.

mod containers;
mod delimited;
mod encodings;
mod json;
mod languages;
mod limits;
mod parts;
mod property;
mod reader;
mod tables;
mod translators;
mod writers;
mod xml;
