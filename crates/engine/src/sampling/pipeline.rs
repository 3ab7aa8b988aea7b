//! Runs one sequence's stages in order, draws, and merges their verdicts.

use std::time::{Duration, Instant};

use futures_lite::future;

use super::distribution::Distribution;
use super::logits::BANNED;
use super::pacing::DraftPacing;
use super::settings::RAW;
use crate::{
    Emitted, Error, FinishReason, Logits, NamedStage, RandomStream, Stage, StageError, StageView,
    Start, Step, Token, Verdict, Vocabulary, Work,
};

/// No stage can have this name, so none shares the draw's stream.
const DRAW_STREAM: &str = "";

/// A turn yields after this long, so that the scheduler can move it off its thread.
const QUICK_TURN: Duration = Duration::from_millis(5);

pub(crate) struct Pipeline {
    links: Vec<Link>,
    logits: Logits,
    /// Banned before the first stage.
    suppressed: Vec<Token>,
    draws: RandomStream,
    /// Tokens accepted and not taken back.
    position: usize,
    emitted: Vec<Emitted>,
    /// The link whose guess is pending.
    drafter: Option<usize>,
    turn_began: Instant,
}

struct Link {
    name: String,
    is_native: bool,
    stage: Box<dyn Stage>,
    /// What this stage held at each position, which is how far it may rewind from there.
    holds: Vec<usize>,
    pacing: DraftPacing,
    spent: Duration,
}

/// The bookkeeping around one call of a stage.
struct StageCall<'a> {
    position: usize,
    emitted: &'a mut Vec<Emitted>,
    began: Instant,
}

impl Pipeline {
    /// Each added stage starts while it holds what `wait_for_turn` returns.
    pub async fn start<Permit>(
        stages: Vec<NamedStage>,
        prompt: &[Token],
        max_tokens: usize,
        seed: u64,
        wait_for_turn: impl Fn() -> Result<Permit, Error>,
    ) -> Result<Self, Error> {
        let mut links = Vec::new();
        let mut emitted = Vec::new();
        for NamedStage { name, stage } in stages {
            let start = Start { prompt, max_tokens, random: RandomStream::new(seed, &name) };
            let mut link = Link {
                is_native: stage.kind().is_native(),
                name,
                stage,
                holds: vec![0],
                pacing: DraftPacing::default(),
                spent: Duration::ZERO,
            };
            let _permit = (!link.is_native).then(&wait_for_turn).transpose()?;
            let call = StageCall { position: 0, emitted: &mut emitted, began: Instant::now() };
            let outcome = link.stage.start(start).outcome().await;
            call.end(&mut link, outcome)?;
            links.push(link);
        }
        Ok(Self {
            links,
            logits: Logits::default(),
            suppressed: Vec::new(),
            draws: RandomStream::new(seed, DRAW_STREAM),
            position: 0,
            emitted,
            drafter: None,
            turn_began: Instant::now(),
        })
    }

    pub fn suppress(&mut self, tokens: &[Token]) {
        self.suppressed = tokens.to_vec();
    }

    pub fn begin_turn(&mut self) -> Instant {
        self.turn_began = Instant::now();
        self.turn_began
    }

    /// The guess of the first stage that has one, cut to what its record earns and to `room`.
    pub async fn draft(
        &mut self,
        room: usize,
        vocabulary: &Vocabulary,
    ) -> Result<Vec<Token>, Error> {
        for (index, link) in self.links.iter_mut().enumerate() {
            let length = link.pacing.next_length().min(room);
            if length == 0 {
                continue;
            }
            let call = StageCall::begin(self.turn_began, self.position, &mut self.emitted).await;
            let outcome = link.stage.draft().outcome().await;
            let mut guess = call.end(link, outcome.and_then(|guess| known(guess, vocabulary)))?;
            link.pacing.answered(!guess.is_empty());
            if !guess.is_empty() {
                guess.truncate(length);
                self.drafter = Some(index);
                return Ok(guess);
            }
        }
        Ok(Vec::new())
    }

    /// Of the pending guess, `evaluated` tokens were tried and the first `kept` were drawn.
    pub fn rate_draft(&mut self, evaluated: usize, kept: usize) {
        if let Some(index) = self.drafter.take().filter(|_| evaluated > 0) {
            self.links[index].pacing.record(evaluated, kept);
        }
    }

