#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use futures_lite::future::block_on;

use super::pipeline::{Opening, Pipeline};
use crate::text::vocabulary::Kind;
use crate::{Sampling, Vocabulary};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as for this function.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as for this function.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn native_stages_and_the_draw_allocate_nothing_per_token() {
    let sampling = Sampling {
        logit_bias: vec![(3, 1.0)],
        repeat_penalty: 1.1,
        temperature: 0.8,
        top_k: 40,
        top_p: 0.9,
        min_p: 0.05,
        ..Sampling::default()
    };
    let vocabulary = Vocabulary::new(vec![(Vec::new(), Kind::Text); 5000], Vec::new());
    let logits: Vec<f32> = (0..5000).map(|token| (token as f32).sin()).collect();
    let stages = sampling.stages(Vec::new(), None, &vocabulary).unwrap();
    let mut pipeline =
        block_on(Pipeline::start(stages, Opening::of_test(&[7; 100], 0), || Ok(()))).unwrap().0;
    let mut row = Vec::new();
    let mut sample = |_| {
        row.extend_from_slice(&logits);
        block_on(pipeline.sample(&mut row, None, None)).unwrap();
    };
    // Two buffers take turns.
    (0..2).for_each(&mut sample);
    let before = ALLOCATIONS.get();
    (0..100).for_each(sample);
    assert_eq!(ALLOCATIONS.get(), before);
}
