//! Turns a stream into UTF-8. ASCII fits any encoding, so the choice waits for the first byte beyond it.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, OnceLock};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use pipe_messages::Error;

use super::Stream;

const CHUNK: u64 = 1 << 16;
/// How much is read on from that byte before choosing.
const EVIDENCE: u64 = 4 << 20;
/// In this much ASCII, a single other byte is more likely damage than the file's only accent.
const LARGE: usize = 16 << 10;
/// So are several, if there is this much ASCII for each.
const SPARSE: usize = 128 << 10;

/// No XML document may hold this character.
pub const XML_DAMAGE: &str = "\u{ffff}";

/// What stands for bytes that cannot be decoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Damage {
    InvalidUtf8,
    /// [`XML_DAMAGE`], since the XML parser gives up on invalid UTF-8.
    Character,
}

enum State {
    Ascii { bytes: usize },
    AsItIs,
    Decoding(Decoder),
}

pub struct Decoded {
    input: Stream,
    name: Arc<str>,
    state: State,
    /// For a file that is not plainly UTF-8.
    stated: Option<&'static Encoding>,
    damage: Damage,
    ready: Cursor<Vec<u8>>,
    ended: bool,
    pub chosen: Arc<OnceLock<&'static Encoding>>,
}

impl Decoded {
    pub fn new(
        input: Stream,
        head: &[u8],
        name: &Arc<str>,
        stated: Option<&'static Encoding>,
        damage: Damage,
    ) -> Self {
        let (state, ready, name) = (
            State::Ascii { bytes: 0 },
            Cursor::default(),
            Arc::clone(name),
        );
        let stated = stated.or_else(|| declared(head));
        let mut decoded = Self {
            input,
            name,
            state,
            stated,
            damage,
            ready,
            ended: false,
            chosen: Arc::default(),
        };
        let marked = Encoding::for_bom(head)
            .map(|(encoding, _)| encoding)
            .or_else(|| unmarked_utf16(head));
        if let Some(encoding) = marked.or(stated.filter(|stated| !stated.is_ascii_compatible())) {
            decoded.choose(encoding);
        }
        decoded
    }

    fn choose(&mut self, encoding: &'static Encoding) {
        self.chosen.get_or_init(|| encoding);
        self.state = match encoding == UTF_8 && self.damage == Damage::InvalidUtf8 {
            true => State::AsItIs,
            false => State::Decoding(encoding.new_decoder_with_bom_removal()),
        };
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut chunk = Vec::with_capacity(CHUNK as usize);
        self.ended = (&mut self.input).take(CHUNK).read_to_end(&mut chunk)? == 0;
        if let State::Ascii { bytes } = &mut self.state {
            if chunk.is_ascii() {
                *bytes += chunk.len();
            } else {
                let before = *bytes;
                (&mut self.input).take(EVIDENCE).read_to_end(&mut chunk)?;
                let encoding = self
                    .judge(&chunk, before + chunk.len())
                    .map_err(io::Error::other)?;
                self.choose(encoding);
            }
        }
        self.ready = Cursor::new(match &mut self.state {
            State::Decoding(decoder) => decode(decoder, &chunk, self.ended, self.damage),
            _ => chunk,
        });
        Ok(())
    }

    fn judge(&self, sample: &[u8], bytes_seen: usize) -> Result<&'static Encoding, Error> {
        let valid = sample
            .utf8_chunks()
            .flat_map(|run| run.valid().bytes())
            .filter(|byte| *byte >= 0xc0)
            .count();
        let invalid = sample
            .utf8_chunks()
            .filter(|run| !run.invalid().is_empty())
            .count();
        let count = |wanted: fn(&u8) -> bool| sample.iter().filter(|byte| wanted(byte)).count();
        // Accents stand among ASCII letters. Other scripts fill whole words.
        let in_runs = sample
            .windows(4)
            .filter(|run| run.iter().all(|byte| !byte.is_ascii()))
            .count();
        // Western text forms a valid sequence only by rare chance. Other scripts do so more often.
        let is_mostly_valid = valid >= invalid;
        match self.stated {
            _ if is_mostly_valid => Ok(UTF_8),
            Some(stated) => Ok(stated),
            None if invalid > 20 && 4 * in_runs > count(|byte| !byte.is_ascii()) => Err(
                Error::usage(format!("{} is neither Unicode nor Windows-1252", self.name)).remedy(
                    "name its `encoding`, such as \"windows-1251\", \"shift_jis\" or \"gbk\"",
                ),
            ),
            None if 10 * valid >= invalid
                || bytes_seen
                    >= if invalid == 1 {
                        LARGE
                    } else {
                        invalid * SPARSE
                    } =>
            {
                Ok(UTF_8)
            }
            // Windows-1252 leaves five of these undefined, and Ã and ÿ are far rarer in text than in damage.
            None if count(|byte| {
                matches!(byte, 0x81 | 0x8d | 0x8f | 0x90 | 0x9d | 0xc3 | 0xff)
            }) * 10
                >= invalid =>
            {
                Ok(UTF_8)
            }
            None => Ok(WINDOWS_1252),
        }
    }
}

impl Read for Decoded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64 && !self.ended {
            self.refill()?;
        }
        self.ready.read(buffer)
    }
}

fn decode(decoder: &mut Decoder, mut bytes: &[u8], last: bool, damage: Damage) -> Vec<u8> {
    let (mut text, mut piece) = (Vec::with_capacity(bytes.len()), [0; 4096]);
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(bytes, &mut piece, last);
        text.extend_from_slice(&piece[..written]);
        bytes = &bytes[read..];
        match (result, damage) {
            (DecoderResult::InputEmpty, _) => return text,
            (DecoderResult::OutputFull, _) => {}
            (DecoderResult::Malformed(..), Damage::InvalidUtf8) => text.push(0xff),
            (DecoderResult::Malformed(..), Damage::Character) => text.extend(XML_DAMAGE.bytes()),
        }
    }
}

/// Spaces, line ends and Latin letters all have a zero in their upper byte.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let zeros = |first: usize| {
        head.iter()
            .skip(first)
            .step_by(2)
            .filter(|byte| **byte == 0)
            .count()
    };
    let stands_out =
        |first: usize| zeros(first) >= 2.max(head.len() / 20).max(8 * zeros(1 - first));
    [(1, UTF_16LE), (0, UTF_16BE)]
        .into_iter()
        .find(|(first, _)| stands_out(*first))
        .map(|(_, encoding)| encoding)
}

/// An XML declaration's encoding. Editors that save a file anew leave a claim of Unicode in place, so that is ignored.
fn declared(head: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(head);
    let (_, rest) = head
        .strip_prefix("<?xml")?
        .split_once("?>")?
        .0
        .split_once("encoding")?;
    Encoding::for_label(rest.split(['"', '\'']).nth(1)?.as_bytes())
        .filter(|found| found.output_encoding() != UTF_8)
}
