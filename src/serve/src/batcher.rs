//! A model's thread. It translates the sentences of all waiting requests together.
//!
//! Each batch takes an equal share of every request, so a long document does not hold up short ones.
//! A request whose client has gone is dropped before the next batch.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use axum::http::StatusCode;
use pipe_documents::{
    Document, DocumentTranslator, PreparedDocument, Sentence, TranslatedSentence,
};
use pipe_messages::{Error, ErrorKind, Result, catch_panic};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::Limits;
use crate::refusal::Refusal;
use crate::request::TextFormat;

/// How long a batch waits for a further request. Clients that were just answered send their next
/// ones within this time, and would otherwise wait for a whole batch.
const PATIENCE: Duration = Duration::from_millis(1);

/// The way to a model's thread.
pub struct Queue {
    requests: Sender<Waiting>,
    places: Arc<Semaphore>,
}

/// A request that the model's thread has not yet looked at.
struct Waiting {
    texts: Vec<String>,
    format: TextFormat,
    reply: Reply,
}

/// The way back to a client.
struct Reply {
    sender: oneshot::Sender<Result<Vec<String>>>,
    /// The request keeps its place in the queue for as long as it takes memory.
    place: OwnedSemaphorePermit,
}

/// A request that is being translated.
struct Active {
    documents: Vec<PreparedDocument>,
    /// Those of the first sentences, counted through all the documents.
    translations: Vec<TranslatedSentence>,
    reply: Reply,
}

struct Batcher {
    translator: DocumentTranslator,
    batch_sentences: usize,
    active: Vec<Active>,
}

impl Queue {
    /// Starts the thread, which ends when the queue is dropped.
    pub fn start(translator: DocumentTranslator, limits: Limits) -> Self {
        let (requests, receiver) = mpsc::channel();
        let batcher = Batcher {
            translator,
            batch_sentences: limits.batch_sentences,
            active: Vec::new(),
        };
        thread::spawn(move || batcher.run(&receiver));
        Self {
            requests,
            places: Arc::new(Semaphore::new(
                limits.queued_requests.min(Semaphore::MAX_PERMITS),
            )),
        }
    }

    /// Returns a translation for each text, or refuses at once if the queue is full.
    pub async fn translate(
        &self,
        texts: Vec<String>,
        format: TextFormat,
    ) -> Result<Vec<String>, Refusal> {
        let Ok(place) = Arc::clone(&self.places).try_acquire_owned() else {
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many requests are waiting",
            ));
        };
        let (sender, receiver) = oneshot::channel();
        let reply = Reply { sender, place };
        // If the thread has gone, the reply is dropped with the request, and the receiver says so.
        let _ = self.requests.send(Waiting {
            texts,
            format,
            reply,
        });
        match receiver.await.unwrap_or_else(|_| Err(Error::own_fault())) {
            Ok(translations) => Ok(translations),
            Err(error) if error.kind == ErrorKind::Usage => Err(Refusal::bad_request(error)),
            Err(error) => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error)),
        }
    }
}

impl Batcher {
    fn run(mut self, requests: &Receiver<Waiting>) {
        while let Ok(first) = requests.recv() {
            self.admit(first);
            while !self.active.is_empty() {
                self.gather(requests);
                self.active
                    .retain(|request| !request.reply.sender.is_closed());
                if let Err(error) = guarded(|| self.translate_batch()) {
                    for request in self.active.drain(..) {
                        request.reply.send(Err(error.clone()));
                    }
                }
                for request in self
                    .active
                    .extract_if(.., |request| request.left().next().is_none())
                {
                    let translations = guarded(|| Ok(request.assemble()));
                    request.reply.send(translations);
                }
            }
        }
    }

    /// Admits the requests that have come, and waits briefly for more while the batch has room.
    fn gather(&mut self, requests: &Receiver<Waiting>) {
        for _ in 0..self.batch_sentences {
            let sentences = self.active.iter().flat_map(Active::left);
            let has_room = sentences.take(self.batch_sentences).count() < self.batch_sentences;
            match requests.recv_timeout(if has_room { PATIENCE } else { Duration::ZERO }) {
                Ok(request) => self.admit(request),
                Err(_) => return,
            }
        }
    }

    fn admit(&mut self, request: Waiting) {
        let Waiting {
            texts,
            format,
            reply,
        } = request;
        if reply.sender.is_closed() {
            return;
        }
        let prepare = |text: &String| match format {
            TextFormat::Text => self.translator.prepare(Document::from_text(text)),
            TextFormat::Html => self.translator.prepare(Document::from_html(text)?),
        };
        match guarded(|| texts.iter().map(prepare).collect()) {
            Ok(documents) => self.active.push(Active {
                documents,
                translations: Vec::new(),
                reply,
            }),
            Err(error) => reply.send(Err(error)),
        }
    }

    fn translate_batch(&mut self) -> Result<()> {
        let share = self.batch_sentences.div_ceil(self.active.len().max(1));
        let mut batch = Vec::new();
        let mut counts = Vec::new();
        for request in &self.active {
            let before = batch.len();
            batch.extend(request.left().take(share));
            counts.push(batch.len() - before);
        }
        let mut translations = self.translator.translate(&batch)?.into_iter();
        for (request, count) in self.active.iter_mut().zip(counts) {
            request
                .translations
                .extend(translations.by_ref().take(count));
        }
        Ok(())
    }
}

impl Active {
    /// Returns the sentences that have no translation yet.
    fn left(&self) -> impl Iterator<Item = &Sentence> {
        let all = self.documents.iter().flat_map(PreparedDocument::sentences);
        all.skip(self.translations.len())
    }

    fn assemble(&self) -> Vec<String> {
        let mut texts = Vec::new();
        let mut rest = self.translations.as_slice();
        for document in &self.documents {
            let (own, later) = rest.split_at(document.sentences().len());
            texts.push(document.assemble(own));
            rest = later;
        }
        texts
    }
}

impl Reply {
    fn send(self, result: Result<Vec<String>>) {
        // The place is given up first, so that this client's next request finds it free.
        drop(self.place);
        // The client may have gone meanwhile.
        let _ = self.sender.send(result);
    }
}

/// Turns a panic into an error, so that one request cannot end the service of all others.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(work).unwrap_or_else(|_| Err(Error::own_fault()))
}
