use hf_chat_template::ChatTemplate;
use serde_json::json;

use crate::{Error, Message};

/// Templates paste a role between control tokens, so it can't be free text.
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];

/// A model's own Jinja template.
pub(crate) struct Chat {
    /// A model without a usable template still serves plain prompts.
    template: Result<ChatTemplate, String>,
    bos_token: String,
    eos_token: String,
}

impl Chat {
    pub fn new(source: Option<&str>, bos_token: String, eos_token: String) -> Self {
        let template = match source.map(ChatTemplate::from_str) {
            Some(Ok(template)) => Ok(template),
            Some(Err(error)) => Err(format!("the model's chat template is broken ({error})")),
            None => Err("the model has no chat template".into()),
        };
        Self { template, bos_token, eos_token }
    }

    /// What follows the last reply of the conversation `so_far` when it goes on with `messages`.
    /// A system message that is already in force isn't repeated. No content holds two `seam`s in
    /// a row.
    pub(super) fn render_after(
        &self,
        so_far: &str,
        messages: &[Message],
        thinking: Option<bool>,
        seam: char,
    ) -> Result<String, Error> {
        let mark = String::from_iter([seam; 2]);
        let is_in_force = |system: &Message| {
            let opening = self.render(&[system.clone(), Message::new("user", &mark)], thinking);
            let opening = opening.ok().and_then(|text| Some(text.split_once(&mark)?.0.to_owned()));
            let since = opening.and_then(|text| so_far.rsplit_once(text.replace(seam, "").trim()));
            since.is_some_and(|(_, since)| {
                let later = self.before_later_system(&mark, thinking);
                later.is_none_or(|later| !since.contains(&later))
            })
        };
        let messages = match messages {
            [first, rest @ ..] if first.role == "system" && is_in_force(first) => rest,
            all => all,
        };
        let earlier = [Message::new("user", "."), Message::new("assistant", &mark)];
        let whole = self.render(&[&earlier, messages].concat(), thinking)?;
        let sequel = whole.split_once(&mark).map(|(_, sequel)| sequel);
        let has_all = |sequel: &&str| messages.iter().all(|m| sequel.contains(m.content.trim()));
        let unfit = "the model's template can't add these to a conversation that has begun";
        sequel.filter(has_all).map(str::to_owned).ok_or_else(|| Error::invalid("messages", unfit))
    }

    /// What stands between a reply and a system message that follows it.
    fn before_later_system(&self, mark: &str, thinking: Option<bool>) -> Option<String> {
        let turns = [("user", "."), ("assistant", mark), ("system", mark), ("user", ".")];
        let text =
            self.render(&turns.map(|(role, text)| Message::new(role, text)), thinking).ok()?;
        Some(text.split(mark).nth(1)?.to_owned())
    }

    /// The conversation up to the start of the assistant's turn.
    pub(super) fn render(
        &self,
        messages: &[Message],
        thinking: Option<bool>,
    ) -> Result<String, Error> {
        let refuse = |message: String| Error::invalid("messages", message);
        let template = self.template.as_ref();
        let template = template.map_err(|why| refuse(format!("{why}; send a raw prompt")))?;
        if messages.is_empty() {
            return Err(refuse("there must be at least one".into()));
        }
        if let Some(Message { role, .. }) = messages.iter().find(|m| !ROLES.contains(&&*m.role)) {
            let roles = ROLES.join(", ");
            return Err(refuse(format!("the role {role:?} is not one of {roles}")));
        }
        let messages: Vec<_> = (messages.iter())
            .map(|message| json!({"role": message.role, "content": message.content}))
            .collect();
        let mut variables = json!({
            "messages": messages,
            "add_generation_prompt": true,
            "bos_token": self.bos_token,
            "eos_token": self.eos_token,
        });
        if let Some(thinking) = thinking {
            variables["enable_thinking"] = thinking.into();
        }
        let rendered = template.render_context(&variables);
        rendered.map_err(|error| refuse(format!("the model's template refused them: {error}")))
    }
}
