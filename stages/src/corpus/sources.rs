//! Finds the files that a set reads: downloads, other steps' outputs, the user's own files, or
//! members of an archive among those.
//!
//! Each file is given its *origin*, which is the index of the list entry that it comes from. That
//! is how `[SOURCE, TARGET]` tells the two sides apart.

use std::path::Path;

use pipe_contract::Job;
use pipe_formats::{Request, Source};
use pipe_messages::{Error, Result};

use super::named_set::NamedSet;

/// Returns the files of `set`. Members of archives are unpacked into `request.scratch`.
pub fn find(set: NamedSet, job: &Job, request: &Request) -> Result<Vec<Source>> {
    let mut files = downloads(set, job)?;
    files.extend(step_outputs(set, job)?);
    files.extend(local_files(set, job)?);
    let Some(wanted) = set.settings.members() else {
        return Ok(files);
    };

    let has_one_member_each = set.settings.downloads().len() > 1;
    let mut members = Vec::new();
    for (index, archive) in files.iter().enumerate() {
        let wanted_here = if has_one_member_each {
            &wanted[index..=index]
        } else {
            wanted
        };
        members.extend(archive.members(wanted_here, request)?);
    }
    Ok(members)
}

/// Returns a file that the set names by itself, and that therefore must not be passed over.
pub fn named_file(path: &Path, name: &str, origin: usize) -> Result<Source> {
    let is_named = true;
    Source::new(path, name, is_named, origin)
}

fn downloads(set: NamedSet, job: &Job) -> Result<Vec<Source>> {
    let mut files = Vec::new();
    for (origin, name) in set.settings.downloads().iter().enumerate() {
        files.push(named_file(job.input(name), name, origin)?);
    }
    Ok(files)
}

fn step_outputs(set: NamedSet, job: &Job) -> Result<Vec<Source>> {
    let mut files = Vec::new();
    for (origin, input) in set.step_inputs().iter().enumerate() {
        let path = job.input(&input.name);
        if path.is_dir() {
            return Err(Error::usage("that step's output is a folder")
                .remedy("name a file or table as STEP:OUTPUT"));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        files.push(named_file(path, &name, origin)?);
    }
    Ok(files)
}

fn local_files(set: NamedSet, job: &Job) -> Result<Vec<Source>> {
    let mut files = Vec::new();
    for (origin, entry) in set.local_files().iter().enumerate() {
        for (name, path) in job.local_files(&entry.setting, &entry.written) {
            // A file that was only found in a folder or by a pattern may be passed over.
            let is_named = *name == entry.written;
            files.push(Source::new(path, name, is_named, origin)?);
        }
    }
    Ok(files)
}
