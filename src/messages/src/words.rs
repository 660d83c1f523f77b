//! The wording of numbers, sizes, durations and suggestions in messages.

use std::fmt::Display;

/// The Jaro-Winkler similarity above which a wrong name counts as a misspelling of a known one.
const MISSPELLING_SIMILARITY: f64 = 0.8;

/// Returns the remedy for a name that is not among the `known` ones: the nearest name if `wrong`
/// looks like a misspelling of it, and otherwise a list of them all.
pub fn suggest<T: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = T>) -> String {
    let known: Vec<String> = known
        .into_iter()
        .map(|name| name.as_ref().to_owned())
        .collect();
    let wrong = wrong.to_lowercase();
    let similarity = |name: &str| strsim::jaro_winkler(&wrong, name);
    let nearest = known
        .iter()
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    match nearest {
        None => "there are none to choose from".to_owned(),
        Some(name) if similarity(name) > MISSPELLING_SIMILARITY => {
            format!("did you mean `{name}`?")
        }
        Some(_) => format!("choose from `{}`", known.join("`, `")),
    }
}

/// Returns whether `name` may name a step, a data set or a variant, and so become part of a path.
pub fn is_name(name: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "_-".contains(character);
    !name.is_empty() && name.chars().all(is_allowed)
}

/// Formats a whole number with its digits in groups of three, as in `29,000`.
pub fn number(value: impl Display) -> String {
    let mut text = value.to_string();
    // Inserting from the right keeps the remaining indices valid.
    for index in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(index, ',');
    }
    text
}

/// Formats a count with its noun, as in `1 pair` and `29,000 pairs`.
pub fn count(value: impl Display, noun: &str) -> String {
    let value = number(value);
    let plural = if value == "1" { "" } else { "s" };
    format!("{value} {noun}{plural}")
}

/// Formats a number of bytes in decimal units, as in `9.4 MB`.
pub fn size(bytes: u64) -> String {
    for (scale, unit) in [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")] {
        if bytes as f64 >= scale {
            return format!("{:.1} {unit}", bytes as f64 / scale);
        }
    }
    format!("{bytes} B")
}

/// Formats a duration in a unit that suits its length, as in `2.5 s`, `17 min`, `3 h 20 min` and
/// `41 days`.
pub fn duration(seconds: f64) -> String {
    const MINUTE: f64 = 60.0;
    const HOUR: f64 = 60.0 * MINUTE;
    const DAY: f64 = 24.0 * HOUR;

    let minutes = (seconds / MINUTE).round() as u64;
    let days = seconds / DAY;
    if seconds < 10.0 {
        format!("{seconds:.1} s")
    } else if seconds < 2.0 * MINUTE {
        format!("{seconds:.0} s")
    } else if seconds < 2.0 * HOUR {
        format!("{minutes} min")
    } else if seconds < 2.0 * DAY {
        format!("{} h {} min", minutes / 60, minutes % 60)
    } else if seconds < 10.0 * DAY {
        format!("{days:.1} days")
    } else {
        format!("{} days", number(days.round()))
    }
}

/// Escapes control characters, so that text from a user's files cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        // These two are no control characters, but they can reverse the rest of a line.
        let overrides_direction = matches!(character, '\u{202d}' | '\u{202e}');
        if character.is_control() || overrides_direction {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Returns a file's name as text. Each byte that is not UTF-8 becomes U+FFFD and two hexadecimal
/// digits, so that different names stay different.
pub fn file_name(bytes: &[u8]) -> String {
    let mut name = String::new();
    for chunk in bytes.utf8_chunks() {
        name += chunk.valid();
        for byte in chunk.invalid() {
            name += &format!("{}{byte:02X}", char::REPLACEMENT_CHARACTER);
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_digits_by_three() {
        assert_eq!(
            [0, 999, 1000, 123_456, 4_508_785].map(number),
            ["0", "999", "1,000", "123,456", "4,508,785"]
        );
    }

    #[test]
    fn suggests_a_near_name_or_lists_them_all() {
        assert_eq!(
            suggest("dropuot", ["seed", "dropout"]),
            "did you mean `dropout`?"
        );
        assert_eq!(
            suggest("xyz", ["seed", "dropout"]),
            "choose from `seed`, `dropout`"
        );
    }
}
