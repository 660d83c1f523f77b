use std::fs;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;

use super::*;
use crate::ModelFolder;
use crate::layout::Layout;

fn write(parent: &Path, name: &str, values: &[f32], vocabulary: &str) -> PathBuf {
    let (folder, tokenizer) = (parent.join(name), parent.join("tokenizer"));
    fs::create_dir(&folder).unwrap();
    fs::write(&tokenizer, "{}").unwrap();
    ModelFolder::write(
        &folder,
        &config(1),
        values,
        (&tokenizer, Some(Digest::of(vocabulary))),
    )
    .unwrap();
    folder
}

fn read(folder: &Path) -> pipe_messages::Result<Vec<f32>> {
    let folder = ModelFolder::open(folder)?;
    let layout = Layout::new(&folder.config);
    let mut values = vec![0.0; layout.length];
    folder.weights.read(&layout, &mut values).map(|()| values)
}

#[test]
fn averaging_takes_the_mean_and_refuses_another_vocabulary() {
    let (scratch, noisy) = (tempfile::tempdir().unwrap(), noisy_values(&config(1)));
    let (root, length) = (scratch.path(), noisy.len());
    let mean = |folders: &[PathBuf]| ModelFolder::average(folders, root).and_then(|()| read(root));
    let (ones, threes) = (
        write(root, "1", &vec![1.0; length], "a"),
        write(root, "3", &vec![3.0; length], "a"),
    );
    assert_eq!(mean(&[ones.clone(), threes]).unwrap(), vec![2.0; length]);
    let other = write(root, "other", &noisy, "b");
    assert_eq!(
        mean(&[other.clone(), other.clone(), other.clone()]).unwrap(),
        noisy
    );
    assert!(
        mean(&[ones, other])
            .unwrap_err()
            .message
            .contains("differ in shape or vocabulary")
    );
}

#[test]
fn damaged_weights_are_named_and_never_panic() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = write(scratch.path(), "model", &noisy_values(&config(1)), "a");
    let (path, mut random) = (folder.join("model.safetensors"), Random::keyed(&[8]));
    let whole = fs::read(&path).unwrap();
    let mut nan = whole.clone();
    nan[whole.len() - 4..].copy_from_slice(&f32::NAN.to_le_bytes());
    let cuts = [0, 5, 8, 100, whole.len() - 1].map(|length| whole[..length].to_vec());
    for damaged in cuts.into_iter().chain([nan, vec![0xff; 64]]) {
        fs::write(&path, damaged).unwrap();
        let error = read(&folder).unwrap_err();
        assert!(
            error.message.contains("model.safetensors") && error.remedy.is_some(),
            "{error}"
        );
    }
    for _ in 0..500 {
        let mut damaged = whole.clone();
        damaged[random.below(3000)] = *random.pick(b"0189\"[,\xff");
        fs::write(&path, damaged).unwrap();
        assert!(read(&folder).map_or_else(
            |error| error.remedy.is_some(),
            |values| values == noisy_values(&config(1))
        ));
    }
}
