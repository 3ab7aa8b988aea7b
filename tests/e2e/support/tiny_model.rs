//! Tiny GGUF files with random weights, for the kinds of model that the real one is not.

use logitbox_engine::Token;
use logitbox_models::gguf::{self, Encoding, Tensor, Value};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::NamedTempFile;

pub const BOS: Token = 1;
pub const ENDS: [Token; 2] = [2, 3];
pub const THINK: Token = 4;
/// The token of byte 0. The other bytes follow, then a few words.
pub const FIRST_BYTE: Token = 5;

pub const ENCODER_WINDOW: usize = 64;

const WIDTH: usize = 64;
const LAYERS: u32 = 2;
const EXPERTS: usize = 6;
const TEMPLATE: &str = "{{ bos_token }}{% for m in messages %}{{ m.content }}<|eot_id|>{% endfor %}\
                        {% if enable_thinking %}<think>{% endif %}{# until </think> #}";

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Plain,
    /// Gemma 2, which also caps its scores.
    SlidingWindow,
    Gemma3,
    Qwen3,
    /// Qwen3's mixture.
    Experts,
    Recurrent,
    /// One layer with a state, and one with attention.
    Hybrid,
}

/// With a SentencePiece vocabulary, a BOS, two end tokens and the added token `<think>`.
pub fn write(kind: Kind) -> NamedTempFile {
    write_as(kind, Encoding::F32)
}

/// With the large matrices in this encoding.
pub fn write_as(kind: Kind, encoding: Encoding) -> NamedTempFile {
    let mut spellings =
        ["<unk>", "<s>", "</s>", "<|eot_id|>", "<think>"].map(String::from).to_vec();
    let mut types = vec![2, 3, 3, 3, 4];
    spellings.extend((0..=255).map(|byte| format!("<0x{byte:02X}>")));
    types.resize(spellings.len(), 6);
    spellings.extend(["▁", "a", "b", "▁a", "ab", "▁ab"].map(String::from));
    types.resize(spellings.len(), 1);
    let tokenizer = [
        ("tokenizer.ggml.model", "llama".into()),
        ("tokenizer.ggml.scores", Value::F32s(vec![0.0; spellings.len()])),
        ("tokenizer.ggml.token_type", Value::I32s(types)),
        ("tokenizer.ggml.add_bos_token", Value::Bool(true)),
        ("tokenizer.chat_template", TEMPLATE.into()),
    ];
    write_decoder(kind, encoding, spellings, tokenizer)
}

/// With these tokens, then every byte, then `words`. It puts no space before a text.
pub fn write_chat(
    [controls, added, words]: [&[&str]; 3],
    template: &str,
    suppressed: &[Token],
) -> NamedTempFile {
    let bytes: Vec<_> = (0..=255).map(|byte| format!("<0x{byte:02X}>")).collect();
    let bytes: Vec<_> = bytes.iter().map(String::as_str).collect();
    let kinds = [
        (&["<unk>"][..], 2),
        (&["<s>", "</s>"], 3),
        (controls, 3),
        (added, 4),
        (&bytes, 6),
        (words, 1),
    ];
    let tokens =
        kinds.iter().flat_map(|(all, kind)| all.iter().map(|text| (text.replace(' ', "▁"), *kind)));
    let (spellings, types): (Vec<_>, Vec<_>) = tokens.unzip();
    let tokenizer = [
        ("tokenizer.ggml.model", "llama".into()),
        ("tokenizer.ggml.scores", Value::F32s(vec![0.0; spellings.len()])),
        ("tokenizer.ggml.token_type", Value::I32s(types)),
        ("tokenizer.ggml.add_bos_token", Value::Bool(false)),
        ("tokenizer.ggml.add_space_prefix", Value::Bool(false)),
        (
            "tokenizer.ggml.suppress_tokens",
            Value::I32s(suppressed.iter().map(|&id| id as i32).collect()),
        ),
        ("tokenizer.chat_template", template.into()),
    ];
    write_decoder(Kind::Plain, Encoding::F32, spellings, tokenizer)
}

/// A BPE model that splits words by the regexes which llama.cpp has under this name.
pub fn write_bpe(pre_tokenizer: &str) -> NamedTempFile {
    let spellings = ["<|endoftext|>", "Ġ", "Ċ", "a", "!", "aa"].map(String::from).to_vec();
    let tokenizer = [
        ("tokenizer.ggml.model", "gpt2".into()),
        ("tokenizer.ggml.pre", pre_tokenizer.into()),
        ("tokenizer.ggml.merges", Value::Texts(vec!["a a".into()])),
        ("tokenizer.ggml.bos_token_id", Value::U32(0)),
        ("tokenizer.ggml.eos_token_id", Value::U32(0)),
    ];
    write_decoder(Kind::Plain, Encoding::F32, spellings, tokenizer)
}

