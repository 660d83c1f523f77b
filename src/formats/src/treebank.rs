//! Cuts a Penn-style treebank into its trees, each of which may have one line or many.
//!
//! The trees are not parsed here.

use pipe_messages::{Error, Result};

use crate::bytes::Source;
use crate::limits;
use crate::lines::Line;
use crate::request::Request;
use crate::row::{Fault, OnRow, Row};

/// Returns whether a text starts with a tree, after any comments.
pub fn is_treebank(head: &str) -> bool {
    let first_line = head.lines().find(|line| !is_blank_or_comment(line));
    first_line.is_some_and(|line| line.trim_start().starts_with('('))
}

/// Gives a row for each tree. Its target is the tree's text, and its source is empty.
pub fn read(file: &Source, request: &Request, on_row: OnRow) -> Result<()> {
    let (lines, origin) = file.text(request)?.into_lines();
    for_each_block(lines, &file.name, |block| {
        let fault = (!block.lines.intact).then_some(Fault::InvalidUtf8);
        for tree in block.trees() {
            if tree.text.len() > limits::RECORD_BYTES {
                return Err(limits::record_too_large(&file.name, tree.line));
            }
            let target = tree.text.to_owned();
            let row = Row::new(&file.name, tree.line, Some(String::new()), [target]);
            on_row(row.with_fault(fault))?;
        }
        Ok(())
    })?;
    origin.report_guessed_encoding(request);
    Ok(())
}

/// Returns each sentence of a file of trees that is to be scored, with the line where it starts.
///
/// As in EVALB, each line is a sentence and a blank one has no parse. Only if some tree has several
/// lines are the lines joined into trees.
pub fn join_trees(lines: Vec<String>, file: &str) -> Result<Vec<Line>> {
    let has_multi_line_tree = lines.windows(2).any(|pair| {
        unclosed_brackets(&pair[0]) > 0 && indentation(&pair[1]) > indentation(&pair[0])
    });
    let numbered = (1..).zip(lines).map(|(number, text)| Line {
        number,
        text,
        intact: true,
    });
    if !has_multi_line_tree {
        return Ok(numbered.collect());
    }
    let mut trees = Vec::new();
    for_each_block(numbered.map(Ok), file, |block| {
        trees.push(block.lines);
        Ok(())
    })?;
    Ok(trees)
}

/// Consecutive lines that belong together. They are usually one tree, but a line can hold several.
struct Block {
    lines: Line,
    /// The number of brackets that the lines leave open.
    depth: i64,
}

/// The text of a tree, and the line where it starts.
struct Tree<'a> {
    line: u64,
    text: &'a str,
}

impl Block {
    /// Returns whether `line` belongs to this block. Indentation counts as well as depth, so that a
    /// bracket too many or too few costs only one tree.
    fn continues_with(&self, line: &str) -> bool {
        let is_inside_brackets = self.depth > 0 && !starts_with_root(line);
        let is_indented = indentation(line) > indentation(&self.lines.text);
        is_inside_brackets || (is_indented && !is_blank_or_comment(line))
    }

    /// Splits the block into its trees. If its brackets do not balance, all of it is one tree.
    fn trees(&self) -> Vec<Tree<'_>> {
        let text = &self.lines.text;
        let mut trees = Vec::new();
        let mut line = self.lines.number;
        let mut depth = 0;
        let mut start = 0;
        for (offset, bracket) in text.match_indices(['(', ')']) {
            depth += unclosed_brackets(bracket);
            if depth < 0 {
                break;
            }
            if depth == 0 {
                let with_space = &text[start..=offset];
                let tree = with_space.trim_start();
                line += line_breaks(&with_space[..indentation(with_space)]);
                trees.push(Tree { line, text: tree });
                line += line_breaks(tree);
                start = offset + 1;
            }
        }
        if !text[start..].trim().is_empty() {
            return vec![Tree {
                line: self.lines.number,
                text: text.trim(),
            }];
        }
        trees
    }
}

/// Groups `lines` into blocks, and skips the comments between them.
fn for_each_block(
    lines: impl Iterator<Item = Result<Line>>,
    file: &str,
    mut visit: impl FnMut(Block) -> Result<()>,
) -> Result<()> {
    let mut current: Option<Block> = None;
    for line in lines {
        let line = line?;
        let depth = unclosed_brackets(&line.text);
        if let Some(block) = &mut current
            && block.continues_with(&line.text)
        {
            block.lines.append(&line);
            block.depth += depth;
            if block.lines.text.len() > limits::RECORD_BYTES {
                return Err(limits::record_too_large(file, block.lines.number));
            }
            continue;
        }
        if let Some(finished) = current.take() {
            visit(finished)?;
        }
        if !is_blank_or_comment(&line.text) {
            current = Some(Block { lines: line, depth });
        }
    }

    let Some(last) = current else {
        return Ok(());
    };
    if last.depth > 0 {
        let problem = format!("{file}:{}: this tree is never closed", last.lines.number);
        return Err(Error::usage(problem)
            .remedy("add the missing `)`; if the file was cut short, copy it again"));
    }
    visit(last)
}

/// Treebanks differ in how they mark headers and comments, so several marks are accepted.
fn is_blank_or_comment(line: &str) -> bool {
    let line = line.trim_start();
    line.is_empty() || line.starts_with(['*', '#', '%', ';', '<'])
}

/// Returns whether a line starts with the outermost bracket of a tree.
fn starts_with_root(line: &str) -> bool {
    let Some(rest) = line.strip_prefix('(') else {
        return false;
    };
    let label = rest.split('(').next().unwrap_or_default();
    matches!(label.trim(), "" | "TOP" | "ROOT")
}

/// Returns the number of opening brackets less the number of closing ones.
fn unclosed_brackets(text: &str) -> i64 {
    text.bytes()
        .map(|byte| i64::from(byte == b'(') - i64::from(byte == b')'))
        .sum()
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn line_breaks(text: &str) -> u64 {
    text.matches('\n').count() as u64
}
