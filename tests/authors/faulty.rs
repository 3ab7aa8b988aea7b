use logitbox_sdk::prelude::*;

/// Makes the mistake that it is told to, for `plugin check` to find.
#[derive(Deserialize, JsonSchema)]
struct Faulty {
    fault: String,
    #[serde(skip)]
    count: f32,
    #[serde(skip)]
    accepted: usize,
}

#[derive(Debug)]
struct Damaged(std::num::ParseIntError);

impl std::fmt::Display for Damaged {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the table is damaged")
    }
}

impl std::error::Error for Damaged {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

#[inline(never)]
fn give_up(position: usize) {
    assert!(position < 2, "out of ideas");
}

impl Plugin for Faulty {
    fn draft(&mut self, _: &Sequence) -> Vec<Token> {
        self.count += f32::from(self.fault == "drafts-with-effect");
        vec![if self.fault == "drafts-nonsense" { 999_999 } else { 1 }]
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        logits.add(0, -self.count);
        match &*self.fault {
            "bans-all" => logits.retain(|_| false),
            "fails" => _ = self.fault.parse::<u8>().map_err(Damaged)?,
            "panics" => give_up(sequence.generated().len()),
            _ => {}
        }
        Ok(())
    }

    fn accept(&mut self, sequence: &Sequence, _: Token) -> Result<Verdict> {
        self.count += f32::from(self.fault == "forgets-rewinds");
        self.accepted += 1;
        let rewinds = self.fault == "rewinds-unheld" && sequence.generated().len() == 3;
        Ok(if rewinds { Verdict::Rewind(2) } else { Verdict::Proceed })
    }

    fn finish(&mut self, _: &Sequence, _: FinishReason) {
        host::emit(&(self.fault == "emits-a-trace").then_some(self.accepted)).unwrap();
    }
}

export_plugin!(Faulty);
