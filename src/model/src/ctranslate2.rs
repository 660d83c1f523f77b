//! Writes a model as CTranslate2 reads one: `model.bin` in its binary version 6, and revision 7 of its Transformer.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use pipe_messages::{Error, OnPath, Result};
use pipe_ops::{Linear, Norm, ParameterRange, sinusoids};
use pipe_text::Subwords;
use serde_json::json;

use crate::layout::{Branch, Keys, Layout, Sublayer};
use crate::{ModelFolder, Translator};

const TABLE: &str = "decoder/embeddings/weight";
/// Room for the longest source that pipe reads, and for a translation of it.
const POSITIONS: usize = 2 * Translator::LONGEST_SOURCE;

enum Variable {
    Flag(bool),
    Count(i16),
    /// With its shape.
    Values(Vec<usize>, Vec<f32>),
}

struct Variables<'a> {
    values: &'a [f32],
    /// What queries are multiplied by, to undo CTranslate2's scale where the model has none.
    query_gain: f32,
    by_name: BTreeMap<String, Variable>,
}

impl ModelFolder {
    pub fn write_ctranslate2(&self, output: &Path) -> Result<()> {
        let (config, layout, subwords) =
            (&self.config, Layout::new(&self.config), self.subwords()?);
        let refused = |what: &str| {
            Err(
                Error::usage(format!("CTranslate2's format cannot hold {what}"))
                    .remedy("use --format pipe"),
            )
        };
        if [layout.heads.key_width(), layout.heads.value_width()] != [config.d_model; 2] {
            return refused("a `d_k` or `d_v` other than d_model / heads");
        } else if subwords.tree_symbols().is_some() {
            return refused("a parser, whose search keeps trees well-formed");
        }
        let mut values = vec![0.0; layout.length];
        self.weights.read(&layout, &mut values)?;
        let query_gain = if layout.heads.scaled {
            1.0
        } else {
            (layout.heads.d_k as f32).sqrt()
        };
        let mut variables = Variables {
            values: &values,
            query_gain,
            by_name: BTreeMap::new(),
        };
        variables.matrix(TABLE, layout.table);
        variables.stack(&layout, 0, "encoder", &layout.encoder);
        variables.stack(&layout, 1, "decoder", &layout.decoder);
        let path = output.join("model.bin");
        File::create(&path)
            .and_then(|file| variables.write(BufWriter::new(file)))
            .writing(&path)?;

        let token = |id: u32| {
            subwords
                .token(id)
                .unwrap_or_else(|| format!("<unused {id}>"))
        };
        let settings = json!({
            "add_source_bos": false, "add_source_eos": true, "layer_norm_epsilon": Norm::EPSILON,
            "bos_token": token(config.bos_id), "decoder_start_token": token(config.bos_id),
            "eos_token": token(config.eos_id), "unk_token": token(config.pad_id),
        });
        let vocabulary = (0..config.vocab_size as u32).map(token).collect();
        for (name, content) in [
            ("config.json", settings),
            ("shared_vocabulary.json", vocabulary),
        ] {
            fs::write(output.join(name), format!("{content:#}\n")).writing(output)?;
        }
        self.copy_file(Subwords::FILE, output)
    }
}

