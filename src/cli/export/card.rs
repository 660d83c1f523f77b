//! A model's card: its scores, its data, and the settings and key of each step that made it.

use pipe_messages::words;
use pipe_model::Config;
use pipe_runner::Pipeline;
use pipe_store::Record;
use serde_json::Value;

use super::Format;
use crate::cli::step_results::StepResults;
use crate::screen::{markdown_table, markdown_text};

const PIPE_USE: &str = "```sh\npipe translate --model . < source.txt\n```";
const CTRANSLATE2_USE: &str = r#"```python
import ctranslate2, tokenizers

tokenizer, translator = tokenizers.Tokenizer.from_file("tokenizer.json"), ctranslate2.Translator(".")
[found] = translator.translate_batch([tokenizer.encode("A dog runs.").tokens], beam_size=4)
print(tokenizer.decode([tokenizer.token_to_id(token) for token in found.hypotheses[0]]))
```

The model adds the source's end token itself."#;

/// `model` is its step's place, and its path in that step's folder.
pub fn write(
    pipeline: &Pipeline,
    step_results: &StepResults,
    model: (usize, &str),
    config: &Config,
    format: Format,
) -> String {
    let ([encoder, decoder], parameters) = (config.depths(), words::number(config.parameters()));
    let (width, vocabulary, version) = (
        config.d_model,
        words::number(config.vocab_size),
        env!("CARGO_PKG_VERSION"),
    );
    let call = [
        pipeline.name().to_owned(),
        format!("({})", pipeline.label()),
    ]
    .into_iter()
    .chain(pipeline.changes());
    let mut parts = vec![format!("# {}", markdown_text(pipeline.name()))];
    parts.extend(
        [
            pipeline.description(),
            pipeline.notice().unwrap_or_default(),
        ]
        .map(markdown_text),
    );
    parts.push(format!(
        "A Transformer of {parameters} parameters: {encoder} encoder and {decoder} decoder layers, {width} wide, with \
         {vocabulary} subwords. pipe {version} made it from {}.",
        markdown_text(&call.collect::<Vec<_>>().join(" "))
    ));
    parts.extend(
        [
            "## Use",
            if matches!(format, Format::Pipe) {
                PIPE_USE
            } else {
                CTRANSLATE2_USE
            },
        ]
        .map(str::to_owned),
    );
    parts.extend([
        "## Scores".to_owned(),
        scores(pipeline, step_results, model),
    ]);
    let made: Vec<_> = step_results.finished_chain().collect();
    parts.extend(["## Data".to_owned(), data(&made)]);
    parts.push("## Steps".to_owned());
    for (name, record) in made {
        let (name, summary) = (markdown_text(name), markdown_text(&record.outcome.summary));
        // Indented, a block of code has no fence that a setting could close.
        let settings = format!("{:#}", record.document["settings"]).replace('\n', "\n    ");
        parts.push(format!(
            "### {name}\n\n{summary}. Key `{}`.\n\n    {settings}",
            record.key()
        ));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n") + "\n"
}

/// Of each step that scored this very model, alone.
fn scores(pipeline: &Pipeline, step_results: &StepResults, model: (usize, &str)) -> String {
    let mut rows = vec![
        ["step", "text", "search", "metric", "score", "signature"]
            .map(str::to_owned)
            .into(),
    ];
    for (place, step) in pipeline
        .steps
        .iter()
        .enumerate()
        .filter(|(_, step)| step.stage.makes_scores())
    {
        let decoded = step
            .source_of("translations")
            .map(|(place, _)| (&pipeline.steps[place], step_results.record_at(place)));
        let (Some((decoder, Some(search))), Some(record)) =
            (decoded, step_results.record_at(place))
        else {
            continue;
        };
        if decoder.source_of("model") != Some(model) || decoder.source_of("ensemble_1").is_some() {
            continue;
        }
        let text = decoder
            .source_of("text")
            .map(|(place, table)| format!("{}/{table}", pipeline.steps[place].name));
        for (metric, score) in record
            .outcome
            .metrics
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_f64()?)))
        {
            let signature = record
                .outcome
                .runtime
                .get("signatures")
                .and_then(|all| all[metric].as_str());
            let labels = [
                &step.name,
                &text.clone().unwrap_or_default(),
                &search.outcome.summary,
                metric,
            ]
            .map(String::clone);
            rows.push(
                [
                    &labels[..],
                    &[
                        format!("{score:.2}"),
                        signature.unwrap_or_default().to_owned(),
                    ],
                ]
                .concat(),
            );
        }
    }
    if rows.len() > 1 {
        markdown_table(&rows)
    } else {
        "No step has scored this model.".to_owned()
    }
}

/// The files that were downloaded, and the user's own.
fn data(made: &[(&str, &Record)]) -> String {
    let mut rows = vec![["step", "file", "SHA-256"].map(str::to_owned).into()];
    for (name, Record { document, .. }) in made {
        let pinned = document["settings"]["files"]
            .as_object()
            .filter(|_| document["stage"] == "download");
        let own = document["inputs"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(input, _)| input.contains(": "));
        let row = |(file, digest): (&String, &Value)| {
            vec![
                (*name).to_owned(),
                file.clone(),
                digest.as_str().unwrap_or_default().to_owned(),
            ]
        };
        rows.extend(pinned.into_iter().flatten().chain(own).map(row));
    }
    if rows.len() > 1 {
        markdown_table(&rows) + "\n\nThe data's own terms may bind the model."
    } else {
        "It read no file.".to_owned()
    }
}
