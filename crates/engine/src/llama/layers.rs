//! Reads and steers the blocks' outputs as a pass goes by.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;

use llama_cpp_sys_2 as sys;

use super::head::Head;
use crate::backend::{BatchEntry, FINAL_LAYER, PassTaps};

/// For one pass.
#[derive(Default)]
pub(super) struct LayerTaps {
    wanted: PassTaps,
    tokens: usize,
    /// The batch's rows that want logits. The last block has an output for these alone.
    outputs: Vec<usize>,
    /// For each layer that was read, its width and its rows.
    states: BTreeMap<usize, (usize, Vec<f32>)>,
    /// The layers that were steered.
    steered: usize,
    /// The addresses of the graph's last block's output, and of its logits.
    last_state: usize,
    logits: usize,
}

impl LayerTaps {
    pub fn new(wanted: &PassTaps, batch: &[BatchEntry]) -> Self {
        let outputs = (0..batch.len()).filter(|&row| batch[row].wants_logits).collect();
        Self { wanted: wanted.clone(), tokens: batch.len(), outputs, ..Self::default() }
    }

    pub fn state(&self, layer: usize, row: usize) -> Option<&[f32]> {
        let (width, values) = self.states.get(&layer)?;
        let place = self.places(row..row + 1, values.len() / width)?;
        values.get(place.start * width..place.end * width).filter(|state| !state.is_empty())
    }

    /// False if a vector found no place to go.
    pub fn has_steered_all(&self) -> bool {
        let vectors = self.wanted.steering.iter().flat_map(|(_, own)| own.vectors());
        self.steered == vectors.count()
    }

    /// # Safety
    /// The pass's graph must outlive the result.
    pub unsafe fn head(&self) -> Option<Head> {
        let node = std::ptr::with_exposed_provenance_mut;
        // SAFETY: each is null or was a node of that graph.
        unsafe { Head::find(node(self.last_state), node(self.logits)) }
    }

    /// Whether it must see this node once that is computed.
    pub fn wants(&mut self, node: &mut sys::ggml_tensor) -> bool {
        if self.wanted.layers.is_empty() && self.wanted.steering.is_empty() {
            return false;
        }
        let (layer, address) = (layer_of(node, self.tokens), (&raw mut *node).expose_provenance());
        match layer {
            Some(FINAL_LAYER) => {}
            Some(_) => self.last_state = address,
            None if name_of(node) == Some("result_output") => self.logits = address,
            None => {}
        }
        layer.is_some_and(|layer| {
            let mut steering = self.wanted.steering.iter();
            self.wanted.layers.contains(&layer)
                || steering.any(|(_, own)| own.vectors().contains_key(&layer))
        })
    }

    /// # Safety
    /// The node must be one that it `wants`, and computed, and no thread may be computing.
    pub unsafe fn visit(&mut self, node: &mut sys::ggml_tensor) {
        let Some(layer) = layer_of(node, self.tokens) else {
            return;
        };
        let (width, rows) = (node.ne[0] as usize, node.ne[1] as usize);
        let mut values = vec![0.0f32; width * rows];
        let bytes = size_of_val(&values[..]);
        if bytes > 0 {
            // SAFETY: the caller's promise, and `values` has room for all of the node.
            unsafe { sys::ggml_backend_tensor_get(node, values.as_mut_ptr().cast(), 0, bytes) };
        }
        let earlier = self.steered;
        for (own_rows, steering) in &self.wanted.steering {
            let vector = steering.vectors().get(&layer).filter(|vector| vector.len() == width);
            let Some((vector, places)) = vector.zip(self.places(own_rows.clone(), rows)) else {
                continue;
            };
            for state in values[places.start * width..places.end * width].chunks_mut(width) {
                state.iter_mut().zip(vector).for_each(|(value, push)| *value += push);
            }
            self.steered += 1;
        }
        if self.steered > earlier && bytes > 0 {
            // SAFETY: likewise.
            unsafe { sys::ggml_backend_tensor_set(node, values.as_ptr().cast(), 0, bytes) };
        }
        self.states.insert(layer, (width, values));
    }

    /// Where a node that has `count` rows has these rows of the batch.
    fn places(&self, rows: Range<usize>, count: usize) -> Option<Range<usize>> {
        let among_outputs = |row| self.outputs.partition_point(|&own| own < row);
        match count == self.tokens {
            true => Some(rows),
            false => (count == self.outputs.len())
                .then(|| among_outputs(rows.start)..among_outputs(rows.end)),
        }
    }
}

fn name_of(tensor: &sys::ggml_tensor) -> Option<&str> {
    // SAFETY: ggml ends every name with a NUL.
    unsafe { CStr::from_ptr(tensor.name.as_ptr()) }.to_str().ok()
}

/// The block whose output this is, if it has one state for each of the pass's `tokens` at most.
/// Gemma 3n's blocks put out several.
fn layer_of(tensor: &sys::ggml_tensor, tokens: usize) -> Option<usize> {
    // SAFETY: the tensor is alive.
    let is_plain = unsafe { sys::ggml_is_contiguous(tensor) };
    let layer = match name_of(tensor)? {
        "result_norm" => FINAL_LAYER,
        name => name.strip_prefix("l_out-")?.parse().ok()?,
    };
    let has_one_stream = tensor.ne[1] as usize <= tokens && tensor.ne[2..] == [1, 1];
    (is_plain && has_one_stream && tensor.type_ == sys::GGML_TYPE_F32).then_some(layer)
}

#[test]
fn an_output_with_several_streams_is_no_layers_state() {
    let params = sys::ggml_init_params {
        mem_size: 1 << 16,
        mem_buffer: std::ptr::null_mut(),
        no_alloc: true,
    };
    // SAFETY: the context has room for these tensors, and outlives them.
    unsafe {
        let context = sys::ggml_init(params);
        let layer = |[rows, streams]: [i64; 2], tokens| {
            let tensor = sys::ggml_new_tensor_3d(context, sys::GGML_TYPE_F32, 8, rows, streams);
            layer_of(&*sys::ggml_set_name(tensor, c"l_out-3".as_ptr()), tokens)
        };
        assert_eq!([layer([5, 1], 5), layer([1, 1], 5)], [Some(3); 2]);
        assert_eq!([layer([5, 4], 5), layer([1, 4], 1), layer([4, 1], 1)], [None; 3]);
        sys::ggml_free(context);
    }
}
