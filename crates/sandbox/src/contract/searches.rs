//! Has the engine run a search twice, on made-up logits or on a model.

use logitbox_engine::{
    Logits, NamedStage, RandomStream, Stage, StageError, Token, Verdict, Work, rehearse,
};

use super::made_up::MadeUp;
use super::{Breach, Contract, Rule};
use crate::trial::search_request;

const MADE_UP_TOKENS: usize = 16;

/// On a real model, the fussy stage bans one token in this many.
const BAN_SPACING: Token = 5;

impl Contract<'_> {
    /// Returns the passes that the search took.
    pub(super) fn check_search(&self, run: u64, rule: Rule) -> Result<usize, Breach> {
        let (vocabulary, made_up) =
            (self.plugin.tokenizer.vocabulary(), MadeUp::new(self.plugin, run));
        let (prompt, max_tokens, allowed) = match &self.model {
            Some(model) => {
                let allowed =
                    vocabulary.tokens().filter(|token| !token.is_multiple_of(BAN_SPACING));
                (&model.prompt, model.max_tokens, allowed.collect())
            }
            None => (&made_up.prompt, MADE_UP_TOKENS, made_up.favourites.clone()),
        };
        let generate = || {
            let request = search_request(self.plugin, self.params, prompt.clone(), max_tokens);
            let mut request = request.map_err(|error| error.to_string())?;
            request.seed = run;
            if rule == Rule::Yields {
                let stage = Box::new(Fussy { allowed: allowed.clone(), ..Fussy::default() });
                request.stages.push(NamedStage { name: "fussy".into(), stage });
            }
            let logits_after = |tokens: &[Token]| {
                made_up.logits(&mut RandomStream::new(run, &format!("{tokens:?}")), false)
            };
            match &self.model {
                Some(model) => (model.generate)(request),
                None => rehearse(request, vocabulary, logits_after).map_err(|e| e.to_string()),
            }
        };
        let breach = |problem: String| Breach { run, position: 0, problem };
        let ((first, summary), (second, _)) =
            (generate().map_err(breach)?, generate().map_err(breach)?);
        match first == second {
            true => Ok(summary.usage.forward_passes),
            false => Err(breach("on a second run, it commits or emits something else".into())),
        }
    }
}

/// Allows only some tokens, and takes two back whenever a branch first gets to a fifth position.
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
