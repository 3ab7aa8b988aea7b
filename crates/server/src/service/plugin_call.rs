//! A plugin as a request names it, and what the server adds for the bundled ones.

use logitbox_chat::{ReplyStart, Scope};
use serde_json::{Value, json};

use super::{Rules, Settings};
use crate::catalog::bundled::{self, Duty};
use crate::config::{PluginEntry, Preset};

#[derive(Default)]
pub struct PluginCall {
    pub name: String,
    /// The name of its stage, if not the plugin's own.
    pub id: Option<String>,
    pub params: Value,
    /// `None` is the answer for a constraint, and otherwise all.
    pub scope: Option<Scope>,
    /// The client's field, if an option stands for it. It is then the bundled one that is meant.
    pub option: Option<String>,
    pub is_from_preset: bool,
}

impl From<PluginEntry> for PluginCall {
    fn from(PluginEntry { name, id, params, scope }: PluginEntry) -> Self {
        Self { name, id, params: params.unwrap_or_else(|| json!({})), scope, ..Self::default() }
    }
}

impl PluginCall {
    /// The preset's and then the request's own. But a ban follows the constraints beside it, since it
    /// must see what they allow to find a way round a phrase. Both kinds only ban tokens, so nothing
    /// else changes.
    pub fn listed(preset: Option<&Preset>, own: Vec<PluginEntry>) -> Vec<Self> {
        let mut calls = Vec::from_iter(own.into_iter().map(Self::from));
        for (place, entry) in preset.iter().flat_map(|preset| &preset.plugins).enumerate() {
            let mut call = Self { is_from_preset: true, ..entry.clone().into() };
            if calls.iter().any(|other| other.stage_name() == call.stage_name()) {
                call.id = Some(format!("preset:{}#{}", call.stage_name(), place + 1));
            }
            calls.insert(place, call);
        }
        let only_bans = |call: &Self| matches!(call.duty(), Duty::Constraint | Duty::Ban);
        // Or a preset's cut could leave only tokens that the request's constraint bans.
        if calls.iter().any(|call| !call.is_from_preset && only_bans(call)) {
            calls.sort_by_key(|call| call.is_from_preset && bundled::is_cut(&call.name));
        }
        for run in calls.chunk_by_mut(|one, next| only_bans(one) && only_bans(next)) {
            run.sort_by_key(|call| call.duty() == Duty::Ban);
        }
        calls
    }

    pub fn stage_name(&self) -> &str {
        self.id.as_ref().unwrap_or(&self.name)
    }

    /// Whether it holds the text to a form, from its first byte.
    pub(super) fn is_constraint(&self) -> bool {
        self.duty() == Duty::Constraint || (self.name == bundled::TOOLS && self.option.is_some())
    }

    fn duty(&self) -> Duty {
        bundled::duty(&self.name)
    }

    pub(super) fn scope_in(&self, reply: &ReplyStart, has_models_tags: bool) -> Scope {
        self.scope.unwrap_or(match self.duty() {
            Duty::Constraint => reply.constraint_scope(),
            Duty::Budget if has_models_tags => Scope::BeforeAnswer,
            _ => Scope::All,
        })
    }

    /// For a budget, its params with the model's own tags, unless the client or the operator has set any.
    pub(super) fn params_with_tags(&self, rules: &Rules, reply: &ReplyStart) -> Option<Value> {
        let [open, close] = reply.tags().filter(|_| self.duty() == Duty::Budget)?;
        let (schema, mut params) =
            (rules.catalog.plugins[&self.name].open_params_schema(), self.params.clone());
        for (name, tag) in [("open", open), ("close", close)] {
            schema["properties"].get(name)?;
            if params.as_object_mut()?.insert(name.into(), tag.into()).is_some() {
                return None;
            }
        }
        Some(params)
    }
}

impl Settings {
    /// A request's own order needn't know of a preset's plugins. They then run before its first cut.
    pub(super) fn order_presets_plugins(&mut self) {
        let Some(order) = &mut self.sampling.order else {
            return;
        };
        for call in self.plugins.iter().filter(|call| call.is_from_preset) {
            if !order.iter().any(|name| name == call.stage_name()) {
                let is_late =
                    |name: &String| ["temperature", "top_k", "top_p", "min_p"].contains(&&**name);
                let place = order.iter().position(is_late).unwrap_or(order.len());
                order.insert(place, call.stage_name().to_owned());
            }
        }
    }

    /// To this many tokens, unless the client has a budget of its own.
    pub fn limit_reasoning(&mut self, tokens: Option<usize>, field: &str) {
        if tokens.is_some() && self.plugins.iter().all(|call| call.duty() != Duty::Budget) {
            let call = self.leading(bundled::BUDGET, json!({"tokens": tokens}), field);
            self.plugins.push(call);
        }
    }

    /// Adds the plugin `tools`, where the reply can have calls.
    pub(super) fn guide_calls(&mut self, reply: &mut ReplyStart) -> Result<(), String> {
        if self.plugins.iter().any(|call| call.duty() == Duty::Constraint) {
            reply.expect_json_answer()?;
        }
        if let Some(setup) = reply.tool_setup() {
            let call = self.leading(bundled::TOOLS, json!(setup), "tools");
            self.plugins.insert(0, call);
        }
        Ok(())
    }

    /// A bundled plugin that `field` stands for. It gets the first place in any order of the request's own.
    fn leading(&mut self, name: &str, params: Value, field: &str) -> PluginCall {
        let is_taken = self.plugins.iter().any(|call| call.stage_name() == name);
        let (id, option) = (is_taken.then(|| format!("{name}:{field}")), Some(field.into()));
        let call = PluginCall { name: name.into(), id, params, option, ..PluginCall::default() };
        self.sampling.order.iter_mut().for_each(|order| order.insert(0, call.stage_name().into()));
        call
    }
}
