//! Exports a model as a folder for `AutoModelForSeq2SeqLM` and `AutoTokenizer`.

use std::borrow::Cow;
use std::path::Path;

use pipe_hash::keyed;
use pipe_messages::{Error, Result};
use pipe_text::Subwords;
use serde_json::{Map, Value, json};

use super::families::{self, EMBEDDING_COPIES, EMBEDDINGS, Family, OUTPUT_BIAS, OUTPUT_WEIGHT};
use super::folder::GENERATION_CONFIG;
use super::write_tokenizer;
use crate::config::write_json;
use crate::layout::Layout;
use crate::parameters::{Tensor, split};
use crate::tensor_file::{self, NamedValues};
use crate::{Config, ModelFolder, Positions, Search};

impl ModelFolder {
    /// Writes the model into the folder `output`, with `search` as the default of `generate`.
    pub fn write_transformers(&self, output: &Path, search: &Search) -> Result<()> {
        let subwords = self.subwords()?;
        if subwords.tree_symbols().is_some() {
            return Err(refusal("a parser, whose search keeps trees well-formed"));
        }
        if self.config.forced_ids.len() > 1 {
            return Err(refusal("more than one forced token"));
        }
        let mut config = self.config.clone();
        let is_interleaved = config.position_kind() == Positions::Sinusoidal;
        if is_interleaved {
            config.positions = Some(Positions::SinusoidalHalves);
        }
        let family = family_for(&config)?;
        let mut fields = (family.write_config)(&config);
        fields["model_type"] = family.model_type.into();
        fields["architectures"] = json!([family.class]);
        fields["is_encoder_decoder"] = true.into();
        write_json(&output.join(Self::CONFIG), &fields)?;

        let layout = Layout::new(&config);
        let mut values = self.all_weights(&layout)?;
        if is_interleaved {
            for (tensor, values) in split(&layout.tensors, &mut values) {
                put_even_dimensions_first(tensor, values);
            }
        }
        let tensors = stored_tensors(family, &fields, &layout, &values);
        let note = Some(("format", "pt".to_owned()));
        tensor_file::write_named(&output.join(Self::WEIGHTS), &tensors, note)?;

        write_json(
            &output.join(GENERATION_CONFIG),
            &generation_config(&config, &subwords, search),
        )?;
        write_tokenizer(self, &subwords, output)
    }
}

fn refusal(obstacle: &str) -> Error {
    let problem = format!("no model of `transformers` can hold {obstacle}");
    Error::usage(problem).remedy("use --format pipe")
}

/// Returns the first family that loses none of the model's options.
fn family_for(config: &Config) -> Result<&'static Family> {
    let mut fewest_lost: Option<Vec<String>> = None;
    for family in families::IMPORTED
        .into_iter()
        .chain(families::ONLY_EXPORTED)
    {
        let lost = lost_options(family, config);
        if lost.is_empty() {
            return Ok(family);
        }
        if fewest_lost
            .as_ref()
            .is_none_or(|fewest| lost.len() < fewest.len())
        {
            fewest_lost = Some(lost);
        }
    }
    let names = fewest_lost.unwrap_or_default().join("`, `");
    Err(refusal(&format!(
        "this model's `{names}` together with its other options"
    )))
}

/// Returns the options that change if the config is written for a family and read again.
fn lost_options(family: &Family, config: &Config) -> Vec<String> {
    let fields = (family.write_config)(config);
    let read = (family.read_config)(&fields).unwrap_or_default();
    let mut read = Config {
        tied_output: config.tied_output,
        output_bias: config.output_bias.filter(|_| family.has_output_bias),
        source_start_ids: config.source_start_ids.clone(),
        prefix_ids: config.prefix_ids.clone(),
        source_end_ids: config.source_end_ids.clone(),
        forced_ids: config.forced_ids.clone(),
        ..read
    };
    read.unset_defaults();
    let mut original = config.clone();
    original.unset_defaults();

    let versions = [keyed(&original), keyed(&read)];
    let all_fields = versions.iter().filter_map(Value::as_object);
    let mut names: Vec<String> = all_fields.flat_map(Map::keys).cloned().collect();
    names.retain(|name| versions[0][name] != versions[1][name]);
    names.sort();
    names.dedup();
    names
}

