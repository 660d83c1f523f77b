//! Finds the instruction sets that this CPU has, and runs code that is compiled for one of them.

use pipe_messages::{Error, Result, words};

/// The variable that names a path to use instead of the fastest.
const PATH_VARIABLE: &str = "PIPE_CPU_PATH";

/// An instruction set that this CPU has.
///
/// Only [`CpuPath::available`] makes one, so holding one proves that its instructions can run. The
/// `unsafe` code of the kernels relies on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuPath(pub(super) Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Instructions {
    /// Scalar code, which any CPU runs.
    Plain,
    /// Scalar code with the shapes of AVX-512, so that those are tested on every machine.
    #[cfg(test)]
    Wide,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512 { vnni: bool, bf16: bool },
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// Returns the x86 instruction sets that this CPU has. Each one needs all those before it.
#[cfg(target_arch = "x86_64")]
fn detect_x86() -> Vec<Instructions> {
    use std::arch::is_x86_feature_detected as has;

    let avx512 = |vnni, bf16| Instructions::Avx512 { vnni, bf16 };
    let has_avx2 = has!("avx2") && has!("fma");
    let has_avx512 = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
    let levels = [
        (Instructions::Avx2, has_avx2),
        (avx512(false, false), has_avx512),
        (avx512(true, false), has!("avx512vnni")),
        (avx512(true, true), has!("avx512bf16")),
    ];
    let mut found = Vec::new();
    for (instructions, is_present) in levels {
        if !is_present {
            break;
        }
        found.push(instructions);
    }
    found
}

impl CpuPath {
    /// Returns every path that this CPU can run, slowest first.
    pub fn available() -> Vec<Self> {
        let mut found = vec![Instructions::Plain];
        #[cfg(test)]
        found.push(Instructions::Wide);
        #[cfg(target_arch = "x86_64")]
        found.extend(detect_x86());
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            found.push(Instructions::Neon);
        }
        found.into_iter().map(Self).collect()
    }

    /// Returns the fastest path, unless `PIPE_CPU_PATH` names another.
    pub fn chosen() -> Result<Self> {
        let available = Self::available();
        let wanted = std::env::var(PATH_VARIABLE).unwrap_or_default();
        if wanted.is_empty() {
            return Ok(available[available.len() - 1]);
        }
        if let Some(path) = available.iter().find(|path| path.name() == wanted) {
            return Ok(*path);
        }
        let wanted = words::printable(&wanted);
        let names: Vec<_> = available.iter().map(|path| path.name()).collect();
        let error = Error::usage(format!("{PATH_VARIABLE}: this CPU has no path `{wanted}`"));
        Err(error.remedy(format!("choose from `{}`", names.join("`, `"))))
    }

    /// Returns the name by which `PIPE_CPU_PATH` selects this path.
    pub fn name(self) -> &'static str {
        match self.0 {
            Instructions::Plain => "plain",
            #[cfg(test)]
            Instructions::Wide => "wide",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 { bf16: true, .. } => "avx512-bf16",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 { vnni: true, .. } => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 { .. } => "avx512",
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => "neon",
        }
    }

    /// Returns whether this path multiplies bf16 in hardware. The others widen it to f32 first.
    #[inline(always)]
    pub fn has_bf16(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 { bf16, .. } => bf16,
            _ => false,
        }
    }
}

/// `vectorised!(path, |simd| expression)` compiles the expression once for each instruction set,
/// and runs the copy for `path`. `simd` is that set's [`Simd`](super::simd::Simd).
///
/// A function that the expression calls gets those instructions only if it is `#[inline(always)]`.
macro_rules! vectorised {
    ($path:expr, |$simd:pat_param| $work:expr) => {{
        use $crate::cpu::path::Instructions;
        use $crate::cpu::simd;
        match $path.0 {
            Instructions::Plain => {
                let $simd = simd::Plain;
                $work
            }
            #[cfg(test)]
            Instructions::Wide => {
                let $simd = simd::wide::Wide;
                $work
            }
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this path exists only if the CPU has AVX2 and FMA.
            Instructions::Avx2 => unsafe {
                simd::x86::with_avx2(
                    #[inline(always)]
                    |$simd| $work,
                )
            },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this path exists only if the CPU has AVX-512 F, BW, DQ and VL.
            Instructions::Avx512 { .. } => unsafe {
                simd::x86::with_avx512(
                    #[inline(always)]
                    |$simd| $work,
                )
            },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: this path exists only if the CPU has NEON.
            Instructions::Neon => unsafe {
                simd::arm::with_neon(
                    #[inline(always)]
                    |$simd| $work,
                )
            },
        }
    }};
}
pub(super) use vectorised;
