//! Limits a stage to the reasoning or to the answer. To the stage, that part is the whole generation.

use std::sync::Arc;

use logitbox_engine::{Logits, Stage, StageError, Token, Verdict, Work};

use super::wrapping::{BANNED, ban, forward_to_inner, is_banned, merge};
use super::{Place, ReplyStart, Scope, Syntax};
use crate::family::Phase;

/// Tokens of whitespace that may stand between a tag and the answer.
const GAP_TOKENS: usize = 2;

pub(super) struct Scoped {
    inner: Box<dyn Stage>,
    scope: Scope,
    syntax: Arc<Syntax>,
    may_open: bool,
    /// After the prompt, then after each generated token.
    frames: Vec<Frame>,
    /// What the inner stage left in the last step, if tokens that it banned were allowed there too.
    own_choice: Option<Logits>,
}

#[derive(Clone)]
struct Frame {
    place: Place,
    /// How many of the newest tokens, in a row, the inner stage was given.
    given: usize,
    gap_left: usize,
    /// Whether a tag has begun that can't be the start of the answer, so that it must be completed.
    is_in_tag: bool,
    /// The tokens that are still due of a closing tag which stands for an end token.
    closing_left: usize,
}

type Outcome<T> = Result<T, StageError>;

impl Scoped {
    pub fn new(inner: Box<dyn Stage>, scope: Scope, start: &ReplyStart) -> Self {
        let place = start.place.clone();
        let first = Frame { place, given: 0, gap_left: 0, is_in_tag: false, closing_left: 0 };
        let (syntax, may_open) = (Arc::clone(&start.syntax), start.may_open);
        Self { inner, scope, syntax, may_open, frames: vec![first], own_choice: None }
    }

