//! Reads a request to translate, from JSON or from a form.

use std::fmt::Display;

use axum::extract::{FromRequest, Multipart, Request};
use axum::http::{StatusCode, header};
use axum::{Form, Json};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::refusal::Refusal;

/// The fields of `POST /translate`. Any others, such as `alternatives`, are ignored.
#[derive(Deserialize)]
pub struct TranslateRequest {
    pub q: Texts,
    pub source: String,
    pub target: String,
    pub format: Option<TextFormat>,
    pub api_key: Option<String>,
}

/// One text or a list. The answer has the same shape.
#[derive(Deserialize)]
#[serde(untagged, expecting = "`q` must be a string or a list of strings")]
pub enum Texts {
    One(String),
    Several(Vec<String>),
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TextFormat {
    #[default]
    Text,
    Html,
}

impl TranslateRequest {
    /// Waits for the body, and reads it by its content type.
    pub async fn read(request: Request) -> Result<Self, Refusal> {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        let content_type = content_type
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let fields = if content_type.contains("json") {
            let json = Json::from_request(request, &()).await;
            json.map_err(|cause| unreadable(cause.status(), cause))?.0
        } else if content_type.starts_with("multipart/") {
            as_json(multipart_fields(request).await?)
        } else {
            let form = Form::from_request(request, &()).await;
            as_json(form.map_err(|cause| unreadable(cause.status(), cause))?.0)
        };
        serde_json::from_value(fields).map_err(Refusal::bad_request)
    }
}

async fn multipart_fields(request: Request) -> Result<Vec<(String, String)>, Refusal> {
    let mut form = Multipart::from_request(request, &())
        .await
        .map_err(Refusal::bad_request)?;
    let mut fields = Vec::new();
    while let Some(field) = form
        .next_field()
        .await
        .map_err(|cause| unreadable(cause.status(), cause))?
    {
        let name = field.name().unwrap_or_default().to_owned();
        let value = field
            .text()
            .await
            .map_err(|cause| unreadable(cause.status(), cause))?;
        fields.push((name, value));
    }
    Ok(fields)
}

/// Turns a form's names and values into an object. A repeated name gives a list.
fn as_json(fields: Vec<(String, String)>) -> Value {
    let mut object = Map::new();
    for (name, value) in fields {
        let entry = object.entry(name).or_insert(Value::Null);
        match entry {
            Value::Null => *entry = value.into(),
            Value::Array(values) => values.push(value.into()),
            first => *first = Value::Array(vec![first.take(), value.into()]),
        }
    }
    Value::Object(object)
}

/// LibreTranslate answers 400 to any body that it cannot read. One that is too large keeps its 413.
fn unreadable(status: StatusCode, cause: impl Display) -> Refusal {
    if status == StatusCode::PAYLOAD_TOO_LARGE {
        return Refusal::new(status, "the request is too large");
    }
    Refusal::bad_request(cause)
}
