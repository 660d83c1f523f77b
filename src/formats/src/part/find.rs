//! Decides which of a set's files belong together.

use std::collections::BTreeSet;

use pipe_messages::{Error, Result};

use super::{Part, names};
use crate::bytes::Source;
use crate::detect::guess_format;
use crate::format::Format;
use crate::request::Request;

/// A file that is no archive, with the guess at its format.
struct Candidate {
    file: Source,
    format: Format,
    may_be_text: bool,
}

impl Candidate {
    /// Returns whether the file has a structure that sentences seldom have by chance. Commas do not
    /// count as one.
    fn looks_like_a_table(&self) -> bool {
        matches!(self.format, Format::TSV | Format::Json | Format::WmtXml)
    }

    /// Returns whether the file is to be read by itself when no other file is its second side.
    fn holds_both_sides(&self) -> bool {
        match self.format {
            Format::Text | Format::Unsupported(_) => false,
            Format::TSV | Format::WmtXml => true,
            _ => !self.may_be_text,
        }
    }

    /// Returns the part that reads both sides from this file.
    fn as_whole_part(&self) -> Result<Part> {
        let name = &self.file.name;
        match self.format {
            Format::Text => {
                let problem = format!("{name} is empty, or seems to hold only one side");
                Err(Error::usage(problem).remedy(
                    "name the source's file and then the target's; if it is a table, set its \
                     `delimiter`",
                ))
            }
            Format::Unsupported(description) => {
                Err(Error::usage(format!("{name} is {description}"))
                    .remedy("save it as text, CSV, JSON, Parquet, XLSX, TMX or XLIFF"))
            }
            format => Ok(Part {
                format,
                files: vec![self.file.clone()],
            }),
        }
    }

    /// Returns the part that reads only sources from this file.
    fn as_monolingual_part(&self) -> Result<Part> {
        if self.may_be_text && self.format.is_supported() {
            return Ok(aligned_part([self]));
        }
        let problem = format!("{} is {}", self.file.name, self.format.name());
        Err(Error::usage(problem).remedy("give monolingual text as one sentence a line"))
    }
}

impl Part {
    /// Unpacks any archives among `sources`, and groups all the files into parts.
    ///
    /// Apart from clutter such as a README, each file is in a part or is reported as left out.
    pub fn find(sources: &[Source], request: &Request) -> Result<Vec<Self>> {
        let files = unpack(sources, request)?;
        let candidates = guess_formats(files, request)?;
        if request.wants_trees() {
            return treebank_parts(candidates, request).map(without_aliases);
        }
        let parts = if request.is_monolingual() {
            let parts = candidates.iter().map(Candidate::as_monolingual_part);
            parts.collect::<Result<_>>()?
        } else {
            match &candidates[..] {
                [only] => vec![only.as_whole_part()?],
                [source, target] if are_two_sides(source, target) => {
                    warn_if_tables(source, target, request);
                    vec![aligned_part([source, target])]
                }
                _ => group(&candidates, request)?,
            }
        };
        if parts.is_empty() {
            let languages = request.both_languages();
            let name = sources.first().map_or("the set", |source| &source.name);
            let problem = format!("found no pairs of {languages} in or beside {name}");
            return Err(Error::usage(problem)
                .remedy("name the source's file and then the target's in `files`"));
        }
        Ok(without_aliases(parts))
    }
}

/// Leaves out each part that a folder or a pattern reached a second time, through a link.
fn without_aliases(mut parts: Vec<Part>) -> Vec<Part> {
    let is_named = |part: &Part| part.files.iter().any(|file| file.is_named);
    let real_paths =
        |part: &Part| Vec::from_iter(part.files.iter().map(|file| file.real_path.clone()));
    let named_parts = parts.iter().filter(|part| is_named(part));
    let mut seen: BTreeSet<_> = named_parts.map(real_paths).collect();
    parts.retain(|part| is_named(part) || seen.insert(real_paths(part)));
    parts
}

/// Replaces each archive with its files. A folder or a pattern adds no clutter, and no file twice.
fn unpack(sources: &[Source], request: &Request) -> Result<Vec<Source>> {
    let named = sources.iter().filter(|source| source.is_named);
    let mut seen: BTreeSet<_> = named.map(|source| &source.name).collect();
    let mut files = Vec::new();
    for source in sources {
        let is_new = seen.insert(&source.name);
        if source.is_named || (is_new && !source.is_clutter()) {
            files.extend(source.unpack_all(request)?);
        }
    }
    Ok(files)
}

/// Guesses each file's format. An unreadable file is left out, unless it seems to be wanted.
fn guess_formats(files: Vec<Source>, request: &Request) -> Result<Vec<Candidate>> {
    let is_only_file = files.len() == 1;
    let mut candidates = Vec::new();
    for file in files {
        match guess_format(&file, request) {
            Ok(guess) => candidates.push(Candidate {
                file,
                format: guess.format,
                may_be_text: guess.may_be_text,
            }),
            Err(error) => {
                if file.is_named || is_only_file || names::tells_a_side(&file.name, request) {
                    return Err(error);
                }
                request.progress.warn(&format!("left out: {error}"));
            }
        }
    }
    Ok(candidates)
}

