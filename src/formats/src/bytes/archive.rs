//! Copies members out of tar and zip archives. One pass serves them all, and two sides can then be read in step.

use std::fs::File;
use std::io::{self, BufReader, Read};

use glob::{MatchOptions, Pattern};
use pipe_messages::{Error, Result, words};
use zip::ZipArchive;

use super::Source;
use crate::{Request, limits, panics};

/// Gets a member's name, and its content.
type Visit<'a> = &'a mut dyn FnMut(&str, &mut dyn Read) -> Result<()>;

impl Source {
    /// The members that each of `wanted` names, in that order. Each is a file, a folder or a pattern.
    pub fn members(&self, wanted: &[String], request: &Request) -> Result<Vec<Self>> {
        let paths: Vec<_> = wanted
            .iter()
            .map(|name| name.trim_start_matches("./").trim_end_matches('/'))
            .collect();
        let (mut found, mut others) = (vec![Vec::new(); wanted.len()], Vec::new());
        let one_folder = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let is_archive = self.visit(request, &mut |name, content| {
            let is_in = |path: &str| {
                name.strip_prefix(path)
                    .is_some_and(|rest| rest.starts_with('/'))
                    || Pattern::new(path)
                        .is_ok_and(|pattern| pattern.matches_with(name, one_folder))
            };
            let asks =
                |place: &usize| name == paths[*place] || !is_clutter(name) && is_in(paths[*place]);
            let places: Vec<_> = (0..paths.len()).filter(asks).collect();
            if places.is_empty() {
                others.push(words::printable(name));
                return Ok(());
            }
            let copy = self.copy_out(content, name, 1, request)?;
            for place in places {
                let is_named = name == paths[place];
                let name = if is_named {
                    wanted[place].as_str()
                } else {
                    name
                }
                .into();
                found[place].push(Self {
                    name,
                    is_named,
                    ..copy.clone()
                });
            }
            Ok(())
        })?;
        if !is_archive {
            return Err(Error::usage(format!(
                "cannot look for {} in {}, which is no archive",
                wanted[0], self.name
            ))
            .remedy("leave `files` out to read a whole file"));
        }
        for (members, name) in found.iter_mut().zip(wanted) {
            if members.is_empty() {
                return Err(Error::usage(format!("the archive has no file {name}"))
                    .remedy(words::suggest(name, others)));
            }
            // A name that is a member's own is no pattern.
            if members.iter().any(|member| member.is_named) {
                members.retain(|member| member.is_named);
            }
            sort(members);
        }
        Ok(found.concat())
    }

    /// The files in it at any depth, or itself if it is no archive.
    pub(crate) fn leaves(&self, request: &Request) -> Result<Vec<Self>> {
        let mut members = Vec::new();
        let is_archive = self.visit(request, &mut |name, content| {
            if !is_clutter(name) {
                let member =
                    self.copy_out(content, &format!("{}/{name}", self.name), 1, request)?;
                members.push(Self {
                    is_named: false,
                    ..member
                });
            }
            Ok(())
        })?;
        if !is_archive {
            return Ok(vec![self.clone()]);
        }
        sort(&mut members);
        let mut leaves = Vec::new();
        for member in members {
            leaves.extend(member.leaves(request)?);
            self.check_count(leaves.len())?;
        }
        // An archive around one file is only its wrapping.
        if let [only] = &mut leaves[..] {
            only.is_named = self.is_named;
        }
        Ok(leaves)
    }

    pub(crate) fn is_clutter(&self) -> bool {
        is_clutter(&self.name)
    }

    /// Unpacks a spreadsheet into nothing, to refuse it before a library does so into memory.
    pub(crate) fn check_zip_size(&self, request: &Request) -> Result<()> {
        let trial = self.for_one_reading();
        trial.visit_zip(trial.zip()?, &mut |_, content| {
            trial.drain(content, &mut io::sink(), request)
        })
    }

