use crate::{Logits, Plugin, Result, Sequence, Token, Verdict};

/// A plugin with its history. The wasm exports and the test harness both go through this.
pub(crate) struct Driver<P> {
    pub plugin: P,
    pub sequence: Sequence,
}

impl<P: Plugin> Driver<P> {
    pub fn start(params: &str, prompt: Vec<Token>, max_tokens: usize) -> Result<Self> {
        let mut plugin: P = serde_json::from_str(params)?;
        let sequence = Sequence::new(prompt, max_tokens);
        plugin.start(&sequence)?;
        Ok(Self { plugin, sequence })
    }

    pub fn step(&mut self, values: Vec<f32>) -> Result<Logits> {
        let mut logits = Logits::new(values);
        self.plugin.step(&self.sequence, &mut logits)?;
        Ok(logits)
    }

    pub fn accept(&mut self, token: Token) -> Result<Verdict> {
        self.sequence.push(token);
        self.plugin.accept(&self.sequence, token)
    }

    pub fn rewind(&mut self, count: usize) -> Result<()> {
        let removed = self.sequence.take_back(count);
        self.plugin.rewind(&self.sequence, &removed)
    }
}
