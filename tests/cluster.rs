//! `--executor slurm`, `status` and `cancel`, each test on a real Slurm of its own.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use pipe_hash::Digest;
use serde_json::{Value, json};

use crate::harness::*;

const VARIANTS: &str =
    "\n[variants.one_head]\ntrain.model.heads = 1\n[variants.greedy]\ndecode.beam = 1\n";

fn cluster(more: &str) -> Cluster {
    let project = Project::new();
    project.write("tiny.toml", format!("{TINY}{more}"));
    Cluster::new(project, "")
}

fn jobs(report: &Report, step: &str) -> BTreeSet<String> {
    let steps = report.steps().iter().filter(|own| own["name"] == step);
    steps
        .filter_map(|step| step["job"].as_str().map(str::to_owned))
        .collect()
}

/// The status of each run.
fn histories(cluster: &Cluster) -> Vec<Value> {
    cluster.pipe("runs --json").ok().json()["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["status"].clone())
        .collect()
}

/// Its steps before `train` are cached, and it starts no job.
fn held_cluster(more: &str) -> Cluster {
    let cluster = cluster(more);
    cluster.run("--variant base --until batch");
    cluster.slurm("scontrol update PartitionName=main State=DOWN");
    cluster
}

fn of_variant<'a>(report: &'a Report, variant: Value, field: &str) -> Vec<&'a Value> {
    report
        .steps()
        .iter()
        .filter(|step| step["variant"] == variant)
        .map(|step| &step[field])
        .collect()
}

#[test]
#[ignore = "needs Slurm"]
fn variants_run_to_their_scores_and_shared_steps_once_however_often_they_are_submitted() {
    let cluster = cluster(VARIANTS);
    cluster.slurm("scontrol update PartitionName=main State=DOWN");
    let first = cluster.submit("");
    assert!(
        first
            .steps()
            .iter()
            .all(|step| step["status"] == "submitted")
    );
    assert_eq!(
        ALL.map(|step| jobs(&first, step).len()),
        [1, 1, 1, 2, 2, 3, 3]
    );
    assert_eq!(cluster.submit("").steps(), first.steps());
    assert_eq!(
        of_variant(&cluster.status(""), json!("greedy"), "status")[..2],
        ["queued", "waits"]
    );
    assert!(cluster.pipe("runs").ok().stdout.contains("submitted"));
    // Jobs run what was submitted.
    cluster.edit("tiny.toml", "updates = 20", "updates = 21");
    cluster.slurm("scontrol update PartitionName=main State=UP");
    cluster.wait_until(|| cluster.status("").step("bpe")["status"] == "done");
    cluster.edit("tiny.toml", "updates = 21", "updates = 20");
    cluster.submit("");
    let (status, local) = (cluster.finish(), cluster.straight(""));
    assert_eq!(cluster.job_count(), 13);
    for (job, local) in status.steps().iter().zip(local.steps()) {
        assert_eq!(
            [&job["variant"], &job["key"]],
            [&local["variant"], &local["key"]]
        );
        let [found, expected] =
            [job, local].map(|step| contents(step["path"].as_str().unwrap().as_ref()));
        assert_eq!(found, expected);
    }
    assert!(cluster.pipe("status").ok().stdout.contains("BLEU"));
    assert_eq!(cluster.pipe("runs").ok().stdout.matches("bleu").count(), 3);
    assert_eq!([cluster.run("").ran(), cluster.submit("").ran()], [NONE; 2]);

    let seeds = cluster.submit("--variant base --seeds 1,2,3 --until train");
    assert_eq!(
        [jobs(&seeds, "batch").len(), jobs(&seeds, "train").len()],
        [0, 2]
    );
    cluster.finish();
    assert_eq!(cluster.job_count(), 15);
    // One job serves both runs.
    cluster.submit("--variant base,greedy --until train train.updates=22");
    cluster.finish();
    assert!(histories(&cluster).ends_with(&[json!("partial"), json!("partial")]));
}

