//! Checks that each job will compute where its user expects, before hours pass in the queue.

use std::collections::BTreeSet;

use pipe_machine::Device;
use pipe_messages::{Error, Result};
use pipe_model::Gpu;
use pipe_runner::cluster::Submitter;
use pipe_runner::{Pipeline, Step};
use pipe_stages::stage;

use crate::hardware::DeviceChoice;
use crate::results::TrainSettings;

/// A training of this many FLOPs takes about half a day on eight fast cores. The paper's base model
/// has seven times as many.
const LONG_TRAINING_FLOPS: f64 = 1e17;

/// What the jobs of one submission can compute on.
pub struct JobDevices {
    target: Target,
    /// Whether `--device` names a GPU, so that falling back on CPUs is an error.
    demands_gpu: bool,
    /// Whether jobs with GPUs run another build of the program.
    has_gpu_program: bool,
}

/// Where the jobs that run a model compute.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    /// On the GPUs that they ask for.
    Gpu,
    /// On CPUs, because `--device cpu` says so.
    ChosenCpu,
    /// On CPUs, because no program is built for CUDA.
    OnlyCpu,
}

impl JobDevices {
    /// Fails if `choice` names particular GPUs, since Slurm decides which ones a job gets.
    pub fn new(choice: &DeviceChoice, has_gpu_program: bool) -> Result<Self> {
        let devices = choice.devices();
        let can_use_gpus = has_gpu_program || Gpu::is_supported();
        let target = match devices[..] {
            [Device::Cpu] => Target::ChosenCpu,
            [Device::Auto | Device::Cuda(0)] if can_use_gpus => Target::Gpu,
            [Device::Auto | Device::Cuda(0)] => Target::OnlyCpu,
            _ => {
                return Err(Error::usage("--device cannot choose a job's GPUs")
                    .remedy("set the step's `resources.gpus`"));
            }
        };
        Ok(Self {
            target,
            demands_gpu: devices == [Device::Cuda(0)],
            has_gpu_program,
        })
    }

    /// Refuses the trainings that cannot run as they are asked to, and returns warnings about those
    /// that will be slow. Variants have steps of the same name, and one warning serves them all.
    pub fn check_trainings(
        &self,
        submitter: &Submitter,
        pipelines: &[Pipeline],
    ) -> Result<BTreeSet<String>> {
        let mut warnings = BTreeSet::new();
        for pipeline in pipelines {
            for planned in submitter.plan(pipeline)? {
                if planned.record.is_none() && planned.step.stage.uses_ranks() {
                    warnings.extend(self.check_training(pipeline, planned.step)?);
                }
            }
        }
        Ok(warnings)
    }

    fn check_training(&self, pipeline: &Pipeline, step: &Step) -> Result<Vec<String>> {
        let name = &step.name;
        let asks_for_gpus = step.gpus() > 0;
        if self.demands_gpu && !asks_for_gpus {
            let error = Error::usage(format!("{name} asks for no GPU"));
            return Err(error.remedy("set its `resources.gpus`"));
        }
        let uses_gpus = asks_for_gpus && self.target == Target::Gpu;
        let runs_gpu_program = uses_gpus && self.has_gpu_program;
        if step.ranks() > 1 && !runs_gpu_program && !pipe_ranks::HAS_MPI {
            return Err(pipe_ranks::without_mpi().within(name));
        }

        let mut warnings = Vec::new();
        if asks_for_gpus && self.target == Target::OnlyCpu {
            let problem = without_cuda(step);
            let remedy = "name a CUDA build with --gpu-program";
            if self.demands_gpu {
                return Err(Error::usage(problem).remedy(remedy));
            }
            refuse_long_training(pipeline, step)?;
            warnings.push(format!("{problem}, so it trains on CPUs; {remedy}"));
        }
        if !uses_gpus && step.ranks() == 1 && !step.asks_for_cpus() {
            warnings.push(format!(
                "{name} has neither GPUs nor CPUs, so it trains on one core; \
                 set {name}.resources.gpus or {name}.resources.cpus"
            ));
        }
        Ok(warnings)
    }

    /// Keeps the steps that run a model from queuing for GPUs that they would leave idle, and that
    /// a cluster may lack. Other steps keep theirs, since a user's own program can use a GPU
    /// whatever this one is built for.
    pub fn release_unused_gpus(&self, pipeline: &mut Pipeline) {
        if self.target == Target::Gpu {
            return;
        }
        for step in &mut pipeline.steps {
            if step.is(&stage::TRAIN) || step.is(&stage::DECODE) {
                step.release_gpus();
            }
        }
    }
}

/// Fails if `step`, which asks for GPUs that this program cannot use, would train for days on CPUs.
pub fn refuse_long_training(pipeline: &Pipeline, step: &Step) -> Result<()> {
    let is_long = training_flops(pipeline, step).is_some_and(|flops| flops >= LONG_TRAINING_FLOPS);
    if !is_long {
        return Ok(());
    }
    let problem = without_cuda(step);
    let error = Error::usage(format!(
        "{problem}, and on CPUs it would take days or weeks"
    ));
    Err(error.remedy(
        "name a CUDA build with --gpu-program, or train on CPUs all the same with --device cpu",
    ))
}

fn without_cuda(step: &Step) -> String {
    let name = &step.name;
    format!("{name} asks for GPUs, but this pipe was built for the CPU only")
}

/// Roughly counts the FLOPs of a training's layers. It returns `None` for other steps, and for a
/// fine-tuning, whose shape is not known until its parent exists.
fn training_flops(pipeline: &Pipeline, step: &Step) -> Option<f64> {
    let settings = step.stage.keyed_settings();
    let model = settings.get("model")?;
    let encoder_layers = model["layers"].as_f64()?;
    let decoder_layers = model["decoder_layers"].as_f64().unwrap_or(encoder_layers);
    let d_model = model["d_model"].as_f64()?;
    let d_ff = model["d_ff"].as_f64()?;
    let attention_weights = 4.0 * d_model * d_model;
    let feed_forward_weights = 2.0 * d_model * d_ff;
    let encoder_weights = encoder_layers * (attention_weights + feed_forward_weights);
    // A decoder layer attends to the source as well as to itself.
    let decoder_weights = decoder_layers * (2.0 * attention_weights + feed_forward_weights);
    let weights = encoder_weights + decoder_weights;

    let (batch_step, _) = step.source_of("train")?;
    let batch_settings = pipeline.steps[batch_step].stage.keyed_settings();
    let tokens_per_update = batch_settings.get("tokens")?.as_f64()?;
    let training = TrainSettings::of(step)?;
    let tokens = tokens_per_update * training.updates as f64 * training.passes();
    // A weight costs two FLOPs for each token in the forward pass, and four in the backward pass.
    Some(6.0 * weights * tokens)
}
