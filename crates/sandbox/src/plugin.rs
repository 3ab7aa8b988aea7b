use std::borrow::Cow;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use futures_lite::future::block_on;
use logitbox_engine::{Search, Stage, Tokenizer};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::bindings::ModelPluginPre;
use crate::budget::{Account, HEADROOM, Share};
use crate::compiler::compile;
use crate::fixed_params::FixedParams;
use crate::forking::add_accessors;
use crate::host::{Export, Host};
use crate::instance::{Instance, explained, flatten};
use crate::runtime::Runtime;
use crate::search::PluginSearch;
use crate::stage::{PluginStage, StageTerms};
use crate::{Limits, LoadError, MAX_PLUGIN_BYTES, Manifest, ParamsError, Power, format, snapshot};

/// Part of a cached snapshot's name. Count it up when `add_accessors` adds something else.
const SNAPSHOT_FORM: [u8; 32] = [1; 32];

/// A checked plugin, which belongs to no model yet.
pub struct Plugin {
    manifest: Arc<Manifest>,
    fixed: Arc<FixedParams>,
    limits: Limits,
    powers: Arc<BTreeSet<Power>>,
    code: Code,
    /// Tells it from the same file loaded again.
    pub(crate) identity: Arc<()>,
}

struct Code {
    runtime: Arc<Runtime>,
    wasm: Cow<'static, [u8]>,
    sha256: OnceLock<[u8; 32]>,
}

impl Code {
    fn sha256(&self) -> &[u8; 32] {
        self.sha256.get_or_init(|| Sha256::digest(&self.wasm).into())
    }

    /// Compiled with the exports that a snapshot needs.
    fn instrumented(&self) -> Result<ModelPluginPre<Host>, LoadError> {
        let component = self.runtime.cache.get_or_compile(&[self.sha256()], || {
            let instrumented =
                contain(|| Ok(snapshot::instrument(&format::to_component(&self.wasm)?)?.1))?;
            compile(&instrumented, &self.runtime.cache)
        })?;
        self.runtime.link(&component)
    }

    fn describe(&self, limits: &Limits) -> Result<Manifest, LoadError> {
        let (runtime, instrumented) = (&self.runtime, self.instrumented()?);
        let host = Host::new(
            hex::encode(&self.sha256()[..6]).into(),
            limits.clone(),
            None,
            &runtime.clock,
        );
        let manifest = block_on(async {
            let mut instance = Instance::new(runtime, &instrumented, host).await?;
            let (plugin, store) = instance.enter(Export::Describe);
            explained(plugin.call_describe(&mut *store).await, store)
        });
        let manifest = manifest.map_err(LoadError::Failed)?;
        contain(|| Manifest::check(manifest).map_err(LoadError::BadManifest))
    }
}

