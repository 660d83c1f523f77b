//! SHA-256 digests of bytes, files and JSON documents.

use std::fmt::{self, Debug, Display};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::keyed::keyed;

const READ_BUFFER_BYTES: usize = 256 * 1024;
const SHORT_DIGITS: usize = 12;

/// A SHA-256 digest, which is written as 64 hexadecimal digits. A step's key is the digest of a
/// document that describes the step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    /// Returns the digest of some bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Returns the digest of a file's contents.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(READ_BUFFER_BYTES, File::open(path)?);
        let mut hasher = Sha256::new();
        loop {
            let chunk = file.fill_buf()?;
            if chunk.is_empty() {
                return Ok(Self(hasher.finalize().into()));
            }
            hasher.update(chunk);
            let length = chunk.len();
            file.consume(length);
        }
    }

    /// Returns the digest of a document's canonical form, which is compact JSON with sorted names
    /// and without unset values.
    pub fn of_document(document: &impl Serialize) -> Self {
        let mut value = keyed(document);
        value.sort_all_objects();
        Self::of(value.to_string())
    }

    /// Returns the first 12 digits, which are enough for a person to tell digests apart.
    pub fn short(&self) -> String {
        self.to_string()[..SHORT_DIGITS].to_owned()
    }
}

impl Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for byte in self.0 {
            write!(formatter, "{byte:02x}")?;
        }
        Ok(())
    }
}

impl Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits: Option<Vec<u32>> = text.chars().map(|digit| digit.to_digit(16)).collect();
        let Some(digits) = digits.filter(|digits| digits.len() == 64) else {
            return Err(format!("a sha256 is 64 hexadecimal digits, not {text:?}"));
        };
        let byte_at = |index: usize| (digits[2 * index] * 16 + digits[2 * index + 1]) as u8;
        Ok(Self(std::array::from_fn(byte_at)))
    }
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn matches_the_published_test_vector_in_either_case() {
        let expected = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD";
        assert_eq!(Ok(Digest::of("abc")), expected.parse());
        assert!(expected[1..].parse::<Digest>().is_err());
    }

    #[test]
    fn a_document_is_hashed_sorted_and_without_unset_values() {
        let document = json!({"b": {"z": 0.10, "unset": null}, "a": 1});
        assert_eq!(
            Digest::of_document(&document),
            Digest::of(r#"{"a":1,"b":{"z":0.1}}"#)
        );
    }
}
