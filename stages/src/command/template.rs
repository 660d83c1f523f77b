//! Replaces the `{NAME}` placeholders in a program's arguments.

use std::ffi::OsString;

/// Replaces each `{NAME}` by `value_of(NAME)`, and each doubled brace by a single one. The values
/// are not searched for further placeholders. The error is the first name that has no value or no
/// `}`.
pub fn fill(argument: &str, value_of: impl Fn(&str) -> Option<OsString>) -> Result<OsString, &str> {
    let mut filled = OsString::new();
    let mut rest = argument;
    while let Some(position) = rest.find(['{', '}']) {
        filled.push(&rest[..position]);
        let (brace, after_brace) = rest[position..].split_at(1);
        if let Some(after_pair) = after_brace.strip_prefix(brace) {
            filled.push(brace);
            rest = after_pair;
        } else if brace == "{" {
            let (name, after_name) = after_brace.split_once('}').ok_or(after_brace)?;
            filled.push(value_of(name).ok_or(name)?);
            rest = after_name;
        } else {
            // A `}` that closes nothing is plain text.
            filled.push(brace);
            rest = after_brace;
        }
    }
    filled.push(rest);
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_of(name: &str) -> Option<OsString> {
        (name == "a").then(|| "{a} $x".into())
    }

    #[test]
    fn names_are_replaced_once_and_doubled_braces_are_text() {
        let filled = fill("--in={a},{{a}}ü}", value_of).unwrap();
        assert_eq!(filled, "--in={a} $x,{a}ü}");
    }

    #[test]
    fn an_unknown_or_unclosed_name_is_the_error() {
        assert_eq!(fill("{b}", value_of), Err("b"));
        assert_eq!(fill("{a", value_of), Err("a"));
    }
}