impl Plugin {
    pub(crate) fn load(
        runtime: &Arc<Runtime>,
        wasm: Cow<'static, [u8]>,
        known_manifest: Option<&str>,
        pin: Option<&str>,
        limits: Limits,
    ) -> Result<Self, LoadError> {
        if wasm.len() > MAX_PLUGIN_BYTES {
            return Err(LoadError::TooLarge);
        }
        let code = Code { runtime: Arc::clone(runtime), wasm, sha256: OnceLock::new() };
        let found = || hex::encode(code.sha256());
        if let Some(pinned) = pin.filter(|pinned| !pinned.eq_ignore_ascii_case(&found())) {
            return Err(LoadError::PinMismatch { found: found(), pinned: pinned.to_owned() });
        }
        let manifest = match known_manifest {
            Some(json) => Manifest::from_json(json).map_err(LoadError::BadManifest)?,
            None => code.describe(&limits)?,
        };
        Ok(Self {
            manifest: Arc::new(manifest),
            fixed: Arc::default(),
            limits,
            powers: Arc::new(format::powers(&code.wasm)?),
            code,
            identity: Arc::default(),
        })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Those that its code can call for. Some languages' kits import all.
    pub fn powers(&self) -> &BTreeSet<Power> {
        &self.powers
    }

    pub fn is_search(&self) -> bool {
        self.powers.contains(&Power::Search)
    }

    /// Sets params for every request. Clients can neither see nor give them.
    pub fn fix_params(&mut self, params: Map<String, Value>) -> Result<(), ParamsError> {
        self.fixed = Arc::new(FixedParams::new(params, &self.manifest)?);
        Ok(())
    }

    /// As a stage would, but without a model.
    pub fn check_params(&self, params: &Value) -> Result<(), ParamsError> {
        self.manifest.checked_params(self.fixed.add_to(params)?).map(drop)
    }

    /// The schema of the params that a client may give.
    pub fn open_params_schema(&self) -> Value {
        self.fixed.remove_from(self.manifest.params_schema.clone())
    }

    /// Of the file as it was loaded, in hex.
    pub fn sha256(&self) -> String {
        hex::encode(self.code.sha256())
    }

    /// Runs the plugin's `prepare` for a model, unless the disk cache has the memory that it left.
    pub fn prepare(&self, tokenizer: &Arc<Tokenizer>) -> Result<PreparedPlugin, LoadError> {
        let runtime = &self.code.runtime;
        let prepared = |linked| PreparedPlugin {
            runtime: Arc::clone(runtime),
            manifest: Arc::clone(&self.manifest),
            fixed: Arc::clone(&self.fixed),
            limits: self.limits.clone(),
            powers: Arc::clone(&self.powers),
            tokenizer: Arc::clone(tokenizer),
            linked,
            snapshot_bytes: 0,
        };
        let key = [self.code.sha256(), tokenizer.fingerprint(), &SNAPSHOT_FORM];
        let component = runtime.cache.get_or_compile(&key, || {
            let instrumented = prepared(self.code.instrumented()?);
            let snapshot = contain(|| add_accessors(&block_on(self.snapshot(&instrumented))?))?;
            compile(&snapshot, &runtime.cache)
        });
        let mut prepared = prepared(runtime.link(&component?)?);
        // A cached snapshot may be larger than today's limits allow. Say so now, not on each request.
        let instance = block_on(prepared.instantiate(None)).map_err(LoadError::Failed)?;
        prepared.snapshot_bytes = instance.store.data().memory_bytes;
        Ok(prepared)
    }

    async fn snapshot(&self, instrumented: &PreparedPlugin) -> Result<Vec<u8>, LoadError> {
        let mut instance = instrumented.instantiate(None).await.map_err(LoadError::Failed)?;
        let (plugin, store) = instance.enter(Export::Prepare);
        flatten(plugin.call_prepare(&mut *store).await, store).map_err(LoadError::Failed)?;
        snapshot::take(&format::to_component(&self.code.wasm)?, instance).await
    }
}

/// The tools that rewrite wasm assert on forms that they don't expect. That refuses the plugin.
fn contain<T>(work: impl FnOnce() -> Result<T, LoadError>) -> Result<T, LoadError> {
    let unexpected = || LoadError::NotAPlugin("it has a form that the loader can't handle".into());
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(unexpected()))
}

/// A plugin with its snapshot for one model.
#[derive(Clone)]
pub struct PreparedPlugin {
    runtime: Arc<Runtime>,
    manifest: Arc<Manifest>,
    fixed: Arc<FixedParams>,
    pub(crate) limits: Limits,
    pub(crate) powers: Arc<BTreeSet<Power>>,
    pub(crate) tokenizer: Arc<Tokenizer>,
    linked: ModelPluginPre<Host>,
    snapshot_bytes: usize,
}

impl PreparedPlugin {
    /// Checks `params` against the plugin's schema. The instance is made when the stage starts.
    pub fn stage(&self, params: &Value) -> Result<Box<dyn Stage>, ParamsError> {
        self.stage_on(StageTerms::default(), params)
    }

    /// Like `stage`, for a server.
    pub fn stage_on(
        &self,
        terms: StageTerms,
        params: &Value,
    ) -> Result<Box<dyn Stage>, ParamsError> {
        let mut stage = self.plugin_stage(params)?;
        stage.terms = terms;
        Ok(Box::new(stage))
    }

    /// Like `stage_on`, for a plugin that is a search.
    pub fn search_on(
        &self,
        terms: StageTerms,
        params: &Value,
    ) -> Result<Box<dyn Search>, ParamsError> {
        let mut stage = self.plugin_stage(params)?;
        stage.terms = terms;
        Ok(Box::new(PluginSearch::new(stage)))
    }

    pub fn is_search(&self) -> bool {
        self.powers.contains(&Power::Search)
    }

    pub(crate) fn name(&self) -> &str {
        &self.manifest.name
    }

    /// What an instance takes of the memory of all plugins, as it starts.
    pub fn starting_bytes(&self) -> usize {
        (self.snapshot_bytes + HEADROOM).min((self.limits.memory_mb.get() as usize) << 20)
    }

    pub(crate) fn plugin_stage(&self, params: &Value) -> Result<PluginStage, ParamsError> {
        let params = self.manifest.checked_params(self.fixed.add_to(params)?)?;
        Ok(PluginStage::new(self.clone(), params.to_string()))
    }

    /// `None` if the running plugins leave no room for one more.
    pub(crate) fn share(&self, bytes: usize, account: &Account) -> Option<Share> {
        self.runtime.budget.share(bytes, account)
    }

    pub(crate) async fn instantiate(&self, share: Option<Share>) -> Result<Instance, String> {
        let (name, tokenizer) = (self.manifest.name.as_str(), Arc::clone(&self.tokenizer));
        let mut host =
            Host::new(name.into(), self.limits.clone(), Some(tokenizer), &self.runtime.clock);
        host.share = share;
        Instance::new(&self.runtime, &self.linked, host).await
    }
}
