//! Misbehaves as its params say: `{"fault": "loop", "in": "step"}`.
//!
//! It is written against the WIT file alone, without the SDK, which would stop half of this.
#![cfg(target_family = "wasm")]

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use exports::logitbox::plugin::sampler::{Candidate, Edit, FinishReason, Guest, Manifest, Verdict};
use logitbox::plugin::host;
use serde_json::{Value, json};

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

static PARAMS: Mutex<Value> = Mutex::new(Value::Null);
static PREPARES: AtomicU32 = AtomicU32::new(0);
static STARTS: AtomicU32 = AtomicU32::new(0);
static ACCEPTED: AtomicU32 = AtomicU32::new(0);

struct Rogue;
export!(Rogue);

fn param(name: &str) -> Value {
    PARAMS.lock().unwrap()[name].clone()
}

fn fault() -> String {
    param("fault").as_str().unwrap_or_default().to_owned()
}

/// The faults that any call can have, once `after` tokens were accepted.
fn misbehave(call: &str) -> Result<(), String> {
    let after = param("after").as_u64().unwrap_or(0);
    if param("in").as_str().unwrap_or("step") != call || u64::from(ACCEPTED.load(Relaxed)) < after {
        return Ok(());
    }
    let forever = |action: &dyn Fn()| loop {
        black_box(action)();
    };
    match fault().as_str() {
        "trap" => core::arch::wasm32::unreachable(),
        "error" => return Err("it gave up".into()),
        "huge-error" => return Err("x".repeat(50 << 20)),
        "loop" => forever(&|| {}),
        "loop-in-host" => forever(&|| drop(host::tokenize(&"ab ".repeat(3000)))),
        "recurse" => drop(black_box(recurse(0)).to_string()),
        "eat-memory" => forever(&|| std::mem::forget(black_box(vec![0u8; 16 << 20]))),
        "fill-memory" => std::mem::forget(black_box(vec![1u8; 240 << 20])),
        "flood-emit" => forever(&|| host::emit("1")),
        "flood-log" => forever(&|| host::log("")),
        "emit-list" => host::emit(&format!("[\n{}0]", "0,".repeat(500_000))),
        "emit-non-json" => host::emit("{oops"),
        "huge-tokenize" => drop(host::tokenize(&"a".repeat(200_000))),
        "tokenize-runs" => {
            for power in 0..=14 {
                for character in ["a", " ", "!"] {
                    host::tokenize(&character.repeat(1 << power))?;
                }
            }
        }
        "unknown-token-bytes" => drop(host::token_bytes(u32::MAX)),
        "compute" => {
            for round in 0..param("rounds").as_u64().unwrap() {
                black_box(round);
            }
        }
        "random" => drop(host::random().to_string()),
        "announce" => host::log("rogue has started"),
        "forge-log" => host::log("fine\n2030-01-01 ERROR forged\u{1b}[31m"),
        _ => {}
    }
    Ok(())
}

/// Uses the native stack only, and none of the stack in linear memory.
#[inline(never)]
fn recurse(depth: u32) -> u32 {
    match STARTS.load(Relaxed) {
        0 => depth,
        _ => recurse(depth.wrapping_add(1)).rotate_left(1) ^ ACCEPTED.load(Relaxed),
    }
}

impl Guest for Rogue {
    fn describe() -> Manifest {
        Manifest {
            name: "rogue".into(),
            version: "1.0.0".into(),
            description: "Misbehaves on request.".into(),
            params_schema: "{}".into(),
        }
    }

    fn prepare() -> Result<(), String> {
        PREPARES.fetch_add(1, Relaxed);
        host::log("rogue is preparing");
        Ok(())
    }

    fn start(params: String, _: Vec<u32>, _: u32) -> Result<(), String> {
        *PARAMS.lock().unwrap() = serde_json::from_str(&params).unwrap();
        let starts = STARTS.fetch_add(1, Relaxed) + 1;
        if fault() == "remember" {
            host::emit(&json!({"prepares": PREPARES.load(Relaxed), "starts": starts}).to_string());
        }
        misbehave("start")
    }

    fn draft() -> Vec<u32> {
        misbehave("draft").unwrap();
        let guess = param("draft");
        guess.as_array().into_iter().flatten().map(|id| id.as_u64().unwrap() as u32).collect()
    }

    fn step(logits: Vec<f32>) -> Result<Edit, String> {
        misbehave("step")?;
        let size = logits.len();
        let one = |token: u32, logit: f32| vec![Candidate { token, logit }];
        let target = param("token").as_u64().unwrap_or(0) as u32;
        Ok(match fault().as_str() {
            "nan" => Edit::Set(one(5, f32::NAN)),
            "nan-vector" => Edit::Replace(vec![f32::NAN; size]),
            "infinity" => Edit::Only(one(5, f32::INFINITY)),
            "short-vector" => Edit::Replace(logits[1..].to_vec()),
            "short-mask" => Edit::Mask(vec![u32::MAX]),
            "huge-vector" => Edit::Replace(vec![0.0; 20 << 20]),
            "bad-id" => Edit::Set(one(size as u32, 0.0)),
            "ban-everything" => Edit::Mask(vec![0; size / 32 + 9]),
            "lift-by-set" => Edit::Set(one(target, 1000.0)),
            "lift-by-only" => Edit::Only([one(target, 1000.0), one(500, 0.0)].concat()),
            "lift-by-mask" => Edit::Mask(vec![u32::MAX; size / 32 + 1]),
            "lift-by-replace" => {
                let lifted = (0..).zip(logits).map(|(t, l)| if t == target { 1000.0 } else { l });
                Edit::Replace(lifted.collect())
            }
            _ => Edit::Pass,
        })
    }

    fn accept(_: u32) -> Result<Verdict, String> {
        ACCEPTED.fetch_add(1, Relaxed);
        misbehave("accept")?;
        Ok(match fault().as_str() {
            "rewind-forever" => Verdict::Rewind(1),
            "rewind-nothing" => Verdict::Rewind(0),
            "rewind-unheld" => Verdict::Rewind(2),
            "hold-everything" => Verdict::Proceed(u32::MAX),
            _ if param("in") == "rewind" => Verdict::Rewind(1),
            _ => Verdict::Proceed(0),
        })
    }

    fn rewind(_: u32) -> Result<(), String> {
        misbehave("rewind")
    }

    fn finish(_: FinishReason) {
        misbehave("finish").unwrap();
    }
}
