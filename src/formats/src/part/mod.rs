//! Finds which files belong together.

mod names;

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use pipe_messages::{Error, Result};

use crate::format::{Format, Guess};
use crate::row::Take;
use crate::table::{delimited, json, parquet, xlsx};
use crate::{Fault, Request, Row, Source, aligned, lines, treebank, xml};

/// One file that holds both sides, or a file for each.
pub struct Part {
    format: Format,
    pub files: Vec<Source>,
}

impl Part {
    /// Unpacks archives, and accounts for every file: it is in a part, or is reported as left out.
    pub fn find(sources: &[Source], request: &Request) -> Result<Vec<Self>> {
        let mut files = Vec::new();
        // A folder or a pattern adds no file twice.
        let mut seen: BTreeSet<_> = sources
            .iter()
            .filter(|source| source.is_named)
            .map(|source| &source.name)
            .collect();
        for source in sources
            .iter()
            .filter(|source| source.is_named || !source.is_clutter() && seen.insert(&source.name))
        {
            files.extend(source.leaves(request)?);
        }
        let is_alone = files.len() == 1;
        let mut guesses = Vec::new();
        for file in files {
            match Format::guess(&file, request) {
                Ok(guess) => guesses.push((file, guess)),
                Err(error)
                    if file.is_named || is_alone || names::side(&file.name, request).is_some() =>
                {
                    return Err(error);
                }
                Err(error) => request.progress.warn(&format!("left out: {error}")),
            }
        }
        if request.wants_trees() {
            return Self::treebanks(guesses, request);
        }
        let parts = match &guesses[..] {
            _ if request.is_monolingual() => {
                guesses.iter().map(Self::alone).collect::<Result<_>>()?
            }
            [(file, guess)] => vec![Self::whole(file, guess.format)?],
            [(source, one), (target, other)]
                if source.is_named && target.is_named && are_sides(*one, *other) =>
            {
                if [one, other].iter().all(|guess| is_table(guess))
                    || !one.may_be_text
                    || !other.may_be_text
                {
                    let names = format!("{} and {}", source.name, target.name);
                    request.progress.warn(&format!(
                        "{names} were read as two sides; for two tables, set `format`"
                    ));
                }
                vec![Self::aligned(vec![source.clone(), target.clone()])]
            }
            _ => Self::sort_out(guesses, request)?,
        };
        if parts.is_empty() {
            let name = sources.first().map_or("the set", |source| &source.name);
            return Err(Error::usage(format!(
                "found no pairs of {} in or beside {name}",
                request.both_languages()
            ))
            .remedy("name the source's file and then the target's in `files`"));
        }
        Ok(parts)
    }

    fn treebanks(guesses: Vec<(Source, Guess)>, request: &Request) -> Result<Vec<Self>> {
        let (trees, others): (Vec<_>, Vec<_>) = guesses
            .into_iter()
            .partition(|(_, guess)| guess.format == Format::Treebank);
        let remedy = "give Penn-style trees, such as ( (S (NP (PRP It)) (VP (VBD ran))) ); a `decode` step's are STEP:text";
        for (file, _) in others {
            if file.is_named || trees.is_empty() {
                return Err(
                    Error::usage(format!("{} does not start with a tree", file.name))
                        .remedy(remedy),
                );
            }
            request.progress.warn(&format!(
                "left out {}, which does not start with a tree",
                file.name
            ));
        }
        let parts: Vec<_> = trees
            .into_iter()
            .map(|(file, Guess { format, .. })| Self {
                format,
                files: vec![file],
            })
            .collect();
        if parts.is_empty() {
            Err(Error::usage("found no trees").remedy(remedy))
        } else {
            Ok(parts)
        }
    }

    fn alone((file, guess): &(Source, Guess)) -> Result<Self> {
        if guess.may_be_text && !matches!(guess.format, Format::Unsupported(_)) {
            return Ok(Self::aligned(vec![file.clone()]));
        }
        Err(
            Error::usage(format!("{} is {}", file.name, guess.format.name()))
                .remedy("give monolingual text as one sentence a line"),
        )
    }

    fn aligned(files: Vec<Source>) -> Self {
        Self {
            format: Format::Text,
            files,
        }
    }

    fn whole(file: &Source, format: Format) -> Result<Self> {
        match format {
            Format::Text => Err(Error::usage(format!("{} is empty, or seems to hold only one side", file.name))
                .remedy("name the source's file and then the target's; if it is a table, set its `delimiter`")),
            Format::Unsupported(what) => Err(Error::usage(format!("{} is {what}", file.name))
                .remedy("save it as text, CSV, JSON, Parquet, XLSX, TMX or XLIFF")),
            format => Ok(Self { format, files: vec![file.clone()] }),
        }
    }