fn write_decoder(
    kind: Kind,
    encoding: Encoding,
    spellings: Vec<String>,
    tokenizer: impl IntoIterator<Item = (&'static str, Value)>,
) -> NamedTempFile {
    let (architecture, settings, blocks) = shape(kind);
    let is_hybrid = matches!(kind, Kind::Hybrid);
    let mut tensors = vec![
        tensor("token_embd.weight", spellings.len(), WIDTH),
        tensor(if is_hybrid { "token_embd_norm.weight" } else { "output_norm.weight" }, 1, WIDTH),
    ];
    for (layer, block) in blocks.iter().enumerate() {
        let in_layer =
            |&(name, rows, columns)| tensor(&format!("blk.{layer}.{name}"), rows, columns);
        tensors.extend(block.iter().map(in_layer));
    }
    for tensor in tensors.iter_mut().filter(|it| it.rows.min(it.columns) >= WIDTH / 2) {
        tensor.encoding = encoding;
    }
    let sizes =
        [("context_length", 4096), ("embedding_length", WIDTH as u32), ("block_count", LAYERS)];
    let sizes = sizes.iter().chain(&settings);
    let mut metadata: Vec<_> =
        sizes.map(|(key, n)| (format!("{architecture}.{key}"), Value::U32(*n))).collect();
    metadata.push((format!("{architecture}.attention.layer_norm_rms_epsilon"), Value::F32(1e-5)));
    metadata.extend(
        is_hybrid.then(|| ("lfm2.attention.head_count_kv".into(), Value::I32s(vec![0, 1]))),
    );
    let common = [
        ("general.architecture", architecture.into()),
        ("tokenizer.ggml.tokens", Value::Texts(spellings)),
    ];
    metadata
        .extend(common.into_iter().chain(tokenizer).map(|(key, value)| (key.to_owned(), value)));
    with_random_weights(&metadata, &tensors)
}

/// A BERT model, whose WordPiece vocabulary has the letters. 1 pools by the mean, 2 takes the first token.
pub fn write_encoder(pooling: u32) -> NamedTempFile {
    let mut spellings = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"].map(String::from).to_vec();
    let mut types = vec![3; spellings.len()];
    spellings.extend(('a'..='z').flat_map(|letter| [format!("▁{letter}"), letter.into()]));
    types.resize(spellings.len(), 1);
    let mut tensors = vec![
        tensor("token_embd.weight", spellings.len(), WIDTH),
        tensor("token_types.weight", 2, WIDTH),
        tensor("position_embd.weight", ENCODER_WINDOW, WIDTH),
    ];
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"] {
        tensors.push(tensor(&format!("blk.0.{name}.weight"), WIDTH, WIDTH));
    }
    for name in ["token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"] {
        tensors.extend(["weight", "bias"].map(|part| tensor(&format!("{name}.{part}"), 1, WIDTH)));
    }
    let numbers = [
        ("bert.context_length", ENCODER_WINDOW as u32),
        ("bert.embedding_length", WIDTH as u32),
        ("bert.feed_forward_length", WIDTH as u32),
        ("bert.block_count", 1),
        ("bert.attention.head_count", 1),
        ("bert.pooling_type", pooling),
        ("tokenizer.ggml.token_type_count", 2),
        ("tokenizer.ggml.padding_token_id", 0),
        ("tokenizer.ggml.unknown_token_id", 1),
        ("tokenizer.ggml.bos_token_id", 2),
        ("tokenizer.ggml.seperator_token_id", 3),
        ("tokenizer.ggml.mask_token_id", 4),
    ];
    let others = [
        ("general.architecture", "bert".into()),
        ("bert.attention.causal", Value::Bool(false)),
        ("bert.attention.layer_norm_epsilon", Value::F32(1e-12)),
        ("tokenizer.ggml.model", "bert".into()),
        ("tokenizer.ggml.tokens", Value::Texts(spellings)),
        ("tokenizer.ggml.token_type", Value::I32s(types)),
    ];
    let metadata = numbers.map(|(key, number)| (key, Value::U32(number))).into_iter().chain(others);
    let metadata: Vec<_> = metadata.map(|(key, value)| (key.to_owned(), value)).collect();
    with_random_weights(&metadata, &tensors)
}

fn with_random_weights(metadata: &[(String, Value)], tensors: &[Tensor]) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".gguf").unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    gguf::write_header(&mut file, metadata, tensors).unwrap();
    for tensor in tensors {
        let range = match &tensor.name {
            name if name.contains("norm.weight") => 0.9..1.1,
            // A state decays only if this is negative.
            name if name.ends_with("ssm_a") => -0.2..-0.01,
            _ => -0.2..0.2,
        };
        let values = (0..tensor.rows * tensor.columns).map(|_| random.random_range(range.clone()));
        gguf::write_tensor(&mut file, tensor, &values.collect::<Vec<_>>()).unwrap();
    }
    file
}

