//! Tests `pipe report` and the `attention` stage.

use serde_json::{Value, json};

use crate::harness::{Answer, Project, TINY, column, expand, in_repository, python};

/// A sentence that would run a script if the page took it for HTML.
const MARKUP: &str = "</script><img src=x onerror=\"document.title='ran'\"><!-- & $1";

/// Returns the JSON document that the report's page is drawn from.
fn document(project: &Project, options: &str) -> Value {
    document_of(project, "tiny.toml", options)
}

fn document_of(project: &Project, pipeline: &str, options: &str) -> Value {
    let command = format!("report {pipeline} --output - {}", expand(options));
    let page = project.pipe(&command).ok().stdout;
    let (_, rest) = page.split_once("id=\"report\">").unwrap();
    let (json, _) = rest.split_once("</script>").unwrap();
    serde_json::from_str(json).unwrap()
}

/// Returns a project with [`MARKUP`] in its test set, a variant, and an encoder that is deeper than
/// its decoder.
fn project_with_markup() -> Project {
    let project = Project::new();
    project.write("test.en", format!("{MARKUP}\nthe dog sleeps\n"));
    project.write("test.de", format!("{MARKUP}\nder Hund schläft\n"));
    project.write(
        "tiny.toml",
        format!("{TINY}[variants.wide]\ntrain.model.d_ff = 64\n"),
    );
    project.edit("tiny.toml", "layers = 1", "layers = 3, decoder_layers = 2");
    project
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

fn statuses(document: &Value) -> Vec<Value> {
    column(items(&document["steps"]), "status")
}

#[test]
fn a_report_shows_as_much_as_has_run() {
    let project = project_with_markup();
    let empty = document(&project, "");
    assert_eq!(statuses(&empty)[..2], ["not run", "waits"]);

    project.run("--variant base --until train");
    let trained = document(&project, "");
    assert_eq!(
        statuses(&trained)[3..],
        ["done", "not run", "waits", "waits"]
    );
    assert_eq!(items(&trained["curves"]["loss"]).len(), 20);
    assert_eq!(items(&trained["curves"]["dev_perplexity"]).len(), 4);
    assert!(trained["quality"].is_null());
    assert!(trained["flops"].as_f64().unwrap() > 1e8);

    let bleu = project.run("--variant base").metric("score", "bleu");
    let finished = document(&project, "--sentences 1");
    assert_eq!(finished["quality"]["by_length"][0]["score"], bleu);
    let attention = items(&finished["attention"]);
    assert_eq!(column(attention, "source"), ["the dog sleeps"]);
    assert!(finished["variants"][0]["ours"]["bleu"].is_number());
    assert!(finished["variants"][1]["ours"]["bleu"].is_null());
    assert!(finished["paper"].is_null());
    assert!(finished["comparison"].is_null());

    project
        .pipe("report tiny.toml --sentences 2")
        .exits(2, &["from 0 to 1"]);
    project
        .pipe("report tiny.toml --output absent/page.html")
        .exits(1, &["absent/page.html"]);
}

#[test]
fn the_papers_tables_take_ours_from_the_store() {
    let project = Project::new();
    // A file in `pipelines` overrides the built-in pipeline of its name. Its data is one folder up.
    let pipeline = TINY.replace("[\"", "[\"../").replace(", \"", ", \"../");
    project.write("pipelines/wmt14-en-de.toml", pipeline);
    let report = project.pipe("run wmt14-en-de --json").ok().report();

    let pipelines = &document_of(&project, "wmt14-en-de", "")["paper"]["pipelines"];
    assert_eq!(items(&pipelines["wmt14-ablations"]).len(), 20);
    assert_eq!(
        pipelines["wmt14-en-de"][0]["ours"]["chrf"],
        report.metric("score", "chrf")
    );
    assert_eq!(
        pipelines["wsj-parsing"][0],
        json!({"name": "base", "published": {"brackets": 91.3}, "ours": {}})
    );
}

#[test]
fn a_report_compares_variants_seeds_and_the_points_of_a_halved_sweep() {
    let project = project_with_markup();
    project.run("--seeds 1,2");
    project.run("--variant base --sweep=train.warmup=2,4 --halve");
    let report = document(&project, "");
    let trainings = items(&report["comparison"]["trainings"]);
    let labels = ["base", "base, seed 2", "wide", "wide, seed 2"];
    assert_eq!(column(trainings, "label")[..4], labels);

    let points = &trainings[4..];
    let settings = [json!({"train.warmup": "2"}), json!({"train.warmup": "4"})];
    assert_eq!(column(points, "settings"), settings);
    assert_ne!(points[0]["is_finished"], points[1]["is_finished"]);
    for point in points {
        let updates = if point["is_finished"] == true { 20 } else { 10 };
        assert_eq!(items(&point["curves"]["nll"]).len(), updates);
    }
}

#[test]
fn the_users_own_metrics_stand_in_the_report_and_in_compare() {
    let project = Project::new();
    let more = "extra.mine = 'measure'\n[measure]\nstage = 'command'\nrun = ['echo', '0.5']\n\
                outputs.value = 'value.txt'\nstdout = 'value'\n\
                [variants.other]\nmeasure.run = ['echo', '0.75']";
    project.write("tiny.toml", format!("{TINY}{more}"));
    project.run("");
    let report = document(&project, "");
    assert_eq!(report["extra_metrics"], json!(["mine"]));
    assert_eq!(report["variants"][1]["ours"]["mine"], 0.75);

    let compared = project.pipe("compare tiny.toml --json").ok().json();
    assert_eq!(compared["systems"][1]["extra"]["mine"]["difference"], 0.25);
    assert!(
        project
            .pipe("compare tiny.toml")
            .ok()
            .stdout
            .contains("+0.2500")
    );
}

#[test]
fn attention_is_a_table_in_which_each_querys_weights_sum_to_one() {
    let project = Project::new();
    let options = "attention.ids=[4,1]";
    project.run(options);
    let select = |query| project.sql(&format!("attention {options}"), query);

    let sums =
        select("select sum(weight) as sum from attention group by id, kind, layer, head, query");
    assert!(sums.len() > 20);
    for row in &sums {
        assert!((row["sum"].as_f64().unwrap() - 1.0).abs() < 1e-5);
    }
    // There are two sentences, three kinds of attention, and two heads in the one layer.
    let maps = select("select distinct id, kind, layer, head from attention");
    assert_eq!(maps.len(), 2 * 3 * 2);
    let looking_ahead = select("select id from attention where kind = 'decoder' and key > query");
    assert!(looking_ahead.is_empty());

    project.try_run("attention.ids=[6]").exits(2, &["end at 5"]);
}

#[test]
#[ignore = "needs Chromium, and Python with Playwright"]
fn the_page_works_in_a_browser_without_a_network_and_text_stays_text() {
    let project = project_with_markup();
    project.pipe("report tiny.toml --output empty.html").ok();
    project.pipe("report wmt14-en-de --output paper.html").ok();
    project.run("--variant base");
    project.run("--variant base --sweep=train.warmup=2,4 --sweep=train.dropout=0,0.2 --halve");
    let written = project.pipe("report tiny.toml").ok().stdout;
    assert_eq!(written, "tiny-report.html\n");

    let mut browse = python(&project);
    browse
        .arg(in_repository("tests/browse_report.py"))
        .arg(MARKUP);
    Answer::of(&mut browse).ok();
}
