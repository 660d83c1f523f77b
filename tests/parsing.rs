//! Treebanks in, trees out, and their scores.

use pipe_text::{Tree, treebank_words};
use serde_json::json;

use crate::harness::{Answer, Project, TINY, column, shared};

const ONE_LINE: &str = "( (S (NP-SBJ (PRP It)) (VP (VBD ran) (NP (-NONE- *))) (. .)) )\n";
const MANY_LINES: &str =
    "( (S \n    (NP-SBJ (DT A) (NN dog) )\n\n    (VP (VBD saw) \n(NP (PRP it) ))))\n";

/// The corpus of a tiny `wsj`. Its training set is a folder of sections.
const TREEBANK_CORPUS: &str = "[corpus]
source = 'en'
target = 'tree'
train.own = { files = ['train'] }
dev.own = { files = ['dev'] }
test.own = { files = ['test'] }
";

/// Returns a project that trains a parser on the trees in `train`.
fn parser(train: &str) -> Project {
    let project = Project::new();
    // These steps end with `[score]`, so the metrics go into that table.
    let later_steps = &TINY[TINY.find("[bpe]").unwrap()..];
    project.write(
        "tiny.toml",
        [TREEBANK_CORPUS, later_steps, "metrics = ['brackets']"].concat(),
    );
    project.write("train/02/a.mrg", train);
    project.write("dev", [ONE_LINE, MANY_LINES].concat());
    project.write("test", [ONE_LINE, MANY_LINES].concat());
    project
}

#[test]
fn trees_on_one_line_or_many_become_pairs_and_a_broken_one_costs_only_itself() {
    let header = "*x* header *x*\n\n";
    let unclosed = "( (S (NP (X a))\n";
    let overclosed = "( (S\n  (NP (X a))))\n  (VP (X b))\n  (X c)))\n";
    let two_trees = "(A (X a))  (B (X b))\n";
    let empty = "(())\n";
    let treebank = [
        header, MANY_LINES, unclosed, ONE_LINE, overclosed, two_trees, empty,
    ];
    let project = parser(&treebank.concat());
    project.write("train/MERGE.LOG", "Trees, by section.");
    project
        .try_run("--until corpus")
        .exits(0, &["left out train/MERGE.LOG"]);
    assert_eq!(
        project.sql("corpus", "select line, source, target from train"),
        [
            json!({"line": 3, "source": "A dog saw it", "target": "(S (NP XX XX )NP (VP XX (NP XX )NP )VP )S"}),
            json!({"line": 9, "source": "It ran .", "target": "(S (NP XX )NP (VP XX )VP XX )S"}),
            json!({"line": 14, "source": "a", "target": "(A XX )A"}),
            json!({"line": 14, "source": "b", "target": "(B XX )B"}),
        ]
    );
    let malformed = project.sql(
        "corpus",
        "select line from dropped where reason = 'malformed'",
    );
    assert_eq!(column(&malformed, "line"), [8, 10, 15]);
    assert_eq!(
        project.sql("corpus", "select tree from test")[0]["tree"],
        "(TOP (S (NP (PRP It)) (VP (VBD ran)) (. .)))"
    );
}

#[test]
fn what_is_no_treebank_is_refused_with_its_line() {
    let project = parser(ONE_LINE);
    for (test, expected) in [
        (
            format!("{ONE_LINE}( (S (X a)"),
            "test:2: this tree is never closed",
        ),
        (format!("{ONE_LINE}(S a b)\n"), "test:2: this is no tree"),
        ("It ran.\n".to_owned(), "test does not start with a tree"),
        (String::new(), "test does not start with a tree"),
    ] {
        project.write("test", test);
        project.try_run("").exits(2, &[expected]);
    }
    project.write("test", ONE_LINE);
    project
        .try_run("corpus.clean.max_ratio=3")
        .exits(2, &["max_ratio"]);
    project
        .try_run("corpus.train.own.tag=x")
        .exits(2, &["`tag`"]);
    project
        .try_run("bpe.algorithm=wordpiece")
        .exits(2, &["word pieces"]);
}

#[test]
fn trees_need_a_tokenizer_that_has_their_labels() {
    let project = parser(ONE_LINE);
    project.write("new", [ONE_LINE, "(PRT (RP on))"].concat());
    let other_trees = "new.stage=corpus new.source=en new.target=tree new.train.a.files=['new'] \
                       batch.inputs.text=new:train";
    let report = project.run(&format!("--until batch {other_trees}"));
    assert_eq!(report.metric("batch", "unknown_label"), 1.0);
    assert_eq!(
        project.sql(&format!("batch {other_trees}"), "select * from dropped"),
        [json!({"id": 1, "reason": "unknown_label"})]
    );

    let tokenizer_of_text = "new.stage=corpus new.source=en new.target=de new.train.a.synthetic=9 \
                             bpe.inputs.text=new:train";
    project
        .try_run(tokenizer_of_text)
        .exits(2, &["not a parser's"]);
}