impl Variables<'_> {
    fn add(&mut self, name: String, variable: Variable) {
        self.by_name.insert(name, variable);
    }

    fn matrix(&mut self, name: &str, slot: ParameterRange) {
        self.add(
            name.to_owned(),
            Variable::Values(
                vec![slot.rows, slot.columns],
                self.values[slot.range()].to_vec(),
            ),
        );
    }

    fn norm(&mut self, scope: &str, Norm { gain, bias }: Norm) {
        for (name, slot) in [("gamma", gain), ("beta", bias)] {
            self.add(
                format!("{scope}/layer_norm/{name}"),
                Variable::Values(vec![slot.columns], self.values[slot.range()].to_vec()),
            );
        }
    }

    /// Several layers over one input, each with a factor, make one.
    fn linear(&mut self, name: &str, layers: &[(Linear, f32)]) {
        let joined = |slot: fn(&Linear) -> ParameterRange| -> Vec<f32> {
            layers
                .iter()
                .flat_map(|(layer, gain)| {
                    self.values[slot(layer).range()]
                        .iter()
                        .map(move |value| value * gain)
                })
                .collect()
        };
        let (weight, bias) = (joined(|layer| layer.weight), joined(|layer| layer.bias));
        self.add(
            format!("{name}/weight"),
            Variable::Values(vec![bias.len(), weight.len() / bias.len()], weight),
        );
        self.add(
            format!("{name}/bias"),
            Variable::Values(vec![bias.len()], bias),
        );
    }

    fn stack(&mut self, layout: &Layout, side: usize, name: &str, sublayers: &[Sublayer]) {
        let width = layout.table.columns;
        let positions = match layout.embeddings[side].positions {
            None => sinusoids(POSITIONS, width),
            Some(table) => {
                let rows = self.values[table.range()].chunks(width);
                rows.clone()
                    .chain(rows.last().into_iter().cycle())
                    .take(POSITIONS)
                    .flatten()
                    .copied()
                    .collect()
            }
        };
        self.add(
            format!("{name}/position_encodings/encodings"),
            Variable::Values(vec![POSITIONS, width], positions),
        );
        self.add(
            format!("{name}/num_heads"),
            Variable::Count(layout.heads.count as i16),
        );
        self.add(
            format!("{name}/pre_norm"),
            Variable::Flag(layout.last_norms.is_some()),
        );
        self.add(format!("{name}/scale_embeddings"), Variable::Flag(true));
        layout
            .last_norms
            .into_iter()
            .for_each(|norms| self.norm(name, norms[side]));
        for (
            place,
            Sublayer {
                branch,
                output,
                norm,
            },
        ) in sublayers.iter().enumerate()
        {
            let (part, mut linears) = match *branch {
                Branch::FeedForward { expand } => ("ffn", vec![vec![(expand, 1.0)]]),
                Branch::Attention {
                    query,
                    key_value,
                    over,
                } => match [(query, self.query_gain), (key_value, 1.0)] {
                    [query, keys] if over == Keys::Source => {
                        ("attention", vec![vec![query], vec![keys]])
                    }
                    both => ("self_attention", vec![both.into()]),
                },
            };
            linears.push(vec![(*output, 1.0)]);
            let scope = format!("{name}/layer_{}/{part}", place / (2 + side));
            linears.iter().enumerate().for_each(|(number, layers)| {
                self.linear(&format!("{scope}/linear_{number}"), layers)
            });
            self.norm(&scope, *norm);
        }
    }

    fn write(&self, mut file: impl Write) -> io::Result<()> {
        let number = |value: usize| (value as u32).to_le_bytes().to_vec();
        let text = |text: &str| {
            [
                &(text.len() as u16 + 1).to_le_bytes(),
                text.as_bytes(),
                &[0],
            ]
            .concat()
        };
        file.write_all(
            &[
                number(6),
                text("TransformerSpec"),
                number(7),
                number(self.by_name.len()),
            ]
            .concat(),
        )?;
        for (name, variable) in &self.by_name {
            let (shape, type_id, bytes): (&[usize], u8, &[u8]) = match variable {
                Variable::Values(shape, values) => (shape, 0, bytemuck::cast_slice(values)),
                Variable::Flag(flag) => (&[], 1, &[u8::from(*flag)]),
                Variable::Count(count) => (&[], 2, &count.to_le_bytes()),
            };
            let sizes = shape.iter().copied().flat_map(number).collect();
            file.write_all(
                &[
                    text(name),
                    vec![shape.len() as u8],
                    sizes,
                    vec![type_id],
                    number(bytes.len()),
                ]
                .concat(),
            )?;
            file.write_all(bytes)?;
        }
        let aliases = ["decoder/projection/weight", "encoder/embeddings_0/weight"]
            .map(|alias| [text(alias), text(TABLE)].concat());
        file.write_all(&[number(aliases.len()), aliases.concat()].concat())?;
        file.flush()
    }
}
