//! Gathers the ranks of a run: a launcher's processes, or a thread for each GPU.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};

use pipe_hash::Digest;
use pipe_machine::{Device, Machine, RankGroup, Ranks};
use pipe_messages::{Error, Result};
use pipe_model::Gpu;
use pipe_ranks::{HAS_MPI, Joined, Launcher};

use super::hardware::Hardware;
use crate::screen;

/// Rank 0's view. Dropping it dismisses the others.
pub struct Workers {
    pub machine: Machine,
    threads: Vec<JoinHandle<()>>,
    _joined: Option<Joined>,
}

impl Workers {
    /// On a rank other than 0 it returns nothing, and only when all is over. Every rank must name the same `work`.
    pub fn gather(
        hardware: &Hardware,
        launcher: Option<Launcher>,
        work: &str,
        stop: &Arc<AtomicBool>,
    ) -> Result<Option<Self>> {
        let devices = hardware.place.devices()?;
        match launcher {
            Some(launcher) if HAS_MPI => Ok(Self::of_processes(
                hardware,
                &devices,
                work,
                launcher.join(stop, screen::error)?,
            )),
            Some(Launcher { rank: 0, count }) => {
                let Error {
                    message, remedy, ..
                } = pipe_ranks::without_mpi();
                let remedy = remedy.unwrap_or_default();
                screen::warning(format_args!(
                    "{message}, so each of the {count} processes runs by itself; {remedy}"
                ));
                Self::of_threads(hardware, &devices).map(Some)
            }
            _ => Self::of_threads(hardware, &devices).map(Some),
        }
    }

    fn of_threads(hardware: &Hardware, devices: &[Device]) -> Result<Self> {
        let mut workers = Self {
            machine: hardware.machine(devices[0])?,
            threads: Vec::new(),
            _joined: None,
        };
        devices[1..]
            .iter()
            .try_for_each(|device| hardware.require(*device))?;
        if devices.len() > 1 {
            let all = pipe_ranks::in_process(
                devices.len(),
                pipe_machine::all_reduce_timeout()?,
                screen::error,
            );
            for (ranks, &device) in all.iter().cloned().zip(devices).skip(1) {
                let machine = Machine {
                    device,
                    ..workers.machine.clone()
                };
                workers.threads.push(thread::spawn(move || {
                    pipe_model::follow(&ranks, &machine, &screen::Warnings)
                }));
            }
            workers.machine.rank_group = Some(rank_group(&all[0], workers.machine.threads));
        }
        Ok(workers)
    }

    fn of_processes(
        hardware: &Hardware,
        devices: &[Device],
        work: &str,
        joined: Joined,
    ) -> Option<Self> {
        let (ranks, work) = (&joined.ranks, Digest::of(work).to_string().into_bytes());
        let machine = match ranks.rank() {
            1.. if ranks.receive() != work => Err(Error::usage(
                "it was given other work than rank 0",
            )
            .remedy("the ranks of one job share one run; start separate runs as separate jobs")),
            _ => hardware.machine(own_device(hardware, devices, joined.local_rank)),
        };
        let machine = machine.unwrap_or_else(|error| {
            ranks.abort(error.within(format_args!("rank {}", ranks.rank())))
        });
        let threads = hardware
            .threads
            .unwrap_or((machine.threads / joined.sharers).max(1));
        if ranks.rank() == 0 {
            ranks.broadcast(work);
        }
        // Every rank is fit for work before any begins.
        ranks.sum(vec![0.0]);
        if ranks.rank() > 0 {
            pipe_model::follow(ranks, &Machine { threads, ..machine }, &screen::Warnings);
            return None;
        }
        let machine = Machine {
            rank_group: Some(rank_group(ranks, threads)),
            ..machine
        };
        Some(Self {
            machine,
            threads: Vec::new(),
            _joined: Some(joined),
        })
    }
}

fn rank_group(ranks: &Arc<dyn Ranks>, threads: usize) -> Arc<RankGroup> {
    Arc::new(RankGroup {
        ranks: Arc::clone(ranks),
        threads,
        turn: Default::default(),
    })
}

/// The ranks of a host take the named GPUs in turn, or else all that they see.
fn own_device(hardware: &Hardware, devices: &[Device], local_rank: usize) -> Device {
    match (hardware.place.device.as_str(), Gpu::count()) {
        ("auto" | "cuda", Ok(count @ 1..)) => Device::Cuda(local_rank % count),
        _ => devices[local_rank % devices.len()],
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.machine
            .rank_group
            .iter()
            .for_each(|rank_group| pipe_model::dismiss(&*rank_group.ranks));
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}
