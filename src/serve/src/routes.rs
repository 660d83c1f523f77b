//! The server's paths.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::{Json, Router};
use pipe_formats::Language;
use pipe_hash::Digest;
use pipe_messages::{Error, Result};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::batcher::Queue;
use crate::connections::CLIENT_TIMEOUT;
use crate::direction::{AUTO, Direction};
use crate::refusal::Refusal;
use crate::request::{Texts, TranslateRequest};
use crate::{Limits, ServedModel};

const OPENAPI: &str = include_str!("openapi.json");

/// What every request can see.
struct Service {
    models: Vec<Model>,
    limits: Limits,
    /// Keys are compared by their digests, so that the time of a refusal says nothing of the key.
    api_key: Option<Digest>,
}

struct Model {
    direction: Option<Direction>,
    queue: Queue,
}

/// Starts each model's thread, and returns what answers requests.
pub fn router(served: Vec<ServedModel>, limits: Limits, api_key: Option<&str>) -> Result<Router> {
    let mut models: Vec<Model> = Vec::new();
    for ServedModel {
        translator,
        direction,
    } in served
    {
        if let Some(Direction { source, target }) = &direction
            && models.iter().any(|model| model.direction == direction)
        {
            return Err(Error::usage(format!(
                "two models translate {source} to {target}"
            )));
        }
        let queue = Queue::start(translator, limits);
        models.push(Model { direction, queue });
    }
    let service = Service {
        models,
        limits,
        api_key: api_key.map(Digest::of),
    };
    let description = get(async || ([(header::CONTENT_TYPE, "application/json")], OPENAPI));
    Ok(Router::new()
        .route("/translate", post(translate))
        .route("/languages", get(languages).post(languages))
        .route("/health", get(async || Json(json!({"status": "ok"}))))
        .route("/openapi.json", description.clone())
        .route("/spec", description)
        .fallback(async || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                "there is no such path; see /openapi.json",
            )
        })
        .method_not_allowed_fallback(async || {
            Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this path takes another method",
            )
        })
        .layer(DefaultBodyLimit::max(limits.request_bytes))
        .with_state(Arc::new(service)))
}

async fn translate(
    State(service): State<Arc<Service>>,
    request: Request,
) -> Result<Json<Value>, Refusal> {
    let limit = service.limits.request_bytes;
    if request.body().size_hint().lower() > limit as u64 {
        let reason = format!("the request has over {limit} bytes");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason));
    }
    let too_slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request came too slowly");
    let request = timeout(CLIENT_TIMEOUT, TranslateRequest::read(request))
        .await
        .map_err(too_slow)??;
    if service.api_key.is_some() && service.api_key != request.api_key.map(Digest::of) {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "the `api_key` is missing or wrong",
        ));
    }
    let model = service.model_for(&Direction::new(&request.source, &request.target))?;

    let format = request.format.unwrap_or_default();
    let is_list = matches!(request.q, Texts::Several(_));
    let texts = match request.q {
        Texts::One(text) => vec![text],
        Texts::Several(texts) => texts,
    };
    let translations = model.queue.translate(texts, format).await?;
    let shaped = |mut values: Vec<Value>| {
        if is_list {
            Value::Array(values)
        } else {
            values.remove(0)
        }
    };

    let mut answer = json!({});
    if let Some(direction) = model.direction.as_ref().filter(|_| request.source == AUTO) {
        // Clients expect this field. The language is the model's, and has not been detected.
        let assumed = json!({"language": direction.source, "confidence": 0});
        answer["detectedLanguage"] = shaped(vec![assumed; translations.len()]);
    }
    answer["translatedText"] = shaped(translations.into_iter().map(Value::String).collect());
    Ok(Json(answer))
}

async fn languages(State(service): State<Arc<Service>>) -> Json<Vec<Value>> {
    let mut targets_by_source = BTreeMap::<&str, BTreeSet<&str>>::new();
    for Direction { source, target } in service
        .models
        .iter()
        .filter_map(|model| model.direction.as_ref())
    {
        targets_by_source.entry(source).or_default().insert(target);
        targets_by_source.entry(target).or_default();
    }
    let describe = |(code, targets)| json!({"code": code, "name": Language::new(code).english_name(), "targets": targets});
    Json(targets_by_source.into_iter().map(describe).collect())
}

impl Service {
    fn model_for(&self, wanted: &Direction) -> Result<&Model, Refusal> {
        for is_match in [Direction::equals, Direction::serves] {
            let fits = |model: &&Model| {
                model
                    .direction
                    .as_ref()
                    .is_none_or(|own| is_match(own, wanted))
            };
            match self.models.iter().filter(fits).collect::<Vec<_>>()[..] {
                [] => {}
                [only] => return Ok(only),
                _ => {
                    return Err(Refusal::bad_request(
                        "several models fit; use the codes of /languages",
                    ));
                }
            }
        }
        let Direction { source, target } = wanted;
        Err(Refusal::bad_request(format!(
            "no model translates {source} to {target}; see /languages"
        )))
    }
}
