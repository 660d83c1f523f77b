//! Vector code, chosen at run time.

use pipe_messages::{Error, Result, words};

/// An instruction set that this machine has. There is no other way to come by one, which the kernels rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuPath(pub(super) Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Instructions {
    Plain,
    #[cfg(test)]
    Wide,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512 {
        vnni: bool,
        bf16: bool,
    },
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl CpuPath {
    const VARIABLE: &str = "PIPE_CPU_PATH";

    /// Slowest first.
    pub fn available() -> Vec<Self> {
        let mut found = vec![Instructions::Plain];
        #[cfg(test)]
        found.push(Instructions::Wide);
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let steps = [
                (Instructions::Avx2, has!("avx2") && has!("fma")),
                (
                    Instructions::Avx512 {
                        vnni: false,
                        bf16: false,
                    },
                    has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl"),
                ),
                (
                    Instructions::Avx512 {
                        vnni: true,
                        bf16: false,
                    },
                    has!("avx512vnni"),
                ),
                (
                    Instructions::Avx512 {
                        vnni: true,
                        bf16: true,
                    },
                    has!("avx512bf16"),
                ),
            ];
            found.extend(
                steps
                    .into_iter()
                    .take_while(|(_, present)| *present)
                    .map(|(step, _)| step),
            );
        }
        #[cfg(target_arch = "aarch64")]
        found.extend(std::arch::is_aarch64_feature_detected!("neon").then_some(Instructions::Neon));
        found.into_iter().map(Self).collect()
    }

    /// The fastest, unless `PIPE_CPU_PATH` names another.
    pub fn chosen() -> Result<Self> {
        let available = Self::available();
        match std::env::var(Self::VARIABLE)
            .ok()
            .filter(|name| !name.is_empty())
        {
            None => Ok(available[available.len() - 1]),
            Some(name) => available
                .iter()
                .copied()
                .find(|path| path.name() == name)
                .ok_or_else(|| {
                    let names: Vec<_> = available.iter().map(|path| path.name()).collect();
                    Error::usage(format!(
                        "{}: this CPU has no path `{}`",
                        Self::VARIABLE,
                        words::printable(&name)
                    ))
                    .remedy(format!("choose from `{}`", names.join("`, `")))
                }),
        }
    }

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

    pub fn has_bf16(self) -> bool {
        self.name() == "avx512-bf16"
    }
}

/// `vectorised!(path, |simd| expression)` compiles the expression for each path, and runs the one for `path`.
///
/// All that it calls must be `#[inline(always)]` to take part.
macro_rules! vectorised {
    ($path:expr, |$simd:pat_param| $work:expr) => {{
        use $crate::cpu::path::Instructions;
        use $crate::cpu::simd as paths;
        match $path.0 {
            Instructions::Plain => {
                let $simd = paths::Plain;
                $work
            }
            #[cfg(test)]
            Instructions::Wide => {
                let $simd = paths::wide::Wide;
                $work
            }
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these features before it made the path.
            Instructions::Avx2 => unsafe {
                paths::x86::with_avx2(
                    #[inline(always)]
                    |$simd| $work,
                )
            },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Instructions::Avx512 { .. } => unsafe {
                paths::x86::with_avx512(
                    #[inline(always)]
                    |$simd| $work,
                )
            },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: as above.
            Instructions::Neon => unsafe {
                paths::arm::with_neon(
                    #[inline(always)]
                    |$simd| $work,
                )
            },
        }
    }};
}
pub(super) use vectorised;