/// Reorders the model's width so that interleaved sinusoids become halves. Since every tensor is
/// reordered alike, the model computes the same.
fn put_even_dimensions_first(tensor: &Tensor, values: &mut [f32]) {
    let is_of = |layers: &[&str]| layers.iter().any(|layer| tensor.name.contains(layer));
    let writes_width = is_of(&[".out_proj.", ".fc2."]);
    let is_bias = tensor.name.ends_with(".bias");
    if is_bias && !writes_width && !is_of(&["norm"]) {
        return;
    }
    let columns = tensor.location.columns;
    if writes_width && !is_bias {
        put_even_groups_first(values, columns);
        return;
    }
    for row in values.chunks_mut(columns) {
        put_even_groups_first(row, 1);
    }
}

fn put_even_groups_first(values: &mut [f32], group_length: usize) {
    let groups = || values.chunks(group_length);
    let reordered = groups().step_by(2).chain(groups().skip(1).step_by(2));
    let reordered: Vec<f32> = reordered.flatten().copied().collect();
    values.copy_from_slice(&reordered);
}

/// Returns the tensors under the family's names and in its shapes.
fn stored_tensors<'a>(
    family: &Family,
    fields: &Value,
    layout: &Layout,
    values: &'a [f32],
) -> Vec<NamedValues<'a>> {
    let named = |name: &str, tensor: &Tensor| {
        let shape = family.stored_shape(name, &tensor.shape);
        let own = &values[tensor.location.range()];
        let mut stored = Cow::Borrowed(own);
        let unused = shape.iter().product::<usize>() - own.len();
        if unused > 0 {
            stored = [&vec![0.0; unused], own].concat().into();
        }
        NamedValues {
            name: (family.tensor_name)(name),
            shape,
            values: stored,
        }
    };
    let find = |name: &str| layout.tensors.iter().find(|tensor| tensor.name == name);
    let mut tensors: Vec<_> = layout
        .tensors
        .iter()
        .map(|tensor| named(&tensor.name, tensor))
        .collect();

    // With this flag off, `transformers` ties nothing, and so needs every copy of the embeddings.
    let embeddings = find(EMBEDDINGS).expect("every model has embeddings");
    if fields["tie_word_embeddings"] == false {
        for name in EMBEDDING_COPIES.into_iter().chain([OUTPUT_WEIGHT]) {
            if find(name).is_none() {
                tensors.push(named(name, embeddings));
            }
        }
    }
    if family.has_output_bias && find(OUTPUT_BIAS).is_none() {
        let vocabulary = embeddings.location.rows;
        tensors.push(NamedValues {
            name: (family.tensor_name)(OUTPUT_BIAS),
            shape: vec![1, vocabulary],
            values: vec![0.0; vocabulary].into(),
        });
    }
    tensors
}

fn generation_config(config: &Config, subwords: &Subwords, search: &Search) -> Value {
    let forced = config.forced_ids.len();
    let mut settings = json!({
        "decoder_start_token_id": config.bos_id,
        "eos_token_id": config.eos_id,
        "pad_token_id": config.pad_id,
        "suppress_tokens": config.unwritten_ids(subwords),
        "num_beams": search.beam,
        "min_new_tokens": forced + search.min_length - 1,
        "max_length": 1 + forced + search.exported_max_length(),
    });
    if search.beam > 1 {
        settings["length_penalty"] = search.alpha.into();
    }
    if let Some(&first) = config.forced_ids.first() {
        settings["forced_bos_token_id"] = first.into();
    }
    settings
}
