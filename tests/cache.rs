//! A change reruns the steps that it affects, and no others.

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use crate::harness::{ALL, NONE, Project, TINY, contents, damage, flip_a_bit, list};

/// The store remembers the digest of a file once it has been unchanged for two seconds.
const SETTLING_TIME: Duration = Duration::from_millis(2100);

#[test]
fn a_setting_reruns_only_the_steps_after_it() {
    let (project, first) = Project::trained();
    assert_eq!(first.ran(), ALL);
    assert_eq!(project.run("").ran(), NONE);
    assert_eq!(project.run("").updates_run(), 0);
    assert_eq!(project.run("decode.beam=2").ran(), ["decode", "score"]);
    assert_eq!(
        project.run("average.last=3").ran(),
        ["average", "decode", "score"]
    );
    assert_eq!(project.run("score.lowercase=true").ran(), ["score"]);
    assert_eq!(project.run("batch.tokens=300").ran(), ALL[2..]);

    let not_in_any_key = "--threads 3 train.micro_batch_tokens=7 train.snapshot_minutes=1 \
                          train.resources.gpus=8";
    assert_eq!(project.run(not_in_any_key).ran(), NONE);
}

#[test]
fn plan_gives_reasons_and_touches_nothing() {
    let project = Project::new();
    let plan = project.plan("");
    assert_eq!(plan.step("corpus")["status"], "run");
    assert_eq!(plan.step("bpe")["status"], "waits");
    assert!(plan.step("bpe")["key"].is_null());
    assert!(!project.path("artifacts").exists());

    project.run("");
    let answer = project.pipe("plan tiny.toml --set train.dropout=0.3");
    let text = answer.ok().stdout;
    assert!(text.contains("train: dropout 0.1 -> 0.3\n"), "{text}");
    assert!(text.contains("train: 20 updates of "), "{text}");
    assert!(text.contains("average: waits for train"), "{text}");

    let more_heads = project.plan("train.model.heads=4");
    assert_eq!(more_heads.reasons("train"), "model.heads 2 -> 4");

    project.edit("test.en", "e", "x");
    let reasons = project.plan("").reasons("corpus");
    assert_eq!(reasons, "input test.own.files: test.en changed");
}

#[test]
fn a_setting_that_returns_to_an_earlier_value_is_cached() {
    let project = Project::new();
    project.edit("tiny.toml", "[train]", "[train]\ndropout = 0.3");
    project.run("");
    project.edit("tiny.toml", "dropout = 0.3", "# gone");
    assert_eq!(project.run("").ran(), ALL[3..]);
    project.edit("tiny.toml", "# gone", "dropout = 0.3");
    assert_eq!(project.run("").ran(), NONE);
}

#[test]
fn another_spelling_of_the_same_settings_changes_no_key() {
    let (project, _) = Project::trained();
    let tables_in_reverse: Vec<_> = TINY.rsplit("\n\n").collect();
    let text = format!("\u{feff}# a comment\n{}", tables_in_reverse.join("\n\n"));
    project.write("tiny.toml", text.replace('\n', "\r\n"));

    let train_with_defaults = "[train]\ndropout = 0.10\nseed = 0x1\nprecision = 'auto'";
    project.edit("tiny.toml", "[train]", train_with_defaults);
    project.edit("tiny.toml", "[average]", "[renamed]\nstage = 'average'");
    let defaults = "train.model.d_k=8 decode.stop=exact decode.alpha=6e-1 \
                    score.metrics=['chrf','bleu'] decode.inputs.model=renamed";
    assert_eq!(project.run(defaults).ran(), NONE);
}

#[test]
fn a_project_stays_cached_when_it_is_touched_and_moved() {
    let (project, first) = Project::trained();
    project.write("train.en", project.read("train.en"));
    assert_eq!(project.run("").ran(), NONE);

    // The files are copied in reverse, so that folders list them in another order.
    let moved = Project::empty();
    for file in contents(&project.path("")).keys().rev() {
        let name = file.to_str().unwrap();
        moved.write(name, fs::read(project.path(name)).unwrap());
    }
    drop(project);
    assert_eq!(moved.run("").ran(), NONE);

    let id = first.json["id"].as_str().unwrap();
    let by_id = moved.pipe(&format!("run {id} --json")).ok().report();
    assert_eq!(by_id.ran(), NONE);
}

