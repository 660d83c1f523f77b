//! Gathers the ranks of a run: the processes of an MPI launcher, or a thread for each GPU.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};

use pipe_hash::Digest;
use pipe_machine::{Device, Machine, RankGroup, Ranks};
use pipe_messages::{Error, Progress, Result};
use pipe_model::Gpu;
use pipe_ranks::{HAS_MPI, Joined, Launcher};

use super::device::DeviceChoice;
use super::options::HardwareOptions;

/// Where the ranks' messages go. Ranks have threads of their own, so this borrows nothing.
#[derive(Clone, Copy)]
pub struct RankMessages {
    /// Receives the ranks' warnings.
    pub warnings: &'static dyn Progress,
    /// Receives the error that ends all ranks, just before their processes end.
    pub on_abort: fn(&Error),
}

/// The ranks of a run, as rank 0 holds them. Dropping it dismisses the others.
pub struct Workers {
    /// What rank 0 runs its steps on. It has a rank group if there are other ranks.
    pub machine: Machine,
    /// The other ranks, if they are threads.
    threads: Vec<JoinHandle<()>>,
    /// Keeps this process in its MPI job, if the other ranks are processes.
    _mpi_job: Option<Joined>,
}

impl Workers {
    /// Starts or joins the ranks, and returns them on rank 0. Any other rank serves rank 0 until it
    /// is dismissed, and then returns `None`.
    ///
    /// `work` describes the command. It must be the same on every rank.
    pub fn gather(
        hardware: &HardwareOptions,
        launcher: Option<Launcher>,
        work: &str,
        stop: &Arc<AtomicBool>,
        messages: RankMessages,
    ) -> Result<Option<Self>> {
        if let Some(launcher) = launcher {
            if HAS_MPI {
                let mpi_job = launcher.join(stop, messages.on_abort)?;
                return Ok(Self::of_processes(hardware, work, mpi_job, messages));
            }
            if launcher.rank == 0 {
                messages.warnings.warn(&without_mpi_warning(launcher.count));
            }
        }
        Self::of_threads(hardware, messages).map(Some)
    }

    /// Starts a thread for each device but the first.
    fn of_threads(hardware: &HardwareOptions, messages: RankMessages) -> Result<Self> {
        let devices = hardware.device.devices();
        let mut machine = hardware.machine(devices[0])?;
        for &device in &devices[1..] {
            hardware.require(device)?;
        }

        let mut threads = Vec::new();
        if devices.len() > 1 {
            let timeout = pipe_machine::all_reduce_timeout()?;
            let all_ranks = pipe_ranks::in_process(devices.len(), timeout, messages.on_abort);
            for (ranks, &device) in all_ranks.iter().zip(&devices).skip(1) {
                let ranks = Arc::clone(ranks);
                let own_machine = Machine {
                    device,
                    ..machine.clone()
                };
                threads.push(thread::spawn(move || {
                    pipe_model::run_worker(&ranks, &own_machine, messages.warnings);
                }));
            }
            machine.rank_group = Some(rank_group(&all_ranks[0], machine.threads));
        }
        Ok(Self {
            machine,
            threads,
            _mpi_job: None,
        })
    }

    /// Takes this process's part in an MPI job. An error on any rank ends them all.
    fn of_processes(
        hardware: &HardwareOptions,
        work: &str,
        mpi_job: Joined,
        messages: RankMessages,
    ) -> Option<Self> {
        let ranks = &mpi_job.ranks;
        let work_digest = Digest::of(work).to_string().into_bytes();
        let mut machine = match prepare_rank(hardware, &work_digest, &mpi_job) {
            Ok(machine) => machine,
            Err(error) => ranks.abort(error.within(format_args!("rank {}", ranks.rank()))),
        };
        let share_of_cores = (machine.threads / mpi_job.sharers).max(1);
        let threads = hardware.threads.unwrap_or(share_of_cores);

        if ranks.rank() == 0 {
            ranks.broadcast(work_digest);
        }
        // The sum is a barrier: every rank is ready before any begins.
        ranks.sum(vec![0.0]);

        if ranks.rank() > 0 {
            machine.threads = threads;
            pipe_model::run_worker(ranks, &machine, messages.warnings);
            return None;
        }
        machine.rank_group = Some(rank_group(ranks, threads));
        Some(Self {
            machine,
            threads: Vec::new(),
            _mpi_job: Some(mpi_job),
        })
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        if let Some(rank_group) = &self.machine.rank_group {
            pipe_model::stop_workers(&*rank_group.ranks);
        }
        for thread in self.threads.drain(..) {
            drop(thread.join());
        }
    }
}

fn without_mpi_warning(processes: usize) -> String {
    let error = pipe_ranks::without_mpi();
    let remedy = error.remedy.as_deref().unwrap_or_default();
    format!("{error}, so each of the {processes} processes runs by itself; {remedy}")
}

/// Checks that this rank has the same work as rank 0, and returns its machine.
fn prepare_rank(
    hardware: &HardwareOptions,
    work_digest: &[u8],
    mpi_job: &Joined,
) -> Result<Machine> {
    if mpi_job.ranks.rank() > 0 && mpi_job.ranks.receive() != work_digest {
        return Err(Error::usage("it was given other work than rank 0")
            .remedy("the ranks of one job share one run; start separate runs as separate jobs"));
    }
    hardware.machine(device_of_rank(&hardware.device, mpi_job.local_rank))
}

/// The ranks of a host take the named GPUs in turn. If none is named, they take all that they see.
fn device_of_rank(choice: &DeviceChoice, local_rank: usize) -> Device {
    if matches!(choice, DeviceChoice::Auto | DeviceChoice::AnyGpu)
        && let Ok(gpu_count @ 1..) = Gpu::count()
    {
        return Device::Cuda(local_rank % gpu_count);
    }
    let devices = choice.devices();
    devices[local_rank % devices.len()]
}

fn rank_group(ranks: &Arc<dyn Ranks>, threads: usize) -> Arc<RankGroup> {
    Arc::new(RankGroup {
        ranks: Arc::clone(ranks),
        threads,
        turn: Default::default(),
    })
}
