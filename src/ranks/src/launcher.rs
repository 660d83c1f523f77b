//! Finds out from the environment whether `mpirun` or `srun` started this process as one of
//! several.

use std::{env, fs, process};

/// What a launcher says about this process.
pub struct Launcher {
    /// The rank of this process, counted from 0.
    pub rank: usize,
    /// How many processes the launcher started.
    pub count: usize,
}

impl Launcher {
    /// Returns this process's rank and the number of ranks, or `None` if it is alone.
    pub fn find() -> Option<Self> {
        let launcher = Self::from_variables("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")
            .or_else(Self::without_open_mpi);
        launcher.filter(|launcher| launcher.count > 1)
    }

    /// Both `srun` and MPICH's `mpiexec` set the PMI variables, but only the latter sets
    /// `MPI_LOCALNRANKS`.
    fn without_open_mpi() -> Option<Self> {
        if env::var_os("MPI_LOCALNRANKS").is_none() && is_typed_in_srun_shell() {
            return None;
        }
        Self::from_variables("PMI_SIZE", "PMI_RANK")
            .or_else(|| Self::from_variables("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"))
    }

    fn from_variables(count: &str, rank: &str) -> Option<Self> {
        Some(Self {
            rank: number_in(rank)?,
            count: number_in(count)?,
        })
    }
}

fn number_in(variable: &str) -> Option<usize> {
    env::var(variable).ok()?.parse().ok()
}

/// Says whether this is a command of the shell from `srun -n 4 --pty bash`. It inherits the
/// variables of task 0 of 4, but the other tasks do not run it.
///
/// `SLURM_PTY_PORT` alone cannot tell, because the real ranks of an `srun` within that shell
/// inherit it too. Their tasks have no terminal.
fn is_typed_in_srun_shell() -> bool {
    if env::var_os("SLURM_PTY_PORT").is_none() {
        return false;
    }
    let Some(own) = Process::read(process::id() as usize) else {
        return true;
    };
    // A container may hide the task's process.
    let Some(task) = number_in("SLURM_TASK_PID").and_then(Process::read) else {
        return own.has_terminal;
    };
    // A script, which every task runs, is named in the task's arguments and keeps its commands in
    // its process group.
    let is_interactive = !task.has_operands || task.group != own.group;
    task.has_terminal && is_interactive
}

/// What `/proc` says of a process.
struct Process {
    group: String,
    has_terminal: bool,
    /// Whether its command line has an argument that is not an option.
    has_operands: bool,
}

impl Process {
    fn read(id: usize) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // After the program's name come the state, the parent, the process group, the session and
        // the terminal.
        let (_, after_name) = stat.rsplit_once(')')?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        let command_line = fs::read(format!("/proc/{id}/cmdline")).ok()?;
        let mut arguments = command_line.split(|byte| *byte == 0).skip(1);
        let is_operand = |argument: &[u8]| !argument.is_empty() && !argument.starts_with(b"-");
        Some(Self {
            group: (*fields.get(2)?).to_owned(),
            has_terminal: *fields.get(4)? != "0",
            has_operands: arguments.any(is_operand),
        })
    }
}
