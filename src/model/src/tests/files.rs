//! Model folders: averaging them, and reading damaged ones.

use std::fs;
use std::path::{Path, PathBuf};

use pipe_hash::{Digest, Random};
use pipe_messages::Result;

use super::tiny_models::{config, noisy_values};
use crate::ModelFolder;
use crate::layout::Layout;

/// Writes the model folder `name`. Two folders have the same vocabulary if they get the same
/// `vocabulary`.
fn write_model(parent: &Path, name: &str, values: &[f32], vocabulary: &str) -> PathBuf {
    let folder = parent.join(name);
    fs::create_dir(&folder).unwrap();
    let vocabulary = Some(Digest::of(vocabulary));
    ModelFolder::write(&folder, &config(1), values, b"{}", vocabulary).unwrap();
    folder
}

fn read_weights(folder: &Path) -> Result<Vec<f32>> {
    let folder = ModelFolder::open(folder)?;
    folder.all_weights(&Layout::new(&folder.config))
}

#[test]
fn averaging_takes_the_mean_and_refuses_another_vocabulary() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path();
    let average = |folders: &[PathBuf]| {
        ModelFolder::average(folders, root)?;
        read_weights(root)
    };
    let noisy = noisy_values(&config(1));
    let length = noisy.len();
    let ones = write_model(root, "1", &vec![1.0; length], "a");
    let threes = write_model(root, "3", &vec![3.0; length], "a");
    let other = write_model(root, "other", &noisy, "b");

    assert_eq!(average(&[ones.clone(), threes]).unwrap(), vec![2.0; length]);
    assert_eq!(average(&vec![other.clone(); 3]).unwrap(), noisy);
    let refusal = average(&[ones, other]).unwrap_err();
    assert!(refusal.message.contains("differ in shape or vocabulary"));
}

#[test]
fn damaged_weights_are_named_and_never_panic() {
    let scratch = tempfile::tempdir().unwrap();
    let values = noisy_values(&config(1));
    let folder = write_model(scratch.path(), "model", &values, "a");
    let path = folder.join("model.safetensors");
    let whole = fs::read(&path).unwrap();

    let mut ending_in_nan = whole.clone();
    ending_in_nan[whole.len() - 4..].copy_from_slice(&f32::NAN.to_le_bytes());
    let mut damaged_files = vec![ending_in_nan, vec![0xff; 64]];
    for length in [0, 5, 8, 100, whole.len() - 1] {
        damaged_files.push(whole[..length].to_vec());
    }
    for damaged in damaged_files {
        fs::write(&path, damaged).unwrap();
        let error = read_weights(&folder).unwrap_err();
        assert!(error.message.contains("model.safetensors"), "{error}");
        assert!(error.remedy.is_some(), "{error}");
    }

    // A changed byte of the header is either refused or harmless.
    let mut random = Random::keyed(&[8]);
    for _ in 0..500 {
        let byte = *random.pick(b"0189\"[,\xff");
        let mut damaged = whole.clone();
        damaged[random.below(3000)] = byte;
        fs::write(&path, damaged).unwrap();
        match read_weights(&folder) {
            Ok(found) => assert!(found == values),
            Err(error) => assert!(error.remedy.is_some(), "{error}"),
        }
    }
}
