//! `pipe report`, and the `attention` stage.

use serde_json::Value;

use crate::harness::*;

const MARKUP: &str = "</script><img src=x onerror=\"document.title='ran'\"><!-- & $1";

fn document(project: &Project, options: &str) -> Value {
    let page = project
        .pipe(&format!("report tiny.toml --output - {}", expand(options)))
        .ok()
        .stdout;
    let (_, rest) = page.split_once("id=\"report\">").unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn with_markup() -> Project {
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

#[test]
fn a_report_shows_as_much_as_has_run() {
    let project = with_markup();
    let statuses = |document: &Value| column(document["steps"].as_array().unwrap(), "status");
    assert_eq!(statuses(&document(&project, ""))[..2], ["not run", "waits"]);
    project.run("--variant base --until train");
    let trained = document(&project, "");
    assert_eq!(
        statuses(&trained)[3..],
        ["done", "not run", "waits", "waits"]
    );
    assert_eq!(
        ["loss", "dev_perplexity"].map(|name| trained["curves"][name].as_array().unwrap().len()),
        [20, 4]
    );
    assert!(trained["quality"].is_null() && trained["flops"].as_f64().unwrap() > 1e8);

    let (report, whole) = (
        project.run("--variant base"),
        document(&project, "--sentences 1"),
    );
    assert_eq!(
        whole["quality"]["by_length"][0]["score"],
        report.metric("score", "bleu")
    );
    assert_eq!(
        column(whole["attention"].as_array().unwrap(), "source"),
        ["the dog sleeps"]
    );
    assert!(
        whole["variants"][0]["ours"]["bleu"].is_number()
            && whole["variants"][1]["ours"]["bleu"].is_null()
    );
    assert_eq!(
        whole["paper"]["pipelines"]["wmt14-ablations"]
            .as_array()
            .unwrap()
            .len(),
        20
    );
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
    project.write(
        "pipelines/wmt14-en-de.toml",
        TINY.replace("[\"", "[\"../").replace(", \"", ", \"../"),
    );
    let scored = project
        .pipe("run wmt14-en-de --json")
        .ok()
        .report()
        .metric("score", "chrf");
    let pipelines = &document(&project, "")["paper"]["pipelines"];
    assert_eq!(pipelines["wmt14-en-de"][0]["ours"]["chrf"], scored);
    assert_eq!(
        pipelines["wsj-parsing"][0],
        serde_json::json!({"name": "base", "published": {"brackets": 91.3}, "ours": {}})
    );
}

#[test]
fn attention_is_a_table_in_which_each_querys_weights_sum_to_one() {
    let (project, options) = (Project::new(), "attention.ids=[4,1]");
    project.run(options);
    let rows = |query| project.sql(&format!("attention {options}"), query);
    let sums =
        rows("select sum(weight) as sum from attention group by id, kind, layer, head, query");
    assert!(
        sums.len() > 20
            && sums
                .iter()
                .all(|row| (row["sum"].as_f64().unwrap() - 1.0).abs() < 1e-5)
    );
    assert_eq!(
        rows("select distinct id, kind, layer, head from attention").len(),
        2 * 3 * 2
    );
    assert_eq!(
        rows("select id from attention where kind = 'decoder' and key > query").len(),
        0
    );
    project.try_run("attention.ids=[6]").exits(2, &["end at 5"]);
}

#[test]
#[ignore = "needs Chromium, and Python with Playwright"]
fn the_page_works_in_a_browser_without_a_network_and_text_stays_text() {
    let project = with_markup();
    project.pipe("report tiny.toml --output empty.html").ok();
    project.run("--variant base");
    assert_eq!(
        project.pipe("report tiny.toml").ok().stdout,
        "tiny-report.html\n"
    );
    Answer::of(
        python(&project)
            .arg(own("tests/browse_report.py"))
            .arg(MARKUP),
    )
    .ok();
}
