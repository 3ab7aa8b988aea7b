//! Has the engine rehearse a search on made-up logits.

use logitbox_engine::{
    Logits, NamedStage, RandomStream, Stage, StageError, Token, Verdict, Work, rehearse,
};
use serde_json::Value;

use super::{Breach, FAVOURITES, PROMPT, Rule, made_up_logits};
use crate::PreparedPlugin;
use crate::trial::search_request;

const TOKENS: usize = 16;

/// Returns the passes that the search took.
pub(super) fn check(
    plugin: &PreparedPlugin,
    params: &Value,
    run: u64,
    rule: Rule,
) -> Result<usize, Breach> {
    let breach = |problem: String| Breach { run, position: 0, problem };
    let spell = |text| plugin.tokenizer.spell(text).unwrap_or_default();
    let (vocabulary, favourites) = (plugin.tokenizer.vocabulary(), spell(FAVOURITES));
    let generate = || {
        let request = search_request(plugin, params, spell(PROMPT), TOKENS);
        let mut request = request.map_err(|error| breach(error.to_string()))?;
        request.seed = run;
        if rule == Rule::Yields {
            let stage = Box::new(Fussy { allowed: favourites.clone(), ..Fussy::default() });
            request.stages.push(NamedStage { name: "fussy".into(), stage });
        }
        let logits_after = |tokens: &[Token]| {
            let mut random = RandomStream::new(run, &format!("{tokens:?}"));
            made_up_logits(vocabulary, &favourites, &mut random, false)
        };
        rehearse(request, vocabulary, logits_after).map_err(|error| breach(error.to_string()))
    };
    let ((first, summary), (second, _)) = (generate()?, generate()?);
    match first == second {
        true => Ok(summary.usage.forward_passes),
        false => Err(breach("on a second run, it commits or emits something else".into())),
    }
}

/// Allows a few tokens, and takes two back whenever a branch first gets to a fifth position.
#[derive(Clone, Default)]
struct Fussy {
    allowed: Vec<Token>,
    length: usize,
    longest: usize,
}

impl Stage for Fussy {
    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(self.clone()))
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        let kept =
            Vec::from_iter(self.allowed.iter().map(|&own| (own, logits.values()[own as usize])));
        Work::Now(logits.keep_only(kept).map_err(StageError::from))
    }

    fn accept(&mut self, _: Token) -> Work<'_, Verdict> {
        self.length += 1;
        let is_new = self.length > self.longest;
        self.longest = self.longest.max(self.length);
        let takes_back = is_new && self.length.is_multiple_of(5);
        Work::done(if takes_back { Verdict::Rewind(2) } else { Verdict::Proceed { hold: 1 } })
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        self.length -= count;
        Work::done(())
    }
}
