//! The real sandbox in this process, for calling a plugin on chosen logits.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use logitbox_engine::{Logits, Token, Tokenizer};
use logitbox_sandbox::{Limits, PreparedPlugin, Sandbox, Trial};

use super::{built_plugin, engine, model_file};

pub const BANNED: f32 = f32::NEG_INFINITY;

/// A bundled plugin, for the real model.
pub fn prepared(name: &str) -> PreparedPlugin {
    prepared_for(name, engine().tokenizer())
}

pub fn prepared_for(name: &str, tokenizer: &Arc<Tokenizer>) -> PreparedPlugin {
    prepared_file(&built_plugin(name), tokenizer)
}

pub fn prepared_file(path: &Path, tokenizer: &Arc<Tokenizer>) -> PreparedPlugin {
    let sandbox =
        Sandbox::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("home/compiled")).unwrap();
    let wasm = std::fs::read(path).unwrap();
    // Tests share the cores, and none of these is about time.
    let mut limits = Limits::default();
    (limits.start_ms, limits.step_ms) = (limits.prepare_ms, limits.prepare_ms);
    sandbox.load(&wasm, None, limits).unwrap().prepare(tokenizer).unwrap()
}

#[track_caller]
pub fn step(trial: &mut Trial, values: &[f32]) -> Vec<f32> {
    let mut logits = Logits::new(values).unwrap();
    trial.step(&mut logits).unwrap();
    logits.values().to_vec()
}

/// The real model's vocabulary, for llama.cpp's samplers.
pub fn oracle_model() -> &'static LlamaModel {
    static MODEL: LazyLock<LlamaModel> = LazyLock::new(|| {
        engine();
        let params = LlamaModelParams::default().with_vocab_only(true);
        LlamaModel::load_from_file(
            Box::leak(Box::new(LlamaBackend::init().unwrap())),
            model_file(),
            &params,
        )
        .unwrap()
    });
    &MODEL
}

/// What one of llama.cpp's samplers leaves. It never sees the banned tokens, which it would count.
pub fn oracle_step(sampler: &mut LlamaSampler, values: &[f32]) -> Vec<f32> {
    let kept = (0..).zip(values).filter(|&(_, &logit)| logit != BANNED);
    let data = kept.map(|(id, &logit)| LlamaTokenData::new(LlamaToken(id), logit, 0.0));
    let mut after = vec![BANNED; values.len()];
    for candidate in LlamaTokenDataArray::from_iter(data, false).with_sampler(sampler).data {
        after[candidate.id().0 as usize] = candidate.logit();
    }
    after
}

pub fn oracle_token(token: Token) -> LlamaToken {
    LlamaToken(token as i32)
}
