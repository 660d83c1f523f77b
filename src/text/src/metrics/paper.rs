//! Splits text into the words that the paper's BLEU counts: Moses' tokens, with compounds split at
//! their hyphens.

/// Returns the words whose full stop ends no sentence, besides single letters.
fn abbreviations(language: &str) -> &'static [&'static str] {
    match language {
        "de" => &[
            "Abs", "Art", "Bd", "Co", "Dr", "Fr", "Hr", "Inc", "Jh", "Mio", "Mrd", "Nr", "Prof",
            "St", "Str", "Tel", "bzw", "ca", "etc", "evtl", "ggf", "inkl", "sog", "usw", "vgl",
            "vs", "zzgl",
        ],
        "en" => &[
            "Capt", "Col", "Corp", "Dr", "Gen", "Gov", "Lt", "Mr", "Mrs", "Ms", "Prof", "Rep",
            "Rev", "Sen", "Sgt", "St", "vs",
        ],
        "fr" => &[
            "MM", "Mgr", "Mlle", "Mme", "apr", "av", "cf", "env", "etc", "ex",
        ],
        _ => &[],
    }
}

/// Returns the line's tokens with single spaces between them. `language` is a code without a
/// region.
pub fn tokenize(line: &str, language: &str) -> String {
    let line = line
        .replace(['„', '“', '”'], "\"")
        .replace('’', "'")
        .replace('…', "...");
    let is_kept = |character: &char| *character >= ' ' || character.is_whitespace();
    let characters: Vec<char> = line.chars().filter(is_kept).collect();
    let spaced = split_punctuation(&characters, language);
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let mut tokens = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let next_word = words.get(index + 1).copied();
        match word.strip_suffix('.') {
            Some(stem) if !keeps_full_stop(stem, next_word, language) => {
                tokens.push(split_hyphens(stem));
                tokens.push(".".to_owned());
            }
            _ => tokens.push(split_hyphens(word)),
        }
    }
    tokens.join(" ")
}

/// Sets apart all punctuation but hyphens, single full stops, commas within numbers, and
/// apostrophes that join words.
fn split_punctuation(characters: &[char], language: &str) -> String {
    let mut text = String::new();
    let mut before = ' ';
    for (index, &character) in characters.iter().enumerate() {
        let after = characters.get(index + 1).copied().unwrap_or(' ');
        let spaces = spaces_around(before, character, after, language);
        if matches!(spaces, Spaces::Before | Spaces::Both) {
            text.push(' ');
        }
        text.push(character);
        if matches!(spaces, Spaces::After | Spaces::Both) {
            text.push(' ');
        }
        before = character;
    }
    text
}

/// The sides of a character on which a space is added.
enum Spaces {
    Neither,
    Before,
    After,
    Both,
}

fn spaces_around(before: char, character: char, after: char, language: &str) -> Spaces {
    let joins_words = before.is_alphabetic() && after.is_alphabetic();
    let ends_a_decade = before.is_numeric() && after == 's';
    match character {
        // Several full stops in a row are one token.
        '.' if before != '.' && after == '.' => Spaces::Before,
        '.' if before == '.' && after != '.' => Spaces::After,
        '.' | '-' | '`' => Spaces::Neither,
        ',' if before.is_numeric() && after.is_numeric() => Spaces::Neither,
        '\'' if language == "en" && (joins_words || ends_a_decade) => Spaces::Before,
        '\'' if ["fr", "it"].contains(&language) && joins_words => Spaces::After,
        _ if character.is_alphanumeric() => Spaces::Neither,
        _ => Spaces::Both,
    }
}

/// Returns whether the full stop after `stem` belongs to the word, and does not end a sentence.
fn keeps_full_stop(stem: &str, next_word: Option<&str>, language: &str) -> bool {
    let is_ellipsis = stem.chars().all(|character| character == '.');
    let is_dotted_abbreviation = stem.contains('.') && stem.contains(char::is_alphabetic);
    let continues_in_lowercase = next_word.is_some_and(|word| word.starts_with(char::is_lowercase));
    is_ellipsis
        || is_dotted_abbreviation
        || is_initial(stem, language)
        || (language == "de" && is_ordinal(stem))
        || abbreviations(language).contains(&stem)
        || continues_in_lowercase
}

fn is_initial(stem: &str, language: &str) -> bool {
    match stem.as_bytes() {
        [letter] if language == "en" => letter.is_ascii_uppercase(),
        [letter] => letter.is_ascii_alphabetic(),
        _ => false,
    }
}

/// German writes an ordinal as a number and a full stop, as in `3. Mai` and `Karl IV.`.
fn is_ordinal(stem: &str) -> bool {
    let is_arabic = matches!(stem.parse::<u8>(), Ok(1..100)) && !stem.starts_with('0');
    let is_roman = stem.chars().all(|character| "IVX".contains(character));
    is_arabic || is_roman
}

/// Splits a compound. A character that follows one hyphen cannot also precede the next, so `a-b-c`
/// keeps `b-c`.
fn split_hyphens(word: &str) -> String {
    let characters: Vec<char> = word.chars().collect();
    let mut text = String::new();
    let mut index = 0;
    while index < characters.len() {
        if let [before, '-', after, ..] = characters[index..] {
            text.push(before);
            text.push_str(" @-@ ");
            text.push(after);
            index += 3;
        } else {
            text.push(characters[index]);
            index += 1;
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn marks_full_stops_and_hyphens_follow_the_language() {
        let cases = [
            (
                "de",
                "„Am 3. Mai 2014.“ Dr. Weiß zahlt 1,5 Mio. €…",
                "\" Am 3. Mai 2014 . \" Dr. Weiß zahlt 1,5 Mio. € ...",
            ),
            (
                "de",
                "US-Dollar, z.B. a-b-c - geht’s?",
                "US @-@ Dollar , z.B. a @-@ b-c - geht ' s ?",
            ),
            (
                "en",
                "Mr. Li's 1990's plan 3. It isn't.",
                "Mr. Li 's 1990 's plan 3 . It isn 't .",
            ),
            ("fr", "L'an dernier, M. Roy.", "L' an dernier , M. Roy ."),
        ];
        for (language, line, tokens) in cases {
            assert_eq!(super::tokenize(line, language), tokens);
        }
    }
}
