//! Follows the reply. The reader's ways mask all up to a tool's name, and that tool's guide does the rest.

use logitbox_calls::{Choice, Event, Language, Letters, Reader, Setup};
use logitbox_retry::DeadEnds;
use logitbox_schema::Guide;
use logitbox_sdk::prelude::*;

use crate::guides::Guides;
use crate::spelling::{control_token, first_tokens, letters_of, shared_start, tokens_of};

pub struct Watch {
    /// The start, and then one for each generated token.
    points: Vec<Point>,
    guides: Guides,
    /// The call that its guide is up to date with, and the tokens that the guide has of it.
    guided: Option<(Entry, Vec<Token>)>,
    /// A token in free text can begin a call and go wrong at once. It is then taken back.
    dead_ends: DeadEnds,
    forbids_calls: bool,
}

#[derive(Clone)]
struct Point {
    reader: Reader,
    entry: Option<Entry>,
    /// What the token added to a call's arguments.
    json: Vec<u8>,
    /// The letters of the reply up to here.
    length: usize,
}

/// Where a guide takes over.
#[derive(Clone, PartialEq)]
struct Entry {
    tool: usize,
    /// The generated tokens before that.
    at: usize,
    /// What they hold of the name and what follows it.
    head: Letters,
}

impl Watch {
    pub fn new(setup: Setup, most_held: usize) -> Result<Self> {
        let forbids_calls = setup.choice == Choice::None;
        let language = Language::new(setup, &control_token)?;
        let reader = Reader::new(language.clone());
        Ok(Self {
            points: vec![Point { reader, entry: None, json: Vec::new(), length: 0 }],
            guides: Guides::new(language, most_held)?,
            guided: None,
            dead_ends: DeadEnds::default(),
            forbids_calls,
        })
    }

    pub fn draft(&mut self, generated: &[Token]) -> Vec<Token> {
        let Point { reader, entry, .. } = self.points[generated.len()].clone();
        match entry {
            // An error comes again in `step`.
            Some(entry) => self
                .guide(&entry, generated)
                .map(|(guide, own)| guide.draft(own))
                .unwrap_or_default(),
            None if reader.may_end() => Vec::new(),
            None => tokens_of(shared_start(&reader.ways().unwrap_or_default())),
        }
    }

    pub fn step(&mut self, generated: &[Token], logits: &mut Logits) -> Result<()> {
        let Point { reader, entry, .. } = self.points[generated.len()].clone();
        match (reader.ways().map(|ways| first_tokens(&ways)), entry) {
            (None, _) if reader.may_end() => {}
            (None, _) => logits.ban(vocab::end_tokens()),
            (Some(mut allowed), None) => {
                allowed.extend(vocab::end_tokens().into_iter().filter(|_| reader.may_end()));
                logits.keep_only(allowed);
            }
            (Some(allowed), Some(entry)) if allowed.is_empty() => {
                self.step_guide(&entry, generated, logits)?
            }
            // The name may go on to be another tool's.
            (Some(allowed), Some(entry)) => {
                let mut guided = logits.clone();
                self.step_guide(&entry, generated, &mut guided)?;
                logits.keep_only(guided.candidates().map(|(token, _)| token).chain(allowed));
            }
        }
        self.dead_ends.avoid(generated, logits, false);
        Ok(())
    }

    pub fn accept(&mut self, generated: &[Token], token: Token) -> Result<Verdict> {
        let (last, letters) = (generated.len() - 1, letters_of(token));
        let before = self.points[last].clone();
        let mut next =
            Point { json: Vec::new(), length: before.length + letters.len(), ..before.clone() };
        let is_end = vocab::end_tokens().contains(&token);
        let is_fine = is_end || next.read(letters, &before, generated.len());
        let (json, has_closed) =
            (next.json.clone(), next.reader.whole_calls() > before.reader.whole_calls());
        let is_same_call = has_closed || next.entry == before.entry;
        self.points.push(next);
        match before.entry {
            _ if !is_fine => {
                let from = last - self.held(last);
                Ok(self.dead_ends.reject(generated, from, from))
            }
            Some(entry) if is_same_call => self.accept_guided(&entry, generated, &json),
            _ => Ok(Verdict::Hold(self.held(generated.len()))),
        }
    }

