//! Reads a pipeline file, or the argument of one `--set`, as a [`Definition`].

use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};
use pipe_messages::{Error, Result, words};
use serde_json::{Map, Number, Value};
use toml::de::{DeFloat, DeInteger, DeTable, DeValue};

use super::tree::{Definition, Origin};

/// An error quotes at most this many characters of the line that is not TOML.
const LONGEST_EXCERPT: usize = 80;

/// Reads a pipeline file. Errors call it `source`, and relative paths in it start at `folder`.
pub fn parse_file(bytes: &[u8], source: &str, folder: &Path) -> Result<Definition> {
    let text = decode(bytes, source)?;
    let origin = Origin {
        source: source.to_owned(),
        line: Some(1),
        folder: folder.to_owned(),
    };
    parse(&text, origin)
}

/// Reads `STEP.KEY=VALUE`. A value that is not TOML is taken as a string, so that users need no
/// quotes. A relative path in it starts at `folder`.
pub fn parse_override(written: &str, folder: &Path) -> Result<Definition> {
    let origin = Origin {
        source: format!("--set {}", words::printable(written)),
        line: None,
        folder: folder.to_owned(),
    };
    let assignment = written.split_once('=');
    let Some((path, value)) = assignment.filter(|(path, _)| is_dotted_key(path)) else {
        let message = format!("{origin}: this is not STEP.KEY=VALUE");
        return Err(Error::usage(message).remedy("write --set decode.beam=2"));
    };
    let value = if DeValue::parse(value.trim()).is_ok() {
        value.to_owned()
    } else {
        toml::Value::from(value).to_string()
    };
    parse(&format!("{path} = {value}"), origin)
}

/// Returns whether `path` is one TOML key, with no comment or further line beside it.
fn is_dotted_key(path: &str) -> bool {
    !path.contains(['\n', '#']) && DeTable::parse(&format!("{path} = 0")).is_ok()
}

/// Turns a file's bytes into text whose lines end in line feeds.
fn decode(bytes: &[u8], source: &str) -> Result<String> {
    // Notepad also saves Windows-1252 and UTF-16. The latter has a byte order mark, which
    // overrules this choice.
    let is_utf8 = str::from_utf8(bytes).is_ok();
    let is_partly_utf8 = bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
    let encoding = if is_utf8 || is_partly_utf8 {
        UTF_8
    } else {
        WINDOWS_1252
    };
    let (text, _, has_errors) = encoding.decode(bytes);
    if has_errors {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        let message = format!("{source}:{}: this is not UTF-8", line_at(&text, offset));
        return Err(Error::usage(message).remedy("save the pipeline file as UTF-8"));
    }
    if text.contains('\n') {
        Ok(text.into_owned())
    } else {
        // Classic Mac OS ends lines with carriage returns alone.
        Ok(text.replace('\r', "\n"))
    }
}

fn parse(text: &str, origin: Origin) -> Result<Definition> {
    let mut converter = Converter {
        text,
        origin,
        definition: Definition::default(),
    };
    let table = DeTable::parse(text).map_err(|cause| converter.syntax_error(&cause))?;
    converter.definition.tables = converter.convert_table(table.get_ref(), "")?;
    Ok(converter.definition)
}

/// Returns the number of the line that holds the byte at `offset`, counting from 1.
fn line_at(text: &str, offset: usize) -> usize {
    let bytes_before = text.bytes().take(offset);
    1 + bytes_before.filter(|&byte| byte == b'\n').count()
}

/// Converts parsed TOML to JSON values, and notes the origin of each setting on the way.
struct Converter<'a> {
    text: &'a str,
    /// The origin of the text as a whole.
    origin: Origin,
    definition: Definition,
}

impl Converter<'_> {
    fn origin_at(&self, offset: usize) -> Origin {
        let mut origin = self.origin.clone();
        if origin.line.is_some() {
            origin.line = Some(line_at(self.text, offset));
        }
        origin
    }

    fn syntax_error(&self, cause: &toml::de::Error) -> Error {
        let offset = cause.span().map_or(0, |span| span.start);
        let origin = self.origin_at(offset);
        let line = origin.line.and_then(|line| self.text.lines().nth(line - 1));
        let line = line.unwrap_or_default().trim();
        let excerpt: String = line.chars().take(LONGEST_EXCERPT).collect();
        let remedy = format!("correct the TOML at `{}`", words::printable(&excerpt));
        Error::usage(format!("{origin}: {}", cause.message().trim())).remedy(remedy)
    }

    /// Converts a table. `prefix` is its dotted path and a dot, or empty for the top level.
    fn convert_table(&mut self, table: &DeTable, prefix: &str) -> Result<Map<String, Value>> {
        let mut converted = Map::new();
        for (name, value) in table {
            let path = format!("{prefix}{}", name.get_ref());
            let origin = self.origin_at(name.span().start);
            self.definition.origins.insert(path.clone(), origin);
            let value = self.convert_value(value.get_ref(), &path)?;
            converted.insert(name.get_ref().to_string(), value);
        }
        Ok(converted)
    }

    fn convert_value(&mut self, value: &DeValue, path: &str) -> Result<Value> {
        match value {
            DeValue::String(text) => Ok(Value::String(text.to_string())),
            DeValue::Boolean(flag) => Ok(Value::Bool(*flag)),
            DeValue::Datetime(date) => Ok(Value::String(date.to_string())),
            DeValue::Integer(integer) => self.require_number(convert_integer(integer), path),
            DeValue::Float(float) => self.require_number(convert_float(float), path),
            DeValue::Array(items) => {
                let mut converted = Vec::new();
                for item in items.iter() {
                    converted.push(self.convert_value(item.get_ref(), path)?);
                }
                Ok(Value::Array(converted))
            }
            DeValue::Table(table) => {
                let converted = self.convert_table(table, &format!("{path}."))?;
                Ok(Value::Object(converted))
            }
        }
    }

    fn require_number(&self, number: Option<Number>, path: &str) -> Result<Value> {
        let problem = "this number is too large, or not finite";
        let number = number.ok_or_else(|| self.definition.error(path, problem))?;
        Ok(Value::Number(number))
    }
}

fn convert_integer(integer: &DeInteger) -> Option<Number> {
    let value = i64::from_str_radix(integer.as_str(), integer.radix()).ok()?;
    Some(Number::from(value))
}

fn convert_float(float: &DeFloat) -> Option<Number> {
    let value: f64 = float.as_str().parse().ok()?;
    // Adding zero turns -0.0 into 0.0, so that the two give the same key.
    Number::from_f64(value + 0.0)
}
