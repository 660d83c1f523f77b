//! The store: outputs by digest, records by key, saved work, history and cleaning. It knows no stage.
//!
//! Whatever has its final name is whole. Everything is written under a [`Lease`], synced, and then renamed.

mod disk;
mod gc;
mod history;
mod jobs;
mod lease;
mod lock;
mod manifest;
mod record;
mod saved_state;
mod store;
mod user_files;
mod verify;

pub use gc::{Garbage, Sweep};
pub use history::{Latest, Pin, Run, StepTrace};
pub use lease::Lease;
pub use lock::Attempt;
pub use manifest::{Damage, Manifest};
pub use record::{Presence, Record};
pub use saved_state::StoredSavedState;
pub use store::Store;
pub use user_files::UserFile;
pub use verify::Verification;
