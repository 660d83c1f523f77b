//! Files that each hold one side, as lines or as SGML segments.

use std::path::Path;

use encoding_rs::UTF_8;
use pipe_messages::{Error, Result, words};

use crate::bytes::{Damage, Text, TextOrigin};
use crate::row::Take;
use crate::sgml::{self, Sgml};
use crate::{Fault, Line, Request, Row, Source};

struct Side {
    segments: Box<dyn Iterator<Item = Result<Line>>>,
    origin: TextOrigin,
}

impl Side {
    fn new(text: Text) -> Self {
        let is_sgml = sgml::is_sgml(&text.head.as_bytes()[..text.head.len().min(1024)]);
        let (lines, origin) = text.lines();
        Self {
            segments: if is_sgml {
                Box::new(Sgml::new(lines, &origin.name))
            } else {
                Box::new(lines)
            },
            origin,
        }
    }
}

/// Every sentence of a small Unicode file.
pub fn read_all(path: &Path) -> Result<Vec<String>> {
    let name = path.display().to_string();
    let side =
        Side::new(Source::new(path, &name, true, 0)?.text(Some(UTF_8), Damage::InvalidUtf8)?);
    side.segments.map(|line| line?.into_intact(&name)).collect()
}

/// `files` are the source, the target unless the text is monolingual, and further references.
pub fn read(files: &[Source], request: &Request, take: Take) -> Result<()> {
    let open = |file: &Source| {
        file.text(request.hints.encoding(), Damage::InvalidUtf8)
            .map(Side::new)
    };
    let mut sides: Vec<_> = files.iter().map(open).collect::<Result<_>>()?;
    let (mut pairs, mut lines) = (0, Vec::new());
    loop {
        for side in &mut sides {
            lines.push(side.segments.next().transpose()?);
        }
        if lines.iter().any(Option::is_none) {
            sides
                .iter()
                .for_each(|side| side.origin.report_guess(request));
            return check_ends(sides, lines, pairs);
        }
        let damaged = lines
            .iter()
            .flatten()
            .zip(files)
            .find(|(line, _)| !line.intact);
        if let Some((line, file)) = damaged.filter(|_| request.for_scoring) {
            return Err(crate::lines::not_utf8(&file.name, line.number));
        }
        let (fault, number) = (
            damaged.map(|_| Fault::InvalidUtf8),
            lines[0].as_ref().map_or(0, |line| line.number),
        );
        let no_target = (files.len() == 1).then(String::new);
        let mut texts = lines
            .drain(..)
            .flatten()
            .map(|line| line.text)
            .chain(no_target);
        take(Row::new(&files[0].name, number, texts.next(), texts).with(fault))?;
        pairs += 1;
    }
}

/// `next` has what each side gave when the first of them ended.
fn check_ends(sides: Vec<Side>, next: Vec<Option<Line>>, pairs: u64) -> Result<()> {
    let (mut counts, mut only_blanks) = (Vec::new(), true);
    for (side, next) in sides.into_iter().zip(next) {
        let mut count = pairs;
        for line in next.map(Ok).into_iter().chain(side.segments) {
            only_blanks &= line?.text.trim().is_empty();
            count += 1;
        }
        counts.push((side.origin.name, count));
    }
    // Editors leave blank lines at the end of a file, and they shift no pair.
    if counts.iter().all(|(_, count)| *count == pairs) || only_blanks && pairs > 0 {
        return Ok(());
    }
    Err(sides_differ(counts))
}

pub fn sides_differ(files: impl IntoIterator<Item = (impl std::fmt::Display, u64)>) -> Error {
    let counts: Vec<_> = files
        .into_iter()
        .map(|(name, n)| format!("{name} has {}", words::count(n, "line")))
        .collect();
    Error::usage(format!(
        "the sides differ in length: {}",
        counts.join(", and ")
    ))
    .remedy("line N of one file must translate line N of the other")
}
