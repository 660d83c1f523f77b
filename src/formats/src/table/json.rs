//! JSON Lines and JSON arrays. Records are cut here and parsed one at a time, so that a bad one costs only itself.

use std::io::{BufRead, Bytes};

use pipe_messages::{Error, Result};
use serde_json::Value;

use super::columns::Columns;
use super::content::Cells;
use super::{Record, SAMPLE};
use crate::bytes::{Damage, read_error};
use crate::row::Take;
use crate::{Fault, Request, Source, limits};

/// By the start of an object with a name in it, or of a list of lists.
pub fn is_json(head: &str) -> bool {
    let head = after_remarks(head);
    let start: String = head
        .chars()
        .filter(|mark| !mark.is_whitespace())
        .take(4)
        .collect();
    ["{\"", "[{\"", "[[\"", "[{}", "{}"]
        .iter()
        .any(|known| start.starts_with(known))
        || start == "[]"
        || is_list_a_line(head)
}

/// People type `//` comments, and copy Markdown's fences.
fn is_remark(line: &[u8]) -> bool {
    line.starts_with(b"//") || line.starts_with(b"```")
}

fn after_remarks(mut text: &str) -> &str {
    while is_remark(text.trim_start().as_bytes()) {
        text = text
            .trim_start()
            .split_once('\n')
            .map_or("", |(_, rest)| rest);
    }
    text
}

fn is_list_a_line(head: &str) -> bool {
    serde_json::from_str::<[String; 2]>(head.trim_start().lines().next().unwrap_or_default())
        .is_ok()
}

pub fn names_both_sides(head: &str, request: &Request) -> bool {
    let sample: Vec<_> = Items::new(head.as_bytes(), head, "")
        .map_while(Result::ok)
        .take(SAMPLE)
        .collect();
    !matches!(
        Columns::find(&names(&sample), &|_| true, "", request),
        Ok(None)
    )
}

pub fn read(file: &Source, request: &Request, take: Take) -> Result<()> {
    let text = file.text(request.hints.encoding(), Damage::InvalidUtf8)?;
    let (mut items, name) = (Items::new(text.reader, &text.head, &file.name), &file.name);
    let (mut sample, mut bytes) = (Vec::new(), 0);
    while sample.len() < SAMPLE && bytes < limits::RECORD_BYTES {
        let Some(item) = items.next().transpose()? else {
            break;
        };
        bytes += item.bytes;
        sample.push(item);
    }
    let owned: Vec<String> = names(&sample).into_iter().map(str::to_owned).collect();
    let names: Vec<&str> = owned.iter().map(String::as_str).collect();
    let (is_empty, has_lists) = (sample.is_empty(), names.first() == Some(&"1"));
    let is_one_table = sample.len() == 1
        && names
            .iter()
            .any(|name| name.split('.').any(|part| part == "1"));
    let sample: Vec<_> = sample
        .into_iter()
        .map(|item| item.into_record(&names))
        .collect();
    let columns = Columns::require(
        &names,
        &|column| Cells::of(&sample, column).are_sentences(),
        name,
        request,
    );
    let records = sample
        .into_iter()
        .map(Ok)
        .chain(items.map(|item| Ok(item?.into_record(&names))));
    if has_lists || is_empty {
        super::read_grid(records, name, false, request, take)?;
    } else {
        let one_object = || {
            Error::usage(format!("{name} is one object that holds all rows"))
                .remedy("save it as JSON Lines or an array, with an object for each pair: orient=\"records\" in pandas")
        };
        let columns = columns.map_err(|error| if is_one_table { one_object() } else { error })?;
        records
            .into_iter()
            .try_for_each(|record: Result<_>| take(columns.row(record?, name, request)))?;
    }
    text.origin.report_guess(request);
    Ok(())
}

/// Every field that some record has.
fn names(sample: &[Item]) -> Vec<&str> {
    let mut seen = std::collections::BTreeSet::new();
    let all = sample
        .iter()
        .filter(|item| item.fault != Some(Fault::Malformed))
        .flat_map(|item| &item.fields)
        .map(|(name, _)| name.as_str());
    all.filter(|name| seen.insert(*name))
        .take(limits::COLUMNS)
        .collect()
}

struct Item {
    line: u64,
    bytes: usize,
    /// A nested one is named `outer.inner`, and a list's items are numbered from 1.
    fields: Vec<(String, String)>,
    fault: Option<Fault>,
}

impl Item {
    fn parse(bytes: &[u8], line: u64) -> Self {
        let (text, mut fields) = (String::from_utf8_lossy(bytes), Vec::new());
        let value = serde_json::from_str::<Value>(&text).ok();
        // Python writes a missing number so.
        let value =
            value.or_else(|| serde_json::from_str(&text.replace("\": NaN", "\": null")).ok());
        let value = value.filter(|value| value.is_object() || value.is_array());
        let fault = match (&value, &text) {
            (None, _) => Some(Fault::Malformed),
            (_, std::borrow::Cow::Owned(_)) => Some(Fault::InvalidUtf8),
            _ => None,
        };
        match value {
            Some(value) => flatten(String::new(), value, &mut fields),
            // The dropped row shows it as both sides.
            None => fields.push((String::new(), text.into_owned())),
        }
        Self {
            line,
            bytes: bytes.len(),
            fields,
            fault,
        }
    }

