use std::sync::Arc;

use logitbox_engine::{Logits, Stage, StageKind, Temperature, Token, Verdict, Work};

use super::{Place, Syntax};

#[derive(Clone)]
pub(super) struct TwoTemperatures {
    pub reasoning: Temperature,
    pub answer: Temperature,
    pub syntax: Arc<Syntax>,
    /// After the prompt, then after each generated token.
    pub places: Vec<Place>,
}

impl TwoTemperatures {
    fn place(&self) -> &Place {
        &self.places[self.places.len() - 1]
    }
}

impl Stage for TwoTemperatures {
    fn kind(&self) -> StageKind {
        self.answer.kind()
    }

    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(self.clone()))
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        match self.place().is_reasoning() {
            true => self.reasoning.step(logits),
            false => self.answer.step(logits),
        }
    }

    fn accept(&mut self, token: Token) -> Work<'_, Verdict> {
        let mut place = self.place().clone();
        self.syntax.pass(&mut place, token);
        self.places.push(place);
        Work::done(Verdict::Proceed { hold: 0 })
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        self.places.truncate(self.places.len() - count);
        Work::done(())
    }
}
