//! Compares each kernel's results with those of a reference on the CPU.

use pipe_machine::Engine;
use pipe_messages::{Error, Result, words};
use pipe_model::{Extent, Gpu, Precision, Runtime, UpdateCheck, Verdict};

use super::machine::{GpuSearch, MachineReport};

/// The kind of device whose kernels were checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckedDevice {
    Cpu,
    Gpu,
}

/// The verdicts on the kernels of one engine, in one precision, on one device.
pub struct KernelChecks {
    pub device: CheckedDevice,
    pub engine: Engine,
    pub precision: Precision,
    /// There is one verdict for each kernel.
    pub verdicts: Vec<Verdict>,
}

/// A finding, which is passed on at once because the checks take a while.
pub enum CheckEvent<'a> {
    /// A group of checks has ended.
    Checked(&'a KernelChecks),
    /// The portable engine cannot run on the GPU, for the given reason.
    NoPortableEngine(&'a str),
}

/// All that the checks found.
#[derive(Default)]
pub struct Findings {
    /// The groups of checks, in the order in which they ran.
    pub checks: Vec<KernelChecks>,
    /// Why the portable engine cannot run on the GPU. That is no fault, since the fused engine does
    /// not need it.
    pub no_portable_engine: Option<String>,
}

/// Checks the kernels of the CPU, and of the GPU if the machine has one.
pub fn check_kernels(
    machine: &MachineReport,
    extent: Extent,
    mut on_event: impl FnMut(CheckEvent) -> Result<()>,
) -> Result<Findings> {
    let mut checker = Checker {
        threads: machine.cores,
        extent,
        on_event: &mut on_event,
        findings: Findings::default(),
    };
    checker.check_cpu()?;
    if let GpuSearch::Found(gpu) = &machine.gpu {
        // The portable engine comes first, since a fused kernel that crashes takes the GPU with it.
        checker.check_portable_engine(gpu)?;
        checker.check_fused_engine(gpu)?;
    }
    Ok(checker.findings)
}

struct Checker<'a> {
    threads: usize,
    extent: Extent,
    on_event: &'a mut dyn FnMut(CheckEvent) -> Result<()>,
    findings: Findings,
}

impl Checker<'_> {
    fn check_cpu(&mut self) -> Result<()> {
        for precision in [Precision::F32, Precision::Bf16, Precision::Int8] {
            self.add(KernelChecks {
                device: CheckedDevice::Cpu,
                engine: Engine::Fused,
                precision,
                verdicts: Runtime::check(None, precision, self.threads, self.extent)?,
            })?;
        }
        Ok(())
    }

    fn check_portable_engine(&mut self, gpu: &Gpu) -> Result<()> {
        if let Err(error) = gpu.require_portable() {
            (self.on_event)(CheckEvent::NoPortableEngine(&error.message))?;
            self.findings.no_portable_engine = Some(error.message);
            return Ok(());
        }
        self.add(KernelChecks {
            device: CheckedDevice::Gpu,
            engine: Engine::Portable,
            precision: Precision::F32,
            verdicts: Runtime::check_portable(gpu)?,
        })
    }

    fn check_fused_engine(&mut self, gpu: &Gpu) -> Result<()> {
        let update_check = UpdateCheck::for_gpu(gpu, self.threads)?;
        let mut precisions = vec![Precision::F32];
        if gpu.properties.has_bf16() {
            precisions.push(Precision::Bf16);
        }
        for precision in precisions {
            let mut checks = KernelChecks {
                device: CheckedDevice::Gpu,
                engine: Engine::Fused,
                precision,
                verdicts: Runtime::check(Some(gpu), precision, self.threads, self.extent)?,
            };
            // A kernel that is known to be wrong would only fail the whole update as well.
            if checks.all_passed() {
                checks.verdicts.extend(update_check.run(gpu, precision)?);
            }
            self.add(checks)?;
        }
        Ok(())
    }

    fn add(&mut self, checks: KernelChecks) -> Result<()> {
        (self.on_event)(CheckEvent::Checked(&checks))?;
        self.findings.checks.push(checks);
        Ok(())
    }
}

impl KernelChecks {
    /// Counts the kernels that gave wrong values.
    pub fn failure_count(&self) -> usize {
        let verdicts = self.verdicts.iter();
        verdicts.filter(|verdict| verdict.failure.is_some()).count()
    }

    fn all_passed(&self) -> bool {
        self.failure_count() == 0
    }
}

impl Findings {
    /// Fails if the machine's GPU is broken, or if a check failed.
    pub fn require_healthy(&self, machine: &MachineReport) -> Result<()> {
        if let GpuSearch::Broken(error) = &machine.gpu {
            return Err(error.clone());
        }
        let failures: usize = self.checks.iter().map(KernelChecks::failure_count).sum();
        if failures == 0 {
            return Ok(());
        }
        let error = Error::failure(format!("{} failed", words::count(failures, "check")));
        Err(error.remedy(format!(
            "{} does without these kernels; please report this output",
            self.flags_that_avoid_failures()
        )))
    }

    fn flags_that_avoid_failures(&self) -> &'static str {
        let portable_engine_works = self
            .checks
            .iter()
            .any(|checks| checks.engine == Engine::Portable && checks.all_passed());
        let cpu_fails = self
            .checks
            .iter()
            .any(|checks| checks.device == CheckedDevice::Cpu && !checks.all_passed());
        if portable_engine_works {
            "--engine portable"
        } else if cpu_fails {
            "--device cpu --engine portable"
        } else {
            "--device cpu"
        }
    }
}