    pub fn rewind(&mut self, generated: &[Token], removed: &[Token]) -> Result<()> {
        self.points.truncate(generated.len() + 1);
        self.dead_ends.rewind(generated, removed);
        self.guided.take_if(|(entry, _)| entry.at > generated.len());
        if let Some((entry, own)) = &mut self.guided {
            let kept = tokens_of(&entry.head).len() + generated.len() - entry.at;
            let removed = own.split_off(kept.min(own.len()));
            self.guides.of(entry.tool)?.rewind(own, &removed)?;
        }
        Ok(())
    }

    /// Of the first `count` tokens, those that may be the start of a call that must not be made.
    fn held(&self, count: usize) -> usize {
        let Point { reader, length, .. } = &self.points[count];
        let start = length - if self.forbids_calls { reader.undecided() } else { 0 };
        self.points[1..=count].iter().rev().take_while(|point| point.length > start).count()
    }

    fn step_guide(
        &mut self,
        entry: &Entry,
        generated: &[Token],
        logits: &mut Logits,
    ) -> Result<()> {
        loop {
            let (guide, own) = self.guide(entry, generated)?;
            let Err(error) = guide.step(own, logits) else {
                return Ok(());
            };
            self.guided = None;
            self.guides.loosen(entry.tool, error)?;
        }
    }

    fn accept_guided(
        &mut self,
        entry: &Entry,
        generated: &[Token],
        json: &[u8],
    ) -> Result<Verdict> {
        let (&token, earlier) = generated.split_last().expect("one was accepted");
        let is_strict = self.guides.is_strict(entry.tool);
        let (guide, own) = self.guide(entry, earlier)?;
        own.push(token);
        match guide.accept_as(own, token, json) {
            Err(error) if is_strict => Err(self.guides.blame(entry.tool, &error)),
            Err(_) => {
                guide.end_review();
                Ok(Verdict::Proceed)
            }
            verdict => verdict,
        }
    }

    /// With its tokens. It starts over if it was last used for another call.
    fn guide(
        &mut self,
        entry: &Entry,
        generated: &[Token],
    ) -> Result<(&mut Guide, &mut Vec<Token>)> {
        let guide = self.guides.of(entry.tool)?;
        self.guided.take_if(|(current, _)| current != entry);
        let (_, own) = self.guided.get_or_insert_with(|| {
            guide.restart();
            let head = tokens_of(&entry.head).into_iter().map(|token| (token, &[][..]));
            let points = &self.points[entry.at + 1..];
            let since = generated[entry.at..]
                .iter()
                .zip(points)
                .map(|(&token, point)| (token, &point.json[..]));
            let mut own = Vec::new();
            for (token, json) in head.chain(since) {
                own.push(token);
                if guide.accept_as(&own, token, json).is_err() {
                    guide.end_review();
                }
            }
            (entry.clone(), own)
        });
        Ok((guide, own))
    }
}

impl Point {
    /// Returns whether the letters can follow `before`, as the token that makes `count`.
    fn read(&mut self, letters: Letters, before: &Self, count: usize) -> bool {
        let mut note =
            |event| self.json.extend(if let Event::Json(byte) = event { Some(byte) } else { None });
        if letters.into_iter().try_for_each(|letter| self.reader.read(letter, &mut note)).is_err() {
            return false;
        }
        let (tool, has_closed) =
            (self.reader.tool(), self.reader.whole_calls() > before.reader.whole_calls());
        if has_closed || tool != before.entry.as_ref().map(|entry| entry.tool) {
            self.entry =
                tool.zip(self.reader.head()).map(|(tool, head)| Entry { tool, at: count, head });
        }
        // No guide has seen arguments that come in the very token that begins their call.
        before.entry.is_some() || (self.json.is_empty() && tool.is_some() == self.entry.is_some())
    }
}
