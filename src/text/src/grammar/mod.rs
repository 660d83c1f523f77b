//! A small English-German grammar, which makes the demo's synthetic corpus.
//!
//! German differs in ways that a model has to learn: case and gender endings, units before tens,
//! the day before the month, time before the object, the verb second in a main clause and last in a
//! subordinate one.

mod lexicon;
mod numbers;

use pipe_hash::{Digest, Random};

use lexicon::{
    ADJECTIVES, CONJUNCTIONS, Gender, MODALS, MONTHS, Noun, PEOPLE, THINGS, VERBS, WEEKDAYS,
};

/// The part of a corpus that sentences are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    Train,
    Dev,
    Test,
}

impl Split {
    /// A sentence's digest decides its split, so that none is in two of them.
    fn of(english: &str) -> Self {
        match Digest::of(english).to_string().as_bytes()[0] {
            b'0' => Self::Dev,
            b'1' => Self::Test,
            _ => Self::Train,
        }
    }
}

/// Returns an endless stream of English sentences, each with its German translation.
pub fn sentences(split: Split) -> impl Iterator<Item = [String; 2]> {
    let mut random = Random::keyed(&[split as u64]);
    std::iter::repeat_with(move || sentence(&mut random))
        .filter(move |sentence| Split::of(&sentence.english) == split)
        .map(|sentence| [sentence.english, sentence.german])
}

#[derive(Default)]
struct Phrase {
    english: String,
    german: String,
}

impl Phrase {
    fn new(english: &str, german: &str) -> Self {
        Self {
            english: english.to_owned(),
            german: german.to_owned(),
        }
    }
}

/// The verbs of a clause. German splits them around the object.
struct Verbs {
    english: String,
    german_finite: &'static str,
    /// It is a participle, an infinitive, or empty.
    german_non_finite: &'static str,
}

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

/// Returns true once in `times` draws.
fn one_in(random: &mut Random, times: usize) -> bool {
    random.below(times) == 0
}

fn sentence(random: &mut Random) -> Phrase {
    let order = *random.pick(&[Order::AfterSubject, Order::AfterSubject, Order::AfterTime]);
    let Phrase {
        mut english,
        mut german,
    } = clause(random, order);
    if one_in(random, 3) {
        let [english_conjunction, german_conjunction] = random.pick(&CONJUNCTIONS);
        let subordinate = clause(random, Order::Last);
        english = format!("{english} {english_conjunction} {}", subordinate.english);
        german = format!("{german}, {german_conjunction} {}", subordinate.german);
    }
    Phrase {
        english: as_sentence(&english),
        german: as_sentence(&german),
    }
}

fn as_sentence(text: &str) -> String {
    let (first_letter, rest) = text.split_at(1);
    format!("{}{rest}.", first_letter.to_uppercase())
}

fn clause(random: &mut Random, order: Order) -> Phrase {
    let subject_is_plural = one_in(random, 3);
    let subject = noun_phrase(random, &PEOPLE, Case::Nominative, subject_is_plural);
    let object_is_plural = one_in(random, 2);
    let object = noun_phrase(random, &THINGS, Case::Accusative, object_is_plural);
    let has_time = match order {
        Order::AfterSubject => one_in(random, 2),
        Order::AfterTime => true,
        Order::Last => false,
    };
    let time = if has_time {
        time(random)
    } else {
        Phrase::default()
    };
    let verbs = verbs(random, subject_is_plural);

    let english = if order == Order::AfterTime {
        join(&[
            &time.english,
            &subject.english,
            &verbs.english,
            &object.english,
        ])
    } else {
        join(&[
            &subject.english,
            &verbs.english,
            &object.english,
            &time.english,
        ])
    };
    let subject = &subject.german;
    let object = &object.german;
    let time = &time.german;
    let finite = verbs.german_finite;
    let non_finite = verbs.german_non_finite;
    let german = match order {
        Order::AfterSubject => join(&[subject, finite, time, object, non_finite]),
        Order::AfterTime => join(&[time, finite, subject, object, non_finite]),
        Order::Last => join(&[subject, time, object, non_finite, finite]),
    };
    Phrase { english, german }
}

