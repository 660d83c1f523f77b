//! The words that the paper's BLEU counts: Moses' tokens, with compounds split at their hyphens.

/// Words whose full stop ends no sentence, besides single letters.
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

/// Separated by single spaces. `language` is a code without a region.
pub fn tokenize(line: &str, language: &str) -> String {
    let line = line
        .replace(['„', '“', '”'], "\"")
        .replace('’', "'")
        .replace('…', "...");
    let spaced = split_marks(
        &line
            .chars()
            .filter(|mark| *mark >= ' ' || mark.is_whitespace())
            .collect::<Vec<_>>(),
        language,
    );
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let tokens = words
        .iter()
        .enumerate()
        .map(|(place, word)| match word.strip_suffix('.') {
            Some(stem) if ends_sentence(stem, words.get(place + 1), language) => {
                split_hyphens(stem) + " ."
            }
            _ => split_hyphens(word),
        });
    tokens.collect::<Vec<_>>().join(" ")
}

/// Sets apart every mark but hyphens, single full stops, commas within numbers, and apostrophes that join words.
fn split_marks(marks: &[char], language: &str) -> String {
    let mut text = String::new();
    for (place, &mark) in marks.iter().enumerate() {
        let [before, after] =
            [place.wrapping_sub(1), place + 1].map(|at| marks.get(at).copied().unwrap_or(' '));
        let joins_words = before.is_alphabetic() && after.is_alphabetic();
        let [space_before, space_after] = match mark {
            '.' => [before != '.' && after == '.', before == '.' && after != '.'],
            ',' => [!(before.is_numeric() && after.is_numeric()); 2],
            '\'' if language == "en" && (joins_words || before.is_numeric() && after == 's') => {
                [true, false]
            }
            '\'' if ["fr", "it"].contains(&language) && joins_words => [false, true],
            '-' | '`' => [false; 2],
            _ => [!mark.is_alphanumeric(); 2],
        };
        text.extend(
            space_before
                .then_some(' ')
                .into_iter()
                .chain([mark])
                .chain(space_after.then_some(' ')),
        );
    }
    text
}

fn ends_sentence(stem: &str, next: Option<&&str>, language: &str) -> bool {
    let is_letter =
        |mark: char| mark.is_ascii_uppercase() || language != "en" && mark.is_ascii_lowercase();
    let is_initial = stem.len() == 1 && stem.chars().all(is_letter);
    let is_ordinal = stem
        .parse::<u8>()
        .is_ok_and(|number| (1..100).contains(&number) && !stem.starts_with('0'))
        || stem.chars().all(|mark| "IVX".contains(mark));
    let stays = stem.chars().all(|mark| mark == '.')
        || stem.contains('.') && stem.contains(char::is_alphabetic)
        || is_initial
        || language == "de" && is_ordinal
        || abbreviations(language).contains(&stem)
        || next.is_some_and(|next| next.starts_with(char::is_lowercase));
    !stays
}

/// A character that follows one hyphen cannot also precede the next, so `a-b-c` keeps `b-c`.
fn split_hyphens(word: &str) -> String {
    let (marks, mut text, mut place) = (word.chars().collect::<Vec<_>>(), String::new(), 0);
    while place < marks.len() {
        if let [before, '-', after, ..] = marks[place..] {
            text.extend([before, ' ', '@', '-', '@', ' ', after]);
            place += 3;
        } else {
            text.push(marks[place]);
            place += 1;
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
