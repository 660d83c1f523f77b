//! Copies members out of tar and zip archives.
//!
//! One pass over the archive copies them all, and two sides can then be read in step.

use std::fs::File;
use std::io::{self, BufReader, Read};

use glob::{MatchOptions, Pattern};
use pipe_messages::{Error, Result, words};
use zip::ZipArchive;

use super::source::Source;
use super::stream::Stream;
use super::zip_directory::repeated_name;
use crate::errors::damaged;
use crate::limits;
use crate::request::Request;

type Zip = ZipArchive<BufReader<File>>;

/// The callback that gets the name and the content of each file in an archive.
type OnMember<'a> = &'a mut dyn FnMut(&str, &mut dyn Read) -> Result<()>;

enum Archive {
    Tar(Stream),
    Zip {
        zip: Zip,
        /// The file that `zip` reads, which may be a temporary copy.
        file: Source,
    },
}

/// A file, folder or pattern that the user wants from an archive, and the members found for it.
struct Selection<'a> {
    /// The user's own spelling.
    written: &'a str,
    /// The same as it would stand in the archive.
    path: &'a str,
    members: Vec<Source>,
}

impl<'a> Selection<'a> {
    fn new(written: &'a str) -> Self {
        Self {
            written,
            path: written.trim_start_matches("./").trim_end_matches('/'),
            members: Vec::new(),
        }
    }

    fn wants(&self, member: &str) -> bool {
        if member == self.path {
            return true;
        }
        if is_clutter(member) {
            return false;
        }
        let rest = member.strip_prefix(self.path);
        let is_in_folder = rest.is_some_and(|rest| rest.starts_with('/'));
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        is_in_folder
            || Pattern::new(self.path).is_ok_and(|pattern| pattern.matches_with(member, options))
    }

    fn add(&mut self, mut member: Source) {
        member.is_named = *member.name == *self.path;
        if member.is_named {
            member.name = self.written.into();
        }
        self.members.push(member);
    }

    fn into_members(mut self, archive: &Source) -> Result<Vec<Source>> {
        // If a member has this very name, then the name was not meant as a pattern.
        if self.members.iter().any(|member| member.is_named) {
            self.members.retain(|member| member.is_named);
        }
        archive.sort_members(&mut self.members)?;
        Ok(self.members)
    }
}

impl Source {
    /// Copies out the members that each of `wanted` names, and returns them in that order. Each
    /// name is that of a file or a folder, or is a pattern.
    pub fn members(&self, wanted: &[String], request: &Request) -> Result<Vec<Self>> {
        let Some(archive) = self.open_archive(request)? else {
            let problem = format!(
                "cannot look for {} in {}, which is no archive",
                wanted[0], self.name
            );
            return Err(Error::usage(problem).remedy("leave `files` out to read a whole file"));
        };
        let mut selections: Vec<_> = wanted.iter().map(|name| Selection::new(name)).collect();
        let mut unwanted = Vec::new();
        self.for_each_member(archive, request, &mut |name, content| {
            if !selections.iter().any(|selection| selection.wants(name)) {
                unwanted.push(words::printable(name));
                return Ok(());
            }
            let copy = self.copy_out(content, name, 1, request)?;
            for selection in &mut selections {
                if selection.wants(name) {
                    selection.add(copy.clone());
                }
            }
            Ok(())
        })?;

        let mut members = Vec::new();
        for selection in selections {
            if selection.members.is_empty() {
                let name = selection.written;
                return Err(Error::usage(format!("the archive has no file {name}"))
                    .remedy(words::suggest(name, unwanted)));
            }
            members.extend(selection.into_members(self)?);
        }
        Ok(members)
    }

    /// Returns the files in this archive and in any archives within it, or the file itself if it is
    /// no archive.
    pub(crate) fn unpack_all(&self, request: &Request) -> Result<Vec<Self>> {
        let Some(archive) = self.open_archive(request)? else {
            return Ok(vec![self.clone()]);
        };
        let mut members = Vec::new();
        self.for_each_member(archive, request, &mut |name, content| {
            if !is_clutter(name) {
                let full_name = format!("{}/{name}", self.name);
                let mut member = self.copy_out(content, &full_name, 1, request)?;
                member.is_named = false;
                members.push(member);
            }
            Ok(())
        })?;
        self.sort_members(&mut members)?;

        let mut files = Vec::new();
        for member in members {
            files.extend(member.unpack_all(request)?);
            self.check_member_count(files.len())?;
        }
        // To name an archive of one file is to name that file.
        if let [only] = &mut files[..] {
            only.is_named = self.is_named;
        }
        Ok(files)
    }

    /// Returns whether this is a file that often lies beside a corpus, such as a README.
    pub(crate) fn is_clutter(&self) -> bool {
        is_clutter(&self.name)
    }

    /// Refuses a spreadsheet that unpacks too far, before its library unpacks it into memory.
    pub(crate) fn check_zip_size(&self, request: &Request) -> Result<()> {
        let file = self.with_own_budget();
        file.for_each_in_zip(file.open_zip()?, &mut |_, content| {
            file.copy_within_budget(content, &mut io::sink(), request)
        })
    }

