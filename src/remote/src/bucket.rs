//! Reads and writes the objects of a folder or an S3 bucket, and waits for each answer.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::try_join_all;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use pipe_messages::{Error, Result, words};
use tokio::runtime::{self, Runtime};

/// The start of the name of a remote on S3.
pub const S3_SCHEME: &str = "s3://";

const MOST_RETRIES: usize = 5;
/// The library's 30 seconds would be too few for a file's part on a slow line.
const REQUEST_TIMEOUT: &str = "300s";
/// How soon a signal is noticed while nothing arrives.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The objects below one prefix.
pub struct Bucket {
    /// The remote as the user named it.
    pub name: String,
    objects: Box<dyn ObjectStore>,
    runtime: Runtime,
    stop: Arc<AtomicBool>,
}

impl Bucket {
    /// Opens `s3://BUCKET/PREFIX`, or a folder that exists. Setting `stop` ends any wait.
    pub fn open(name: &str, stop: Arc<AtomicBool>) -> Result<Self> {
        let shown = words::printable(name);
        let objects = match name.strip_prefix(S3_SCHEME) {
            Some(location) => open_s3(location),
            None => open_folder(name),
        };
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            objects: objects.map_err(|error| error.within(format_args!("remote {shown}")))?,
            name: shown,
            runtime: runtime.map_err(Error::failure)?,
            stop,
        })
    }

    /// Returns the size of each object in a folder, by its name there.
    pub fn list(&self, folder: &str) -> Result<BTreeMap<String, u64>> {
        let folder = ObjectPath::from(folder);
        let listing: Vec<ObjectMeta> = self.wait(self.objects.list(Some(&folder)).try_collect())?;
        let mut sizes = BTreeMap::new();
        for object in listing {
            if let Some(name) = object.location.filename() {
                sizes.insert(name.to_owned(), object.size);
            }
        }
        Ok(sizes)
    }

    /// Returns an object's bytes, or `None` if there is no such object.
    pub fn get(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.wait(self.request(path))
    }

    /// Works like [`Self::get`], for several objects at the same time.
    pub fn get_all(&self, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        self.wait(try_join_all(paths.iter().map(|path| self.request(path))))
    }

    /// Writes several objects at the same time. Each is written whole or not at all.
    pub fn put_all(&self, objects: Vec<(String, Vec<u8>)>) -> Result<()> {
        let requests = objects.into_iter().map(async |(path, bytes)| {
            let path = ObjectPath::from(path);
            self.objects.put(&path, bytes.into()).await
        });
        self.wait(try_join_all(requests))?;
        Ok(())
    }

    async fn request(&self, path: &str) -> object_store::Result<Option<Vec<u8>>> {
        match self.objects.get(&ObjectPath::from(path)).await {
            Ok(answer) => Ok(Some(answer.bytes().await?.into())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    fn wait<T>(&self, work: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            self.require_no_signal()?;
            let one_interval =
                async { tokio::time::timeout(SIGNAL_POLL_INTERVAL, &mut work).await };
            if let Ok(result) = self.runtime.block_on(one_interval) {
                return result.map_err(|cause| self.failure(cause));
            }
        }
    }

    /// Fails once a signal has asked the program to stop.
    pub fn require_no_signal(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::interrupted("interrupted"));
        }
        Ok(())
    }

    fn failure(&self, cause: impl Display) -> Error {
        let cause = words::printable(&cause.to_string());
        let remedy = if self.name.starts_with(S3_SCHEME) {
            "check the bucket's name and the AWS_ variables; the same command goes on from here"
        } else {
            "check the folder; the same command goes on from here"
        };
        Error::failure(format!("remote {}: {cause}", self.name)).remedy(remedy)
    }
}

fn open_folder(name: &str) -> Result<Box<dyn ObjectStore>> {
    if name.contains("://") || !Path::new(name).is_dir() {
        let error = Error::usage("there is no such folder");
        return Err(error.remedy("name a folder or s3://BUCKET/PREFIX; `pipe push` makes a folder"));
    }
    let folder = LocalFileSystem::new_with_prefix(name).map_err(Error::usage)?;
    Ok(Box::new(folder))
}

/// Opens `BUCKET/PREFIX`, with the credentials, the region and the endpoint of AWS's variables.
fn open_s3(location: &str) -> Result<Box<dyn ObjectStore>> {
    let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if bucket.is_empty() || !bucket.chars().all(is_allowed) {
        let error = Error::usage("this names no bucket");
        return Err(error.remedy("write s3://BUCKET/PREFIX"));
    }
    let prefix = ObjectPath::parse(prefix).map_err(Error::usage)?;
    let retries = RetryConfig {
        max_retries: MOST_RETRIES,
        ..RetryConfig::default()
    };
    let timeout = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
    // Plain HTTP is only ever used if the user's own endpoint asks for it.
    let builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_allow_http(true)
        .with_config(timeout, REQUEST_TIMEOUT)
        .with_retry(retries);
    let bucket = builder.build().map_err(Error::usage)?;
    Ok(Box::new(PrefixStore::new(bucket, prefix)))
}
