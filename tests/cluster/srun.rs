//! Which commands under `srun` take themselves for ranks of one training.

use std::io::Write;
use std::process::Stdio;

use crate::harness::{Answer, Cluster, Project};

const RUN: &str = "\"$PIPE\" run tiny.toml --until corpus";

/// Runs `command` in a terminal, which `srun --pty` needs, and types `keys` into it.
fn in_terminal(cluster: &Cluster, command: &str, keys: &str) {
    let mut terminal = cluster.program("timeout");
    terminal.args(["100", "script", "--quiet", "--command"]);
    terminal.args([command, "/dev/null"]);
    let mut child = terminal.stdin(Stdio::piped()).spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(keys.as_bytes()).unwrap();
    Answer::new(command, child.wait_with_output().unwrap()).ok();
}

/// With or without MPI in the build, a rank that is started with `--mpi=none` speaks of MPI.
fn is_from_a_rank(log: &str) -> bool {
    log.contains("mpi")
}

#[test]
#[ignore = "needs Slurm"]
fn a_command_in_the_shell_of_srun_is_no_rank_but_the_tasks_of_an_srun_within_it_are() {
    let mut project = Project::new();
    let program = env!("CARGO_BIN_EXE_pipe");
    project.variables.insert("PIPE", program.into());
    let cluster = Cluster::new(project, "");

    let keys = format!(
        "{RUN} 2>typed.log\n\
         said=$({RUN} 2>captured.log)\n\
         srun --overlap --mpi=none -n 2 {RUN} 2>nested.log </dev/null\n\
         exit 0\n"
    );
    in_terminal(&cluster, "srun -n 4 --mpi=none --pty bash --norc", &keys);
    for name in ["typed.log", "captured.log"] {
        let log = cluster.read(name);
        assert!(log.contains("corpus  "), "{log}");
        assert!(!is_from_a_rank(&log), "{log}");
    }
    let nested = cluster.read("nested.log");
    assert!(is_from_a_rank(&nested), "{nested}");

    let wrapper = format!("{RUN} 2>wrapped-$SLURM_PROCID.log\nexit 0\n");
    cluster.write("wrapper.sh", wrapper);
    in_terminal(&cluster, "srun -n 2 --mpi=none --pty bash wrapper.sh", "");
    let wrapped = cluster.read("wrapped-0.log");
    assert!(is_from_a_rank(&wrapped), "{wrapped}");
}
