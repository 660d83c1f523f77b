//! A *sweep* is a grid of values for some settings. Each *point* of the grid is a variant.
//!
//! A point is named by its settings, as in `train.dropout=0.1+train.warmup=500`, after the name of
//! the variant that it changes, if any. So any command can take a point without knowing the sweep.

use std::path::{Path, PathBuf};

use pipe_messages::{Error, Result, words};
use serde_json::Value;

use super::identity::BASE_VARIANT;
use crate::definition::{Definition, parse_override};
use crate::graph::IMPORT_SETTING;

/// The name of the table that holds a pipeline's sweep.
pub const SWEEP_TABLE: &str = "sweep";

const SEPARATOR: char = '+';
/// A larger grid is surely a mistake, and only checking its points would take minutes.
const MOST_POINTS: usize = 1000;

/// The settings that a sweep varies. It is empty if there is no sweep.
#[derive(Default)]
pub struct Sweep {
    axes: Vec<Axis>,
}

/// One setting, with the values that it takes.
struct Axis {
    /// The setting's dotted path.
    setting: String,
    /// Each is written as `--set` reads it.
    values: Vec<String>,
    /// The folder at which a relative path among the values starts.
    folder: PathBuf,
}

/// A variant's name, taken apart.
pub struct Point<'a> {
    /// The name of the variant that the settings change.
    pub variant: &'a str,
    /// Each setting's dotted path, with its value as it is written. It is empty unless the name is
    /// that of a point.
    pub settings: Vec<(&'a str, String)>,
}

impl<'a> Point<'a> {
    /// Reads the name of any variant.
    pub fn parse(name: &'a str) -> Self {
        let mut point = Self {
            variant: BASE_VARIANT,
            settings: Vec::new(),
        };
        for piece in name.split(SEPARATOR) {
            let assignment = piece.split_once('=').filter(|(path, _)| is_setting(path));
            match (assignment, point.settings.last_mut()) {
                (Some((setting, value)), _) => point.settings.push((setting, value.to_owned())),
                // The separator was part of a value, such as the metric `chrf++`.
                (None, Some((_, value))) => value.extend([&SEPARATOR.to_string(), piece]),
                (None, None) if point.variant == BASE_VARIANT => point.variant = piece,
                (None, None) => point.variant = name,
            }
        }
        point
    }

    fn sets(&self, setting: &str) -> bool {
        self.settings.iter().any(|(own, _)| *own == setting)
    }
}

fn is_setting(path: &str) -> bool {
    path.contains('.') && path.split('.').all(words::is_name)
}

impl Sweep {
    /// Returns whether a pipeline's table `sweep` is a step of that name.
    pub fn is_a_step(definition: &Definition) -> bool {
        let Some(table) = definition.tables.get(SWEEP_TABLE) else {
            return false;
        };
        table["stage"].is_string() || table[IMPORT_SETTING].is_string()
    }

    /// Removes the table `sweep` from a definition, and returns the sweep that it describes.
    pub fn take(definition: &mut Definition) -> Result<Self> {
        let mut sweep = Self::default();
        if !Self::is_a_step(definition)
            && let Some(table) = definition.tables.remove(SWEEP_TABLE)
        {
            sweep.read_table(definition, SWEEP_TABLE, &table)?;
        }
        sweep.axes.sort_by_key(|axis| {
            let origin = definition.origin(&format!("{SWEEP_TABLE}.{}", axis.setting));
            origin.and_then(|origin| origin.line).unwrap_or(usize::MAX)
        });
        Ok(sweep)
    }

    fn read_table(&mut self, definition: &Definition, path: &str, value: &Value) -> Result<()> {
        if let Value::Object(table) = value {
            for (name, below) in table {
                self.read_table(definition, &format!("{path}.{name}"), below)?;
            }
            return Ok(());
        }
        let (_, setting) = path.split_once('.').unwrap_or_default();
        let values = value.as_array().map_or(&[][..], Vec::as_slice);
        let axis = Axis::new(setting, values, definition.folder_of(path)).map_err(|error| {
            let error = error.remedy("write train.dropout = [0.1, 0.3] under [sweep]");
            definition.locate(path, error)
        })?;
        self.axes.push(axis);
        Ok(())
    }

