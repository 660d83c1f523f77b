//! Unit tests of the store. Each works in a temporary folder of its own.

mod fixture;
mod gc;
mod history;
mod leases;
mod opening;
mod records;
mod saved_state;
mod verify;