fn treebank_parts(candidates: Vec<Candidate>, request: &Request) -> Result<Vec<Part>> {
    const REMEDY: &str = "give Penn-style trees, such as ( (S (NP (PRP It)) (VP (VBD ran))) ); \
                          a `decode` step's are STEP:text";
    let is_treebank = |candidate: &Candidate| candidate.format == Format::Treebank;
    let has_treebank = candidates.iter().any(is_treebank);
    let mut parts = Vec::new();
    for candidate in candidates {
        let name = &candidate.file.name;
        if is_treebank(&candidate) {
            parts.push(candidate.as_whole_part()?);
        } else if candidate.file.is_named || !has_treebank {
            return Err(Error::usage(format!("{name} does not start with a tree")).remedy(REMEDY));
        } else {
            let warning = format!("left out {name}, which does not start with a tree");
            request.progress.warn(&warning);
        }
    }
    if parts.is_empty() {
        return Err(Error::usage("found no trees").remedy(REMEDY));
    }
    Ok(parts)
}

/// Returns whether a set's only two files are its source and its target.
///
/// They are if the user named both, unless one is surely a table and the other can be one too.
fn are_two_sides(one: &Candidate, other: &Candidate) -> bool {
    // A first line such as `source, target` passes for a header, but the plain text in the other
    // file shows that it is a sentence.
    let is_false_table = |table: &Candidate, text: &Candidate| {
        matches!(table.format, Format::Delimited(_) | Format::Json)
            && text.may_be_text
            && text.format != Format::TSV
    };
    let are_named = one.file.is_named && other.file.is_named;
    let may_be_texts = one.may_be_text && other.may_be_text;
    are_named && (may_be_texts || is_false_table(one, other) || is_false_table(other, one))
}

/// Warns if two files that are read as the sides could have been meant as tables.
fn warn_if_tables(source: &Candidate, target: &Candidate, request: &Request) {
    let both_look_so = source.looks_like_a_table() && target.looks_like_a_table();
    if both_look_so || !source.may_be_text || !target.may_be_text {
        request.progress.warn(&format!(
            "{} and {} were read as two sides; for two tables, set `format`",
            source.file.name, target.file.name
        ));
    }
}

/// Groups any number of files: texts are paired by their names, and tables stand alone.
fn group(candidates: &[Candidate], request: &Request) -> Result<Vec<Part>> {
    let (texts, mut remaining): (Vec<&Candidate>, Vec<&Candidate>) = candidates
        .iter()
        .partition(|candidate| candidate.may_be_text);
    let text_names: Vec<&str> = texts.iter().map(|text| &*text.file.name).collect();
    let pairs = names::pair(&text_names, request);

    // Texts that the user listed are aligned in that order if there are two, or if those of a dev
    // or test set do not all pair up, which means that some are further references.
    let is_listed_text = |text: &&Candidate| text.file.is_named && !text.looks_like_a_table();
    let has_unpaired = texts.len() > 2 * pairs.len();
    let has_references = texts.len() > 2 && request.for_scoring && has_unpaired;
    let mut parts = Vec::new();
    if texts.iter().all(is_listed_text) && (texts.len() == 2 || has_references) {
        parts.push(aligned_part(texts));
    } else {
        for &[source, target] in &pairs {
            parts.push(aligned_part([texts[source], texts[target]]));
        }
        let paired: BTreeSet<usize> = pairs.into_iter().flatten().collect();
        for (index, text) in texts.into_iter().enumerate() {
            if !paired.contains(&index) {
                remaining.push(text);
            }
        }
    }

    for candidate in remaining {
        parts.extend(unpaired_part(candidate, request)?);
    }
    parts.sort_by_key(|part| (part.files[0].origin, part.files[0].name.clone()));
    Ok(parts)
}

/// Returns the part for a file that has no partner, or `None` if the file is left out.
fn unpaired_part(candidate: &Candidate, request: &Request) -> Result<Option<Part>> {
    let Source { name, is_named, .. } = &candidate.file;
    if candidate.holds_both_sides() || (*is_named && candidate.format != Format::Text) {
        return candidate.as_whole_part().map(Some);
    }
    if *is_named || (candidate.format.is_supported() && names::tells_a_side(name, request)) {
        let [source, target] = request.languages;
        let problem = format!("{name} holds one side, and no file's name fits it as the other");
        let remedy =
            format!("name them alike, as x.{source} and x.{target}, or give each pair a set");
        return Err(Error::usage(problem).remedy(remedy));
    }
    if let Format::Unsupported(description) = candidate.format
        && !candidate.may_be_text
    {
        let warning = format!("left out {name}, which is {description}");
        request.progress.warn(&warning);
        return Ok(None);
    }
    let note = format!("left out {name}, which is no table and names neither language");
    request.progress.note(&note);
    Ok(None)
}

/// Returns the part that reads one side from each of `sides`.
fn aligned_part<'a>(sides: impl IntoIterator<Item = &'a Candidate>) -> Part {
    Part {
        format: Format::Text,
        files: sides.into_iter().map(|side| side.file.clone()).collect(),
    }
}
