//! Serves models with LibreTranslate's HTTP API.
//!
//! One thread does all the networking: `connections` accepts clients, and `routes` answers them. Each
//! model has a thread of its own, whose `batcher` translates the sentences of all waiting requests
//! together. No text is ever logged.

mod batcher;
mod connections;
mod direction;
mod refusal;
mod request;
mod routes;

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::AtomicBool;

use axum::Router;
use pipe_documents::DocumentTranslator;
use pipe_messages::{Error, Result, words};

pub use direction::Direction;

/// A model to serve.
pub struct ServedModel {
    pub translator: DocumentTranslator,
    /// A model whose languages are unknown gets every request.
    pub direction: Option<Direction>,
}

/// How much work the server takes on.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The size of the largest request's body.
    pub request_bytes: usize,
    /// The most requests that may wait for one model, or be translated by it.
    pub queued_requests: usize,
    /// About the most sentences that are translated together. A new request waits for one such batch.
    pub batch_sentences: usize,
}

/// A server that has its port, and is ready to run.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    router: Router,
}

impl Server {
    /// Takes the port, and starts a thread for each model.
    pub fn bind(
        host: &str,
        port: u16,
        models: Vec<ServedModel>,
        limits: Limits,
        api_key: Option<&str>,
    ) -> Result<Self> {
        let router = routes::router(models, limits, api_key)?;
        let cannot_listen = |cause| {
            let problem = format!(
                "cannot listen on {}, port {port}: {cause}",
                words::printable(host)
            );
            Error::usage(problem).remedy("choose another --host or --port")
        };
        let listener = TcpListener::bind((host, port)).map_err(cannot_listen)?;
        Ok(Self {
            address: listener.local_addr().map_err(cannot_listen)?,
            listener,
            router,
        })
    }

    /// Returns where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until `stop` is set, and then finishes those that are open.
    pub fn run(self, stop: &AtomicBool) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let serving = connections::serve(self.listener, self.router, stop);
        runtime
            .and_then(|runtime| runtime.block_on(serving))
            .map_err(Error::failure)
    }
}
