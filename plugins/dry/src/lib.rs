use std::collections::BTreeMap;

use logitbox_sdk::prelude::*;

/// Don't repeat yourself: penalises a token that would extend a repeat, more the longer that is.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Dry {
    /// What a token loses for extending a repeat of `allowed_length` tokens.
    #[schemars(range(min = 0, max = 1000))]
    multiplier: f64,
    /// Each further token of the repeat multiplies the loss by this.
    #[schemars(range(min = 1, max = 1000))]
    base: f64,
    /// The shortest repeat that is penalised.
    #[schemars(range(min = 1))]
    allowed_length: usize,
    /// How many of the newest tokens are searched, those of the prompt too.
    last_n: usize,
    /// A repeat doesn't reach back past one of these texts, and a token that holds one is spared.
    #[schemars(length(max = 256), inner(length(min = 1, max = 40)))]
    breakers: Vec<String>,
}

impl Default for Dry {
    fn default() -> Self {
        let breakers = ["\n", ":", "\"", "*"].map(String::from).into();
        Self { multiplier: 0.8, base: 1.75, allowed_length: 2, last_n: 64, breakers }
    }
}

impl Dry {
    /// Whether a breaker ends in the last of `tokens`, wherever it began.
    fn breaks(&self, tokens: &[Token]) -> bool {
        let longest = self.breakers.iter().map(String::len).max().unwrap_or(0);
        let mut spellings = tokens.iter().rev().map(|&token| vocab::bytes(token));
        let mut text = spellings.next().unwrap_or_default();
        let own = text.len();
        while text.len() + 1 < own + longest
            && let Some(earlier) = spellings.next()
        {
            text.splice(..0, earlier);
        }
        let ends_at = |end| self.breakers.iter().any(|b| text[..end].ends_with(b.as_bytes()));
        (text.len() - own + 1..=text.len()).any(ends_at)
    }
}

/// For each shift, how many of the newest tokens equal those that far before them: the Z algorithm.
fn repeat_lengths(window: &[Token]) -> Vec<usize> {
    let back = |steps: usize| window[window.len() - 1 - steps];
    let mut lengths = vec![0; window.len()];
    let mut known = 0..0;
    for shift in 1..window.len() {
        let mut length = match known.contains(&shift) {
            true => lengths[shift - known.start].min(known.end - shift),
            false => 0,
        };
        while shift + length < window.len() && back(length) == back(shift + length) {
            length += 1;
        }
        lengths[shift] = length;
        if shift + length > known.end {
            known = shift..shift + length;
        }
    }
    lengths
}

impl Plugin for Dry {
    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        let tokens = sequence.tokens();
        let window = &tokens[tokens.len().saturating_sub(self.last_n)..];
        let lengths = repeat_lengths(window);
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let unbroken =
            (0..longest).take_while(|back| !self.breaks(&window[..window.len() - back])).count();

        let mut excess = BTreeMap::new();
        for (shift, &length) in lengths.iter().enumerate().skip(1) {
            if let Some(over) = length.min(unbroken).checked_sub(self.allowed_length) {
                let most = excess.entry(window[window.len() - shift]).or_insert(0);
                *most = over.max(*most);
            }
        }
        for (token, over) in excess.into_iter().filter(|&(token, _)| !self.breaks(&[token])) {
            // A penalty stays finite: it is no ban.
            let most = (f64::from(f32::MAX).ln() / self.base.ln()).floor();
            let loss = self.multiplier * self.base.powf(most.min(over as f64));
            logits.set(token, ((f64::from(logits.get(token)) - loss) as f32).max(f32::MIN));
        }
        Ok(())
    }
}

export_plugin!(Dry);
