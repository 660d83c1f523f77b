//! Packs bytes with each compression and archive format, for tests to read back.

use std::io::{Cursor, Write};

use lzma_rust2::{XzOptions, XzWriter};

type Packer = fn(&[u8]) -> Vec<u8>;

/// Every way to pack one file.
pub const CONTAINERS: &[Packer] = &[gzip, bzip2, xz, zstd, zip_with_clutter, tar_with_clutter];

/// The start of the metadata file that macOS puts beside each file in an archive.
const APPLE_DOUBLE: &[u8] = b"\0\x05\x16\x07";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn zip_with_clutter(bytes: &[u8]) -> Vec<u8> {
    zip(&[
        ("__MACOSX/in/._x", APPLE_DOUBLE),
        ("in/x", bytes),
        ("README", b"a\tb\n"),
    ])
}

fn tar_with_clutter(bytes: &[u8]) -> Vec<u8> {
    tar(&[("in/._x", APPLE_DOUBLE), ("in/x", bytes)])
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    for (name, bytes) in members {
        archive.start_file(*name, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        // The name is set directly, since the library refuses one with `..`.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}
