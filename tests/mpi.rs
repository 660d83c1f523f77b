//! Ranks under the real `mpirun` and `srun`.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::harness::{
    ALL, Answer, Cluster, ENDLESS, Live, NONE, Process, Project, Report, expand, in_repository, log,
};

/// These let Open MPI run as root and with more ranks than cores, and keep its traffic on this
/// host.
const OPEN_MPI_VARIABLES: [(&str, &str); 6] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

/// A training logs this once it has started.
const TRAINING_STARTED: &str = "an epoch is";
/// Rank 0 logs this when a signal has stopped the training.
const SAVED_AND_STOPPED: &str = "stopped: train: interrupted; saved at update";

/// Returns a project that trains in f32 and with much dropout, so that a wrong mask would show.
fn project() -> Project {
    let mut project = Project::new();
    for (name, value) in OPEN_MPI_VARIABLES {
        project.variables.insert(name, value.into());
    }
    let settings = "[train]\nprecision = 'f32'\ndropout = 0.3\nattention_dropout = 0.1";
    project.edit("tiny.toml", "[train]", settings);
    // Ranks round their sums otherwise, which can flip a ReLU and so make a gradient jump.
    project.edit("tiny.toml", "model = { ", "model = { activation = 'gelu', ");
    project
}

/// Returns a [`project`] whose ranks give up on a silent one after three seconds.
fn project_with_short_timeout() -> Project {
    let mut project = project();
    project.variables.insert("PIPE_RANK_TIMEOUT", "3".into());
    project
}

/// Appends the program and the arguments of `pipe run` to a launcher's command line.
fn append_pipe_run(launcher: &mut Command, project: &Project, options: &str) {
    let pipe = project.command(&format!("run tiny.toml --json {}", expand(options)));
    launcher.arg(pipe.get_program()).args(pipe.get_args());
}

/// Returns the command that runs the pipeline under a `launcher` such as `mpirun -n 2`.
fn launcher_command(project: &Project, launcher: &str, options: &str) -> Command {
    let (program, flags) = launcher.split_once(' ').unwrap();
    let mut command = project.program(program);
    command.args(flags.split_whitespace());
    append_pipe_run(&mut command, project, options);
    command
}

/// Runs the pipeline under a `launcher`, whether or not it succeeds.
fn launch(project: &Project, launcher: &str, options: &str) -> Answer {
    Answer::of(&mut launcher_command(project, launcher, options))
}

/// Runs the pipeline on this many ranks, and checks that it succeeds.
#[track_caller]
fn mpirun(project: &Project, ranks: usize, options: &str) -> Report {
    launch(project, &format!("mpirun -n {ranks}"), options)
        .ok()
        .report()
}

/// Starts a training that does not end by itself, and waits until it runs.
fn start_endless_training(project: &Project, launcher: &str, options: &str) -> Live {
    let options = format!("{ENDLESS} {options}");
    let live = Live::start(launcher_command(project, launcher, &options));
    live.wait_for(TRAINING_STARTED);
    live
}

fn process_of_rank(project: &Project, rank: usize) -> Process {
    project.process(&format!("PMIX_RANK={rank}"))
}

/// Returns the processes that are left of an `mpirun` of `rank_count` ranks.
fn processes_of_job(project: &Project, rank_count: usize) -> Vec<Process> {
    project.processes(&format!("OMPI_COMM_WORLD_SIZE={rank_count}"))
}

/// Compares the first updates' losses with those of one process. Later ones drift apart, as after
/// any rounding.
#[track_caller]
fn assert_curve_of_one_process(project: &Project, options: &str) {
    project.run(&format!("--until train {options} --store alone"));
    let query = "SELECT loss, nll, grad_norm FROM metrics LIMIT 40";
    let found = project.sql(&format!("train {options}"), query);
    let expected = project.sql(&format!("train {options} --store alone"), query);
    assert!(found.len() >= 20);
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        for name in ["loss", "nll", "grad_norm"] {
            let ratio = found[name].as_f64().unwrap() / expected[name].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 1e-4, "{found} against {expected}");
        }
    }
}

