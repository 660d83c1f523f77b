//! With the `cuda` feature, compiles the kernels: once for f32 activations and once for bf16.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), String> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-changed=kernels");
    let folder = env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?;
    let folder = PathBuf::from(folder);
    compile(&folder, "f32", &[75, 80, 90])?;
    // GPUs have bf16 arithmetic from compute capability 8.0 on.
    compile(&folder, "bf16", &[80, 90])
}

/// Writes `ELEMENT.fatbin`, and `ELEMENT.ptxas.txt` with each kernel's registers and spills.
fn compile(folder: &Path, element: &str, architectures: &[u32]) -> Result<(), String> {
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["kernels/all.cu", "-fatbin", "-std=c++17", "-Xptxas=-v"]);
    nvcc.arg(format!("-DBF16={}", u8::from(element == "bf16")));
    for number in architectures {
        nvcc.arg(format!("-gencode=arch=compute_{number},code=sm_{number}"));
    }
    // The driver compiles this PTX for GPUs that are newer than those architectures.
    nvcc.arg("-gencode=arch=compute_90,code=compute_90");
    nvcc.arg("-o").arg(folder.join(format!("{element}.fatbin")));

    let output = nvcc
        .output()
        .map_err(|cause| format!("cannot run nvcc: {cause}"))?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err("nvcc failed".to_owned());
    }
    let report = folder.join(format!("{element}.ptxas.txt"));
    fs::write(report, output.stderr).map_err(|cause| cause.to_string())
}
