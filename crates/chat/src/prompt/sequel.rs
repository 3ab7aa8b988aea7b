//! Adds turns to a conversation that is known only by its tokens.

use logitbox_engine::{Token, Vocabulary};

use super::conversation::Renderer;
use crate::{Message, Role};

impl Renderer<'_> {
    /// What follows the last reply of the conversation `so_far` when it goes on with `messages`.
    /// A system message that is already in force isn't repeated.
    pub fn sequel(&self, so_far: &str, messages: &[Message]) -> Result<String, String> {
        let messages = match messages {
            [first, rest @ ..] if first.role == Role::System && self.is_in_force(first, so_far) => {
                rest
            }
            all => all,
        };
        let mark = format!("{0}reply{0}", self.mark());
        let earlier = [Message::new(Role::User, "."), Message::new(Role::Assistant, &mark)];
        let after_mark = |messages: &[Message]| {
            let whole = self.render(&[&earlier, messages].concat())?;
            let lost = "the model's template can't add these to a conversation that has begun";
            Ok(whole.split_once(&mark).ok_or(lost)?.1.to_owned())
        };
        after_mark(&self.fit(messages.to_vec(), after_mark)?)
    }

    fn is_in_force(&self, system: &Message, so_far: &str) -> bool {
        let mark = self.mark();
        let opening = self.render_fitted(vec![system.clone(), Message::new(Role::User, &mark)]);
        let opening =
            opening.ok().and_then(|text| Some(text.split_once(&mark)?.0.replace(self.seam, "")));
        let since = opening.and_then(|text| so_far.rsplit_once(text.trim()));
        since.is_some_and(|(_, since)| {
            self.before_later_system().is_none_or(|later| !since.contains(&later))
        })
    }

    /// What stands between a reply and a system message that follows it.
    fn before_later_system(&self) -> Option<String> {
        let mark = self.mark();
        let turns =
            [(Role::User, "."), (Role::Assistant, &mark), (Role::System, &mark), (Role::User, ".")];
        let text = self.render(&turns.map(|(role, text)| Message::new(role, text))).ok()?;
        let parts: Vec<_> = text.split(&mark).collect();
        (parts.len() == 3).then(|| parts[1].to_owned())
    }
}

/// The template closes the reply that ends at `joint`, which the model may have done already.
pub(super) fn drop_second_end(tokens: &mut Vec<Token>, joint: usize, vocabulary: &Vocabulary) {
    let is_end = |token: &Token| vocabulary.is_end(*token);
    let is_blank = |token: &&Token| vocabulary.bytes(**token).trim_ascii().is_empty();
    let blanks = tokens[joint..].iter().take_while(is_blank).count();
    if tokens[..joint].last().is_some_and(is_end) && tokens.get(joint + blanks).is_some_and(is_end)
    {
        tokens.drain(joint..=joint + blanks);
    }
}