#[test]
fn one_two_and_three_ranks_give_one_curve_and_only_rank_0_prints() {
    // The second has updates of one pair, which leave some ranks with none.
    for options in ["", "batch.tokens=60 batch.max_length=59"] {
        for ranks in 1..=3 {
            let project = project();
            let report = mpirun(&project, ranks, options);
            assert_eq!(report.ran(), ALL);
            assert_eq!(report.step("train")["runtime"]["ranks"], ranks);
            let stderr = &report.stderr;
            assert_eq!(stderr.matches("bpe      running").count(), 1, "{stderr}");

            assert_curve_of_one_process(&project, options);
            assert_eq!(
                report.metric("train", "target_tokens"),
                project
                    .run_uncached(options)
                    .metric("train", "target_tokens")
            );
            assert_eq!(project.run(options).ran(), NONE);
            assert_eq!(mpirun(&project, 2, options).ran(), NONE);
        }
    }
}

#[test]
fn a_checkpoint_resumes_on_any_number_of_ranks_and_on_the_same_number_to_the_bit() {
    let project = project();
    for (ranks, updates) in [(3, 5), (1, 10), (2, 15), (3, 20)] {
        let options = format!("--until train train.updates={updates}");
        assert_eq!(mpirun(&project, ranks, &options).updates_run(), 5);
    }
    assert_curve_of_one_process(&project, "");

    mpirun(&project, 2, "--store resumed train.updates=7");
    let resumed = mpirun(&project, 2, "--store resumed --seeds 1,2");
    assert_eq!(resumed.updates_run(), 13);
    resumed.assert_same_as(&mpirun(&project, 2, "--store straight --seeds 1"));
}

#[test]
fn r_drop_and_bidirectional_pretraining_give_one_curve_and_resume_on_several_ranks() {
    let project = project();
    let both = "train.r_drop=2 train.bidirectional_updates=10";
    mpirun(&project, 3, &format!("{both} train.updates=7"));

    let resumed = mpirun(&project, 3, both);
    assert_eq!(resumed.updates_run(), 13);
    let straight = mpirun(&project, 3, &format!("{both} --store straight"));
    resumed.assert_same_as(&straight);

    assert_curve_of_one_process(&project, both);
}

/// Freezes the processes while it signals them, so that none has ended before its turn.
fn signal_at_once(processes: &[Process], signal: &str) {
    for name in ["STOP", signal, "CONT"] {
        for process in processes {
            process.signal(name);
        }
    }
}

#[test]
fn a_signal_to_any_rank_or_to_all_saves_once() {
    let project = project();
    for (ranks, signal) in [(vec![2], "TERM"), (vec![0], "INT"), (vec![1, 0, 2], "USR1")] {
        let saved_before = project.saved();
        let live = start_endless_training(&project, "mpirun -n 3", "");
        let processes: Vec<_> = ranks
            .iter()
            .map(|&rank| process_of_rank(&project, rank))
            .collect();
        signal_at_once(&processes, signal);
        let stderr = live.finish().exits(75, &[]).stderr;
        assert_eq!(stderr.matches(SAVED_AND_STOPPED).count(), 1, "{stderr}");
        assert!(project.saved() > saved_before);
    }
    let nine_more = format!("{ENDLESS} train.updates={}", project.saved() + 9);
    assert_eq!(mpirun(&project, 2, &nine_more).updates_run(), 9);
}

#[test]
fn a_killed_or_frozen_rank_ends_the_job_and_the_next_run_resumes_with_other_ranks() {
    let project = project_with_short_timeout();
    for (rank, signal, message) in [
        (1, "KILL", ""),
        (0, "KILL", ""),
        (2, "STOP", "from rank 2"),
        (0, "STOP", "from rank 0"),
    ] {
        let saved_before = project.saved();
        let live = start_endless_training(&project, "mpirun -n 3", "train.snapshot_minutes=0.002");
        live.wait_until(|| project.saved() > saved_before);
        process_of_rank(&project, rank).signal(signal);
        live.wait_until(|| processes_of_job(&project, 3).is_empty());
        let answer = live.finish();
        assert_ne!(answer.code, Some(0), "{answer:?}");
        assert!(answer.stderr.contains(message), "{answer:?}");
    }
    let twenty_more = format!("{ENDLESS} train.updates={}", project.saved() + 20);
    let resumed = mpirun(&project, 2, &format!("--until train {twenty_more}"));
    assert_eq!(resumed.updates_run(), 20);
    assert_curve_of_one_process(&project, &twenty_more);
}

