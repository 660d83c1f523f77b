//! A change reruns what it touches, and nothing else does.

use std::fs::{self, File};
use std::time::Duration;

use crate::harness::*;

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
    assert_eq!(
        project.run("--threads 3 train.micro_batch_tokens=7 train.snapshot_minutes=1 train.resources.gpus=8").ran(),
        NONE
    );
}

#[test]
fn plan_gives_reasons_and_touches_nothing() {
    let project = Project::new();
    let plan = project.plan("");
    assert_eq!(
        [&plan.step("corpus")["status"], &plan.step("bpe")["status"]],
        ["run", "waits"]
    );
    assert!(plan.step("bpe")["key"].is_null() && !project.path("artifacts").exists());

    project.run("");
    let text = project
        .pipe("plan tiny.toml --set train.dropout=0.3")
        .ok()
        .stdout;
    assert!(
        text.contains("train: dropout 0.1 -> 0.3 (about")
            && text.contains("average: waits for train"),
        "{text}"
    );
    assert_eq!(
        project.plan("train.model.heads=4").reasons("train"),
        "model.heads 2 -> 4"
    );
    project.edit("test.en", "e", "x");
    assert_eq!(
        project.plan("").reasons("corpus"),
        "input test.own.files: test.en changed"
    );
}

#[test]
fn a_value_that_comes_back_is_a_hit() {
    let project = Project::new();
    project.edit("tiny.toml", "[train]", "[train]\ndropout = 0.3");
    project.run("");
    project.edit("tiny.toml", "dropout = 0.3", "# gone");
    assert_eq!(project.run("").ran(), ALL[3..]);
    project.edit("tiny.toml", "# gone", "dropout = 0.3");
    assert_eq!(project.run("").ran(), NONE);
}

#[test]
fn spelling_changes_no_key() {
    let (project, _) = Project::trained();
    let reordered: Vec<_> = TINY.rsplit("\n\n").collect();
    project.write(
        "tiny.toml",
        format!("\u{feff}# a comment\n{}", reordered.join("\n\n")).replace('\n', "\r\n"),
    );
    project.edit(
        "tiny.toml",
        "[train]",
        "[train]\ndropout = 0.10\nseed = 0x1\nprecision = 'auto'",
    );
    project.edit("tiny.toml", "[average]", "[renamed]\nstage = 'average'");
    let defaults = "train.model.d_k=8 decode.stop=exact decode.alpha=6e-1 \
                    score.metrics=['chrf','bleu'] decode.inputs.model=renamed";
    assert_eq!(project.run(defaults).ran(), NONE);
}

#[test]
fn a_touched_and_moved_project_still_hits() {
    let ((project, first), moved) = (Project::trained(), Project::empty());
    project.write("train.en", project.read("train.en"));
    assert_eq!(project.run("").ran(), NONE);
    // Copied in reverse, so that folders list in another order.
    for file in contents(&project.path("")).keys().rev() {
        moved.write(
            file.to_str().unwrap(),
            fs::read(project.path("").join(file)).unwrap(),
        );
    }
    drop(project);
    assert_eq!(moved.run("").ran(), NONE);
    assert_eq!(
        moved
            .pipe(&format!(
                "run {} --json",
                first.json["id"].as_str().unwrap()
            ))
            .ok()
            .report()
            .ran(),
        NONE
    );
}

#[test]
fn new_bytes_under_the_old_size_and_time_rerun() {
    let project = Project::new();
    for settling in [Duration::ZERO, Duration::from_millis(2100)] {
        std::thread::sleep(settling);
        project.run("--until corpus");
        assert_eq!(
            list(&project.path("artifacts/digests")).is_empty(),
            settling.is_zero()
        );
        let modified = fs::metadata(project.path("train.en"))
            .unwrap()
            .modified()
            .unwrap();
        project.edit("train.en", "e", "x");
        File::options()
            .write(true)
            .open(project.path("train.en"))
            .unwrap()
            .set_modified(modified)
            .unwrap();
        assert_eq!(project.run("--until corpus").ran(), ["corpus"]);
    }
}

#[test]
fn the_same_bytes_stop_a_rebuild() {
    let (project, _) = Project::trained();
    fs::rename(project.path("train.en"), project.path("renamed.en")).unwrap();
    project.edit("tiny.toml", "train.en", "renamed.en");
    assert_eq!(project.run("").ran(), ["corpus", "bpe", "batch"]);
    project.edit("test.de", "e", "x");
    assert_eq!(project.run("").ran(), ["corpus", "decode", "score"]);
    let forced = project.run("--force bpe --force train");
    assert_eq!(
        (forced.ran(), forced.updates_run()),
        (vec!["bpe", "train"], 20)
    );
}

#[test]
fn until_and_only_choose_steps() {
    let project = Project::new();
    project
        .try_run("--only bpe")
        .exits(2, &["bpe needs corpus", "--until"]);
    assert_eq!(project.run("--until bpe").ran(), ["corpus", "bpe"]);
    assert_eq!(project.run("--only batch").ran(), ["batch"]);
    project
        .pipe("path tiny.toml train")
        .exits(2, &["train has no output", "--until train"]);
    assert_eq!(
        project.pipe("path tiny.toml batch").ok().stdout.trim_end(),
        project.plan("").step("batch")["path"]
    );
    project
        .try_run("--until trian")
        .exits(2, &["did you mean `train`?"]);
}

#[test]
fn a_lost_or_damaged_file_is_named_and_rebuilt() {
    let (project, first) = Project::trained();
    let straight = project.straight("");
    fs::remove_file(first.folder("bpe").join("tokenizer.json")).unwrap();
    fs::remove_dir_all(first.folder("average")).unwrap();
    damage(&first.folder("decode").join("translations.txt"), |bytes| {
        bytes.truncate(3)
    });
    assert!(
        project
            .plan("")
            .reasons("bpe")
            .contains("tokenizer.json is missing")
    );
    let rebuilt = project.run("");
    assert_eq!(rebuilt.ran(), ["bpe", "average", "decode"]);
    assert!(
        rebuilt.stderr.contains("translations.txt is damaged"),
        "{}",
        rebuilt.stderr
    );
    rebuilt.assert_same_as(&straight);

    let record = project.path(&format!(
        "artifacts/records/{}.json",
        first.step("batch")["key"].as_str().unwrap()
    ));
    damage(&record, |bytes| bytes.truncate(40));
    assert_eq!(project.run("").ran(), ["batch"]);
    project.pipe("verify").ok();
}

#[test]
fn damage_of_the_same_size_is_never_fed_to_a_later_step() {
    let (project, first) = Project::trained();
    flip_a_bit(
        &first
            .folder("train")
            .join("checkpoints/00000015/model.safetensors"),
    );
    flip_a_bit(&first.folder("batch").join("train.parquet"));
    let rerun = project.run("average.last=3");
    assert_eq!(rerun.ran(), ALL[2..]);
    assert!(
        rerun
            .stderr
            .contains("00000015/model.safetensors is damaged"),
        "{}",
        rerun.stderr
    );
    rerun.assert_same_as(&project.straight("average.last=3"));
    project.pipe("verify").ok();
}
