//! The value of `--device`.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::str::FromStr;

use pipe_machine::Device;
use pipe_messages::{Error, Result};
use serde::{Deserialize, Serialize};

/// The devices that the user asked for. It is parsed from, and displayed as, a value of `--device`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "StoredDeviceChoice", try_from = "StoredDeviceChoice")]
pub enum DeviceChoice {
    /// `auto` takes a GPU if there is one, and otherwise the CPU.
    Auto,
    /// `cpu` uses no GPU.
    Cpu,
    /// `cuda` takes the first GPU. Under MPI, each rank of a host takes another one.
    AnyGpu,
    /// `cuda:N,N` takes the GPUs with these indices, of which there is at least one.
    Gpus(Vec<usize>),
}

impl DeviceChoice {
    /// Returns the devices, of which there is at least one.
    pub fn devices(&self) -> Vec<Device> {
        match self {
            Self::Auto => vec![Device::Auto],
            Self::Cpu => vec![Device::Cpu],
            Self::AnyGpu => vec![Device::Cuda(0)],
            Self::Gpus(indices) => indices.iter().copied().map(Device::Cuda).collect(),
        }
    }

    /// Returns the device, for a command that cannot use several.
    pub fn single(&self) -> Result<Device> {
        match self.devices()[..] {
            [device] => Ok(device),
            _ => Err(Error::usage(format!(
                "--device {self}: only `run` takes several GPUs"
            ))),
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::AnyGpu),
            _ => match parse_gpu_indices(text) {
                Ok(indices) => Ok(Self::Gpus(indices)),
                Err(error) => Err(error.within(format_args!("--device {text}"))),
            },
        }
    }
}

/// Reads `cuda:N,N`.
fn parse_gpu_indices(text: &str) -> Result<Vec<usize>> {
    let unknown = || {
        Error::usage("there is no such device")
            .remedy("use `auto`, `cpu`, `cuda`, `cuda:N` for GPU N, or `cuda:0,1` for several")
    };
    let list = text.strip_prefix("cuda:").ok_or_else(unknown)?;
    let mut indices = Vec::new();
    for number in list.split(',') {
        indices.push(number.parse().map_err(|_| unknown())?);
    }
    if BTreeSet::from_iter(&indices).len() < indices.len() {
        return Err(Error::usage("a GPU is named twice"));
    }
    Ok(indices)
}

impl Display for DeviceChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => formatter.write_str("auto"),
            Self::Cpu => formatter.write_str("cpu"),
            Self::AnyGpu => formatter.write_str("cuda"),
            Self::Gpus(indices) => {
                let numbers: Vec<String> = indices.iter().map(usize::to_string).collect();
                write!(formatter, "cuda:{}", numbers.join(","))
            }
        }
    }
}

/// The form in which a job's spec holds the choice.
#[derive(Serialize, Deserialize)]
struct StoredDeviceChoice {
    device: String,
}

impl From<DeviceChoice> for StoredDeviceChoice {
    fn from(choice: DeviceChoice) -> Self {
        Self {
            device: choice.to_string(),
        }
    }
}

impl TryFrom<StoredDeviceChoice> for DeviceChoice {
    type Error = Error;

    fn try_from(stored: StoredDeviceChoice) -> Result<Self> {
        stored.device.parse()
    }
}