/// Runs two ranks, of which only rank 1 gets the `options`.
fn launch_with_options_for_rank_1(project: &Project, options: &str) -> Answer {
    let mut command = launcher_command(project, "mpirun -n 1", "");
    command.args([":", "-n", "1"]);
    append_pipe_run(&mut command, project, options);
    Answer::of(&mut command)
}

#[test]
fn a_failure_on_any_rank_ends_them_all_with_its_error() {
    let project = project();
    let misspelt = launch(&project, "mpirun -n 2", "train.updats=1").exits(2, &["updats"]);
    assert_eq!(misspelt.stderr.matches("error: ").count(), 1);
    let diverged = launch(&project, "mpirun -n 2", "train.peak_learning_rate=1e30");
    diverged.exits(1, &["NaN or infinite"]);

    launch_with_options_for_rank_1(&project, "--device cuda:7").exits(2, &["rank 1", "cuda:7"]);
    launch_with_options_for_rank_1(&project, "--seeds 2").exits(2, &["rank 1", "other work"]);
}

#[test]
fn ranks_wait_for_other_steps_without_spinning() {
    const TICKS_PER_SECOND: f64 = 100.0;
    let project = project();
    project.write(
        "tiny.toml",
        "[wait]\nstage = 'command'\nrun = ['sleep', '100']\nstdout = 'none'\noutputs.none = 'none'",
    );
    let live = Live::start(launcher_command(&project, "mpirun -n 2", ""));
    live.wait_for("running");
    let ranks = processes_of_job(&project, 2);
    assert_eq!(ranks.len(), 2);

    let ticks = || ranks.iter().map(Process::ticks).sum::<u64>();
    let start = Instant::now();
    let ticks_before = ticks();
    thread::sleep(Duration::from_secs(2));
    let cpu_seconds = (ticks() - ticks_before) as f64 / TICKS_PER_SECOND;
    let share_of_a_core = cpu_seconds / start.elapsed().as_secs_f64();
    assert!(share_of_a_core < 0.1, "{share_of_a_core}");

    ranks[1].signal("TERM");
    live.finish().exits(75, &[]);
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_run_crosses_two_network_namespaces_and_ends_when_their_link_is_cut() {
    let project = project_with_short_timeout();
    let launcher = format!("bash {}", in_repository("tests/two_hosts.sh").display());
    let report = launch(&project, &launcher, "").ok().report();
    assert_eq!(report.step("train")["runtime"]["ranks"], 2);
    assert_curve_of_one_process(&project, "");
    // Each of the 20 updates must have sent a gradient in f32 over the link.
    let gradient_bytes = 4.0 * report.metric("train", "parameters");
    let received: f64 = project.read("received-bytes").trim().parse().unwrap();
    assert!(received >= 20.0 * gradient_bytes, "{received}");

    let live = start_endless_training(&project, &launcher, "");
    project.write("cut-the-link", "");
    live.wait_until(|| processes_of_job(&project, 2).is_empty());
    // The link must come back, since mpirun itself waits for its daemon on the far host.
    fs::remove_file(project.path("cut-the-link")).unwrap();
    live.finish().exits(1, &["has not heard from"]);
}

#[test]
#[ignore = "needs Slurm"]
fn srun_starts_ranks_and_a_dead_task_ends_the_rest() {
    let cluster = Cluster::new(project_with_short_timeout(), "");
    launch(&cluster, "srun -n 2 --mpi=none", "").exits(2, &["srun --mpi=pmix"]);
    let report = launch(&cluster, "srun -n 3 --mpi=pmix", "").ok().report();
    assert_eq!(report.step("train")["runtime"]["ranks"], 3);
    assert_curve_of_one_process(&cluster, "");

    let live = start_endless_training(&cluster, "srun -n 2 --mpi=pmix", "");
    process_of_rank(&cluster, 1).signal("KILL");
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
    let train = submitted.step("train");
    let job_id = train["job"].as_str().unwrap();
    for (attempt, disturbance) in [(1, "scancel --signal=USR1"), (2, "scontrol requeue")] {
        cluster.wait_until(|| log(train).matches(TRAINING_STARTED).count() == attempt);
        cluster.slurm(&format!("{disturbance} {job_id}"));
    }
    let status = cluster.finish();
    let train_log = log(train);
    assert_eq!(
        train_log.matches(SAVED_AND_STOPPED).count(),
        2,
        "{train_log}"
    );
    status.assert_same_as(&mpirun(&cluster, 2, &format!("{options} --store straight")));
}