    /// Adds the argument of a `--sweep`, in place of any other values of its setting. Returns that
    /// setting's path.
    pub fn add_flag<'w>(&mut self, written: &'w str, folder: &Path) -> Result<&'w str> {
        let (setting, list) = written.split_once('=').unwrap_or((written, ""));
        let axis = Axis::new(setting, &parse_list(list), folder.to_owned()).map_err(|error| {
            let error = error.remedy("write --sweep train.dropout=0.1,0.3");
            error.within(format_args!("--sweep {}", words::printable(written)))
        })?;
        self.leave_out(setting);
        self.axes.push(axis);
        Ok(setting)
    }

    /// Stops varying a setting.
    pub fn leave_out(&mut self, setting: &str) {
        self.axes.retain(|axis| axis.setting != setting);
    }

    /// Returns the names of the points that vary the variant `name`. The settings that this name
    /// has already are not varied, and without any other it is its own only point.
    pub fn points_of(&self, name: &str) -> Result<Vec<String>> {
        let start = Point::parse(name);
        let mut names = vec![name.to_owned()];
        for axis in self.axes.iter().filter(|axis| !start.sets(&axis.setting)) {
            if names.len() * axis.values.len() > MOST_POINTS {
                let limit = words::number(MOST_POINTS);
                let error = Error::usage(format!("the sweep has over {limit} points"));
                return Err(error.remedy("vary fewer settings at a time"));
            }
            names = names.iter().flat_map(|name| axis.extend(name)).collect();
        }
        Ok(names)
    }

    /// Returns the change that one setting of a point makes.
    pub fn change(&self, setting: &str, value: &str) -> Result<Definition> {
        let folder = match self.axes.iter().find(|axis| axis.setting == setting) {
            Some(axis) => axis.folder.clone(),
            None => std::env::current_dir().unwrap_or_default(),
        };
        let mut change = parse_override(&format!("{setting}={value}"), &folder)?;
        for origin in change.origins.values_mut() {
            SWEEP_TABLE.clone_into(&mut origin.source);
        }
        Ok(change)
    }
}

impl Axis {
    fn new(setting: &str, values: &[Value], folder: PathBuf) -> Result<Self> {
        if !is_setting(setting) || values.is_empty() {
            return Err(Error::usage(
                "expected a step's setting with a list of values",
            ));
        }
        let mut written = Vec::new();
        for value in values {
            let text = write_value(value)?;
            if Point::parse(&format!("{setting}={text}")).settings.len() > 1 {
                return Err(Error::usage(format!("{text} would read as two settings")));
            }
            if !written.contains(&text) {
                written.push(text);
            }
        }
        Ok(Self {
            setting: setting.to_owned(),
            values: written,
            folder,
        })
    }

    /// Returns a variant's `name` with each of the values added.
    fn extend(&self, name: &str) -> Vec<String> {
        let start = match name {
            BASE_VARIANT => String::new(),
            other => format!("{other}{SEPARATOR}"),
        };
        let named = |value| format!("{start}{}={value}", self.setting);
        self.values.iter().map(named).collect()
    }
}

/// Reads values with commas between them. As with `--set`, one that is not TOML is a string.
fn parse_list(list: &str) -> Vec<Value> {
    if let Some(Value::Array(values)) = parse_toml(&format!("[{list}]")) {
        return values;
    }
    let parse_one = |text: &str| parse_toml(text).unwrap_or_else(|| text.into());
    list.split(',').map(str::trim).map(parse_one).collect()
}

fn parse_toml(text: &str) -> Option<Value> {
    let value: toml::Value = text.parse().ok()?;
    serde_json::to_value(value).ok()
}

/// Writes a value so that `--set` reads it back. Equal values give equal text.
fn write_value(value: &Value) -> Result<String> {
    if let Value::String(text) = value
        && words::is_name(text)
        && parse_toml(text).is_none()
    {
        return Ok(text.clone());
    }
    let as_toml = toml::Value::try_from(value);
    Ok(as_toml
        .map_err(|_| Error::usage("a number is not finite"))?
        .to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn points(flags: &[&str], variant: &str) -> Vec<String> {
        let mut sweep = Sweep::default();
        for flag in flags {
            sweep.add_flag(flag, Path::new(".")).unwrap();
        }
        sweep.points_of(variant).unwrap()
    }

    #[test]
    fn a_point_has_one_name_however_its_values_were_written() {
        let expected = ["a.b=0.001+c.d=x", "a.b=0.001+c.d=7"];
        assert_eq!(points(&["a.b=1e-3,0.0010", "c.d=x, 7"], "base"), expected);
        assert_eq!(points(&["a.b=0.001", "c.d='x',7"], "base"), expected);
        assert_eq!(points(&["a.b=1,2"], "wide"), ["wide+a.b=1", "wide+a.b=2"]);
        assert_eq!(points(&["a.b=1,2"], "a.b=3"), ["a.b=3"]);
    }

    #[test]
    fn a_name_gives_its_settings_back() {
        let names = points(&["a.b=['chrf++', 'ter'],[]", "c.d='7'"], "wide");
        let point = Point::parse(&names[0]);
        assert_eq!(point.variant, "wide");
        let metrics = r#"["chrf++", "ter"]"#.to_owned();
        let number_as_text = r#""7""#.to_owned();
        assert_eq!(point.settings, [("a.b", metrics), ("c.d", number_as_text)]);
        assert_eq!(Point::parse("one+two").variant, "one+two");
    }
}