    /// Returns `None` if the file is no archive. A spreadsheet is a zip file, but counts as none.
    fn open_archive(&self, request: &Request) -> Result<Option<Archive>> {
        let content = self.open()?;
        if is_zip(&content.head) {
            let file = self.seekable(request)?;
            let zip = file.open_zip()?;
            let is_office_file = zip.index_for_name("[Content_Types].xml").is_some();
            if is_office_file {
                return Ok(None);
            }
            return Ok(Some(Archive::Zip { zip, file }));
        }
        if is_tar(&content.head) {
            return Ok(Some(Archive::Tar(content.stream)));
        }
        Ok(None)
    }

    fn open_zip(&self) -> Result<Zip> {
        ZipArchive::new(BufReader::new(self.file()?)).map_err(|cause| damaged(&self.name, cause))
    }

    fn for_each_member(&self, archive: Archive, request: &Request, visit: OnMember) -> Result<()> {
        match archive {
            Archive::Tar(stream) => self.for_each_in_tar(stream, request, visit),
            Archive::Zip { zip, file } => {
                let repeated = repeated_name(file.file()?, zip.central_directory_start());
                if let Some(name) = repeated.map_err(|cause| self.error(cause))? {
                    return Err(self.two_members_named(&name));
                }
                self.for_each_in_zip(zip, visit)
            }
        }
    }

    fn for_each_in_tar(&self, stream: Stream, request: &Request, visit: OnMember) -> Result<()> {
        let mut tar = tar::Archive::new(stream);
        let entries = tar.entries().map_err(|cause| self.error(cause))?;
        for (count, entry) in (1..).zip(entries) {
            request.stop_if_requested()?;
            self.check_member_count(count)?;
            let entry = entry.map_err(|cause| self.error(cause))?;
            if entry.header().entry_type().is_file() {
                let name = normalize_name(&words::file_name(&entry.path_bytes()));
                let size = entry.size();
                visit(&name, &mut ExactLength(entry.take(size)))?;
            }
        }
        // The compression's checksum comes after the archive's end, and is checked by reading it.
        io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(|cause| self.error(cause))?;
        Ok(())
    }

    fn for_each_in_zip(&self, mut zip: Zip, visit: OnMember) -> Result<()> {
        self.check_member_count(zip.len())?;
        let unreadable = |cause| {
            Error::usage(format!("cannot read {}: {cause}", self.name)).remedy(
                "if it has a password or a rare compression, unpack it first; else replace it",
            )
        };
        for index in 0..zip.len() {
            let mut entry = zip.by_index(index).map_err(unreadable)?;
            if entry.is_file() {
                let name = normalize_name(&entry.name().map_err(unreadable)?);
                visit(&name, &mut entry)?;
            }
        }
        Ok(())
    }

    /// Sorts members by name. Two of one name must be equal, since nothing says which is meant.
    fn sort_members(&self, members: &mut Vec<Self>) -> Result<()> {
        members.sort_by(|one, other| one.name.cmp(&other.name));
        for pair in members.windows(2) {
            if pair[0].name == pair[1].name && pair[0].digest()? != pair[1].digest()? {
                return Err(self.two_members_named(&pair[0].name));
            }
        }
        members.dedup_by(|one, other| one.name == other.name);
        Ok(())
    }

    fn two_members_named(&self, name: &str) -> Error {
        let problem = format!("{} has two different files named {name}", self.name);
        Error::usage(problem).remedy("unpack it, and keep the one that you mean")
    }

    fn check_member_count(&self, count: usize) -> Result<()> {
        if count > limits::MEMBERS {
            let limit = words::number(limits::MEMBERS);
            let problem = format!("{} has over {limit} members", self.name);
            return Err(Error::usage(problem).remedy("unpack it first"));
        }
        Ok(())
    }
}

fn normalize_name(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches("./").to_owned()
}

/// Returns whether a path is one of those that systems and publishers put beside a corpus.
fn is_clutter(path: &str) -> bool {
    let path = path.to_lowercase();
    let file = path.rsplit('/').next().unwrap_or_default();
    let stem = file.trim_end_matches(".txt").trim_end_matches(".md");

    let is_from_system = path.split('/').any(|folder| folder == "__macosx") || stem == "thumbs.db";
    let is_hidden = file.starts_with('.');
    let is_office_lock = file.starts_with("~$");
    let is_documentation = matches!(stem, "readme" | "license" | "licence");
    let is_opus_metadata = file.ends_with(".ids") || file.ends_with(".scores");
    is_from_system || is_hidden || is_office_lock || is_documentation || is_opus_metadata
}

/// A zip file starts with its first member or, if it has none, with its closing record.
fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// Recognises a tar file by its first header's checksum, since the oldest have no signature.
fn is_tar(head: &[u8]) -> bool {
    let Some(block) = head.get(..512) else {
        return false;
    };
    let header = tar::Header::from_byte_slice(block);
    let Ok(stated) = header.cksum() else {
        return false;
    };
    let mut recomputed = header.clone();
    recomputed.set_cksum();
    block.contains(&0) && recomputed.cksum().is_ok_and(|sum| sum == stated)
}

/// A member's bytes. An archive that ends among them is an error, and not a shorter corpus.
struct ExactLength<R>(io::Take<R>);

impl<R: Read> Read for ExactLength<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        let has_ended = length == 0 && !buffer.is_empty();
        if has_ended && self.0.limit() > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(length)
    }
}
