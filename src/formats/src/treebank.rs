//! Cuts a Penn-style treebank into its trees, which may each have one line or many. What is in them is not read here.

use pipe_messages::{Error, Result};

use crate::bytes::Damage;
use crate::row::Take;
use crate::{Fault, Line, Request, Row, Source, limits};

/// The target "language" of a corpus of trees.
pub const TREE: &str = "tree";

pub(crate) fn is_treebank(head: &str) -> bool {
    let starts_a_tree = |line: &str| line.trim_start().starts_with('(');
    head.lines()
        .find(|line| !is_remark(line))
        .is_some_and(starts_a_tree)
}

/// Blank, or a header or comment of some treebank.
fn is_remark(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with(['*', '#', '%', ';', '<'])
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn opens_a_whole_tree(line: &str) -> bool {
    let label = line
        .strip_prefix('(')
        .and_then(|rest| rest.split('(').next());
    label.is_some_and(|label| ["", "TOP", "ROOT"].contains(&label.trim()))
}

/// Lines that belong together, and how many brackets they leave open.
struct Record {
    lines: Line,
    depth: i64,
}

impl Record {
    /// Layout is heeded as well as depth, so that a bracket too many or too few costs one tree.
    fn goes_on_with(&self, line: &str) -> bool {
        let is_inside = self.depth > 0 && !opens_a_whole_tree(line);
        is_inside || !is_remark(line) && indentation(line) > indentation(&self.lines.text)
    }

    /// The whole record, if its brackets do not balance.
    fn trees(&self) -> Vec<(u64, &str)> {
        let (text, mut line) = (&self.lines.text, self.lines.number);
        let (mut trees, mut depth, mut start) = (Vec::new(), 0i64, 0);
        for (place, mark) in text.match_indices(['(', ')']) {
            depth += if mark == "(" { 1 } else { -1 };
            if depth < 0 {
                break;
            } else if depth == 0 {
                let tree = text[start..=place].trim_start();
                line += text[start..place + 1 - tree.len()].matches('\n').count() as u64;
                trees.push((line, tree));
                line += tree.matches('\n').count() as u64;
                start = place + 1;
            }
        }
        if text[start..].trim().is_empty() {
            trees
        } else {
            vec![(self.lines.number, text.trim())]
        }
    }
}

fn records(
    lines: impl Iterator<Item = Result<Line>>,
    file: &str,
    mut take: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let mut open: Option<Record> = None;
    for line in lines {
        let line = line?;
        let depth: i64 = line
            .text
            .bytes()
            .map(|byte| i64::from(byte == b'(') - i64::from(byte == b')'))
            .sum();
        match &mut open {
            Some(record) if record.goes_on_with(&line.text) => {
                record.lines.text.extend(["\n", &line.text]);
                (record.depth, record.lines.intact) =
                    (record.depth + depth, record.lines.intact && line.intact);
                if record.lines.text.len() > limits::RECORD_BYTES {
                    return Err(limits::record_too_large(file, record.lines.number));
                }
            }
            _ => {
                let next = (!is_remark(&line.text)).then_some(Record { lines: line, depth });
                std::mem::replace(&mut open, next).map_or(Ok(()), &mut take)?;
            }
        }
    }
    match open {
        Some(Record { lines, depth: 1.. }) => Err(Error::usage(format!(
            "{file}:{}: this tree is never closed",
            lines.number
        ))
        .remedy("add the missing `)`; if the file was cut short, copy it again")),
        last => last.map_or(Ok(()), take),
    }
}

/// Each row's target is the text of a tree.
pub(crate) fn read(file: &Source, request: &Request, take: Take) -> Result<()> {
    let (lines, origin) = file
        .text(request.hints.encoding(), Damage::InvalidUtf8)?
        .lines();
    records(lines, &file.name, |record| {
        let fault = (!record.lines.intact).then_some(Fault::InvalidUtf8);
        let row = |(line, tree): (_, &str)| {
            Row::new(&file.name, line, Some(String::new()), [tree.to_owned()])
        };
        record
            .trees()
            .into_iter()
            .try_for_each(|tree| take(row(tree).with(fault)))
    })?;
    origin.report_guess(request);
    Ok(())
}

/// For scoring. As in EVALB, a line is a sentence and a blank one has no parse, unless some tree has several lines.
pub fn join_trees(lines: Vec<String>, file: &str) -> Result<Vec<String>> {
    let is_unclosed = |line: &str| line.matches('(').count() > line.matches(')').count();
    if !lines
        .windows(2)
        .any(|two| is_unclosed(&two[0]) && indentation(&two[1]) > indentation(&two[0]))
    {
        return Ok(lines);
    }
    let (numbered, mut trees) = (
        (1..).zip(lines).map(|(number, text)| {
            Ok(Line {
                number,
                text,
                intact: true,
            })
        }),
        vec![],
    );
    records(numbered, file, |record| {
        trees.push(record.lines.text);
        Ok(())
    })?;
    Ok(trees)
}
