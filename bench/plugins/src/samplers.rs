//! Each sampler on the logits of a real generation, with warm caches and no model running between steps.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use logitbox_engine::{Distribution, Engine, Logits, Query, RandomStream};
use logitbox_sandbox::Trial;
use serde_json::json;

use crate::{micros, prepare};

const STEPS: usize = 64;

pub fn run(file: &Path, engine: &Engine) -> Result<()> {
    let prompt = engine.tokenizer().tokenize("Once upon a time, a lighthouse keeper")?;
    let (mut query, mut random) = (Query::new(prompt.clone()), RandomStream::new(1, ""));
    let mut vectors = Vec::new();
    for _ in 0..STEPS {
        let logits = engine.logits(&query, None)?.wait()?.value;
        query.tokens.push(Distribution::new(&logits).draw(random.next_unit()));
        vectors.push(logits);
    }
    let model = LlamaModel::load_from_file(
        &LlamaBackend::init()?,
        file,
        &LlamaModelParams::default().with_vocab_only(true),
    )?;
    let pairs = [
        ("adaptive-p", json!({}), adaptive_p(0.5, 0.9)),
        ("dry", json!({}), LlamaSampler::dry(&model, 0.8, 1.75, 2, 64, ["\n", ":", "\"", "*"])),
        ("dynamic-temperature", json!({}), LlamaSampler::temp_ext(1.0, 0.5, 1.0)),
        ("mirostat", json!({}), LlamaSampler::mirostat_v2(1, 5.0, 0.1)),
        ("top-n-sigma", json!({}), LlamaSampler::top_n_sigma(1.0)),
        ("typical", json!({}), LlamaSampler::typical(0.9, 1)),
        ("xtc", json!({"probability": 1}), LlamaSampler::xtc(1.0, 0.1, 1, 1)),
    ];
    let mut results = serde_json::Map::new();
    for (name, params, mut native) in pairs {
        let mut trial = Trial::start(&prepare(name, engine)?, &params, &prompt)?;
        native.accept_many(prompt.iter().map(|&token| LlamaToken(token as i32)));
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for values in &vectors {
            let mut logits = Logits::new(values)?;
            let began = Instant::now();
            trial.step(&mut logits)?;
            let step = began.elapsed();
            let token = Distribution::new(logits.values()).draw(random.next_unit());
            let began = Instant::now();
            trial.accept(token)?;
            ours.push(step + began.elapsed());

            let data = (0..)
                .zip(values)
                .map(|(id, &logit)| LlamaTokenData::new(LlamaToken(id), logit, 0.0));
            let mut candidates = LlamaTokenDataArray::from_iter(data, false);
            let began = Instant::now();
            native.apply(&mut candidates);
            native.accept(LlamaToken(token as i32));
            theirs.push(began.elapsed());
        }
        results.insert(name.into(), json!([micros(&mut ours, 50), micros(&mut theirs, 50)]));
    }
    println!("{}", json!(results));
    Ok(())
}

/// The wrapper has no constructor for it.
#[allow(unsafe_code)]
fn adaptive_p(target: f32, decay: f32) -> LlamaSampler {
    // SAFETY: in the pinned version `LlamaSampler` is one owned pointer of this type.
    unsafe { std::mem::transmute(llama_cpp_sys_2::llama_sampler_init_adaptive_p(target, decay, 1)) }
}