/// Draws a verb in the present, in the perfect, or after a modal verb.
fn verbs(random: &mut Random, is_plural: bool) -> Verbs {
    let [base, third_person, participle, german @ ..] = *random.pick(&VERBS);
    let [german_base, german_third_person, german_participle] = german;
    let agree =
        |singular: &'static str, plural: &'static str| if is_plural { plural } else { singular };
    match random.below(3) {
        0 => Verbs {
            english: agree(third_person, base).to_owned(),
            german_finite: agree(german_third_person, german_base),
            german_non_finite: "",
        },
        1 => Verbs {
            english: format!("{} {participle}", agree("has", "have")),
            german_finite: agree("hat", "haben"),
            german_non_finite: german_participle,
        },
        _ => {
            let [modal, german_singular, german_plural] = *random.pick(&MODALS);
            Verbs {
                english: format!("{modal} {base}"),
                german_finite: agree(german_singular, german_plural),
                german_non_finite: german_base,
            }
        }
    }
}

fn noun_phrase(random: &mut Random, nouns: &[Noun], case: Case, is_plural: bool) -> Phrase {
    let (gender, [singular, plural, german_singular, german_plural]) = random.pick(nouns);
    let adjective = one_in(random, 2).then(|| random.pick(&ADJECTIVES));
    let is_definite = one_in(random, 2);
    let (determiner, adjective_ending) = if !is_plural {
        singular_determiner(is_definite, gender, case)
    } else if is_definite {
        (Phrase::new("the", "die"), "en")
    } else {
        let [english, german] = numbers::spelled(2 + random.below(98));
        (Phrase { english, german }, "e")
    };
    let adjective = match adjective {
        Some([english, stem]) => Phrase::new(english, &format!("{stem}{adjective_ending}")),
        None => Phrase::default(),
    };
    let noun = if is_plural {
        Phrase::new(plural, german_plural)
    } else {
        Phrase::new(singular, german_singular)
    };
    Phrase {
        english: join(&[&determiner.english, &adjective.english, &noun.english]),
        german: join(&[&determiner.german, &adjective.german, &noun.german]),
    }
}

/// Returns the article, and the ending of a German adjective that follows it.
fn singular_determiner(is_definite: bool, gender: &Gender, case: Case) -> (Phrase, &'static str) {
    match (is_definite, gender, case) {
        (true, Gender::Masculine, Case::Nominative) => (Phrase::new("the", "der"), "e"),
        (true, Gender::Masculine, Case::Accusative) => (Phrase::new("the", "den"), "en"),
        (true, Gender::Feminine, _) => (Phrase::new("the", "die"), "e"),
        (true, Gender::Neuter, _) => (Phrase::new("the", "das"), "e"),
        (false, Gender::Masculine, Case::Nominative) => (Phrase::new("a", "ein"), "er"),
        (false, Gender::Masculine, Case::Accusative) => (Phrase::new("a", "einen"), "en"),
        (false, Gender::Feminine, _) => (Phrase::new("a", "eine"), "e"),
        (false, Gender::Neuter, _) => (Phrase::new("a", "ein"), "es"),
    }
}

/// Draws a weekday or a date.
fn time(random: &mut Random) -> Phrase {
    if one_in(random, 3) {
        let [english, german] = random.pick(&WEEKDAYS);
        return Phrase {
            english: format!("on {english}"),
            german: format!("am {german}"),
        };
    }
    let [english, german] = random.pick(&MONTHS);
    let day = 1 + random.below(28);
    Phrase {
        english: format!("on {english} {day}"),
        german: format!("am {day}. {german}"),
    }
}

/// Joins the parts that are not empty with spaces.
fn join(parts: &[&str]) -> String {
    let mut parts = parts.to_vec();
    parts.retain(|part| !part.is_empty());
    parts.join(" ")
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
