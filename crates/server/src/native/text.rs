//! Between text and tokens: `/v1/tokenize`, `/v1/detokenize` and `/v1/vocabulary`.

use logitbox_engine::{Prompt, Token};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::context::request_with_context;
use super::token::{Ids, ShownToken};
use crate::error::ApiError;
use crate::limits::SHOWN_TOKENS;
use crate::service::{Caller, Service};

request_with_context! {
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
    pub fn answer(
        mut self,
        service: &Service,
        caller: &Caller,
    ) -> Result<TokenizeResponse, ApiError> {
        let (model, context) = self.take_context().resolve(service, caller)?;
        let tokens = model.engine().tokenize(&context)?;
        SHOWN_TOKENS.check(&[tokens.len()], "send the text in parts")?;
        let text = model.engine().tokenizer().detokenize(&tokens)?;
        if let (Prompt::Text(prompt), false) = (&context.prompt, context.add_special) {
            check_unchanged(&format!("{prompt}{}", context.prefill), &text)?;
        }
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
    /// A configured name. Absent: the default.
    model: Option<String>,
    tokens: Ids,
}

#[derive(Serialize, ToSchema)]
pub struct DetokenizeResponse {
    /// With control tokens spelled out. A part of a character becomes U+FFFD.
    text: String,
}

impl DetokenizeRequest {
    pub fn answer(
        self,
        service: &Service,
        caller: &Caller,
    ) -> Result<DetokenizeResponse, ApiError> {
        let model = service.model(caller, self.model.as_deref())?;
        SHOWN_TOKENS.check(&[self.tokens.len()], "send the tokens in parts")?;
        let tokens = self.tokens.tokens("tokens", model.vocabulary())?;
        Ok(DetokenizeResponse { text: model.engine().tokenizer().detokenize(&tokens)? })
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VocabularyRequest {
    /// A configured name. Absent: the default.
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
    pub fn answer(
        self,
        service: &Service,
        caller: &Caller,
    ) -> Result<VocabularyResponse, ApiError> {
        let model = service.model(caller, self.model.as_deref())?;
        let vocabulary = model.vocabulary();
        Ok(VocabularyResponse {
            tokens: vocabulary.tokens().map(|id| ShownToken::new(vocabulary, id)).collect(),
            control_tokens: vocabulary.tokens().filter(|&id| vocabulary.is_control(id)).collect(),
            end_tokens: vocabulary.end_tokens().to_vec(),
        })
    }
}
