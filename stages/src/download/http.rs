//! Fetches one file, going on from the bytes that are already there.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pipe_contract::{Digest, Error, Job, OnPath, Result};
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

/// Attempts in a row that gain nothing. One that gets further than any before it is not counted.
const ATTEMPTS: u32 = 4;
const PATIENCE: Duration = Duration::from_secs(60);

pub fn is_url(text: &str) -> bool {
    text.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some())
}

/// On failure `path` is empty, or holds a beginning worth keeping.
pub fn fetch(job: &Job, url: &str, expected: Digest, path: &Path) -> Result<()> {
    let (agent, mut file) = (agent(), File::options().append(true).open(path).writing(path)?);
    let (mut failures, mut furthest, mut last_wrong) = (0, 0, None);
    loop {
        let problem = match request(job, &agent, url, (&mut file, path))? {
            Err(problem) => problem,
            Ok(()) => {
                let (found, size) = (Digest::of_file(path).reading(path)?, length(&file, path)?);
                if found == expected {
                    return Ok(());
                }
                file.set_len(0).writing(path)?;
                let problem = format!("wrong checksum: {url} gave {size} bytes with sha256 {found}, not {expected}");
                let problem =
                    Error::usage(problem).remedy("check the URL; if the file has rightly changed, pin the new sha256");
                // The same wrong bytes twice are no accident of the network.
                if last_wrong.replace(found) == Some(found) {
                    return Err(problem);
                }
                problem
            }
        };
        let reached = length(&file, path)?;
        (failures, furthest) = if reached > furthest { (1, reached) } else { (failures + 1, furthest) };
        if failures == ATTEMPTS {
            return Err(problem);
        }
        job.progress.note(&format!("{problem}; trying again"));
        std::thread::sleep(Duration::from_millis(100 << (2 * (failures - 1))));
        job.stop_if_requested()?;
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which public files with pinned checksums do not need"
)]
fn agent() -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("pipe/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .timeout_connect(Some(PATIENCE))
        .timeout_per_read(Some(PATIENCE));
    config.build().into()
}

fn length(file: &File, path: &Path) -> Result<u64> {
    Ok(file.metadata().reading(path)?.len())
}

/// The inner error is one that another attempt may not meet.
fn request(job: &Job, agent: &Agent, url: &str, (file, path): (&mut File, &Path)) -> Result<Result<()>> {
    let passing = |cause: &dyn std::fmt::Display| {
        let remedy = "run again to go on, or put the file in the folder that PIPE_MIRROR names";
        Ok(Err(Error::failure(format!("cannot fetch {url}: {cause}")).remedy(remedy)))
    };
    let mut done = length(file, path)?;
    let call = if done > 0 { agent.get(url).header("Range", format!("bytes={done}-")) } else { agent.get(url) };
    let response = match call.call() {
        Ok(response) => response,
        Err(cause) => return passing(&cause),
    };
    match response.status().as_u16() {
        206 if done > 0 => {}
        200 => (done, ()) = (0, file.set_len(0).writing(path)?),
        // There is nothing beyond what is here, so the checksum decides.
        416 if done > 0 => return Ok(Ok(())),
        408 | 429 | 500.. => return passing(&response.status()),
        _ => return Err(Error::usage(format!("{url} answered {}", response.status())).remedy("check the URL")),
    }
    let left = response.body().content_length();
    job.require_space(left.unwrap_or(0), "")?;
    job.progress.begin(done, left.map(|left| done + left), "bytes");
    let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; 1 << 16]);
    loop {
        job.stop_if_requested()?;
        match body.read(&mut buffer) {
            Ok(0) => return Ok(Ok(())),
            Ok(read) => (done, ()) = (done + read as u64, file.write_all(&buffer[..read]).writing(path)?),
            Err(cause) => return passing(&cause),
        }
        job.progress.advance(done, url.rsplit('/').next().unwrap_or_default());
    }
}