    fn into_record(self, names: &[&str]) -> Record {
        let mut cells = vec![None; names.len()];
        for (name, text) in self.fields {
            match names
                .iter()
                .position(|known| known.eq_ignore_ascii_case(&name))
            {
                _ if self.fault == Some(Fault::Malformed) => {
                    cells.fill(Some(text.chars().take(1000).collect()))
                }
                Some(column) => cells[column] = Some(text),
                None => {}
            }
        }
        Record {
            line: self.line,
            cells,
            fault: self.fault,
        }
    }
}

fn flatten(name: String, value: Value, fields: &mut Vec<(String, String)>) {
    let below = |inner: &str| {
        if name.is_empty() {
            inner.to_owned()
        } else {
            format!("{name}.{inner}")
        }
    };
    match value {
        _ if fields.len() >= limits::COLUMNS || name.len() > 1000 => {}
        Value::Null => {}
        Value::String(text) => fields.push((name, text)),
        Value::Object(table) => table
            .into_iter()
            .for_each(|(inner, value)| flatten(below(&inner), value, fields)),
        Value::Array(items) => (1..)
            .zip(items)
            .for_each(|(n, value)| flatten(below(&n.to_string()), value, fields)),
        other => fields.push((name, other.to_string())),
    }
}

/// Cuts a stream into records by its brackets.
struct Items<'a, R> {
    bytes: Bytes<R>,
    file: &'a str,
    line: u64,
    /// In JSON Lines, a line's end also ends a record that lacks a bracket or a quote.
    one_a_line: bool,
    /// Whether the records lie in an array, and whether it is open now.
    in_array: (bool, bool),
}

impl<'a, R: BufRead> Items<'a, R> {
    fn new(reader: R, head: &str, file: &'a str) -> Self {
        let head = after_remarks(head);
        let lines = || head.lines().map(str::trim).filter(|line| !line.is_empty());
        let is_array = head.trim_start().starts_with('[') && !is_list_a_line(head);
        let one_a_line = !is_array
            && lines()
                .take(2)
                .any(|line| line.starts_with(['{', '[']) && line.ends_with(['}', ']']));
        Self {
            bytes: reader.bytes(),
            file,
            line: 1,
            one_a_line,
            in_array: (is_array, false),
        }
    }

    fn read(&mut self) -> Result<Option<Item>> {
        let (mut record, mut first_line) = (Vec::new(), self.line);
        let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
        while let Some(byte) = self
            .bytes
            .next()
            .transpose()
            .map_err(|cause| read_error(self.file, cause))?
        {
            self.line += u64::from(byte == b'\n');
            let (outside, is_remark) = (depth == 0 && !in_string, is_remark(&record));
            match byte {
                b'\n' if is_remark => record.clear(),
                b'\n' if self.one_a_line && !record.is_empty() => break,
                _ if is_remark => record.push(byte),
                // Between records: space, commas, a BOM, and the array's own brackets.
                b' ' | b'\t' | b'\r' | b'\n' | b',' | 0xef | 0xbb | 0xbf if record.is_empty() => {
                    continue;
                }
                b'[' if outside && self.in_array == (true, false) => self.in_array.1 = true,
                b']' if outside && self.in_array.1 => {
                    self.in_array.1 = false;
                    if !record.is_empty() {
                        break;
                    }
                }
                b',' if outside && !self.one_a_line => break,
                _ => {
                    first_line = if record.is_empty() {
                        self.line
                    } else {
                        first_line
                    };
                    record.push(byte);
                    match byte {
                        _ if escaped => escaped = false,
                        b'\\' => escaped = in_string,
                        b'"' => in_string = !in_string,
                        _ if in_string => {}
                        b'{' | b'[' => depth += 1,
                        b'}' | b']' if depth == 1 && !self.one_a_line => {
                            return Ok(Some(Item::parse(&record, first_line)));
                        }
                        b'}' | b']' => depth = depth.saturating_sub(1),
                        _ => {}
                    }
                }
            }
            if depth > limits::DEPTH {
                return Err(limits::too_deep(self.file, self.line));
            } else if record.len() > limits::RECORD_BYTES {
                return Err(limits::record_too_large(self.file, first_line));
            }
        }
        if !self.one_a_line && (depth > 0 || in_string || record.is_empty() && self.in_array.1) {
            return Err(Error::usage(format!(
                "{}:{first_line}: the JSON that starts here never ends",
                self.file
            ))
            .remedy("the file is cut short, or lacks a quote or a bracket; mend or replace it"));
        }
        Ok((!record.is_empty() && !is_remark(&record)).then(|| Item::parse(&record, first_line)))
    }
}

impl<R: BufRead> Iterator for Items<'_, R> {
    type Item = Result<Item>;

    fn next(&mut self) -> Option<Result<Item>> {
        self.read().transpose()
    }
}
