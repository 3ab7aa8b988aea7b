//! Whether a request's plugins may have what they ask of the models.

use std::collections::BTreeMap;

use logitbox_chat::Scope;
use logitbox_engine::Needs;
use logitbox_sandbox::Power;

use super::{Job, Lease, PluginCall, Rules};
use crate::config::{Grant, Policy};
use crate::error::{ApiError, Code, quoted};

impl Rules {
    fn grant(&self, call: &PluginCall) -> Grant {
        match self.displaced(call) {
            Some(_) => Grant::all(),
            None => self.catalog.grants.get(&call.name).cloned().unwrap_or_else(Grant::none),
        }
    }

    pub(super) fn check_granted(
        &self,
        call: &PluginCall,
        powers: impl IntoIterator<Item = Power>,
    ) -> Result<(), ApiError> {
        let Some(power) = powers.into_iter().find(|own| !self.grant(call).powers.contains(own))
        else {
            return Ok(());
        };
        let name = &call.name;
        Err(forbidden(
            call,
            format!(
                "the plugin `{name}` may not use the power `{power}`; the operator can add it to \
                 `powers` under [plugins.{name}]"
            ),
        ))
    }
}

impl Job {
    pub(super) fn only_search<'a>(
        &self,
        searches: &[&'a PluginCall],
    ) -> Result<Option<&'a PluginCall>, ApiError> {
        if let [first, second, ..] = searches {
            let why = format!("`{}` is a search too, and a request can have only one", first.name);
            return Err(misfit(second, &why));
        }
        for call in searches {
            self.check_powers(call, &[Power::Search])?;
        }
        Ok(searches.first().copied())
    }

    /// Checks what the stages need, and loads the models that they name. This blocks.
    pub(super) fn grant(
        &self,
        needs: &[(String, Needs)],
    ) -> Result<BTreeMap<String, Lease>, ApiError> {
        let mut models = BTreeMap::new();
        for (stage, needs) in needs {
            // A native stage has no call, and needs nothing.
            let Some(call) = self.call_of(stage) else { continue };
            self.check_powers(call, &Vec::from_iter(Power::used_for(needs)))?;
            for name in needs.models() {
                let model = self.companion(call, name).map_err(|error| error.with_plugin(stage))?;
                models.insert(name.to_owned(), model);
            }
        }
        Ok(models)
    }

    fn check_powers(&self, call: &PluginCall, powers: &[Power]) -> Result<(), ApiError> {
        let rules = &self.caller.rules;
        rules.check_granted(call, powers.iter().copied())?;
        let uses = |any: &[Power]| powers.iter().any(|power| any.contains(power));
        let is_operators =
            call.is_from_preset || rules.policy.iter().any(|own| std::ptr::eq(own, call));
        if uses(&[Power::Layers, Power::Steering]) && !is_operators {
            self.caller.check_inside().map_err(|error| error.with_plugin(call.stage_name()))?;
        }
        let is_scoped = call.scope.is_some_and(|scope| scope != Scope::All);
        if uses(&[Power::Steering, Power::Prompt, Power::Search]) && is_scoped {
            return Err(misfit(call, "it acts on the whole generation, so it can have no `scope`"));
        }
        if uses(&[Power::Prompt]) && rules.policy_entries.iter().any(Policy::looks_at_edges) {
            return Err(misfit(
                call,
                "the policy would judge the prompt's end as a part of the output",
            ));
        }
        let mut all = self.settings.plugins.iter().chain(&rules.policy);
        match all.find(|other| uses(&[Power::Prompt]) && other.is_constraint()) {
            Some(PluginCall { name, .. }) => Err(misfit(
                call,
                &format!("`{name}` would judge the prompt's end as a part of the output"),
            )),
            None => Ok(()),
        }
    }

    fn companion(&self, call: &PluginCall, name: &str) -> Result<Lease, ApiError> {
        let (caller, plugin) = (&self.caller, &call.name);
        let offered = caller.choose(Some(name))?;
        if offered.preset.is_some() {
            return Err(misfit(call, &format!("{} is a preset, and no model", quoted(name))));
        }
        let wanted = offered.name();
        if wanted == self.model.name() {
            return Ok(self.model.clone());
        }
        let is_it = |own: &String| {
            caller.rules.offer.find(Some(own)).is_some_and(|own| own.name() == wanted)
        };
        if caller.rules.grant(call).companions.is_some_and(|allowed| !allowed.iter().any(is_it)) {
            let why = format!(
                "the plugin `{plugin}` may not use the model {wanted:?}; the operator can add it to \
                 `companion_models` under [plugins.{plugin}]"
            );
            return Err(forbidden(call, why));
        }
        let mut companions = self.companions.lock();
        if let Some(held) = companions.iter().find(|held| held.name() == wanted) {
            return Ok(held.clone());
        }
        let held = Vec::from_iter(companions.iter().chain([&self.model]).cloned());
        let model = caller.model_beside(Some(name), &held)?;
        companions.push(model.clone());
        Ok(model)
    }
}

fn forbidden(call: &PluginCall, message: String) -> ApiError {
    ApiError::new(Code::PluginNotAllowed, message).with_plugin(call.stage_name())
}

fn misfit(call: &PluginCall, why: &str) -> ApiError {
    let message = format!("the plugin `{}` can't run here: {why}", call.name);
    ApiError::new(Code::InvalidRequest, message).with_plugin(call.stage_name())
}
