//! One small pass of two sequences, which shows whether a model works, what its cache takes, and if it can be exact.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{LlamaBackend, ModelHandle};
use crate::backend::{Backend, BatchEntry, Memory, PassTaps};
use crate::engine::Footprint;
use crate::sampling::logits::check_model_output;
use crate::{ModelOptions, Shape};

pub(crate) struct Probe {
    pub footprint: Footprint,
    pub shape: Shape,
    /// Whether exact mode was asked for and holds. If not, the log says why.
    pub is_exact: bool,
}

impl Probe {
    pub fn run(model: &Arc<ModelHandle>, options: &ModelOptions) -> Result<Self, String> {
        let (token, options) = (model.any_token(), ModelOptions { parallel: 2, ..*options });
        let batch = [(0, 0), (1, 0), (1, 1)].map(|(slot, position)| BatchEntry {
            slot,
            position,
            token,
            wants_logits: true,
        });
        let mut backend = LlamaBackend::new(Arc::clone(model), batch.len(), &options)?;
        backend.leave_cores(0);
        let taps = PassTaps { layers: (0..model.layers()).collect(), ..PassTaps::default() };
        backend.evaluate(&batch, &taps)?;
        for row in 0..batch.len() {
            check_model_output(backend.logits(row)).map_err(|error| error.to_string())?;
        }
        let [(one, fixed), (two, fixed_for_two)] = [0, 1].map(|slot| backend.state_sizes(slot));
        let (all_layers, sliding_layers) = (two - one, fixed_for_two - fixed);
        // llama.cpp gives the same two sizes for a cache that has only one kind of layer.
        let footprint = match one == fixed && all_layers > 0 {
            true => Footprint { per_token: all_layers, ..Footprint::default() },
            false => Footprint {
                per_token: all_layers - sliding_layers,
                per_sliding_token: sliding_layers,
                sliding_window: model.sliding_window(),
                per_slot: fixed - sliding_layers,
            },
        };
        let is_exact = backend.is_exact.load(Ordering::Relaxed);
        if let types @ [_, ..] = &backend.slow_types()[..]
            && is_exact
        {
            tracing::warn!(
                "exact mode has no fast kernel for {} weights, so a prompt can take about \
                 twice as long as with `exact = false`",
                types.join(" and ")
            );
        }
        // Such a model's layers show only in a batch of one slot.
        if backend.memory() == Memory::Recurrent {
            backend.evaluate(&[BatchEntry { position: 1, ..batch[0] }], &taps)?;
        }
        let (layers, width) = (model.layers(), model.width());
        let is_shown = |layer| backend.state(layer, 0).is_some_and(|state| state.len() == width);
        let shows_states = (0..layers).all(is_shown);
        let shows_layer_logits = shows_states && backend.has_plain_head();
        let shape = Shape { layers, width, shows_states, shows_layer_logits };
        Ok(Self { footprint, shape, is_exact })
    }
}
