//! `pipe doctor` describes the machine and checks the kernels on it.

use clap::Args;
use pipe_app::doctor::{
    CheckEvent, CheckedDevice, Findings, GpuSearch, KernelChecks, MachineReport, check_kernels,
};
use pipe_machine::Engine;
use pipe_messages::{Result, words};
use pipe_model::{Extent, HostMemory, Precision, Properties};
use pipe_store::Store;
use serde_json::{Value, json};

use super::hardware::DeviceArgument;
use super::options::Places;
use crate::screen;

/// Describe this machine's CPU, memory, GPU and disk, and check that pipe computes correctly on it
#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    device: DeviceArgument,
    /// Check each kernel on many more tensor shapes, such as every attention head size in Table 3
    /// of the Transformer paper
    #[arg(long)]
    full: bool,
    /// Print the description and the result of each check as one JSON document
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let machine = MachineReport::read(&store, self.device.device()?)?;
        let extent = if self.full {
            Extent::Full
        } else {
            Extent::Short
        };
        let findings = if self.json {
            let findings = check_kernels(&machine, extent, |_| Ok(()))?;
            screen::json(&document(&machine, &findings))?;
            findings
        } else {
            print_machine(&machine, &store)?;
            check_kernels(&machine, extent, print_event)?
        };
        findings.require_healthy(&machine)
    }
}

fn print_machine(machine: &MachineReport, store: &Store) -> Result<()> {
    let cores = words::count(machine.cores, "core");
    screen::data(format_args!("cpu     {}, {cores}", machine.cpu_path.name()))?;
    screen::data(format_args!("memory  {}", describe_memory(machine.memory)))?;
    let gpu = match find_properties(&machine.gpu) {
        Ok(properties) => describe_gpu(properties),
        Err(reason) => reason.to_owned(),
    };
    screen::data(format_args!("gpu     {gpu}"))?;
    let free = match machine.free_disk_bytes {
        Some(bytes) => words::size(bytes),
        None => "an unknown amount".to_owned(),
    };
    let root = store.root().display();
    screen::data(format_args!("disk    {free} free at {root}"))
}

/// Returns the GPU's properties, or the reason why there is no GPU to describe.
fn find_properties(search: &GpuSearch) -> Result<&Properties, &str> {
    match search {
        GpuSearch::Found(gpu) => Ok(&gpu.properties),
        GpuSearch::Absent(reason) => Err(reason),
        GpuSearch::Broken(error) => Err(&error.message),
    }
}

fn describe_memory(memory: Option<HostMemory>) -> String {
    let Some(memory) = memory else {
        return "an unknown amount of RAM".to_owned();
    };
    let available = words::size(memory.available_bytes);
    let total = words::size(memory.total_bytes);
    format!("{available} of {total} RAM available")
}

fn describe_gpu(properties: &Properties) -> String {
    let Properties { name, driver, .. } = properties;
    let capability = compute_capability(properties);
    let free = words::size(properties.free_bytes as u64);
    let total = words::size(properties.total_bytes as u64);
    format!("{name}, compute capability {capability}, {free} of {total} free; driver: {driver}")
}

fn compute_capability(properties: &Properties) -> String {
    let (major, minor) = properties.generation;
    format!("{major}.{minor}")
}

fn print_event(event: CheckEvent) -> Result<()> {
    match event {
        CheckEvent::Checked(checks) => print_checks(checks),
        CheckEvent::NoPortableEngine(reason) => screen::data(format_args!(
            "note    {reason}; the default engine does not need it"
        )),
    }
}

fn print_checks(checks: &KernelChecks) -> Result<()> {
    let device = device_name(checks.device);
    let engine = engine_name(checks.engine);
    let precision = precision_name(checks.precision);
    let total = checks.verdicts.len();
    let passed = total - checks.failure_count();
    screen::data(format_args!(
        "checks  {device}, {engine}, {precision}: {passed} of {total} passed"
    ))?;
    for verdict in &checks.verdicts {
        if let Some(failure) = &verdict.failure {
            screen::data(format_args!("        {}: {failure}", verdict.kernel))?;
        }
    }
    Ok(())
}

fn document(machine: &MachineReport, findings: &Findings) -> Value {
    let gpu = find_properties(&machine.gpu);
    json!({
        "cpu": {"path": machine.cpu_path.name(), "cores": machine.cores},
        "memory_bytes": machine.memory.map(|memory| memory.total_bytes),
        "available_memory_bytes": machine.memory.map(|memory| memory.available_bytes),
        "card": gpu.ok().map(gpu_json),
        "no_card": gpu.err(),
        "no_portable_engine": findings.no_portable_engine,
        "free_disk_bytes": machine.free_disk_bytes,
        "checks": verdicts_json(findings),
    })
}

fn gpu_json(properties: &Properties) -> Value {
    json!({
        "name": properties.name,
        "compute_capability": compute_capability(properties),
        "driver": properties.driver,
        "total_bytes": properties.total_bytes,
        "free_bytes": properties.free_bytes,
    })
}

fn verdicts_json(findings: &Findings) -> Vec<Value> {
    let mut verdicts = Vec::new();
    for checks in &findings.checks {
        for verdict in &checks.verdicts {
            verdicts.push(json!({
                "device": device_name(checks.device),
                "engine": engine_name(checks.engine),
                "precision": precision_name(checks.precision),
                "kernel": verdict.kernel,
                "error": verdict.error,
                "failure": verdict.failure,
            }));
        }
    }
    verdicts
}

fn device_name(device: CheckedDevice) -> &'static str {
    match device {
        CheckedDevice::Cpu => "cpu",
        CheckedDevice::Gpu => "cuda",
    }
}

fn engine_name(engine: Engine) -> &'static str {
    match engine {
        Engine::Fused => "fused",
        Engine::Portable => "portable",
    }
}

fn precision_name(precision: Precision) -> &'static str {
    match precision {
        Precision::F32 => "f32",
        Precision::Bf16 => "bf16",
        Precision::Int8 => "int8",
    }
}
