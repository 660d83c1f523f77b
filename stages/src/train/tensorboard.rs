//! Writes a training's curves as a TensorBoard event file.
//!
//! The file is a sequence of TFRecords, each of which holds a protobuf `Event` message. That takes
//! too little of protobuf to be worth a library.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use super::history::History;
use super::learning_rates::LearningRates;
use super::validation::Validation;

const FILE_PREFIX: &str = "events.out.tfevents.";
const FILE_SUFFIX: &str = ".pipe";

// The numbers of the fields of TensorFlow's messages `Event`, `Summary` and `Summary.Value`.
const EVENT_WALL_TIME: u8 = 1;
const EVENT_STEP: u8 = 2;
const EVENT_FILE_VERSION: u8 = 3;
const EVENT_SUMMARY: u8 = 5;
const SUMMARY_VALUE: u8 = 1;
const VALUE_TAG: u8 = 1;
const VALUE_SIMPLE_VALUE: u8 = 2;

/// How protobuf encodes a field's value.
enum WireType {
    Varint = 0,
    Fixed64 = 1,
    LengthDelimited = 2,
    Fixed32 = 5,
}

/// An open event file, which remembers how much it has been given.
pub struct TensorBoardWriter {
    file: File,
    updates_written: u64,
    validations_written: usize,
}

impl TensorBoardWriter {
    /// Creates an event file in `folder`. It will hold the whole history, so it replaces the files
    /// of earlier runs.
    pub fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        for entry in fs::read_dir(folder)?.flatten() {
            if entry.file_name().to_str().is_some_and(is_own_file) {
                fs::remove_file(entry.path())?;
            }
        }
        let name = format!("{FILE_PREFIX}{:.3}{FILE_SUFFIX}", unix_time());
        let mut file = File::create(folder.join(name))?;
        let version = length_delimited(EVENT_FILE_VERSION, b"brain.Event:2");
        file.write_all(&record(&event(0, &version)))?;
        Ok(Self {
            file,
            updates_written: 0,
            validations_written: 0,
        })
    }

    /// Takes all updates and all validations so far, and appends those that the file lacks. Each
    /// validation comes with its update.
    pub fn append_new(
        &mut self,
        learning_rates: LearningRates,
        history: &History,
        validations: impl Iterator<Item = (u64, Validation)>,
    ) -> io::Result<()> {
        let mut records = Vec::new();
        for (update, measured) in history.after(self.updates_written) {
            let scalars = [
                scalar("train/loss", measured.loss),
                scalar("train/nll", measured.nll),
                scalar("train/grad_norm", measured.grad_norm),
                scalar("train/learning_rate", learning_rates.at(update)),
            ];
            records.extend(summary_record(update, &scalars));
            self.updates_written += 1;
        }
        for (update, validation) in validations.skip(self.validations_written) {
            let mut scalars = Vec::new();
            if let Some(perplexity) = validation.perplexity {
                scalars.push(scalar("dev/perplexity", perplexity));
            }
            if let Some(bleu) = validation.bleu {
                scalars.push(scalar("dev/bleu", bleu));
            }
            records.extend(summary_record(update, &scalars));
            self.validations_written += 1;
        }
        self.file.write_all(&records)
    }
}

fn is_own_file(name: &str) -> bool {
    name.starts_with(FILE_PREFIX) && name.ends_with(FILE_SUFFIX)
}

fn unix_time() -> f64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_secs_f64()
}

/// Encodes one point of the curve `tag` as a field of a `Summary`.
fn scalar(tag: &str, value: f64) -> Vec<u8> {
    let mut message = length_delimited(VALUE_TAG, tag.as_bytes());
    message.push(field_key(VALUE_SIMPLE_VALUE, WireType::Fixed32));
    message.extend((value as f32).to_le_bytes());
    length_delimited(SUMMARY_VALUE, &message)
}

/// Encodes the record that holds the `scalars` of one update.
fn summary_record(update: u64, scalars: &[Vec<u8>]) -> Vec<u8> {
    let summary = length_delimited(EVENT_SUMMARY, &scalars.concat());
    record(&event(update, &summary))
}

/// Encodes an `Event` with the current time, `step`, and one more encoded field.
fn event(step: u64, field: &[u8]) -> Vec<u8> {
    let mut message = vec![field_key(EVENT_WALL_TIME, WireType::Fixed64)];
    message.extend(unix_time().to_le_bytes());
    message.push(field_key(EVENT_STEP, WireType::Varint));
    message.extend(varint(step));
    message.extend(field);
    message
}

/// Frames `event` as a TFRecord: its length and its bytes, each followed by a checksum.
fn record(event: &[u8]) -> Vec<u8> {
    let length = (event.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), event, &checksum(event)].concat()
}

/// Returns the masked CRC-32C that TFRecord specifies.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    let crc = crc32c::crc32c(bytes);
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// Returns the byte that starts a protobuf field whose number is below 16.
fn field_key(number: u8, wire_type: WireType) -> u8 {
    (number << 3) | wire_type as u8
}

/// Encodes a field that holds a string or a message.
fn length_delimited(number: u8, content: &[u8]) -> Vec<u8> {
    let mut field = vec![field_key(number, WireType::LengthDelimited)];
    field.extend(varint(content.len() as u64));
    field.extend(content);
    field
}

/// Encodes seven bits in each byte, lowest first. The top bit says that another byte follows.
fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