    fn frame(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    fn is_in_scope(&self) -> bool {
        let Frame { place, closing_left, .. } = self.frame();
        match self.scope {
            Scope::Reasoning => place.is_reasoning() && *closing_left == 0,
            Scope::BeforeAnswer => !place.is_answer(),
            Scope::Answer | Scope::All => place.is_answer(),
        }
    }

    /// Nothing may end the reply or run on into the answer, since the inner stage would be passed by.
    async fn step_before_answer(&mut self, logits: &mut Logits) -> Outcome<()> {
        let Frame { place, gap_left, is_in_tag, .. } = self.frame().clone();
        let passages = self.syntax.passages(&place);
        ban(logits, &passages.overruns)?;
        if !place.awaits_answer() {
            return ban(logits, self.syntax.vocabulary.end_tokens());
        }
        let may_tag = !place.pending.is_empty() || (place.phase == Phase::Start && self.may_open);
        let [tags, tag_starts, blanks] = [
            (may_tag, &passages.tags),
            (may_tag, &passages.tag_starts),
            (gap_left > 0, &passages.blanks),
        ]
        .map(|(is_free, tokens)| if is_free { &tokens[..] } else { &[] });
        // The start of a tag could also be the start of the answer, so the inner stage judges it too.
        let mut own = logits.clone();
        ban(&mut own, &[tags, blanks].concat())?;
        if is_in_tag {
            own.keep_only([])?;
        } else if own.has_candidates() {
            self.inner.step(&mut own).outcome().await?;
        }
        self.allow_beside(own, &[tags, tag_starts, blanks].concat(), logits)
    }

    /// A tag that leads out of the answer would take the text away from the inner stage.
    async fn step_in_answer(&mut self, logits: &mut Logits) -> Outcome<()> {
        if self.frame().place.phase == Phase::Answer {
            let passages = self.syntax.passages(&self.frame().place);
            ban(logits, &passages.tags)?;
            ban(logits, &passages.overruns)?;
        }
        self.inner.step(logits).outcome().await
    }

    /// Where the inner stage lets its text end, and has banned the closing tag, that tag stands
    /// for the end token.
    async fn step_in_reasoning(&mut self, logits: &mut Logits) -> Outcome<()> {
        let syntax = Arc::clone(&self.syntax);
        // An earlier stage may have banned the end tokens, and they are how this one says so.
        let mut values = logits.values().to_vec();
        let lowest = values.iter().copied().filter(|&logit| logit != BANNED).fold(0.0, f32::min);
        for &end in syntax.vocabulary.end_tokens() {
            values[end as usize] = values[end as usize].max(lowest);
        }
        let mut own = Logits::new(&values)?;
        self.inner.step(&mut own).outcome().await?;
        let (ends, is_banned) =
            (syntax.vocabulary.end_tokens(), |token: &Token| is_banned(&own, *token));
        match syntax.closing.first() {
            Some(tag) if is_banned(tag) && !ends.iter().all(is_banned) => {
                ban(&mut own, ends)?;
                self.allow_beside(own, &[*tag], logits)
            }
            _ => Ok(logits.replace(own.values())?),
        }
    }

    fn allow_beside(&mut self, own: Logits, free: &[Token], logits: &mut Logits) -> Outcome<()> {
        merge(&own, free, logits)?;
        self.own_choice = Some(own);
        Ok(())
    }

    async fn take(&mut self, token: Token) -> Outcome<Verdict> {
        let (last, own_choice) = (self.frame().clone(), self.own_choice.take());
        let mut next = Frame { given: 0, is_in_tag: false, ..last.clone() };
        let has_tag = self.syntax.pass(&mut next.place, token);
        let is_own = own_choice.as_ref().is_none_or(|own| !is_banned(own, token));
        let is_undecided = self.scope == Scope::Answer && last.place.awaits_answer();
        if is_own && (self.is_in_scope() || (is_undecided && !has_tag)) {
            next.given = last.given + 1;
            self.frames.push(next);
            // It can't reach past tokens that it never saw.
            return Ok(match self.inner.accept(token).outcome().await? {
                Verdict::Proceed { hold } => Verdict::Proceed { hold: hold.min(last.given + 1) },
                Verdict::Rewind(count) => Verdict::Rewind(count.min(last.given + 1)),
                Verdict::Stop => Verdict::Stop,
            });
        }
        if is_undecided {
            self.withdraw(last.given).await?;
            next.is_in_tag = !next.place.pending.is_empty();
        }
        next.gap_left = if has_tag { GAP_TOKENS } else { last.gap_left.saturating_sub(1) };
        let closing =
            if self.is_in_scope() { self.syntax.closing.len() } else { last.closing_left };
        next.closing_left = closing.saturating_sub(1);
        self.frames.push(next);
        Ok(Verdict::Proceed { hold: 0 })
    }

    /// The newest `count` tokens were given as the start of the answer, and have turned out to be a tag's.
    async fn withdraw(&mut self, count: usize) -> Outcome<()> {
        for frame in self.frames.iter_mut().rev().take(count) {
            (frame.given, frame.is_in_tag) = (0, !frame.place.pending.is_empty());
        }
        if count == 0 { Ok(()) } else { self.inner.rewind(count).outcome().await }
    }
}

impl Stage for Scoped {
    forward_to_inner!();

    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::later(async {
            let inner = self.inner.fork().outcome().await?;
            let (frames, own_choice) = (self.frames.clone(), self.own_choice.clone());
            let syntax = Arc::clone(&self.syntax);
            Ok(Box::new(Self { inner, syntax, frames, own_choice, ..*self }) as _)
        })
    }

    fn draft(&mut self) -> Work<'_, Vec<Token>> {
        if self.is_in_scope() { self.inner.draft() } else { Work::done(Vec::new()) }
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        match (self.scope, self.is_in_scope(), self.frame().closing_left) {
            (Scope::Reasoning, true, _) => Work::later(self.step_in_reasoning(logits)),
            (Scope::BeforeAnswer, true, _) => self.inner.step(logits),
            (Scope::Reasoning | Scope::BeforeAnswer, false, 0) => Work::done(()),
            (Scope::Reasoning, false, left) => {
                let due = self.syntax.closing[self.syntax.closing.len() - left];
                Work::Now(logits.keep_only([(due, 0.0)]).map_err(Into::into))
            }
            (_, true, _) => Work::later(self.step_in_answer(logits)),
            (_, false, _) => Work::later(self.step_before_answer(logits)),
        }
    }

    fn accept(&mut self, token: Token) -> Work<'_, Verdict> {
        Work::later(self.take(token))
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        let removed = self.frames.drain(self.frames.len() - count..);
        match removed.filter(|frame| frame.given > 0).count() {
            0 => Work::done(()),
            given => self.inner.rewind(given),
        }
    }
}
