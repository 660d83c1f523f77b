//! Finds, compares, packs and damages files.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use pipe_hash::Digest;

/// Returns a path in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Returns a path in `../shared`, which holds the real data.
pub fn shared(path: &str) -> PathBuf {
    in_repository("../shared").join(path)
}

/// Returns a folder's entries in order. A folder that does not exist has none.
pub fn list(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Returns the digest of every file below a folder, by its path within the folder.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Digest> {
    let mut digests = BTreeMap::new();
    for path in list(folder) {
        let name = PathBuf::from(path.file_name().unwrap());
        if path.is_dir() {
            for (file, digest) in contents(&path) {
                digests.insert(name.join(file), digest);
            }
        } else {
            digests.insert(name, Digest::of_file(&path).unwrap());
        }
    }
    digests
}

/// Copies every file below `from`. The copies are writable, whatever the originals are.
pub fn copy_folder(from: &Path, to: &Path) {
    for file in contents(from).keys() {
        let bytes = fs::read(from.join(file)).unwrap();
        let copy = to.join(file);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, bytes).unwrap();
    }
}

/// Changes a stored file in place, as a failing disk would.
pub fn damage(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Flips one bit near the end of a stored file.
pub fn flip_a_bit(path: &Path) {
    damage(path, |bytes| {
        let index = bytes.len() - 20;
        bytes[index] ^= 1;
    });
}

/// Returns a gzipped tar archive of these names and contents.
pub fn archive(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        // The name is set by hand, since the library would drop a leading `./`.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, bytes.as_slice()).unwrap();
    }
    gzip(&archive.into_inner().unwrap())
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
