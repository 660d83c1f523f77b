//! `pipe doctor`

use clap::Args;
use pipe_machine::Device;
use pipe_messages::{Error, ErrorKind, Result, words};
use pipe_model::{
    CpuPath, Extent, Gpu, HostMemory, Precision, Properties, Runtime, UpdateCheck, Verdict,
    unused_gpu,
};
use serde_json::{Value, json};

use super::hardware::Place;
use super::options::Places;
use crate::screen;

/// Describe the machine, and check each kernel against a reference on the CPU
#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    place: Place,
    /// Check each kernel on many more shapes, such as every head size of the paper's Table 3
    #[arg(long)]
    full: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// The verdicts on one engine, in one precision, on one device.
struct Checked {
    device: &'static str,
    engine: &'static str,
    precision: &'static str,
    verdicts: Vec<Verdict>,
}

/// What the checks have found so far. Unless the output is JSON, each finding is shown at once.
struct Findings {
    is_shown: bool,
    checks: Vec<Checked>,
    /// Why the portable engine cannot run on the GPU. That is no fault, since the fused engine does not need it.
    no_portable_engine: Option<String>,
}

const PRECISIONS: [(&str, Precision); 3] = [
    ("f32", Precision::F32),
    ("bf16", Precision::Bf16),
    ("int8", Precision::Int8),
];

impl Doctor {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let path = CpuPath::chosen()?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let memory = HostMemory::read();
        let free_disk = store.free_bytes();
        let gpu = self.find_gpu()?;
        if !self.json {
            screen::data(format_args!(
                "cpu     {}, {}",
                path.name(),
                words::count(threads, "core")
            ))?;
            screen::data(format_args!("memory  {}", describe_memory(memory)))?;
            let gpu = gpu
                .as_ref()
                .map_or_else(Error::to_string, |gpu| describe_gpu(&gpu.properties));
            screen::data(format_args!("gpu     {gpu}"))?;
            let free = free_disk.map_or("an unknown amount".to_owned(), words::size);
            screen::data(format_args!(
                "disk    {free} free at {}",
                store.root().display()
            ))?;
        }

        let extent = if self.full {
            Extent::Full
        } else {
            Extent::Short
        };
        let mut findings = Findings {
            is_shown: !self.json,
            checks: Vec::new(),
            no_portable_engine: None,
        };
        for (name, precision) in PRECISIONS {
            findings.add(
                "cpu",
                "fused",
                name,
                Runtime::check(None, precision, threads, extent)?,
            )?;
        }
        if let Ok(gpu) = &gpu {
            findings.check_gpu(gpu, threads, extent)?;
        }
        if self.json {
            screen::json(&json!({
                "cpu": {"path": path.name(), "cores": threads},
                "memory_bytes": memory.map(|memory| memory.total_bytes),
                "available_memory_bytes": memory.map(|memory| memory.available_bytes),
                "card": gpu.as_ref().ok().map(|gpu| gpu_json(&gpu.properties)),
                "no_card": gpu.as_ref().err().map(Error::to_string),
                "no_portable_engine": findings.no_portable_engine,
                "free_disk_bytes": free_disk,
                "checks": findings.checks.iter().flat_map(Checked::json).collect::<Value>(),
            }))?;
        }
        match gpu {
            Err(error) if error.kind != ErrorKind::Usage => Err(error),
            _ => findings.conclusion(),
        }
    }

    /// The inner error says why there is no GPU to check. It is a usage error unless a GPU is there and broken.
    fn find_gpu(&self) -> Result<Result<Gpu>> {
        Ok(match self.place.device()? {
            Device::Cuda(ordinal) => Ok(Gpu::open(ordinal)?),
            Device::Cpu => Err(Error::usage("not looked for")),
            Device::Auto => match unused_gpu() {
                Some(unused) => Err(Error::usage(unused)),
                None => Gpu::open(0),
            },
        })
    }
}

fn describe_memory(memory: Option<HostMemory>) -> String {
    match memory {
        Some(memory) => {
            format!(
                "{} of {} RAM available",
                words::size(memory.available_bytes),
                words::size(memory.total_bytes)
            )
        }
        None => "an unknown amount of RAM".to_owned(),
    }
}

