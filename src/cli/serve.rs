//! `pipe serve` answers LibreTranslate's HTTP API.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::slice;

use clap::Args;
use pipe_app::{LanguagePair, NamedModel};
use pipe_messages::{Error, Result};
use pipe_model::Runtime;
use pipe_serve::{Direction, Limits, ServedModel, Server};

use super::hardware::Loading;
use super::options::{Places, count};
use super::search::Searching;
use crate::{screen, signals};

/// Serve trained models over HTTP, with the API of LibreTranslate. It runs until it is interrupted
#[derive(Args)]
pub struct Serve {
    /// The model's folder, a Hugging Face folder, or a pipeline that has run. Repeat it to serve
    /// several pairs of languages
    #[arg(long, value_name = "MODEL", required = true)]
    model: Vec<PathBuf>,
    /// The model's languages, as in en:de. Give it once for each --model, in the same order [default:
    /// those of the pipeline or of the exported model]
    #[arg(long, value_name = "SOURCE:TARGET")]
    languages: Vec<LanguagePair>,
    /// The address to listen on. With 0.0.0.0, other machines can connect
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on. With 0, a free one is chosen
    #[arg(long, value_name = "N", default_value_t = 5000)]
    port: u16,
    /// The key that each request to translate must have as its `api_key` [default: none is needed]
    #[arg(long, value_name = "KEY", env = "PIPE_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// The largest request, in bytes. A larger one gets the status 413
    #[arg(long, value_name = "N", default_value = "200000")]
    max_bytes: NonZeroUsize,
    /// The most requests that may wait for one model. A further one gets the status 429
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = count())]
    max_queue: usize,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    searching: Searching,
}

impl Serve {
    pub fn run(self, places: &Places) -> Result<()> {
        self.check()?;
        let runtime = self.loading.runtime()?;
        let mut models = Vec::new();
        for index in 0..self.model.len() {
            models.push(self.load(index, places, &runtime)?);
        }
        let limits = Limits {
            request_bytes: self.max_bytes.get(),
            queued_requests: self.max_queue,
            batch_sentences: runtime.sentences_at_once(),
        };
        let server = Server::bind(
            &self.host,
            self.port,
            models,
            limits,
            self.api_key.as_deref(),
        )?;
        let stop = signals::stop_flag()?;
        let address = server.address();
        if !address.ip().is_loopback() && self.api_key.is_none() {
            screen::warning("anyone who can reach this machine can use the server; see --api-key");
        }
        screen::message(format_args!("listening on http://{address}"));
        server.run(&stop)
    }

    fn check(&self) -> Result<()> {
        self.searching.search(None)?;
        if !self.languages.is_empty() && self.languages.len() != self.model.len() {
            return Err(Error::usage(
                "give --languages once for each --model, or not at all",
            ));
        }
        if self.api_key.as_deref() == Some("") {
            return Err(Error::usage("the API key is empty"));
        }
        Ok(())
    }

    fn load(&self, index: usize, places: &Places, runtime: &Runtime) -> Result<ServedModel> {
        let name = &self.model[index];
        let model = NamedModel::find(name, || places.store())?;
        let translator =
            self.searching
                .translator(slice::from_ref(&model), &self.loading, runtime)?;
        let languages = self
            .languages
            .get(index)
            .cloned()
            .or(self.loading.languages_of(&model));
        if languages.is_none() {
            let problem = format!("{} does not name its languages", name.display());
            if self.model.len() > 1 {
                return Err(Error::usage(problem).remedy("give --languages for each --model"));
            }
            screen::warning(format_args!(
                "{problem}, so it gets every request; see --languages"
            ));
        }
        Ok(ServedModel {
            translator: self
                .searching
                .for_documents(translator, languages.as_ref())?,
            direction: languages.map(|pair| Direction::new(&pair.source, &pair.target)),
        })
    }
}
