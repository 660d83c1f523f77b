//! A *remote* is a folder or an S3 bucket through which several stores share their results.
//!
//! | path | holds |
//! | --- | --- |
//! | `remote.json` | the format's version |
//! | `files/SHA256/N` | part `N` of the file that has this digest |
//! | `records/KEY/OUTPUT.json` | a step's record |
//! | `saved/KEY/STORE.json` | the entries that one store had of some saved state |
//! | `runs/ID.json` | a run, with its note |
//! | `hosted/DIGEST.json` | what a hosted source stood for |
//!
//! Each object is written in one request, and only after all that it refers to. Two stores never
//! write different results to one path. So a broken transfer publishes nothing, and no lock is
//! needed. Nothing that is read is trusted: documents have checksums, and files their digests.

mod bucket;
mod documents;
mod download;
mod parts;
mod upload;

pub use documents::{Remote, SharedRun};
pub use download::{Download, Fetched};
pub use parts::Transferred;
pub use upload::Upload;
