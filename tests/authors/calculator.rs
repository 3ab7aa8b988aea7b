use std::collections::VecDeque;

use logitbox_sdk::prelude::*;

/// Writes the sum after a text such as `2 + 3 =`. Made-up text never sets it off.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Calculator {
    /// Whether it leaves its queue as it is after a rewind.
    stale: bool,
    #[serde(skip)]
    queue: VecDeque<Token>,
    /// The queue before each generated token.
    #[serde(skip)]
    earlier: Vec<VecDeque<Token>>,
}

fn sum(text: &str) -> Option<u32> {
    let (left, right) = text.strip_suffix(" =")?.rsplit_once(" + ")?;
    Some(left.rsplit(' ').next()?.parse::<u32>().ok()? + right.parse::<u32>().ok()?)
}

impl Plugin for Calculator {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        if let Some(&token) = self.queue.front() {
            logits.keep_only([token]);
        }
        Ok(())
    }

    fn accept(&mut self, sequence: &Sequence, _: Token) -> Result<Verdict> {
        self.earlier.push(self.queue.clone());
        self.queue.pop_front();
        if let Some(sum) = sum(&sequence.text()) {
            self.queue = vocab::tokenize(&format!(" {sum}"))?.into();
        }
        Ok(Verdict::Proceed)
    }

    fn rewind(&mut self, sequence: &Sequence, _: &[Token]) -> Result<()> {
        let mut undone = self.earlier.drain(sequence.generated().len()..);
        if let Some(queue) = undone.next().filter(|_| !self.stale) {
            self.queue = queue;
        }
        Ok(())
    }
}

export_plugin!(Calculator);