#[test]
#[ignore = "needs Slurm"]
fn a_training_that_is_requeued_in_every_way_ends_with_the_bytes_of_an_undisturbed_one() {
    let (cluster, options) = (
        cluster(""),
        "train.updates=3000 train.checkpoint_every=2000 train.resources.time='1'",
    );
    let submitted = cluster.submit(options);
    let (train, id) = (
        submitted.step("train"),
        submitted.step("train")["job"].as_str().unwrap(),
    );
    // Held still, it cannot finish before it is disturbed. Slurm wakes a job that it signals.
    let hold = |attempt| {
        cluster.wait_until(|| log(train).matches("an epoch is").count() == attempt);
        cluster
            .process(&format!("SLURM_JOB_ID={id}"))
            .signal("STOP");
    };
    // The first disturbance is the time limit.
    hold(1);
    assert_eq!(cluster.status("").step("train")["status"], "running");
    hold(2);
    cluster.slurm("sbatch --partition=urgent --cpus-per-task=8 --output=/dev/null --wrap=true");
    hold(3);
    cluster.slurm(&format!("scontrol requeue {id}"));
    let status = cluster.finish();
    let said = log(train);
    assert!(
        said.contains("PREEMPTION") && said.contains("attempt 4"),
        "{said}"
    );
    assert!(
        said.matches("stopped: train: interrupted; saved at update")
            .count()
            >= 3,
        "{said}"
    );
    assert_eq!(status.step("train")["job"], id);
    status.assert_same_as(&cluster.straight(options));
}

#[test]
#[ignore = "needs Slurm"]
fn a_failed_step_cancels_what_depends_on_it_and_nothing_else() {
    let project = Project::new();
    project.write(
        "tiny.toml",
        format!("{TINY}\n[variants.wild]\ntrain.peak_learning_rate = 1e30"),
    );
    // This controller soon forgets a job, and there is no accounting to ask.
    let cluster = Cluster::new(project, "MinJobAge=2");
    cluster.submit("");
    cluster.drain();
    let check = || {
        let status = cluster.status("");
        assert_eq!(of_variant(&status, Value::Null, "status"), ["done"; 7]);
        assert_eq!(
            of_variant(&status, json!("wild"), "status")[2..],
            ["done", "failed", "cancelled", "cancelled", "cancelled"]
        );
        let reasons = of_variant(&status, json!("wild"), "reason");
        assert!(
            reasons[3].as_str().unwrap().contains("NaN or infinite"),
            "{reasons:?}"
        );
        assert_eq!(reasons[4..], ["it needs train, which did not finish"; 3]);
    };
    check();
    cluster.wait_until(|| cluster.slurm("squeue --noheader --states=all").is_empty());
    check();
    let page = cluster.pipe("status tiny.toml --variant wild").ok().stdout;
    let log = page
        .lines()
        .find_map(|line| line.strip_prefix("log of train: "))
        .unwrap();
    assert!(fs::read_to_string(log).unwrap().contains("NaN or infinite"));
    assert_eq!(cluster.submit("").ran(), ALL[3..]);
}

#[test]
#[ignore = "needs Slurm"]
fn cancel_saves_a_training_and_spares_what_other_runs_need() {
    let cluster = cluster(VARIANTS);
    cluster.run("--until batch");
    let submitted = cluster.submit(&format!("{ENDLESS} --variant base,greedy"));
    let train = submitted.step("train");
    cluster.wait_until(|| log(train).contains("an epoch is"));
    let ended = cluster
        .pipe("cancel tiny.toml --variant greedy --json")
        .ok()
        .json();
    assert_eq!(
        ["cancelled", "left"].map(|ids| ended[ids].as_array().unwrap().len()),
        [2, 2]
    );
    cluster.pipe("cancel tinny").exits(2, &["tinny"]);
    assert_eq!(
        of_variant(&cluster.status(""), Value::Null, "status")[3..],
        ["running", "waits", "waits", "waits"]
    );
    assert_eq!(cluster.pipe("cancel").ok().stdout, "cancelled 4 jobs\n");
    cluster.drain();
    let status = cluster.status("");
    assert_eq!(
        [
            &status.step("train")["status"],
            &status.step("train")["reason"]
        ],
        ["cancelled", "by `pipe cancel`"]
    );
    assert!(
        status.step("train")["progress"]
            .as_str()
            .unwrap()
            .starts_with("interrupted; saved at update")
    );
    assert_eq!(cluster.pipe("cancel").ok().stdout, "cancelled 0 jobs\n");
    let saved = cluster.saved();
    assert!(saved > 0);
    let rest = cluster.submit(&format!(
        "{ENDLESS} train.updates={} --variant base --until train",
        saved + 9
    ));
    cluster.finish();
    assert!(
        log(rest.step("train")).contains("9 updates more"),
        "{}",
        log(rest.step("train"))
    );
}

