//! Runs a whole request on made-up logits, to try a search without a model.

use std::sync::Arc;

use futures_lite::future::block_on;

use crate::sequence::{Origin, Started};
use crate::{Error, Event, Piece, Request, Shape, Summary, Token, Vocabulary};

/// Its stages can ask for nothing but the logits, which `logits_after` gives for any tokens.
pub fn rehearse(
    mut request: Request,
    vocabulary: &Arc<Vocabulary>,
    mut logits_after: impl FnMut(&[Token]) -> Vec<f32>,
) -> Result<(Piece, Summary), Error> {
    request.draft = false;
    let started = Started::new(request, Origin::default(), vocabulary, Shape::MADE_UP, usize::MAX)?;
    let (mut sequence, mut events) = started.into_sequence(|_, _| Ok(None))?;
    let mut whole = Piece::default();
    loop {
        while let Ok(event) = events.try_recv() {
            match event {
                Event::Piece(piece) => whole.append(piece),
                Event::Finished(summary) => return Ok((whole, summary)),
                Event::Failed(error) => return Err(error),
            }
        }
        for strand in sequence.progress.strands.iter_mut().filter(|strand| strand.is_due()) {
            strand.output.logits = vec![logits_after(&strand.tokens)];
        }
        sequence.progress.usage.forward_passes += 1;
        sequence = block_on(sequence.take_turn());
    }
}
