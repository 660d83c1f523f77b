//! A small English-German grammar, which makes the demo's synthetic corpus.
//!
//! German differs in ways that a model has to learn: case and gender endings, units before tens, the day before the
//! month, time before the object, the verb second in a main clause and last in a subordinate one.

mod lexicon;
mod numbers;

use pipe_hash::{Digest, Random};

use lexicon::{
    ADJECTIVES, CONJUNCTIONS, Gender, MODALS, MONTHS, Noun, PEOPLE, THINGS, VERBS, WEEKDAYS,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    Train,
    Dev,
    Test,
}

/// Endless English and German sentences. A sentence's hash decides its split, so none is in two of them.
pub fn sentences(split: Split) -> impl Iterator<Item = [String; 2]> {
    let mut random = Random::keyed(&[split as u64]);
    std::iter::repeat_with(move || sentence(&mut random)).filter(move |[english, _]| {
        split
            == match Digest::of(english).to_string().as_bytes()[0] {
                b'0' => Split::Dev,
                b'1' => Split::Test,
                _ => Split::Train,
            }
    })
}

/// English, then German.
type Phrase = [String; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Case {
    Nominative,
    Accusative,
}

/// Where the finite German verb stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    AfterSubject,
    AfterTime,
    Last,
}

fn sentence(random: &mut Random) -> Phrase {
    let order = *random.pick(&[Order::AfterSubject, Order::AfterSubject, Order::AfterTime]);
    let [mut english, mut german] = clause(random, order);
    if random.below(3) == 0 {
        let (conjunction, [second, zweiter]) =
            (random.pick(&CONJUNCTIONS), clause(random, Order::Last));
        english = format!("{english} {} {second}", conjunction[0]);
        german = format!("{german}, {} {zweiter}", conjunction[1]);
    }
    [english, german].map(|text| format!("{}{}.", text[..1].to_uppercase(), &text[1..]))
}

fn clause(random: &mut Random, order: Order) -> Phrase {
    let plural = random.below(3) == 0;
    let subject = noun_phrase(random, &PEOPLE, Case::Nominative, plural);
    let many = random.below(2) == 0;
    let object = noun_phrase(random, &THINGS, Case::Accusative, many);
    let timed = order == Order::AfterTime || (order == Order::AfterSubject && random.below(2) == 0);
    let time = if timed {
        time(random)
    } else {
        Phrase::default()
    };
    let [english_verb, finite, non_finite] = verb_group(random, plural);
    let english = match order {
        Order::AfterTime => [&time[0], &subject[0], &english_verb, &object[0]],
        _ => [&subject[0], &english_verb, &object[0], &time[0]],
    };
    let german = match order {
        Order::AfterSubject => [&subject[1], &finite, &time[1], &object[1], &non_finite],
        Order::AfterTime => [&time[1], &finite, &subject[1], &object[1], &non_finite],
        Order::Last => [&subject[1], &time[1], &object[1], &non_finite, &finite],
    };
    [join(&english), join(&german)]
}

/// The English verbs, the finite German verb, and the German participle or infinitive.
fn verb_group(random: &mut Random, plural: bool) -> [String; 3] {
    let [base, third, participle, infinitiv, dritte, partizip] = *random.pick(&VERBS);
    let by_number = |one: &str, several: &str| if plural { several } else { one }.to_owned();
    match random.below(3) {
        0 => [
            by_number(third, base),
            by_number(dritte, infinitiv),
            String::new(),
        ],
        1 => [
            format!("{} {participle}", by_number("has", "have")),
            by_number("hat", "haben"),
            partizip.to_owned(),
        ],
        _ => {
            let [modal, one, several] = random.pick(&MODALS);
            [
                format!("{modal} {base}"),
                by_number(one, several),
                infinitiv.to_owned(),
            ]
        }
    }
}

fn noun_phrase(random: &mut Random, nouns: &[Noun], case: Case, plural: bool) -> Phrase {
    let (gender, forms) = random.pick(nouns);
    let adjective = (random.below(2) == 0).then(|| random.pick(&ADJECTIVES));
    let pair = |english: &str, german: &str| [english.to_owned(), german.to_owned()];
    let (determiner, ending) = match (plural, random.below(2) == 0, gender, case) {
        (true, true, ..) => (pair("the", "die"), "en"),
        (true, false, ..) => (numbers::spelled(2 + random.below(98)), "e"),
        (_, true, Gender::Masculine, Case::Nominative) => (pair("the", "der"), "e"),
        (_, true, Gender::Masculine, Case::Accusative) => (pair("the", "den"), "en"),
        (_, true, Gender::Feminine, _) => (pair("the", "die"), "e"),
        (_, true, Gender::Neuter, _) => (pair("the", "das"), "e"),
        (_, false, Gender::Masculine, Case::Nominative) => (pair("a", "ein"), "er"),
        (_, false, Gender::Masculine, Case::Accusative) => (pair("a", "einen"), "en"),
        (_, false, Gender::Feminine, _) => (pair("a", "eine"), "e"),
        (_, false, Gender::Neuter, _) => (pair("a", "ein"), "es"),
    };
    let adjective = adjective.map_or_else(Phrase::default, |[english, stem]| {
        pair(english, &format!("{stem}{ending}"))
    });
    [0, 1].map(|side| {
        join(&[
            &determiner[side],
            &adjective[side],
            &forms[2 * side + usize::from(plural)].to_owned(),
        ])
    })
}

fn time(random: &mut Random) -> Phrase {
    if random.below(3) == 0 {
        let [english, german] = random.pick(&WEEKDAYS);
        return [format!("on {english}"), format!("am {german}")];
    }
    let ([english, german], day) = (random.pick(&MONTHS), 1 + random.below(28));
    [format!("on {english} {day}"), format!("am {day}. {german}")]
}

fn join(words: &[&String]) -> String {
    words
        .iter()
        .filter(|word| !word.is_empty())
        .map(|word| word.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_test_sentence_is_trained_on() {
        let train: HashSet<_> = sentences(Split::Train).take(20_000).collect();
        assert!(train.len() > 19_000);
        assert!(
            sentences(Split::Test)
                .take(500)
                .all(|pair| !train.contains(&pair))
        );
    }
}
