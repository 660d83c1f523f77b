//! Converts a stream to UTF-8 with `encoding_rs`.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, OnceLock};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use pipe_messages::Error;

use super::encoding;
use super::stream::Stream;

const CHUNK_BYTES: u64 = 1 << 16;
/// The encoding is chosen by this many bytes from the first chunk that is not ASCII.
const SAMPLE_BYTES: u64 = 4 << 20;

/// Stands for undecodable bytes in XML. No valid document has this character.
pub const XML_DAMAGE: &str = "\u{ffff}";

/// What replaces bytes that cannot be decoded. U+FFFD would not do, since intact corpora have it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DamageMarker {
    /// A byte that is not UTF-8, which the reader then finds in its row.
    InvalidByte,
    /// [`XML_DAMAGE`], since the XML parser gives up on invalid UTF-8.
    Xml,
}

/// A stream of UTF-8. ASCII fits any encoding, so the choice of one waits for another byte.
pub struct Utf8Stream {
    input: Stream,
    name: Arc<str>,
    /// The encoding that the user or an XML declaration names.
    stated: Option<&'static Encoding>,
    marker: DamageMarker,
    /// The encoding, once it is chosen.
    pub chosen: Arc<OnceLock<&'static Encoding>>,
    /// This is unset while the input can be passed on as it is.
    decoder: Option<Decoder>,
    ascii_bytes: usize,
    output: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Utf8Stream {
    /// Starts to decode `input`, whose first bytes are `head`.
    pub fn new(
        input: Stream,
        head: &[u8],
        name: &Arc<str>,
        stated: Option<&'static Encoding>,
        marker: DamageMarker,
    ) -> Self {
        let stated = stated.or_else(|| encoding::declared_in_xml(head));
        let mut stream = Self {
            input,
            name: Arc::clone(name),
            stated,
            marker,
            chosen: Arc::default(),
            decoder: None,
            ascii_bytes: 0,
            output: Cursor::default(),
            has_ended: false,
        };
        // In UTF-16 and ISO-2022-JP, even ASCII bytes need decoding.
        let cannot_wait = stated.filter(|stated| !stated.is_ascii_compatible());
        if let Some(encoding) = encoding::unicode_by_head(head).or(cannot_wait) {
            stream.choose(encoding);
        }
        stream
    }

    fn choose(&mut self, encoding: &'static Encoding) {
        self.chosen.get_or_init(|| encoding);
        if encoding != UTF_8 || self.marker == DamageMarker::Xml {
            self.decoder = Some(encoding.new_decoder_with_bom_removal());
        }
    }

    /// Reads the next chunk of the input into `output`.
    fn refill(&mut self) -> io::Result<()> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
        self.input
            .by_ref()
            .take(CHUNK_BYTES)
            .read_to_end(&mut chunk)?;
        self.has_ended = chunk.is_empty();
        if self.chosen.get().is_none() {
            self.choose_unless_ascii(&mut chunk)?;
        }
        if let Some(decoder) = &mut self.decoder {
            chunk = decode(decoder, &chunk, self.has_ended, self.marker);
        }
        self.output = Cursor::new(chunk);
        Ok(())
    }

    /// Extends a chunk that is not ASCII to a sample, and chooses the encoding by that.
    fn choose_unless_ascii(&mut self, chunk: &mut Vec<u8>) -> io::Result<()> {
        if chunk.is_ascii() {
            self.ascii_bytes += chunk.len();
            return Ok(());
        }
        self.input.by_ref().take(SAMPLE_BYTES).read_to_end(chunk)?;
        let bytes_seen = self.ascii_bytes + chunk.len();
        let Some(encoding) = encoding::by_content(chunk, bytes_seen, self.stated) else {
            let problem = format!("{} is neither Unicode nor Windows-1252", self.name);
            let remedy = r#"name its `encoding`, such as "windows-1251", "shift_jis" or "gbk""#;
            return Err(io::Error::other(Error::usage(problem).remedy(remedy)));
        };
        self.choose(encoding);
        Ok(())
    }
}

impl Read for Utf8Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.output.position() == self.output.get_ref().len() as u64 && !self.has_ended {
            self.refill()?;
        }
        self.output.read(buffer)
    }
}

fn decode(decoder: &mut Decoder, mut input: &[u8], is_last: bool, marker: DamageMarker) -> Vec<u8> {
    let mut text = Vec::with_capacity(input.len());
    let mut buffer = [0; 4096];
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(input, &mut buffer, is_last);
        text.extend_from_slice(&buffer[..written]);
        input = &input[read..];
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => match marker {
                DamageMarker::InvalidByte => text.push(0xff),
                DamageMarker::Xml => text.extend(XML_DAMAGE.bytes()),
            },
        }
    }
}
