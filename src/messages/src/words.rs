//! Pieces of messages.

use std::fmt::Display;

/// The remedy for a name that is not among the `known` ones.
pub fn suggest<T: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = T>) -> String {
    let known: Vec<String> = known
        .into_iter()
        .map(|name| name.as_ref().to_owned())
        .collect();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), name);
    match known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        None => "there are none to choose from".to_owned(),
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("choose from `{}`", known.join("`, `")),
    }
}

/// Whether it is fit to name a step, a set or a variant, and so to be part of a path.
pub fn is_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|mark| mark.is_alphanumeric() || "_-".contains(mark))
}

/// `29,000`
pub fn number(value: impl Display) -> String {
    let mut text = value.to_string();
    for place in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// `1 pair`, `29,000 pairs`
pub fn count(value: impl Display, noun: &str) -> String {
    let value = number(value);
    format!("{value} {noun}{}", if value == "1" { "" } else { "s" })
}

/// `9.4 MB`
pub fn size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.iter().find(|(scale, _)| bytes as f64 >= *scale) {
        Some((scale, unit)) => format!("{:.1} {unit}", bytes as f64 / scale),
        None => format!("{bytes} B"),
    }
}

/// `2.5 s`, `17 min`, `3 h 20 min`, `41 days`
pub fn duration(seconds: f64) -> String {
    let minutes = (seconds / 60.0).round() as u64;
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{minutes} min"),
        ..172_800.0 => format!("{} h {} min", minutes / 60, minutes % 60),
        ..864_000.0 => format!("{:.1} days", seconds / 86_400.0),
        _ => format!("{} days", number((seconds / 86_400.0).round())),
    }
}

/// Spells out control characters, so that users' text cannot drive a terminal.
pub fn printable(text: &str) -> String {
    // The two beyond them reverse the rest of a line.
    let is_obeyed = |c: char| c.is_control() || matches!(c, '\u{202d}' | '\u{202e}');
    text.chars()
        .map(|c| {
            if is_obeyed(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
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