#[test]
fn a_file_with_new_bytes_but_its_old_size_and_time_reruns() {
    let project = Project::new();
    let path = project.path("train.en");
    for is_digest_remembered in [false, true] {
        if is_digest_remembered {
            thread::sleep(SETTLING_TIME);
        }
        project.run("--until corpus");
        let digests = list(&project.path("artifacts/digests"));
        assert_eq!(!digests.is_empty(), is_digest_remembered);

        let modified = fs::metadata(&path).unwrap().modified().unwrap();
        project.edit("train.en", "e", "x");
        let file = File::options().write(true).open(&path).unwrap();
        file.set_modified(modified).unwrap();
        assert_eq!(project.run("--until corpus").ran(), ["corpus"]);
    }
}

#[test]
fn a_step_that_reruns_to_the_same_bytes_stops_the_rebuild() {
    let (project, _) = Project::trained();
    fs::rename(project.path("train.en"), project.path("renamed.en")).unwrap();
    project.edit("tiny.toml", "train.en", "renamed.en");
    assert_eq!(project.run("").ran(), ["corpus", "bpe", "batch"]);

    project.edit("test.de", "e", "x");
    assert_eq!(project.run("").ran(), ["corpus", "decode", "score"]);

    let forced = project.run("--force bpe --force train");
    assert_eq!(forced.ran(), ["bpe", "train"]);
    assert_eq!(forced.updates_run(), 20);
}

#[test]
fn until_and_only_choose_steps() {
    let project = Project::new();
    let too_early = project.try_run("--only bpe");
    too_early.exits(2, &["bpe needs corpus", "--until"]);
    assert_eq!(project.run("--until bpe").ran(), ["corpus", "bpe"]);
    assert_eq!(project.run("--only batch").ran(), ["batch"]);

    let train_path = project.pipe("path tiny.toml train");
    train_path.exits(2, &["train has no output", "--until train"]);
    let batch_path = project.pipe("path tiny.toml batch").ok().stdout;
    assert_eq!(
        batch_path.trim_end(),
        project.plan("").step("batch")["path"]
    );

    let misspelt = project.try_run("--until trian");
    misspelt.exits(2, &["did you mean `train`?"]);
}

#[test]
fn a_lost_or_damaged_file_is_named_and_rebuilt() {
    let (project, first) = Project::trained();
    let straight = project.run_uncached("");
    fs::remove_file(first.folder("bpe").join("tokenizer.json")).unwrap();
    fs::remove_dir_all(first.folder("average")).unwrap();
    let translations = first.folder("decode").join("translations.txt");
    damage(&translations, |bytes| bytes.truncate(3));

    let reasons = project.plan("").reasons("bpe");
    assert!(reasons.contains("tokenizer.json is missing"));
    let rebuilt = project.run("");
    assert_eq!(rebuilt.ran(), ["bpe", "average", "decode"]);
    let log = &rebuilt.stderr;
    assert!(log.contains("translations.txt is damaged"), "{log}");
    rebuilt.assert_same_as(&straight);

    let key = first.step("batch")["key"].as_str().unwrap();
    let record = project.path(&format!("artifacts/records/{key}.json"));
    damage(&record, |bytes| bytes.truncate(40));
    assert_eq!(project.run("").ran(), ["batch"]);
    project.pipe("verify").ok();
}

#[test]
fn damage_of_the_same_size_is_never_fed_to_a_later_step() {
    let (project, first) = Project::trained();
    let checkpoints = first.folder("train").join("checkpoints");
    flip_a_bit(&checkpoints.join("00000015/model.safetensors"));
    flip_a_bit(&first.folder("batch").join("train.parquet"));

    let rerun = project.run("average.last=3");
    assert_eq!(rerun.ran(), ALL[2..]);
    let log = &rerun.stderr;
    assert!(
        log.contains("00000015/model.safetensors is damaged"),
        "{log}"
    );
    rerun.assert_same_as(&project.run_uncached("average.last=3"));
    project.pipe("verify").ok();
}