    fn sort_out(guesses: Vec<(Source, Guess)>, request: &Request) -> Result<Vec<Self>> {
        let (texts, wholes): (Vec<_>, Vec<_>) = guesses
            .into_iter()
            .partition(|(_, guess)| guess.may_be_text);
        let candidates: Vec<_> = texts.iter().map(|(file, _)| file).collect();
        let pairs = names::pair(&candidates, request);
        let is_single = |place: &usize| !pairs.iter().any(|pair| pair.contains(place));
        let singles: Vec<_> = (0..texts.len())
            .filter(is_single)
            .map(|place| &texts[place])
            .collect();
        let are_references = texts.len() >= 2
            && texts
                .iter()
                .all(|(file, guess)| file.is_named && !is_table(guess))
            && (texts.len() == 2 || request.for_scoring && !singles.is_empty());
        let mut parts = Vec::new();
        if are_references {
            parts.push(Self::aligned(candidates.into_iter().cloned().collect()));
        } else {
            parts.extend(
                pairs
                    .iter()
                    .map(|pair| Self::aligned(pair.map(|place| candidates[place].clone()).into())),
            );
        }
        for (file, guess) in wholes
            .iter()
            .chain(singles.into_iter().filter(|_| !are_references))
        {
            let is_readable = !matches!(guess.format, Format::Unsupported(_));
            let holds_both = if guess.format == Format::Json {
                !guess.may_be_text
            } else {
                is_table(guess)
            };
            if is_readable && (!guess.may_be_text || holds_both)
                || file.is_named && guess.format != Format::Text
            {
                parts.push(Self::whole(file, guess.format)?);
            } else if file.is_named || is_readable && names::side(&file.name, request).is_some() {
                let [source, target] = request.languages;
                return Err(Error::usage(format!(
                    "{} holds one side, and no file's name fits it as the other",
                    file.name
                ))
                .remedy(format!(
                    "name them alike, as x.{source} and x.{target}, or give each pair a set"
                )));
            } else {
                request.progress.note(&format!(
                    "left out {}, which is no table and names neither language",
                    file.name
                ));
            }
        }
        parts.sort_by_key(|part| (part.files[0].origin, part.files[0].name.clone()));
        Ok(parts)
    }

    /// Gives a row for every record.
    pub fn read(&self, request: &Request, take: Take) -> Result<()> {
        let mut checked = |row: Row| match row.fault.filter(|_| request.for_scoring) {
            Some(Fault::InvalidUtf8) => Err(lines::not_utf8(&row.file, row.line)),
            Some(Fault::Malformed) => Err(Error::usage(format!(
                "{}:{}: this row is malformed",
                row.file, row.line
            ))
            .remedy("mend its quotes, fields or entities: dev and test rows are never dropped")),
            _ => take(row),
        };
        let file = &self.files[0];
        match self.format {
            Format::Text | Format::Unsupported(_) => {
                aligned::read(&self.files, request, &mut checked)
            }
            Format::Delimited(delimiter) => delimited::read(file, delimiter, request, &mut checked),
            Format::Json => json::read(file, request, &mut checked),
            Format::Parquet => parquet::read(file, request, &mut checked),
            Format::Xlsx => xlsx::read(file, request, &mut checked),
            Format::Tmx => xml::tmx::read(file, request, &mut checked),
            Format::Xliff => xml::xliff::read(file, request, &mut checked),
            Format::WmtXml => xml::wmt::read(file, request, &mut checked),
            Format::Treebank => treebank::read(file, request, &mut checked),
        }
    }
}

/// As opposed to sentences that have commas.
fn is_table(guess: &Guess) -> bool {
    matches!(
        guess.format,
        Format::Delimited(b'\t') | Format::Json | Format::WmtXml
    )
}

/// Two named files are source and target, unless one is surely a table and the other can be one.
fn are_sides(one: Guess, other: Guess) -> bool {
    let is_overruled = |sure: Guess, unsure: Guess| {
        let has_tabs = unsure.format == Format::Delimited(b'\t');
        matches!(sure.format, Format::Delimited(_) | Format::Json)
            && unsure.may_be_text
            && !has_tabs
    };
    one.may_be_text && other.may_be_text || is_overruled(one, other) || is_overruled(other, one)
}

impl Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.files.iter().map(|file| &*file.name).collect();
        write!(
            formatter,
            "{} ({})",
            names.join(" and "),
            self.format.name()
        )
    }
}
