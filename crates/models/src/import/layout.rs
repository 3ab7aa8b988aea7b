//! Which tensor of the checkpoint becomes which tensor of the GGUF file.

use std::collections::HashSet;

use super::checkpoint::Checkpoint;
use super::config::Config;
use crate::Error;
use crate::gguf::{Encoding, Tensor};

pub(super) struct Planned {
    pub tensor: Tensor,
    origin: Origin,
}

enum Origin {
    Stored {
        name: String,
        /// For queries and keys, the number of heads whose rows need reordering.
        rotary_heads: Option<usize>,
    },
    Computed(Vec<f32>),
}

impl Planned {
    pub fn values(&self, checkpoint: &Checkpoint) -> Result<Vec<f32>, Error> {
        let (name, rotary_heads) = match &self.origin {
            Origin::Computed(values) => return Ok(values.clone()),
            Origin::Stored { name, rotary_heads } => (name, rotary_heads),
        };
        let values = checkpoint.read(name)?;
        let is_bias = name.ends_with(".bias");
        let row_length = if is_bias { 1 } else { self.tensor.columns };
        Ok(match rotary_heads {
            Some(heads) => interleave_halves(&values, *heads, row_length),
            None => values,
        })
    }
}

/// Transformers rotates row `i` of a head with row `i + half`; llama.cpp rotates neighbours.
fn interleave_halves(values: &[f32], heads: usize, row_length: usize) -> Vec<f32> {
    let mut reordered = Vec::with_capacity(values.len());
    for head in values.chunks(values.len() / heads) {
        let (first, second) = head.split_at(head.len() / 2);
        for (a, b) in first.chunks(row_length).zip(second.chunks(row_length)) {
            reordered.extend_from_slice(a);
            reordered.extend_from_slice(b);
        }
    }
    reordered
}

/// Fails unless the checkpoint has exactly the tensors that the config implies.
pub(super) fn plan(config: &Config, checkpoint: &Checkpoint) -> Result<Vec<Planned>, Error> {
    let width = config.hidden_size.get() as usize;
    let inner = config.intermediate_size.get() as usize;
    let vocabulary = config.vocab_size.get() as usize;
    let heads = config.num_attention_heads.get() as usize;
    let key_heads = config.key_value_heads() as usize;
    let head_size = config.head_size() as usize;
    let (queries, keys) = (heads * head_size, key_heads * head_size);

    let mut plan = Plan { checkpoint, tensors: Vec::new() };
    plan.add("model.embed_tokens", "token_embd", &[vocabulary, width], None)?;
    plan.add("model.norm", "output_norm", &[width], None)?;
    // Without an output matrix llama.cpp uses the embeddings, which is what tying means.
    if !config.tie_word_embeddings {
        plan.add("lm_head", "output", &[vocabulary, width], None)?;
    }
    let block: [(_, _, &[usize], _); 9] = [
        ("input_layernorm", "attn_norm", &[width], None),
        ("self_attn.q_proj", "attn_q", &[queries, width], Some(heads)),
        ("self_attn.k_proj", "attn_k", &[keys, width], Some(key_heads)),
        ("self_attn.v_proj", "attn_v", &[keys, width], None),
        ("self_attn.o_proj", "attn_output", &[width, queries], None),
        ("post_attention_layernorm", "ffn_norm", &[width], None),
        ("mlp.gate_proj", "ffn_gate", &[inner, width], None),
        ("mlp.up_proj", "ffn_up", &[inner, width], None),
        ("mlp.down_proj", "ffn_down", &[width, inner], None),
    ];
    for layer in 0..config.num_hidden_layers.get() {
        for (from, to, shape, rotary_heads) in block {
            let (from, to) = (format!("model.layers.{layer}.{from}"), format!("blk.{layer}.{to}"));
            plan.add(&from, &to, shape, rotary_heads)?;
            let bias = format!("{from}.bias");
            if shape.len() == 2 && checkpoint.shape(&bias).is_some() {
                plan.add_exact(bias, format!("{to}.bias"), &shape[..1], rotary_heads)?;
            }
        }
    }
    plan.check_nothing_is_left()?;
    if let Some(divisors) = config.frequency_divisors() {
        plan.tensors.push(Planned {
            tensor: tensor("rope_freqs.weight".into(), &[divisors.len()]),
            origin: Origin::Computed(divisors),
        });
    }
    Ok(plan.tensors)
}

struct Plan<'a> {
    checkpoint: &'a Checkpoint,
    tensors: Vec<Planned>,
}

impl Plan<'_> {
    fn add(
        &mut self,
        from: &str,
        to: &str,
        shape: &[usize],
        rotary_heads: Option<usize>,
    ) -> Result<(), Error> {
        let (from, to) = (format!("{from}.weight"), format!("{to}.weight"));
        self.add_exact(from, to, shape, rotary_heads)
    }

    fn add_exact(
        &mut self,
        name: String,
        to: String,
        shape: &[usize],
        rotary_heads: Option<usize>,
    ) -> Result<(), Error> {
        let problem = match self.checkpoint.shape(&name) {
            None => format!("the weights lack {name}"),
            Some(found) if found != shape => {
                format!("{name} has the shape {found:?}, and config.json implies {shape:?}")
            }
            Some(_) => {
                self.tensors.push(Planned {
                    tensor: tensor(to, shape),
                    origin: Origin::Stored { name, rotary_heads },
                });
                return Ok(());
            }
        };
        Err(Error::malformed(&self.checkpoint.folder, problem))
    }

    fn check_nothing_is_left(&self) -> Result<(), Error> {
        let used = self.tensors.iter().filter_map(|p| match &p.origin {
            Origin::Stored { name, .. } => Some(name.as_str()),
            Origin::Computed(_) => None,
        });
        let used: HashSet<_> = used.collect();
        // Both follow from other values: a tied copy of the embeddings, and cached frequencies.
        let is_derived = |name: &str| name == "lm_head.weight" || name.ends_with(".inv_freq");
        let mut names = self.checkpoint.names();
        match names.find(|name| !used.contains(name) && !is_derived(name)) {
            Some(name) => Err(Error::Unsupported(format!("Llama has no tensor {name}"))),
            None => Ok(()),
        }
    }
}

fn tensor(name: String, shape: &[usize]) -> Tensor {
    let (rows, columns, encoding) = match *shape {
        [rows, columns] if Encoding::Q8_0.fits(columns) => (rows, columns, Encoding::Q8_0),
        [rows, columns] => (rows, columns, Encoding::F16),
        _ => (1, shape.iter().product(), Encoding::F32),
    };
    Tensor { name, rows, columns, encoding }
}
