//! The decoder that Llama, SmolLM3 and Qwen share: RMS norms, a rotary embedding and a gated layer.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::rope::Rope;
use super::{Architecture, ConfigFile, Plan, Sentences, Settings, counts, size};
use crate::Error;
use crate::gguf::Value;
use crate::import::plan::Change;

/// How one architecture differs from the others.
#[derive(Clone, Copy)]
pub(super) struct Variant {
    pub name: &'static str,
    /// Whether llama.cpp rotates neighbouring rows for it.
    pub interleaves: bool,
    /// The matrices that llama.cpp has a place for a bias of, by the start of their names there.
    pub biased: &'static [&'static str],
    /// Whether each head of the queries and the keys has a norm.
    pub norms_heads: bool,
    pub rope_kinds: &'static [&'static str],
    /// Transformers' defaults, for a config that leaves these out.
    pub rope_base: f64,
    pub head_size: Option<u32>,
    pub is_tied: bool,
}

#[derive(Deserialize)]
struct Shape {
    vocab_size: NonZeroU32,
    hidden_size: NonZeroU32,
    intermediate_size: NonZeroU32,
    num_hidden_layers: NonZeroU32,
    num_attention_heads: NonZeroU32,
    num_key_value_heads: Option<NonZeroU32>,
    head_dim: Option<NonZeroU32>,
    max_position_embeddings: NonZeroU32,
    rms_norm_eps: f32,
    tie_word_embeddings: Option<bool>,
}

pub(super) struct RotaryDecoder {
    variant: Variant,
    shape: Shape,
    rope: Rope,
    sentences: Sentences,
}

impl RotaryDecoder {
    pub fn read(
        variant: Variant,
        config: &ConfigFile,
        sentences: Sentences,
    ) -> Result<Self, Error> {
        config.expect("hidden_act", &["silu"])?;
        config.expect("use_sliding_window", &[false])?;
        let rope = Rope::read(config, variant.rope_kinds, variant.rope_base)?;
        let decoder = Self { variant, shape: config.parse()?, rope, sentences };
        let (shape, head_size) = (&decoder.shape, decoder.head_size());
        let shares_keys = shape.num_attention_heads.get().is_multiple_of(decoder.key_heads());
        config.check_heads(head_size > 0 && head_size.is_multiple_of(2) && shares_keys)?;
        config.check_sizes(shape.num_hidden_layers, shape.vocab_size)?;
        config.check_positive("rms_norm_eps", shape.rms_norm_eps)?;
        Ok(decoder)
    }

    pub fn layers(&self) -> u32 {
        self.shape.num_hidden_layers.get()
    }

    fn key_heads(&self) -> u32 {
        self.shape.num_key_value_heads.unwrap_or(self.shape.num_attention_heads).get()
    }

    fn head_size(&self) -> u32 {
        let share = self.shape.hidden_size.get() / self.shape.num_attention_heads;
        self.shape.head_dim.map(NonZeroU32::get).or(self.variant.head_size).unwrap_or(share)
    }

    /// Each module's name here and there, its shape, and what it needs.
    fn block(&self) -> Vec<(&'static str, &'static str, Vec<usize>, Change)> {
        let (width, inner) = (size(self.shape.hidden_size), size(self.shape.intermediate_size));
        let (heads, key_heads) = (size(self.shape.num_attention_heads), self.key_heads() as usize);
        let head_size = self.head_size() as usize;
        let (queries, keys) = (heads * head_size, key_heads * head_size);
        let rotated = |heads| match self.variant.interleaves {
            true => Change::Interleave { heads },
            false => Change::None,
        };
        let mut block = vec![
            ("input_layernorm", "attn_norm", vec![width], Change::None),
            ("self_attn.q_proj", "attn_q", vec![queries, width], rotated(heads)),
            ("self_attn.k_proj", "attn_k", vec![keys, width], rotated(key_heads)),
            ("self_attn.v_proj", "attn_v", vec![keys, width], Change::None),
            ("self_attn.o_proj", "attn_output", vec![width, queries], Change::None),
            ("post_attention_layernorm", "ffn_norm", vec![width], Change::None),
            ("mlp.gate_proj", "ffn_gate", vec![inner, width], Change::None),
            ("mlp.up_proj", "ffn_up", vec![inner, width], Change::None),
            ("mlp.down_proj", "ffn_down", vec![width, inner], Change::None),
        ];
        if self.variant.norms_heads {
            block.push(("self_attn.q_norm", "attn_q_norm", vec![head_size], Change::None));
            block.push(("self_attn.k_norm", "attn_k_norm", vec![head_size], Change::None));
        }
        block
    }
}

impl Architecture for RotaryDecoder {
    fn name(&self) -> &'static str {
        self.variant.name
    }

    fn vocabulary_size(&self) -> usize {
        size(self.shape.vocab_size)
    }

    fn settings(&self) -> Settings {
        let shape = &self.shape;
        let mut settings = counts([
            ("vocab_size", shape.vocab_size.get()),
            ("context_length", self.sentences.window(shape.max_position_embeddings)),
            ("embedding_length", shape.hidden_size.get()),
            ("feed_forward_length", shape.intermediate_size.get()),
            ("block_count", self.layers()),
            ("attention.head_count", shape.num_attention_heads.get()),
            ("attention.head_count_kv", self.key_heads()),
            ("attention.key_length", self.head_size()),
            ("attention.value_length", self.head_size()),
            ("rope.dimension_count", self.head_size()),
        ]);
        settings.push(("attention.layer_norm_rms_epsilon", Value::F32(shape.rms_norm_eps)));
        settings.extend(self.rope.settings());
        settings.extend(counts(self.sentences.pooling.map(|number| ("pooling_type", number))));
        settings
    }

    fn plan(&self, plan: &mut Plan) -> Result<(), Error> {
        let (body, width) = (plan.prefix("model."), size(self.shape.hidden_size));
        let (embeddings, table) = (format!("{body}embed_tokens"), [self.vocabulary_size(), width]);
        plan.weight(&embeddings, "token_embd", &table, Change::None)?;
        plan.weight(&format!("{body}norm"), "output_norm", &[width], Change::None)?;
        // A model for embeddings needs no head.
        let is_tied = self.shape.tie_word_embeddings.unwrap_or(self.variant.is_tied);
        plan.output(&embeddings, &table, is_tied || self.sentences.pooling.is_some())?;
        for layer in 0..self.layers() {
            for (from, to, shape, change) in self.block() {
                let may_have_bias = shape.len() == 2
                    && self.variant.biased.iter().any(|start| to.starts_with(start));
                let (from, to) =
                    (format!("{body}layers.{layer}.{from}"), format!("blk.{layer}.{to}"));
                match may_have_bias && plan.has(&format!("{from}.bias")) {
                    true => plan.weight_and_bias(&from, &to, &shape, change)?,
                    false => plan.weight(&from, &to, &shape, change)?,
                }
            }
        }
        plan.ignore(|name| name.ends_with(".inv_freq"));
        if let Some(divisors) = self.rope.frequency_divisors(self.head_size()) {
            plan.computed("rope_freqs.weight", divisors);
        }
        Ok(())
    }
}
