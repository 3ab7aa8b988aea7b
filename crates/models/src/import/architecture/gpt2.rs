//! GPT-2: learned positions, plain norms, and matrices that are stored the other way round.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::{Architecture, ConfigFile, Plan, Sentences, Settings, counts, size};
use crate::Error;
use crate::gguf::Value;
use crate::import::plan::Change;

#[derive(Deserialize)]
pub(super) struct Gpt2 {
    vocab_size: NonZeroU32,
    n_positions: NonZeroU32,
    n_embd: NonZeroU32,
    n_inner: Option<NonZeroU32>,
    n_layer: NonZeroU32,
    n_head: NonZeroU32,
    layer_norm_epsilon: f32,
    tie_word_embeddings: Option<bool>,
    #[serde(skip)]
    sentences: Sentences,
}

impl Gpt2 {
    pub fn read(config: &ConfigFile, sentences: Sentences) -> Result<Self, Error> {
        config.expect("activation_function", &["gelu_new", "gelu_pytorch_tanh", "gelu"])?;
        config.expect("scale_attn_weights", &[true])?;
        config.expect("scale_attn_by_inverse_layer_idx", &[false])?;
        let model = Self { sentences, ..config.parse()? };
        config.check_heads(model.n_embd.get().is_multiple_of(model.n_head.get()))?;
        config.check_sizes(model.n_layer, model.vocab_size)?;
        config.check_positive("layer_norm_epsilon", model.layer_norm_epsilon)?;
        Ok(model)
    }

    fn inner(&self) -> u32 {
        self.n_inner.map_or(self.n_embd.get().saturating_mul(4), NonZeroU32::get)
    }
}

impl Architecture for Gpt2 {
    fn name(&self) -> &'static str {
        "gpt2"
    }

    fn vocabulary_size(&self) -> usize {
        size(self.vocab_size)
    }

    fn settings(&self) -> Settings {
        let mut settings = counts([
            ("context_length", self.n_positions.get()),
            ("embedding_length", self.n_embd.get()),
            ("feed_forward_length", self.inner()),
            ("block_count", self.n_layer.get()),
            ("attention.head_count", self.n_head.get()),
        ]);
        settings.push(("attention.layer_norm_epsilon", Value::F32(self.layer_norm_epsilon)));
        settings.extend(counts(self.sentences.pooling.map(|number| ("pooling_type", number))));
        settings
    }

    fn plan(&self, plan: &mut Plan) -> Result<(), Error> {
        let (body, rows) = (plan.prefix("transformer."), size(self.n_positions));
        let (width, inner) = (size(self.n_embd), self.inner() as usize);
        let (embeddings, table) = (format!("{body}wte"), [self.vocabulary_size(), width]);
        plan.weight(&embeddings, "token_embd", &table, Change::None)?;
        plan.weight(
            &format!("{body}wpe"),
            "position_embd",
            &[rows, width],
            Change::Table { rows },
        )?;
        plan.weight_and_bias(&format!("{body}ln_f"), "output_norm", &[width], Change::None)?;
        plan.output(&embeddings, &table, self.tie_word_embeddings.unwrap_or(true))?;
        let block: [(_, _, &[usize], _); 6] = [
            ("ln_1", "attn_norm", &[width], Change::None),
            ("attn.c_attn", "attn_qkv", &[3 * width, width], Change::Transpose),
            ("attn.c_proj", "attn_output", &[width, width], Change::Transpose),
            ("ln_2", "ffn_norm", &[width], Change::None),
            ("mlp.c_fc", "ffn_up", &[inner, width], Change::Transpose),
            ("mlp.c_proj", "ffn_down", &[width, inner], Change::Transpose),
        ];
        for layer in 0..self.n_layer.get() {
            for (from, to, shape, change) in block {
                let (from, to) = (format!("{body}h.{layer}.{from}"), format!("blk.{layer}.{to}"));
                plan.weight_and_bias(&from, &to, shape, change)?;
            }
        }
        // The causal mask.
        plan.ignore(|name| name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias"));
        Ok(())
    }
}
