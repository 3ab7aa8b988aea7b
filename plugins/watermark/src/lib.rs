use std::collections::BTreeSet;

use logitbox_sdk::prelude::*;
use siphasher::sip::SipHasher24;

/// The green-list watermark of Kirchenbauer et al.: favours a keyed share of the tokens at each step,
/// and detects text that was made so.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Watermark {
    /// The secret. An operator can fix it in the config.
    #[schemars(length(min = 1, max = 1024))]
    key: String,
    /// The share of the tokens that is green.
    #[serde(default = "default_gamma")]
    #[schemars(range(min = 0.01, max = 0.99))]
    gamma: f64,
    /// What a green token's logit gains.
    #[serde(default = "default_delta")]
    #[schemars(range(min = 0, max = 100))]
    delta: f32,
    /// Emits `{z, green, scored}` for the prompt, and stops. A `z` above 4 is a watermark.
    #[serde(default)]
    detect: bool,
}

fn default_gamma() -> f64 {
    0.25
}

fn default_delta() -> f32 {
    2.0
}

impl Watermark {
    /// The test for the tokens that are green after `previous`.
    fn green_after(&self, previous: Token) -> impl Fn(Token) -> bool + use<> {
        let message = [&previous.to_le_bytes(), self.key.as_bytes()].concat();
        let seed = SipHasher24::new().hash(&message);
        let bound = (self.gamma * f64::from(u32::MAX)) as u32;
        // The key goes through a strong hash once a step. What runs for every token must be cheap.
        move |token| {
            let mixed = (token ^ seed as u32).wrapping_mul(0x9E37_79B1);
            let mixed = (mixed ^ mixed >> 15 ^ (seed >> 32) as u32).wrapping_mul(0x85EB_CA6B);
            (mixed ^ mixed >> 13).wrapping_mul(0xC2B2_AE35) < bound
        }
    }
}

impl Plugin for Watermark {
    fn start(&mut self, sequence: &Sequence) -> Result<()> {
        if !self.detect {
            return Ok(());
        }
        // Each pair counts once, or a text that repeats itself would raise a false alarm.
        let pairs: BTreeSet<_> = sequence.prompt().windows(2).collect();
        if pairs.is_empty() {
            return Err("detection needs a prompt of two tokens or more".into());
        }
        let green = pairs.iter().filter(|pair| self.green_after(pair[0])(pair[1])).count();
        let expected = self.gamma * pairs.len() as f64;
        let z = (green as f64 - expected) / (expected * (1.0 - self.gamma)).sqrt();
        host::emit(&json!({"z": z, "green": green, "scored": pairs.len()}))
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        if let Some(&previous) = sequence.tokens().last().filter(|_| !self.detect) {
            let (is_green, delta) = (self.green_after(previous), self.delta);
            logits.map(|token, logit| logit + if is_green(token) { delta } else { 0.0 });
        }
        Ok(())
    }

    fn accept(&mut self, _: &Sequence, _: Token) -> Result<Verdict> {
        Ok(if self.detect { Verdict::Stop } else { Verdict::Proceed })
    }
}

export_plugin!(Watermark);
