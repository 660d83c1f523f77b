//! Treebanks in, trees out, and their scores.

use pipe_text::Tree;
use serde_json::json;

use crate::harness::*;

const ONE_LINE: &str = "( (S (NP-SBJ (PRP It)) (VP (VBD ran) (NP (-NONE- *))) (. .)) )\n";
const MANY_LINES: &str =
    "( (S \n    (NP-SBJ (DT A) (NN dog) )\n\n    (VP (VBD saw) \n(NP (PRP it) ))))\n";

/// With the sections of a tiny `wsj`.
fn parser(train: &str) -> Project {
    let project = Project::new();
    let sets = ["train", "dev", "test"]
        .map(|set| format!("{set}.own = {{ files = [\"{set}\"] }}\n"))
        .concat();
    let steps = &TINY[TINY.find("[bpe]").unwrap()..];
    project.write(
        "tiny.toml",
        format!("[corpus]\nsource = 'en'\ntarget = 'tree'\n{sets}{steps}metrics = ['brackets']"),
    );
    project.write("train/02/a.mrg", train);
    ["dev", "test"]
        .into_iter()
        .for_each(|set| project.write(set, [ONE_LINE, MANY_LINES].concat()));
    project
}

#[test]
fn trees_on_one_line_or_many_become_pairs_and_a_broken_one_costs_only_itself() {
    let (unclosed, overclosed) = (
        "( (S (NP (X a))\n",
        "( (S\n  (NP (X a))))\n  (VP (X b))\n  (X c)))\n",
    );
    let two = "(A (X a))  (B (X b))\n";
    let project = parser(
        &[
            "*x* header *x*\n\n",
            MANY_LINES,
            unclosed,
            ONE_LINE,
            overclosed,
            two,
            "(())\n",
        ]
        .concat(),
    );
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
    assert_eq!(
        column(
            &project.sql(
                "corpus",
                "select line from dropped where reason = 'malformed'"
            ),
            "line"
        ),
        [8, 10, 15]
    );
    assert_eq!(
        project.sql("corpus", "select tree from test")[0]["tree"],
        "(TOP (S (NP (PRP It)) (VP (VBD ran)) (. .)))"
    );
}

#[test]
fn what_is_no_treebank_is_refused_with_its_place() {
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
    let other = "new.stage=corpus new.source=en new.target=tree new.train.a.files=['new'] batch.inputs.text=new:train";
    assert_eq!(
        project
            .run(&format!("--until batch {other}"))
            .metric("batch", "unknown_label"),
        1.0
    );
    assert_eq!(
        project.sql(&format!("batch {other}"), "select * from dropped"),
        [json!({"id": 1, "reason": "unknown_label"})]
    );
    let text = "new.stage=corpus new.source=en new.target=de new.train.a.synthetic=9 bpe.inputs.text=new:train";
    project.try_run(text).exits(2, &["not a parser's"]);
}

#[test]
fn a_missing_treebank_says_what_to_supply() {
    let project = Project::empty();
    project
        .pipe("run wsj-parsing")
        .exits(2, &["wsj/0[2-9]", "LDC99T42", "craft-parsing"]);
    ["02", "10", "21", "22", "23"]
        .iter()
        .for_each(|section| project.write(&format!("wsj/{section}/a.mrg"), ONE_LINE));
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
    let (long, cut) = ("dog ".repeat(60), "ü ".repeat(1100));
    let lines = ["It", " XX  (S )S\tf(x) </s> 😀", "", &long, &cut];
    for search in [
        "",
        "--beam 1",
        "--beam 21 --alpha 3 --max-length 70",
        "--max-length 2",
        "--min-length 200",
    ] {
        let found = project
            .feed(
                &format!("translate --model {} {search}", model.display()),
                lines.join("\n"),
            )
            .ok()
            .stdout;
        assert_eq!(found.lines().count(), lines.len());
        for (tree, line) in found.lines().zip(lines) {
            let (parsed, words) = (
                Tree::parse(tree).unwrap().cleaned(),
                pipe_text::treebank_words(line).join(" "),
            );
            assert_eq!(
                parsed.as_ref().map(Tree::sentence).unwrap_or_default(),
                words,
                "{search}"
            );
            // Cleaning would have taken out an empty constituent.
            assert_eq!(
                parsed.map(|tree| tree.to_string()).unwrap_or_default(),
                tree,
                "{search}"
            );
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
    let scored = project
        .pipe(&format!(
            "score --metric brackets --json --ref test {}",
            trees.display()
        ))
        .ok()
        .json();
    assert_eq!(
        [&scored["brackets"]["score"], &scored["brackets"]["valid"]],
        [&json!(100.0), &json!(2)]
    );

    project.write("words", "It ran .\nA dog saw it\n");
    let rescore = format!(
        "rescore --model {} words {}",
        report.folder("average").display(),
        trees.display()
    );
    let rows = project.sql(
        &format!("decode {options}"),
        "select log_prob from translations",
    );
    for (rescored, row) in project.pipe(&rescore).ok().stdout.lines().zip(rows) {
        assert!(
            (rescored.parse::<f64>().unwrap() - row["log_prob"].as_f64().unwrap()).abs() < 1e-3
        );
    }
    project
        .pipe("score --metric brackets --ref words words")
        .exits(2, &["is no tree"]);
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_gives_evalbs_sample_result() {
    let score = |params: &str| {
        let line = format!("score --metric brackets --json --ref sample.gld sample.tst {params}");
        Answer::of(
            Project::empty()
                .command(&line)
                .current_dir(shared("data/evalb")),
        )
        .exits(0, &["left out"])
        .json()
    };
    let found = &score("--evalb-params sample.prm")["brackets"];
    let rounded = ["recall", "precision", "score", "valid", "sentences"]
        .map(|name| format!("{:.2}", found[name].as_f64().unwrap()));
    assert_eq!(rounded, ["87.76", "90.53", "89.12", "17.00", "24.00"]);
    assert_eq!(score("--evalb-params COLLINS.prm"), score(""));
}
