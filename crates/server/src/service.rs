//! The models and plugins behind every route and command. It knows no wire format.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::{Context, Result};
use logitbox_engine::{Engine, Generation, ModelOptions, NamedStage, Request, Vocabulary};
use logitbox_sandbox::{Plugin, PreparedPlugin};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::catalog::Catalog;
use crate::config::{self, Key};
use crate::error::{ApiError, Code};
use crate::home;

pub struct Service {
    models: Vec<Model>,
    catalog: Catalog,
}

pub struct Model {
    name: String,
    engine: Engine,
    plugins: BTreeMap<String, PreparedPlugin>,
    /// The weights, open since the load in case the path is replaced, and their hash once asked for.
    file: Mutex<(File, Option<String>)>,
}

/// A plugin as a request names it.
pub struct PluginCall {
    pub name: String,
    /// The name of its stage, if not the plugin's own.
    pub id: Option<String>,
    pub params: Value,
}

/// Who asks: the holder of a key, or anyone where no keys are configured.
#[derive(Clone, Default)]
pub struct Caller {
    pub key: Option<Arc<Key>>,
    /// Dead once a remote caller has left.
    pub presence: Option<Weak<()>>,
}

impl Caller {
    /// Owners take turns in the queue, and don't share stored prefixes.
    pub fn owner(&self) -> Option<String> {
        self.key.as_ref().map(|key| key.name.clone())
    }

    fn is_present(&self) -> bool {
        self.presence.as_ref().is_none_or(|presence| presence.strong_count() > 0)
    }

    fn may_run(&self, plugin: &str) -> bool {
        let listed = self.key.as_ref().and_then(|key| key.plugins.as_ref());
        listed.is_none_or(|names| names.iter().any(|name| name == plugin))
    }
}

impl Service {
    /// Loads each model, and prepares every plugin for it.
    pub fn load<'a>(
        models: impl IntoIterator<Item = (&'a config::Model, ModelOptions)>,
        catalog: Catalog,
    ) -> Result<Self> {
        let load = |(config, options)| Model::load(config, &options, &catalog);
        let models = models.into_iter().map(load).collect::<Result<_>>()?;
        Ok(Self { models, catalog })
    }

    /// The plugins that `caller` may run.
    pub fn plugins<'a>(
        &'a self,
        caller: &Caller,
    ) -> impl Iterator<Item = (&'a String, &'a Plugin)> {
        self.catalog.plugins.iter().filter(|(name, _)| caller.may_run(name))
    }

    pub fn model(&self, name: Option<&str>) -> Result<&Model, ApiError> {
        let mut models = self.models.iter();
        let found = models.find(|model| name.is_none_or(|name| model.name == name));
        found.ok_or_else(|| {
            let names = self.models.iter().map(|model| &model.name);
            unknown(Code::UnknownModel, "model", name.unwrap_or_default(), names)
                .with_param("model")
        })
    }

    /// Starts the plugins for each sample of a request, and queues all or none. This blocks, so
    /// keep it off the async threads.
    pub fn generate(
        &self,
        caller: &Caller,
        model: &Model,
        plugins: &[PluginCall],
        mut samples: Vec<Request>,
    ) -> Result<Vec<Generation>, ApiError> {
        for sample in &mut samples {
            // One past the limit is enough for the engine to refuse them.
            for call in plugins.iter().take(logitbox_engine::limits::MAX_STAGES + 1) {
                sample.stages.push(self.stage(caller, model, call)?);
            }
            sample.owner = caller.owner();
        }
        Ok(model.engine.generate_samples(samples, || caller.is_present())?)
    }

    fn stage(
        &self,
        caller: &Caller,
        model: &Model,
        call: &PluginCall,
    ) -> Result<NamedStage, ApiError> {
        let Some(plugin) = model.plugins.get(&call.name) else {
            let names = self.plugins(caller).map(|(name, _)| name);
            return Err(
                unknown(Code::UnknownPlugin, "plugin", &call.name, names).with_plugin(&call.name)
            );
        };
        if !caller.may_run(&call.name) {
            let message = format!("this key may not run the plugin `{}`", call.name);
            return Err(ApiError::new(Code::PluginNotAllowed, message).with_plugin(&call.name));
        }
        let name = call.id.as_ref().unwrap_or(&call.name).clone();
        let stage = plugin.stage(&call.params).map_err(|error| ApiError {
            param: error.param,
            ..ApiError::from(logitbox_engine::Error::InvalidParams {
                stage: name.clone(),
                message: error.message,
            })
        })?;
        Ok(NamedStage { name, stage })
    }
}

impl Model {
    fn load(config: &config::Model, options: &ModelOptions, catalog: &Catalog) -> Result<Self> {
        let name = config.name.clone();
        let path = home::model_file(&config.source()?)?;
        let engine = Engine::load(&path, options)?;
        let file = Mutex::new((File::open(&path)?, None));
        let mut plugins = BTreeMap::new();
        for (plugin_name, plugin) in &catalog.plugins {
            let prepared = plugin.prepare(engine.tokenizer());
            let context = || format!("cannot prepare the plugin `{plugin_name}` for {name}");
            plugins.insert(plugin_name.clone(), prepared.with_context(context)?);
        }
        let (context, exact) = (engine.window(), engine.is_exact());
        tracing::info!(model = name, context, options.parallel, exact, "loaded");
        Ok(Self { name, engine, plugins, file })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Of the GGUF file, in hex. The first call reads all of it.
    pub fn sha256(&self) -> io::Result<String> {
        let (file, known) = &mut *self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(hash) = known {
            return Ok(hash.clone());
        }
        let mut hash = Sha256::new();
        file.rewind()?;
        io::copy(file, &mut hash)?;
        Ok(known.insert(hex::encode(hash.finalize())).clone())
    }

    pub fn vocabulary(&self) -> &Arc<Vocabulary> {
        self.engine.tokenizer().vocabulary()
    }
}

pub fn unknown<'a>(
    code: Code,
    kind: &str,
    name: &str,
    available: impl Iterator<Item = &'a String>,
) -> ApiError {
    let available: Vec<_> = available.map(String::as_str).collect();
    let available = if available.is_empty() { "none".into() } else { available.join(", ") };
    ApiError::new(code, format!("there is no {kind} {name:?}; available: {available}"))
}
