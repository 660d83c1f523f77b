//! Ranks under the real `mpirun` and `srun`.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::harness::*;

/// Signs of life and sums stay on loopback.
const OPEN_MPI: [(&str, &str); 6] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

fn project() -> Project {
    let mut project = Project::new();
    project
        .variables
        .extend(OPEN_MPI.map(|(name, value)| (name, value.into())));
    project.edit(
        "tiny.toml",
        "[train]",
        "[train]\nprecision = 'f32'\ndropout = 0.3\nattention_dropout = 0.1",
    );
    project
}

/// `launcher` is a command that ends where the program's name goes.
fn launch(project: &Project, launcher: &str, options: &str) -> Command {
    let (program, flags) = launcher.split_once(' ').unwrap();
    let (mut command, own) = (
        project.program(program),
        project.command(&format!("run tiny.toml --json {}", expand(options))),
    );
    command
        .args(flags.split_whitespace())
        .arg(own.get_program())
        .args(own.get_args());
    command
}

fn run(project: &Project, ranks: usize, options: &str) -> Report {
    Answer::of(&mut launch(project, &format!("mpirun -n {ranks}"), options))
        .ok()
        .report()
}

fn training(project: &Project, launcher: &str, options: &str) -> Live {
    let live = Live::start(launch(project, launcher, &format!("{ENDLESS} {options}")));
    live.wait_for("an epoch is");
    live
}

/// Compares the first updates' losses with those of one process. Later ones drift apart, as after any rounding.
#[track_caller]
fn assert_curve_of_one(project: &Project, options: &str) {
    project.run(&format!("--until train {options} --store alone"));
    let query = "SELECT loss, nll, grad_norm FROM metrics LIMIT 40";
    let [found, expected] =
        ["", "--store alone"].map(|store| project.sql(&format!("train {options} {store}"), query));
    assert!(found.len() >= 20 && found.len() == expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        let is_close = |name: &str| {
            (found[name].as_f64().unwrap() / expected[name].as_f64().unwrap() - 1.0).abs() < 1e-4
        };
        assert!(
            ["loss", "nll", "grad_norm"].into_iter().all(is_close),
            "{found} against {expected}"
        );
    }
}

#[test]
fn one_two_and_three_ranks_give_one_curve_and_rank_0_alone_speaks() {
    // The second has updates of one pair, which leave ranks without rows.
    for options in ["", "batch.tokens=60 batch.max_length=59"] {
        for ranks in 1..=3 {
            let project = project();
            let report = run(&project, ranks, options);
            assert_eq!(
                (report.ran(), &report.step("train")["runtime"]["ranks"]),
                (ALL.into(), &ranks.into())
            );
            assert_eq!(
                report.stderr.matches("bpe      running").count(),
                1,
                "{}",
                report.stderr
            );
            assert_curve_of_one(&project, options);
            assert_eq!(
                report.metric("train", "target_tokens"),
                project.straight(options).metric("train", "target_tokens")
            );
            assert_eq!(
                [project.run(options).ran(), run(&project, 2, options).ran()],
                [NONE; 2]
            );
        }
    }
}

#[test]
fn a_checkpoint_resumes_on_any_number_of_ranks_and_on_the_same_number_to_the_bit() {
    let project = project();
    for (ranks, updates) in [(3, 5), (1, 10), (2, 15), (3, 20)] {
        assert_eq!(
            run(
                &project,
                ranks,
                &format!("--until train train.updates={updates}")
            )
            .updates_run(),
            5
        );
    }
    assert_curve_of_one(&project, "");
    run(&project, 2, "--store resumed train.updates=7");
    let resumed = run(&project, 2, "--store resumed --seeds 1,2");
    assert_eq!(resumed.updates_run(), 13);
    resumed.assert_same_as(&run(&project, 2, "--store straight --seeds 1"));
}

#[test]
fn a_signal_to_any_rank_or_to_all_saves_once() {
    let project = project();
    for (ranks, signal) in [(&[2][..], "TERM"), (&[0], "INT"), (&[1, 0, 2], "USR1")] {
        let (before, live) = (project.saved(), training(&project, "mpirun -n 3", ""));
        let processes: Vec<_> = ranks
            .iter()
            .map(|rank| project.process(&format!("PMIX_RANK={rank}")))
            .collect();
        // All at once, so that none has ended before its turn.
        ["STOP", signal, "CONT"]
            .iter()
            .for_each(|signal| processes.iter().for_each(|process| process.signal(signal)));
        let said = live.finish().exits(75, &[]).stderr;
        assert_eq!(
            said.matches("stopped: train: interrupted; saved at update")
                .count(),
            1,
            "{said}"
        );
        assert!(project.saved() > before);
    }
    assert_eq!(
        run(
            &project,
            2,
            &format!("{ENDLESS} train.updates={}", project.saved() + 9)
        )
        .updates_run(),
        9
    );
}

