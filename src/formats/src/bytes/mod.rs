//! Gets from a file on disk to its text, through archives, compression and encodings.

mod archive;
mod compression;
mod decoder;
mod encoding;
mod source;
mod stream;
mod text;
mod volume;
mod zip_directory;

pub use decoder::{DamageMarker, XML_DAMAGE};
pub use encoding::is_binary;
pub use source::Source;
pub use stream::Stream;
pub use text::{Text, TextOrigin};
pub use volume::Volume;
