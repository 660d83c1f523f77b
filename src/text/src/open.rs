//! Finds the sentences of a file, by its content: plain or SGML, perhaps in gzip, perhaps in a tar archive.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use pipe_contract::{Error, OnPath, Result, words};

use crate::sgml::{self, Sgml};
use crate::{Line, Lines};

type Stream = Box<dyn Read + Send>;

/// The sentences of one file, streamed.
pub struct Segments(Box<dyn Iterator<Item = Result<Line>> + Send>);

impl Segments {
    /// `name` stands for the file in messages.
    pub fn open(path: &Path, member: Option<&str>, name: &str) -> Result<Self> {
        let file = File::open(path).reading(path)?;
        let (mut head, mut stream) = unpack(Box::new(file)).reading(Path::new(name))?;
        match (member, is_tar(&head)) {
            (Some(member), true) => (head, stream) = unpack(find_member(stream, member)?).reading(Path::new(name))?,
            (Some(member), false) => {
                return Err(Error::usage(format!("cannot look for {member}: its file is not a tar archive"))
                    .remedy("leave `files` out to read a whole file"));
            }
            (None, true) => {
                return Err(Error::usage(format!("{name} is a tar archive")).remedy("name its two members in `files`"));
            }
            (None, false) => {}
        }
        let lines = Lines::new(Box::new(BufReader::with_capacity(1 << 16, stream)) as Box<dyn BufRead + Send>, name);
        Ok(Self(if sgml::is_sgml(&head) { Box::new(Sgml::new(lines, name)) } else { Box::new(lines) }))
    }
}

impl Iterator for Segments {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.0.next()
    }
}

/// Every sentence of a small file.
pub fn read_all(path: &Path) -> Result<Vec<String>> {
    let name = path.display().to_string();
    Segments::open(path, None, &name)?.map(|line| line?.into_intact(&name)).collect()
}

/// The first bytes of the content, and all of it.
fn unpack(stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let (head, stream) = peek(stream)?;
    if head.starts_with(&[0x1f, 0x8b]) { peek(Box::new(MultiGzDecoder::new(stream))) } else { Ok((head, stream)) }
}

fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    (&mut stream).take(1024).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

fn is_tar(head: &[u8]) -> bool {
    // The oldest archives have no magic word, but every header has a checksum.
    head.get(..512).is_some_and(|block| {
        let sum: u32 = block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]).map(|byte| u32::from(*byte)).sum();
        block.contains(&0) && tar::Header::from_byte_slice(block).cksum().is_ok_and(|stated| stated == sum)
    })
}

fn find_member(stream: Stream, member: &str) -> Result<Stream> {
    let mut archive = tar::Archive::new(stream);
    let (mut others, mut size) = (Vec::new(), None);
    let unreadable = |cause| {
        Error::usage(format!("cannot read the archive that holds {member}: {cause}"))
            .remedy("the file is damaged or cut short; replace it")
    };
    for entry in archive.entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        if !entry.header().entry_type().is_file() {
            continue;
        } else if name == member.trim_start_matches("./") {
            size = Some(entry.size());
            break;
        }
        others.push(words::printable(&name));
    }
    let size = size.ok_or_else(|| {
        Error::usage(format!("the archive has no file {member}")).remedy(words::suggest(member, others))
    })?;
    Ok(Box::new(Member(archive.into_inner().take(size))))
}

/// A member's bytes. An archive that ends among them is an error, not a shorter corpus.
struct Member(io::Take<Stream>);

impl Read for Member {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            read => Ok(read),
        }
    }
}
