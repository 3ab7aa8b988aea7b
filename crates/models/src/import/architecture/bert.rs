//! BERT, as a model for embeddings or as a cross-encoder.

use std::num::NonZeroU32;

use llama_cpp_sys_2 as sys;
use serde::Deserialize;

use super::{Architecture, ConfigFile, Plan, Sentences, Settings, counts, size};
use crate::Error;
use crate::gguf::Value;
use crate::import::plan::Change;

#[derive(Deserialize)]
pub(super) struct Bert {
    vocab_size: NonZeroU32,
    hidden_size: NonZeroU32,
    intermediate_size: NonZeroU32,
    num_hidden_layers: NonZeroU32,
    num_attention_heads: NonZeroU32,
    max_position_embeddings: NonZeroU32,
    type_vocab_size: NonZeroU32,
    layer_norm_eps: Option<f32>,
    architectures: Option<Vec<String>>,
    #[serde(skip)]
    sentences: Sentences,
}

impl Bert {
    pub fn read(config: &ConfigFile, sentences: Sentences) -> Result<Self, Error> {
        config.expect("hidden_act", &["gelu", "gelu_new", "gelu_pytorch_tanh"])?;
        config.expect("position_embedding_type", &["absolute"])?;
        config.expect("is_decoder", &[false])?;
        let model = Self { sentences, ..config.parse()? };
        // Transformers leaves out two labels, which are its default.
        let labels = config.json["id2label"].as_object().map_or(2, serde_json::Map::len);
        if model.is_cross_encoder() && labels != 1 {
            return Err(Error::Unsupported(format!("it gives {labels} scores, and not one")));
        }
        let heads = model.num_attention_heads.get();
        config.check_heads(model.hidden_size.get().is_multiple_of(heads))?;
        config.check_sizes(model.num_hidden_layers, model.vocab_size)?;
        config.check_positive("layer_norm_eps", model.epsilon())?;
        Ok(model)
    }

    fn is_cross_encoder(&self) -> bool {
        let mut classes = self.architectures.iter().flatten();
        self.sentences.pooling.is_none() && classes.any(|c| c == "BertForSequenceClassification")
    }

    fn epsilon(&self) -> f32 {
        self.layer_norm_eps.unwrap_or(1e-12)
    }

    fn window(&self) -> u32 {
        self.sentences.window(self.max_position_embeddings)
    }
}

impl Architecture for Bert {
    fn name(&self) -> &'static str {
        "bert"
    }

    fn vocabulary_size(&self) -> usize {
        size(self.vocab_size)
    }

    /// It is small, and at 8 bits the cosine of a short text's embedding can fall below 0.999.
    fn usual_type(&self) -> &'static str {
        "F16"
    }

    fn token_types(&self) -> Option<u32> {
        Some(self.type_vocab_size.get())
    }

    fn settings(&self) -> Settings {
        // sentence-transformers takes the mean where a model says nothing.
        let usual = match self.is_cross_encoder() {
            true => sys::LLAMA_POOLING_TYPE_RANK,
            false => sys::LLAMA_POOLING_TYPE_MEAN,
        };
        let mut settings = counts([
            ("context_length", self.window()),
            ("embedding_length", self.hidden_size.get()),
            ("feed_forward_length", self.intermediate_size.get()),
            ("block_count", self.num_hidden_layers.get()),
            ("attention.head_count", self.num_attention_heads.get()),
            ("pooling_type", self.sentences.pooling.unwrap_or(usual as u32)),
        ]);
        settings.push(("attention.layer_norm_epsilon", Value::F32(self.epsilon())));
        settings.push(("attention.causal", Value::Bool(false)));
        settings
    }

    fn plan(&self, plan: &mut Plan) -> Result<(), Error> {
        let (width, inner) = (size(self.hidden_size), size(self.intermediate_size));
        let (body, types) = (plan.prefix("bert."), size(self.type_vocab_size));
        let used_positions = Change::Table { rows: self.window() as usize };
        for (from, to, rows, change) in [
            ("word", "token_embd", self.vocabulary_size(), Change::None),
            ("position", "position_embd", size(self.max_position_embeddings), used_positions),
            ("token_type", "token_types", types, Change::Table { rows: types }),
        ] {
            plan.weight(
                &format!("{body}embeddings.{from}_embeddings"),
                to,
                &[rows, width],
                change,
            )?;
        }
        let mut add = |from: String, to: &str, shape: &[usize]| {
            plan.weight_and_bias(&from, to, shape, Change::None)
        };
        add(format!("{body}embeddings.LayerNorm"), "token_embd_norm", &[width])?;
        let block: [(_, _, &[usize]); 8] = [
            ("attention.self.query", "attn_q", &[width, width]),
            ("attention.self.key", "attn_k", &[width, width]),
            ("attention.self.value", "attn_v", &[width, width]),
            ("attention.output.dense", "attn_output", &[width, width]),
            ("attention.output.LayerNorm", "attn_output_norm", &[width]),
            ("intermediate.dense", "ffn_up", &[inner, width]),
            ("output.dense", "ffn_down", &[width, inner]),
            ("output.LayerNorm", "layer_output_norm", &[width]),
        ];
        for layer in 0..self.num_hidden_layers.get() {
            for (from, to, shape) in block {
                add(
                    format!("{body}encoder.layer.{layer}.{from}"),
                    &format!("blk.{layer}.{to}"),
                    shape,
                )?;
            }
        }
        if self.is_cross_encoder() {
            add(format!("{body}pooler.dense"), "cls", &[width, width])?;
            add("classifier".into(), "cls.output", &[1, width])?;
        }
        // A range of numbers, and the heads of pre-training.
        plan.ignore(|name| {
            name.ends_with(".position_ids") || name.contains("pooler.") || name.starts_with("cls.")
        });
        Ok(())
    }
}