    /// False if it is no archive. A spreadsheet counts as none.
    fn visit(&self, request: &Request, visit: Visit) -> Result<bool> {
        let (head, mut stream, _) = self.open()?;
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
            let whole = self.seekable(request)?;
            let zip = whole.zip()?;
            let is_office_file = zip.index_for_name("[Content_Types].xml").is_some();
            return if is_office_file {
                Ok(false)
            } else {
                self.visit_zip(zip, visit).map(|()| true)
            };
        }
        if !is_tar(&head) {
            return Ok(false);
        }
        for (count, entry) in (1..).zip(
            tar::Archive::new(&mut stream)
                .entries()
                .map_err(|cause| self.error(cause))?,
        ) {
            request.stop_if_requested()?;
            self.check_count(count)?;
            let entry = entry.map_err(|cause| self.error(cause))?;
            if entry.header().entry_type().is_file() {
                let (name, size) = (
                    tidy(&String::from_utf8_lossy(&entry.path_bytes())),
                    entry.size(),
                );
                visit(&name, &mut Whole(entry.take(size)))?;
            }
        }
        // The compression's checksum comes after the archive's end.
        io::copy(&mut stream, &mut io::sink())
            .map(|_| true)
            .map_err(|cause| self.error(cause))
    }

    fn zip(&self) -> Result<ZipArchive<BufReader<File>>> {
        ZipArchive::new(BufReader::new(self.file()?))
            .map_err(|cause| panics::damaged(&self.name, cause))
    }

    fn visit_zip(&self, mut zip: ZipArchive<BufReader<File>>, visit: Visit) -> Result<()> {
        self.check_count(zip.len())?;
        let unreadable = |cause| {
            Error::usage(format!("cannot read {}: {cause}", self.name)).remedy(
                "if it has a password or a rare compression, unpack it first; else replace it",
            )
        };
        for index in 0..zip.len() {
            let mut entry = zip.by_index(index).map_err(unreadable)?;
            if entry.is_file() {
                let name = tidy(&entry.name().map_err(unreadable)?);
                visit(&name, &mut entry)?;
            }
        }
        Ok(())
    }

    fn check_count(&self, members: usize) -> Result<()> {
        if members <= limits::MEMBERS {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{} has over {} members",
            self.name,
            words::number(limits::MEMBERS)
        ))
        .remedy("unpack it first"))
    }
}

/// By name. Of two with one name the later holds, as it does when an archive is unpacked.
fn sort(members: &mut Vec<Source>) {
    members.reverse();
    members.sort_by(|one, other| one.name.cmp(&other.name));
    members.dedup_by(|one, other| one.name == other.name);
}

fn tidy(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches("./").to_owned()
}

/// What operating systems and corpus publishers put beside the text.
fn is_clutter(name: &str) -> bool {
    let name = name.to_lowercase();
    let file = name.rsplit('/').next().unwrap_or_default();
    name.split('/').any(|folder| folder == "__macosx")
        || [".", "~$"].iter().any(|start| file.starts_with(start))
        || ["readme", "license", "licence", "thumbs.db"]
            .contains(&file.trim_end_matches(".txt").trim_end_matches(".md"))
        || [".ids", ".scores"].iter().any(|end| file.ends_with(end))
}

fn is_tar(head: &[u8]) -> bool {
    // The oldest archives have no magic word, but every header has a checksum.
    head.get(..512).is_some_and(|block| {
        let sum: u32 = block[..148]
            .iter()
            .chain(&[b' '; 8])
            .chain(&block[156..])
            .map(|byte| u32::from(*byte))
            .sum();
        block.contains(&0)
            && tar::Header::from_byte_slice(block)
                .cksum()
                .is_ok_and(|stated| stated == sum)
    })
}

/// A member's bytes. An archive that ends among them is an error, not a shorter corpus.
struct Whole<R>(io::Take<R>);

impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
            read => Ok(read),
        }
    }
}