#[test]
#[ignore = "needs Slurm"]
fn a_killed_job_is_explained_and_can_be_submitted_again() {
    let cluster = cluster("");
    cluster.run("--until batch");
    let submitted = cluster.submit(ENDLESS);
    let train = submitted.step("train");
    cluster.wait_until(|| log(train).contains("an epoch is"));
    cluster
        .process(&format!("SLURM_JOB_ID={}", train["job"].as_str().unwrap()))
        .signal("KILL");
    cluster.drain();
    let status = cluster.status("");
    assert_eq!(
        column(&status.steps()[3..5], "status"),
        ["failed", "cancelled"]
    );
    assert!(
        status.step("train")["reason"]
            .as_str()
            .unwrap()
            .contains("killed")
    );
    assert_eq!(histories(&cluster), ["partial", "failed"]);
    assert_ne!(cluster.submit(ENDLESS).step("train")["job"], train["job"]);
}

#[test]
#[ignore = "needs Slurm"]
fn paths_and_settings_reach_the_job_unchanged() {
    let cluster = cluster("");
    for odd in ["a b'c\"d $HOME `id` %j%%;*", "back\\slash %j\nü"] {
        let (folder, store) = (cluster.path(odd), cluster.path(odd).join(odd));
        cluster.write(&format!("{odd}/in {odd}"), "text");
        let step = "stage = 'command'\nstdout = 'said'\noutputs.said = 'said.txt'";
        cluster.write(
            &format!("{odd}/odd.toml"),
            format!("[say]\n{step}\nrun = ['true']"),
        );
        let pipe = |line: &str, settings: &[String]| {
            let mut command = cluster.command(line);
            command
                .current_dir(&folder)
                .arg("--store")
                .arg(&store)
                .args(settings.iter().flat_map(|one| ["--set", one]));
            Answer::of(&mut command).ok().report()
        };
        let run = json!(["sh", "-c", "cat \"$0\"; printf %s \"$1\"", "{text}", odd]);
        pipe(
            "run odd.toml --executor slurm --json",
            &[
                format!("say.run={run}"),
                format!("say.files.text={}", json!(format!("in {odd}"))),
            ],
        );
        cluster.drain();
        let status = pipe("status --json", &[]);
        assert!(
            log(status.step("say")).contains("== job"),
            "{}",
            status.json
        );
        assert_eq!(
            fs::read_to_string(status.folder("say").join("said.txt")).unwrap(),
            format!("text{odd}")
        );
    }
}

#[test]
#[ignore = "needs Slurm"]
fn resources_reach_slurm_and_no_key_and_gc_leaves_what_a_waiting_job_will_read() {
    let project = Project::with_gpu();
    let resources = "gpus = 2, cpus = 3, memory = '1G', time = '2:00:00', partition = 'urgent', account = 'a $b'";
    project.edit(
        "tiny.toml",
        "[train]",
        &format!("[train]\nresources = {{ {resources} }}"),
    );
    let (mut project, options) = (project, "--until train train.updates=2 batch.tokens=100");
    project.variables.insert("SIMULATED_CARDS", "2".into());
    let cluster = Cluster::new(project, "");
    cluster.slurm("scontrol update PartitionName=urgent State=DOWN");
    let id = cluster.submit(options).step("train")["job"]
        .as_str()
        .unwrap()
        .to_owned();
    let shown = cluster.slurm(&format!("scontrol show job {id}"));
    for asked in [
        "gpu:2",
        "CPUs/Task=3",
        "MinMemoryNode=1G",
        "TimeLimit=02:00:00",
        "Partition=urgent",
        "Account=a $b",
    ] {
        assert!(shown.contains(asked), "{asked}: {shown}");
    }
    cluster.wait_until(|| cluster.status("").step("batch")["status"] == "done");
    cluster.run("--until batch bpe.vocab_size=390");
    cluster.pipe("gc").ok();
    cluster.slurm("scontrol update PartitionName=urgent State=UP");
    cluster.finish();
    cluster.edit("tiny.toml", resources, "");
    let local = cluster.run(options);
    assert_eq!(
        (local.ran(), &local.step("train")["runtime"]["ranks"]),
        (vec![], &json!(2))
    );
}

