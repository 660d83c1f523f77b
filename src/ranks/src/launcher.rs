//! What `mpirun` or `srun` tells a process that it started.

/// For each launcher, the variables of the number of ranks and of the process's own.
const VARIABLES: [[&str; 2]; 3] = [
    ["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"],
    ["PMI_SIZE", "PMI_RANK"],
    ["SLURM_STEP_NUM_TASKS", "SLURM_PROCID"],
];

pub struct Launcher {
    pub rank: usize,
    pub count: usize,
}

impl Launcher {
    /// Unset if this process is alone.
    pub fn find() -> Option<Self> {
        let number = |name: &str| std::env::var(name).ok()?.parse().ok();
        let told = |[count, rank]: [&str; 2]| Some(Self { rank: number(rank)?, count: number(count)? });
        VARIABLES.into_iter().find_map(told).filter(|launcher| launcher.count > 1)
    }
}
