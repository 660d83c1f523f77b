//! Reads a pipeline file, or one `--set`, as a [`Definition`].

use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};
use pipe_messages::{Error, Result, words};
use serde_json::{Map, Number, Value};
use toml::de::{DeTable, DeValue};

use crate::definition::{Definition, Origin};

pub fn parse_file(bytes: &[u8], source: &str, folder: &Path) -> Result<Definition> {
    // Notepad saves UTF-16 and Windows-1252 too. A BOM overrules the guess.
    let is_utf8 = bytes.utf8_chunks().all(|run| run.invalid().is_empty());
    let has_utf8 = bytes.utf8_chunks().any(|run| !run.valid().is_ascii());
    let (text, _, damaged) = if is_utf8 || has_utf8 {
        UTF_8
    } else {
        WINDOWS_1252
    }
    .decode(bytes);
    if damaged {
        let line = line_at(text.as_bytes(), text.find('\u{fffd}').unwrap_or(0));
        return Err(Error::usage(format!("{source}:{line}: this is not UTF-8"))
            .remedy("save the pipeline file as UTF-8"));
    }
    let text = if text.contains('\n') {
        text
    } else {
        text.replace('\r', "\n").into()
    };
    parse(
        &text,
        Origin {
            source: source.to_owned(),
            line: Some(1),
            folder: folder.into(),
        },
    )
}

/// `STEP.KEY=VALUE`, where the value is TOML, or else a string.
pub fn parse_override(written: &str, folder: &Path) -> Result<Definition> {
    let origin = Origin {
        source: format!("--set {}", words::printable(written)),
        line: None,
        folder: folder.into(),
    };
    let malformed = || {
        Error::usage(format!("{origin}: this is not STEP.KEY=VALUE"))
            .remedy("write --set decode.beam=2")
    };
    let (path, value) = written.split_once('=').ok_or_else(malformed)?;
    if path.contains(['\n', '#']) || DeTable::parse(&format!("{path} = 0")).is_err() {
        return Err(malformed());
    }
    let is_toml = DeValue::parse(value.trim()).is_ok();
    let value = if is_toml {
        value.to_owned()
    } else {
        toml::Value::from(value).to_string()
    };
    parse(&format!("{path} = {value}"), origin)
}

fn parse(text: &str, origin: Origin) -> Result<Definition> {
    let mut reader = Reader {
        text,
        origin,
        definition: Definition::default(),
    };
    let table = DeTable::parse(text).map_err(|cause| {
        let origin = reader.origin_at(cause.span().map_or(0, |span| span.start));
        let line = origin
            .line
            .and_then(|line| text.lines().nth(line - 1))
            .unwrap_or_default();
        let excerpt: String = line.trim().chars().take(80).collect();
        Error::usage(format!("{origin}: {}", cause.message().trim())).remedy(format!(
            "correct the TOML at `{}`",
            words::printable(&excerpt)
        ))
    })?;
    reader.definition.tables = reader.table(table.get_ref(), "")?;
    Ok(reader.definition)
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text
        .iter()
        .take(offset)
        .filter(|byte| **byte == b'\n')
        .count()
}

struct Reader<'a> {
    text: &'a str,
    origin: Origin,
    definition: Definition,
}

impl Reader<'_> {
    fn origin_at(&self, offset: usize) -> Origin {
        Origin {
            line: self
                .origin
                .line
                .map(|_| line_at(self.text.as_bytes(), offset)),
            ..self.origin.clone()
        }
    }

    fn table(&mut self, table: &DeTable, prefix: &str) -> Result<Map<String, Value>> {
        let mut values = Map::new();
        for (name, value) in table {
            let path = format!("{prefix}{}", name.get_ref());
            self.definition
                .origins
                .insert(path.clone(), self.origin_at(name.span().start));
            values.insert(
                name.get_ref().to_string(),
                self.value(value.get_ref(), &path)?,
            );
        }
        Ok(values)
    }

    fn value(&mut self, value: &DeValue, path: &str) -> Result<Value> {
        let number = match value {
            DeValue::String(text) => return Ok(text.as_ref().into()),
            DeValue::Boolean(flag) => return Ok((*flag).into()),
            DeValue::Datetime(date) => return Ok(date.to_string().into()),
            DeValue::Array(items) => {
                return items
                    .iter()
                    .map(|item| self.value(item.get_ref(), path))
                    .collect();
            }
            DeValue::Table(table) => {
                return self.table(table, &format!("{path}.")).map(Value::Object);
            }
            DeValue::Integer(whole) => i64::from_str_radix(whole.as_str(), whole.radix())
                .ok()
                .map(Number::from),
            // Adding zero turns -0.0 into 0.0, which would otherwise have a key of its own.
            DeValue::Float(real) => real
                .as_str()
                .parse()
                .ok()
                .and_then(|real: f64| Number::from_f64(real + 0.0)),
        };
        number.map(Value::Number).ok_or_else(|| {
            self.definition
                .error(path, "this number is too large, or not finite")
        })
    }
}