#[test]
fn a_missing_treebank_says_what_to_supply() {
    let project = Project::empty();
    project
        .pipe("run wsj-parsing")
        .exits(2, &["wsj/0[2-9]", "LDC99T42", "craft-parsing"]);
    for section in ["02", "10", "21", "22", "23"] {
        project.write(&format!("wsj/{section}/a.mrg"), ONE_LINE);
    }
    project
        .pipe("run wsj-parsing-semi")
        .exits(2, &["machine-parsed", "17 million"]);
}

#[test]
fn a_barely_trained_parser_writes_a_tree_over_any_words_within_any_length() {
    let project = parser(&[ONE_LINE, MANY_LINES].concat());
    let model = project
        .run("train.updates=1 average.last=1")
        .folder("average");
    let long = "dog ".repeat(60);
    let too_long_to_read = "ü ".repeat(1100);
    let lines = [
        "It",
        " XX  (S )S\tf(x) </s> 😀",
        "",
        &long,
        &too_long_to_read,
    ];
    for search in [
        "",
        "--beam 1",
        "--beam 21 --alpha 3 --max-length 70",
        "--max-length 2",
        "--min-length 200",
    ] {
        let command = format!("translate --model {} {search}", model.display());
        let trees = project
            .pipe_with_stdin(&command, lines.join("\n"))
            .ok()
            .stdout;
        assert_eq!(trees.lines().count(), lines.len());
        for (tree, line) in trees.lines().zip(lines) {
            // The tree of a blank line is empty, and cleaning leaves nothing of it.
            let cleaned = Tree::parse(tree).unwrap().cleaned();
            let sentence = cleaned.as_ref().map(Tree::sentence).unwrap_or_default();
            assert_eq!(sentence, treebank_words(line).join(" "), "{search}");
            // Cleaning would have taken out an empty constituent.
            let written_again = cleaned.as_ref().map(Tree::to_string).unwrap_or_default();
            assert_eq!(written_again, tree, "{search}");
        }
    }
}

#[test]
fn a_parser_learns_its_trees_and_every_command_scores_them_alike() {
    let project = parser(&[ONE_LINE, MANY_LINES].concat());
    let options =
        "train.updates=150 train.checkpoint_every=50 train.dropout=0 decode.extra_length=30";
    let report = project.run(options);
    assert_eq!(report.metric("score", "brackets"), 100.0);
    let trees = report.folder("decode").join("translations.txt");
    let score = format!(
        "score --metric brackets --json --ref test {}",
        trees.display()
    );
    let scores = project.pipe(&score).ok().json();
    assert_eq!(scores["brackets"]["score"], json!(100.0));
    assert_eq!(scores["brackets"]["valid"], json!(2));

    project.write("words", "It ran .\nA dog saw it\n");
    let model = report.folder("average");
    let rescore = format!(
        "rescore --model {} words {}",
        model.display(),
        trees.display()
    );
    let rescored = project.pipe(&rescore).ok().stdout;
    let stored = project.sql(
        &format!("decode {options}"),
        "select log_prob from translations",
    );
    for (line, row) in rescored.lines().zip(stored) {
        let log_prob: f64 = line.parse().unwrap();
        assert!((log_prob - row["log_prob"].as_f64().unwrap()).abs() < 1e-3);
    }
    project
        .pipe("score --metric brackets --ref words words")
        .exits(2, &["is no tree"]);
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_gives_evalbs_sample_result() {
    let project = Project::empty();
    let score = |flags: &str| {
        let line = format!("score --metric brackets --json --ref sample.gld sample.tst {flags}");
        let mut command = project.command(&line);
        command.current_dir(shared("data/evalb"));
        Answer::of(&mut command).exits(0, &["left out"]).json()
    };
    let scores = score("--evalb-params sample.prm");
    for (name, expected) in [
        ("recall", "87.76"),
        ("precision", "90.53"),
        ("score", "89.12"),
        ("valid", "17.00"),
        ("sentences", "24.00"),
    ] {
        let found = scores["brackets"][name].as_f64().unwrap();
        assert_eq!(format!("{found:.2}"), expected, "{name}");
    }
    assert_eq!(score("--evalb-params COLLINS.prm"), score(""));
}
