mod matcher;

use logitbox_sdk::prelude::*;
use matcher::{Found, Matcher};

/// Keeps phrases out of the generated text, however they are tokenized. When one appears, the
/// generation goes back to where it began and takes another token.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BanPhrases {
    /// Each is banned wherever it would appear, inside a word too.
    #[schemars(inner(length(min = 1, max = 200)))]
    phrases: Vec<String>,
    /// Whether upper and lower case count as the same.
    #[serde(default = "yes")]
    ignore_case: bool,
    #[serde(skip)]
    matcher: Matcher,
    /// After each generated token, the first token that may be the start of a phrase.
    #[serde(skip)]
    held_from: Vec<usize>,
    /// Where the phrase that the last token completed begins.
    #[serde(skip)]
    hit: Option<usize>,
    #[serde(skip)]
    dead_ends: Vec<DeadEnd>,
}

/// Tokens that completed a phrase when they followed the first `position` generated tokens.
struct DeadEnd {
    position: usize,
    tokens: Vec<Token>,
}

fn yes() -> bool {
    true
}

impl Plugin for BanPhrases {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        self.matcher = Matcher::new(&self.phrases, self.ignore_case);
        Ok(())
    }

    /// Leaves a dead end at its first token, so that no half phrase stays behind. Where other stages
    /// allow nothing else, as in a JSON enum, it is entered again and left at a later token.
    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        let mut avoided = Vec::new();
        for dead_end in &self.dead_ends {
            match dead_end.tokens.strip_prefix(&sequence.generated()[dead_end.position..]) {
                Some([last]) => logits.ban([last]),
                Some([next, ..]) => avoided.push(*next),
                _ => {}
            }
        }
        if logits.candidates().any(|(token, _)| !avoided.contains(&token)) {
            logits.ban(avoided);
        }
        Ok(())
    }

    fn accept(&mut self, sequence: &Sequence, _: Token) -> Result<Verdict> {
        let generated = sequence.generated();
        let from = self.held_from.last().copied().unwrap_or(0);
        let texts: Vec<_> = generated[from..].iter().map(|&t| vocab::text(t)).collect();
        let found = self.matcher.search(&texts);
        let (Found::Whole(offset) | Found::Prefix(offset)) = found;
        self.held_from.push(from + offset);
        self.hit = matches!(found, Found::Whole(_)).then_some(from + offset);
        let count = texts.len() - offset;
        Ok(match found {
            Found::Whole(_) => Verdict::Rewind(count),
            Found::Prefix(_) => Verdict::Hold(count),
        })
    }

    fn rewind(&mut self, sequence: &Sequence, removed: &[Token]) -> Result<()> {
        let position = sequence.generated().len();
        self.held_from.truncate(position);
        self.dead_ends.retain(|dead_end| dead_end.position <= position);
        // Unless another plugin went back further, and so took away what the phrase followed.
        if self.hit.take().is_some_and(|start| start <= position) {
            let tokens = removed.to_vec();
            self.dead_ends.push(DeadEnd { position, tokens });
        }
        Ok(())
    }
}

export_plugin!(BanPhrases);

#[cfg(test)]
mod tests;
