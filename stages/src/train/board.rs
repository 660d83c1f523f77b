//! A training's curves as a TensorBoard event file: TFRecords of `Event` messages, which need too little of protobuf
//! for a library.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use pipe_model::Measured;

use super::settings::Recipe;
use super::validation::Validation;

const PREFIX: &str = "events.out.tfevents.";
const SUFFIX: &str = ".pipe";

pub struct Board {
    file: File,
    updates: usize,
    checkpoints: usize,
}

impl Board {
    /// It will hold the whole history, so it replaces the files of earlier runs.
    pub fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        for entry in fs::read_dir(folder)?.flatten() {
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            {
                fs::remove_file(entry.path())?;
            }
        }
        let mut file = File::create(folder.join(format!("{PREFIX}{:.3}{SUFFIX}", now())))?;
        file.write_all(&record(0, &field(3, b"brain.Event:2")))?;
        Ok(Self {
            file,
            updates: 0,
            checkpoints: 0,
        })
    }

    /// Writes what is new of both.
    pub fn catch_up(
        &mut self,
        recipe: &Recipe,
        history: &[Measured],
        checkpoints: impl Iterator<Item = (u64, Validation)>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (
            update,
            Measured {
                loss,
                nll,
                grad_norm,
            },
        ) in (1..).zip(history).skip(self.updates)
        {
            let rate = recipe.learning_rate(update);
            let values = [
                ("loss", *loss),
                ("nll", *nll),
                ("grad_norm", *grad_norm),
                ("learning_rate", rate),
            ];
            bytes.extend(record(update, &scalars("train", values.into_iter())));
            self.updates += 1;
        }
        for (update, Validation { perplexity, bleu }) in checkpoints.skip(self.checkpoints) {
            let values = [("perplexity", perplexity), ("bleu", bleu)]
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)));
            bytes.extend(record(update, &scalars("dev", values)));
            self.checkpoints += 1;
        }
        self.file.write_all(&bytes)
    }
}

fn now() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

/// One that has a length: a string or a message.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [
        &[number << 3 | 2],
        &varint(content.len() as u64)[..],
        content,
    ]
    .concat()
}

/// An event's `summary`, of values that each have a `tag` and a `simple_value`.
fn scalars<'a>(group: &str, values: impl Iterator<Item = (&'a str, f64)>) -> Vec<u8> {
    let value = |(name, value): (&str, f64)| {
        let tag = field(1, format!("{group}/{name}").as_bytes());
        field(
            1,
            &[&tag[..], &[2 << 3 | 5], &(value as f32).to_le_bytes()].concat(),
        )
    };
    field(5, &values.flat_map(value).collect::<Vec<_>>())
}

/// An event with its `wall_time` and `step`, after its length. Each of the two has a checksum.
fn record(step: u64, content: &[u8]) -> Vec<u8> {
    let event = [
        &[1 << 3 | 1],
        &now().to_le_bytes()[..],
        &[2 << 3],
        &varint(step),
        content,
    ]
    .concat();
    let checksum = |bytes: &[u8]| {
        crc32c::crc32c(bytes)
            .rotate_right(15)
            .wrapping_add(0xa282_ead8)
            .to_le_bytes()
    };
    let length = (event.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &event, &checksum(&event)].concat()
}