fn describe_gpu(properties: &Properties) -> String {
    let Properties {
        name,
        generation: (major, minor),
        driver,
        ..
    } = properties;
    let free = words::size(properties.free_bytes as u64);
    let total = words::size(properties.total_bytes as u64);
    format!("{name}, compute capability {major}.{minor}, {free} of {total} free; driver: {driver}")
}

fn gpu_json(properties: &Properties) -> Value {
    let (major, minor) = properties.generation;
    json!({
        "name": properties.name,
        "compute_capability": format!("{major}.{minor}"),
        "driver": properties.driver,
        "total_bytes": properties.total_bytes,
        "free_bytes": properties.free_bytes,
    })
}

impl Findings {
    fn add(
        &mut self,
        device: &'static str,
        engine: &'static str,
        precision: &'static str,
        verdicts: Vec<Verdict>,
    ) -> Result<()> {
        let checked = Checked {
            device,
            engine,
            precision,
            verdicts,
        };
        if self.is_shown {
            checked.show()?;
        }
        self.checks.push(checked);
        Ok(())
    }

    fn check_gpu(&mut self, gpu: &Gpu, threads: usize, extent: Extent) -> Result<()> {
        // The portable engine comes first, since a kernel of ours that crashes takes the GPU with it.
        match gpu.require_portable() {
            Ok(()) => self.add("cuda", "portable", "f32", Runtime::check_portable(gpu)?)?,
            Err(error) => {
                if self.is_shown {
                    screen::data(format_args!(
                        "note    {error}; the default engine does not need it"
                    ))?;
                }
                self.no_portable_engine = Some(error.message);
            }
        }
        let update_check = UpdateCheck::for_gpu(gpu, threads)?;
        let precisions = if gpu.properties.has_bf16() {
            &PRECISIONS[..2]
        } else {
            &PRECISIONS[..1]
        };
        for &(name, precision) in precisions {
            let mut verdicts = Runtime::check(Some(gpu), precision, threads, extent)?;
            // A kernel that is already known to be wrong would only fail the whole update as well.
            if verdicts.iter().all(|verdict| verdict.failure.is_none()) {
                verdicts.extend(update_check.run(gpu, precision)?);
            }
            self.add("cuda", "fused", name, verdicts)?;
        }
        Ok(())
    }

    fn conclusion(&self) -> Result<()> {
        let failed = self.checks.iter().flat_map(Checked::failures).count();
        if failed == 0 {
            return Ok(());
        }
        let passes = |checked: &Checked| checked.failures().next().is_none();
        let cpu_works = self
            .checks
            .iter()
            .filter(|checked| checked.device == "cpu")
            .all(passes);
        let portable_works = self
            .checks
            .iter()
            .any(|checked| checked.engine == "portable" && passes(checked));
        let way_out = if portable_works {
            "--engine portable"
        } else if cpu_works {
            "--device cpu"
        } else {
            "--device cpu --engine portable"
        };
        Err(
            Error::failure(format!("{} failed", words::count(failed, "check"))).remedy(format!(
                "{way_out} does without these kernels; please report this output"
            )),
        )
    }
}

impl Checked {
    fn failures(&self) -> impl Iterator<Item = (&str, &String)> {
        self.verdicts
            .iter()
            .filter_map(|verdict| Some((verdict.kernel, verdict.failure.as_ref()?)))
    }

    fn show(&self) -> Result<()> {
        let Self {
            device,
            engine,
            precision,
            verdicts,
        } = self;
        let passed = verdicts.len() - self.failures().count();
        screen::data(format_args!(
            "checks  {device}, {engine}, {precision}: {passed} of {} passed",
            verdicts.len()
        ))?;
        for (kernel, failure) in self.failures() {
            screen::data(format_args!("        {kernel}: {failure}"))?;
        }
        Ok(())
    }

    fn json(&self) -> impl Iterator<Item = Value> {
        self.verdicts.iter().map(|verdict| {
            json!({
                "device": self.device,
                "engine": self.engine,
                "precision": self.precision,
                "kernel": verdict.kernel,
                "error": verdict.error,
                "failure": verdict.failure,
            })
        })
    }
}