#[test]
fn a_killed_or_frozen_rank_ends_the_job_and_the_next_run_resumes_with_other_ranks() {
    let mut project = project();
    project.variables.insert("PIPE_RANK_TIMEOUT", "3".into());
    for (rank, signal, words) in [
        (1, "KILL", ""),
        (0, "KILL", ""),
        (2, "STOP", "from rank 2"),
        (0, "STOP", "from rank 0"),
    ] {
        let (before, live) = (
            project.saved(),
            training(&project, "mpirun -n 3", "train.snapshot_minutes=0.002"),
        );
        live.wait_until(|| project.saved() > before);
        project.process(&format!("PMIX_RANK={rank}")).signal(signal);
        live.wait_until(|| project.processes("OMPI_COMM_WORLD_SIZE=3").is_empty());
        let answer = live.finish();
        assert!(
            answer.code != Some(0) && answer.stderr.contains(words),
            "{answer:?}"
        );
    }
    let rest = format!(
        "--until train {ENDLESS} train.updates={}",
        project.saved() + 20
    );
    assert_eq!(run(&project, 2, &rest).updates_run(), 20);
    assert_curve_of_one(&project, &rest.replace("--until train", ""));
}

#[test]
fn a_failure_on_any_rank_ends_them_all_with_its_error() {
    let project = project();
    let two = |options: &str| Answer::of(&mut launch(&project, "mpirun -n 2", options));
    assert_eq!(
        two("train.updats=1")
            .exits(2, &["updats"])
            .stderr
            .matches("error: ")
            .count(),
        1
    );
    two("train.peak_learning_rate=1e30").exits(1, &["NaN or infinite"]);
    let unlike = |options: &str| {
        let second = launch(&project, "- -n 1", options);
        Answer::of(
            launch(&project, "mpirun -n 1", "")
                .arg(":")
                .args(second.get_args()),
        )
    };
    unlike("--device cuda:7").exits(2, &["rank 1", "cuda:7"]);
    unlike("--seeds 2").exits(2, &["rank 1", "other work"]);
}

#[test]
fn ranks_wait_for_other_steps_without_spinning() {
    let project = project();
    project.write(
        "tiny.toml",
        "[wait]\nstage = 'command'\nrun = ['sleep', '100']\nstdout = 'none'\noutputs.none = 'none'",
    );
    let live = Live::start(launch(&project, "mpirun -n 2", ""));
    live.wait_for("running");
    let (ranks, start) = (project.processes("OMPI_COMM_WORLD_SIZE=2"), Instant::now());
    let ticks = || ranks.iter().map(Process::ticks).sum::<u64>();
    let before = ticks();
    std::thread::sleep(Duration::from_secs(2));
    let share_of_a_core = (ticks() - before) as f64 / 100.0 / start.elapsed().as_secs_f64();
    assert!(
        ranks.len() == 2 && share_of_a_core < 0.1,
        "{share_of_a_core}"
    );
    ranks[1].signal("TERM");
    live.finish().exits(75, &[]);
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_run_crosses_two_network_namespaces_and_ends_when_their_link_is_cut() {
    let mut project = project();
    project.variables.insert("PIPE_RANK_TIMEOUT", "3".into());
    let hosts = format!("bash {}", own("tests/two_hosts.sh").display());
    let report = Answer::of(&mut launch(&project, &hosts, "")).ok().report();
    assert_eq!(report.step("train")["runtime"]["ranks"], 2);
    assert_curve_of_one(&project, "");
    let received: f64 = project.read("received-bytes").trim().parse().unwrap();
    assert!(
        received >= 20.0 * 4.0 * report.metric("train", "parameters"),
        "{received}"
    );

    let live = training(&project, &hosts, "");
    project.write("cut-the-link", "");
    live.wait_until(|| project.processes("OMPI_COMM_WORLD_SIZE=2").is_empty());
    // mpirun itself waits for its daemon on the far host.
    std::fs::remove_file(project.path("cut-the-link")).unwrap();
    live.finish().exits(1, &["has not heard from"]);
}

#[test]
#[ignore = "needs Slurm"]
fn srun_starts_ranks_and_a_dead_task_ends_the_rest() {
    let mut project = project();
    project.variables.insert("PIPE_RANK_TIMEOUT", "3".into());
    let cluster = Cluster::new(project, "");
    Answer::of(&mut launch(&cluster, "srun -n 2 --mpi=none", "")).exits(2, &["srun --mpi=pmix"]);
    let report = Answer::of(&mut launch(&cluster, "srun -n 3 --mpi=pmix", ""))
        .ok()
        .report();
    assert_eq!(report.step("train")["runtime"]["ranks"], 3);
    assert_curve_of_one(&cluster, "");
    let live = training(&cluster, "srun -n 2 --mpi=pmix", "");
    cluster.process("PMIX_RANK=1").signal("KILL");
    cluster.drain();
    assert_ne!(live.finish().code, Some(0));
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_of_two_ranks_saves_when_it_is_requeued_and_ends_with_the_bytes_of_an_undisturbed_one() {
    let cluster = Cluster::new(project(), "");
    let options =
        "--until train train.updates=3000 train.checkpoint_every=2000 train.resources.ranks=2";
    let submitted = cluster.submit(options);
    let (train, id) = (
        submitted.step("train"),
        submitted.step("train")["job"].as_str().unwrap(),
    );
    for (attempt, disturbance) in [(1, "scancel --signal=USR1"), (2, "scontrol requeue")] {
        cluster.wait_until(|| log(train).matches("an epoch is").count() == attempt);
        cluster.slurm(&format!("{disturbance} {id}"));
    }
    let status = cluster.finish();
    assert_eq!(
        log(train)
            .matches("stopped: train: interrupted; saved at update")
            .count(),
        2,
        "{}",
        log(train)
    );
    status.assert_same_as(&run(&cluster, 2, &format!("{options} --store straight")));
}
