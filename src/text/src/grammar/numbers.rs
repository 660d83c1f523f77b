const ENGLISH: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
                       sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety";
const GERMAN: &str = "null ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn \
                      sechzehn siebzehn achtzehn neunzehn zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig \
                      neunzig";

/// A number below 100, in English and in German.
pub fn spelled(number: usize) -> [String; 2] {
    let word = |index| {
        [ENGLISH, GERMAN].map(|words| words.split(' ').nth(index).unwrap_or_default().to_owned())
    };
    match (number / 10, number % 10) {
        (..2, _) => word(number),
        (tens, 0) => word(18 + tens),
        (tens, units) => {
            let (tens, units) = (word(18 + tens), word(units));
            [
                format!("{}-{}", tens[0], units[0]),
                format!("{}und{}", units[1], tens[1]),
            ]
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn german_puts_the_units_first() {
        let expected = [
            ["seventeen", "siebzehn"],
            ["thirty", "dreißig"],
            ["ninety-one", "einundneunzig"],
        ];
        assert_eq!([17, 30, 91].map(super::spelled), expected);
    }
}
