//! Between text and tokens: `/v1/tokenize`, `/v1/detokenize` and `/v1/vocabulary`.

use logitbox_engine::Token;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::prompt::request_with_prompt;
use crate::api::tokens::{Ids, ShownToken, TextOrIds};
use crate::error::ApiError;
use crate::limits::SHOWN_TOKENS;
use crate::service::{Caller, Prompted, Purpose};

request_with_prompt! {
    pub struct TokenizeRequest {}
}

#[derive(Serialize, ToSchema)]
pub struct TokenizeResponse {
    #[schema(value_type = Vec<u32>)]
    tokens: Vec<Token>,
    pieces: Vec<ShownToken>,
    /// What the model reads, with control tokens spelled out.
    text: String,
}

impl TokenizeRequest {
    pub fn answer(mut self, caller: &Caller) -> Result<TokenizeResponse, ApiError> {
        let fields = self.take_prompt();
        let given = match &fields.prompt {
            Some(TextOrIds::Text(text)) if !fields.add_special => {
                Some(text.clone() + &fields.prefill)
            }
            _ => None,
        };
        let (model, Prompted { tokens, .. }) = fields.tokenize(caller, Purpose::Show)?;
        SHOWN_TOKENS.check(&[tokens.len()], "send the text in parts")?;
        let text = model.text_of(&tokens);
        given.iter().try_for_each(|given| check_unchanged(given, &text))?;
        let pieces = tokens.iter().map(|&id| ShownToken::new(model.vocabulary(), id)).collect();
        Ok(TokenizeResponse { tokens, pieces, text })
    }
}

/// Some tokenizers normalise: SentencePiece reads U+2581 as a space.
fn check_unchanged(given: &str, returned: &str) -> Result<(), ApiError> {
    if given == returned {
        return Ok(());
    }
    let same = given.chars().zip(returned.chars()).take_while(|(a, b)| a == b).count();
    let code = given.chars().nth(same).map_or(0, u32::from);
    let message =
        format!("the model's vocabulary can't spell U+{code:04X}, after {same} characters");
    Err(ApiError::invalid("prompt", message))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct DetokenizeRequest {
    /// A model's or a preset's name. Absent: the default.
    model: Option<String>,
    tokens: Ids,
}

#[derive(Serialize, ToSchema)]
pub struct DetokenizeResponse {
    /// With control tokens spelled out. A part of a character becomes U+FFFD.
    text: String,
}

impl DetokenizeRequest {
    pub fn answer(self, caller: &Caller) -> Result<DetokenizeResponse, ApiError> {
        let model = caller.model(self.model.as_deref())?;
        SHOWN_TOKENS.check(&[self.tokens.len()], "send the tokens in parts")?;
        let tokens = self.tokens.tokens("tokens", model.vocabulary())?;
        Ok(DetokenizeResponse { text: model.text_of(&tokens) })
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VocabularyRequest {
    /// A model's or a preset's name. Absent: the default.
    model: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct VocabularyResponse {
    /// In id order.
    tokens: Vec<ShownToken>,
    /// The model's markup, which is never part of generated text.
    #[schema(value_type = Vec<u32>)]
    control_tokens: Vec<Token>,
    /// Those that end a generation.
    #[schema(value_type = Vec<u32>)]
    end_tokens: Vec<Token>,
}

impl VocabularyRequest {
    pub fn answer(self, caller: &Caller) -> Result<VocabularyResponse, ApiError> {
        let model = caller.model(self.model.as_deref())?;
        let vocabulary = model.vocabulary();
        Ok(VocabularyResponse {
            tokens: vocabulary.tokens().map(|id| ShownToken::new(vocabulary, id)).collect(),
            control_tokens: vocabulary.tokens().filter(|&id| vocabulary.is_control(id)).collect(),
            end_tokens: vocabulary.end_tokens().to_vec(),
        })
    }
}
