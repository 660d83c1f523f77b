//! Lists, pins and cleans what the store holds.
