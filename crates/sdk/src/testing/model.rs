//! The model that a test sets up, and a sampler's interfaces to it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::{Token, vocab};

/// Of the test's model.
pub const LAYERS: usize = 8;
pub const STATE_WIDTH: usize = 4;

/// What is asked of the test's model, after some tokens.
#[derive(Debug, Clone, PartialEq)]
pub enum Ask {
    /// Of the request's own model, or of another by its name.
    Logits(Option<String>),
    LayerLogits(usize),
    State(usize),
}

/// What the plugin on this thread has declared in `start`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Declared {
    /// Each with its model and its prompt.
    pub companions: Vec<(Option<String>, Vec<Token>)>,
    /// The model, the most tokens and the least probability.
    pub drafter: Option<(String, usize, f32)>,
    pub watched: Vec<Ask>,
    pub steering: BTreeMap<usize, Vec<f32>>,
    pub taken_back: usize,
}

type Answer = Rc<dyn Fn(Ask, &[Token]) -> Vec<f32>>;

#[derive(Default)]
pub(super) struct TestModel {
    answer: Option<Answer>,
    pub declared: Declared,
    pub prompt: Vec<Token>,
    pub generated: Vec<Token>,
    sample: usize,
}

thread_local! {
    pub(super) static MODEL: RefCell<TestModel> = RefCell::default();
}

/// Sets this thread's model, for companions, layers and searches. Without one, all numbers are 0.
pub fn use_model(answer: impl Fn(Ask, &[Token]) -> Vec<f32> + 'static) {
    MODEL.with_borrow_mut(|model| model.answer = Some(Rc::new(answer)));
}

/// Sets what `host::sample` gives on this thread.
pub fn use_sample(sample: usize) {
    MODEL.with_borrow_mut(|model| model.sample = sample);
}

pub fn declared() -> Declared {
    MODEL.with_borrow(|model| model.declared.clone())
}

pub(super) fn answer(ask: Ask, tokens: &[Token]) -> Vec<f32> {
    match (MODEL.with_borrow(|model| model.answer.clone()), &ask) {
        (Some(answer), _) => answer(ask, tokens),
        (None, Ask::State(_)) => vec![0.0; STATE_WIDTH],
        (None, _) => vec![0.0; vocab::size()],
    }
}

fn declare<T>(change: impl FnOnce(&mut Declared) -> T) -> T {
    MODEL.with_borrow_mut(|model| change(&mut model.declared))
}

fn after_generated(ask: Ask, prompt: Option<Vec<Token>>) -> Vec<f32> {
    let tokens = MODEL
        .with_borrow(|own| [prompt.as_ref().unwrap_or(&own.prompt), &own.generated[..]].concat());
    answer(ask, &tokens)
}

pub mod request {
    pub fn layer_count() -> u32 {
        super::LAYERS as u32
    }

    pub fn state_width() -> u32 {
        super::STATE_WIDTH as u32
    }

    pub fn sample() -> u32 {
        super::MODEL.with_borrow(|model| model.sample as u32)
    }
}

pub mod companions {
    use super::{Ask, Token, after_generated, declare, declared, vocab};

    pub enum Opening {
        Tokens(Vec<Token>),
        Text(String),
    }

    pub fn follow(model: Option<&str>, opening: &Opening) -> u32 {
        let prompt = match opening {
            Opening::Tokens(tokens) => tokens.clone(),
            Opening::Text(text) => vocab::tokenize(text).expect("bytes spell any text"),
        };
        assert!(!prompt.is_empty(), "a companion's prompt is empty");
        declare(|own| own.companions.push((model.map(str::to_owned), prompt)));
        declared().companions.len() as u32 - 1
    }

    pub fn logits(companion: u32) -> Vec<f32> {
        let (model, prompt) = declared().companions[companion as usize].clone();
        after_generated(Ask::Logits(model), Some(prompt))
    }

    pub fn draft_with(model: &str, most: u32, min_probability: f32) {
        declare(|own| own.drafter = Some((model.into(), most as usize, min_probability)));
    }
}

pub mod layers {
    use super::{Ask, LAYERS, after_generated, declare, declared};

    pub fn watch_state(layer: u32) {
        declare(|own| own.watched.push(Ask::State(known(layer))));
    }

    pub fn watch_logits(layer: u32) {
        declare(|own| own.watched.push(Ask::LayerLogits(known(layer))));
    }

    pub fn state(layer: u32) -> Vec<f32> {
        read(Ask::State(layer as usize))
    }

    pub fn logits(layer: u32) -> Vec<f32> {
        read(Ask::LayerLogits(layer as usize))
    }

    pub(super) fn known(layer: u32) -> usize {
        assert!((layer as usize) < LAYERS, "there is no layer {layer}");
        layer as usize
    }

    fn read(ask: Ask) -> Vec<f32> {
        assert!(declared().watched.contains(&ask), "{ask:?} isn't watched");
        after_generated(ask, None)
    }
}

pub mod steering {
    use super::{STATE_WIDTH, declare, layers};

    pub fn add(layer: u32, vector: &[f32]) {
        assert!(vector.len() == STATE_WIDTH && vector.iter().all(|value| value.is_finite()));
        declare(|own| {
            let sum = own.steering.entry(layers::known(layer)).or_insert(vec![0.0; STATE_WIDTH]);
            sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += value);
        });
    }
}

pub mod prompt {
    pub fn take_back(count: u32) {
        super::declare(|own| own.taken_back += count as usize);
    }
}
