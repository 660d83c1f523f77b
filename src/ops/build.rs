//! With the `cuda` feature, compiles the kernels: once for f32 activations and once for bf16.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), String> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-changed=kernels");
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    for (name, bf16, generations) in [("f32", 0, &[75, 80, 90][..]), ("bf16", 1, &[80, 90])] {
        let mut nvcc = Command::new("nvcc");
        nvcc.args([
            "kernels/all.cu",
            "-fatbin",
            "-std=c++17",
            "-Xptxas=-v",
            &format!("-DBF16={bf16}"),
        ]);
        nvcc.args(
            generations
                .iter()
                .map(|number| format!("-gencode=arch=compute_{number},code=sm_{number}")),
        );
        // The driver compiles this for later GPUs.
        nvcc.arg("-gencode=arch=compute_90,code=compute_90")
            .arg("-o")
            .arg(folder.join(format!("{name}.fatbin")));
        let output = nvcc
            .output()
            .map_err(|cause| format!("cannot run nvcc: {cause}"))?;
        let report = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            eprintln!("{report}");
            return Err("nvcc failed".to_owned());
        }
        fs::write(folder.join(format!("{name}.ptxas.txt")), &*report)
            .map_err(|cause| cause.to_string())?;
    }
    Ok(())
}