#[test]
#[ignore = "needs Slurm"]
fn a_download_runs_where_it_is_submitted_unless_it_has_resources() {
    let (server, cluster) = (
        Server::start(|request, _| Reply::file(b"a", request)),
        cluster(""),
    );
    let file = format!(
        "{{ url = '{}/a', sha256 = '{}' }}",
        server.url,
        Digest::of("a")
    );
    cluster.write("tiny.toml", format!("[download]\nfiles.a = {file}"));
    assert_eq!(cluster.submit("").step("download")["status"], "ran");
    assert_eq!((cluster.job_count(), server.requests().len()), (0, 1));
    assert_eq!(
        cluster
            .submit("--store other download.resources.cpus=1")
            .step("download")["status"],
        "submitted"
    );
    cluster.drain();
    assert_eq!(
        cluster.status("--store other").step("download")["status"],
        "done"
    );
    assert_eq!((cluster.job_count(), server.requests().len()), (1, 2));
}

#[test]
#[ignore = "needs Slurm"]
fn a_step_that_slurm_refuses_is_named_and_the_next_submission_adds_only_what_is_missing() {
    let cluster = cluster("");
    cluster
        .try_run("--executor slurm train.resources.partition=nowhere")
        .exits(1, &["train", "nowhere"]);
    let status = cluster.status("");
    assert_eq!(column(&status.steps()[3..], "status"), ["unsubmitted"; 4]);
    assert!(
        status.step("train")["reason"]
            .as_str()
            .unwrap()
            .contains("nowhere")
    );
    assert_eq!(status.step("score")["reason"], "train got no job");
    cluster.submit("");
    cluster.finish();
    assert_eq!(cluster.job_count(), ALL.len());
}

#[test]
#[ignore = "needs Slurm"]
fn a_submission_of_fewer_steps_leaves_the_others_to_status_and_cancel() {
    for fewer in ["--until bpe", "--until train --force train"] {
        let cluster = held_cluster("");
        cluster.submit("");
        cluster.submit(fewer);
        let status = cluster.status("");
        assert_eq!(
            column(&status.steps()[status.steps().len() - 4..], "status"),
            ["queued", "waits", "waits", "waits"]
        );
        assert_eq!(histories(&cluster), ["submitted"]);
        assert_eq!(cluster.pipe("cancel").ok().stdout, "cancelled 4 jobs\n");
    }
}

#[test]
#[ignore = "needs Slurm"]
fn queued_jobs_wait_for_an_input_that_is_forced_and_keep_their_resources() {
    let cluster = held_cluster(VARIANTS);
    let first = cluster.submit("--variant base,greedy");
    let forced = cluster.submit("--variant base --force batch");
    assert_eq!(
        ALL[3..]
            .iter()
            .filter(|step| jobs(&forced, step).is_subset(&jobs(&first, step)))
            .count(),
        4
    );
    let [batch, train] = ["batch", "train"].map(|step| forced.step(step)["job"].as_str().unwrap());
    assert!(
        cluster
            .slurm(&format!("scontrol show job {train}"))
            .contains(&format!("Dependency=afterok:{batch}("))
    );
    let again = cluster
        .try_run("--executor slurm --variant base train.resources.cpus=2")
        .ok();
    assert!(
        again
            .stderr
            .contains(&format!("train: job {train} keeps its resources")),
        "{}",
        again.stderr
    );
    cluster.slurm("scontrol update PartitionName=main State=UP");
    cluster.finish();
    assert_eq!(cluster.job_count(), 7);
    assert_eq!(cluster.run("--variant base,greedy").ran(), NONE);
}

#[test]
#[ignore = "needs Slurm"]
fn a_dead_run_has_no_claim_on_a_later_job_for_its_step() {
    let cluster = held_cluster("");
    cluster
        .try_run("--executor slurm train.resources.partition=nowhere")
        .exits(1, &["nowhere"]);
    let by_hand = cluster.submit("decode.beam=2");
    cluster.slurm(&format!(
        "scancel {}",
        by_hand.step("train")["job"].as_str().unwrap()
    ));
    cluster.drain();
    let last = cluster.submit("decode.beam=3");
    assert_eq!(
        column(cluster.status("").steps(), "run"),
        column(last.steps(), "run")
    );
    assert_eq!(
        histories(&cluster),
        ["partial", "failed", "cancelled", "submitted"]
    );
    assert_eq!(
        cluster.pipe("cancel --set decode.beam=3").ok().stdout,
        "cancelled 4 jobs\n"
    );
}

