//! Finds a card, and says what it is.

use std::path::Path;
use std::sync::Arc;

use pipe_contract::{Error, Result};

use super::device::Device;
use super::simulator::Simulator;
use crate::Portable;

#[derive(Clone)]
pub struct Properties {
    pub name: String,
    /// The compute capability.
    pub generation: (i32, i32),
    /// The newest CUDA that the driver runs.
    pub driver: String,
    pub total_bytes: usize,
    /// When it was opened.
    pub free_bytes: usize,
}

impl Properties {
    pub fn has_bf16(&self) -> bool {
        self.generation.0 >= 8
    }
}

/// One queue of work on a card.
#[derive(Clone)]
pub struct Card {
    pub properties: Properties,
    pub(crate) device: Arc<dyn Device>,
    /// Stock candle on the same card.
    pub portable: Portable,
}

impl Card {
    const SIMULATOR: &str = "PIPE_CUDA_SIMULATOR";

    fn simulator() -> Option<std::ffi::OsString> {
        std::env::var_os(Self::SIMULATOR).filter(|library| !library.is_empty())
    }

    /// Whether this program can use a card at all.
    pub fn is_supported() -> bool {
        cfg!(feature = "cuda") || Self::simulator().is_some()
    }

    /// How many this process can see.
    pub fn count() -> Result<usize> {
        if Self::simulator().is_some() {
            return Ok(number("SIMULATED_CARDS").unwrap_or(1));
        }
        #[cfg(feature = "cuda")]
        return super::driver::count();
        #[cfg(not(feature = "cuda"))]
        Err(Self::unsupported())
    }

    fn require(ordinal: usize) -> Result<()> {
        match Self::count()? {
            count if ordinal < count => Ok(()),
            count => {
                Err(Error::usage(format!("there is no card {ordinal}: the driver lists {count}, numbered from 0"))
                    .remedy("see `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use --device cpu"))
            }
        }
    }

    pub fn open(ordinal: usize) -> Result<Self> {
        Self::require(ordinal)?;
        let Some(library) = Self::simulator() else {
            #[cfg(feature = "cuda")]
            return super::driver::open(ordinal);
            #[cfg(not(feature = "cuda"))]
            return Err(Self::unsupported());
        };
        let total_bytes = number("SIMULATED_MEMORY").unwrap_or(1 << 30);
        let free_bytes = number("SIMULATED_FREE_MEMORY").unwrap_or(total_bytes);
        let mut card = Self::simulated(Path::new(&library), total_bytes, free_bytes)?;
        card.properties.generation.0 = number("SIMULATED_GENERATION").unwrap_or(9) as i32;
        Ok(card)
    }

    /// The host in a card's place. `library` is what `kernels/simulator/build` makes.
    pub fn simulated(library: &Path, total_bytes: usize, free_bytes: usize) -> Result<Self> {
        let (name, driver) = ("simulated card".to_owned(), "none".to_owned());
        let properties = Properties { name, generation: (9, 0), driver, total_bytes, free_bytes };
        Ok(Self { properties, device: Arc::new(Simulator::load(library, free_bytes)?), portable: Portable::on_cpu() })
    }

    pub fn unsupported() -> Error {
        Error::usage("this pipe was built for the CPU only").remedy(
            "with the CUDA toolkit installed, run `cargo install --locked --features cuda --path .` in its source",
        )
    }
}

fn number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}
