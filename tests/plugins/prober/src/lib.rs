use logitbox_sdk::prelude::*;

/// Asks the model for whatever its params say, checks none of it, and emits what it is shown.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Prober {
    /// Each with its model and its prompt.
    companions: Vec<(Option<String>, Vec<Token>)>,
    drafter: Option<String>,
    state: Option<usize>,
    layer_logits: Option<usize>,
    /// The layer, the vector's width, and each of its numbers as text, which can be `NaN`.
    steer: Option<(usize, usize, String)>,
    take_back: usize,
    /// Declare it all in `step`.
    late: bool,
    #[serde(skip)]
    shown: (Vec<Companion>, Option<LayerState>, Option<LayerLogits>),
}

impl Prober {
    fn declare(&mut self) -> Result<()> {
        let follow = |(model, prompt): &(Option<String>, Vec<Token>)| {
            Companion::after_tokens(model.as_deref(), prompt)
        };
        self.shown = (
            self.companions.iter().map(follow).collect(),
            self.state.map(LayerState::watch),
            self.layer_logits.map(LayerLogits::watch),
        );
        self.drafter.iter().for_each(|name| model::draft_with(name, 4, 0.0));
        if let Some((layer, width, number)) = &self.steer {
            model::steer(*layer, &vec![number.parse()?; *width]);
        }
        model::take_back(self.take_back);
        Ok(())
    }
}

impl Plugin for Prober {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        host::emit(&[model::layer_count(), model::state_width(), host::sample()])?;
        if self.late { Ok(()) } else { self.declare() }
    }

    fn step(&mut self, _: &Sequence, _: &mut Logits) -> Result<()> {
        if self.late {
            self.declare()?;
        }
        let best = |logits: Logits| (logits.best(), logits.highest());
        let (companions, state, layer_logits) = &self.shown;
        host::emit(&json!({
            "companions": Vec::from_iter(companions.iter().map(|own| best(own.logits()))),
            "state": state.map(|own| own.read()),
            "layer_logits": layer_logits.map(|own| best(own.read())),
        }))
    }
}

export_plugin!(Prober);
