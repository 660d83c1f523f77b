use std::ffi::OsString;

/// Replaces each `{NAME}`, or gives the first name that has no value. What is put in is not read again.
pub fn fill(argument: &str, value: impl Fn(&str) -> Option<OsString>) -> Result<OsString, &str> {
    let (mut filled, mut rest) = (OsString::new(), argument);
    while let Some(place) = rest.find(['{', '}']) {
        let (before, (brace, after)) = (&rest[..place], rest[place..].split_at(1));
        filled.push(before);
        rest = match after.strip_prefix(brace) {
            None if brace == "{" => {
                let (name, after) = after.split_once('}').ok_or(after)?;
                filled.push(value(name).ok_or(name)?);
                after
            }
            undoubled => {
                filled.push(brace);
                undoubled.unwrap_or(after)
            }
        };
    }
    filled.push(rest);
    Ok(filled)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_replaced_once_and_doubled_braces_are_text() {
        let fill = |argument| super::fill(argument, |name| (name == "a").then(|| "{a} $x".into()));
        assert_eq!(fill("--in={a},{{a}}ü}").unwrap(), "--in={a} $x,{a}ü}");
        assert_eq!([fill("{b}"), fill("{a")], [Err("b"), Err("a")]);
    }
}
