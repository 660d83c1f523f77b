//! Spells out numbers in English and in German.

const ENGLISH_BELOW_TWENTY: [&str; 20] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
const GERMAN_BELOW_TWENTY: [&str; 20] = [
    "null",
    "ein",
    "zwei",
    "drei",
    "vier",
    "fünf",
    "sechs",
    "sieben",
    "acht",
    "neun",
    "zehn",
    "elf",
    "zwölf",
    "dreizehn",
    "vierzehn",
    "fünfzehn",
    "sechzehn",
    "siebzehn",
    "achtzehn",
    "neunzehn",
];
const ENGLISH_TENS: [&str; 8] = [
    "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety",
];
const GERMAN_TENS: [&str; 8] = [
    "zwanzig", "dreißig", "vierzig", "fünfzig", "sechzig", "siebzig", "achtzig", "neunzig",
];

/// Returns a number below 100 in English and in German.
pub fn spelled(number: usize) -> [String; 2] {
    if number < 20 {
        return [ENGLISH_BELOW_TWENTY[number], GERMAN_BELOW_TWENTY[number]].map(str::to_owned);
    }
    let english_tens = ENGLISH_TENS[number / 10 - 2];
    let german_tens = GERMAN_TENS[number / 10 - 2];
    let units = number % 10;
    if units == 0 {
        return [english_tens, german_tens].map(str::to_owned);
    }
    [
        format!("{english_tens}-{}", ENGLISH_BELOW_TWENTY[units]),
        format!("{}und{german_tens}", GERMAN_BELOW_TWENTY[units]),
    ]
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