#[test]
fn wrong_resources_and_a_missing_slurm_are_refused_before_any_work() {
    let mut project = Project::new();
    project.variables.insert("PATH", "".into());
    for (options, words) in [
        ("train.resources.gpu=1", "gpus"),
        ("train.resources.time=soon", "train.resources.time"),
        ("train.resources.memory=1.5G", "train.resources.memory"),
        ("train.resources.cpus=0", "at least 1"),
        ("bpe.resources.nodes=2", "only `train`"),
        ("--device cuda:0,1", "resources.gpus"),
        ("", "cannot run squeue"),
    ] {
        project
            .try_run(&format!("--executor slurm {options}"))
            .exits(2, &[words]);
    }
    project
        .try_run("--gpu-program pipe")
        .exits(2, &["--executor slurm"]);
    assert_eq!(
        project.pipe("status --json").ok().json(),
        json!({"steps": []})
    );
    assert_eq!(project.pipe("cancel").ok().stdout, "cancelled 0 jobs\n");
    assert_eq!(project.run("train.resources.gpus=8").ran(), ALL);
}

#[test]
fn a_training_that_would_be_slow_on_cpus_is_refused_or_warned_of() {
    let mut project = Project::new();
    // Without Slurm, a submission that passes these checks stops at `squeue`.
    project.variables.insert("PATH", "".into());
    let passes = |line: &str| {
        project
            .pipe(&format!("run {line} --executor slurm --offline"))
            .exits(2, &["squeue"])
            .stderr
    };
    assert!(passes("tiny.toml").contains("warning: train has neither GPUs nor CPUs"));
    for quiet in [
        "tiny.toml --set train.resources.cpus=2",
        "tiny.toml --until batch",
        "wmt14-en-de --until batch",
        "wmt14-en-de --device cpu",
        "wmt14-en-de --gpu-program tiny.toml",
    ] {
        assert!(!passes(quiet).contains("warning"), "{quiet}");
    }
    if cfg!(feature = "cuda") {
        return;
    }
    for short in [
        "wmt14-en-de --smoke",
        "wmt14-en-de --set train.updates=10",
        "tiny.toml --set train.resources.gpus=1",
    ] {
        assert!(passes(short).contains("so it trains on CPUs"), "{short}");
    }
    for long in [
        "wmt14-en-de",
        "wmt14-en-de-big",
        "wmt14-en-fr",
        "wmt14-en-fr-big",
        "wmt14-ablations --variant layers_2",
    ] {
        let answer = project.pipe(&format!("run {long} --executor slurm --offline"));
        answer.exits(2, &["days or weeks", "--gpu-program", "--device cpu"]);
    }
    project
        .try_run("--executor slurm --device cuda train.resources.gpus=1")
        .exits(2, &["CPU only", "--gpu-program"]);
}

