use logitbox_sdk::prelude::*;

/// A longer match says no more about what follows, and this bounds the search.
const LONGEST_MATCH: usize = 32;

/// Guesses that the text goes on as it did the last time, which makes copying and editing faster.
/// The output is unchanged.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct PromptLookup {
    /// How many of the newest tokens must have occurred before.
    #[schemars(range(min = 1, max = LONGEST_MATCH))]
    ngram: usize,
    /// The most tokens to guess.
    #[schemars(range(min = 1, max = 16))]
    length: usize,
}

impl Default for PromptLookup {
    fn default() -> Self {
        Self { ngram: 3, length: 16 }
    }
}

impl Plugin for PromptLookup {
    fn draft(&mut self, sequence: &Sequence) -> Vec<Token> {
        let tokens = sequence.tokens();
        let matched = |end: usize| {
            let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
            pairs.take(LONGEST_MATCH).take_while(|(a, b)| a == b).count()
        };
        // The longest match, and the latest among equals.
        let matches = (1..tokens.len()).map(|end| (matched(end), end));
        match matches.filter(|&(matched, _)| matched >= self.ngram).max() {
            // A copy that reaches the present goes on with itself.
            Some((_, end)) => tokens[end..].iter().copied().cycle().take(self.length).collect(),
            None => Vec::new(),
        }
    }
}

export_plugin!(PromptLookup);

#[test]
fn guesses_what_followed_the_best_match() -> Result<()> {
    let guess = |text: &str| -> Result<String> {
        let params = json!({"ngram": 2, "length": 4});
        let mut plugin = logitbox_sdk::testing::Harness::<PromptLookup>::start(
            &params,
            &vocab::tokenize(text)?,
        )?;
        Ok(String::from_utf8(plugin.draft().into_iter().flat_map(vocab::bytes).collect())?)
    };
    assert_eq!(guess("ab1234 ab5678 ab")?, "5678");
    assert_eq!(guess("xab1234 ab5678 xab")?, "1234");
    assert_eq!(guess("abab")?, "abab");
    assert_eq!(guess("ab1234 b")?, "");
    Ok(())
}
