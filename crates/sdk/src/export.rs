//! Between the interface's exports and the [`Plugin`] trait. Only the export macros use this.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use bindings::exports::logitbox::plugin::sampler;
use schemars::generate::SchemaSettings;

use crate::driver::Driver;
use crate::logits::Edit;
use crate::{Branch, Error, FinishReason, Plugin, Search, Token, Verdict, host};

pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "model-plugin",
        pub_export_macro: true,
    });
}

pub mod searching {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "searching",
        pub_export_macro: true,
        export_macro_name: "export_searching",
        type_section_suffix: "-searching",
    });
}

/// All that the host offers. A plugin's file imports only what it calls.
pub(crate) mod imports {
    pub use super::bindings::logitbox::plugin::host::*;
    pub use super::bindings::logitbox::plugin::{companions, layers, prompt, request, steering};
    pub use super::searching::logitbox::plugin::branches;
}

pub trait Exported {
    type Plugin: Plugin;
    const NAME: &str;
    const VERSION: &str;
}

pub struct Guest<E>(PhantomData<E>);

thread_local! {
    /// The one sequence of this instance. A static can't be generic, hence `Any`.
    static DRIVER: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

fn with_driver<P: Plugin, T>(call: impl FnOnce(&mut Driver<P>) -> T) -> T {
    DRIVER.with_borrow_mut(|driver| {
        let driver = driver.as_mut().and_then(|driver| driver.downcast_mut());
        call(driver.expect("the host calls `start` first"))
    })
}

impl<E: Exported> Guest<E> {
    fn with<T>(call: impl FnOnce(&mut Driver<E::Plugin>) -> T) -> T {
        with_driver(call)
    }
}

pub struct SearchGuest<S>(PhantomData<S>);

impl<S: Search> searching::exports::logitbox::plugin::search::Guest for SearchGuest<S> {
    fn run() -> Result<(), String> {
        with_driver(|driver: &mut Driver<S>| driver.plugin.search(Branch(0))).map_err(message)
    }
}

impl<E: Exported> sampler::Guest for Guest<E> {
    fn describe() -> sampler::Manifest {
        let settings = SchemaSettings::draft2020_12();
        let mut schema = settings.into_generator().into_root_schema_for::<E::Plugin>();
        schema.remove("title");
        let description = schema.remove("description");
        let description = description.as_ref().and_then(|text| text.as_str());
        sampler::Manifest {
            name: E::NAME.replace('_', "-"),
            version: E::VERSION.into(),
            description: description.unwrap_or_default().replace('\n', " "),
            params_schema: schema.as_value().to_string(),
        }
    }

    fn prepare() -> Result<(), String> {
        // The snapshot keeps the hook.
        std::panic::set_hook(Box::new(|panic| host::log(panic.to_string())));
        E::Plugin::prepare().map_err(message)
    }

    fn start(params: String, prompt: Vec<Token>, max_tokens: u32) -> Result<(), String> {
        let driver = Driver::<E::Plugin>::start(&params, prompt, max_tokens as usize);
        DRIVER.set(Some(Box::new(driver.map_err(message)?)));
        Ok(())
    }

    fn draft() -> Vec<Token> {
        Self::with(|driver| driver.plugin.draft(&driver.sequence))
    }

    fn step(logits: Vec<f32>) -> Result<sampler::Edit, String> {
        let logits = Self::with(|driver| driver.step(logits)).map_err(message)?;
        let candidates = |pairs: Vec<(Token, f32)>| {
            let pairs = pairs.into_iter();
            pairs.map(|(token, logit)| sampler::Candidate { token, logit }).collect()
        };
        Ok(match logits.into_edit() {
            Edit::Pass => sampler::Edit::Pass,
            Edit::Set(pairs) => sampler::Edit::Set(candidates(pairs)),
            Edit::Only(pairs) => sampler::Edit::Only(candidates(pairs)),
            Edit::Mask(words) => sampler::Edit::Mask(words),
            Edit::Replace(values) => sampler::Edit::Replace(values),
        })
    }

    fn accept(token: Token) -> Result<sampler::Verdict, String> {
        let verdict = Self::with(|driver| driver.accept(token)).map_err(message)?;
        Ok(match verdict {
            Verdict::Proceed => sampler::Verdict::Proceed(0),
            Verdict::Hold(count) => sampler::Verdict::Proceed(count as u32),
            Verdict::Rewind(count) => sampler::Verdict::Rewind(count as u32),
            Verdict::Stop => sampler::Verdict::Stop,
        })
    }

    fn rewind(count: u32) -> Result<(), String> {
        Self::with(|driver| driver.rewind(count as usize)).map_err(message)
    }

    fn finish(reason: sampler::FinishReason) {
        let reason = match reason {
            sampler::FinishReason::EndToken => FinishReason::EndToken,
            sampler::FinishReason::Length => FinishReason::Length,
            sampler::FinishReason::StopString => FinishReason::StopString,
            sampler::FinishReason::Plugin => FinishReason::Plugin,
        };
        Self::with(|driver| driver.plugin.finish(&driver.sequence, reason));
    }
}

fn message(error: Error) -> String {
    error.message().to_owned()
}