#[test]
#[ignore = "needs ../shared and Slurm"]
fn the_papers_pipelines_ask_for_a_gpu_unless_they_cannot_use_one() {
    let cluster = Cluster::new(Project::empty(), "");
    cluster.slurm("scontrol update PartitionName=main State=DOWN");
    let submit = |name: &str, language: &str, flags: &str| {
        let (_server, moved) = crate::real_data::wmt14_stand_in(language);
        cluster
            .pipe(&format!(
                "run {name} --executor slurm --json {flags} {}",
                expand(&moved)
            ))
            .ok()
            .report()
    };
    let asked = |report: &Report, step: &str| {
        let id = report.step(step)["job"].as_str().unwrap();
        cluster
            .slurm(&format!(
                "squeue --noheader --jobs={id} --format=%b|%c|%m|%l"
            ))
            .trim()
            .replace("gres:", "")
    };
    let gpu_program = format!("--gpu-program {}", env!("CARGO_BIN_EXE_pipe"));
    let base = submit("wmt14-en-de", "de", &gpu_program);
    assert_eq!(asked(&base, "train"), "gpu:1|8|15G|4:00:00");
    assert_eq!(asked(&base, "decode"), "gpu:1|4|8G|1:00:00");
    let french = submit("wmt14-en-fr-big", "fr", &gpu_program);
    assert_eq!(asked(&french, "train"), "gpu:1|8|15G|12:00:00");
    assert!(asked(&french, "bpe").starts_with("N/A|4|15G"));
    cluster.pipe("cancel wmt14-en-fr-big").ok();
    let trial = submit("wmt14-en-de", "de", "--smoke --device cpu");
    assert_eq!(asked(&trial, "train"), "N/A|8|15G|4:00:00");

    if cfg!(feature = "cuda") {
        return;
    }
    // This --gpu-program is built for the CPU only, so the full training fails as soon as it starts.
    cluster.slurm("scontrol update PartitionName=main State=UP");
    cluster.drain();
    assert_eq!(cluster.status("--smoke").step("score")["status"], "done");
    let full = cluster.status(base.json["id"].as_str().unwrap());
    assert_eq!(full.step("train")["status"], "failed");
    assert!(
        full.step("train")["reason"]
            .as_str()
            .unwrap()
            .contains("CPU only")
    );
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_that_cannot_open_its_gpu_fails() {
    let mut project = Project::with_gpu();
    project.variables.insert("SIMULATED_CARDS", "0".into());
    let cluster = Cluster::new(project, "");
    cluster.run("--until batch");
    cluster.submit("--until train train.resources.gpus=1");
    cluster.drain();
    let status = cluster.status("");
    assert_eq!(status.step("train")["status"], "failed");
    assert!(
        status.step("train")["reason"]
            .as_str()
            .unwrap()
            .contains("cuda:0"),
        "{}",
        status.json
    );
}

#[test]
#[ignore = "needs Slurm"]
fn a_training_that_gains_next_to_nothing_is_not_requeued_forever() {
    let cluster = cluster("");
    cluster.run("--until batch");
    let submitted = cluster.submit(&format!("{ENDLESS} train.updates=1000000000 --until train"));
    let train = submitted.step("train");
    for attempt in 1..=3 {
        cluster.wait_until(|| log(train).matches("an epoch is").count() == attempt);
        cluster.slurm(&format!(
            "scancel --batch --signal=USR1 {}",
            train["job"].as_str().unwrap()
        ));
    }
    cluster.wait_until(|| {
        cluster.status("").step("train")["status"] == "failed" || log(train).contains("attempt 4")
    });
    let status = cluster.status("");
    let reason = status.step("train")["reason"].as_str().unwrap_or_default();
    assert!(
        reason.contains("stopped 3 times in a row with little done"),
        "{}",
        log(train)
    );
    assert!(cluster.saved() >= 3);
}

/// Returns the log's path of a step of `run` or `status`.
fn log_path(step: &Value) -> PathBuf {
    step["log"].as_str().unwrap().into()
}

/// Makes a log look as if it was last written two minutes ago.
fn age_log(step: &Value) {
    let file = fs::File::options()
        .append(true)
        .open(log_path(step))
        .unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(120))
        .unwrap();
}

