use logitbox_sdk::prelude::*;

/// Adds a vector to one layer's output at every position, which turns the model toward a mood, a
/// style or a topic.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Steer {
    /// 0 is the first block's output, and -1 the last one's.
    layer: i32,
    /// As wide as the layer's state, such as a difference of two states from /v1/states.
    vector: Vec<f32>,
    /// What the vector is multiplied by.
    #[serde(default = "one")]
    scale: f32,
}

fn one() -> f32 {
    1.0
}

impl Plugin for Steer {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        let (given, width) = (self.vector.len(), model::state_width());
        if given != width {
            return Err(format!(
                "`vector` has {given} numbers, and the model's states have {width}"
            )
            .into());
        }
        let push = Vec::from_iter(self.vector.iter().map(|value| value * self.scale));
        if !push.iter().all(|value| value.abs() <= 1e9) {
            return Err("`scale` × `vector` has a number beyond ±1e9".into());
        }
        model::steer(model::layer(self.layer)?, &push);
        Ok(())
    }
}

export_plugin!(Steer);

#[test]
fn it_scales_the_vector_and_checks_its_width() -> Result<()> {
    use logitbox_sdk::testing::{Harness, LAYERS, declared};

    Harness::<Steer>::start(&json!({"layer": -1, "vector": [1, 2, 3, 4], "scale": 2}), &[7])?;
    assert_eq!(declared().steering, [(LAYERS - 1, vec![2.0, 4.0, 6.0, 8.0])].into());
    assert!(Harness::<Steer>::start(&json!({"layer": 0, "vector": [1]}), &[7]).is_err());
    Ok(())
}