    /// Runs every stage on the model's logits, and draws a token unless one is `forced`.
    /// With `inspect` it also returns that many candidates after each stage. It empties `raw`.
    pub async fn sample(
        &mut self,
        raw: &mut Vec<f32>,
        forced: Option<Token>,
        inspect: Option<usize>,
    ) -> Result<(Token, Option<Step>), Error> {
        self.logits.load(raw)?;
        let raw = self.logits.values();
        let mut views: Vec<_> =
            inspect.iter().map(|&n| StageView::new(RAW, raw, None, n)).collect();
        // The forced token, with the last logit that it had.
        let mut protected = forced.map(|token| (token, raw[token as usize]));
        let mut cut = forced.filter(|token| self.suppressed.contains(token));
        self.suppressed.iter().for_each(|&token| self.logits.overwrite(token, BANNED));
        if !self.logits.has_candidates() {
            return Err(Error::Internal("the model suppresses every token that it allows".into()));
        }
        for link in &mut self.links {
            // A native cut may not stop a branch, yet a later plugin must get its say.
            if let Some((token, logit)) = protected.filter(|_| !link.is_native) {
                self.logits.overwrite(token, logit);
            }
            let call =
                StageCall::begin(self.turn_began, self.position + 1, &mut self.emitted).await;
            let outcome = link.stage.step(&mut self.logits).outcome().await;
            call.end(link, outcome)?;
            let values = self.logits.values();
            let left = forced.map(|token| (token, values[token as usize]));
            let bans_forced = left.is_some_and(|(_, logit)| logit == BANNED);
            match bans_forced {
                true => cut = forced,
                false => protected = left,
            }
            if !self.logits.has_candidates() || (bans_forced && !link.is_native) {
                return Err(Error::NoCandidates { stage: link.name.clone(), forced });
            }
            views.extend(inspect.map(|limit| StageView::new(&link.name, values, cut, limit)));
        }
        // A forced token uses a number up too, so that forcing what was drawn changes nothing.
        let draw = self.draws.next_unit();
        let chosen = forced.unwrap_or_else(|| Distribution::new(self.logits.values()).draw(draw));
        Ok((
            chosen,
            inspect.map(|_| Step { stages: views, draw, chosen, forced: forced.is_some() }),
        ))
    }

    /// Gives the token to every stage, and returns the verdict that wins.
    pub async fn accept(&mut self, token: Token) -> Result<Verdict, Error> {
        self.position += 1;
        let mut winner = Verdict::Proceed { hold: 0 };
        for link in &mut self.links {
            let call = StageCall::begin(self.turn_began, self.position, &mut self.emitted).await;
            let outcome = link.stage.accept(token).outcome().await;
            let outcome = outcome.and_then(|verdict| link.record(verdict));
            winner = std::cmp::max_by_key(winner, call.end(link, outcome)?, precedence);
        }
        Ok(winner)
    }

    pub async fn rewind(&mut self, count: usize) -> Result<(), Error> {
        self.position -= count;
        self.emitted.retain(|value| value.position <= self.position);
        for link in &mut self.links {
            link.holds.truncate(self.position + 1);
        }
        self.tell_all(|stage| stage.rewind(count)).await
    }

    pub async fn finish(&mut self, reason: FinishReason) -> Result<(), Error> {
        self.tell_all(|stage| stage.finish(reason)).await
    }

    /// Hands over what the stages emitted for the first `released` tokens.
    pub fn take_emitted(&mut self, released: usize) -> Vec<Emitted> {
        let ready = self.emitted.partition_point(|e| e.position <= released);
        self.emitted.drain(..ready).collect()
    }

    pub fn time_in_added_stages(&self) -> Duration {
        self.links.iter().filter(|link| !link.is_native).map(|link| link.spent).sum()
    }

    async fn tell_all(
        &mut self,
        tell: impl Fn(&mut dyn Stage) -> Work<'_, ()>,
    ) -> Result<(), Error> {
        for link in &mut self.links {
            let call = StageCall::begin(self.turn_began, self.position, &mut self.emitted).await;
            let outcome = tell(link.stage.as_mut()).outcome().await;
            call.end(link, outcome)?;
        }
        Ok(())
    }
}

/// Yields in a slow turn, which many quick calls can add up to. Returns the time at which it goes on.
pub(crate) async fn give_way(turn_began: Instant) -> Instant {
    let now = Instant::now();
    if now - turn_began <= QUICK_TURN {
        return now;
    }
    future::yield_now().await;
    Instant::now()
}

fn known(guess: Vec<Token>, vocabulary: &Vocabulary) -> Result<Vec<Token>, StageError> {
    match guess.iter().find(|token| !vocabulary.tokens().contains(token)) {
        Some(token) => Err(StageError::Failed(format!("it drafted the unknown token {token}"))),
        None => Ok(guess),
    }
}

fn precedence(verdict: &Verdict) -> (u8, usize) {
    match *verdict {
        Verdict::Proceed { hold } => (0, hold),
        Verdict::Stop => (1, 0),
        Verdict::Rewind(count) => (2, count),
    }
}

impl Link {
    fn record(&mut self, verdict: Verdict) -> Result<Verdict, StageError> {
        verdict.check(self.holds.last().copied().unwrap_or(0))?;
        self.holds.push(verdict.hold());
        Ok(verdict)
    }
}

impl<'a> StageCall<'a> {
    async fn begin(turn_began: Instant, position: usize, emitted: &'a mut Vec<Emitted>) -> Self {
        Self { position, emitted, began: give_way(turn_began).await }
    }

    fn end<T>(self, link: &mut Link, outcome: Result<T, StageError>) -> Result<T, Error> {
        let time = self.began.elapsed();
        link.spent += time;
        link.stage.took(time);
        for data in link.stage.take_emitted() {
            self.emitted.push(Emitted { stage: link.name.clone(), position: self.position, data });
        }
        outcome.map_err(|error| {
            let stage = link.name.clone();
            match error {
                StageError::Refused(message) => Error::InvalidParams { stage, message },
                StageError::Failed(message) => Error::StageFailed { stage, message },
                StageError::NoRoom(message) => Error::NoRoom { stage, message },
            }
        })
    }
}
