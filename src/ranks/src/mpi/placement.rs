//! Finds out which ranks share a host, and which share cores.

use std::fs;

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use pipe_hash::Digest;

/// Where this process runs, relative to the other ranks.
pub struct Placement {
    pub rank: usize,
    /// The number of ranks in the whole job.
    pub count: usize,
    /// This rank's index among the ranks of its host.
    pub local_rank: usize,
    /// How many ranks may run on exactly the same cores as this one, itself included.
    pub ranks_on_same_cores: usize,
}

impl Placement {
    /// Compares this rank's host and cores with those of all others. Every rank must call it.
    pub fn gather(world: &SimpleCommunicator) -> Self {
        let rank = world.rank() as usize;
        let count = world.size() as usize;
        let cores = allowed_cores();
        let host = mpi::environment::processor_name().unwrap_or_default();

        // An all-gather needs the same length from every rank, which digests have and names do not.
        let host_id = Digest::of(&host).short();
        let cores_id = Digest::of(format!("{host}{cores}")).short();
        let own_id = format!("{host_id}{cores_id}").into_bytes();
        let mut all_ids = vec![0u8; own_id.len() * count];
        world.all_gather_into(&own_id[..], &mut all_ids[..]);

        let ids = || all_ids.chunks(own_id.len());
        let local_rank = ids()
            .take(rank)
            .filter(|id| id.starts_with(host_id.as_bytes()))
            .count();
        let ranks_on_same_cores = ids().filter(|id| *id == own_id.as_slice()).count();
        Self {
            rank,
            count,
            local_rank,
            ranks_on_same_cores,
        }
    }
}

/// Returns the line in which Linux lists the cores that this process may run on, or nothing on
/// another system.
fn allowed_cores() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status
        .lines()
        .find(|line| line.starts_with("Cpus_allowed_list"));
    line.unwrap_or_default().to_owned()
}
