//! Puts tags, placeholders and emoji into sentences at random, and finds each of them again.

use std::fs;

use pipe_hash::Random;

use crate::harness::{Project, shared};

const ITEMS: [&str; 10] = [
    "{name}",
    "%d",
    "%1$s",
    "{{count}}",
    "https://a.example/b?c=d",
    "me@a.example",
    "😀",
    "👩‍🔬",
    "<br/>",
    "<x id=\"7\"/>",
];
const TAG_NAMES: [&str; 4] = ["b", "i", "em", "span"];

/// A paragraph, with all that was put into it.
struct Marked {
    text: String,
    items: Vec<String>,
}

fn mark(paragraph: &str, random: &mut Random) -> Marked {
    let mut words: Vec<String> = paragraph.split_whitespace().map(str::to_owned).collect();
    let mut items = Vec::new();
    for item in ITEMS {
        if random.below(4) == 0 {
            words.insert(random.below(words.len() + 1), item.to_owned());
            items.push(item.to_owned());
        }
    }
    // Each pair of tags makes one word of those that it encloses, so that pairs never overlap.
    for name in TAG_NAMES {
        if random.below(2) == 0 {
            let start = random.below(words.len());
            let end = words.len().min(start + 1 + random.below(6));
            let enclosed = format!("<{name}>{}</{name}>", words[start..end].join(" "));
            words.splice(start..end, [enclosed]);
            items.extend([format!("<{name}>"), format!("</{name}>")]);
        }
    }
    Marked {
        text: words.join(" "),
        items,
    }
}

/// Returns the names of the tags around each start tag. It fails unless they are well nested.
fn ancestry(text: &str) -> Vec<Vec<&str>> {
    let mut open = Vec::new();
    let mut paths = Vec::new();
    for (tag, _) in text
        .split('<')
        .skip(1)
        .filter_map(|rest| rest.split_once('>'))
    {
        if TAG_NAMES.contains(&tag) {
            open.push(tag);
            paths.push(open.clone());
        } else if let Some(name) = tag.strip_prefix('/') {
            assert_eq!(open.pop(), Some(name), "{text}");
        }
    }
    paths.sort();
    paths
}

/// Translates the `sentences` two to a paragraph.
fn assert_all_survive(project: &Project, model: &str, sentences: &str) {
    let mut random = Random::keyed(&[1]);
    let lines: Vec<&str> = sentences.lines().collect();
    let paragraphs: Vec<Marked> = lines
        .chunks(2)
        .map(|two| mark(&two.join(" "), &mut random))
        .collect();
    let input: String = paragraphs
        .iter()
        .map(|marked| format!("{}\n", marked.text))
        .collect();
    let output = project
        .pipe_with_stdin(&format!("translate --document --model {model}"), input)
        .ok()
        .stdout;

    assert_eq!(output.lines().count(), paragraphs.len());
    for (marked, translation) in paragraphs.iter().zip(output.lines()) {
        for item in &marked.items {
            assert_eq!(
                translation.matches(item).count(),
                1,
                "{item} of {}: {translation}",
                marked.text
            );
        }
        assert_eq!(ancestry(translation), ancestry(&marked.text));
    }
}

/// Returns the flags for a model whose weights are still random.
fn random_model(project: &Project) -> String {
    let report = project.run("train.updates=1 train.peak_learning_rate=1e-9 --until train");
    format!("{} --max-length 20", report.folder("train").display())
}

#[test]
fn everything_survives_a_random_model_and_a_trained_one() {
    let (project, _) = Project::trained();
    let sentences = project.read("train.en").repeat(3);
    assert_all_survive(&project, &random_model(&project), &sentences);
    assert_all_survive(&project, "tiny.toml", &sentences);
}

#[test]
fn hundreds_of_tags_and_placeholders_in_one_sentence_survive() {
    let (project, _) = Project::trained();
    let placeholders: String = (0..150).map(|number| format!("a {{{number}}} ")).collect();
    let input = format!(
        "{}The {placeholders}dog{} runs.",
        "<b>a ".repeat(200),
        "</b> a".repeat(200)
    );
    let line = "translate --document --model tiny.toml --max-length 8";
    let output = project.pipe_with_stdin(line, &input).ok().stdout;
    assert_eq!(ancestry(&output), ancestry(&input));
    for number in 0..150 {
        assert_eq!(output.matches(&format!("{{{number}}}")).count(), 1);
    }
}

#[test]
#[ignore = "needs ../shared and the Hub"]
fn real_data_keeps_its_tags_through_a_random_model_and_t5() {
    let project = Project::new();
    let news = fs::read_to_string(shared("data/newstest/newstest2013.en")).unwrap();
    let sentences: String = news.split_inclusive('\n').step_by(40).collect();
    assert_all_survive(&project, &random_model(&project), &sentences);

    project.pipe("run t5-small-en-de --only pretrained").ok();
    assert_all_survive(&project, "t5-small-en-de --precision int8", &sentences);
    let line = "translate --document --model t5-small-en-de";
    let input = "Yesterday <b>the president</b> visited <i>Berlin</i> with {name}.\n\
        They live in Łódź or 東京. Open C:\\Users\\me now.";
    let output = project.pipe_with_stdin(line, input).ok().stdout;
    for part in [
        "<b>der Präsident</b>",
        "<i>Berlin</i>",
        "mit {name}",
        "Łódź",
        "東京",
        r"C:\Users\me",
    ] {
        assert!(output.contains(part), "{output}");
    }
}
