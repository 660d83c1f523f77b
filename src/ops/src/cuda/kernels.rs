//! Loads our compiled kernels onto a real GPU, each on its first use.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{CudaContext, CudaFunction, CudaModule, sys};
use candle_core::cuda::cudarc::nvrtc::Ptx;
use pipe_messages::{OnPath, Result};

use super::device::Element;
use super::queue::noticed_in;

/// Names a folder with an `f32.fatbin` and a `bf16.fatbin`, so that changed kernels can be tried
/// without a Rust build.
const FOLDER_VARIABLE: &str = "PIPE_CUDA_KERNELS";

/// The compiled kernels for both types of activations, and those of them that have been loaded.
pub struct Kernels {
    f32_image: Vec<u8>,
    bf16_image: Vec<u8>,
    modules: HashMap<Element, Arc<CudaModule>>,
    functions: HashMap<(Element, Cow<'static, str>), CudaFunction>,
}

impl Kernels {
    /// Finds the compiled kernels. It loads nothing onto a GPU.
    pub fn new() -> Result<Self> {
        let built_in_f32 = include_bytes!(concat!(env!("OUT_DIR"), "/f32.fatbin"));
        let built_in_bf16 = include_bytes!(concat!(env!("OUT_DIR"), "/bf16.fatbin"));
        Ok(Self {
            f32_image: image("f32.fatbin", built_in_f32)?,
            bf16_image: image("bf16.fatbin", built_in_bf16)?,
            modules: HashMap::new(),
            functions: HashMap::new(),
        })
    }

    /// Returns the build of `kernel` for `element`, and loads it into `context` if it is not there.
    pub fn function(
        &mut self,
        context: &Arc<CudaContext>,
        element: Element,
        kernel: Cow<'static, str>,
    ) -> Result<sys::CUfunction> {
        if let Some(function) = self.functions.get(&(element, kernel.clone())) {
            return Ok(function.cu_function());
        }
        let module = match self.modules.entry(element) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(vacant) => {
                let image = match element {
                    Element::F32 => &self.f32_image,
                    Element::Bf16 => &self.bf16_image,
                };
                let module = context.load_module(Ptx::from_binary(image.clone()));
                vacant.insert(module.map_err(noticed_in("loading the kernels"))?)
            }
        };
        let function = module.load_function(&kernel).map_err(noticed_in(&kernel))?;
        let handle = function.cu_function();
        self.functions.insert((element, kernel), function);
        Ok(handle)
    }
}

/// Returns the `built_in` image, unless [`FOLDER_VARIABLE`] names a folder to read `file` from.
fn image(file: &str, built_in: &[u8]) -> Result<Vec<u8>> {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) else {
        return Ok(built_in.to_vec());
    };
    let path = Path::new(&folder).join(file);
    std::fs::read(&path)
        .reading(&path)
        .map_err(|error| error.within(FOLDER_VARIABLE))
}