type Block = Vec<(&'static str, usize, usize)>;

const GEMMA_NORMS: [(&str, usize, usize); 2] =
    [("post_attention_norm.weight", 1, WIDTH), ("post_ffw_norm.weight", 1, WIDTH)];

/// Two heads that share their keys and values, with a norm on queries and keys.
fn group_heads(settings: &mut Vec<(&str, u32)>, block: &mut Block) {
    settings.splice(1.., [("attention.head_count", 2), ("attention.head_count_kv", 1)]);
    (block[1].1, block[2].1) = (WIDTH / 2, WIDTH / 2);
    block.extend([("attn_q_norm.weight", 1, WIDTH / 2), ("attn_k_norm.weight", 1, WIDTH / 2)]);
}

/// The architecture's name, its settings, and the tensors of each layer.
fn shape(kind: Kind) -> (&'static str, Vec<(&'static str, u32)>, [Block; LAYERS as usize]) {
    let mut settings = vec![("feed_forward_length", WIDTH as u32), ("attention.head_count", 1)];
    let matrices = ["attn_q.weight", "attn_k.weight", "attn_v.weight", "attn_output.weight"];
    let matrices =
        matrices.into_iter().chain(["ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"]);
    let mut block: Block = matrices.map(|name| (name, WIDTH, WIDTH)).collect();
    block.extend([("attn_norm.weight", 1, WIDTH), ("ffn_norm.weight", 1, WIDTH)]);
    match kind {
        Kind::Plain => ("llama", settings, [block.clone(), block]),
        Kind::Qwen3 => {
            group_heads(&mut settings, &mut block);
            ("qwen3", settings, [block.clone(), block])
        }
        Kind::Experts => {
            group_heads(&mut settings, &mut block);
            settings.extend([
                ("expert_count", EXPERTS as u32),
                ("expert_used_count", 2),
                ("expert_feed_forward_length", WIDTH as u32),
            ]);
            let experts = ["ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight"];
            block.splice(4..7, experts.map(|name| (name, WIDTH, WIDTH)));
            block.push(("ffn_gate_inp.weight", EXPERTS, WIDTH));
            ("qwen3moe", settings, [block.clone(), block])
        }
        Kind::Gemma3 => {
            group_heads(&mut settings, &mut block);
            settings.extend([
                ("attention.sliding_window", 16),
                ("attention.sliding_window_pattern", 2),
            ]);
            block.extend(GEMMA_NORMS);
            ("gemma3", settings, [block.clone(), block])
        }
        Kind::Hybrid => {
            settings.push(("shortconv.l_cache", 3));
            let mut first = block[4..].to_vec();
            first.extend([
                ("shortconv.conv.weight", WIDTH, 3),
                ("shortconv.in_proj.weight", 3 * WIDTH, WIDTH),
                ("shortconv.out_proj.weight", WIDTH, WIDTH),
            ]);
            block.extend([("attn_q_norm.weight", 1, WIDTH), ("attn_k_norm.weight", 1, WIDTH)]);
            ("lfm2", settings, [first, block])
        }
        Kind::SlidingWindow => {
            settings.push(("attention.sliding_window", 16));
            block.extend(GEMMA_NORMS);
            ("gemma2", settings, [block.clone(), block])
        }
        Kind::Recurrent => {
            let (inner, state, kernel, rank) = (2 * WIDTH, 16, 4, 8);
            let settings = [
                ("ssm.inner_size", inner),
                ("ssm.state_size", state),
                ("ssm.conv_kernel", kernel),
                ("ssm.time_step_rank", rank),
            ];
            let block = vec![
                ("attn_norm.weight", 1, WIDTH),
                ("ssm_in.weight", 2 * inner, WIDTH),
                ("ssm_conv1d.weight", inner, kernel),
                ("ssm_conv1d.bias", 1, inner),
                ("ssm_x.weight", rank + 2 * state, inner),
                ("ssm_dt.weight", inner, rank),
                ("ssm_dt.bias", 1, inner),
                ("ssm_a", inner, state),
                ("ssm_d", 1, inner),
                ("ssm_out.weight", WIDTH, inner),
            ];
            ("mamba", settings.map(|(key, n)| (key, n as u32)).into(), [block.clone(), block])
        }
    }
}

fn tensor(name: &str, rows: usize, columns: usize) -> Tensor {
    let matrices = if name.contains("_exps") { EXPERTS } else { 1 };
    Tensor { name: name.into(), rows: matrices * rows, columns, matrices, encoding: Encoding::F32 }
}