#[test]
#[ignore = "needs Slurm"]
fn the_log_lines_of_old_and_new_slurm_explain_a_job_that_slurm_has_forgotten() {
    let cluster = Cluster::new(Project::new(), "MinJobAge=2");
    let submitted = cluster.submit("--until corpus");
    let corpus = submitted.step("corpus");
    cluster.wait_until(|| cluster.slurm("squeue --noheader --states=all").is_empty());
    fs::remove_file(log_path(corpus).with_file_name("report.json")).unwrap();
    // Nothing in the log speaks of a failure, so the report may only be hidden.
    assert_eq!(cluster.status("").step("corpus")["status"], "running");

    let cancelled = "*** JOB 1 ON bloom7 CANCELLED AT 2025-06-01T10:00:00";
    let cases = [
        (format!("{cancelled} DUE TO TIME LIMIT ***"), "time limit"),
        (format!("{cancelled} DUE TO PREEMPTION ***"), "preempted"),
        (
            format!("{cancelled} DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***"),
            "node failed",
        ),
        (
            format!("{cancelled} DUE to SIGNAL Terminated ***"),
            "by scancel",
        ),
        (
            "Detected 1 oom_kill event in StepId=1.batch.".to_owned(),
            "out of memory",
        ),
        (
            "Detected 1 oom-kill event(s) in StepId=1.batch.".to_owned(),
            "out of memory",
        ),
    ];
    for prefix in [
        "slurmstepd:",
        "slurmstepd-bloom7:",
        "[2025-06-01T10:00:00.123]",
    ] {
        for (message, explanation) in &cases {
            let text = format!("== job 1, attempt 1\ncorpus  running\n{prefix} error: {message}\n");
            fs::write(log_path(corpus), &text).unwrap();
            let status = cluster.status("");
            assert!(
                status.step("corpus")["reason"]
                    .as_str()
                    .unwrap()
                    .contains(explanation),
                "{text}{}",
                status.json
            );
        }
    }
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_whose_files_are_hidden_for_a_while_neither_fails_nor_ends_the_next() {
    let cluster = cluster("");
    cluster.slurm("scontrol update PartitionName=urgent State=DOWN");
    let submitted = cluster.submit("--until bpe bpe.resources.partition=urgent");
    let corpus = submitted.step("corpus");
    cluster.wait_until(|| {
        cluster
            .slurm("squeue --noheader --states=COMPLETED --format=%i")
            .trim()
            == corpus["job"]
    });

    // Moving a file away stands in for NFS's cache of names that were missing.
    let report = log_path(corpus).with_file_name("report.json");
    fs::rename(&report, cluster.path("hidden-report")).unwrap();
    assert_eq!(
        column(cluster.status("").steps(), "status"),
        ["running", "queued"]
    );
    assert_eq!(histories(&cluster), ["submitted"]);
    age_log(corpus);
    assert_eq!(cluster.status("").step("corpus")["status"], "failed");
    fs::rename(cluster.path("hidden-report"), &report).unwrap();

    let record = cluster.path(&format!(
        "artifacts/records/{}.json",
        corpus["key"].as_str().unwrap()
    ));
    fs::rename(&record, cluster.path("hidden-record")).unwrap();
    cluster.slurm("scontrol update PartitionName=urgent State=UP");
    cluster.wait_until(|| log(submitted.step("bpe")).contains("needs corpus"));
    fs::rename(cluster.path("hidden-record"), &record).unwrap();
    cluster.finish();
}

#[test]
#[ignore = "needs Slurm"]
fn a_command_in_the_shell_of_srun_is_no_rank_but_the_tasks_of_an_srun_within_it_are() {
    let mut project = Project::new();
    project
        .variables
        .insert("PIPE", env!("CARGO_BIN_EXE_pipe").into());
    let cluster = Cluster::new(project, "");
    let run = "\"$PIPE\" run tiny.toml --until corpus";
    // util-linux's `script` gives srun the terminal that --pty needs.
    let in_terminal = |command: &str, typed: &str| {
        let mut terminal = cluster.program("timeout");
        terminal.args([
            "100",
            "script",
            "--quiet",
            "--command",
            command,
            "/dev/null",
        ]);
        let mut child = terminal.stdin(Stdio::piped()).spawn().unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(typed.as_bytes()).unwrap();
        Answer::new(command, child.wait_with_output().unwrap()).ok();
    };
    // Whether or not this build has MPI, a process that takes itself for a rank says so under --mpi=none.
    let is_rank = |log: &str| cluster.read(log).contains("mpi");

    let typed = format!(
        "{run} 2>typed.log\nsaid=$({run} 2>captured.log)\nsrun --overlap --mpi=none -n 2 {run} 2>nested.log </dev/null\nexit 0\n"
    );
    in_terminal("srun -n 4 --mpi=none --pty bash --norc", &typed);
    for log in ["typed.log", "captured.log"] {
        assert!(
            cluster.read(log).contains("corpus  ") && !is_rank(log),
            "{}",
            cluster.read(log)
        );
    }
    assert!(is_rank("nested.log"), "{}", cluster.read("nested.log"));

    cluster.write(
        "wrapper.sh",
        format!("{run} 2>wrapped-$SLURM_PROCID.log\nexit 0\n"),
    );
    in_terminal("srun -n 2 --mpi=none --pty bash wrapper.sh", "");
    assert!(
        is_rank("wrapped-0.log"),
        "{}",
        cluster.read("wrapped-0.log")
    );
}
