//! One small pass, which shows whether a model works, what its cache takes, and if it can be exact.

use std::sync::Arc;

use super::{LlamaBackend, ModelHandle};
use crate::ModelOptions;
use crate::backend::{Backend, BatchEntry, Memory};
use crate::engine::Footprint;
use crate::sampling::logits::check_model_output;

pub(crate) struct Probe {
    pub footprint: Footprint,
    /// Why logits could depend on the batch or the cache, even with the settings of exact mode.
    pub exactness_obstacle: Option<&'static str>,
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
        backend.evaluate(&batch, &[])?;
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
        let exactness_obstacle = match (backend.memory(), backend.has_exact_kernels()) {
            _ if model.uses_gpu => Some("GPU kernels depend on the size of the batch"),
            (Memory::Recurrent, _) => Some("the model is recurrent"),
            (Memory::SlidingWindow, _) => Some("the model has a sliding window"),
            (_, None) => Some("it needs `own_kernels`, and an x86 processor with AVX2"),
            (_, Some(false)) => {
                Some("the model has experts, or a kind of attention without an exact kernel")
            }
            (_, Some(true)) => None,
        };
        Ok(Self { footprint, exactness_obstacle })
    }
}
