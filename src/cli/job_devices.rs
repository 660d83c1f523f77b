//! Checks that each job will compute where its user expects, before hours pass in the queue.

use std::collections::BTreeSet;

use pipe_machine::Device;
use pipe_messages::{Error, Result};
use pipe_model::Gpu;
use pipe_runner::cluster::Submitter;
use pipe_runner::{Pipeline, Step};
use serde_json::Value;

use crate::screen;

/// A training of this many FLOPs takes about half a day on eight fast cores. The paper's base model has seven times as
/// many.
const LONG_TRAINING_FLOPS: f64 = 1e17;

const GPU_REMEDY: &str =
    "name a CUDA build with --gpu-program, or train on CPUs all the same with --device cpu";

/// Where the jobs that run a model can compute.
#[derive(Clone, Copy, PartialEq)]
pub enum JobDevice {
    /// On the GPUs that they ask for.
    Gpu,
    /// On CPUs, because `--device cpu` says so.
    ChosenCpu,
    /// On CPUs, because no program is built for CUDA.
    OnlyCpu,
}

impl JobDevice {
    /// Reads `--device`, given whether there is a `--gpu-program`.
    pub fn choose(devices: &[Device], has_gpu_program: bool) -> Result<Self> {
        match devices {
            [Device::Cpu] => Ok(Self::ChosenCpu),
            [Device::Auto | Device::Cuda(0)] if has_gpu_program || Gpu::is_supported() => {
                Ok(Self::Gpu)
            }
            [Device::Auto | Device::Cuda(0)] => Ok(Self::OnlyCpu),
            _ => Err(Error::usage("--device cannot choose a job's GPUs")
                .remedy("set the step's `resources.gpus`")),
        }
    }
}

/// Refuses the trainings that cannot run as they are asked to, and warns of those that will be slow.
pub fn check_trainings(
    submitter: &Submitter,
    pipelines: &[Pipeline],
    devices: &[Device],
) -> Result<()> {
    let job_device = JobDevice::choose(devices, submitter.gpu_program.is_some())?;
    let demands_gpu = devices == [Device::Cuda(0)];
    // Variants have steps of the same name, and one warning serves them all.
    let mut warnings = BTreeSet::new();
    for pipeline in pipelines {
        let uncached = submitter
            .plan(pipeline)?
            .into_iter()
            .filter(|planned| planned.record.is_none());
        for step in uncached
            .map(|planned| planned.step)
            .filter(|step| step.stage.uses_ranks())
        {
            let name = &step.name;
            let (gpus, ranks) = step.gpus_and_ranks();
            if gpus == 0 && demands_gpu {
                return Err(Error::usage(format!("{name} asks for no GPU"))
                    .remedy("set its `resources.gpus`"));
            }
            let uses_gpus = gpus > 0 && job_device == JobDevice::Gpu;
            let runs_this_program = !uses_gpus || submitter.gpu_program.is_none();
            if ranks > 1 && runs_this_program && !pipe_ranks::HAS_MPI {
                return Err(pipe_ranks::without_mpi().within(name));
            }
            if gpus > 0 && job_device == JobDevice::OnlyCpu {
                if demands_gpu {
                    return Err(Error::usage(without_cuda(step))
                        .remedy("name a CUDA build with --gpu-program"));
                }
                refuse_long_training(pipeline, step)?;
                warnings.insert(format!(
                    "{}, so it trains on CPUs; name a CUDA build with --gpu-program",
                    without_cuda(step)
                ));
            }
            if !uses_gpus && ranks == 1 && !step.asks_for_cpus() {
                warnings.insert(format!(
                    "{name} has neither GPUs nor CPUs, so it trains on one core; set {name}.resources.gpus or {name}.resources.cpus"
                ));
            }
        }
    }
    for warning in warnings {
        screen::warning(warning);
    }
    Ok(())
}

/// Keeps the steps that run a model from queuing for GPUs that they would leave idle, and that a cluster may lack.
/// Other steps keep theirs, since a user's own program can use a GPU whatever this one is built for.
pub fn release_unused_gpus(pipelines: &mut [Pipeline], job_device: JobDevice) {
    if job_device == JobDevice::Gpu {
        return;
    }
    for step in pipelines
        .iter_mut()
        .flat_map(|pipeline| &mut pipeline.steps)
    {
        if matches!(step.kind.name, "train" | "decode") {
            step.release_gpus();
        }
    }
}

/// Fails if `step`, which asks for GPUs that this program cannot use, is a training of days on CPUs.
pub fn refuse_long_training(pipeline: &Pipeline, step: &Step) -> Result<()> {
    if training_flops(pipeline, step).is_some_and(|flops| flops >= LONG_TRAINING_FLOPS) {
        let problem = format!(
            "{}, and on CPUs it would take days or weeks",
            without_cuda(step)
        );
        return Err(Error::usage(problem).remedy(GPU_REMEDY));
    }
    Ok(())
}

fn without_cuda(step: &Step) -> String {
    format!(
        "{} asks for GPUs, but this pipe was built for the CPU only",
        step.name
    )
}

/// Roughly counts the FLOPs of a training's layers. It returns `None` for other steps, and for a fine-tuning, whose
/// shape is not known until its parent exists.
fn training_flops(pipeline: &Pipeline, step: &Step) -> Option<f64> {
    let settings = step.stage.keyed_settings();
    let shape = |name: &str| settings.get("model")?.get(name).and_then(Value::as_f64);
    let d_model = shape("d_model")?;
    // An encoder and a decoder layer together have three attention blocks and two feed-forward blocks.
    let weights = shape("layers")? * (12.0 * d_model * d_model + 4.0 * d_model * shape("d_ff")?);
    let (batch, _) = step.source_of("train")?;
    let tokens_per_update = pipeline.steps[batch]
        .stage
        .keyed_settings()
        .get("tokens")?
        .as_f64()?;
    let updates = settings.get("updates")?.as_f64()?;
    Some(6.0 * weights * tokens_per_update * updates)
}
